//! What operators and programs do to executions. Each command is checked, then written durably;
//! apart from a start, it takes effect when the execution's owner reads its mail.

use std::sync::Arc;

use loom_journal::{
    ExecutionId, Failure, FrameNo, Json, Kind, Phase, Sequence, State, Status, Turn, Work, code,
    payload::{Start, Verdict},
};
use loom_store::{Asks, Deployment, Post, PostKind, Posted, Question, Row};

use crate::{
    Engine, Error, Release, Result,
    catalog::{Catalog, Flow, Pauses},
    clock::after,
    driver::Newborn,
    error::suggest,
    notice::Notice,
    replay::only_module,
    schema::Schema,
};

/// Who runs a new execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// This node, at once.
    Here,
    /// Whichever node sweeps first.
    Queued,
}

/// A reply is in the mailbox.
#[derive(Clone, Debug)]
pub struct Replied {
    /// The execution that asked.
    pub execution: ExecutionId,
    /// The frame that asked.
    pub frame: FrameNo,
}

/// What to start.
#[derive(Clone, Debug)]
pub struct StartRequest {
    /// The flow's name.
    pub flow: String,
    /// Its input.
    pub input: Json,
    /// The id to start or join. With none, one is made up.
    pub id: Option<String>,
    /// Whom it runs for.
    pub tenant: Option<String>,
}

impl StartRequest {
    /// For no tenant.
    pub fn new(flow: &str, input: Json, id: Option<&str>) -> Self {
        Self { flow: flow.into(), input, id: id.map(Into::into), tenant: None }
    }
}

/// What to pause or unpause.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Everything.
    All,
    /// A flow's executions.
    Flow(String),
    /// A tool's attempts.
    Tool(String),
}

/// Checks a start against `catalog`.
pub(crate) fn admit<'a>(catalog: &'a Catalog, request: &StartRequest) -> Result<&'a Flow> {
    request.id.iter().try_for_each(|id| catalog.limits.check_id("the id", id)).map_err(Error::Invalid)?;
    let flow = catalog.flow(&request.flow)?;
    // A misspelt tenant would escape its budget.
    if let Some(name) = request.tenant.as_ref().filter(|name| !catalog.tenants.contains_key(*name)) {
        return Err(Error::NotFound(format!(
            "there is no [tenants.{name}]; {}",
            suggest(name, catalog.tenants.keys())
        )));
    }
    catalog.limits.check_value("the input", &request.input).map_err(Error::Invalid)?;
    flow.check_input(&request.flow, &request.input).map_err(Error::Invalid)?;
    Ok(flow)
}

impl Engine {
    /// Adds a release's flows and tools to those deployed, replacing any of the same name, and
    /// returns the deployment's version.
    pub async fn deploy(&self, release: &Release) -> Result<u64> {
        let catalog = self.host.refresh_catalog().await?;
        if let Some(name) = release.flows().find(|name| is_shadowed(&catalog, release, name)) {
            return Err(Error::Conflict(format!(
                "the flow `{name}` was deployed from a manifest, and a bare file would take away its tools; \
                 deploy the manifest instead"
            )));
        }
        self.merge(release).await
    }

    async fn merge(&self, release: &Release) -> Result<u64> {
        for (module, bytes) in release.modules.values() {
            self.host.keep_module(module, bytes).await;
        }
        let add = |catalog: &mut Catalog| {
            let mut flows = release.catalog.flows.clone();
            flows.retain(|name, _| !is_shadowed(catalog, release, name));
            catalog.flows.extend(flows);
            let mut tools = release.catalog.tools.clone();
            tools.retain(|name, _| !(release.implicit.contains(name) && catalog.tools.contains_key(name)));
            catalog.tools.extend(tools);
            catalog.tenants.extend(release.catalog.tenants.clone());
            if release.has_manifest {
                catalog.limits = release.catalog.limits;
            }
        };
        Ok(self.amend(add).await?.version)
    }

    /// Deploys a change to the catalog. Making it twice must be the same as once.
    async fn amend(&self, change: impl Fn(&mut Catalog)) -> Result<Arc<Catalog>> {
        let host = &self.host;
        let text = |catalog: &Catalog| serde_json::to_string(catalog).expect("paths come from TOML text");
        loop {
            let current = host.refresh_catalog().await?;
            let mut next = (*current).clone();
            change(&mut next);
            let deployment = Deployment { version: current.version + 1, catalog: text(&next) };
            if deployment.catalog == text(&current) {
                return Ok(current);
            }
            // Won or lost, the next round finds out whether anything is left to change.
            host.persist(|| host.store.deploy(deployment.clone())).await;
            host.changed.notify_waiters();
        }
    }

