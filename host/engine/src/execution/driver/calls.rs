//! What the driver does when a flow gets past the end of its log: it checks the flow's new call and records it.

use std::sync::Arc;

use loom_journal::{
    Body, Failure, FrameNo, Meta, Millis, code, escape_id,
    payload::{self, Abandon, Decision, Empty, Ending, Handler, Receive, UnstartedCall, Wait},
};

use super::{
    Driver,
    attempts::attempt_urgency,
    call_checks::{Rejection, check_contract, check_gate, check_limits, check_names, check_task},
    log::Urgency,
    suspension::{DIVERGED, LIMIT},
};
use crate::{
    clock::after,
    execution::flow_run::{Call, FlowStop},
    guest::{Exit, Gate, LoadedModule, Request, Task, Timer},
};

impl Driver {
    pub(super) fn on_flow_stopped(&mut self, stop: FlowStop) {
        match stop {
            FlowStop::Call(call) => match self.issue(&call) {
                Ok(()) => {}
                Err(Rejection::Fail(failure)) => self.record_unstarted(&call, Some(failure)),
                Err(Rejection::Block(message)) => self.on_over_limit(message),
                Err(Rejection::Trap(message)) => self.trap(message),
            },
            FlowStop::Wait(Wait::Any) if self.state().open.is_empty() => {
                self.trap("`next` was called with no handle open".into());
            }
            FlowStop::Wait(wait) => self.awaiting = Some(wait),
            FlowStop::Exit(Exit::Returned(ending)) => self.on_flow_returned(ending),
            FlowStop::Exit(Exit::Trapped(message)) => self.trap(message),
            FlowStop::Exit(Exit::OverLimit(message)) => self.on_over_limit(message),
            FlowStop::Exit(Exit::Shortage(why)) => return self.restart_after_shortage(why),
            FlowStop::Diverged(difference) => {
                self.block(DIVERGED, "the code no longer matches its log".into(), Some(difference));
            }
        }
        if self.context.evict_always {
            self.evict();
        }
    }

    /// A limit blocks an execution. But one request must not block an entity, so that request fails instead.
    fn on_over_limit(&mut self, message: String) {
        let state = self.state();
        let is_entitys_request =
            state.start.entity.is_some() && !state.requests.is_empty() && state.cancel.is_none();
        // The code has passed this part of the log before, so there the limit is this host's fault.
        if is_entitys_request && self.flow_run().is_some_and(|run| run.has_caught_up(state)) {
            self.on_flow_returned(Ending::Failed(Failure::permanent(code::LIMIT, message)));
        } else {
            self.block(LIMIT, message, None);
        }
    }

    fn trap(&mut self, message: String) {
        self.on_flow_returned(Ending::Failed(Failure::permanent(code::TRAP, message)));
    }

    /// Checks a new call, and records the event that creates its frame.
    fn issue(&mut self, call: &Call) -> Result<(), Rejection> {
        let request = &call.request;
        check_contract(self.state(), request).map_err(Rejection::Trap)?;
        check_limits(self.state(), &self.limits, request).map_err(Rejection::Block)?;
        // No new work starts during a cancellation. The call is held, and fails when the cancellation is delivered.
        let is_fallible =
            request.kind().opens_handle() && !matches!(request, Request::Sleep(Timer::Native(_)));
        if is_fallible && self.state().pending_cancel().is_some() {
            self.record_unstarted(call, None);
            return Ok(());
        }
        check_names(&self.limits, request).map_err(Rejection::invalid)?;

        // The clock is read once, so that a deadline is exactly its span after the event's timestamp.
        let now = self.log.now();
        let body = match request {
            Request::Execute(task) => return self.start_step(call, task),
            Request::Spawn(child) => return self.start_child(call, child),
            Request::Suspend(gate) => {
                check_gate(&self.limits, gate)?;
                gate_opened(gate, now)
            }
            Request::Sleep(timer) => timer_set(*timer, now),
            Request::Receive(topic) => Body::MessageAwaited(Receive { topic: topic.as_str().into() }),
            Request::Decide(_, choice, details) => {
                Body::DecisionRecorded(Decision { choice: choice.clone(), details: details.clone() })
            }
            Request::Patched(_) => Body::PatchRecorded(Empty {}),
            Request::Emit(event_type, payload) => Body::Domain(event_type.as_str().into(), payload.clone()),
            Request::Abandon(handle) => Body::HandleAbandoned(Abandon { handle: *handle }),
            Request::Register(name, schema) => {
                Body::HandlerRegistered(Handler { name: name.as_str().into(), schema: schema.clone() })
            }
            Request::Accept => Body::HandlerAwaited(Empty {}),
            Request::Reply(reply) => {
                self.record_handlers_reply(call, reply);
                return Ok(());
            }
        };
        let urgency = match request {
            Request::Suspend(_) | Request::Sleep(_) => Urgency::Soon,
            _ => Urgency::Deferred,
        };
        self.record_call_at(now, call, body, urgency);
        if let Request::Abandon(handle) = request {
            self.refresh_frame(*handle);
        }
        Ok(())
    }

