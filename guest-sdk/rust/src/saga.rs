//! Sagas, which undo completed steps when later work fails.

use std::cell::RefCell;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::failure::FailedCompensation;
use crate::{Failure, Result, Step, deferred, executor, step};

/// Runs `body`, and undoes its steps if it fails or is cancelled.
///
/// The body registers *compensators*, which are steps that undo its work. If the body fails, the saga runs
/// them, newest first. Every compensator runs, even if another one fails.
///
/// The saga then returns the body's failure with the same code, data and kind. Each compensator that failed
/// is added to that failure's message and to its [`failed_compensations`](Failure::failed_compensations).
///
/// A saga also compensates if it is dropped before it finishes, for example by [`timeout`](crate::timeout).
/// The flow's other branches are blocked until that compensation ends.
pub async fn saga<'a, T>(body: impl AsyncFnOnce(&Saga<'a>) -> Result<T>) -> Result<T> {
    let saga = Saga { compensators: RefCell::default() };
    let result = deferred::apply_to(body(&saga).await);
    let compensators = saga.compensators.take();
    let Err(mut failure) = result else { return result };

    let mut guard = UnwindGuard(Some(unwind(compensators).boxed_local()));
    let report = guard.0.as_mut().expect("set above").await;
    guard.0 = None;
    if let Some(cancellation) = &report.cancellation {
        failure.keep_cancellation(cancellation);
    }
    failure.add_failed_compensations(report.failed);
    Err(failure)
}

/// How to undo one step.
enum Undo {
    /// Run this compensating step.
    Step(Step<IgnoredAny>),
    /// The step failed, so there is nothing to undo.
    Nothing(Failure),
    /// The step succeeded, but its output could not be parsed, so its compensator cannot be built.
    Impossible(Failure),
}

/// This is a future because a step may be dropped while it runs. Its compensator is then unknown until the
/// step finishes.
type Compensator<'a> = LocalBoxFuture<'a, Undo>;

#[derive(Default)]
struct UnwindReport {
    /// The execution's cancellation, if it arrived while the compensators ran.
    cancellation: Option<Failure>,
    failed: Vec<FailedCompensation>,
}

/// Runs the compensators, newest first.
async fn unwind(compensators: Vec<Compensator<'_>>) -> UnwindReport {
    let mut report = UnwindReport::default();
    for compensator in compensators.into_iter().rev() {
        match compensator.await {
            Undo::Step(step) => compensate(step, &mut report).await,
            Undo::Nothing(failure) if failure.is_cancelled() => report.cancellation = Some(failure),
            Undo::Nothing(_) => {}
            Undo::Impossible(failure) => {
                report.failed.push(FailedCompensation { description: failure.message.clone(), failure });
            }
        }
    }
    report
}

async fn compensate(step: Step<IgnoredAny>, report: &mut UnwindReport) {
    let task = step.task.clone();
    let mut result = step.into_compensator().await;
    // The cancellation may fail this step before its tool has run, so call the step again. The host
    // delivers a cancellation only once.
    if result.as_ref().is_err_and(Failure::is_cancelled) {
        report.cancellation = result.err();
        result = Step::new(task.clone()).into_compensator().await;
    }
    if let Err(failure) = result {
        let description = format!("compensation `{}` failed: {}", task.id, failure.message);
        report.failed.push(FailedCompensation { description, failure });
    }
}

/// Holds a running [`unwind`], and finishes it if the saga is dropped partway through.
struct UnwindGuard<'a>(Option<LocalBoxFuture<'a, UnwindReport>>);

impl Drop for UnwindGuard<'_> {
    fn drop(&mut self) {
        // Block here instead of finishing later, because a compensator may borrow from the code that is
        // dropping the saga.
        if let Some(rest) = self.0.take() {
            deferred::compensate_dropped_saga(|| {
                executor::block_on(rest).expect("`unwind` awaits only steps, so it cannot deadlock").failed
            });
        }
    }
}

/// Collects the compensators of a running [`saga`].
pub struct Saga<'a> {
    compensators: RefCell<Vec<Compensator<'a>>>,
}

impl<'a> Saga<'a> {
    /// Runs `step`. If it succeeds, calls `undo` with its output and registers the returned step as a
    /// compensator.
    ///
    /// If this future is dropped while the step runs, for example by `try_join!`, the saga takes over the
    /// step. If the saga then fails, it waits for the step to finish and undoes it too.
    pub async fn step<T: DeserializeOwned + 'a, U>(
        &self,
        step: Step<T>,
        undo: impl FnOnce(&T) -> Step<U> + 'a,
    ) -> Result<T> {
        let undo = move |output: &T| undo(output).with_output_type();
        let mut in_flight = InFlightStep { saga: self, work: Some(run_step(step, undo).boxed_local()) };
        let FinishedStep { undo, result } = in_flight.work.as_mut().expect("set above").await;
        in_flight.work = None;
        if !matches!(undo, Undo::Nothing(_)) {
            self.register(ready(undo));
        }
        result
    }

    /// Registers `compensator` at once. Use it when the compensator does not need a step's output.
    pub fn on_failure<U>(&self, compensator: Step<U>) {
        self.register(ready(Undo::Step(compensator.with_output_type())));
    }

    fn register(&self, compensator: impl Future<Output = Undo> + 'a) {
        self.compensators.borrow_mut().push(compensator.boxed_local());
    }
}

impl Drop for Saga<'_> {
    fn drop(&mut self) {
        let compensators = self.compensators.take();
        if !compensators.is_empty() {
            drop(UnwindGuard(Some(unwind(compensators).boxed_local())));
        }
    }
}

struct FinishedStep<T> {
    undo: Undo,
    result: Result<T>,
}

/// Runs `step` and works out how to undo it.
///
/// This parses the output separately, to distinguish a step that failed from a step that took effect but
/// returned an invalid output.
async fn run_step<T: DeserializeOwned>(
    step: Step<T>,
    undo: impl FnOnce(&T) -> Step<IgnoredAny>,
) -> FinishedStep<T> {
    let mut step = step.with_output_type::<Box<RawValue>>();
    let json = match (&mut step).await {
        Ok(json) => json,
        Err(failure) => return FinishedStep { undo: Undo::Nothing(failure.clone()), result: Err(failure) },
    };
    match step::read_output(&step.task, json.get()) {
        Ok(output) => FinishedStep { undo: Undo::Step(undo(&output)), result: Ok(output) },
        Err(failure) => {
            let message =
                format!("step `{}` took effect and was not undone: {}", step.task.id, failure.message);
            let undo = Undo::Impossible(Failure::permanent("not_undone", message));
            FinishedStep { undo, result: Err(failure) }
        }
    }
}

/// A running step. If it is dropped before it finishes, it passes the step to its saga.
struct InFlightStep<'s, 'a, T: 'a> {
    saga: &'s Saga<'a>,
    work: Option<LocalBoxFuture<'a, FinishedStep<T>>>,
}

impl<T> Drop for InFlightStep<'_, '_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.saga.register(async move { work.await.undo });
        }
    }
}
