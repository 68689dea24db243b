//! Turns the logs of an execution, its successors and its children into a scenario.

use std::collections::HashMap;

use loom_api::{
    Result,
    operations::{Events, Show},
};
use loom_engine::Error;
use loom_journal::{
    Body, Envelope, ExecutionId, Failure, FrameNo, Json, MASKED, Millis, Record, Sequence, Status,
    payload::{self, Dispatch, Verdict},
};
use loom_manifest::Span;
use loom_server::Client;

use super::{
    chain::{read_state, step_ids},
    format::{Expectation, ExpectedReply, Mock, MockFailure, Scenario, ScenarioAction, step_key},
    mocks::{CALL, PUBLISH},
};

/// How long the mock of an abandoned attempt takes. A day is longer than any attempt may run.
const ABANDONED_ATTEMPT_DURATION: Span = Span(86_400_000);

/// Returns a scenario that repeats the chain of the execution `id`.
pub async fn record(client: &Client, id: &str) -> Result<Scenario> {
    let root = find_recordable_root(client, id).await?;
    let flow = read_state(client, &root).await?.workflow_id;
    let mut scenario = Scenario::default();
    let mut chain = Vec::new();
    let mut unread = vec![root.clone()];
    while let Some(id) = unread.pop() {
        unread.extend(LogRecorder::new(&mut scenario, &flow, &root, &id).record(client).await?);
        if id.chain() == root {
            chain.push(read_state(client, &id).await?);
        }
    }
    scenario.then.sort_by_key(|action| action.at);

    let first = &chain[0];
    let last = &chain[chain.len() - 1];
    scenario.tenant = first.tenant.as_deref().map(Into::into);
    if scenario.flow.is_none() {
        // An entity has no result apart from its replies.
        return Ok(scenario);
    }
    if last.status.is_terminal() {
        // This action advances the clock to the end of the chain, past the timers that the chain waited for.
        let at = Some(Span(last.updated_at - first.started_at));
        scenario.then.push(ScenarioAction { at, skip: Some(Span(0)), ..ScenarioAction::default() });
    }
    let error_code = match &last.error {
        Some(error) if last.status == Status::Failed => Some(error.code.clone()),
        _ => None,
    };
    let expect = Expectation {
        status: Some(last.status),
        output: last.output.clone(),
        error: error_code,
        waiting_on: last.suspended_on.as_ref().map(|suspension| suspension.on.to_string()),
        steps: Some(step_ids(&chain)),
        attributes: (!last.attributes.is_empty()).then(|| Json::of(&last.attributes).raw()),
    };
    Ok(Scenario {
        input: Some(first.input.clone()),
        id: Some(root.without_tenant().into()),
        expect: Some(expect),
        ..scenario
    })
}

/// Returns the first execution in the chain of `id`. Fails if that execution is a child or has a lineage.
async fn find_recordable_root(client: &Client, id: &str) -> Result<ExecutionId> {
    let show = |id: String| client.call(Show { id, limit: Some(0), ..Show::default() });
    let first = show(id.into()).await?.execution_id.chain();
    if first != first.root() {
        return Err(Error::Invalid(format!("{first} is a child; record {} instead", first.root())).into());
    }
    if !show(first.with_generation()).await?.lineage.is_empty() {
        let message = format!(
            "cannot record {first}: it began as another execution, and a scenario has one id and seed"
        );
        return Err(Error::Invalid(message).into());
    }
    Ok(first)
}

/// Adds one execution's log to a scenario. Attempts become mocks. Answers, messages, requests and
/// cancellations become actions.
struct LogRecorder<'a> {
    scenario: &'a mut Scenario,
    /// The flow of `root`.
    flow: &'a str,
    root: &'a ExecutionId,
    id: &'a ExecutionId,
    /// The path from the root to this execution, if this execution is a descendant.
    child_path: Option<String>,
    deadline: Option<Millis>,
    /// The key, if this execution is an entity's.
    entity_key: Option<String>,
    /// For each request that has no reply yet, the index of its action, by frame.
    open_requests: HashMap<Option<FrameNo>, usize>,
    /// The attempts that have no outcome yet, by frame.
    open_attempts: HashMap<Option<FrameNo>, OpenAttempt>,
    /// The topic of each receive that has no message yet, by frame.
    awaited_topics: HashMap<Option<FrameNo>, String>,
    /// The children and the successor that this execution started.
    started_executions: Vec<ExecutionId>,
}

