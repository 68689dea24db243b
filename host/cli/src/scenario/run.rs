//! One run of a scenario: its start, its actions and the checks at its end.

use std::sync::Arc;

use loom_api::{Api, Caller, operations::Wait};
use loom_engine::{
    Clock, Engine,
    commands::{self, Answer, Placement, Release, ReplyTarget, StartRequest},
    tools::{Callee, EntityRef, OutgoingRequest, PublishedEvent},
};
use loom_journal::{ExecutionId, Millis};
use loom_manifest::Span;
use loom_server::Client;

use super::{
    chain::{read_chain, read_state},
    clock::VirtualClock,
    expect::{find_mismatches, mismatch},
    format::{Expectation, Scenario, ScenarioAction, json_or_null},
    requests::OpenRequest,
};

/// No action moves the virtual clock further than this time.
const LATEST_TIME: Millis = 1 << 48;
/// After the last action, a scenario waits this long for the replies that it expects, as `loom run` waits for a timer.
const REPLY_PATIENCE: Millis = 60_000;
/// How often it looks for those replies.
const REPLY_CHECK_INTERVAL: Millis = 100;

/// What an action leaves to be checked at the end of the scenario.
enum LaterCheck<'a> {
    Reply(OpenRequest<'a>),
    /// The executions that an event has started.
    Starts(Vec<ExecutionId>),
}

struct ScenarioRun<'a> {
    scenario: &'a Scenario,
    api: Arc<Api>,
    client: Client,
    clock: &'a VirtualClock,
    /// The execution of the scenario's `flow`, if it has one.
    id: Option<ExecutionId>,
}

/// Starts the flow, performs the scenario's actions, and returns how the result differs from the expectation.
pub(super) async fn run(
    engine: Engine,
    clock: &VirtualClock,
    release: &Release,
    scenario: &Scenario,
) -> Result<Vec<String>, String> {
    let id = start(&engine, release, scenario).await.map_err(|error| error.to_string())?;
    let api = Arc::new(Api::new(engine));
    let client = Client::local(api.clone(), Caller::operator("test").revealing(true));
    let run = ScenarioRun { scenario, api, client, clock, id };

    let in_item = |number: usize, problem: String| format!("item {number} of `then`: {problem}");
    let mut checks = Vec::new();
    for (number, action) in (1..).zip(&scenario.then) {
        let check = run.perform(number, action).await.map_err(|error| in_item(number, error.to_string()))?;
        checks.extend(check.map(|check| (number, check)));
    }
    run.await_replies(&checks).await;

    let mut problems = Vec::new();
    if let Some(id) = &run.id {
        let expect = scenario.expect.as_ref().expect("a scenario with a `flow` has an `expect`");
        problems = run.check_execution(id, expect).await.map_err(|error| error.to_string())?;
    }
    for (number, check) in checks {
        let found = match check {
            LaterCheck::Reply(request) => Vec::from_iter(request.find_mismatch().await),
            LaterCheck::Starts(ids) => {
                run.check_starts(&ids, &scenario.then[number - 1]).await.map_err(|error| error.to_string())?
            }
        };
        problems.extend(found.into_iter().map(|problem| in_item(number, problem)));
    }
    Ok(problems)
}

/// Deploys `release`, and starts the scenario's `flow` if it has one.
async fn start(
    engine: &Engine,
    release: &Release,
    scenario: &Scenario,
) -> loom_engine::Result<Option<ExecutionId>> {
    let Some(flow) = &scenario.flow else {
        commands::deploy(engine, release).await?;
        return Ok(None);
    };
    let input = json_or_null(scenario.input.as_ref());
    let request = StartRequest {
        tenant: scenario.tenant.clone(),
        attributes: scenario.attributes.as_ref().map(|attributes| json_or_null(Some(attributes))),
        ..StartRequest::new(flow, input, Some(scenario.id.as_deref().unwrap_or("test")))
    };
    commands::start(engine, &request, Some(release), Placement::Here).await.map(Some)
}

