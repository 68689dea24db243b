//! One attempt at a tool: readying the tool, waiting for capacity, running it, and checking what it returns.

use std::{future::poll_fn, pin::pin, sync::Arc};

use futures_util::{
    FutureExt,
    future::{Either, select},
};
use loom_journal::{
    Failure, FailureKind, Json, code,
    payload::{Attempt, Dispatch},
};
use loom_manifest::{Span, ToolKind};

use super::{InlineProvider, Runtime, runtime::NO_PROVIDER};
use crate::{
    attempt::{AttemptHost, CallOrigin, FailureSource, Report, Runner, ToolCall},
    capacity::{AttemptPermit, AttemptRequest, Parties, shortage::is_shortage},
    catalog::{Project, Tool},
    clock::after,
    guest::Modules,
    links::StepLink,
};

/// Lets steps and webhooks run tools.
pub(crate) struct ToolAdmission {
    pub(crate) runtime: Runtime,
    pub(crate) modules: Arc<Modules>,
    pub(crate) host: Arc<AttemptHost>,
}

/// Who wants to run a tool.
#[derive(Clone, Copy)]
pub(crate) struct Requester {
    /// The tenant and the flow whose shares of the node the attempt uses.
    pub(crate) parties: Parties,
    /// The attempt takes its turn as if it had waited this many milliseconds longer.
    pub(crate) head_start: i64,
}

/// What runs an admitted tool.
enum Executor {
    /// The runner is taken when the attempt starts.
    Attempt(Option<Runner>),
    Inline(Arc<dyn InlineProvider>),
    /// The driver offers the attempt to the tool's workers.
    Worker,
}

/// The approval link of one attempt.
pub(crate) struct AttemptLink {
    /// What a worker's task stores in place of the link.
    pub(crate) link: StepLink,
    /// The step's input with the link in it, for a tool that runs on this node.
    pub(crate) input: Json,
}

/// A tool with everything that one attempt needs in order to start at once.
pub(crate) struct AdmittedTool {
    pub(crate) tool: Tool,
    /// The approval link that the step's input asks for.
    pub(crate) link: Option<Box<AttemptLink>>,
    executor: Executor,
    admission: Arc<ToolAdmission>,
    permit: AttemptPermit,
}

impl ToolAdmission {
    /// Readies the tool `name` of `project`, and waits until the node has room for it. An error says what this host lacks.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        project: Option<&Project>,
        requester: Requester,
        name: &str,
        tool: Tool,
    ) -> Result<AdmittedTool, String> {
        let executor = match self.runtime.inline_provider(&tool.spec.kind) {
            Some(provider) => Executor::Inline(provider.clone()),
            None if self.runtime.leaves_to_workers(&tool.spec.kind) => Executor::Worker,
            None => {
                let runner = self.prepare(&tool).await;
                Executor::Attempt(Some(runner.map_err(|why| format!("the tool `{name}` cannot run: {why}"))?))
            }
        };
        let spec = &tool.spec;
        let request = AttemptRequest {
            parties: requester.parties.with_tool(project.map_or("", |project| &project.id), name),
            has_instance: tool.module.is_some() || spec.kind == ToolKind::Sandbox,
            descriptors: u64::from(spec.has_effects()) + spec.access.dirs.len() as u64,
            head_start: requester.head_start,
        };
        let permit = self.host.capacity.attempts.admit(request).await;
        Ok(AdmittedTool { tool, link: None, executor, admission: self.clone(), permit })
    }

    pub(crate) fn is_inline(&self, tool: &Tool) -> bool {
        self.runtime.inline_provider(&tool.spec.kind).is_some()
    }

    /// Readies `tool` for one attempt. An error says what this host lacks.
    async fn prepare(&self, tool: &Tool) -> Result<Runner, String> {
        loop {
            let runner = match &tool.module {
                Some(module) => self.modules.load(module).await?.code.clone().tool(&tool.spec),
                None => self.runtime.provider(&tool.spec.kind).ok_or(NO_PROVIDER)?.prepare(&tool.spec).await,
            };
            match runner {
                // The process ran out of file descriptors while it read a secret or a certificate.
                Err(why) if is_shortage(&why) => self.host.capacity.pause_for_shortage(&why).await,
                runner => return runner,
            }
        }
    }
}

impl AdmittedTool {
    /// The provider of an inline tool. Such a tool makes no attempts.
    pub(crate) fn inline_provider(&self) -> Option<&dyn InlineProvider> {
        match &self.executor {
            Executor::Inline(provider) => Some(&**provider),
            Executor::Attempt(_) | Executor::Worker => None,
        }
    }

    /// What the log records about the attempt with this `number`.
    pub(crate) fn attempt(&self, number: u32) -> Attempt {
        let spec = &self.tool.spec;
        Attempt {
            number,
            effects: spec.has_effects(),
            idempotent: spec.is_safe_to_repeat(),
            interruptible: spec.policy.interruptible,
            idempotent_for_ms: spec.policy.idempotent_for.filter(|_| spec.has_effects()).map(|span| span.0),
            tool_fingerprint: self.tool.module.clone(),
            dispatched_to: self.is_for_workers().then_some(Dispatch::Worker),
        }
    }

