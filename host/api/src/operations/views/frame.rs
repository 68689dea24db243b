//! Drawing a view once.

use loom_journal::{Digest, ExecutionId, Sequence};
use loom_manifest::view::Drawn;

use super::reader::ViewReader;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::responses,
};

requests! {
    /// Draws a view. A view across executions needs the action `read`.
    ShowView {
        /// The view's name.
        name: String;
        /// The execution to show. A view across executions takes none.
        execution: String
    }
}

responses! {
    /// A view as it is at one moment.
    ViewFrame {
        /// The view's name.
        name: String,
        /// The sequence number of the last event that the frame includes, or 0 for a view across executions.
        sequence: Sequence,
        /// Identifies what the frame shows and what its controls would do. An action must carry it.
        digest: Digest,
        /// True if the execution has ended.
        ended: bool,
        /// What to show.
        root: Drawn;
        /// The chain that the frame shows.
        execution_id: ExecutionId
    }
}

impl Operation for ShowView {
    type Output = ViewFrame;
    const ROUTE: Route = Route::get("/v1/views/{name}", Action::Watch).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<ViewFrame> {
        let mut reader = ViewReader::new(self.name, self.execution);
        let frame = reader.next_frame(context, caller).await?;
        Ok(frame.expect("a new reader always draws"))
    }
}
