//! Starting, messaging, cancelling and reviving executions. Each command is checked, then written durably;
//! apart from a start, it takes effect when the execution's owner reads its mail.

use std::sync::Arc;

use loom_journal::{
    Digest, ExecutionId, Json, Key, Link, Sequence, State, Status, Work,
    payload::{Membership, Reason, Start, Subject},
};
use loom_store::{NewExecution, Post, PostKind, Posted, Row};
use tokio::sync::oneshot;

use crate::{
    By, Deployed, Engine, Error, Limits, Release, Result, SpanId, Watch,
    catalog::{Catalog, Flow, Purpose},
    clock::after,
    driver::{Birth, Newborn, Pen},
    host::Host,
    notice::Notice,
    protection::{seal_aside, subject_of},
    replay::module_for,
};

/// Who runs a new execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// This node, at once, if it has room.
    Here,
    /// Whichever node sweeps first.
    Queued,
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
    /// Whose data it holds, unless its entry finds that in the input.
    pub subject: Option<String>,
    /// Who starts it.
    pub owner: By,
    /// The span that its own belongs to.
    pub span: Option<SpanId>,
}

impl StartRequest {
    /// For no tenant.
    pub fn new(flow: &str, input: Json, id: Option<&str>) -> Self {
        Self {
            flow: flow.into(),
            input,
            id: id.map(Into::into),
            tenant: None,
            subject: None,
            owner: None,
            span: None,
        }
    }
}

/// Checks an id that `owner` has chosen.
pub(crate) fn check_new_id(catalog: &Catalog, id: &str, owner: &By) -> Result<()> {
    catalog.limits.check_id("the id", id).map_err(Error::Invalid)?;
    let is_another = |name: &&str| owner.as_deref().and_then(|it| it.strip_prefix("schedule:")) != Some(name);
    match id
        .rsplit_once('@')
        .map(|it| it.0)
        .filter(|name| catalog.schedules.contains_key(*name))
        .filter(is_another)
    {
        Some(name) => {
            Err(Error::Invalid(format!("ids that begin with `{name}@` are those of [schedules.{name}]")))
        }
        None if [".", ".."].contains(&id) => {
            Err(Error::Invalid("the id may not be `.` or `..`, which no URL can hold".into()))
        }
        None => Ok(()),
    }
}

/// Checks a start against `catalog`, and finds its flow and its subject.
pub(crate) fn admit<'a>(catalog: &'a Catalog, request: &StartRequest) -> Result<(&'a Flow, Option<String>)> {
    request.id.iter().try_for_each(|id| check_new_id(catalog, id, &request.owner))?;
    let flow = catalog.flow(&request.flow)?;
    catalog.check_tenant(request.tenant.as_deref())?;
    let limits = catalog.limits_of_flow(&request.flow);
    request.id.iter().try_for_each(|id| limits.check_id("the id", id)).map_err(Error::Invalid)?;
    limits.check_value("the input", &request.input).map_err(Error::Invalid)?;
    flow.check_input(&request.flow, &request.input).map_err(Error::Invalid)?;
    let subject = subject_of(&limits, flow, &request.input, request.subject.as_deref());
    Ok((flow, subject.map_err(Error::Invalid)?))
}

impl Engine {
    /// Starts an execution, or joins the one that has this id, flow and input. `release` is
    /// deployed first, but only if the start is accepted.
    pub async fn start(
        &self,
        request: &StartRequest,
        release: Option<&Release>,
        launch: Launch,
    ) -> Result<ExecutionId> {
        Ok(self.start_and_watch(request, release, launch).await?.0)
    }

