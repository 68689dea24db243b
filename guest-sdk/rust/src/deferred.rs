//! Holds failures that cannot be returned where they happen, until some `Result` can carry them.
//!
//! A call such as `emit` returns nothing, and neither does the `drop` of a saga. A panic in either place
//! would end the flow without running its compensators, and ignoring the failure would hide it.

use std::cell::{Cell, RefCell};
use std::mem;

use crate::failure::FailedCompensation;
use crate::{Failure, Result};

thread_local! {
    /// The first unreported failure from a call that returns no `Result`.
    static DEFERRED_FAILURE: RefCell<Option<Failure>> = RefCell::default();
    /// The execution's cancellation, once the host has delivered it.
    static CANCELLATION: RefCell<Option<Failure>> = RefCell::default();
    static FLOW_SAW_CANCELLATION: Cell<bool> = Cell::default();
    static IS_COMPENSATING_DROPPED_SAGA: Cell<bool> = Cell::default();
    /// The unreported compensations that failed in dropped sagas.
    static FAILED_COMPENSATIONS: RefCell<Vec<FailedCompensation>> = RefCell::default();
}

/// The unreported failures of one request's handler.
///
/// A handler has its own, so that its mistake fails only its request, and so that the flow still sees a
/// cancellation that a handler saw first.
#[derive(Default)]
pub(crate) struct Scope {
    failure: Option<Failure>,
    saw_cancellation: bool,
    failed_compensations: Vec<FailedCompensation>,
}

impl Scope {
    /// Returns a scope in which an operation starts, whatever failures the flow has yet to see.
    pub(crate) fn that_reports_nothing() -> Self {
        Self { saw_cancellation: true, ..Self::default() }
    }

    /// Runs `call` with this scope in place of the flow's.
    pub(crate) fn enter<T>(&mut self, call: impl FnOnce() -> T) -> T {
        self.swap();
        let output = call();
        self.swap();
        output
    }

    fn swap(&mut self) {
        self.failure = DEFERRED_FAILURE.replace(self.failure.take());
        self.saw_cancellation = FLOW_SAW_CANCELLATION.replace(self.saw_cancellation);
        self.failed_compensations = FAILED_COMPENSATIONS.replace(mem::take(&mut self.failed_compensations));
    }
}

/// Runs `call` and returns its value. If it fails, defers the failure and returns `None`.
pub(crate) fn catch<T>(call: impl FnOnce() -> Result<T>) -> Option<T> {
    match call() {
        Ok(value) => Some(value),
        Err(failure) => {
            DEFERRED_FAILURE.with_borrow_mut(|deferred| {
                if deferred.is_none() {
                    *deferred = Some(failure);
                }
            });
            None
        }
    }
}

/// Reports the deferred failure, if there is one, in the result of a flow, a tool or a saga's body.
pub(crate) fn apply_to<T>(result: Result<T>) -> Result<T> {
    let Some(deferred) = DEFERRED_FAILURE.take() else { return result };
    match result {
        Ok(_) => Err(deferred),
        Err(mut failure) => {
            failure.message += &format!("; also, {}", deferred.message);
            Err(failure)
        }
    }
}

/// Takes the failure that the next operation must return instead of starting.
///
/// A cancellation that the flow has not seen comes before a deferred failure.
pub(crate) fn take_for_operation() -> Option<Failure> {
    if let Some(cancellation) = cancellation()
        && !FLOW_SAW_CANCELLATION.get()
    {
        FLOW_SAW_CANCELLATION.set(true);
        return Some(cancellation);
    }
    DEFERRED_FAILURE.take()
}

/// Remembers the execution's cancellation.
///
/// The host delivers it only once. If a dropped saga receives it, the flow's own code has not seen it,
/// so the flow's next operation must fail with it.
pub(crate) fn record_cancellation(failure: &Failure) {
    CANCELLATION.set(Some(failure.clone()));
    if !IS_COMPENSATING_DROPPED_SAGA.get() {
        FLOW_SAW_CANCELLATION.set(true);
    }
}

/// Returns the execution's cancellation, if the host has delivered it.
pub(crate) fn cancellation() -> Option<Failure> {
    CANCELLATION.with_borrow(Clone::clone)
}

/// Runs `compensate` for a dropped saga, and saves the failed compensations that it returns.
pub(crate) fn compensate_dropped_saga(compensate: impl FnOnce() -> Vec<FailedCompensation>) {
    let was_compensating = IS_COMPENSATING_DROPPED_SAGA.replace(true);
    let failed = compensate();
    IS_COMPENSATING_DROPPED_SAGA.set(was_compensating);
    for compensation in &failed {
        // Print it too. If the flow goes on to succeed, no failure will report it.
        eprintln!("in a saga that was dropped, {}", compensation.description);
    }
    FAILED_COMPENSATIONS.with_borrow_mut(|all| all.extend(failed));
}

/// Moves the failed compensations of dropped sagas into `failure`.
pub(crate) fn add_failed_compensations(mut failure: Failure) -> Failure {
    failure.add_failed_compensations(FAILED_COMPENSATIONS.take());
    failure
}
