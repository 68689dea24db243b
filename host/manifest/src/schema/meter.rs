//! Counting the work of one check, and stopping the check when its allowance is used up.
//!
//! The validator cannot be interrupted, but it reads a value only through [`metered_json`](super::metered_json),
//! which charges each read here. When the allowance runs out, the stack is unwound to [`run`]. That unwinding is
//! not a panic, so no panic hook sees it.
//!
//! The meter's state is in thread-local variables, which [`run`] resets.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use serde_json::Value;

use super::pattern_cost::MatchCost;

/// Reading this many bytes of text costs one unit of work.
const BYTES_PER_UNIT: usize = 16;

/// What one check may use.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    /// The units of work that the check may do. One unit is about one look at one value.
    pub(super) work: u64,
    /// The bytes that the validator's errors may hold.
    pub(super) error_bytes: usize,
    /// The bytes of stack that the check may use.
    pub(super) stack: usize,
}

/// The costs that a schema can cause between two reads. The meter cannot see them, so it charges them in advance.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surcharges {
    /// The work for each item or member that the validator visits.
    pub(super) per_child: u64,
    /// The work for following a reference that could be recursive.
    pub(super) per_reference: u64,
    /// The cost of matching a member's name against every pattern in the schema's `patternProperties`.
    pub(super) per_name: MatchCost,
    /// The bytes for each error, which may hold a copy of any part of the schema.
    pub(super) bytes_per_error: usize,
}

/// Which part of its allowance a check has used up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exhausted {
    /// The check ran out of work, or of bytes for errors.
    Work,
    /// The check ran out of stack.
    Stack,
}

/// A part of the checked value for which the validator has made an error.
#[derive(Clone, Copy)]
pub(super) struct ErrorLocation {
    /// The part's address in memory.
    pub(super) address: usize,
    /// How many arrays and objects enclose the part.
    pub(super) depth: u32,
}

thread_local! {
    static WORK_LEFT: Cell<u64> = const { Cell::new(0) };
    static ERROR_BYTES_LEFT: Cell<usize> = const { Cell::new(0) };
    /// The lowest address that the stack may grow down to.
    static STACK_END: Cell<usize> = const { Cell::new(0) };
    static SURCHARGES: Cell<Surcharges> = Cell::default();
    static DEEPEST_ERROR: Cell<Option<ErrorLocation>> = const { Cell::new(None) };
}

/// The address of `value` in memory, which tells it from an equal value elsewhere.
pub(super) fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

fn stack_position() -> usize {
    let local = 0u8;
    address(std::hint::black_box(&local))
}

/// Runs `check` until it returns or has used up `allowance`.
pub(super) fn run<T>(
    allowance: Allowance,
    surcharges: Surcharges,
    check: impl FnOnce() -> T,
) -> Result<T, Exhausted> {
    WORK_LEFT.set(allowance.work);
    ERROR_BYTES_LEFT.set(allowance.error_bytes);
    STACK_END.set(stack_position().saturating_sub(allowance.stack));
    SURCHARGES.set(surcharges);
    DEEPEST_ERROR.set(None);
    // A validator keeps the state of a check on the stack, so it can be used again after an unwind.
    catch_unwind(AssertUnwindSafe(check)).map_err(|cause| match cause.downcast::<Exhausted>() {
        Ok(exhausted) => *exhausted,
        Err(panic) => resume_unwind(panic),
    })
}

/// The location of the deepest error in this thread's latest [`run`].
pub(super) fn deepest_error() -> Option<ErrorLocation> {
    DEEPEST_ERROR.get()
}

/// Ends the current check by unwinding to [`run`].
#[cold]
pub(super) fn stop(exhausted: Exhausted) -> ! {
    resume_unwind(Box::new(exhausted))
}

/// Takes `units` of work from the allowance, or stops the check if fewer are left.
pub(super) fn charge(units: u64) {
    match WORK_LEFT.get().checked_sub(units) {
        Some(left) => WORK_LEFT.set(left),
        None => stop(Exhausted::Work),
    }
}

/// Charges for reading `text`.
pub(super) fn charge_text(text: &str) {
    charge(1 + (text.len() / BYTES_PER_UNIT) as u64);
}

/// Charges for reading all of `value`.
pub(super) fn charge_whole(value: &Value) {
    charge(1);
    match value {
        Value::String(text) => charge_text(text),
        Value::Array(items) => items.iter().for_each(charge_whole),
        Value::Object(members) => {
            for (name, member) in members {
                charge_text(name);
                charge_whole(member);
            }
        }
        _ => {}
    }
}

/// Charges for visiting an array's item or an object's member.
pub(super) fn charge_child() {
    charge(SURCHARGES.get().per_child);
}

/// Charges for matching a member's `name` against the schema's `patternProperties`.
pub(super) fn charge_name_match(name: &str) {
    charge(SURCHARGES.get().per_name.work(name));
}

/// Charges for following a reference, and stops the check if its stack has grown too far.
pub(super) fn charge_reference() {
    charge(SURCHARGES.get().per_reference);
    if stack_position() < STACK_END.get() {
        stop(Exhausted::Stack);
    }
}

/// Records an error at `location`, and charges for its memory. The error holds `value_bytes` that come from the
/// checked value.
pub(super) fn charge_error(location: ErrorLocation, value_bytes: usize) {
    if DEEPEST_ERROR.get().is_none_or(|deepest| location.depth > deepest.depth) {
        DEEPEST_ERROR.set(Some(location));
    }
    let bytes = SURCHARGES.get().bytes_per_error + value_bytes;
    // The first error is always allowed, however large it is.
    match ERROR_BYTES_LEFT.get() {
        0 => stop(Exhausted::Work),
        left => ERROR_BYTES_LEFT.set(left.saturating_sub(bytes)),
    }
}
