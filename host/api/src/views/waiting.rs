//! What an execution waits on.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{
    AdmissionState, Digest, ExecutionId, FrameNo, Json, Millis, Phase, State, Status, Work,
    payload::{Dispatch, SuspendReason},
    present,
};
use loom_store::{Obstacle, QueueWait, TicketFor};

use super::json::{Value, responses};

/// The most waits that are listed for one execution.
pub(crate) const MAX_WAITS: usize = 20;

responses! {
    /// One thing that an execution waits on.
    Waiting {
        /// The execution that waits.
        execution_id: ExecutionId,
        /// The kind of wait.
        reason: SuspendReason,
        /// What the wait is for. Depending on `reason`, this is the id of a gate, step, timer or child, a
        /// topic, the name of a paused flow or tool, the flow of a queued or delayed start, or the cause of a block.
        on: Arc<str>;
        /// When the wait ends if nothing else ends it first.
        until: Millis,
        /// Why the execution is blocked or queued, or why the step is queued, in doubt or out of attempts.
        message: String,
        /// The value that the gate shows to whoever answers it.
        #[serde(deserialize_with = "present")]
        view: Value,
        /// Identifies this opening of the gate, or this attempt at the step. Send it with the answer or verdict.
        view_digest: Digest,
        /// True if an answer or verdict without `viewDigest` is refused, because it could be meant for an
        /// earlier gate or attempt.
        needs_digest: bool,
        /// The JSON Schema of the gate's answer.
        answer_schema: Value,
        /// The gate's correlation key, by which it can be answered without the execution's id.
        correlation_key: String,
        /// The id of the child execution.
        child: ExecutionId,
        /// If replay diverged: the call that the log holds.
        expected: String,
        /// If replay diverged: the call that the code made.
        actual: String
    }
}

impl Waiting {
    /// Returns up to [`MAX_WAITS`] of the execution's waits, most urgent first. `queued` says what its
    /// tickets wait for.
    pub(crate) fn list(state: &State, queued: &[QueueWait]) -> Vec<Self> {
        let mut waits = Vec::from_iter(queued.iter().filter_map(|wait| Self::of_ticket(state, wait)));
        let is_delayed =
            state.admission == AdmissionState::Awaited && state.frames.is_empty() && queued.is_empty();
        if let Some(time) = state.start.not_before.filter(|_| is_delayed && !state.status.is_terminal()) {
            waits.push(Self { until: Some(time), ..Self::new(state, SuspendReason::Delayed, &state.flow) });
        }
        if let Some(blocked) = state.blocked.clone() {
            waits.push(Self {
                message: Some(blocked.message),
                expected: blocked.expected,
                actual: blocked.actual,
                ..Self::new(state, SuspendReason::Blocked, &blocked.on)
            });
        }
        if let Some(suspension) = &state.suspension
            && suspension.paused
        {
            let flow_or_tool = match suspension.frame {
                Some(step) if suspension.reason == SuspendReason::Paused => &state[step].target,
                _ => &state.flow,
            };
            waits.push(Self::new(state, SuspendReason::Paused, flow_or_tool));
        }
        if !state.status.is_terminal() {
            let live_in_order: BTreeSet<_> = state.live_frames().collect();
            let has_ticket = |no: &FrameNo| queued.iter().any(|wait| wait.purpose == TicketFor::Step(*no));
            let others = live_in_order.into_iter().filter(|no| !has_ticket(no));
            waits.extend(others.filter_map(|no| Self::of_frame(state, no)));
        }
        waits.sort_by_key(|wait| wait.reason);
        waits.truncate(MAX_WAITS);
        waits
    }

