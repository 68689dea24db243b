//! Finding what an open gate shows, without folding its execution's log.

use loom_engine::history::Redaction;
use loom_journal::{Body, FrameNo, Json, Sequence};
use loom_store::Row;

use crate::{context::Context, error::Result};

const GATE_OPENED: &str = "GATE_OPENED";
/// How many events the search reads first.
const FIRST_WINDOW: u64 = 16;

/// Returns the `view` of the gate `frame`, or `None` if the log of `row` ends before that gate.
///
/// An open gate is usually among the last events. So this searches backwards, in windows that double.
pub(super) async fn read_gate_view(
    context: &Context,
    row: &Row,
    frame: FrameNo,
    redaction: Redaction,
) -> Result<Option<Json>> {
    let mut end = row.tip.next();
    let mut window = FIRST_WINDOW;
    while end.0 > 0 {
        let start = Sequence(end.0.saturating_sub(window));
        let _permit = context.read_permit(row.id.tenant(), window).await;
        let mut from = start;
        let mut has_passed_it = false;
        while from < end {
            let (records, next) =
                context.engine.history().events_of_type(row, from, GATE_OPENED, redaction).await?;
            for record in records {
                let event = record.decode()?;
                match event.body {
                    Body::GateOpened(gate) if event.meta.frame == Some(frame) => {
                        return Ok(Some(gate.view.unwrap_or_else(Json::null)));
                    }
                    _ => has_passed_it |= event.meta.frame < Some(frame),
                }
            }
            from = next;
        }
        if has_passed_it {
            break;
        }
        end = start;
        window *= 2;
    }
    Ok(None)
}
