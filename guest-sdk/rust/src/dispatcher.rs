//! Runs a flow together with the handlers of its requests.
//!
//! The dispatcher opens an `accept` only when the executor is about to wait. So if a handler makes the flow
//! return, the flow takes no further request, and that request passes to the flow's successor.
//!
//! The first `handle`, `until` or `finish_requests` starts the dispatcher. [`run`] reaches it only through a
//! trait object, so a component that calls none of them has none of its code and does not import `requests`.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;

use crate::accept::{Accept, Accepted};
use crate::failure::DEADLOCK;
use crate::{Failure, Result, deferred, executor, until};

/// Takes a request's name and the JSON of its payload. The future gives the JSON of its output.
type Handler = Rc<dyn Fn(String, String) -> LocalBoxFuture<'static, Result<String>>>;

thread_local! {
    static DISPATCHER: OnceCell<Box<dyn Background>> = const { OnceCell::new() };
    static HANDLERS: RefCell<BTreeMap<String, Handler>> = RefCell::default();
    /// How many times any handler has been polled.
    static HANDLER_POLLS: Cell<u64> = Cell::default();
}

/// Work that runs alongside the flow.
trait Background {
    /// Called just before each poll of the flow.
    fn poll(&self, cx: &mut Context);
    /// Called when the executor is about to wait for the host. `waker` wakes the flow.
    fn before_wait(&self, waker: &Waker);
    /// Stops taking requests.
    fn close(&self);
    /// Returns how many handlers are running, or `None` if the caller is one of them.
    fn running_count(&self) -> Option<usize>;
    /// Called once the flow has returned. It blocks until the work is done.
    fn finish(&self);
}

fn with_dispatcher(call: impl FnOnce(&dyn Background)) {
    DISPATCHER.with(|dispatcher| {
        if let Some(dispatcher) = dispatcher.get() {
            call(&**dispatcher);
        }
    });
}

/// Runs `flow` and its handlers, and then waits for the handlers that are still running.
///
/// Returns `None` if `flow` deadlocks.
pub(crate) fn run<T>(flow: impl Future<Output = T>) -> Option<T> {
    // `block_on_with` owns the flow, so that it drops a deadlocked flow before the handlers finish.
    let with_handlers = async {
        let mut flow = pin!(flow);
        poll_fn(|cx| {
            with_dispatcher(|dispatcher| dispatcher.poll(cx));
            flow.as_mut().poll(cx)
        })
        .await
    };
    let output = executor::block_on_with(with_handlers, before_wait);
    with_dispatcher(|dispatcher| dispatcher.finish());
    output
}

fn before_wait(waker: &Waker) {
    with_dispatcher(|dispatcher| dispatcher.before_wait(waker));
}

/// Starts the dispatcher, unless it is running.
pub(crate) fn start() {
    DISPATCHER.with(|dispatcher| {
        dispatcher.get_or_init(|| Box::new(Dispatcher::default()));
    });
}

pub(crate) fn add_handler(name: &str, handler: Handler) {
    start();
    HANDLERS.with_borrow_mut(|handlers| handlers.insert(name.into(), handler));
}

/// Stops taking requests, and waits until no handler is running.
pub(crate) async fn finish_requests() -> Result<()> {
    let running_count = || DISPATCHER.with(|dispatcher| dispatcher.get()?.running_count());
    start();
    if running_count().is_none() {
        return Err(Failure::invalid("a handler cannot call `finish_requests`, as it would wait for itself"));
    }
    with_dispatcher(|dispatcher| dispatcher.close());
    loop {
        let polls = HANDLER_POLLS.get();
        match until(|| running_count() == Some(0)).await {
            // The same stall may have failed a handler's own `until`, and it may now be cleaning up.
            Err(failure) if failure.code == DEADLOCK && HANDLER_POLLS.get() > polls => {}
            result => return result,
        }
    }
}

#[derive(Default)]
struct Dispatcher {
    /// True once the flow takes no more requests.
    is_closed: Cell<bool>,
    accept: RefCell<Option<Accept>>,
    /// Each future runs one handler and replies.
    running: RefCell<FuturesUnordered<LocalBoxFuture<'static, ()>>>,
}

impl Dispatcher {
    /// Starts a handler, if the open `accept` has a request.
    fn poll_accept(&self, cx: &Context) {
        let mut accept = self.accept.borrow_mut();
        let Some(Poll::Ready(outcome)) = accept.as_mut().map(|accept| accept.poll(cx)) else { return };
        *accept = None;
        // A failure is the cancellation, which the poll has recorded.
        if let Ok(request) = outcome {
            self.running.borrow().push(Box::pin(serve(request)));
        }
    }

    /// Is ready if no handler is running.
    fn poll_running(&self, cx: &mut Context) -> Poll<()> {
        let mut running = self.running.borrow_mut();
        while ready!(running.poll_next_unpin(cx)).is_some() {}
        Poll::Ready(())
    }
}

impl Background for Dispatcher {
    fn poll(&self, cx: &mut Context) {
        self.poll_accept(cx);
        let _ = self.poll_running(cx);
    }

    fn before_wait(&self, waker: &Waker) {
        // With no handler, an `accept` takes no request. It only lets a condition see a cancellation.
        let is_needed =
            HANDLERS.with_borrow(|handlers| !handlers.is_empty()) || executor::is_condition_awaited();
        let mut accept = self.accept.borrow_mut();
        if !is_needed {
            *accept = None;
        } else if accept.is_none() && !self.is_closed.get() && deferred::cancellation().is_none() {
            let opened = accept.insert(Accept::default()).poll(&Context::from_waker(waker));
            debug_assert!(opened.is_pending(), "only the executor completes an operation");
        }
    }

    fn close(&self) {
        self.is_closed.set(true);
        // A request can arrive while a dropped saga blocks the flow. It has begun, so it needs its reply.
        if self.accept.borrow().as_ref().is_some_and(Accept::is_completed) {
            self.poll_accept(&Context::from_waker(Waker::noop()));
        }
        drop(self.accept.take());
    }

    fn running_count(&self) -> Option<usize> {
        // `poll_running` holds the borrow while it polls a handler.
        self.running.try_borrow().ok().map(|running| running.len())
    }

    fn finish(&self) {
        self.close();
        executor::block_on(poll_fn(|cx| self.poll_running(cx)));
        // Any handler that is left is deadlocked. The host fails its request when the execution ends.
        drop(self.running.take());
    }
}

async fn serve(request: Accepted) {
    // The host hands over only the requests whose names are registered.
    let handler = HANDLERS.with_borrow(|handlers| handlers[&request.name].clone());
    let mut reply = pin!(async {
        let output = handler(request.name.clone(), request.payload.get().into()).await;
        request.reply(deferred::apply_to(output).map_err(deferred::add_failed_compensations), None);
    });
    let mut scope = deferred::Scope::default();
    poll_fn(|cx| {
        HANDLER_POLLS.set(HANDLER_POLLS.get() + 1);
        scope.enter(|| reply.as_mut().poll(cx))
    })
    .await;
}