    pub(crate) fn is_for_workers(&self) -> bool {
        matches!(self.executor, Executor::Worker)
    }

    /// Builds the call that [`run`](Self::run) takes.
    pub(crate) fn call(&self, origin: CallOrigin, input: Json) -> Arc<ToolCall> {
        let input = self.link.as_ref().map_or(input, |link| link.input.clone());
        let host = self.admission.host.clone();
        let meter = self.permit.0.clone();
        Arc::new(ToolCall::new(host, meter, origin, self.tool.spec.clone(), self.tool.guards.clone(), input))
    }

    /// Runs the attempt. `timeout_ms` can shorten the tool's own timeout.
    pub(crate) async fn run(mut self, call: &Arc<ToolCall>, timeout_ms: Option<u64>) -> Report {
        let allowed = match &call.spec {
            spec if spec.kind.traits().enforces_own_timeout => Span(u64::MAX),
            spec => spec.policy.timeout.unwrap_or(call.limits.attempt),
        };
        let timeout = timeout_ms.map_or(allowed, |asked| allowed.min(Span(asked)));
        let Executor::Attempt(runner) = &mut self.executor else {
            unreachable!("only a tool with a runner is launched")
        };
        let mut runner = runner.take().expect("an admitted tool runs once");
        let mut report = loop {
            if call.spec.has_effects() {
                call.wait_for_lease().await;
            }
            let deadline = after(self.admission.host.clock.now(), timeout.0);
            let mut running = runner(call.clone());
            let metered = poll_fn(|cx| {
                let poll = running.as_mut().poll(cx);
                if poll.is_pending() {
                    self.permit.0.note_pending();
                }
                poll
            });
            let out_of_time = pin!(call.run_out_of_time(deadline));
            let out_of_cleanup = pin!(call.run_out_of_cleanup());
            let stopped = select(out_of_time, out_of_cleanup).map(|first| first.factor_first().0);
            let report = match select(metered, stopped).await {
                Either::Left((report, _)) | Either::Right((Some(report), _)) => report,
                Either::Right((None, _)) => {
                    let message = format!("the attempt took longer than its limit of {timeout}");
                    Report::Interrupted(Failure::new(FailureKind::Transient, code::TIMEOUT, message))
                }
            };
            drop(running);
            if !call.prepare_restart().await {
                break report;
            }
            // The future is boxed, so that this rare path adds nothing to the size of every attempt.
            match Box::pin(self.admission.prepare(&self.tool)).await {
                Ok(next) => runner = next,
                Err(_) => break report,
            }
        };
        if call.spec.links {
            call.scrub_link(&mut report);
        }
        self.check_report(call, report)
    }

    /// Checks what the tool returned and emitted against the limits and the guard. A failure gets the kind
    /// that the evidence supports.
    fn check_report(&self, call: &ToolCall, report: Report) -> Report {
        let tool = &self.tool;
        let mut record = call.record();
        let evidence = record.evidence;
        let emitted = record.events.iter().try_for_each(|event| tool.check_deny_patterns("an event", event));
        let check_failure = |failure: Failure, source: FailureSource| {
            let failure = evidence.classify(failure, source);
            let checked = call
                .limits
                .check_failure("the step's failure", &failure)
                .map_err(|message| Failure::permanent(code::LIMIT, message))
                .and_then(|()| tool.check_deny_patterns("the step's failure", &failure))
                .and(emitted.clone());
            match (checked, source) {
                // A `loom.*` code from a tool is wrapped, so that the tool cannot pose as the host.
                (Ok(()), FailureSource::Tool | FailureSource::Generic) => failure.relayed(),
                (Ok(()), FailureSource::Guard | FailureSource::Interruption) => failure,
                // The failure's text is withheld, but what it says about trying again is kept.
                (Err(refusal), _) => {
                    let withheld =
                        Failure { kind: failure.kind, retry_after_ms: failure.retry_after_ms, ..refusal };
                    evidence.classify(withheld, FailureSource::Guard)
                }
            }
        };
        let report = match report {
            Report::Output(output) => match call.check_output(&output).and(emitted.clone()) {
                Ok(()) => Report::Output(output),
                Err(refusal) => Report::Unusable(evidence.classify(refusal, FailureSource::Guard)),
            },
            Report::Failed(failure) => {
                let source = FailureSource::of(&failure);
                Report::Failed(check_failure(failure, source))
            }
            Report::Unusable(failure) => Report::Unusable(check_failure(failure, FailureSource::Guard)),
            Report::Interrupted(failure) => {
                Report::Interrupted(check_failure(failure, FailureSource::Interruption))
            }
        };
        if emitted.is_err() {
            record.events.clear();
        }
        report
    }
}
