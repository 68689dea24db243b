use loom_engine::notify::Watch;
use loom_journal::{ExecutionId, FrameNo, Status};
use loom_manifest::Span;

use crate::{
    access::{Action, Caller},
    context::{
        Api,
        waiting::{Reached, Until},
    },
    error::Result,
    operations::operation::{Operation, Route, get, requests},
    views::Progress,
};

requests! {
    /// Says how far a chain has got, with its output once it has one.
    Wait {
        /// The execution.
        id: String;
        /// How long to wait, up to five minutes.
        wait: Span,
        /// What to wait for.
        until: Until,
        /// The frame of a receipt for an answer, to learn its `delivery`.
        frame: FrameNo
    }
}

impl Api {
    pub(crate) async fn wait_for_progress(
        &self,
        caller: &Caller,
        (id, watch): (&ExecutionId, Option<Watch>),
        wait: Option<Span>,
        until: Until,
    ) -> Result<Progress> {
        let head = match self.wait((id, watch), wait, until).await? {
            Reached::Head(head) => *head,
            Reached::Output(output) => {
                return Ok(Progress { output: Some(output.raw()), ..Progress::new(id, Status::Completed) });
            }
        };
        let is_open = until == Until::Parked && !head.has_ended();
        let parked = if is_open { Some(self.is_parked(&head).await?) } else { None };
        // What an execution waits on includes its gates' views, and the keys that answer them.
        let progress = if caller.may_read() || head.listing.status.is_terminal() {
            self.progress(head, caller.redaction()).await?
        } else {
            Progress::new(&head.id, head.listing.status)
        };
        Ok(Progress { parked, ..progress })
    }
}

impl Operation for Wait {
    type Output = Progress;
    const ROUTE: Route = get("/v1/executions/{id}/result", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Progress> {
        let id = api.locate(caller, &self.id).await?.id;
        let mut progress =
            api.wait_for_progress(caller, (&id, None), self.wait, self.until.unwrap_or_default()).await?;
        if let Some(frame) = self.frame {
            progress.delivery = Some(api.delivery(&id, frame).await?);
        }
        Ok(progress)
    }
}