impl<'a> ScenarioRun<'a> {
    async fn perform(
        &self,
        number: usize,
        action: &'a ScenarioAction,
    ) -> loom_engine::Result<Option<LaterCheck<'a>>> {
        let engine = self.api.engine();
        match action.at {
            Some(offset) => self.serve_until(self.clock.started_at().saturating_add(offset.0)).await,
            None => self.run_until_parked().await,
        }
        let payload = json_or_null(action.payload.as_ref());
        let tenant = self.scenario.tenant.clone();
        let id = action.id.clone().unwrap_or_else(|| format!("item-{number}"));
        if let Some(gate) = &action.resume {
            let answer = Answer { reply_target: ReplyTarget::Oldest, ..payload.into() };
            commands::resume(engine, &self.target(action), gate, answer).await?;
        } else if let Some(topic) = &action.send {
            commands::send(engine, &self.target(action), topic, payload, None).await?;
        } else if let Some(reason) = &action.cancel {
            commands::cancel(engine, &self.target(action), reason.clone(), false, None).await?;
        } else if let Some(skip) = action.skip {
            self.serve_until(self.clock.now().saturating_add(skip.0)).await;
        } else if let Some(name) = &action.call {
            let callee = match action.entity.clone().zip(action.key.clone()) {
                Some((flow, key)) => Callee::Entity(EntityRef { tenant, flow, key }),
                None => Callee::Execution(ExecutionId(self.target(action).into())),
            };
            let request = OutgoingRequest { callee, name: name.as_str().into(), payload };
            let request = OpenRequest::send(&self.api, request, id, action.reply.as_ref());
            // This lets the request arrive before the next action.
            self.serve_until(self.clock.now()).await;
            return Ok(Some(LaterCheck::Reply(request)));
        } else if let Some(event_type) = action.publish.clone() {
            let event = PublishedEvent { event_type, id, payload, tenant, subject: None };
            let published = commands::publish(engine, &event, &None, Placement::Here).await?;
            return Ok(Some(LaterCheck::Starts(published.executions)));
        }
        Ok(None)
    }

    /// The id of the execution that `action` applies to.
    fn target(&self, action: &ScenarioAction) -> String {
        let id = self.id.as_ref().expect("a scenario with no `flow` has no action that needs one");
        match &action.to {
            Some(path) => format!("{id}/{path}"),
            None => id.to_string(),
        }
    }

    /// Runs the flow, and the entities and subscribers, until all of them wait.
    async fn run_until_parked(&self) {
        if let Some(id) = &self.id {
            self.api.engine().drive(id, Span(0)).await;
        }
        self.api.engine().recover(None).await;
    }

    /// Runs all work until one millisecond after `time`, so that everything that is due at `time` has happened.
    async fn serve_until(&self, time: Millis) {
        tokio::select! {
            () = self.clock.sleep_until(time.min(LATEST_TIME) + 1) => {}
            _ = loom_admin::serve(self.api.engine()) => {}
        }
    }

    async fn await_replies(&self, checks: &[(usize, LaterCheck<'_>)]) {
        let is_awaited =
            |check: &LaterCheck| matches!(check, LaterCheck::Reply(request) if request.is_awaited());
        let deadline = self.clock.now() + REPLY_PATIENCE;
        while checks.iter().any(|(_, check)| is_awaited(check)) && self.clock.now() < deadline {
            self.serve_until(self.clock.now() + REPLY_CHECK_INTERVAL).await;
        }
    }

    /// Runs the execution `id` as `loom run` would, and compares it with `expect`.
    async fn check_execution(&self, id: &ExecutionId, expect: &Expectation) -> loom_api::Result<Vec<String>> {
        self.client.call(Wait { id: id.to_string(), wait: Some(Span(0)), ..Wait::default() }).await?;
        Ok(find_mismatches(expect, &read_chain(&self.client, id).await?))
    }

    /// Compares the executions that an event has started with the `starts` of its `action`.
    async fn check_starts(
        &self,
        ids: &[ExecutionId],
        action: &ScenarioAction,
    ) -> loom_api::Result<Vec<String>> {
        self.run_until_parked().await;
        let Some(expected) = &action.starts else { return Ok(Vec::new()) };
        let mut problems = Vec::new();
        let mut flows = Vec::new();
        for id in ids {
            let flow = read_state(&self.client, id).await?.workflow_id.to_string();
            if let Some(expect) = expected.get(&flow) {
                let found = self.check_execution(id, expect).await?;
                problems.extend(found.into_iter().map(|problem| format!("in `{flow}`, {problem}")));
            }
            flows.push(flow);
        }
        flows.sort();
        if !flows.iter().eq(expected.keys()) {
            let list = |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
            problems.push(mismatch("starts", list(expected.keys().cloned().collect()), list(flows)));
        }
        Ok(problems)
    }
}
