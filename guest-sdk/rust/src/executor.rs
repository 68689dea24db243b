//! The single-threaded executor that runs a flow's future on top of the host's handles.
//!
//! The executor takes one completion from the host and wakes only the future that owns that handle. It then
//! polls the flow until no future can make progress, and only then takes another completion. The loser of a
//! race is therefore dropped before the host can deliver anything to it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::bindings::concurrent::{self, Handle};
use crate::bindings::types::Outcome;
use crate::{Failure, Result, deferred};

thread_local! {
    static OPEN_HANDLES: RefCell<BTreeMap<Handle, Slot>> = RefCell::default();
    /// The open handles that belong to a `receive`.
    static OPEN_RECEIVES: RefCell<BTreeSet<Handle>> = RefCell::default();
    /// How many times the flow has stalled. See [`stalled`].
    static STALL_COUNT: Cell<u64> = Cell::default();
    /// The wakers of the futures that wait for the next stall.
    static STALL_WAKERS: RefCell<Vec<Waker>> = RefCell::default();
    /// The wakers of the futures that wait for a condition. See [`recheck_waits`].
    static CONDITION_WAKERS: RefCell<Vec<Waker>> = RefCell::default();
    /// How many waits have ended, whether for a handle or for a condition.
    static ENDED_WAITS: Cell<u64> = Cell::default();
}

/// An operation's state, which its future shares with the executor.
type Slot = Rc<RefCell<State>>;

#[derive(Default)]
enum State {
    /// The operation has no handle. The next poll opens one.
    #[default]
    Unopened,
    Open(Handle, Option<Waker>),
    /// An argument is invalid, so the operation fails without reaching the host.
    Invalid(Failure),
    /// The host has delivered the outcome, and the next poll returns it.
    Completed(Outcome),
    /// A poll has returned the result.
    Taken,
}

/// Manages the handle of one step, child, gate, timer or receive.
///
/// The first poll opens the handle, and dropping the operation abandons it.
#[derive(Default)]
pub(crate) struct Operation {
    slot: Slot,
    /// True if this is a saga's compensator, which must start even if there is a deferred failure.
    pub(crate) is_compensator: bool,
}

impl Operation {
    /// Unwraps an encoded argument.
    ///
    /// If `argument` is a failure, this returns a placeholder, and the operation will return that failure
    /// without reaching the host.
    pub(crate) fn check_argument<T: Default>(&self, argument: Result<T>) -> T {
        argument.unwrap_or_else(|failure| {
            if self.is_unopened() {
                self.slot.replace(State::Invalid(failure));
            }
            T::default()
        })
    }

    pub(crate) fn poll(&self, cx: &Context, open: impl FnOnce() -> Handle) -> Poll<Result<String>> {
        let handle = match self.slot.replace(State::Taken) {
            State::Unopened => {
                if !self.is_compensator
                    && let Some(failure) = deferred::take_for_operation()
                {
                    return Poll::Ready(Err(failure));
                }
                let handle = open();
                OPEN_HANDLES.with_borrow_mut(|open| open.insert(handle, self.slot.clone()));
                handle
            }
            State::Open(handle, _) => handle,
            State::Invalid(failure) => return Poll::Ready(Err(failure)),
            State::Completed(Ok(json)) => return Poll::Ready(Ok(json)),
            State::Completed(Err(failure)) => {
                let failure = Failure::from_host(failure);
                if failure.is_cancelled() {
                    deferred::record_cancellation(&failure);
                }
                return Poll::Ready(Err(failure));
            }
            State::Taken => panic!("a Loom operation was polled after it finished"),
        };
        self.slot.replace(State::Open(handle, Some(cx.waker().clone())));
        Poll::Pending
    }

