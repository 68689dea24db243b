//! Child executions, which a flow starts and can wait for.

use std::marker::PhantomData;

use serde::Serialize;

use crate::bindings::{concurrent, types};
use crate::executor::{Operation, impl_future};
use crate::{Failure, deferred, failure, json};

/// Runs the flow named `flow` as a child execution. Await the result to get the child's output.
///
/// For a flow in this crate, prefer `NAME::child`, which checks the input and output types.
pub fn child<T>(flow: &str, input: &(impl Serialize + ?Sized)) -> Child<T> {
    let operation = Operation::default();
    let request = types::Child {
        id: flow.into(),
        flow: flow.into(),
        input: operation.check_argument(json::try_encode(input)),
        detached: false,
        grants: None,
        options: None,
    };
    Child { request, operation, output: PhantomData }
}

/// A child execution whose output is a `T`. The child has its own log.
///
/// Dropping this future cancels the child, unless the child is [`detached`](Self::detached).
#[must_use = "a child starts only when you await it or call `fire_and_forget`"]
pub struct Child<T> {
    request: types::Child,
    operation: Operation,
    output: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    /// Sets the child's execution id to `PARENT/ID`. The default is `PARENT/FLOW`.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.request.id = id.into();
        self
    }

    /// Keeps the child running if this future is dropped, or if the parent ends or is cancelled.
    pub fn detached(mut self) -> Self {
        self.request.detached = true;
        self
    }

    /// Restricts the child and its descendants to these tools.
    pub fn grants<'a>(mut self, tools: impl IntoIterator<Item = &'a str>) -> Self {
        self.request.grants = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Starts the child detached and does not wait for it.
    ///
    /// The flow never learns the outcome, even if the host refuses to start the child.
    pub fn fire_and_forget(self) {
        let child = self.detached();
        deferred::catch(|| {
            if let Some(failure) = child.operation.argument_failure() {
                return Err(failure);
            }
            if !child.operation.is_unopened() {
                return Err(Failure::invalid(
                    "`fire_and_forget` was called on a child that has already started",
                ));
            }
            concurrent::abandon(concurrent::spawn(&child.request));
            Ok(())
        });
    }
}

impl_future!(
    Child<T> -> T,
    |child| concurrent::spawn(&child.request),
    |child, json| {
        failure::parse(json, "invalid_output", format_args!("the output of flow `{}`", child.request.flow))
    },
);
