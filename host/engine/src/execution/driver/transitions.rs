//! The execution as a whole: parking, blocking, cancelling, ending, migrating and reviving.

use loom_journal::{
    Body, Failure, Fingerprint, Json, Millis, Status, Work, code,
    payload::{
        Blocked, CancelRequest, Cancellation, ChildEnd, Continuation, Empty, Ending, Error, Migration,
        Output, Reason, Revival, Start, Suspension,
    },
};
use loom_store::{Change, PostKind};

use super::{Driver, Guest, log::Urgency, probation::MAX_CRASHES};
use crate::{
    catalog::subject_of,
    clock::after,
    execution::{By, Difference, Notice, replay},
};

pub(super) const DIVERGED: &str = "__loom_diverged__";
pub(super) const LIMIT: &str = "__loom_limit__";
pub(super) const BLOCKED: &str = loom_store::BLOCKED;
const QUARANTINED: &str = "__loom_quarantined__";
const EXHAUSTED: &str = "__loom_exhausted__";
const PAUSED: &str = "__loom_paused__";
const IN_DOUBT: &str = "__loom_indoubt__";

const DEFAULT_GRACE: u64 = 3_600_000;
/// A retry due within this is part of running, not a reason to suspend.
const SHORT_BACKOFF: u64 = 5000;

impl Driver {
    /// When the flow's deadline or the end of its grace period falls.
    fn expiry(&self) -> Option<Millis> {
        let state = self.state();
        match &state.cancel {
            _ if self.is_paused => None,
            // The fold adds a pause to the grace period, once the next event shows how long it was.
            Some(_) if self.is_held_up() || state.suspension.as_ref().is_some_and(|it| it.paused) => None,
            Some(cancel) => Some(cancel.request.grace_until),
            None => state.start.deadline.filter(|_| state.ending.is_none()),
        }
    }

    /// Whether a pause holds the flow or one of its steps.
    pub(super) fn is_held_up(&self) -> bool {
        self.is_paused || !self.steps.held.is_empty()
    }

    /// When time alone will next give the driver something to do.
    pub(super) fn next_deadline(&self) -> Option<Millis> {
        if self.is_paused {
            return None;
        }
        let outcome = self.awaiting.and_then(|wait| self.first_due(wait)).map(|due| due.at);
        let retry = self.agenda.retries.first().map(|(time, _)| *time);
        [outcome, retry, self.expiry()].into_iter().flatten().min()
    }

    /// Applies the deadline, the grace period and the quarantine.
    pub(super) fn enforce_limits(&mut self) -> bool {
        let state = self.state();
        match (self.expiry().filter(|time| *time <= self.log.now()), &state.cancel) {
            (Some(_), Some(cancel)) => {
                self.force(format!("{}, and its cleanup ran out of time", cancel.request.reason), None)
            }
            (Some(deadline), None) => self.request_cancel("its deadline passed".into(), deadline, None),
            (None, _) if self.crashes() >= MAX_CRASHES && state.blocked.is_none() => {
                let message = format!("{MAX_CRASHES} crashes in a row have come while it was running");
                self.block(QUARANTINED, message, None);
            }
            (None, _) => return false,
        }
        true
    }

    /// Journals that nothing is running and nothing is about to, or that this has changed.
    pub(super) fn suspend(&mut self) -> bool {
        let (new, old) = (self.suspension(), &self.state().suspension);
        match (new, old) {
            (Some(new), old) if Some(&new) != old.as_ref() => self.record_lifecycle(Body::Suspended(new)),
            // Nothing else may be journaled for a while, and only an event makes it due after a crash.
            (None, Some(old)) if old.paused => self.record_lifecycle(Body::Unpaused(Empty {})),
            _ => return false,
        }
        true
    }

    fn suspension(&self) -> Option<Suspension> {
        let (state, paused) = (self.state(), self.is_held_up());
        let is_stopped = self.awaiting.is_some() || state.blocked.is_some() || state.ending.is_some();
        let is_soon = |(time, _): &(Millis, _)| *time <= self.log.now() + SHORT_BACKOFF;
        let will_retry = state.suspension.is_none() && self.agenda.retries.first().is_some_and(is_soon);
        if !self.steps.is_idle() || !(self.is_paused || (is_stopped && !will_retry)) {
            return None;
        }
        let (on, reason, frame) = match (&state.blocked, self.first_reason()) {
            (Some(blocked), _) => (blocked.on.clone(), Reason::Blocked, None),
            (_, Some((Reason::InDoubt, no))) => (IN_DOUBT.into(), Reason::InDoubt, Some(no)),
            (_, Some((Reason::Exhausted, no))) => (EXHAUSTED.into(), Reason::Exhausted, Some(no)),
            _ if paused => {
                (PAUSED.into(), Reason::Paused, self.steps.held.first().copied().filter(|_| !self.is_paused))
            }
            (_, Some((reason @ (Reason::Gate | Reason::Message), no))) => {
                (state[no].target.clone(), reason, Some(no))
            }
            (_, Some((reason, no))) => (state[no].id.clone(), reason, Some(no)),
            // An outcome stamped a little ahead of this node's clock.
            (None, None) => return None,
        };
        Some(Suspension { on, reason, paused, frame, awaiting: self.awaiting, wake_at: self.next_deadline() })
    }