    /// The same. If it has not joined, it also gives a watch that has missed nothing.
    pub async fn start_and_watch(
        &self,
        request: &StartRequest,
        release: Option<&Release>,
        launch: Launch,
    ) -> Result<(ExecutionId, Option<Watch>)> {
        let (host, id, tenant) = (&self.host, request.id.as_deref(), request.tenant.as_deref());
        let deployed = host.refresh_catalog().await?;
        let catalog = release.map_or(&*deployed, |release| &release.catalog);
        let (admitted, mut joined) = (admit(catalog, request), None);
        // A plain start has stored nothing by the time that it finds its id taken, and need not look first.
        if let Some(id) = id.filter(|_| release.is_some() || !matches!(admitted, Ok((_, None)))) {
            catalog.limits.check_id("the id", id).map_err(Error::Invalid)?;
            tenant
                .iter()
                .try_for_each(|it| catalog.limits.check_id("the tenant", it))
                .map_err(Error::Invalid)?;
            joined = self.join(ExecutionId::within(tenant, id), request).await?;
        }
        let flow = if joined.is_none() { Some(admitted?) } else { None };
        let project = match release {
            Some(release) => self.deploy_to_run(release).await?,
            None => (deployed.owner(&request.flow))
                .map(|project| Membership { id: project.id.clone(), deployment: deployed.version }),
        };
        let Some((flow, subject)) = flow else { return Ok((joined.expect("not admitted, so joined"), None)) };

        let id = ExecutionId::within(tenant, &id.map_or_else(|| self.new_id(), String::from));
        let key = subject.as_ref().map(|_| Arc::new(Key::generate()));
        let seal = match subject.as_ref().zip(key.as_ref()) {
            Some((name, key)) => Some(host.insist(|| host.seal(tenant, name, key)).await?),
            None => None,
        };
        let subject = subject.zip(key.as_ref()).map(|(name, key)| Subject {
            name: name.into(),
            salt: Digest::of(&[key.hash(b"salt").as_bytes()]),
            sensitive: flow.marks_its_subject().then_some(true),
        });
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
            owner: request.owner.clone(),
            traceparent: request.span.map(|span| span.to_string().into()),
            surfaces: None,
            payers: None,
            subject,
            sensitive: flow.sensitive(),
            project,
            earlier_gates: None,
            deadline: flow.entry.as_ref().and_then(|(_, spec)| spec.deadline).map(|span| after(now, span.0)),
        };
        let pen = Pen { scribe: host.scribe(Link::default(), key), seal, lease: host.lease() };
        let label = flow.entry.as_ref().and_then(|(_, spec)| spec.label.clone());
        let (row, newborn) = Newborn::new(id.clone(), request.flow.as_str().into(), start, now, &pen, label);
        let is_here =
            launch == Launch::Here && host.has_room_for(&id) && !host.passes_on(row.label.as_deref(), 0);
        let watch = self.watch(&id);
        if create(host, Arc::new(row), is_here.then_some(newborn)).await? {
            return Ok((id, Some(watch)));
        }
        Ok((self.join(id, request).await?.ok_or_else(Error::closing)?, None))
    }

    /// Deploys `release` for a start, and returns the execution's place in that deployment.
    async fn deploy_to_run(&self, release: &Release) -> Result<Option<Membership>> {
        let Deployed { version, project, changes } = self.put(release, Purpose::Run).await?;
        let catalog = self.host.catalog();
        let mut deployed = catalog.projects.iter().filter(|it| !it.is_trial);
        // Others may depend on a project that somebody has deployed on purpose.
        if let Some(live) = deployed.find(|it| project.as_ref().is_some_and(|project| project.id == it.id)) {
            for (what, entries) in [("added", &changes.added), ("changed", &changes.changed)] {
                if !entries.is_empty() {
                    tracing::info!(
                        "this has {what} {} in the deployed project `{}`",
                        entries.join(", "),
                        live.name
                    );
                }
            }
        }
        if !changes.removed.is_empty() {
            tracing::info!(
                "deploying this has removed {}; open executions go on",
                changes.removed.join(", ")
            );
        }
        Ok(project.map(|project| Membership { id: project.id, deployment: version }))
    }

    /// The limits of the execution `row`, which are its project's.
    pub(crate) async fn limits_of(&self, row: &Row) -> Result<Limits> {
        let catalog = self.host.catalog();
        if catalog.has_uniform_limits() {
            return Ok(catalog.limits);
        }
        Ok(catalog.limits_of(&self.outline(row).await?.start))
    }

    pub(crate) fn new_id(&self) -> String {
        self.host.clock.entropy().to_string()[..20].into()
    }

    async fn join(&self, id: ExecutionId, request: &StartRequest) -> Result<Option<ExecutionId>> {
        let Some(row) = self.host.persist(|| self.store().find(&id)).await? else { return Ok(None) };
        check_runs(&row)?;
        let first = self.state(&row, Some(Sequence(0))).await?;
        let difference = if *row.flow != *request.flow {
            format!("runs the flow `{}`", row.flow)
        } else if first.start.input.minified() != request.input.minified() {
            "was started with another input".into()
        } else if request.subject.is_some()
            && request.subject.as_deref() != first.start.subject.as_ref().map(|it| &*it.name)
        {
            "does not have that subject".into()
        } else {
            return Ok(Some(id));
        };
        Err(Error::Conflict(format!(
            "the execution {id} exists and {difference}; give the same flow and input to join it, or choose another id"
        )))
    }

    /// Puts a message in a chain's inbox. False if one with this `message_id` was accepted before.
    pub async fn send(&self, id: &str, topic: &str, payload: Json, message_id: Option<&str>) -> Result<bool> {
        let row = self.locate(id).await?;
        let limits = self.limits_of(&row).await?;
        (limits.check_name("the topic", topic))
            .and_then(|()| message_id.map_or(Ok(()), |id| limits.check_name("the message id", id)))
            .and_then(|()| limits.check_value("the message", &payload))
            .map_err(Error::Invalid)?;
        let to = check_runs(&row)?.id.clone();
        let chosen = message_id.map_or_else(|| self.host.clock.entropy().to_string(), String::from);
        let kind = PostKind::Message { id: chosen, topic: topic.into() };
        match self
            .post(&row, Post { to, at: self.host.clock.now(), kind, body: payload.text().into() })
            .await?
        {
            Posted::Ended(status) => Err(too_late(id, status)),
            Posted::Duplicate(_) => Ok(message_id.is_none()),
            _ => Ok(true),
        }
    }

    /// Asks a chain to stop. With `force` it runs no more guest code, so no cleanup.
    pub async fn cancel(&self, id: &str, reason: String, force: bool, by: By) -> Result<()> {
        self.limits().check_bytes("the reason", reason.len() as u64).map_err(Error::Invalid)?;
        let row = self.locate(id).await?;
        let to = check_runs(&row)?.id.clone();
        let post = Notice::Cancel { reason, force, by }.post(to, self.host.clock.now(), PostKind::Notice);
        match self.post(&row, post).await? {
            Posted::Ended(status) => Err(too_late(id, status)),
            _ => Ok(()),
        }
    }

    /// Revives a failed or blocked execution, on the module in `file` if that replays its log.
    pub async fn retry(&self, id: &str, file: Option<&Release>, by: By) -> Result<()> {
        let row = self.head(id).await?;
        let mut state = self.state(check_runs(&row)?, None).await?;
        // One that was set aside is blocked in its row alone.
        if !state.can_be_revived() && row.listing.reason != Some(Reason::Blocked) {
            return Err(Error::Conflict(format!(
                "{id} is {}, and only a failed or blocked execution can be retried; `loom show` says what it waits on",
                state.status
            )));
        }
        state.revive();
        let mut module = None;
        if let Some(file) = file {
            if let Some(difference) = self.replay(&state, Some(file)).await? {
                return Err(self.refusal(&state, &state.id, difference));
            }
            let (loaded, bytes) = module_for(file, &state)?;
            self.host.keep_module(loaded, bytes).await?;
            module = Some(loaded.fingerprint.clone());
        } else if state.status == Status::Failed {
            self.check_children_can_go_on(&state).await?;
        }
        match self
            .post(&row, Notice::Retry { module, by }.post(state.id, self.now(), PostKind::Revival))
            .await?
        {
            Posted::Ended(_) => Err(Error::closing()),
            _ => Ok(()),
        }
    }

    /// Whether a retry of `row` would put a step in doubt, as that step failed after it took effect.
    pub async fn failed_after_effect(&self, row: &Row) -> Result<bool> {
        if row.listing.status != Status::Failed {
            return Ok(false);
        }
        let mut state = self.fold(row, None, crate::Sight::Shape, None).await?;
        if !state.unmarked_failures().is_empty() {
            return Ok(true);
        }
        state.revive();
        for frame in state.open.iter().map(|no| &state[*no]).filter(|frame| frame.settled.is_none()) {
            let has_taken_effect = match &frame.work {
                Work::Step(step) => step.awaits_verdict(),
                Work::Child(child) => match self.store().head(&child.execution_id).await? {
                    Some(child) => Box::pin(self.failed_after_effect(&child)).await?,
                    None => false,
                },
                _ => false,
            };
            if has_taken_effect {
                return Ok(true);
            }
        }
        Ok(false)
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

    /// Mails the chain of `row`.
    pub(crate) async fn post(&self, row: &Row, post: Post) -> Result<Posted> {
        let key = self.host.insist(|| self.host.key_of(row)).await?;
        let post = Arc::new(Post { body: seal_aside(key.as_deref(), post.body), ..post });
        let posted = self.host.persist(|| self.store().post(post.clone())).await?;
        if let Posted::Accepted(head) | Posted::Duplicate(head) = &posted {
            self.host.poke(head);
        }
        Ok(posted)
    }
}

/// Stores a new execution, as this node's if `newborn` is given. False if its id is taken.
async fn create(host: &Arc<Host>, row: Arc<NewExecution>, newborn: Option<Newborn>) -> Result<bool> {
    if let Some(newborn) = newborn {
        let (starter, answer) = oneshot::channel();
        host.adopt(Newborn { birth: Some(Birth { row: row.clone(), starter }), ..newborn });
        // There is none if this id has a driver already.
        if let Ok(is_new) = answer.await {
            return Ok(is_new?);
        }
    }
    let is_new = host.persist(|| host.store.create(row.clone())).await?;
    host.offer();
    Ok(is_new)
}

pub(crate) fn check_runs(row: &Row) -> Result<&Row> {
    let refusal = || format!("{} was imported, and never runs; `loom fork` makes a copy that does", row.id);
    if row.is_imported { Err(Error::Conflict(refusal())) } else { Ok(row) }
}

pub(crate) fn too_late(id: &str, status: Status) -> Error {
    Error::Conflict(format!("too late: {id} has ended, and is {status}"))
}
