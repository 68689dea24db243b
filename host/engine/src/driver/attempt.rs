//! One attempt at a tool, from asking for room to its report. None of it touches the log.

use std::{pin::pin, sync::Arc};

use futures_util::future::{Either, select};
use loom_journal::{
    ExecutionId, Failure, FailureKind, Fingerprint, FrameNo, Millis, Step, code,
    payload::{Attempt, Retry, Start},
};

use super::log::Urgency;
use crate::{
    Report, Runner, Span, ToolCall,
    catalog::{Catalog, Code, Project, Tool},
    clock::after,
    effects::Author,
    fairness::Slot,
    host::Host,
    shortage::is_shortage,
    throttle::Turn,
};

/// Everything that an attempt needs to start at once.
pub(crate) struct Ticket {
    pub(super) tool: Tool,
    /// The tools that the driver runs itself have none.
    pub(super) runner: Option<Runner>,
    _room: (Option<Turn>, Option<Slot>, Slot),
}

pub(super) enum Denial {
    Forbidden(Failure),
    /// Its module, a secret or a certificate cannot be had on this host.
    Unavailable(String),
}

pub(super) struct Finished {
    pub(super) frame: FrameNo,
    pub(super) retry: Retry,
    pub(super) report: Report,
    pub(super) ended_at: Millis,
}

/// Finds the tool `name` for an execution that runs `pinned`, and waits for room to run it.
pub(super) async fn admit(
    host: &Arc<Host>,
    id: &ExecutionId,
    start: &Start,
    pinned: &Fingerprint,
    name: &str,
) -> Result<Ticket, Denial> {
    let own = match start.entry {
        None => Some(host.module(pinned).await.map_err(Denial::Unavailable)?),
        Some(_) => None,
    };
    let catalog = host.catalog();
    let tool = catalog.tool(start, own.as_deref(), name).map_err(Denial::Forbidden)?;
    Ticket::new(host, id, catalog.project(start), name, tool).await.map_err(Denial::Unavailable)
}

/// Readies `tool` for one run, unless the driver runs it itself. An error says what this host lacks.
async fn ready(host: &Host, tool: &Tool) -> Result<Option<Runner>, String> {
    loop {
        let runner = match &tool.code {
            Code::Module(module) => host.module(module).await?.code.clone().tool(&tool.spec),
            Code::Url | Code::Sql => host.runtime.remote_tool(&tool.spec),
            Code::Sandbox => host.runtime.sandbox().await,
            Code::Send | Code::State | Code::Budget | Code::Memory | Code::Menu => return Ok(None),
        };
        match runner {
            // There was no descriptor with which to read a secret or a certificate.
            Err(why) if is_shortage(&why) => host.pause_for_shortage(&why).await,
            runner => return runner.map(Some),
        }
    }
}

impl Ticket {
    /// Readies `tool` for the execution `id`, and waits for room. An error says what this host lacks.
    pub(crate) async fn new(
        host: &Arc<Host>,
        id: &ExecutionId,
        project: Option<&Project>,
        name: &str,
        tool: Tool,
    ) -> Result<Self, String> {
        let runner =
            ready(host, &tool).await.map_err(|why| format!("the tool `{name}` cannot run: {why}"))?;
        let room = if tool.spec.is_throttled() {
            let turn = host.turn(id, &Catalog::throttle_key(project, name), &tool.spec).await;
            let (turn, share, slot) = turn.map_err(|fault| fault.to_string())?;
            (Some(turn), share, slot)
        } else {
            (None, host.share(id).await, host.tool_slot().await)
        };
        Ok(Self { tool, runner, _room: room })
    }

    pub(super) fn attempt(&self, number: u32) -> Attempt {
        let spec = &self.tool.spec;
        Attempt {
            number,
            effects: spec.has_effects(),
            idempotent: spec.is_safe_to_repeat(),
            interruptible: spec.interruptible,
            idempotent_for_ms: spec.idempotent_for.filter(|_| spec.has_effects()).map(|span| span.0),
            tool_fingerprint: if let Code::Module(module) = &self.tool.code {
                Some(module.clone())
            } else {
                None
            },
        }
    }

