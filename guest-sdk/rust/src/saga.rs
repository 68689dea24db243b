//! Undoing steps when a later one fails.

use std::cell::RefCell;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::bindings::types::Task;
use crate::{Failure, Result, Step};

/// Runs `body`. If it fails or is cancelled, runs the compensators that it registered, newest first.
///
/// Every compensator runs, whatever becomes of the others. The body's failure is returned with its code,
/// data and kind; compensators that failed are added to its message and to
/// [`failed_compensations`](Failure::failed_compensations).
pub async fn saga<'a, T>(body: impl AsyncFnOnce(&Saga<'a>) -> Result<T>) -> Result<T> {
    let saga = Saga { compensators: RefCell::default() };
    let mut failure = match body(&saga).await {
        Ok(output) => return Ok(output),
        Err(failure) => failure,
    };
    for compensator in saga.compensators.into_inner().into_iter().rev() {
        match compensator.await {
            Ok(task) => compensate(task, &mut failure).await,
            Err(step_failure) => failure.supersede(&step_failure),
        }
    }
    Err(failure)
}

async fn compensate(task: Task, failure: &mut Failure) {
    let run = || Step::<IgnoredAny>::new(task.clone());
    let mut result = run().await;
    // Cancellation strikes once, and may strike this call before its tool has run.
    if let Err(cancelled) = &result
        && cancelled.is_cancelled()
    {
        failure.supersede(cancelled);
        result = run().await;
    }
    if let Err(also) = result {
        failure.message += &format!("; compensation `{}` failed: {}", task.id, also.message);
        failure.failed_compensations.push(also);
    }
}

/// The compensators of a running [`saga`].
pub struct Saga<'a> {
    /// Futures, because a step that was dropped in flight must end before its compensator is known.
    compensators: RefCell<Vec<LocalBoxFuture<'a, Result<Task>>>>,
}

impl<'a> Saga<'a> {
    /// Runs `step` and, if it succeeds, registers the compensator that `undo` makes from its output.
    ///
    /// If this future is dropped in flight, as by `try_join!`, the saga takes the step over: should the
    /// saga fail, it waits for the step and undoes it too.
    pub async fn step<T: DeserializeOwned + 'a, U>(
        &self,
        step: Step<T>,
        undo: impl FnOnce(&T) -> Step<U> + 'a,
    ) -> Result<T> {
        let work = async move {
            let output = step.await?;
            Ok((undo(&output).task, output))
        };
        let mut in_flight = InFlight { saga: self, work: Some(work.boxed_local()) };
        let result = in_flight.work.as_mut().expect("set above").await;
        in_flight.work = None;
        let (task, output) = result?;
        self.register(ready(Ok(task)));
        Ok(output)
    }

    /// Registers a compensator that needs no step's output.
    pub fn on_failure<U>(&self, compensator: Step<U>) {
        self.register(ready(Ok(compensator.task)));
    }

    fn register(&self, compensator: impl Future<Output = Result<Task>> + 'a) {
        self.compensators.borrow_mut().push(compensator.boxed_local());
    }
}

/// Hands an unfinished step to its saga when dropped.
struct InFlight<'s, 'a, T: 'a> {
    saga: &'s Saga<'a>,
    work: Option<LocalBoxFuture<'a, Result<(Task, T)>>>,
}

impl<T> Drop for InFlight<'_, '_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.saga.register(async move { Ok(work.await?.0) });
        }
    }
}