    /// Holds or lets go of `scope`, and returns all that is held. Unpausing everything lifts every pause.
    pub async fn set_paused(&self, scope: &Scope, paused: bool) -> Result<Pauses> {
        let catalog = self.host.refresh_catalog().await?;
        match scope {
            Scope::Flow(name) => drop(catalog.flow(name)?),
            Scope::Tool(name) if !catalog.tools.contains_key(name) => {
                return Err(Error::NotFound(format!(
                    "there is no tool `{name}`; {}",
                    suggest(name, catalog.tools.keys())
                )));
            }
            Scope::All if catalog.flows.is_empty() => {
                return Err(Error::NotFound("nothing is deployed in this data folder; check --data".into()));
            }
            _ => {}
        }
        let change = |Catalog { pauses, .. }: &mut Catalog| match (scope, paused) {
            (Scope::All, true) => pauses.all = true,
            (Scope::All, false) => *pauses = Pauses::default(),
            (Scope::Flow(name), true) => drop(pauses.flows.insert(name.clone())),
            (Scope::Flow(name), false) => drop(pauses.flows.remove(name)),
            (Scope::Tool(name), true) => drop(pauses.tools.insert(name.clone())),
            (Scope::Tool(name), false) => drop(pauses.tools.remove(name)),
        };
        Ok(self.amend(change).await?.pauses.clone())
    }

    /// Starts an execution, or joins the one that has this id, flow and input. `release` is
    /// deployed first, but only if the start is accepted.
    pub async fn start(
        &self,
        request: &StartRequest,
        release: Option<&Release>,
        launch: Launch,
    ) -> Result<ExecutionId> {
        let (host, id) = (&self.host, request.id.as_deref());
        let deployed = host.refresh_catalog().await?;
        let catalog = release.map_or(&*deployed, |release| &release.catalog);
        let mut joined = None;
        if let Some(id) = id {
            catalog.limits.check_id("the id", id).map_err(Error::Invalid)?;
            joined = self.join(id.into(), request).await?;
        }
        let flow = if joined.is_none() { Some(admit(catalog, request)?) } else { None };
        if let Some(release) = release {
            self.merge(release).await?;
        }
        let Some(flow) = flow else { return Ok(joined.expect("not admitted, so joined")) };

        let id = id.map_or_else(|| host.clock.entropy().to_string()[..20].into(), ExecutionId::from);
        let now = host.clock.now();
        let start = Start {
            input: request.input.clone(),
            code_fingerprint: flow.module.clone(),
            export: flow.export.clone(),
            seed: host.clock.entropy(),
            depth: 0,
            entry: flow.entry.as_ref().map(|(name, _)| name.clone()),
            parent: None,
            grants: None,
            tenant: request.tenant.as_deref().map(Into::into),
            payers: None,
            deadline: flow.entry.as_ref().and_then(|(_, spec)| spec.deadline).map(|span| after(now, span.0)),
        };
        let (row, newborn) = Newborn::new(id.clone(), request.flow.as_str().into(), start, now);
        let (row, owner) = (Arc::new(row), (launch == Launch::Here).then_some(host.node));
        if host.persist(|| host.store.create(row.clone(), owner)).await {
            match launch {
                Launch::Here => host.adopt(newborn),
                Launch::Queued => host.changed.notify_waiters(),
            }
            return Ok(id);
        }
        // A rival got there first, or an earlier try did and its answer was lost.
        let joined = self.join(id.clone(), request).await?;
        if launch == Launch::Here {
            host.wake(id);
        }
        Ok(joined.expect("the id is taken"))
    }

    async fn join(&self, id: ExecutionId, request: &StartRequest) -> Result<Option<ExecutionId>> {
        let Some(row) = self.host.persist(|| self.store().find(&id)).await else { return Ok(None) };
        let first = self.state(&row, Some(Sequence(0))).await?;
        let difference = if *row.flow != *request.flow {
            format!("runs the flow `{}`", row.flow)
        } else if first.start.input.minified() != request.input.minified() {
            "was started with another input".into()
        } else if first.start.tenant.as_deref() != request.tenant.as_deref() {
            "was started for another tenant".into()
        } else {
            return Ok(Some(id));
        };
        Err(Error::Conflict(format!(
            "the execution {id} exists and {difference}; give the same flow and input to join it, or choose another id"
        )))
    }

