//! Runs a flow's future over the host's handles.
//!
//! A completion wakes only the future that owns its handle, and the flow then runs until it is stuck
//! again. So the loser of a race is dropped before the host can hand it anything.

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
use crate::{Failure, Result, unheard};

thread_local! {
    static OPEN: RefCell<BTreeMap<Handle, Slot>> = RefCell::default();
    /// The open handles that are receives.
    static RECEIVES: RefCell<BTreeSet<Handle>> = RefCell::default();
    /// How often the flow has been stuck with no handle open, and who waits for the next time.
    static STANDSTILLS: Cell<u64> = Cell::default();
    static AWAITING_STANDSTILL: RefCell<Vec<Waker>> = RefCell::default();
}

type Slot = Rc<RefCell<State>>;

#[derive(Default)]
enum State {
    #[default]
    Unopened,
    Open(Handle, Option<Waker>),
    /// The SDK found an argument wrong.
    Refused(Failure),
    Settled(Outcome),
    Taken,
}

/// The life of one handle: opened by the first poll, abandoned by a drop.
#[derive(Default)]
pub(crate) struct Wait {
    slot: Slot,
    /// True for a compensator, which must run whatever has failed elsewhere.
    pub(crate) is_cleanup: bool,
}

impl Wait {
    /// Gives `value`. If that is a failure, the operation will fail with it and never reach the host.
    pub(crate) fn accept<T: Default>(&self, value: Result<T>) -> T {
        value.unwrap_or_else(|failure| {
            if self.is_unopened() {
                self.slot.replace(State::Refused(failure));
            }
            T::default()
        })
    }

    pub(crate) fn poll(&self, cx: &Context, open: impl FnOnce() -> Handle) -> Poll<Result<String>> {
        let handle = match self.slot.replace(State::Taken) {
            State::Unopened => {
                if !self.is_cleanup
                    && let Some(failure) = unheard::take_for_operation()
                {
                    return Poll::Ready(Err(failure));
                }
                let handle = open();
                OPEN.with_borrow_mut(|open| open.insert(handle, self.slot.clone()));
                handle
            }
            State::Open(handle, _) => handle,
            State::Refused(failure) => return Poll::Ready(Err(failure)),
            State::Settled(Ok(json)) => return Poll::Ready(Ok(json)),
            State::Settled(Err(failure)) => {
                let failure = Failure::from_host(failure);
                if failure.is_cancelled() {
                    unheard::note_cancellation(&failure);
                }
                return Poll::Ready(Err(failure));
            }
            State::Taken => panic!("a Loom operation was polled after it finished"),
        };
        self.slot.replace(State::Open(handle, Some(cx.waker().clone())));
        Poll::Pending
    }

    pub(crate) fn refusal(&self) -> Option<Failure> {
        match &*self.slot.borrow() {
            State::Refused(failure) => Some(failure.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_unopened(&self) -> bool {
        matches!(*self.slot.borrow(), State::Unopened)
    }

    pub(crate) fn is_taken(&self) -> bool {
        matches!(*self.slot.borrow(), State::Taken)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let State::Open(handle, _) = self.slot.take() {
            abandon(handle);
        }
    }
}

/// Opens a receive that stays open only while something awaits it.
pub(crate) fn open_receive(topic: &str) -> Handle {
    let handle = concurrent::receive(topic);
    RECEIVES.with_borrow_mut(|receives| receives.insert(handle));
    handle
}

fn close(handle: Handle) -> Slot {
    RECEIVES.with_borrow_mut(|receives| receives.remove(&handle));
    OPEN.with_borrow_mut(|open| open.remove(&handle)).expect("the handle is open")
}

fn abandon(handle: Handle) {
    close(handle).replace(State::Unopened);
    concurrent::abandon(handle);
}

fn take_waker(handle: Handle) -> Option<Waker> {
    OPEN.with_borrow(|open| match &mut *open.get(&handle)?.borrow_mut() {
        State::Open(_, waker) => waker.take(),
        _ => None,
    })
}

fn is_unawaited(handle: Handle) -> bool {
    OPEN.with_borrow(|open| matches!(*open[&handle].borrow(), State::Open(_, None)))
}

/// The receives to wake before each wait. One that is not polled in answer has been set aside, say after
/// losing a `select!`. Left open it could consume a message that nobody reads, so it is abandoned, and
/// its next poll opens it again.
fn roll_call() -> Vec<Handle> {
    RECEIVES.with_borrow(|receives| receives.iter().copied().collect())
}

/// Waits until nothing can run and no handle is open, which would otherwise be a deadlock.
pub(crate) async fn standstill() {
    let before = STANDSTILLS.get();
    poll_fn(|cx| {
        if STANDSTILLS.get() > before {
            return Poll::Ready(());
        }
        AWAITING_STANDSTILL.with_borrow_mut(|wakers| wakers.push(cx.waker().clone()));
        Poll::Pending
    })
    .await;
}

fn deliver_next() {
    let completion = concurrent::next();
    if let State::Open(_, Some(waker)) = close(completion.handle).replace(State::Settled(completion.outcome))
    {
        waker.wake();
    }
}

struct Runnable(AtomicBool);

impl Wake for Runnable {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Returns `None`, and drops `flow`, if that awaits something while no handle is open.
///
/// A dropped saga calls this from inside the flow. Completions for other branches then wait in their slots.
pub(crate) fn block_on<T>(flow: impl Future<Output = T>) -> Option<T> {
    let runnable = Arc::new(Runnable(AtomicBool::new(true)));
    let waker = Waker::from(runnable.clone());
    let mut flow = pin!(flow);
    let mut run_until_stuck = || {
        while runnable.0.swap(false, Ordering::Relaxed) {
            if let Poll::Ready(output) = flow.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
        }
        None
    };
    loop {
        if let Some(output) = run_until_stuck() {
            return Some(output);
        }
        roll_call().into_iter().filter_map(take_waker).for_each(Waker::wake);
        if let Some(output) = run_until_stuck() {
            return Some(output);
        }
        roll_call().into_iter().filter(|&handle| is_unawaited(handle)).for_each(abandon);
        if OPEN.with_borrow(|open| !open.is_empty()) {
            deliver_next();
            continue;
        }
        let wakers = AWAITING_STANDSTILL.take();
        if wakers.is_empty() {
            return None;
        }
        STANDSTILLS.set(STANDSTILLS.get() + 1);
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// Makes an operation with a `wait` field a future that `select!` accepts as it is. `$open` opens its
/// handle, and `$finish` turns the JSON of a success into the result.
macro_rules! operation {
    ($name:ident $(<$param:ident>)? -> $output:ty, $open:expr, $finish:expr $(,)?) => {
        impl$(<$param: serde::de::DeserializeOwned>)? Future for $name$(<$param>)? {
            type Output = $crate::Result<$output>;

            fn poll(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                let open: fn(&Self) -> $crate::bindings::concurrent::Handle = $open;
                let finish: fn(&Self, &str) -> Self::Output = $finish;
                self.wait.poll(cx, || open(&self)).map(|outcome| finish(&self, &outcome?))
            }
        }

        impl$(<$param: serde::de::DeserializeOwned>)? futures_util::future::FusedFuture
            for $name$(<$param>)?
        {
            fn is_terminated(&self) -> bool {
                self.wait.is_taken()
            }
        }
    };
}

pub(crate) use operation;
