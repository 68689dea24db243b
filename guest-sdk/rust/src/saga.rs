//! Undoing steps when a later one fails.

use std::cell::RefCell;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::{Failure, Result, Step, executor, step, unheard};

/// Runs `body`. If it fails or is cancelled, runs the compensators that it registered, newest first.
///
/// Every compensator runs, whatever becomes of the others. The body's failure is returned with its code,
/// data and kind; compensators that failed are added to its message and to
/// [`failed_compensations`](Failure::failed_compensations).
///
/// A saga that is dropped unfinished, as by [`timeout`](crate::timeout), compensates too. The flow's
/// other branches wait until it has.
pub async fn saga<'a, T>(body: impl AsyncFnOnce(&Saga<'a>) -> Result<T>) -> Result<T> {
    let saga = Saga { compensators: RefCell::default() };
    let result = unheard::add_mistake(body(&saga).await);
    let compensators = saga.compensators.take();
    let Err(mut failure) = result else { return result };

    let mut unwinding = Unwinding(Some(unwind(compensators).boxed_local()));
    let unwound = unwinding.0.as_mut().expect("set above").await;
    unwinding.0 = None;
    if let Some(cancellation) = &unwound.cancellation {
        failure.supersede(cancellation);
    }
    failure.add_compensations(unwound.failed);
    Err(failure)
}

/// What it takes to undo one step.
enum Undo {
    Step(Step<IgnoredAny>),
    /// The step failed, so there is nothing to undo.
    Nothing(Failure),
    /// The step succeeded, but its compensator needs an output that could not be read.
    Impossible(Failure),
}

/// A future, because a step that was dropped in flight must end before its compensator is known.
type Compensator<'a> = LocalBoxFuture<'a, Undo>;

#[derive(Default)]
struct Unwound {
    /// The execution's cancellation, if that came meanwhile.
    cancellation: Option<Failure>,
    /// The compensations that failed, each with a sentence about it.
    failed: Vec<(String, Failure)>,
}

async fn unwind(compensators: Vec<Compensator<'_>>) -> Unwound {
    let mut unwound = Unwound::default();
    for compensator in compensators.into_iter().rev() {
        match compensator.await {
            Undo::Step(step) => compensate(step, &mut unwound).await,
            Undo::Nothing(failure) if failure.is_cancelled() => unwound.cancellation = Some(failure),
            Undo::Nothing(_) => {}
            Undo::Impossible(failure) => unwound.failed.push((failure.message.clone(), failure)),
        }
    }
    unwound
}

async fn compensate(step: Step<IgnoredAny>, unwound: &mut Unwound) {
    let task = step.task.clone();
    let mut result = step.for_cleanup().await;
    // Cancellation strikes once, and may strike this call before its tool has run.
    if result.as_ref().is_err_and(Failure::is_cancelled) {
        unwound.cancellation = result.err();
        result = Step::new(task.clone()).for_cleanup().await;
    }
    if let Err(failure) = result {
        unwound.failed.push((format!("compensation `{}` failed: {}", task.id, failure.message), failure));
    }
}

/// Runs to its end even if it is dropped.
struct Unwinding<'a>(Option<LocalBoxFuture<'a, Unwound>>);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        // It cannot be left to run later, as a compensator may borrow from the code that drops it.
        if let Some(rest) = self.0.take() {
            unheard::undo_dropped_saga(|| executor::block_on(rest).expect("it awaits only steps").failed);
        }
    }
}

/// The compensators of a running [`saga`].
pub struct Saga<'a> {
    compensators: RefCell<Vec<Compensator<'a>>>,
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
        let undo = move |output: &T| undo(output).returning();
        let mut in_flight = InFlight { saga: self, work: Some(run(step, undo).boxed_local()) };
        let (undo, result) = in_flight.work.as_mut().expect("set above").await;
        in_flight.work = None;
        if !matches!(undo, Undo::Nothing(_)) {
            self.register(ready(undo));
        }
        result
    }

    /// Registers a compensator that needs no step's output.
    pub fn on_failure<U>(&self, compensator: Step<U>) {
        self.register(ready(Undo::Step(compensator.returning())));
    }

    fn register(&self, compensator: impl Future<Output = Undo> + 'a) {
        self.compensators.borrow_mut().push(compensator.boxed_local());
    }
}

impl Drop for Saga<'_> {
    fn drop(&mut self) {
        let compensators = self.compensators.take();
        if !compensators.is_empty() {
            drop(Unwinding(Some(unwind(compensators).boxed_local())));
        }
    }
}

/// Reads the output apart from running the step, to tell a step that failed from one that took effect.
async fn run<T: DeserializeOwned>(
    step: Step<T>,
    undo: impl FnOnce(&T) -> Step<IgnoredAny>,
) -> (Undo, Result<T>) {
    let mut step = step.returning::<Box<RawValue>>();
    let json = match (&mut step).await {
        Ok(json) => json,
        Err(failure) => return (Undo::Nothing(failure.clone()), Err(failure)),
    };
    match step::read_output(&step.task, json.get()) {
        Ok(output) => (Undo::Step(undo(&output)), Ok(output)),
        Err(failure) => {
            let message =
                format!("step `{}` took effect and was not undone: {}", step.task.id, failure.message);
            (Undo::Impossible(Failure::permanent("not_undone", message)), Err(failure))
        }
    }
}

/// Hands an unfinished step to its saga when dropped.
struct InFlight<'s, 'a, T: 'a> {
    saga: &'s Saga<'a>,
    work: Option<LocalBoxFuture<'a, (Undo, Result<T>)>>,
}

impl<T> Drop for InFlight<'_, '_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.saga.register(async move { work.await.0 });
        }
    }
}
