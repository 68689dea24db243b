//! One native function for each call that flows and tools make through `wit/loom.wit`. Inputs, outputs
//! and payloads pass through as JSON text.

use rquickjs::{Ctx, Exception, Object, Result, function::Func};

use super::convert::{Text, failure_from_js, failure_to_js, get_millis, object};
use crate::loom::kernel::{
    concurrent, requests, syscalls, tool_context,
    types::{Child, Gate, RetryPolicy, Task, Timer},
};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("execute", Func::from(execute))?;
    native.set("suspend", Func::from(suspend))?;
    native.set("spawn", Func::from(spawn))?;
    native.set("sleep", Func::from(|ms: f64| concurrent::sleep(Timer::AfterMs(ms as u64))))?;
    native.set("sleepUntil", Func::from(|ms: f64| concurrent::sleep(Timer::AtMs(ms as u64))))?;
    native.set("receive", Func::from(|Text(topic)| concurrent::receive(&topic)))?;
    native.set("next", Func::from(next))?;
    native.set("abandon", Func::from(concurrent::abandon))?;
    native.set("register", Func::from(register_request))?;
    native.set("accept", Func::from(requests::accept))?;
    native.set("reply", Func::from(reply))?;
    native.set("replyFailure", Func::from(reply_failure))?;
    native.set("decide", Func::from(decide))?;
    native.set("emit", Func::from(emit))?;
    native.set("patched", Func::from(|Text(id)| syscalls::patched(&id)))?;
    native.set("executionId", Func::from(syscalls::execution_id))?;
    native.set("attempt", Func::from(attempt))?;
    native.set("isCancelled", Func::from(tool_context::is_cancelled))?;
    native.set("toolEmit", Func::from(|Text(name), payload: String| tool_context::emit(&name, &payload)))?;
    native.set("progress", Func::from(|Text(delta)| tool_context::progress(&delta)))
}

fn decide(Text(id): Text, choice: String, details: Option<String>) -> String {
    syscalls::decide(&id, &choice, details.as_deref())
}

fn emit(ctx: Ctx<'_>, Text(event_type): Text, payload: String) -> Result<()> {
    syscalls::try_emit(&event_type, &payload).map_err(|failure| Exception::throw_type(&ctx, &failure.message))
}

fn retry_policy(retry: &Object<'_>) -> Result<RetryPolicy> {
    Ok(RetryPolicy {
        max_attempts: retry.get::<_, f64>("maxAttempts")? as u32,
        backoff_ms: get_millis(retry, "backoffMs")?.unwrap_or_default(),
        backoff_multiplier: retry.get("multiplier")?,
        max_backoff_ms: get_millis(retry, "maxBackoffMs")?.unwrap_or_default(),
    })
}

fn execute(task: Object<'_>) -> Result<u32> {
    Ok(concurrent::execute(&Task {
        id: task.get::<_, Text>("id")?.0,
        tool: task.get::<_, Text>("tool")?.0,
        input: task.get("input")?,
        retry: match task.get("retry")? {
            Some(retry) => Some(retry_policy(&retry)?),
            None => None,
        },
        timeout_ms: get_millis(&task, "timeoutMs")?,
        options: None,
    }))
}

fn suspend(gate: Object<'_>) -> Result<u32> {
    Ok(concurrent::suspend(&Gate {
        on: gate.get::<_, Text>("on")?.0,
        timeout_ms: get_millis(&gate, "timeoutMs")?,
        correlation_key: gate.get::<_, Option<Text>>("correlationKey")?.map(|key| key.0),
        view: gate.get("view")?,
        answer_schema: gate.get("answerSchema")?,
        options: None,
    }))
}

fn spawn(child: Object<'_>) -> Result<u32> {
    Ok(concurrent::spawn(&Child {
        id: child.get::<_, Text>("id")?.0,
        flow: child.get::<_, Text>("flow")?.0,
        input: child.get("input")?,
        detached: child.get("detached")?,
        grants: child.get("grants")?,
        options: None,
    }))
}

fn next(ctx: Ctx<'_>) -> Result<Object<'_>> {
    let concurrent::Completion { handle, outcome } = concurrent::next();
    Ok(match outcome {
        Ok(output) => object!(ctx, { "handle": handle, "output": output }),
        Err(failure) => {
            let failure = failure_to_js(&ctx, failure)?;
            object!(ctx, { "handle": handle, "failure": failure })
        }
    })
}

fn register_request(Text(name): Text, schema: Option<String>) {
    requests::register(&name, schema.as_deref());
}

/// Returns the failure that the caller gets instead of `output`, if the host refuses the reply.
fn reply(ctx: Ctx<'_>, request: u32, output: String, state: Option<String>) -> Result<Option<Object<'_>>> {
    match requests::reply(request, &Ok(output), state.as_deref()) {
        Ok(()) => Ok(None),
        Err(failure) => failure_to_js(&ctx, failure).map(Some),
    }
}

fn reply_failure(request: u32, failure: Object<'_>) -> Result<()> {
    // If the host refuses this failure as too large, the caller gets another. The request has failed either way.
    _ = requests::reply(request, &Err(failure_from_js(&failure)?), None);
    Ok(())
}

fn attempt(ctx: Ctx<'_>) -> Result<Object<'_>> {
    let attempt = tool_context::current();
    Ok(object!(ctx, {
        "executionId": attempt.execution_id,
        "stepId": attempt.step_id,
        "number": attempt.number,
        "idempotencyKey": attempt.idempotency_key,
    }))
}
