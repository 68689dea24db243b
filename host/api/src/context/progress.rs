use loom_engine::history::Redaction;
use loom_journal::{Body, ExecutionId, FrameNo, Status, payload::Ending};
use loom_store::Row;

use super::Api;
use crate::{
    error::Result,
    views::{Delivery, MAX_WAITS, Progress, StateView, Waiting},
};

impl Api {
    /// What has become of the stored answer to a gate of exactly the execution `id`.
    pub(crate) async fn delivery(&self, id: &ExecutionId, no: FrameNo) -> Result<Delivery> {
        let row = self.engine.history().locate(&id.exactly()).await?;
        self.fold(&row, None, Redaction::Revealed, |state| {
            match state.frame(no).map(|frame| frame.settled.as_ref()) {
                Some(Some(settled)) if settled.outcome.is_ok() => Delivery::Delivered,
                Some(None) if state.listens(no) => Delivery::Queued,
                _ => Delivery::TooLate,
            }
        })
        .await
    }

    pub(crate) async fn waits(&self, row: &Row, redaction: Redaction) -> Result<Vec<Waiting>> {
        self.fold(row, None, redaction, |state| Waiting::all(&state, MAX_WAITS)).await
    }

    /// How far a chain has got, given its head.
    pub(crate) async fn progress(&self, row: Row, redaction: Redaction) -> Result<Progress> {
        let (store, status) = (self.store(), row.listing.status);
        let mut progress = Progress::new(&row.id, status);
        if status.is_terminal() {
            // The last event mostly says it all, so a long log is not folded again.
            for record in self.engine.history().events(&row, row.tip, 1, redaction).await? {
                match record.decode()?.body {
                    Body::Completed(end) => progress.end(Some(Ending::Completed(end.output)), None),
                    Body::Failed(end) => progress.end(Some(Ending::Failed(end.error)), None),
                    Body::Cancelled(end) => progress.end(None, Some(end.reason)),
                    _ => {
                        let view = self
                            .fold(&row, None, redaction, |state| StateView::new(&state, [].into_iter()))
                            .await?;
                        (progress.output, progress.error) = (view.output, view.error);
                    }
                }
            }
        } else if status == Status::Suspended {
            progress.waiting = self.waits(&row, redaction).await?;
            // What holds up a child holds up its parent.
            let mut next = 0;
            while let Some(wait) = progress.waiting.get(next).filter(|_| next < MAX_WAITS) {
                if let Some(child) = &wait.child
                    && let Some(child) = store.head(child).await?
                {
                    progress.waiting.extend(self.waits(&child, redaction).await?);
                }
                next += 1;
            }
        }
        Ok(progress)
    }
}
