//! Calls of tools.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::concurrent;
use crate::bindings::types::{RetryPolicy, Task};
use crate::executor::{Wait, operation};
use crate::{Result, failure, json, time};

/// Calls a tool by its name in the manifest. For a tool in this crate, `NAME::step` also checks the types.
pub fn step<T>(tool: &str, input: &(impl Serialize + ?Sized)) -> Step<T> {
    let wait = Wait::default();
    let task = Task {
        id: tool.into(),
        tool: tool.into(),
        input: wait.accept(json::try_encode(input)),
        retry: None,
        timeout_ms: None,
        options: None,
    };
    Step { task, wait, output: PhantomData }
}

/// One call of a tool that returns `T`.
///
/// Dropping it stops its retries, but an attempt that is running may still take effect.
#[must_use = "a step runs only when awaited"]
pub struct Step<T> {
    pub(crate) task: Task,
    wait: Wait,
    output: PhantomData<fn() -> T>,
}

impl<T> Step<T> {
    pub(crate) fn new(task: Task) -> Self {
        Self { task, wait: Wait::default(), output: PhantomData }
    }

    /// The same step, with its output read as another type.
    pub(crate) fn returning<U>(self) -> Step<U> {
        Step { task: self.task, wait: self.wait, output: PhantomData }
    }

    pub(crate) fn for_cleanup(mut self) -> Self {
        self.wait.is_cleanup = true;
        self
    }

    /// Names the step in the log, in place of the tool's name.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.task.id = id.into();
        self
    }

    /// Replaces the whole of the manifest's retry policy.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.task.retry = Some(RetryPolicy {
            max_attempts: retry.max_attempts,
            backoff_ms: time::millis(retry.backoff),
            backoff_multiplier: retry.multiplier,
            max_backoff_ms: time::millis(retry.max_backoff),
        });
        self
    }

    /// Limits each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.task.timeout_ms = Some(time::millis(timeout));
        self
    }
}

operation!(
    Step<T> -> T,
    |step| concurrent::execute(&step.task),
    |step, json| read_output(&step.task, json),
);

pub(crate) fn read_output<T: DeserializeOwned>(task: &Task, json: &str) -> Result<T> {
    failure::parse(json, "invalid_output", format_args!("the output of tool `{}`", task.tool))
}

/// How the host repeats a step. The default is the host's: 5 attempts, from 100 ms apart, doubling to 30 s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// Counts the first attempt.
    pub max_attempts: u32,
    /// The pause after the first attempt.
    pub backoff: Duration,
    /// How much longer each pause is than the one before.
    pub multiplier: f64,
    /// The longest pause.
    pub max_backoff: Duration,
}

impl Retry {
    /// The default pauses, with this many attempts. One means no retry.
    pub fn attempts(max_attempts: u32) -> Self {
        Self { max_attempts, ..Self::default() }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 5,
            backoff: Duration::from_millis(100),
            multiplier: 2.0,
            max_backoff: Duration::from_secs(30),
        }
    }
}