    pub(crate) fn argument_failure(&self) -> Option<Failure> {
        match &*self.slot.borrow() {
            State::Invalid(failure) => Some(failure.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_unopened(&self) -> bool {
        matches!(*self.slot.borrow(), State::Unopened)
    }

    pub(crate) fn is_completed(&self) -> bool {
        matches!(*self.slot.borrow(), State::Completed(_))
    }

    pub(crate) fn is_taken(&self) -> bool {
        matches!(*self.slot.borrow(), State::Taken)
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let State::Open(handle, _) = self.slot.take() {
            abandon(handle);
        }
    }
}

/// Opens a receive that stays open only while the flow is awaiting it. See [`wake_receives`].
pub(crate) fn open_receive(topic: &str) -> Handle {
    let handle = concurrent::receive(topic);
    OPEN_RECEIVES.with_borrow_mut(|receives| receives.insert(handle));
    handle
}

fn close(handle: Handle) -> Slot {
    OPEN_RECEIVES.with_borrow_mut(|receives| receives.remove(&handle));
    OPEN_HANDLES.with_borrow_mut(|open| open.remove(&handle)).expect("the handle is open")
}

fn abandon(handle: Handle) {
    close(handle).replace(State::Unopened);
    concurrent::abandon(handle);
}

/// Abandons the operations that an entity's handler has leaked, so that none outlives its request.
pub(crate) fn abandon_all() {
    while let Some(handle) = OPEN_HANDLES.with_borrow(|open| open.keys().next().copied()) {
        abandon(handle);
    }
}

fn take_waker(handle: Handle) -> Option<Waker> {
    OPEN_HANDLES.with_borrow(|open| match &mut *open.get(&handle)?.borrow_mut() {
        State::Open(_, waker) => waker.take(),
        _ => None,
    })
}

fn is_unawaited(handle: Handle) -> bool {
    OPEN_HANDLES.with_borrow(|open| matches!(*open[&handle].borrow(), State::Open(_, None)))
}

fn open_receives() -> Vec<Handle> {
    OPEN_RECEIVES.with_borrow(|receives| receives.iter().copied().collect())
}

/// Takes and wakes the waker of every open receive, to find out which of them the flow is still awaiting.
///
/// An awaited receive is polled again, and stores a new waker. A receive that the flow holds but does not
/// await, such as the loser of a `select!`, is left with no waker.
fn wake_receives() {
    for handle in open_receives() {
        if let Some(waker) = take_waker(handle) {
            waker.wake();
        }
    }
}

/// Abandons each receive that was not polled after [`wake_receives`]. Its next poll opens it again.
///
/// If such a receive stayed open, it could consume a message that the flow never reads.
fn abandon_unawaited_receives() {
    for handle in open_receives() {
        if is_unawaited(handle) {
            abandon(handle);
        }
    }
}

/// Asks the executor to wake `waker` before it next waits, and if the flow stalls.
pub(crate) fn await_condition(waker: &Waker) {
    CONDITION_WAKERS.with_borrow_mut(|wakers| wakers.push(waker.clone()));
}

/// Tells the executor that the code after a wait is about to run. That code may make a condition true.
pub(crate) fn end_wait() {
    ENDED_WAITS.set(ENDED_WAITS.get() + 1);
}

pub(crate) fn is_condition_awaited() -> bool {
    CONDITION_WAKERS.with_borrow(|wakers| !wakers.is_empty())
}

/// Wakes every receive and every wait for a condition.
///
/// A condition is a closure over the flow's own variables, so nothing else reports that it has become true.
fn recheck_waits() {
    wake_receives();
    CONDITION_WAKERS.take().into_iter().for_each(Waker::wake);
}

pub(crate) fn stall_count() -> u64 {
    STALL_COUNT.get()
}

/// Waits until the flow stalls, which means that no future can make progress and no handle is open.
///
/// A stall that no future is waiting for is a deadlock.
pub(crate) async fn stalled() {
    let before = STALL_COUNT.get();
    poll_fn(|cx| {
        if STALL_COUNT.get() > before {
            return Poll::Ready(());
        }
        STALL_WAKERS.with_borrow_mut(|wakers| wakers.push(cx.waker().clone()));
        Poll::Pending
    })
    .await;
}

/// Waits for the host's next completion, and wakes the future that owns its handle.
fn deliver_next() {
    let completion = concurrent::next();
    end_wait();
    let previous = close(completion.handle).replace(State::Completed(completion.outcome));
    if let State::Open(_, Some(waker)) = previous {
        waker.wake();
    }
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `flow` to completion.
///
/// If `flow` deadlocks, by waiting while no handle is open, this drops it and returns `None`.
///
/// Calls can nest, because a dropped saga calls this from inside the flow. During the inner call,
/// completions for the flow's other branches stay in their slots.
pub(crate) fn block_on<T>(flow: impl Future<Output = T>) -> Option<T> {
    block_on_with(flow, |_| ())
}

/// Like [`block_on`], but calls `before_wait` with the flow's waker each time that no future can make
/// progress.
pub(crate) fn block_on_with<T>(flow: impl Future<Output = T>, before_wait: fn(&Waker)) -> Option<T> {
    let woken = Arc::new(WakeFlag(AtomicBool::new(true)));
    let waker = Waker::from(woken.clone());
    let mut flow = pin!(flow);
    let mut poll_while_woken = || {
        while woken.0.swap(false, Ordering::Relaxed) {
            if let Poll::Ready(output) = flow.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
        }
        None
    };
    loop {
        if let Some(output) = poll_while_woken() {
            return Some(output);
        }
        let ended_waits = ENDED_WAITS.get();
        recheck_waits();
        if let Some(output) = poll_while_woken() {
            return Some(output);
        }
        if ENDED_WAITS.get() > ended_waits {
            continue;
        }
        abandon_unawaited_receives();
        before_wait(&waker);
        if OPEN_HANDLES.with_borrow(|open| !open.is_empty()) {
            deliver_next();
            continue;
        }
        let mut wakers = STALL_WAKERS.take();
        wakers.append(&mut CONDITION_WAKERS.take());
        if wakers.is_empty() {
            return None;
        }
        STALL_COUNT.set(STALL_COUNT.get() + 1);
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// Implements `Future` and `FusedFuture` for a type that has an `operation` field. With `FusedFuture`,
/// `select!` accepts the type without a call to `fuse`.
///
/// `$open` opens the handle. `$finish` converts the JSON of a successful outcome into the result.
macro_rules! impl_future {
    ($name:ident $(<$param:ident>)? -> $output:ty, $open:expr, $finish:expr $(,)?) => {
        impl$(<$param: serde::de::DeserializeOwned>)? Future for $name$(<$param>)? {
            type Output = $crate::Result<$output>;

            fn poll(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                let open: fn(&Self) -> $crate::bindings::concurrent::Handle = $open;
                let finish: fn(&Self, &str) -> Self::Output = $finish;
                self.operation.poll(cx, || open(&self)).map(|outcome| finish(&self, &outcome?))
            }
        }

        impl$(<$param: serde::de::DeserializeOwned>)? futures_util::future::FusedFuture
            for $name$(<$param>)?
        {
            fn is_terminated(&self) -> bool {
                self.operation.is_taken()
            }
        }
    };
}

pub(crate) use impl_future;