    /// Records a new step. If the step is admitted at once, the same event records its first attempt.
    fn start_step(&mut self, call: &Call, task: &Task) -> Result<(), Rejection> {
        check_task(&self.limits, task)?;
        let tool: Arc<str> = task.tool.as_str().into();
        let admitted = self.admit_at_once(&tool, &task.input).map_err(Rejection::Fail)?;
        let started = payload::Task {
            tool,
            input: task.input.clone(),
            retry: task.retry,
            timeout_ms: task.timeout_ms,
            attempt: admitted.as_ref().map(|admitted| admitted.attempt(1)),
        };
        let urgency = admitted.as_ref().map_or(Urgency::Deferred, attempt_urgency);
        let frame_no = self.record_call(call, Body::StepStarted(started), urgency);
        if let Some(admitted) = admitted {
            self.launch_or_await_commit(frame_no, admitted);
        }
        Ok(())
    }

    /// Records a call for which no work starts. With an `error` the call is refused. With none it is held, to fail
    /// with the cancellation.
    fn record_unstarted(&mut self, call: &Call, error: Option<Failure>) {
        let to_event = match &error {
            None => Body::CallHeld,
            Some(error) if error.code == code::DENIED => Body::EffectDenied,
            Some(_) => Body::CallRefused,
        };
        let request = &call.request;
        let unstarted = UnstartedCall {
            kind: request.kind(),
            target: escape_id(request.target(), &[]).into(),
            excerpt: request.excerpt(),
            error,
        };
        self.record_call(call, to_event(unstarted), Urgency::Deferred);
    }

    /// Records the event that creates the frame of `call`, and returns the frame's number.
    pub(super) fn record_call(&mut self, call: &Call, body: Body, urgency: Urgency) -> FrameNo {
        self.record_call_at(self.log.now(), call, body, urgency)
    }

    fn record_call_at(&mut self, now: Millis, call: &Call, body: Body, urgency: Urgency) -> FrameNo {
        let frame_no = self.state().next_frame();
        let mut meta = Meta {
            frame: Some(frame_no),
            id: Some(call.id.clone()),
            hash: Some(call.hash),
            domain: matches!(body, Body::Domain(..)),
            ..Meta::default()
        };
        self.catalog.mark_call((self.state(), self.calling_module()), &call.request, &body, &mut meta);
        self.log.record_at(now, meta, body, urgency);
        self.refresh_frame(frame_no);
        frame_no
    }

    /// The module of the flow that is making a call.
    pub(super) fn calling_module(&self) -> &LoadedModule {
        &self.flow_run().expect("a flow that makes a call has an instance").module
    }
}

fn gate_opened(gate: &Gate, now: Millis) -> Body {
    Body::GateOpened(payload::Gate {
        on: gate.on.as_str().into(),
        deadline: gate.timeout_ms.map(|timeout| after(now, timeout)),
        correlation_key: gate.correlation_key.clone(),
        view: gate.view.clone(),
        answer_schema: gate.answer_schema.clone(),
    })
}

fn timer_set(timer: Timer, now: Millis) -> Body {
    let deadline = match timer {
        Timer::After(span) | Timer::Native(span) => after(now, span),
        // `after` caps the time.
        Timer::At(time) => after(0, time),
    };
    Body::TimerSet(payload::Timer { deadline, native: matches!(timer, Timer::Native(_)) })
}
