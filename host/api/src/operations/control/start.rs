//! Starting executions.

use std::path::Path;

use loom_engine::{
    commands::{self, IfEnded, NewMessage, Placement, Release, StartCause, StartRequest},
    notify::Watch,
    tools::{Callee, OutgoingRequest},
};
use loom_journal::ExecutionId;
use loom_manifest::{Priority, Span};

use super::{requests::call_options, wait::wait_for_progress};
use crate::{
    access::{Action, Caller},
    context::{
        Context,
        waiting::{Until, while_serving},
    },
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, requests},
        package::{Package, optional_release},
    },
    views::{Progress, Reply, Time, Value, json_or_null, responses},
};

requests! {
    /// Starts an execution. If one with the same id, flow and input exists, the request joins it instead.
    Start {
        /// The flow's name.
        #[serde(alias = "flowId", alias = "workflowId")]
        flow: String;
        /// The flow's input. The default is `null`.
        input: Value,
        /// The execution's id, which makes the request safe to repeat. By default Loom generates one.
        #[serde(alias = "executionId")]
        id: String,
        /// The tenant to run the execution for. A tenant's own token may leave this out.
        tenant: String,
        /// The data subject whose data the execution holds. Its values are sealed under that subject's key.
        subject: String,
        /// The time before which the execution does not begin.
        at: Time,
        /// How long after this request the execution begins, at the earliest.
        after: Span,
        /// Moves the execution forward in queues, or back if it is negative. The default is the flow's `priority`.
        priority: Priority,
        /// What to do if an execution with this id has ended. The default is `join`.
        if_ended: IfEnded,
        /// Values by which a list finds the execution, in addition to those that its flow takes from the input.
        attributes: Value,
        /// A message that is stored together with the start. Requires `send`.
        message: FirstMessage,
        /// A request that is stored together with the start. The response has its `reply`. Requires `call`.
        request: FirstRequest,
        /// If true, refuse the start unless the flow is a conversation.
        conversation: bool,
        /// How long to wait for the condition `until`, up to five minutes. The default is not to wait.
        wait: Span,
        /// The condition to wait for. The default is `ended`.
        until: Until
    }

    /// The message that a start carries. If the start joins an execution, that execution gets the message.
    FirstMessage {
        /// The message's topic.
        topic: String;
        /// The value that the flow receives. The default is `null`.
        payload: Value,
        /// Makes the start safe to repeat: only one message with this id is accepted.
        message_id: String
    }

    /// The request that a start carries. If the start joins an execution, that execution gets the request.
    FirstRequest {
        /// The handler's name.
        name: String;
        /// The handler's input. The default is `null`.
        payload: Value,
        /// Makes the start safe to repeat: a repeat gets the first reply. By default Loom generates one.
        request_id: String,
        /// How long to wait for the reply, up to five minutes. The default is 30 seconds.
        wait: Span
    }

    /// Deploys a package and starts or joins an execution. If the start is refused, nothing is deployed.
    Run {
        /// What to start. With a package, `flow` may be empty. That selects the package's only flow, or else
        /// the flow that `file` is named after.
        start: Start,
        /// If true, only check the request.
        #[serde(default)]
        dry_run: bool;
        /// The package to deploy.
        package: Package,
        /// The package's file name, as the user gave it. It selects the flow and appears in errors.
        file: String
    }
}

responses! {
    /// The execution that a run started or joined.
    Launched {
        /// The execution's id.
        execution_id: ExecutionId;
        /// True if the execution already existed, so that nothing was started.
        joined: bool
    }
}

/// A caller that waits for less than this is not taken to be waiting for the result.
const MIN_WAIT_FOR_RESULT: Span = Span(5000);

impl Operation for Start {
    type Output = Progress;
    const ROUTE: Route = Route::post("/v1/executions", Action::Start);

