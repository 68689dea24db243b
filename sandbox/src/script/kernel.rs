//! The WIT's calls, one for one. Values are JSON text here.

use rquickjs::{Ctx, Exception, Object, Result, function::Func};

use super::{Text, object};
use crate::loom::kernel::{
    concurrent, syscalls, tool_context,
    types::{Child, Failure, FailureKind, Gate, RetryPolicy, Task, Timer},
};

const KINDS: [(&str, FailureKind); 3] = [
    ("permanent", FailureKind::Permanent),
    ("transient", FailureKind::Transient),
    ("unknown", FailureKind::Unknown),
];

pub fn add<'js>(native: &Object<'js>) -> Result<()> {
    native.set("execute", Func::from(execute))?;
    native.set("suspend", Func::from(suspend))?;
    native.set("spawn", Func::from(spawn))?;
    native.set("sleep", Func::from(|ms: f64| concurrent::sleep(Timer::AfterMs(ms as u64))))?;
    native.set("sleepUntil", Func::from(|ms: f64| concurrent::sleep(Timer::AtMs(ms as u64))))?;
    native.set("receive", Func::from(|Text(topic)| concurrent::receive(&topic)))?;
    native.set("next", Func::from(next))?;
    native.set("abandon", Func::from(concurrent::abandon))?;
    let decide = |Text(id), choice: String, details: Option<String>| {
        syscalls::decide(&id, &choice, details.as_deref())
    };
    native.set("decide", Func::from(decide))?;
    native.set("emit", Func::from(emit))?;
    native.set("patched", Func::from(|Text(id)| syscalls::patched(&id)))?;
    native.set("executionId", Func::from(syscalls::execution_id))?;
    native.set("attempt", Func::from(attempt))?;
    native.set("toolEmit", Func::from(|Text(name), payload: String| tool_context::emit(&name, &payload)))?;
    native.set("progress", Func::from(|Text(delta)| tool_context::progress(&delta)))
}

fn emit(ctx: Ctx<'_>, Text(event_type): Text, payload: String) -> Result<()> {
    syscalls::try_emit(&event_type, &payload).map_err(|failure| Exception::throw_type(&ctx, &failure.message))
}

/// A length of time, which saturates.
fn millis(object: &Object<'_>, key: &str) -> Result<Option<u64>> {
    Ok(object.get::<_, Option<f64>>(key)?.map(|ms| ms as u64))
}

fn execute(task: Object<'_>) -> Result<u32> {
    let policy = |retry: Object<'_>| {
        Ok::<_, rquickjs::Error>(RetryPolicy {
            max_attempts: retry.get::<_, f64>("maxAttempts")? as u32,
            backoff_ms: millis(&retry, "backoffMs")?.unwrap_or_default(),
            backoff_multiplier: retry.get("multiplier")?,
            max_backoff_ms: millis(&retry, "maxBackoffMs")?.unwrap_or_default(),
        })
    };
    Ok(concurrent::execute(&Task {
        id: task.get::<_, Text>("id")?.0,
        tool: task.get::<_, Text>("tool")?.0,
        input: task.get("input")?,
        retry: task.get::<_, Option<Object<'_>>>("retry")?.map(policy).transpose()?,
        timeout_ms: millis(&task, "timeoutMs")?,
        options: None,
    }))
}

fn suspend(gate: Object<'_>) -> Result<u32> {
    Ok(concurrent::suspend(&Gate {
        on: gate.get::<_, Text>("on")?.0,
        timeout_ms: millis(&gate, "timeoutMs")?,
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
            let failure = super::http::lower_failure(&ctx, failure)?;
            object!(ctx, { "handle": handle, "failure": failure })
        }
    })
}

pub fn lift_failure(failure: &Object<'_>) -> Result<Failure> {
    let Text(kind) = failure.get("kind")?;
    Ok(Failure {
        code: failure.get::<_, Text>("code")?.0,
        message: failure.get::<_, Text>("message")?.0,
        data: failure.get("data")?,
        kind: KINDS.iter().find(|it| it.0 == kind).map_or(FailureKind::Permanent, |it| it.1),
        retry_after_ms: millis(failure, "retryAfterMs")?,
    })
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