    fn dismiss_guest(&mut self) {
        self.evict();
        self.awaiting = None;
    }

    /// Parks the execution until `loom retry`. Attempts under way still settle.
    pub(super) fn block(&mut self, on: &str, message: String, difference: Option<Difference>) {
        self.dismiss_guest();
        let (expected, actual) = difference.map(|it| (it.expected, it.actual)).unzip();
        self.record_lifecycle(Body::Blocked(Blocked { on: on.into(), message, expected, actual }));
    }

    pub(super) fn cancel(&mut self, reason: String, at: Millis, force: bool, by: By) {
        let state = self.state();
        if state.status.is_terminal() {
            return;
        }
        // A blocked flow cannot run its cleanup, and would only sit out the grace period.
        if force || state.blocked.is_some() {
            self.force(reason, by);
        } else if state.cancel.is_none() {
            self.request_cancel(reason, at, by);
        }
    }

    fn request_cancel(&mut self, reason: String, at: Millis, by: By) {
        let grace = self.catalog.spec(&self.state().start).and_then(|spec| spec.cancel_grace);
        let grace_until = after(self.log.now(), grace.map_or(DEFAULT_GRACE, |span| span.0));
        self.record_command(Body::CancelRequested(CancelRequest { reason, at, grace_until }), by);
    }

    fn force(&mut self, reason: String, by: By) {
        self.dismiss_guest();
        self.kill_attempts();
        for no in self.state().owed.clone() {
            self.cancel_child(no, true);
        }
        let returned = self.state().ending.clone();
        self.terminate(Body::Cancelled(Cancellation { reason, forced: true, returned }), by);
    }

    /// The flow's `run` is over.
    pub(super) fn returned(&mut self, ending: Ending) {
        self.guest = Guest::Absent;
        let limits = self.limits;
        let checked = match &ending {
            Ending::Completed(output) => limits.check_value("the flow's output", output),
            Ending::Continued(input) => limits.check_value("the successor's input", input).and_then(|()| {
                limits.check_bytes(
                    "what the surfaces hold",
                    Json::of(&self.state().surfaces).text().len() as u64,
                )
            }),
            Ending::Failed(failure) if failure.code == code::TRAP => Ok(()),
            Ending::Failed(failure) => limits.check_failure("the flow's failure", failure),
        };
        let checked = checked.map_err(|why| Failure::permanent(code::LIMIT, why));
        let ending =
            checked.and_then(|()| self.check_successor(&ending)).map_or_else(Ending::Failed, |()| ending);
        if self.state().owed.is_empty() {
            self.finish(ending)
        } else {
            self.record_lifecycle(Body::Returned(ending))
        }
    }

    /// One with another subject's data would keep it under this one's key, beyond that subject's erasure.
    fn check_successor(&self, ending: &Ending) -> Result<(), Failure> {
        let state = self.state();
        let flow =
            self.catalog.governor(&state.start).filter(|_| state.start.entry.as_ref() == Some(&state.flow));
        let (Ending::Continued(input), Some(flow), Some(own)) = (ending, flow, &state.start.subject) else {
            return Ok(());
        };
        let refusal =
            |why| Failure::permanent(code::INVALID, format!("a successor keeps its subject, and {why}"));
        subject_of(&self.limits, flow, input, Some(&own.name)).map(drop).map_err(refusal)
    }

    /// Ends an execution whose flow has returned, once nothing is owed.
    pub(super) fn conclude(&mut self) -> bool {
        let ending = self.state().ending.as_ref().filter(|_| self.state().owed.is_empty());
        ending.cloned().map(|ending| self.finish(ending)).is_some()
    }

