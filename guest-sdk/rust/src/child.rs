//! Flows started by flows.

use std::marker::PhantomData;

use serde::Serialize;

use crate::bindings::{concurrent, types};
use crate::executor::{Wait, operation};
use crate::{Failure, failure, json, unheard};

/// Runs a flow by name. For a flow in this crate, `NAME::child` also checks the types.
pub fn child<T>(flow: &str, input: &(impl Serialize + ?Sized)) -> Child<T> {
    let wait = Wait::default();
    let request = types::Child {
        id: flow.into(),
        flow: flow.into(),
        input: wait.accept(json::try_encode(input)),
        detached: false,
        grants: None,
        options: None,
    };
    Child { request, wait, output: PhantomData }
}

/// An execution with a log of its own that returns `T`. Dropping it cancels it, unless it is detached.
#[must_use = "a child starts only when awaited, or by `fire_and_forget`"]
pub struct Child<T> {
    request: types::Child,
    wait: Wait,
    output: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    /// Names the child `PARENT/ID`, in place of `PARENT/FLOW`.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.request.id = id.into();
        self
    }

    /// Lets the child run on when this future is dropped, or the parent ends or is cancelled.
    pub fn detached(mut self) -> Self {
        self.request.detached = true;
        self
    }

    /// Narrows the tools that the child and its descendants may call to these.
    pub fn grants<'a>(mut self, tools: impl IntoIterator<Item = &'a str>) -> Self {
        self.request.grants = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Starts the child detached, and never hears of it again: not even that the host refused it.
    pub fn fire_and_forget(self) {
        let child = self.detached();
        unheard::postpone(|| {
            if !child.wait.is_unopened() {
                let started = "`fire_and_forget` was called on a child that has already started";
                return Err(child.wait.refusal().unwrap_or_else(|| Failure::invalid(started)));
            }
            concurrent::abandon(concurrent::spawn(&child.request));
            Ok(())
        });
    }
}

operation!(
    Child<T> -> T,
    |child| concurrent::spawn(&child.request),
    |child, json| {
        failure::parse(json, "invalid_output", format_args!("the output of flow `{}`", child.request.flow))
    },
);
