//! Requests, which are messages that have replies.

use std::marker::PhantomData;
use std::rc::Rc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::requests;
use crate::{Failure, Result, Step, call, deferred, dispatcher, entity, export, failure, json};

/// The host traps if a handler's name is longer.
const MAX_NAME_BYTES: usize = 1024;

/// Runs `handler` for each request called `name`, from now until the flow ends. It replaces any earlier
/// handler of that name.
///
/// The host refuses a payload that does not match the schema of `I`. Handlers start in the order that their
/// requests arrived, and run concurrently with each other and with the flow. A handler's failure fails only
/// its own request. A flow that returns first waits for its running handlers. See [`finish_requests`].
///
/// A handler can outlive the flow's variables, so share state with it through an `Rc<Cell<_>>` or an
/// `Rc<RefCell<_>>`. Do not hold a `RefCell`'s borrow across an `await`.
pub fn handle<I, O, E>(name: &str, handler: impl AsyncFn(I) -> Result<O, E> + 'static)
where
    I: DeserializeOwned + JsonSchema,
    O: Serialize,
    E: Into<Failure>,
{
    if deferred::catch(|| check_registration(name)).is_none() {
        return;
    }
    requests::register(name, Some(&json::encode(&export::input_schema::<I>())));
    let handler = Rc::new(handler);
    let start = move |name: String, payload: String| {
        let handler = handler.clone();
        async move { run_handler(&name, &payload, &*handler).await }.boxed_local()
    };
    dispatcher::add_handler(name, Rc::new(start));
}

/// Stops taking requests, and waits until every running handler has replied.
///
/// Await this before you compute the flow's output or its successor's input, so that the value includes the
/// changes of those handlers.
///
/// The wait fails if the execution is cancelled, and fails with `deadlock` if a handler can never end. In a
/// handler or an entity, the call fails with `loom.invalid`.
pub async fn finish_requests() -> Result<()> {
    if entity::is_running() {
        return Err(Failure::invalid("an entity cannot call `finish_requests`, which is only for flows"));
    }
    dispatcher::finish_requests().await
}

fn check_registration(name: &str) -> Result<()> {
    if entity::is_running() {
        return Err(Failure::invalid("an entity cannot call `handle`; mark a method with `#[handler]`"));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(Failure::invalid(format!("a handler's name is longer than {MAX_NAME_BYTES} bytes")));
    }
    failure::checked_name("handler's name", name).map(drop)
}

/// Runs the handler of the request `name`, and returns the JSON of its output.
pub(crate) async fn run_handler<I: DeserializeOwned, O: Serialize, E: Into<Failure>>(
    name: &str,
    payload: &str,
    handler: impl AsyncFnOnce(I) -> Result<O, E>,
) -> Result<String> {
    let payload = failure::parse(payload, "invalid_input", format_args!("the payload of `{name}`"))?;
    json::try_encode(&handler(payload).await.map_err(Into::into)?)
}

/// A request whose payload is an `I` and whose output is an `O`.
///
/// List it in `#[loom::flow(requests = […])]`, so that generated clients know its types.
pub struct Request<I, O> {
    name: &'static str,
    types: PhantomData<fn(I) -> O>,
}

impl<I, O> Request<I, O> {
    /// Names a request: `const ADD: Request<u64, u64> = Request::new("add");`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }

    /// Returns the request's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Like [`handle`], but checks the handler's types.
    pub fn handle(&self, handler: impl AsyncFn(I) -> Result<O> + 'static)
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize,
    {
        handle(self.name, handler);
    }

    /// Like [`call`], but checks the types of the payload and the output.
    pub fn call(&self, execution_id: &str, payload: &I) -> Step<O>
    where
        I: Serialize,
    {
        call(execution_id, self.name, payload)
    }
}