struct OpenAttempt {
    /// This is `None` for an inline tool, whose mock takes no time.
    started_at: Option<Millis>,
    /// The step's key in the scenario's `mocks`.
    mock_key: String,
}

impl<'a> LogRecorder<'a> {
    fn new(scenario: &'a mut Scenario, flow: &'a str, root: &'a ExecutionId, id: &'a ExecutionId) -> Self {
        Self {
            scenario,
            flow,
            root,
            id,
            child_path: id.chain().0.strip_prefix(&format!("{root}/")).map(String::from),
            deadline: None,
            entity_key: None,
            open_requests: HashMap::new(),
            open_attempts: HashMap::new(),
            awaited_topics: HashMap::new(),
            started_executions: Vec::new(),
        }
    }

    /// Records the whole log, and returns the executions that this execution started.
    async fn record(mut self, client: &Client) -> Result<Vec<ExecutionId>> {
        let mut from = Sequence(0);
        loop {
            let request = Events {
                id: self.id.with_generation(),
                from: Some(from),
                archived: Some(true),
                ..Events::default()
            };
            let events = client.call(request).await?.events;
            let Some(last) = events.last() else { break };
            from = last.sequence.next();
            for envelope in events {
                self.record_event(envelope)?;
            }
        }
        // The remaining attempts were abandoned, so their mocks must not finish first in the scenario either.
        for attempt in self.open_attempts.into_values().filter(|attempt| attempt.started_at.is_some()) {
            let mock = Mock { takes: Some(ABANDONED_ATTEMPT_DURATION), ..output_mock(&Json::null()) };
            self.scenario.mocks.entry(attempt.mock_key).or_default().push(mock);
        }
        Ok(self.started_executions)
    }

    fn record_event(&mut self, envelope: Envelope) -> Result<()> {
        self.check_readable(&envelope)?;
        let event = Record::from(envelope).decode()?;
        let frame = event.meta.frame;
        let frame_id = event.meta.id.as_deref().unwrap_or_default();
        let time = event.timestamp;
        match event.body {
            Body::Started(start) => {
                self.deadline = start.deadline;
                self.scenario.seed.get_or_insert(start.seed);
                self.scenario.started_at.get_or_insert(time);
                self.entity_key = start.entity.as_deref().map(Into::into);
                if self.id == self.root && start.entity.is_none() {
                    self.scenario.flow = Some(self.flow.into());
                    self.scenario.attributes = start.attributes.map(|attributes| Json::of(&attributes).raw());
                }
            }
            // The executions that these tools reach are not recorded, so their steps get mocks.
            Body::StepStarted(task) if [CALL, PUBLISH].contains(&&*task.tool) => {
                let mock_key = step_key(self.root, self.id, frame_id);
                self.open_attempts.insert(frame, OpenAttempt { started_at: None, mock_key });
            }
            Body::StepAttempted(payload::Attempt { dispatched_to: Some(Dispatch::Call), .. }) => {}
            Body::StepStarted(payload::Task { attempt: Some(_), .. }) | Body::StepAttempted(_) => {
                let mock_key = step_key(self.root, self.id, frame_id);
                self.open_attempts.insert(frame, OpenAttempt { started_at: Some(time), mock_key });
            }
            Body::StepCompleted(payload::Output { output })
            | Body::EffectResolved(Verdict::Output(output)) => {
                self.finish_attempt(frame, time, output_mock(&output));
            }
            Body::StepFailed(payload::Error { error })
            | Body::StepRetrying(payload::Backoff { failure: error, .. })
            | Body::EffectResolved(Verdict::Error(error)) => {
                self.finish_attempt(frame, time, failure_mock(error));
            }
            Body::MessageAwaited(wait) => {
                self.awaited_topics.insert(frame, wait.topic.to_string());
            }
            Body::MessageConsumed(message) => {
                let topic = self.awaited_topics.remove(&frame);
                let action = self.add_action(message.sent_at);
                action.send = topic;
                action.payload = Some(message.payload.raw());
            }
            Body::HandlerStarted(request) => self.add_request(frame, time, &request),
            Body::HandlerReturned(end) => self.expect_reply(&end),
            Body::Resumed(answer) => {
                let action = self.add_action(time);
                action.resume = Some(frame_id.into());
                action.payload = Some(answer.payload.raw());
            }
            // A child's cancellation follows from its parent's, and a cancellation at the deadline follows
            // from the clock. Neither needs an action.
            Body::CancelRequested(request)
                if self.child_path.is_none() && self.deadline != Some(request.at) =>
            {
                self.add_action(time).cancel = Some(request.reason);
            }
            Body::ChildStarted(child) => self.started_executions.push(child.execution_id),
            Body::Continued(next) => self.started_executions.push(next.successor),
            _ => {}
        }
        Ok(())
    }

