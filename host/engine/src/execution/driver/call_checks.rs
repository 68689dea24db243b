//! The checks that a flow's new call must pass before it is recorded.

use std::collections::BTreeMap;

use loom_journal::{Failure, Json, SET_ATTRIBUTES, State, code, excerpt};
use loom_manifest::{Limits, MAX_NAME, Schema, check_event, check_retry};
use serde::de::IgnoredAny;

use crate::guest::{Child, Gate, Request, Task};

/// Why a call is not carried out. Each variant names the consequence.
pub(super) enum Rejection {
    /// The call misuses a syscall, so the flow traps.
    Trap(String),
    /// The call passes a limit that the flow must not observe, so the execution is blocked. An operator may
    /// raise the limit.
    Block(String),
    /// The call fails, and the flow may handle that failure.
    Fail(Failure),
}

impl Rejection {
    pub(super) fn too_large(message: String) -> Self {
        Self::Fail(Failure::permanent(code::LIMIT, message))
    }

    pub(super) fn invalid(message: String) -> Self {
        Self::Fail(Failure::permanent(code::INVALID, message))
    }
}

/// Checks the arguments of the calls that cannot return a failure.
pub(super) fn check_contract(state: &State, request: &Request) -> Result<(), String> {
    match request {
        Request::Emit(event_type, payload) => check_event(event_type, payload),
        Request::Register(name, schema) => {
            Limits { name: MAX_NAME, ..Limits::default() }.check_name("a handler's name", name)?;
            let compiled = schema.clone().map_or(Ok(()), |schema| Schema::new(schema).compile());
            compiled.map_err(|why| format!("the handler `{name}` cannot be registered: {why}"))
        }
        Request::Reply(reply) if !state.requests.contains_key(&reply.request) => {
            Err(format!("`reply` was given {}, which is not a request that waits for a reply", reply.request))
        }
        Request::Reply(reply) if reply.state.is_some() && state.start.entity.is_none() => {
            Err("`reply` was given a state, which only an entity has".into())
        }
        Request::Abandon(handle) if !state.open.contains(handle) => {
            Err(format!("`abandon` was given {handle}, which is not an open handle"))
        }
        _ => Ok(()),
    }
}

/// Checks the limits on events and on open handles, and the size of the values in calls that cannot return a failure.
pub(super) fn check_limits(state: &State, limits: &Limits, request: &Request) -> Result<(), String> {
    let events = state.sequence.0 + 1;
    if events >= limits.events.into() {
        return Err(format!(
            "the log has {events} events, and the limit is {} (`limits.events`); a long flow should continue as new",
            limits.events
        ));
    }
    let handles = state.open.len();
    match request {
        Request::Decide(_, choice, details) => {
            limits.check_value("the decision", choice)?;
            if let Some(details) = details {
                limits.check_value("the decision", details)?;
            }
            Ok(())
        }
        Request::Emit(name, changes) if name == SET_ATTRIBUTES => state.attributes.with(changes).map(drop),
        Request::Register(_, Some(schema)) => limits.check_value("the handler's schema", schema),
        Request::Emit(_, payload) => limits.check_value("the event's payload", payload),
        _ if request.kind().opens_handle() && handles >= limits.handles => {
            Err(format!("{handles} handles are open, and the limit is {} (`limits.handles`)", limits.handles))
        }
        _ => Ok(()),
    }
}

/// Checks the names that a manifest or a command must be able to give too. A call's id is not checked, because any
/// text is a valid id.
pub(super) fn check_names(limits: &Limits, request: &Request) -> Result<(), String> {
    match request {
        Request::Execute(task) => limits.check_name("the tool's name", &task.tool),
        Request::Spawn(child) => limits.check_name("the flow's name", &child.flow),
        Request::Suspend(gate) => {
            limits.check_name("the gate's name", &gate.on)?;
            if let Some(key) = &gate.correlation_key {
                limits.check_name("the correlation key", key)?;
            }
            Ok(())
        }
        Request::Receive(topic) => limits.check_name("the topic", topic),
        _ => Ok(()),
    }
}

pub(super) fn check_task(limits: &Limits, task: &Task) -> Result<(), Rejection> {
    limits.check_value("the step's input", &task.input).map_err(Rejection::too_large)?;
    check_options(&task.options).map_err(Rejection::invalid)?;
    if let Some(retry) = &task.retry {
        check_retry(retry).map_err(Rejection::invalid)?;
    }
    Ok(())
}

pub(super) fn check_child(limits: &Limits, child: &Child) -> Result<(), Rejection> {
    check_options(&child.options).map_err(Rejection::invalid)?;
    limits.check_value("the child's input", &child.input).map_err(Rejection::too_large)?;
    for tool in child.grants.iter().flatten() {
        limits.check_name("a grant", tool).map_err(Rejection::invalid)?;
    }
    Ok(())
}

pub(super) fn check_gate(limits: &Limits, gate: &Gate) -> Result<(), Rejection> {
    check_options(&gate.options).map_err(Rejection::invalid)?;
    if let Some(view) = &gate.view {
        limits.check_value("the gate's view", view).map_err(Rejection::too_large)?;
    }
    if let Some(schema) = &gate.answer_schema {
        limits.check_value("the gate's schema", schema).map_err(Rejection::too_large)?;
        if let Err(error) = Schema::new(schema.clone()).compile() {
            return Err(Rejection::invalid(format!("the gate `{}` cannot open: {error}", gate.on)));
        }
    }
    Ok(())
}

/// This version of the WIT defines no option, so only an empty object passes.
fn check_options(options: &Option<Json>) -> Result<(), String> {
    let Some(options) = options else { return Ok(()) };
    let options: BTreeMap<String, IgnoredAny> =
        serde_json::from_str(options.text()).map_err(|_| "`options` must be a JSON object")?;
    match options.keys().next() {
        Some(key) => Err(format!("this host knows no option {:?}", excerpt(key))),
        None => Ok(()),
    }
}