    async fn run(mut self, context: &Context, caller: &Caller) -> Result<Progress> {
        self.check_conversation(context, caller, None).await?;
        let wait = self.wait;
        let until = self.until.unwrap_or_default();
        let placement = match wait {
            _ if !context.serving.has_started() => Placement::Queued,
            Some(wait) if wait >= MIN_WAIT_FOR_RESULT => Placement::WithCaller,
            _ => Placement::Here,
        };
        let first_mail = (self.message.take(), self.request.take());
        let request = self.into_request(context, caller)?;
        check_may_run_anew(context, caller, &request).await?;
        let started = match first_mail {
            (None, None) => {
                let started = commands::start_and_watch(&context.engine, &request, None, placement).await;
                started.map(Started::new).map_err(Into::into)
            }
            first_mail => Box::pin(start_with_mail(context, caller, request.clone(), first_mail)).await,
        };
        let Started { id, watch, has_joined, reply } = match started {
            Ok(started) => started,
            Err(error)
                if error.code == ErrorCode::Conflict
                    && must_hide_conflict(context, caller, &request).await? =>
            {
                return Err(ErrorCode::Conflict.with(
                    "that id is taken; give the same flow and input to join its execution, or choose another",
                ));
            }
            Err(error) => return Err(error),
        };
        // An id and an input can be guessed, as a schedule's can. So joining must not be a way around `read`.
        let is_withheld = has_joined && !caller.may(Action::Read) && !is_owner(context, caller, &id).await?;
        let mut progress = wait_for_progress(context, caller, &id, watch, wait, until).await?;
        progress.joined = has_joined.then_some(true);
        progress.reply = reply;
        if is_withheld {
            progress.withheld = Some(true);
            progress.output = None;
            progress.error = None;
        }
        Ok(progress)
    }
}

/// The execution that a request has started or joined.
struct Started {
    id: ExecutionId,
    /// This has seen every commit of the execution.
    watch: Option<Watch>,
    has_joined: bool,
    reply: Option<Reply>,
}

impl Started {
    fn new((id, watch): (ExecutionId, Option<Watch>)) -> Self {
        Self { id, has_joined: watch.is_none(), watch, reply: None }
    }
}

async fn start_with_mail(
    context: &Context,
    caller: &Caller,
    mut start: StartRequest,
    first_mail: (Option<FirstMessage>, Option<FirstRequest>),
) -> Result<Started> {
    let engine = &context.engine;
    match first_mail {
        (Some(FirstMessage { topic, payload, message_id }), None) => {
            caller.require(Action::Send)?;
            let message = NewMessage { topic, payload: json_or_null(payload), id: message_id };
            Ok(Started::new(commands::start_and_send(engine, start, message).await?))
        }
        (None, Some(FirstRequest { name, payload, request_id, wait })) => {
            caller.require(Action::Call)?;
            let options = call_options(context, caller, request_id, wait)?;
            // A node that is not serving must know the id in order to run the execution.
            let own_id = start.id.get_or_insert_with(|| engine.clock().entropy().to_string());
            let chain = ExecutionId::for_tenant(start.tenant.as_deref(), own_id);
            let callee = Callee::Execution(chain.clone());
            let request = OutgoingRequest { callee, name: name.into(), payload: json_or_null(payload) };
            let call = commands::start_and_call(engine, start, request, &options);
            let (id, has_joined, result) = while_serving(context, &chain, call).await??;
            Ok(Started {
                id,
                watch: None,
                has_joined,
                reply: Some(Reply::new(options.id, options.wait, result)),
            })
        }
        _ => Err(ErrorCode::Invalid.with("give `message` or `request`, not both")),
    }
}

impl Start {
    /// Enforces the `conversation` field. The flow is looked up in `release`, or else in what is deployed.
    async fn check_conversation(
        &self,
        context: &Context,
        caller: &Caller,
        release: Option<&Release>,
    ) -> Result<()> {
        if self.conversation != Some(true) {
            return Ok(());
        }
        let flow = &self.flow;
        caller.require_flow(flow)?;
        let deployed = commands::deployed(&context.engine).await?;
        let agent = release.unwrap_or(&deployed).flow_spec(flow).and_then(|spec| spec.agent.as_ref());
        if agent.is_some_and(|agent| agent.conversation) {
            return Ok(());
        }
        Err(ErrorCode::Invalid
            .with(format!("`{flow}` is no conversation; add `conversation = true` to [flows.{flow}.agent]")))
    }