    /// Fails if the event's values are masked or erased.
    fn check_readable(&self, envelope: &Envelope) -> Result<()> {
        if !envelope.metadata.sensitive.is_empty() && envelope.payload.get().contains(MASKED) {
            let message = format!("{} has sensitive fields, so recording it needs --reveal", self.id);
            return Err(Error::Invalid(message).into());
        }
        if envelope.event_type == "PAYLOAD_SHREDDED" {
            return Err(Error::Erased(self.id.clone()).into());
        }
        Ok(())
    }

    /// Adds `outcome` as the mock for the open attempt of `frame`.
    fn finish_attempt(&mut self, frame: Option<FrameNo>, time: Millis, outcome: Mock) {
        // A built-in tool that made no attempt gets no mock. The scenario runs the real tool again.
        let Some(attempt) = self.open_attempts.remove(&frame) else { return };
        let elapsed = time - attempt.started_at.unwrap_or(time);
        let takes = (elapsed > 0).then_some(Span(elapsed));
        self.scenario.mocks.entry(attempt.mock_key).or_default().push(Mock { takes, ..outcome });
    }

    fn add_request(&mut self, frame: Option<FrameNo>, time: Millis, request: &payload::HandlerStart) {
        self.open_requests.insert(frame, self.scenario.then.len());
        let key = self.entity_key.clone();
        let entity = key.as_ref().map(|_| self.flow.to_owned());
        let action = self.add_action(time);
        action.call = Some(request.name.to_string());
        action.payload = Some(request.payload.raw());
        action.id = Some(request.request_id.to_string());
        action.entity = entity;
        action.key = key;
    }

    fn expect_reply(&mut self, end: &payload::HandlerEnd) {
        let Some(index) = self.open_requests.remove(&Some(end.request)) else { return };
        self.scenario.then[index].reply = Some(match end.outcome() {
            Ok(output) => ExpectedReply { output: Some(output.raw()), ..ExpectedReply::default() },
            Err(failure) => ExpectedReply { error: Some(failure.code), ..ExpectedReply::default() },
        });
    }

    /// Adds an action on this execution at `time`. The caller sets what the action does.
    fn add_action(&mut self, time: Millis) -> &mut ScenarioAction {
        let offset = time.saturating_sub(self.scenario.started_at.unwrap_or_default());
        self.scenario.then.push(ScenarioAction {
            at: Some(Span(offset)),
            to: self.child_path.clone(),
            ..ScenarioAction::default()
        });
        self.scenario.then.last_mut().expect("an action was just added")
    }
}

fn output_mock(output: &Json) -> Mock {
    Mock { output: Some(output.raw()), ..Mock::default() }
}

fn failure_mock(failure: Failure) -> Mock {
    let Failure { code, message, kind, data, .. } = failure;
    let error =
        MockFailure { code, message: Some(message), kind: Some(kind), data: data.as_ref().map(Json::raw) };
    Mock { error: Some(error), ..Mock::default() }
}
