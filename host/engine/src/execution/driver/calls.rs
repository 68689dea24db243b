//! What a guest does in new territory: checking each call, and journaling it.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{
    Body, Failure, FrameNo, Json, Meta, Millis, code, excerpt,
    payload::{self, Abandon, Decision, Empty, Ending, Parent, Receive, Start, Unstarted, Wait},
    plain_id,
};
use loom_manifest::{Limits, Schema, check_event, check_retry};
use loom_store::Change;
use serde::de::IgnoredAny;

use super::{
    Driver,
    log::Urgency,
    steps::attempt_urgency,
    transitions::{DIVERGED, LIMIT},
};
use crate::{
    catalog::{payers, subject_of},
    clock::after,
    execution::flow_run::{Call, FlowStop},
    guest::{Child, Exit, Gate, Request, Task, Timer},
    notify::SpanId,
};

/// An entry of a PostgreSQL index has room for 2,704 bytes.
const MAX_ID: usize = 2400;

/// Why a call is not carried out.
enum Objection {
    /// It breaks the contract, so the flow traps.
    Breach(String),
    /// It cannot fail and is past a limit that an operator may raise, so the execution parks.
    Limit(String),
    /// It fails, and the flow may handle that.
    Refusal(Failure),
}

fn too_large(message: String) -> Objection {
    Objection::Refusal(Failure::permanent(code::LIMIT, message))
}

fn invalid(message: String) -> Objection {
    Objection::Refusal(Failure::permanent(code::INVALID, message))
}

impl Driver {
    pub(super) fn stopped(&mut self, stop: FlowStop) {
        match stop {
            FlowStop::Call(call) => match self.issue(&call) {
                Ok(()) => {}
                Err(Objection::Refusal(failure)) => self.record_unstarted(&call, Some(failure)),
                Err(Objection::Limit(message)) => self.block(LIMIT, message, None),
                Err(Objection::Breach(message)) => self.trap(message),
            },
            FlowStop::Wait(Wait::Any) if self.state().open.is_empty() => {
                self.trap("`next` was called with no handle open".into());
            }
            FlowStop::Wait(wait) => self.awaiting = Some(wait),
            FlowStop::Exit(Exit::Returned(ending)) => self.returned(ending),
            FlowStop::Exit(Exit::Trapped(message)) => self.trap(message),
            FlowStop::Exit(Exit::Exhausted(message)) => self.block(LIMIT, message, None),
            FlowStop::Exit(Exit::Starved(why)) => return self.start_guest_later(why),
            FlowStop::Diverged(difference) => {
                self.block(DIVERGED, "the code no longer matches its log".into(), Some(difference));
            }
        }
        if self.context.evict_always {
            self.evict();
        }
    }

    fn trap(&mut self, message: String) {
        self.returned(Ending::Failed(Failure::permanent(code::TRAP, message)));
    }

    fn issue(&mut self, call: &Call) -> Result<(), Objection> {
        let limits = self.limits;
        self.check_contract(&call.request).map_err(Objection::Breach)?;
        self.check_room(&limits, &call.request).map_err(Objection::Limit)?;
        let is_fallible =
            call.request.kind().waits() && !matches!(call.request, Request::Sleep(Timer::Native(_)));
        if is_fallible && self.state().pending_cancel().is_some() {
            self.record_unstarted(call, None);
            return Ok(());
        }
        check_names(&limits, &call.request).map_err(invalid)?;
        // Read once, so that a deadline lies exactly its span after its event.
        let now = self.log.now();
        let (body, urgency) = match &call.request {
            Request::Execute(task) => return self.execute(&limits, call, task),
            Request::Spawn(child) => return self.spawn(&limits, call, child),
            Request::Suspend(gate) => (opened(&limits, gate, now)?, Urgency::Soon),
            Request::Sleep(timer) => (set(*timer, now), Urgency::Soon),
            Request::Receive(topic) => {
                (Body::MessageAwaited(Receive { topic: topic.as_str().into() }), Urgency::Whenever)
            }
            Request::Decide(_, choice, details) => (
                Body::DecisionRecorded(Decision { choice: choice.clone(), details: details.clone() }),
                Urgency::Whenever,
            ),
            Request::Patched(_) => (Body::PatchRecorded(Empty {}), Urgency::Whenever),
            Request::Emit(name, payload) => {
                (Body::Domain(name.as_str().into(), payload.clone()), Urgency::Whenever)
            }
            Request::Abandon(handle) => {
                (Body::HandleAbandoned(Abandon { handle: *handle }), Urgency::Whenever)
            }
        };
        self.record_call_at(now, call, body, urgency);
        if let Request::Abandon(handle) = call.request {
            self.review(handle);
        }
        Ok(())
    }