    fn finish(&mut self, ending: Ending) {
        let state = self.state();
        match (&state.cancel, ending) {
            (Some(cancel), ending) => {
                let reason = cancel.request.reason.clone();
                self.terminate(
                    Body::Cancelled(Cancellation { reason, forced: false, returned: Some(ending) }),
                    None,
                );
            }
            (None, Ending::Completed(output)) => self.terminate(Body::Completed(Output { output }), None),
            (None, Ending::Failed(error)) => self.terminate(Body::Failed(Error { error }), None),
            (None, Ending::Continued(input)) => {
                let (successor, flow) = (state.id.successor(), state.flow.clone());
                let code_fingerprint = self.catalog.next_module(state);
                let seed = state.start.seed.derive("successor", &successor.0);
                let surfaces = Some(state.surfaces.clone()).filter(|surfaces| !surfaces.is_empty());
                let sensitive = self.catalog.next_marks(&state.start, &code_fingerprint);
                let start = Start {
                    input,
                    project: self.catalog.next_membership(&state.start),
                    code_fingerprint,
                    seed,
                    surfaces,
                    sensitive,
                    earlier_gates: Some(state.gates_so_far()),
                    ..state.start.clone()
                };
                self.record_lifecycle(Body::Continued(Continuation { successor: successor.clone() }));
                self.create_child(Change::Continue, successor, flow, start);
            }
        }
    }

    fn terminate(&mut self, body: Body, by: By) {
        self.steps = Default::default();
        self.record_command(body, by);
        self.report_to_parent();
    }

    fn report_to_parent(&mut self) {
        let state = self.state();
        let Some(parent) = &state.start.parent else { return };
        let (output, error) = match (state.status, &state.ending) {
            (Status::Completed, Some(Ending::Completed(output))) => (Some(output.clone()), None),
            (Status::Failed, Some(Ending::Failed(failure))) => (None, Some(failure.clone())),
            _ => (
                None,
                Some(Failure::permanent(code::CANCELLED, format!("the child {} was cancelled", state.id))),
            ),
        };
        let notice = Notice::ChildEnded {
            execution: parent.execution_id.clone(),
            frame: parent.frame,
            status: state.status,
            end: ChildEnd { at: state.updated_at, output, error: error.map(Failure::relayed) },
        };
        self.log.change(Change::Post(notice.post(
            parent.execution_id.clone(),
            self.log.now(),
            PostKind::Notice,
        )));
    }

    /// Moves to `module`, if that replays the log. Whoever asked sees for themselves if it does not.
    pub(super) async fn migrate(&mut self, module: Fingerprint, by: By) {
        if self.state().status.is_terminal() || self.state().module == module {
            return;
        }
        // First, as the replay needs its room.
        self.evict();
        let state = self.log.state();
        let Ok(code) = self.context.modules.load(&module).await else { return };
        let Ok((None, stop)) = replay(&self.context, state, code).await else { return };
        // If the new code stops where the old did, it need not run until that wait is over.
        let suspension = state.suspension.clone().filter(|it| stop.is_some() && it.awaiting == stop);
        let migration = Migration { from: state.module.clone(), code_fingerprint: module.clone() };
        self.awaiting = self.awaiting.filter(|_| suspension.is_some());
        self.record_command(Body::Migrated(migration), by);
        self.log.change(Change::Pin(module));
        suspension.into_iter().for_each(|it| self.record_lifecycle(Body::Suspended(it)));
    }

    pub(super) fn retry(&mut self, code_fingerprint: Option<Fingerprint>, by: By) {
        let state = self.state();
        let had_failed = state.status == Status::Failed;
        if !state.can_be_revived() {
            // A revived parent asks again for a result that it has not had, or has taken back.
            if state.status.is_terminal() {
                self.report_to_parent();
            }
            return;
        }
        // Otherwise a retry after the deadline would only cancel it, and for good.
        let span = state.start.deadline.and(self.catalog.spec(&state.start)).and_then(|spec| spec.deadline);
        let deadline = span.map(|span| after(self.log.now(), span.0));
        let unmarked = state.unmarked_failures();
        self.dismiss_guest();
        self.record_command(Body::Retried(Revival { code_fingerprint, deadline }), by.clone());
        for (no, error) in unmarked {
            self.record(no, Body::EffectInDoubt(Error { error }), Urgency::Soon);
        }
        self.log.change(Change::Pin(self.state().module.clone()));
        self.heard = self.heard.min(self.state().turns.len());
        for no in self.state().open.clone() {
            if let (Work::Child(child), None, true) =
                (&self.state()[no].work, &self.state()[no].settled, had_failed)
            {
                let post = Notice::Retry { module: None, by: by.clone() }.post(
                    child.execution_id.clone(),
                    self.log.now(),
                    PostKind::Revival,
                );
                self.log.change(Change::Post(post));
            }
        }
    }
}
