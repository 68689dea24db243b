//! Checking how the store holds a log: the archive, the kept copies, the checkpoint and the row.

use std::collections::BTreeMap;

use loom_engine::{Error, history::Reader};
use loom_journal::{Record, Sequence, State, payload::SuspendReason};
use loom_store::{Row, Store};

use super::log_check::{AuditError, CheckResult, LogCheck};

/// The most events that one read asks the store for.
const PAGE: usize = 4096;

/// The events up to the checkpoint that are still in place in the log: the first event, and the kept events.
type EventsInPlace = BTreeMap<Sequence, Record>;

/// Adds every stored event of `row` to `check`, and compares the checkpoint and the row with those events.
pub(super) async fn check_stored(
    store: &dyn Store,
    row: &Row,
    reader: &mut Reader<'_>,
    check: &mut LogCheck<'_>,
) -> CheckResult {
    let mut in_place = read_events_in_place(store, row).await?;
    let mut has_tombstone = false;
    while check.next_sequence() <= row.tip {
        for record in read_page(store, row, check.next_sequence(), &mut in_place).await? {
            let sequence = record.sequence;
            has_tombstone = record.event_type == "PAYLOAD_SHREDDED";
            if in_place.remove(&sequence).is_some_and(|copy| copy != record) {
                return Err(AuditError::broken(sequence, "differs from its copy in the archive"));
            }
            check.add(record, &mut reader.opener).await?;
            if sequence == row.compacted && sequence.0 > 0 {
                check_checkpoint(row, reader, check.state()).await?;
            }
        }
    }
    check_nothing_follows_tip(store, row).await?;
    check_row(row, check, has_tombstone)
}

async fn read_events_in_place(store: &dyn Store, row: &Row) -> CheckResult<EventsInPlace> {
    let mut in_place = EventsInPlace::new();
    let mut from = Sequence(0);
    while from <= row.compacted {
        let page = store.events(&row.id, from, PAGE).await?;
        let Some(last) = page.last() else { break };
        from = last.sequence.next();
        for record in page {
            if record.sequence <= row.compacted {
                in_place.insert(record.sequence, record);
            }
        }
    }
    Ok(in_place)
}

/// Reads some events, starting with the event `from`. They come from the archive up to the checkpoint, and from the
/// log after it.
async fn read_page(
    store: &dyn Store,
    row: &Row,
    from: Sequence,
    in_place: &mut EventsInPlace,
) -> CheckResult<Vec<Record>> {
    let is_after_checkpoint = from > row.compacted;
    let page = if from.0 == 0 {
        // The first event is never archived.
        Vec::from_iter(in_place.remove(&from))
    } else if is_after_checkpoint {
        store.events(&row.id, from, PAGE).await?
    } else {
        read_segment(store, row, from).await?
    };
    if page.first().is_none_or(|first| first.sequence != from) {
        return Err(AuditError::broken(from, "is missing"));
    }
    // A segment is not used past the checkpoint. Other readers look in the log first for those events, so the
    // copies in the log are the ones to check.
    let last = if is_after_checkpoint { row.tip } else { row.compacted };
    Ok(page.into_iter().take_while(|record| record.sequence <= last).collect())
}

/// The events of the first segment of the archive that reaches the event `at`.
async fn read_segment(store: &dyn Store, row: &Row, at: Sequence) -> CheckResult<Vec<Record>> {
    let Some(segment) = store.segment(&row.id, at).await? else { return Ok(Vec::new()) };
    segment
        .records(&row.id)
        .map_err(|why| AuditError::broken(at, format!("is in a part of the archive that {why}")))
}

/// Compares the stored checkpoint with `folded`, which is the fold of the events that the checkpoint covers.
async fn check_checkpoint(row: &Row, reader: &Reader<'_>, folded: Option<&State>) -> CheckResult {
    const MISMATCH: &str = "has a checkpoint that does not match the log";
    let lacks_key = row.wrapped_key.is_some() && reader.opener.key().is_none();
    match reader.checkpoint(row.compacted).await {
        // A sealed checkpoint cannot be read without its key.
        Ok(None) if lacks_key => Ok(()),
        Ok(None) if folded.is_none() => Ok(()),
        Ok(Some(checkpoint)) if folded.is_some_and(|folded| checkpoint.is_checkpoint_of(folded)) => Ok(()),
        Ok(_) => Err(AuditError::broken(row.compacted, MISMATCH)),
        Err(Error::Checkpoint(.., why)) => {
            Err(AuditError::broken(row.compacted, format!("{MISMATCH}: it {why}")))
        }
        Err(error) => Err(AuditError::Failed(error)),
    }
}

async fn check_nothing_follows_tip(store: &dyn Store, row: &Row) -> CheckResult {
    // The event is read before the row, so that a newly appended event is not mistaken for an inserted event.
    let extra = store.events(&row.id, row.tip.next(), 1).await?.pop();
    let current = store.find(&row.id).await?;
    match (extra, current) {
        (Some(extra), Some(current)) if extra.sequence > current.tip => {
            Err(AuditError::broken(extra.sequence, "was inserted after the end of the log"))
        }
        _ => Ok(()),
    }
}

/// Checks that `row` agrees with its log. That matters because lists, sweeps and erasures rely on the row.
fn check_row(row: &Row, check: &LogCheck<'_>, has_tombstone: bool) -> CheckResult {
    if check.last_link() != row.tip_hash {
        let reason = "is missing, or the last event was replaced: the log does not end as its row says";
        return Err(AuditError::broken(row.tip.next(), reason));
    }
    let Some(state) = check.state() else { return Ok(()) };
    match row_disagreement(row, state, has_tombstone) {
        Some(topic) => {
            Err(AuditError::broken(row.tip, format!("ends a log that disagrees with its row about {topic}")))
        }
        None => Ok(()),
    }
}

/// Names the first point on which `row` disagrees with its log, which folds to `state`.
fn row_disagreement(row: &Row, state: &State, has_tombstone: bool) -> Option<&'static str> {
    if row.is_shredded != has_tombstone {
        return Some("whether it is erased");
    }
    if row.module != state.module {
        return Some("its module");
    }
    // Erasing an execution, or setting it aside, may change the status in its row but not the status in its fold.
    let is_set_aside = row.listing.reason == Some(SuspendReason::Blocked);
    if has_tombstone || is_set_aside {
        return None;
    }
    let listed = row.listing.status;
    let has_ended = listed.is_terminal() || state.status.is_terminal();
    (has_ended && listed != state.status).then_some("its status")
}