    /// Answers the open gate whose id is `gate`, or the one of that name if it has had no rival.
    /// `NAME#0` is the first of a name and no other.
    pub async fn resume(&self, id: &str, gate: &str, payload: Json) -> Result<Replied> {
        self.limits().check_value("the answer", &payload).map_err(Error::Invalid)?;
        let (row, question) = self.question(id, Asks::Answer, gate).await?;
        if let Some(schema) = &question.schema {
            let schema = Json::parse(schema).map_err(|error| Error::Invalid(error.to_string()))?;
            Schema::new(schema).check("the answer", &payload).map_err(Error::Invalid)?;
        }
        let answer = Notice::Answer { execution: row.id.clone(), frame: question.frame, payload };
        self.reply(row.id, &question, answer).await
    }

    /// Settles a step in doubt.
    pub async fn resolve(&self, id: &str, step: &str, verdict: Verdict) -> Result<Replied> {
        match &verdict {
            Verdict::Retry {} => Ok(()),
            Verdict::Output(output) => self.limits().check_value("the output", output),
            Verdict::Error(failure) => self.limits().check_failure("the failure", failure),
        }
        .map_err(Error::Invalid)?;
        let (row, question) = self.question(id, Asks::Verdict, step).await?;
        let verdict = Notice::Verdict { execution: row.id.clone(), frame: question.frame, verdict };
        self.reply(row.id, &question, verdict).await
    }

    async fn question(&self, id: &str, kind: Asks, name: &str) -> Result<(Row, Question)> {
        let row = self.head(id).await?;
        let exact = name.strip_suffix("#0").unwrap_or(name);
        let question = self.store().question(&row.id, kind, exact).await?;
        if let Some(question) = question.clone().filter(|question| *question.id == *exact) {
            return Ok((row, question));
        }
        // Read after the question, so that it holds the question's frame.
        let state = self.state(&self.store().find(&row.id).await?.unwrap_or(row.clone()), None).await?;
        match question.filter(|_| exact == name) {
            Some(question) if !has_had_rival(&state, question.frame) => Ok((row, question)),
            Some(question) => Err(Error::Conflict(format!(
                "the gate `{name}` has been answered or closed, and others of that name were open with it; \
                 give the id of the one that you mean, such as `{}`",
                question.id
            ))),
            None => Err(explain_no_question(&state, kind, exact)),
        }
    }

    async fn reply(&self, execution: ExecutionId, question: &Question, notice: Notice) -> Result<Replied> {
        let (now, frame) = (self.host.clock.now(), question.frame);
        let kind = PostKind::Reply { id: self.host.clock.entropy().to_string(), frame };
        if self.post(notice.post(execution.clone(), now, kind)).await == Posted::Closed {
            let timed_out = question.deadline.is_some_and(|deadline| deadline <= now);
            let fate = if timed_out { "has timed out" } else { "has just been answered or closed" };
            return Err(Error::Conflict(format!("too late: `{}` {fate}", question.id)));
        }
        Ok(Replied { execution, frame })
    }

    /// Puts a message in a chain's inbox. False if one with this `message_id` was accepted before.
    pub async fn send(&self, id: &str, topic: &str, payload: Json, message_id: Option<&str>) -> Result<bool> {
        let limits = self.limits();
        (limits.check_name("the topic", topic))
            .and_then(|()| message_id.map_or(Ok(()), |id| limits.check_name("the message id", id)))
            .and_then(|()| limits.check_value("the message", &payload))
            .map_err(Error::Invalid)?;
        let to = self.locate(id).await?.id;
        let chosen = message_id.map_or_else(|| self.host.clock.entropy().to_string(), String::from);
        let kind = PostKind::Message { id: chosen, topic: topic.into() };
        match self.post(Post { to, at: self.host.clock.now(), kind, body: payload.text().into() }).await {
            Posted::Ended(status) => Err(too_late(id, status)),
            Posted::Duplicate(_) => Ok(message_id.is_none()),
            _ => Ok(true),
        }
    }

    /// Asks a chain to stop. With `force` it runs no more guest code, so no cleanup.
    pub async fn cancel(&self, id: &str, reason: String, force: bool) -> Result<()> {
        self.limits().check_bytes("the reason", reason.len() as u64).map_err(Error::Invalid)?;
        let to = self.locate(id).await?.id;
        match self
            .post(Notice::Cancel { reason, force }.post(to, self.host.clock.now(), PostKind::Notice))
            .await
        {
            Posted::Ended(status) => Err(too_late(id, status)),
            _ => Ok(()),
        }
    }

