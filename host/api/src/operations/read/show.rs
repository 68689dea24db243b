use loom_journal::{FrameNo, Sequence};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::operation::{Operation, PAGE, Route, get, requests},
    views::{History, StateView},
};

requests! {
    /// Gives an execution's state.
    Show {
        /// The execution.
        #[serde(alias = "executionId")]
        id: String;
        /// As it was just after this event.
        at: Sequence,
        /// The first frame to list.
        from: u32,
        /// How many frames to list: 1,000 unless given.
        limit: u32
    }
}

impl Operation for Show {
    type Output = StateView;
    const ROUTE: Route = get("/v1/executions/{id}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<StateView> {
        let (row, from) = (api.locate(caller, &self.id).await?, self.from.unwrap_or(0));
        let window = from..from.saturating_add(self.limit.unwrap_or(PAGE));
        let (mut history, redaction) = (History::new(window.clone()), caller.redaction());
        let _turn = api.turn_to_read(row.id.tenant(), self.at.unwrap_or(row.tip).0).await;
        let whole =
            api.engine.history().fold(&row, self.at, redaction, Some(&mut |event| history.note(event))).await;
        let (state, warning) = match whole {
            // The checkpoint may be enough for the state, though not for its frames' histories.
            Err(error @ loom_engine::Error::Archive(..)) => {
                history = History::new(0..0);
                (api.engine.history().fold(&row, self.at, redaction, None).await?, Some(error.to_string()))
            }
            state => (state?, None),
        };
        let mut view = StateView {
            compacted_through: Some(row.compacted).filter(|at| at.0 > 0),
            hold: loom_admin::hold(&api.engine, &row.id)
                .await?
                .filter(|_| caller.may(Some(Action::Operate)).is_ok()),
            sealed: row.seal.as_ref().map(|_| true),
            erased: (row.seal.is_some() && state.start.subject.is_none()).then_some(true),
            warning,
            ..StateView::new(&state, window.map(FrameNo).take_while(|no| *no < state.next_frame()))
        };
        history.add_to(&mut view.frames);
        Ok(view)
    }
}
