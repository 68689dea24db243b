//! Starting executions, and waiting for them.

use loom_engine::commands::{self, Launch, Release, StartRequest};
use loom_journal::ExecutionId;
use loom_manifest::Span;

use crate::{
    access::{Action, Caller},
    context::{Api, waiting::Until},
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, post, requests},
        package::Package,
    },
    views::{Progress, Value, answers, json},
};

requests! {
    /// Starts an execution, or joins the one that has this id, flow and input.
    Start {
        /// The flow.
        #[serde(alias = "flowId", alias = "workflowId")]
        flow: String;
        /// Its input.
        input: Value,
        /// Its id. With none, one is made up.
        #[serde(alias = "executionId")]
        id: String,
        /// Whom it runs for. A tenant's token needs none.
        tenant: String,
        /// Whose data it holds. Its values are sealed under that subject's key.
        subject: String,
        /// With true, the start is refused unless the flow is a conversation.
        conversation: bool,
        /// How long to wait for its end, up to five minutes.
        wait: Span,
        /// What to wait for.
        until: Until
    }

    /// Deploys a package, if the start is accepted, and starts or joins an execution.
    Run {
        /// What to start. With a package, the flow may be "": its only one, or the one that `file` is named after.
        start: Start,
        /// Only check it.
        #[serde(default)]
        dry_run: bool;
        /// What to deploy.
        package: Package,
        /// What the user calls the package.
        file: String
    }
}

answers! {
    /// The execution that a run started or joined.
    Launched {
        /// Its id.
        execution_id: ExecutionId;
        /// True if it existed already, so that nothing was started.
        joined: bool
    }
}

impl Start {
    /// `release` is what would be deployed first.
    async fn check_kind(&self, api: &Api, caller: &Caller, release: Option<&Release>) -> Result<()> {
        if self.conversation != Some(true) {
            return Ok(());
        }
        caller.check_flow(&self.flow)?;
        let deployed = commands::deployed(&api.engine).await?;
        let agent = release.unwrap_or(&deployed).flow_spec(&self.flow).and_then(|spec| spec.agent.as_ref());
        let why = format!(
            "`{}` is no conversation; give [flows.{0}.agent] the line `conversation = true`",
            self.flow
        );
        if agent.is_some_and(|agent| agent.conversation) { Ok(()) } else { Err(ErrorCode::Invalid.with(why)) }
    }

    fn request(self, caller: &Caller) -> Result<StartRequest> {
        caller.check_flow(&self.flow)?;
        let (tenant, owner, span) = (caller.tenant(self.tenant)?, caller.by(), caller.span);
        Ok(StartRequest {
            flow: self.flow,
            input: json(self.input),
            id: self.id,
            subject: self.subject,
            tenant,
            owner,
            span,
        })
    }
}

impl Operation for Start {
    type Output = Progress;
    const ROUTE: Route = post("/v1/executions", Action::Start);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Progress> {
        self.check_kind(api, caller, None).await?;
        let wait = self.wait;
        let until = self.until.unwrap_or_default();
        let launch = if api.is_serving() { Launch::Here } else { Launch::Queued };
        let request = self.request(caller)?;
        let (id, watch) = match commands::start_and_watch(&api.engine, &request, None, launch).await {
            Ok(started) => started,
            Err(loom_engine::Error::Conflict(_)) if api.is_taken_unseen(caller, &request).await? => {
                return Err(ErrorCode::Conflict.with(
                    "that id is taken; give the same flow and input to join its execution, or choose another",
                ));
            }
            Err(error) => return Err(error.into()),
        };
        let joined = watch.is_none();
        // Ids and inputs can be guessed, as a schedule's are, so a join must not stand in for `read`.
        let is_withheld = joined && !caller.may_read() && !api.is_owner(caller, &id).await?;
        let mut progress = api.wait_for_progress(caller, (&id, watch), wait, until).await?;
        progress.joined = joined.then_some(true);
        if is_withheld {
            progress.withheld = Some(true);
            progress.output = None;
            progress.error = None;
        }
        Ok(progress)
    }
}

impl Operation for Run {
    /// A dry run gives nothing.
    type Output = Option<Launched>;
    const ROUTE: Route = post("/v1/runs", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(mut self, api: &Api, caller: &Caller) -> Result<Self::Output> {
        let release = Package::check_for(self.package, api, caller).await?;
        if let Some(release) = release.as_ref().filter(|_| self.start.flow.is_empty()) {
            self.start.flow = only_flow(self.file.as_deref().unwrap_or("the package"), release)?;
        }
        self.start.check_kind(api, caller, release.as_ref()).await?;
        let request = self.start.request(caller)?;
        match (self.dry_run, release) {
            (true, Some(release)) => release.admit(&request)?,
            (true, None) => commands::deployed(&api.engine).await?.admit(&request)?,
            (false, release) => {
                let (execution_id, watch) =
                    commands::start_and_watch(&api.engine, &request, release.as_ref(), Launch::Here).await?;
                return Ok(Some(Launched { execution_id, joined: watch.is_none().then_some(true) }));
            }
        }
        Ok(None)
    }
}

/// The flow that a file stands for: its only one, or the one that it is named after.
fn only_flow(file: &str, release: &Release) -> Result<String> {
    let (flows, stem): (Vec<_>, _) = (release.flows().collect(), std::path::Path::new(file).file_stem());
    match (&*flows, flows.iter().find(|flow| stem.is_some_and(|stem| stem == **flow))) {
        ([flow], _) | (_, Some(flow)) => Ok((*flow).into()),
        ([], _) => Err(format!("{file} has no flow; add a [flows.NAME] table")),
        _ => Err(format!("{file} holds several flows; choose one with --flow: {}", flows.join(", "))),
    }
    .map_err(|message| ErrorCode::Invalid.with(message))
}

impl Api {
    /// True if the request's id belongs to an execution that the caller might not be allowed to read.
    async fn is_taken_unseen(&self, caller: &Caller, request: &StartRequest) -> Result<bool> {
        let reads_every_flow = caller.may_read() && caller.grant.flows.is_empty();
        match &request.id {
            Some(id) if !reads_every_flow => {
                let id = ExecutionId::within(request.tenant.as_deref(), id);
                Ok(self.store().find(&id).await?.is_some())
            }
            _ => Ok(false),
        }
    }

    /// True if the caller started the execution `id`.
    async fn is_owner(&self, caller: &Caller, id: &ExecutionId) -> Result<bool> {
        let first = self.engine.history().locate(&id.exactly()).await?;
        Ok(self.engine.history().outline(&first).await?.start.owner == caller.by())
    }
}
