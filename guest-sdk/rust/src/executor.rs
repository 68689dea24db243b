//! Runs a flow's future over the host's handles.
//!
//! A completion wakes only the future that owns its handle, and the flow then runs until it is stuck
//! again. So the loser of a race is dropped before the host can hand it anything.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::bindings::concurrent::{self, Handle};
use crate::bindings::types::Outcome;
use crate::{Failure, Result};

/// The roll call costs a poll per receive per completion. Beyond this many it is skipped, to stay linear.
const ROLL_CALL_LIMIT: usize = 64;

thread_local! {
    static OPEN: RefCell<BTreeMap<Handle, Slot>> = RefCell::default();
    /// The open handles that are receives.
    static RECEIVES: RefCell<BTreeSet<Handle>> = RefCell::default();
}

type Slot = Rc<RefCell<State>>;

#[derive(Default)]
enum State {
    #[default]
    Unopened,
    Open(Handle, Option<Waker>),
    Settled(Outcome),
    Taken,
}

/// The life of one handle: opened by the first poll, abandoned by a drop.
#[derive(Default)]
pub(crate) struct Wait(Slot);

impl Wait {
    pub(crate) fn poll(&self, cx: &Context, open: impl FnOnce() -> Handle) -> Poll<Result<String>> {
        let handle = match self.0.replace(State::Taken) {
            State::Unopened => {
                let handle = open();
                OPEN.with_borrow_mut(|open| open.insert(handle, self.0.clone()));
                handle
            }
            State::Open(handle, _) => handle,
            State::Settled(outcome) => return Poll::Ready(outcome.map_err(Failure::from_host)),
            State::Taken => panic!("a Loom operation was polled after it finished"),
        };
        self.0.replace(State::Open(handle, Some(cx.waker().clone())));
        Poll::Pending
    }

    pub(crate) fn is_unopened(&self) -> bool {
        matches!(*self.0.borrow(), State::Unopened)
    }

    pub(crate) fn is_taken(&self) -> bool {
        matches!(*self.0.borrow(), State::Taken)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let State::Open(handle, _) = self.0.take() {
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
    RECEIVES.with_borrow(|receives| match receives.len() {
        ..=ROLL_CALL_LIMIT => receives.iter().copied().collect(),
        _ => Vec::new(),
    })
}

fn deliver_next() {
    assert!(
        OPEN.with_borrow(|open| !open.is_empty()),
        "the flow is deadlocked: it awaits something, but has no step, child, gate, timer or receive open"
    );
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

pub(crate) fn block_on<T>(flow: impl Future<Output = T>) -> T {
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
            return output;
        }
        roll_call().into_iter().filter_map(take_waker).for_each(Waker::wake);
        if let Some(output) = run_until_stuck() {
            return output;
        }
        roll_call().into_iter().filter(|&handle| is_unawaited(handle)).for_each(abandon);
        deliver_next();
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