    /// Checks the calls that have no way to fail.
    fn check_contract(&self, request: &Request) -> Result<(), String> {
        match request {
            Request::Emit(event_type, payload) => check_event(event_type, payload),
            Request::Abandon(handle) if !self.state().open.contains(handle) => {
                Err(format!("`abandon` was given {handle}, which is not an open handle"))
            }
            _ => Ok(()),
        }
    }

    fn check_room(&self, limits: &Limits, request: &Request) -> Result<(), String> {
        let (events, handles) = (self.state().sequence.0 + 1, self.state().open.len());
        if events >= limits.events.into() {
            return Err(format!(
                "the log has {events} events, and the limit is {} (`limits.events`); a long flow should continue as new",
                limits.events
            ));
        }
        match request {
            Request::Decide(_, choice, details) => [choice]
                .into_iter()
                .chain(details)
                .try_for_each(|value| limits.check_value("the decision", value)),
            Request::Emit(_, payload) => limits.check_value("the event's payload", payload),
            _ if request.kind().waits() && handles >= limits.handles => Err(format!(
                "{handles} handles are open, and the limit is {} (`limits.handles`)",
                limits.handles
            )),
            _ => Ok(()),
        }
    }

    fn execute(&mut self, limits: &Limits, call: &Call, task: &Task) -> Result<(), Objection> {
        limits.check_value("the step's input", &task.input).map_err(too_large)?;
        check_options(&task.options).and(task.retry.iter().try_for_each(check_retry)).map_err(invalid)?;
        let tool: Arc<str> = task.tool.as_str().into();
        let ticket = self.admit_at_once(&tool, &task.input).map_err(Objection::Refusal)?;
        let attempt = ticket.as_ref().map(|ticket| ticket.attempt(1));
        let urgency = ticket.as_ref().map_or(Urgency::Whenever, attempt_urgency);
        let (input, retry, timeout_ms) = (task.input.clone(), task.retry, task.timeout_ms);
        let no = self.record_call(
            call,
            Body::StepStarted(payload::Task { tool, input, retry, timeout_ms, attempt }),
            urgency,
        );
        if let Some(ticket) = ticket {
            self.prepare(no, ticket);
        }
        Ok(())
    }

    fn spawn(&mut self, limits: &Limits, call: &Call, child: &Child) -> Result<(), Objection> {
        let (session, parent) = (self.session().expect("a guest is calling"), self.state());
        check_options(&child.options).map_err(invalid)?;
        limits.check_value("the child's input", &child.input).map_err(too_large)?;
        child
            .grants
            .iter()
            .flatten()
            .try_for_each(|tool| limits.check_name("a grant", tool))
            .map_err(invalid)?;
        let depth = parent.start.depth + 1;
        if depth > limits.depth {
            let limit = limits.depth;
            return Err(too_large(format!(
                "the child would be {depth} deep, over the limit of {limit} (`limits.depth`)"
            )));
        }
        let flow = self.catalog.child(parent, &session.module, &child.flow).map_err(Objection::Refusal)?;
        flow.check_input(&child.flow, &child.input).map_err(invalid)?;
        // Its data would be under another key than its subject's, and outlive an erasure.
        let (inherited, is_own) = (
            parent.start.subject.as_ref().map(|it| &*it.name),
            flow.entry.as_ref().is_some_and(|it| *it.0 == child.flow),
        );
        if is_own
            && subject_of(limits, &flow, &child.input, inherited).map_err(invalid)?.as_deref() != inherited
        {
            return Err(invalid(format!(
                "[flows.{}] has a subject, and a child can have only its parent's",
                child.flow
            )));
        }

        let (id, name): (_, Arc<str>) = (parent.id.child(&call.id), child.flow.as_str().into());
        if id.0.len() > MAX_ID {
            return Err(too_large(format!(
                "the child's whole id would be {} bytes, over the limit of {MAX_ID}",
                id.0.len()
            )));
        }
        let grants = self.catalog.narrow_grants(&parent.start, child.grants.as_deref());
        // A child that borrows its parent's entry does not borrow the deadline in it.
        let deadline =
            flow.entry.as_ref().filter(|(entry, _)| *entry == name).and_then(|(_, spec)| spec.deadline);
        let start = Start {
            input: child.input.clone(),
            sensitive: flow.sensitive(),
            subject: parent.start.subject.clone(),
            code_fingerprint: flow.module,
            export: flow.export,
            seed: parent.start.seed.derive("child", &id.0),
            depth,
            entry: flow.entry.map(|(entry, _)| entry),
            parent: Some(Parent { execution_id: parent.id.clone(), frame: parent.next_frame() }),
            grants,
            owner: parent.start.owner.clone(),
            traceparent: Some(SpanId::of(parent, "").to_string().into()),
            surfaces: None,
            project: parent.start.project.clone(),
            earlier_gates: None,
            payers: Some(payers(parent).collect::<Vec<_>>()).filter(|payers| !payers.is_empty()),
            deadline: deadline.map(|span| after(self.log.now(), span.0)),
        };
        let (execution_id, excerpt, detached) = (id.clone(), call.request.excerpt(), child.detached);
        let started = payload::Child { execution_id, flow: name.clone(), excerpt, detached };
        self.record_call(call, Body::ChildStarted(started), Urgency::Soon);
        self.create_child(Change::Spawn, id, name, start);
        Ok(())
    }

