//! Which provisional text a caller may see.

use loom_journal::{ExecutionId, syntax::id::frame_name};

use super::transcript::is_agent;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
};

/// The name of the steps whose text becomes an agent's reply.
const REPLY_STEP: &str = "model";

/// The steps of one execution whose progress a caller may see.
#[derive(Clone, Copy)]
pub enum VisibleProgress {
    /// No step, because the caller may not see the execution.
    Nothing,
    /// The steps that write an agent's replies. Its summaries and its tools are not for end users.
    Replies,
    /// Every step.
    All,
}

impl VisibleProgress {
    /// True if the caller may see the progress of the step with the id `step`.
    pub fn includes(self, step: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Replies => frame_name(step) == REPLY_STEP,
            Self::All => true,
        }
    }

    pub(crate) async fn of(context: &Context, caller: &Caller, id: &ExecutionId) -> Result<Self> {
        let row = match context.locate(caller, &id.with_generation()).await {
            Err(error) if error.code == ErrorCode::NotFound => return Ok(Self::Nothing),
            found => found?,
        };
        if !caller.may(Action::Read) && is_agent(&context.engine.history().outline(&row).await?) {
            return Ok(Self::Replies);
        }
        Ok(Self::All)
    }
}
