//! Dropping the large outputs that the flow has already received, so that a waiting execution does not hold them.
//!
//! Only a replay needs those outputs again. The driver then reads them back from the log.

use std::mem::{replace, take};

use loom_journal::{FrameNo, Interaction, Json};

use super::{Driver, DriverError, instance::Guest};
use crate::{error::Error, history::Redaction};

/// An execution keeps this many bytes of past outputs, so that most replays need no read.
const KEPT_BYTES: usize = 64 << 10;

/// Dropping an output smaller than this would save little beside its frame.
const SMALL_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct PastOutputs {
    /// How many interactions the driver has looked at.
    examined: usize,
    kept_bytes: usize,
    /// The frames whose outputs the state lacks.
    dropped: Vec<FrameNo>,
}

impl Driver {
    /// Drops the outputs that the flow's instance has passed, or all that have been handed over if it has none.
    pub(super) fn drop_past_outputs(&mut self) {
        let passed = match &self.guest {
            Guest::Live(run) => run.interactions_done(),
            Guest::Absent => self.state().interactions.len(),
            Guest::Starting(_) => return,
        };
        for index in replace(&mut self.outputs.examined, passed)..passed {
            let (Interaction::Issue(frame_no) | Interaction::HandOver(frame_no)) =
                self.state().interactions[index];
            let frame = &self.log.state()[frame_no];
            // A decision gets its outcome with its call, and any other frame with its hand-over.
            let is_received = matches!(self.state().interactions[index], Interaction::HandOver(_))
                == frame.kind.opens_handle();
            if is_received && let Some(output) = self.log.output_mut(frame_no) {
                let bytes = output.text().len();
                if bytes < SMALL_BYTES {
                    continue;
                }
                if self.outputs.kept_bytes + bytes <= KEPT_BYTES {
                    self.outputs.kept_bytes += bytes;
                } else {
                    *output = Json::null();
                    self.outputs.dropped.push(frame_no);
                }
            }
        }
    }

    /// Makes the state whole again. The driver must await this before it replays the flow.
    pub(super) async fn restore_past_outputs(&mut self) -> Result<(), DriverError> {
        if self.outputs.dropped.is_empty() {
            self.outputs = PastOutputs::default();
            return Ok(());
        }
        self.flush().await?;
        let history = &self.context.history;
        let id = self.state().id.with_generation();
        let tip = self.log.durable();
        let read =
            || async { history.fold(&history.locate(&id).await?, Some(tip), Redaction::Exact, None).await };
        let mut stored =
            self.context.storage.retry_store_errors(read).await.map_err(|error| match error {
                Error::Store(fault) | Error::StoreRefused(fault) => DriverError::ReadFailed(fault),
                error => DriverError::ReadFailed(loom_store::Fault::permanent(error.to_string())),
            })?;
        for frame_no in take(&mut self.outputs).dropped {
            // A revival may have taken the frame back.
            let settled = stored.frames.get_mut(frame_no.0 as usize).and_then(|frame| frame.settled.take());
            if let Some(Ok(whole)) = settled.map(|settled| settled.outcome)
                && let Some(output) = self.log.output_mut(frame_no)
            {
                *output = whole;
            }
        }
        Ok(())
    }
}