    /// Journals a call as refused or, with no `error`, as held for the cancellation.
    fn record_unstarted(&mut self, call: &Call, error: Option<Failure>) {
        let body = match &error {
            None => Body::CallHeld,
            Some(error) if error.code == code::DENIED => Body::EffectDenied,
            Some(_) => Body::CallRefused,
        };
        let request = &call.request;
        let unstarted = Unstarted {
            kind: request.kind(),
            target: plain_id(request.target(), &[]).into(),
            excerpt: request.excerpt(),
            error,
        };
        self.record_call(call, body(unstarted), Urgency::Whenever);
    }

    fn record_call(&mut self, call: &Call, body: Body, urgency: Urgency) -> FrameNo {
        self.record_call_at(self.log.now(), call, body, urgency)
    }

    fn record_call_at(&mut self, now: Millis, call: &Call, body: Body, urgency: Urgency) -> FrameNo {
        let (no, domain) = (self.state().next_frame(), matches!(body, Body::Domain(..)));
        let mut meta = Meta {
            frame: Some(no),
            id: Some(call.id.clone()),
            hash: Some(call.hash),
            domain,
            ..Meta::default()
        };
        let own = &self.session().expect("a guest is calling").module;
        self.catalog.mark_call((self.state(), own), &call.request, &body, &mut meta);
        self.log.record_at(now, meta, body, urgency);
        self.review(no);
        no
    }
}

/// Checks the names that somebody outside must be able to give too. Any text will do as an id.
fn check_names(limits: &Limits, request: &Request) -> Result<(), String> {
    match request {
        Request::Execute(task) => limits.check_name("the tool's name", &task.tool),
        Request::Spawn(child) => limits.check_name("the flow's name", &child.flow),
        Request::Suspend(gate) => {
            limits.check_name("the gate's name", &gate.on)?;
            gate.correlation_key.iter().try_for_each(|key| limits.check_name("the correlation key", key))
        }
        Request::Receive(topic) => limits.check_name("the topic", topic),
        _ => Ok(()),
    }
}

fn opened(limits: &Limits, gate: &Gate, now: Millis) -> Result<Body, Objection> {
    check_options(&gate.options).map_err(invalid)?;
    gate.view.iter().try_for_each(|view| limits.check_value("the gate's view", view)).map_err(too_large)?;
    if let Some(schema) = &gate.answer_schema {
        limits.check_value("the gate's schema", schema).map_err(too_large)?;
        let unusable = |error| invalid(format!("the gate `{}` cannot open: {error}", gate.on));
        Schema::new(schema.clone()).compile().map_err(unusable)?;
    }
    Ok(Body::GateOpened(payload::Gate {
        on: gate.on.as_str().into(),
        deadline: gate.timeout_ms.map(|timeout| after(now, timeout)),
        correlation_key: gate.correlation_key.clone(),
        view: gate.view.clone(),
        answer_schema: gate.answer_schema.clone(),
    }))
}

fn set(timer: Timer, now: Millis) -> Body {
    let deadline = match timer {
        Timer::After(span) | Timer::Native(span) => after(now, span),
        Timer::At(time) => after(0, time),
    };
    Body::TimerSet(payload::Timer { deadline, native: matches!(timer, Timer::Native(_)) })
}

/// This version of the WIT defines no option.
fn check_options(options: &Option<Json>) -> Result<(), String> {
    let Some(options) = options else { return Ok(()) };
    let keys: BTreeMap<String, IgnoredAny> =
        serde_json::from_str(options.text()).map_err(|_| "`options` must be a JSON object")?;
    keys.keys().next().map_or(Ok(()), |key| Err(format!("this host knows no option {:?}", excerpt(key))))
}
