//! Running a projection's code. `loom-admin` decides what to fold, and stores the results.

use std::{future::poll_fn, task::Poll};

use loom_journal::{Digest, Json, payload::Ending};

use crate::{
    catalog::Projection,
    engine::Engine,
    error::{Error, Result},
    guest::{Allowance, Exit, SyscallChannel},
};

/// Runs `projection` on `input`, in an instance that is then dropped. The inner error is the projection's own fault.
pub async fn run_projection(
    engine: &Engine,
    projection: &Projection,
    input: &Json,
) -> Result<std::result::Result<Json, String>> {
    let capacity = &engine.context().capacity;
    let module = engine.modules().load(&projection.module).await.map_err(Error::Locked)?;
    let limits = engine.catalog().limits_of_projection(projection);
    let allowance = Allowance { memory: limits.memory, cpu: limits.cpu };
    let _slot = capacity.residents.slot().await;
    loop {
        let channel = SyscallChannel::without_log("".into(), Digest(0), 0);
        // The events may be a subject's, and printed text could never be erased.
        channel.lock().set_muted(true);
        let mut guest = module.code.run(projection.export.clone(), input.clone(), allowance, channel.clone());
        let exit_or_syscall = poll_fn(|cx| match guest.as_mut().poll(cx) {
            Poll::Pending if channel.lock().take_syscall().is_some() => Poll::Ready(None),
            poll => poll.map(Some),
        });
        return Ok(match exit_or_syscall.await {
            Some(Exit::Shortage(why)) => {
                drop(guest);
                capacity.free_memory(&why).await;
                continue;
            }
            Some(Exit::Returned(Ending::Completed(output))) => Ok(output),
            Some(Exit::Returned(Ending::Failed(failure))) => Err(failure.message.to_string()),
            Some(Exit::Trapped(why) | Exit::OverLimit(why)) => Err(why),
            Some(Exit::Returned(Ending::Continued(_))) | None => {
                Err("a projection can only work out its next state, and this one made a call".into())
            }
        });
    }
}
