//! Failures that arise where no `Result` can carry them, kept until one can.
//!
//! A call such as `emit` returns nothing, and nor does the `drop` of a saga. A panic there would end the
//! flow without its compensators, and silence would hide the failure.

use std::cell::{Cell, RefCell};

use crate::{Failure, Result};

thread_local! {
    /// Why a call that does not wait was not made. Only the first reason is kept.
    static MISTAKE: RefCell<Option<Failure>> = RefCell::default();
    static CANCELLATION: RefCell<Option<Failure>> = RefCell::default();
    static FLOW_SAW_CANCELLATION: Cell<bool> = Cell::default();
    static IS_UNDOING_DROPPED_SAGA: Cell<bool> = Cell::default();
    static FAILED_COMPENSATIONS: RefCell<Vec<(String, Failure)>> = RefCell::default();
}

/// Makes a call that cannot return its failure.
pub(crate) fn postpone<T>(call: impl FnOnce() -> Result<T>) -> Option<T> {
    match call() {
        Ok(value) => Some(value),
        Err(failure) => {
            MISTAKE.with_borrow_mut(|first| _ = first.get_or_insert(failure));
            None
        }
    }
}

/// Adds a postponed failure to the result of a flow, a tool or a saga's body.
pub(crate) fn add_mistake<T>(result: Result<T>) -> Result<T> {
    match (result, MISTAKE.take()) {
        (result, None) => result,
        (Ok(_), Some(mistake)) => Err(mistake),
        (Err(mut failure), Some(mistake)) => {
            failure.message += &format!("; also, {}", mistake.message);
            Err(failure)
        }
    }
}

/// What the next operation must fail with, if anything.
pub(crate) fn take_for_operation() -> Option<Failure> {
    match cancellation() {
        Some(cancellation) if !FLOW_SAW_CANCELLATION.replace(true) => Some(cancellation),
        _ => MISTAKE.take(),
    }
}

/// The host reports a cancellation once. If only a dropped saga hears it, the flow has yet to be told.
pub(crate) fn note_cancellation(failure: &Failure) {
    CANCELLATION.set(Some(failure.clone()));
    if !IS_UNDOING_DROPPED_SAGA.get() {
        FLOW_SAW_CANCELLATION.set(true);
    }
}

/// The execution's cancellation, if that has come.
pub(crate) fn cancellation() -> Option<Failure> {
    CANCELLATION.with_borrow(Clone::clone)
}

/// Runs `undo`, which gives the compensations that failed, each with a sentence about it.
pub(crate) fn undo_dropped_saga(undo: impl FnOnce() -> Vec<(String, Failure)>) {
    let outer = IS_UNDOING_DROPPED_SAGA.replace(true);
    let failed = undo();
    IS_UNDOING_DROPPED_SAGA.set(outer);
    for (sentence, _) in &failed {
        // The flow may yet succeed, and then no failure would show this.
        eprintln!("in a saga that was dropped, {sentence}");
    }
    FAILED_COMPENSATIONS.with_borrow_mut(|all| all.extend(failed));
}

/// Adds the failed compensations of dropped sagas to `failure`.
pub(crate) fn add_compensations(mut failure: Failure) -> Failure {
    failure.add_compensations(FAILED_COMPENSATIONS.take());
    failure
}
