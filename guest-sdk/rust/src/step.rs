//! Steps, which are calls from a flow to a tool.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::concurrent;
use crate::bindings::types::{RetryPolicy, Task};
use crate::executor::{Operation, impl_future};
use crate::{Result, failure, json, time};

/// Calls the tool that the manifest names `tool`. Await the result to get the tool's output.
///
/// For a tool in this crate, prefer `NAME::step`, which checks the input and output types.
pub fn step<T>(tool: &str, input: &(impl Serialize + ?Sized)) -> Step<T> {
    step_with_json(tool, json::try_encode(input))
}

/// Like [`step`], but takes the result of encoding the input.
pub(crate) fn step_with_json<T>(tool: &str, input: Result<String>) -> Step<T> {
    let operation = Operation::default();
    let task = Task {
        id: tool.into(),
        tool: tool.into(),
        input: operation.check_argument(input),
        retry: None,
        timeout_ms: None,
        options: None,
    };
    Step { task, operation, output: PhantomData }
}

/// One call of a tool whose output is a `T`.
///
/// Dropping this future stops the step's retries, but an attempt that is running may still take effect.
#[must_use = "a step runs only when awaited"]
pub struct Step<T> {
    pub(crate) task: Task,
    operation: Operation,
    output: PhantomData<fn() -> T>,
}

impl<T> Step<T> {
    pub(crate) fn new(task: Task) -> Self {
        Self { task, operation: Operation::default(), output: PhantomData }
    }

    /// Returns the same step, but parses its output as a `U`.
    pub(crate) fn with_output_type<U>(self) -> Step<U> {
        Step { task: self.task, operation: self.operation, output: PhantomData }
    }

    pub(crate) fn into_compensator(mut self) -> Self {
        self.operation.is_compensator = true;
        self
    }

    /// Sets the step's name in the log. The default is the tool's name.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.task.id = id.into();
        self
    }

    /// Sets the step's retry policy. It replaces every setting of the manifest's policy.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.task.retry = Some(RetryPolicy {
            max_attempts: retry.max_attempts,
            backoff_ms: time::millis(retry.backoff),
            backoff_multiplier: retry.multiplier,
            max_backoff_ms: time::millis(retry.max_backoff),
        });
        self
    }

    /// Sets the time limit of each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.task.timeout_ms = Some(time::millis(timeout));
        self
    }
}

impl_future!(
    Step<T> -> T,
    |step| concurrent::execute(&step.task),
    |step, json| read_output(&step.task, json),
);

pub(crate) fn read_output<T: DeserializeOwned>(task: &Task, json: &str) -> Result<T> {
    failure::parse(json, "invalid_output", format_args!("the output of tool `{}`", task.tool))
}

/// A step's retry policy.
///
/// The default matches the host's: 5 attempts, with a delay that starts at 100 ms and doubles up to 30 s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// The most attempts to make, including the first.
    pub max_attempts: u32,
    /// The delay before the first retry.
    pub backoff: Duration,
    /// The factor by which the delay grows after each retry.
    pub multiplier: f64,
    /// The upper limit on the delay.
    pub max_backoff: Duration,
}

impl Retry {
    /// Returns a policy with `max_attempts` and the default delays. Pass 1 to turn retries off.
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