    /// Revives a failed or blocked execution, on the module in `file` if that replays its log.
    pub async fn retry(&self, id: &str, file: Option<&Release>) -> Result<()> {
        let mut state = self.state(&self.head(id).await?, None).await?;
        if !state.can_be_revived() {
            return Err(Error::Conflict(format!(
                "{id} is {}, and only a failed or blocked execution can be retried; `loom show` says what it waits on",
                state.status
            )));
        }
        state.revive();
        let mut module = None;
        if let Some(file) = file {
            if let Some(difference) = self.replay(&state, Some(file)).await? {
                return Err(Error::Conflict(format!(
                    "that module would not have made the log of {id}; guard the change with `patched`\n  \
                     the log has:   {}\n  the code does: {}",
                    difference.expected, difference.actual
                )));
            }
            let (loaded, bytes) = only_module(file, &state)?;
            self.host.keep_module(loaded, bytes).await;
            module = Some(loaded.fingerprint.clone());
        } else if state.status == Status::Failed {
            self.check_children_can_go_on(&state).await?;
        }
        self.post(Notice::Retry { module }.post(state.id, self.host.clock.now(), PostKind::Revival)).await;
        Ok(())
    }

    /// A cancelled child has run its cleanup and cannot be revived, so the parent would only fail on it.
    async fn check_children_can_go_on(&self, state: &State) -> Result<()> {
        for no in &state.open {
            if let Work::Child(child) = &state[*no].work
                && self.head(&child.execution_id.0).await?.listing.status == Status::Cancelled
            {
                return Err(Error::Conflict(format!(
                    "{} would wait for its child {}, which was cancelled and cannot go on; start a new \
                     execution, or give --module with code that does without that child",
                    state.id, child.execution_id
                )));
            }
        }
        Ok(())
    }

    async fn post(&self, post: Post) -> Posted {
        let post = Arc::new(post);
        let posted = self.host.persist(|| self.store().post(post.clone())).await;
        if let Posted::Accepted(head) | Posted::Duplicate(head) = &posted {
            self.host.poke(head);
        }
        posted
    }
}

/// Whether the flow `name` of a bare file would replace one that a manifest deployed.
fn is_shadowed(catalog: &Catalog, release: &Release, name: &str) -> bool {
    !release.has_manifest && catalog.flows.get(name).is_some_and(|flow| flow.entry.is_some())
}

/// Whether another gate of the same name has been open at the same time as the gate `no`. If so, a
/// repeated answer to that one must not land on this one.
fn has_had_rival(state: &State, no: FrameNo) -> bool {
    let Some(gate) = state.frame(no) else { return true };
    let is_rival =
        |other: FrameNo| other != no && state[other].kind == Kind::Gate && state[other].target == gate.target;
    let mut since = state.turns.iter().rev().take_while(|turn| **turn != Turn::Issue(no));
    state.open.iter().any(|other| is_rival(*other))
        || since.any(|(Turn::Issue(other) | Turn::HandOver(other))| match state[*other].work {
            Work::Abandon(handle) => is_rival(handle),
            _ => is_rival(*other),
        })
}

fn too_late(id: &str, status: Status) -> Error {
    Error::Conflict(format!("too late: {id} has ended, and is {status}"))
}

fn explain_no_question(state: &State, kind: Asks, name: &str) -> Error {
    let id = &state.id;
    if kind == Asks::Verdict {
        let in_doubt = state.live().map(|no| &state[no]);
        let in_doubt = in_doubt.filter(|frame| {
            frame.step().is_some_and(|it| matches!(it.phase, Phase::InDoubt(_) | Phase::Exhausted(_)))
        });
        let others: std::collections::BTreeSet<_> =
            in_doubt.map(|frame| &frame.id).filter(|id| ***id != *name).collect();
        return match state.status {
            status if status.is_terminal() => too_late(&id.0, status),
            _ => Error::NotFound(format!(
                "{id} has no unresolved step `{name}` in doubt; {}",
                suggest(name, others)
            )),
        };
    }
    let gates = || state.frames.iter().filter(|frame| frame.kind == Kind::Gate);
    let Some(gate) = gates().rfind(|gate| *gate.id == *name || (*gate.target == *name && !gate.is_open()))
    else {
        let open = gates().filter(|gate| gate.is_open()).map(|gate| &gate.id);
        return match state.status {
            status if status.is_terminal() => too_late(&id.0, status),
            _ => Error::NotFound(format!("{id} has no open gate `{name}`; {}", suggest(name, open))),
        };
    };
    let fate = match gate.settled.as_ref().map(|settled| &settled.outcome) {
        Some(Err(Failure { code, .. })) if code == code::TIMEOUT => "has timed out",
        Some(Ok(_)) => "has been answered",
        None if gate.is_open() && state.ending.is_none() && state.cancel.is_none() => "has been answered",
        _ => "was closed unanswered",
    };
    Error::Conflict(format!("too late: the gate `{}` of {id} {fate}", gate.id))
}
