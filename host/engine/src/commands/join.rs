//! What a start does when its id is taken: it joins the execution, or runs anew after it.
//!
//! A *run* is an execution and its successors. A new run under an id that has ended becomes the next generation of
//! that id's chain, such as `report~1`. So the id finds the latest run, and the earlier runs keep their logs.

use loom_journal::{ExecutionId, Sequence, State};
use loom_store::Row;

use super::{IfEnded, StartRequest, mail::check_not_imported};
use crate::{
    engine::Engine,
    error::{Error, Result},
};

/// What a start finds under its id.
pub(super) enum Existing {
    Nothing,
    /// The start joins the run that begins with this execution.
    Joined(ExecutionId),
    /// The start runs anew after the execution that has this row and this state.
    Ended(Box<(Row, State)>),
}

/// Looks up the id of `request`. An execution that the request can neither join nor follow is an error.
pub(super) async fn find_existing(
    engine: &Engine,
    id: &ExecutionId,
    request: &StartRequest,
    if_ended: IfEnded,
) -> Result<Existing> {
    let history = engine.history();
    let Some(head) = engine.storage().retry_store(|| engine.store().find_head(id)).await? else {
        return Ok(Existing::Nothing);
    };
    check_not_imported(&head)?;
    let conflict = |difference: &str, remedy: &str| {
        Error::Conflict(format!("the execution {id} exists and {difference}; {remedy}, or choose another id"))
    };
    let to_join = "give the same flow and input to join it";
    if *head.flow != *request.flow {
        return Err(conflict(&format!("runs the flow `{}`", head.flow), to_join));
    }
    if if_ended == IfEnded::Anew && head.listing.status.is_terminal() {
        if history.locate(&id.root().with_generation()).await?.legal_hold.is_some() {
            return Err(Error::Conflict(format!(
                "{id} is under a legal hold, and a new run would delete its unread messages; choose another id"
            )));
        }
        let state = engine.storage().retry_store_errors(|| history.state(&head, None)).await?;
        return Ok(Existing::Ended(Box::new((head, state))));
    }
    let mut first = history.state(&head, Some(Sequence(0))).await?;
    let run = first.first_of_run();
    if run != head.id {
        first = history.first_state(&run).await?;
    }
    let to_join = if head.has_ended() {
        "give the same input to join it, run it anew with `--if-ended anew`"
    } else {
        to_join
    };
    let subject = first.start.subject.as_ref().map(|subject| &*subject.name);
    if first.start.input.minified() != request.input.minified() {
        Err(conflict("was started with another input", to_join))
    } else if request.subject.is_some() && request.subject.as_deref() != subject {
        Err(conflict("does not have that subject", to_join))
    } else {
        Ok(Existing::Joined(run))
    }
}
