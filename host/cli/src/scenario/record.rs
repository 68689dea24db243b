//! A recorded execution, with its successors and children, as a scenario.

use std::collections::HashMap;

use loom_api::{
    Result,
    operations::{Events, Show},
};
use loom_engine::Error;
use loom_journal::{
    Body, ExecutionId, Failure, Json, MASKED, Record, Sequence, Status,
    payload::{self, Verdict},
};
use loom_manifest::Span;
use loom_server::Client;

use super::{Action, Expectation, Mock, MockFailure, Scenario, play::steps, state, step_key};

/// A day, and so longer than an attempt is allowed.
const NEVER: Span = Span(86_400_000);

fn failed(failure: Failure) -> Mock {
    let Failure { code, message, kind, data, .. } = failure;
    let error =
        MockFailure { code, message: Some(message), kind: Some(kind), data: data.as_ref().map(Json::raw) };
    Mock { error: Some(error), ..Mock::default() }
}

pub async fn record(client: &Client, id: &str) -> Result<Scenario> {
    let show = |id: String| client.call(Show { id, limit: Some(0), ..Show::default() });
    let root = show(id.into()).await?.execution_id.chain();
    if root != root.root() {
        return Err(Error::Invalid(format!("{root} is a child; record {} instead", root.root())).into());
    } else if !show(root.with_generation()).await?.lineage.is_empty() {
        return Err(Error::Invalid(format!(
            "{root} began as another execution, and a scenario has one id and seed"
        ))
        .into());
    }
    let (mut scenario, mut chain) = (Scenario::default(), Vec::new());
    let mut pending = vec![root.clone()];
    while let Some(id) = pending.pop() {
        pending.extend(add_log(client, &mut scenario, &root, &id).await?);
        if id.chain() == root {
            chain.push(state(client, &id).await?);
        }
    }
    scenario.then.sort_by_key(|action| action.at);

    let (first, last) = (&chain[0], &chain[chain.len() - 1]);
    if last.status.is_terminal() {
        // Through the timers that it waited out.
        let at = Some(Span(last.updated_at - first.started_at));
        scenario.then.push(Action { at, skip: Some(Span(0)), ..Action::default() });
    }
    let expect = Expectation {
        status: Some(last.status),
        output: last.output.clone(),
        error: last.error.as_ref().filter(|_| last.status == Status::Failed).map(|error| error.code.clone()),
        waiting_on: last.suspended_on.as_ref().map(|it| it.on.to_string()),
        steps: Some(steps(&chain)),
    };
    let (input, tenant) = (Some(first.input.clone()), first.tenant.as_deref().map(Into::into));
    Ok(Scenario {
        flow: first.workflow_id.to_string(),
        input,
        tenant,
        id: Some(root.without_tenant().into()),
        expect,
        ..scenario
    })
}

/// Adds what the world did to one execution, and returns those that it started.
async fn add_log(
    client: &Client,
    scenario: &mut Scenario,
    root: &ExecutionId,
    id: &ExecutionId,
) -> Result<Vec<ExecutionId>> {
    let to = id.chain().0.strip_prefix(&format!("{root}/")).map(String::from);
    // When each step's attempt began, and each receive's topic.
    let (mut attempts, mut topics, mut started) = (HashMap::new(), HashMap::new(), Vec::new());
    let (mut from, mut deadline) = (Sequence(0), None);
    loop {
        let page = client
            .call(Events {
                id: id.with_generation(),
                from: Some(from),
                archived: Some(true),
                ..Events::default()
            })
            .await?
            .events;
        let Some(last) = page.last() else {
            // These were abandoned, so in the scenario too they must not end first.
            let endless = Mock { output: Some(Json::null().raw()), takes: Some(NEVER), ..Mock::default() };
            attempts
                .into_values()
                .for_each(|(_, key)| scenario.mocks.entry(key).or_default().push(endless.clone()));
            return Ok(started);
        };
        from = last.sequence.next();
        for record in page {
            if !record.metadata.sensitive.is_empty() && record.payload.get().contains(MASKED) {
                return Err(Error::Invalid(format!(
                    "{id} has sensitive fields, so recording it needs --reveal"
                ))
                .into());
            } else if record.event_type == "PAYLOAD_SHREDDED" {
                return Err(Error::Erased(id.clone()).into());
            }
            let event = Record::from(record).decode()?;
            let (frame, name) = (event.meta.frame, event.meta.id.as_deref().unwrap_or_default());
            let start = scenario.started_at.unwrap_or_default();
            let since_start = |time: u64| Some(Span(time.saturating_sub(start)));
            let action = Action { at: since_start(event.timestamp), to: to.clone(), ..Action::default() };
            let mut outcome = None;
            match event.body {
                Body::Started(start) => {
                    deadline = start.deadline;
                    scenario.seed.get_or_insert(start.seed);
                    scenario.started_at.get_or_insert(event.timestamp);
                }
                Body::StepStarted(payload::Task { attempt: Some(_), .. }) | Body::StepAttempted(_) => {
                    attempts.insert(frame, (event.timestamp, step_key(&root.0, &id.0, name)));
                }
                Body::StepCompleted(payload::Output { output })
                | Body::EffectResolved(Verdict::Output(output)) => {
                    outcome = Some(Mock { output: Some(output.raw()), ..Mock::default() });
                }
                Body::StepFailed(payload::Error { error })
                | Body::StepRetrying(payload::Backoff { failure: error, .. })
                | Body::EffectResolved(Verdict::Error(error)) => outcome = Some(failed(error)),
                Body::MessageAwaited(wait) => drop(topics.insert(frame, wait.topic.to_string())),
                Body::MessageConsumed(message) => {
                    scenario.then.push(Action {
                        at: since_start(message.sent_at),
                        send: topics.remove(&frame),
                        payload: Some(message.payload.raw()),
                        ..action
                    });
                }
                Body::Resumed(answer) => scenario.then.push(Action {
                    resume: Some(name.into()),
                    payload: Some(answer.payload.raw()),
                    ..action
                }),
                // A child's cancellation follows from its parent's, and a deadline from the clock.
                Body::CancelRequested(request) if to.is_none() && deadline != Some(request.at) => {
                    scenario.then.push(Action { cancel: Some(request.reason), ..action });
                }
                Body::ChildStarted(child) => started.push(child.execution_id),
                Body::Continued(next) => started.push(next.successor),
                _ => {}
            }
            // A built-in tool that made no attempt runs again for real.
            if let Some(mock) = outcome
                && let Some((began, key)) = attempts.remove(&frame)
            {
                let takes = Some(Span(event.timestamp - began)).filter(|span| span.0 > 0);
                scenario.mocks.entry(key).or_default().push(Mock { takes, ..mock });
            }
        }
    }
}