    fn of_ticket(state: &State, wait: &QueueWait) -> Option<Self> {
        let (on, owner) = match wait.purpose {
            TicketFor::Start => (&state.flow, format!("the flow `{}`", state.flow)),
            TicketFor::Step(no) => {
                let frame = state.frame(no)?;
                (&frame.id, format!("the tool `{}`", frame.target))
            }
        };
        let message = match &wait.obstacle {
            Obstacle::Debounce => format!("the `debounce` of {owner} waits for a later start"),
            Obstacle::Pause if let Some(tenant) = state.id.tenant() => {
                format!("{owner} or the tenant `{tenant}` is paused, until `loom unpause`")
            }
            Obstacle::Pause => format!("{owner} is paused, until `loom unpause`"),
            Obstacle::Breaker => format!("the `breaker` of {owner} is open"),
            Obstacle::Rate => format!("the `rate` of {owner} is used up"),
            // The holder is named only within a family, because the reader may have no right to know of others.
            Obstacle::Concurrency(Some(holder)) if holder.root() == state.id.root() => {
                format!("the `concurrency` of {owner} is used up, by {holder} among others")
            }
            Obstacle::Concurrency(_) => format!("the `concurrency` of {owner} is used up"),
            Obstacle::EarlierTickets => format!("others are ahead of it in the queue of {owner}"),
            Obstacle::Node => "its turn has come, and a node must take it up".into(),
        };
        Some(Self {
            until: wait.until,
            message: Some(message),
            ..Self::new(state, SuspendReason::Queued, on)
        })
    }

    fn of_frame(state: &State, no: FrameNo) -> Option<Self> {
        let frame = &state[no];
        if frame.settled.is_some() || !(frame.must_settle() || state.is_awaited(no)) {
            return None;
        }
        let wait = |reason| Self::new(state, reason, &frame.id);
        let wait_for_reply = |reason| Self {
            view_digest: Some(state.view_digest(no)),
            needs_digest: state.needs_digest(no).then_some(true),
            ..wait(reason)
        };
        match &frame.work {
            Work::Step(step) => match &step.phase {
                Phase::InDoubt(why) => {
                    Some(Self { message: Some(why.to_string()), ..wait_for_reply(SuspendReason::InDoubt) })
                }
                Phase::Exhausted(why) if state.wants_work(no) => {
                    Some(Self { message: Some(why.to_string()), ..wait_for_reply(SuspendReason::Exhausted) })
                }
                Phase::Queued if state.status == Status::Running && state.wants_work(no) => Some(Self {
                    message: Some("its node has had no room for another attempt yet".into()),
                    ..wait(SuspendReason::Queued)
                }),
                Phase::Running(attempt) => Some(match attempt.dispatched_to? {
                    Dispatch::Worker => Self {
                        message: Some(format!(
                            "its task for `{}` waits for a worker, or a worker is running it",
                            frame.target
                        )),
                        ..wait(SuspendReason::Worker)
                    },
                    Dispatch::Call => wait(SuspendReason::Call),
                }),
                Phase::Backoff(time) => Some(Self { until: Some(*time), ..wait(SuspendReason::Backoff) }),
                _ => None,
            },
            Work::Child(child) => {
                Some(Self { child: Some(child.execution_id.clone()), ..wait(SuspendReason::Child) })
            }
            Work::Timer(timer) => Some(Self { until: Some(timer.deadline), ..wait(SuspendReason::Timer) }),
            Work::Gate(gate) if state.wants_work(no) => Some(Self {
                until: gate.deadline,
                view: gate.view.as_ref().map(Json::raw),
                answer_schema: gate.answer_schema.as_ref().map(Json::raw),
                correlation_key: gate.correlation_key.clone(),
                ..wait_for_reply(SuspendReason::Gate)
            }),
            Work::Receive if state.wants_work(no) => {
                Some(Self::new(state, SuspendReason::Message, &frame.target))
            }
            Work::Accept if state.wants_work(no) => {
                let names = Vec::from_iter(state.handlers.keys().map(|name| format!("`{name}`")));
                let message = (!names.is_empty()).then(|| format!("it handles {}", names.join(", ")));
                Some(Self { message, ..Self::new(state, SuspendReason::Request, &frame.name().into()) })
            }
            Work::Accept
            | Work::Gate(_)
            | Work::Receive
            | Work::None
            | Work::Inherited
            | Work::Abandon(_) => None,
        }
    }

    fn new(state: &State, reason: SuspendReason, on: &Arc<str>) -> Self {
        Self {
            execution_id: state.id.chain(),
            reason,
            on: on.clone(),
            until: None,
            message: None,
            view: None,
            view_digest: None,
            needs_digest: None,
            answer_schema: None,
            correlation_key: None,
            child: None,
            expected: None,
            actual: None,
        }
    }
}
