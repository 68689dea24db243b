//! One attempt at a tool, from asking for room to its report. None of it touches the log.

use std::sync::Arc;

use futures_util::future::{Either, select};
use loom_journal::{
    Failure, FailureKind, Fingerprint, FrameNo, Step, code,
    payload::{Attempt, Retry, Start},
};
use tokio::sync::OwnedSemaphorePermit;

use super::log::Urgency;
use crate::{
    Span,
    catalog::Tool,
    clock::after,
    guest::{Report, ToolCall},
    host::Host,
    modules::Loaded,
};

/// Everything that an attempt needs to start at once.
pub(super) struct Ticket {
    pub(super) tool: Tool,
    module: Option<Arc<Loaded>>,
    _slot: OwnedSemaphorePermit,
}

pub(super) enum Denial {
    Forbidden(Failure),
    NoModule(String),
}

pub(super) struct Finished {
    pub(super) frame: FrameNo,
    pub(super) call: Arc<ToolCall>,
    pub(super) retry: Retry,
    pub(super) report: Report,
}

/// Finds the tool `name` for an execution that runs `pinned`, and waits for room to run it.
pub(super) async fn admit(
    host: &Host,
    start: &Start,
    pinned: &Fingerprint,
    name: &str,
) -> Result<Ticket, Denial> {
    let load = async |module| host.module(module).await.map_err(Denial::NoModule);
    let own = if start.entry.is_none() { Some(load(pinned).await?) } else { None };
    loop {
        let catalog = host.catalog();
        let tool = catalog.tool(start, own.as_deref(), name).map_err(Denial::Forbidden)?;
        let module = match &tool.module {
            Some(module) => Some(host.module(module).await.map_err(Denial::NoModule)?),
            None => None,
        };
        let slot = match host.tool_slots.clone().try_acquire_owned() {
            Ok(slot) => slot,
            Err(_) => host.tool_slots.clone().acquire_owned().await.expect("never closed"),
        };
        // A deployment made during the wait applies.
        if host.catalog().version == catalog.version {
            return Ok(Ticket { tool, module, _slot: slot });
        }
    }
}

impl Ticket {
    pub(super) fn attempt(&self, number: u32) -> Attempt {
        let (effects, tool_fingerprint) = (self.tool.spec.has_effects(), self.tool.module.clone());
        Attempt { number, effects, idempotent: self.tool.spec.idempotent || !effects, tool_fingerprint }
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
        let allowed = call.spec.timeout.unwrap_or(call.limits.attempt);
        let timeout = timeout_ms.map_or(allowed, |asked| allowed.min(Span(asked)));
        let work = match &self.module {
            Some(module) => module.code.call(call.clone()),
            None => host.runtime.post(call.clone()),
        };
        let report = match select(work, host.clock.sleep_until(after(host.clock.now(), timeout.0))).await {
            Either::Left((report, _)) => vet(&call, report),
            Either::Right(_) => {
                let message = format!("the attempt took longer than its limit of {timeout}");
                Report::BrokeOff(Failure::new(FailureKind::Transient, code::TIMEOUT, message))
            }
        };
        Finished { frame, call, retry, report }
    }
}

/// Holds what a tool returned to the limits.
fn vet(call: &ToolCall, report: Report) -> Report {
    let too_large = |message| Failure::permanent(code::LIMIT, message);
    match report {
        Report::Output(output) => match call.limits.check_value("the step's output", &output) {
            Ok(()) => Report::Output(output),
            Err(message) => Report::Unusable(too_large(message)),
        },
        Report::Failed(failure) => match call.limits.check_failure("the step's failure", &failure) {
            Ok(()) => Report::Failed(failure.relayed()),
            Err(message) => Report::Failed(Failure { kind: failure.kind, ..too_large(message) }),
        },
        report => report,
    }
}