    /// Checks the caller's flows and tenant, and returns the engine's form of the request.
    fn into_request(self, context: &Context, caller: &Caller) -> Result<StartRequest> {
        caller.require_flow(&self.flow)?;
        if self.message.is_some() || self.request.is_some() {
            return Err(
                ErrorCode::Invalid.with("a run takes no `message` or `request`; deploy, and then start")
            );
        }
        let not_before = match (self.at, self.after) {
            (Some(_), Some(_)) => return Err(ErrorCode::Invalid.with("give `at` or `after`, not both")),
            (Some(Time(time)), None) => Some(time),
            (None, delay) => delay.map(|delay| context.engine.now().saturating_add(delay.0)),
        };
        Ok(StartRequest {
            flow: self.flow,
            input: json_or_null(self.input),
            id: self.id,
            subject: self.subject,
            tenant: caller.resolve_tenant(self.tenant)?,
            owner: caller.by(),
            span: caller.span,
            not_before,
            priority: self.priority,
            if_ended: self.if_ended.unwrap_or_default(),
            attributes: self.attributes.map(Into::into),
            cause: StartCause::Caller,
            first_mail: None,
        })
    }
}

/// A new run takes the place of the old one under its id. A caller that may not read others' executions must not
/// replace their results either.
async fn check_may_run_anew(context: &Context, caller: &Caller, request: &StartRequest) -> Result<()> {
    if request.if_ended == IfEnded::Anew
        && !caller.may(Action::Read)
        && let Some(id) = &request.id
        && let Some(head) =
            context.store().find_head(&ExecutionId::for_tenant(request.tenant.as_deref(), id)).await?
        && !is_owner(context, caller, &head.id).await?
    {
        return Err(ErrorCode::Conflict.with("another caller has started that id; choose another"));
    }
    Ok(())
}

/// True if the request's id belongs to an execution that the caller might not be allowed to read.
async fn must_hide_conflict(context: &Context, caller: &Caller, request: &StartRequest) -> Result<bool> {
    let reads_every_flow = caller.may(Action::Read) && caller.grant.flows.is_empty();
    match &request.id {
        Some(id) if !reads_every_flow => {
            let id = ExecutionId::for_tenant(request.tenant.as_deref(), id);
            Ok(context.store().find(&id).await?.is_some())
        }
        _ => Ok(false),
    }
}

/// True if the caller started the execution `id`.
async fn is_owner(context: &Context, caller: &Caller, id: &ExecutionId) -> Result<bool> {
    let first = context.engine.history().locate(&id.with_generation()).await?;
    let Some(owner) = context.engine.history().outline(&first).await?.start.owner() else { return Ok(false) };
    // A token that replaces another of the same name takes over its executions. Another issuer's subject does not.
    let issuer = owner.identity.and_then(|identity| identity.issuer.clone());
    Ok(owner.name == caller.name && issuer == caller.identity().and_then(|identity| identity.issuer))
}

impl Operation for Run {
    /// A dry run returns `None`.
    type Output = Option<Launched>;
    const ROUTE: Route = Route::post("/v1/runs", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(mut self, context: &Context, caller: &Caller) -> Result<Self::Output> {
        let release = optional_release(context, caller, self.package).await?;
        if let Some(release) = &release
            && self.start.flow.is_empty()
        {
            self.start.flow = default_flow(self.file.as_deref().unwrap_or("the package"), release)?;
        }
        self.start.check_conversation(context, caller, release.as_ref()).await?;
        let request = self.start.into_request(context, caller)?;
        if self.dry_run {
            match release {
                Some(release) => {
                    release.check_start_beside(&request, &*context.engine.refresh_catalog().await?)?
                }
                None => commands::deployed(&context.engine).await?.check_start(&request)?,
            }
            return Ok(None);
        }
        let (execution_id, watch) =
            commands::start_and_watch(&context.engine, &request, release.as_ref(), Placement::Here).await?;
        Ok(Some(Launched { execution_id: execution_id.chain(), joined: watch.is_none().then_some(true) }))
    }
}

/// Returns the release's only flow, or else the flow that `file` is named after.
fn default_flow(file: &str, release: &Release) -> Result<String> {
    let flows: Vec<_> = release.flows().collect();
    if let [only] = flows[..] {
        return Ok(only.into());
    }
    if let Some(stem) = Path::new(file).file_stem()
        && let Some(&flow) = flows.iter().find(|flow| stem == **flow)
    {
        return Ok(flow.into());
    }
    let message = if flows.is_empty() {
        format!("{file} has no flow; add a [flows.NAME] table")
    } else {
        format!("{file} holds several flows; choose one with --flow: {}", flows.join(", "))
    };
    Err(ErrorCode::Invalid.with(message))
}