    pub(super) fn urgency(&self) -> Urgency {
        if self.tool.spec.has_effects() { Urgency::Soon } else { Urgency::Whenever }
    }

    pub(super) fn retry(&self, step: &Step) -> Retry {
        step.retry.unwrap_or(self.tool.spec.retry.into())
    }

    pub(super) async fn run(
        self,
        host: Arc<Host>,
        frame: FrameNo,
        call: Arc<ToolCall>,
        retry: Retry,
        timeout_ms: Option<u64>,
    ) -> Finished {
        if call.spec.has_effects() {
            call.cleared().await;
        }
        let report = self.report(&host, &call, timeout_ms).await;
        Finished { frame, retry, report, ended_at: host.clock.now() }
    }

    pub(crate) async fn report(
        mut self,
        host: &Host,
        call: &Arc<ToolCall>,
        timeout_ms: Option<u64>,
    ) -> Report {
        // The sandbox keeps its own time, to give its own typed failure.
        let allowed = if self.tool.code == Code::Sandbox {
            Span(u64::MAX)
        } else {
            call.spec.timeout.unwrap_or(call.limits.attempt)
        };
        let timeout = timeout_ms.map_or(allowed, |asked| allowed.min(Span(asked)));
        let mut runner = self.runner.take().expect("only tools with a runner are launched");
        let report = loop {
            let deadline = after(host.clock.now(), timeout.0);
            let report = match select(runner(call.clone()), pin!(call.run_out_of_time(deadline))).await {
                Either::Left((report, _)) | Either::Right((Some(report), _)) => report,
                Either::Right((None, _)) => {
                    let message = format!("the attempt took longer than its limit of {timeout}");
                    Report::BrokeOff(Failure::new(FailureKind::Transient, code::TIMEOUT, message))
                }
            };
            if !call.may_start_again().await {
                break report;
            }
            // Boxed, so that this rare path adds nothing to the size of every attempt.
            let Ok(Some(next)) = Box::pin(ready(host, &self.tool)).await else { break report };
            runner = next;
            if call.spec.has_effects() {
                call.cleared().await;
            }
        };
        self.vet(call, report)
    }

    /// Holds what a tool returned and emitted to the limits and to its guard, and has a failure judged.
    fn vet(&self, call: &ToolCall, report: Report) -> Report {
        let tool = &self.tool;
        let mut trail = call.trail.lock();
        let evidence = trail.evidence;
        let emitted = trail.events.iter().try_for_each(|event| tool.check_aside("an event", event));
        let vet_failure = |failure: Failure, author: Author| {
            let failure = evidence.judge(failure, author);
            let checked = call
                .limits
                .check_failure("the step's failure", &failure)
                .map_err(|message| Failure::permanent(code::LIMIT, message))
                .and_then(|()| tool.check_aside("the step's failure", &failure))
                .and(emitted.clone());
            match (checked, author) {
                (Ok(()), Author::Tool | Author::Sdk) => failure.relayed(),
                (Ok(()), Author::Guard | Author::Interruption) => failure,
                // The failure's words are withheld, but not what it says about trying again.
                (Err(refusal), _) => {
                    let withheld =
                        Failure { kind: failure.kind, retry_after_ms: failure.retry_after_ms, ..refusal };
                    evidence.judge(withheld, Author::Guard)
                }
            }
        };
        let report = match report {
            Report::Output(output) => match call.check_output(&output).and(emitted.clone()) {
                Ok(()) => Report::Output(output),
                Err(refusal) => Report::Unusable(evidence.judge(refusal, Author::Guard)),
            },
            Report::Failed(failure) => {
                let author = Author::of(&failure);
                Report::Failed(vet_failure(failure, author))
            }
            Report::Unusable(failure) => Report::Unusable(vet_failure(failure, Author::Guard)),
            Report::BrokeOff(failure) => Report::BrokeOff(vet_failure(failure, Author::Interruption)),
        };
        if emitted.is_err() {
            trail.events.clear();
        }
        report
    }
}
