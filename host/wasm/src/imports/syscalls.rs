//! The imports that `loom.wit` defines. A flow's imports trap in a tool, and a tool's imports trap in a flow.

use std::time::SystemTime;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use loom_egress::answer::{self, InvalidBytes};
use loom_engine::guest::{HandlerReply, Request};
use loom_journal::{Failure, FailureKind, FrameNo, code};
use wasmtime::{Error, Result};

use super::bindings::{
    loom::kernel::{concurrent, http_answers, requests, syscalls, tool_context},
    lower_failure, lower_outcome, parse_json, parse_optional_json, wit,
};
use crate::instance::InstanceState;

impl wit::Host for InstanceState {}

impl InstanceState {
    /// Makes a syscall, and waits for its outcome.
    async fn call(&mut self, request: Request) -> Result<wit::Outcome> {
        Ok(lower_outcome(self.begin_syscall()?.call(request).await))
    }

    /// Makes a syscall without waiting for its outcome, and returns its handle.
    async fn issue(&mut self, request: Request) -> Result<u32> {
        Ok(self.begin_syscall()?.issue(request).await.0)
    }
}

impl syscalls::Host for InstanceState {
    async fn execute(&mut self, task: wit::Task) -> Result<wit::Outcome> {
        self.call(task.lift()?).await
    }

    async fn decide(&mut self, id: String, choice: String, details: Option<String>) -> Result<String> {
        let choice = parse_json("the choice", &choice)?;
        let details = parse_optional_json("`details`", details)?;
        Ok(self.begin_syscall()?.decide(id, choice, details).await.text().into())
    }

    async fn suspend(&mut self, gate: wit::Gate) -> Result<wit::Outcome> {
        self.call(gate.lift()?).await
    }

    async fn sleep(&mut self, timer: wit::Timer) -> Result<Result<(), wit::Failure>> {
        Ok(self.call(timer.lift()).await?.map(drop))
    }

    async fn receive(&mut self, topic: String) -> Result<wit::Outcome> {
        self.call(Request::Receive(topic)).await
    }

    async fn emit(&mut self, event_type: String, payload: String) -> Result<()> {
        self.issue(Request::Emit(event_type, parse_json("the event's payload", &payload)?)).await.map(drop)
    }

    async fn try_emit(&mut self, event_type: String, payload: String) -> Result<Result<(), wit::Failure>> {
        let payload = parse_json("the event's payload", &payload)?;
        if let Err(why) = loom_manifest::check_event(&event_type, &payload) {
            return Ok(Err(lower_failure(Failure::permanent(code::INVALID, why))));
        }
        self.issue(Request::Emit(event_type, payload)).await?;
        Ok(Ok(()))
    }

    async fn patched(&mut self, id: String) -> Result<bool> {
        Ok(self.begin_syscall()?.patched(id).await)
    }

    fn execution_id(&mut self) -> Result<String> {
        Ok(self.channel()?.execution_id().to_string())
    }
}

impl concurrent::Host for InstanceState {
    async fn execute(&mut self, task: wit::Task) -> Result<u32> {
        self.issue(task.lift()?).await
    }

    async fn suspend(&mut self, gate: wit::Gate) -> Result<u32> {
        self.issue(gate.lift()?).await
    }

    async fn sleep(&mut self, timer: wit::Timer) -> Result<u32> {
        self.issue(timer.lift()).await
    }

    async fn receive(&mut self, topic: String) -> Result<u32> {
        self.issue(Request::Receive(topic)).await
    }

    async fn spawn(&mut self, child: wit::Child) -> Result<u32> {
        self.issue(child.lift()?).await
    }

    async fn next(&mut self) -> Result<concurrent::Completion> {
        let (handle, outcome) = self.begin_syscall()?.next().await;
        Ok(concurrent::Completion { handle: handle.0, outcome: lower_outcome(outcome) })
    }

    async fn abandon(&mut self, handle: u32) -> Result<()> {
        self.issue(Request::Abandon(FrameNo(handle))).await.map(drop)
    }
}

impl requests::Host for InstanceState {
    async fn register(&mut self, name: String, schema: Option<String>) -> Result<()> {
        self.issue(Request::Register(name, parse_optional_json("the handler's schema", schema)?))
            .await
            .map(drop)
    }

    async fn accept(&mut self) -> Result<u32> {
        self.issue(Request::Accept).await
    }

    async fn reply(
        &mut self,
        request: u32,
        outcome: wit::Outcome,
        state: Option<String>,
    ) -> Result<Result<(), wit::Failure>> {
        let outcome = match outcome {
            Ok(output) => Ok(parse_json("the handler's output", &output)?),
            Err(failure) => Err(failure.lift()?),
        };
        let state = parse_optional_json("the entity's state", state)?;
        let reply = HandlerReply { request: FrameNo(request), outcome, state };
        Ok(self.begin_syscall()?.reply(reply).await.map(drop).map_err(lower_failure))
    }
}

impl tool_context::Host for InstanceState {
    fn is_cancelled(&mut self) -> Result<bool> {
        Ok(self.attempt()?.call.is_cancelled())
    }

    fn current(&mut self) -> Result<tool_context::Attempt> {
        let call = &self.attempt()?.call;
        Ok(tool_context::Attempt {
            execution_id: call.execution.to_string(),
            step_id: call.step.to_string(),
            number: call.number,
            idempotency_key: call.idempotency_key.to_string(),
        })
    }

    fn emit(&mut self, event_type: String, payload: String) -> Result<()> {
        let attempt = self.attempt()?;
        let payload = parse_json("the event's payload", &attempt.secrets().scrub(payload))?;
        attempt.call.emit(&attempt.secrets().scrub(event_type), payload).map_err(Error::msg)
    }

    fn progress(&mut self, delta: String) -> Result<()> {
        self.attempt()?;
        self.output.progress(&delta);
        Ok(())
    }
}

/// These functions have no effects, so any instance may call them.
impl http_answers::Host for InstanceState {
    fn refusal(
        &mut self,
        status: u16,
        headers: http_answers::Headers,
        body_start: Vec<u8>,
    ) -> Result<wit::Failure> {
        // Only a tool may read the clock, as a flow must get the same result on every replay.
        let now = self.attempt().is_ok().then(SystemTime::now);
        let failure = answer::failure(StatusCode::from_u16(status)?, &header_map(headers)?, &body_start, now);
        Ok(lower_failure(failure))
    }

    fn text(
        &mut self,
        headers: http_answers::Headers,
        body: Vec<u8>,
        lossy: bool,
    ) -> Result<Result<String, wit::Failure>> {
        let invalid = if lossy { InvalidBytes::Replace } else { InvalidBytes::Refuse };
        let text = answer::text(&header_map(headers)?, &body, invalid);
        Ok(text.map_err(|why| lower_failure(answer::undecodable(FailureKind::Permanent, &why))))
    }
}

/// Leaves out any header that is not valid, as no server could have sent it.
fn header_map(headers: http_answers::Headers) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            map.try_append(name, value)?;
        }
    }
    Ok(map)
}
