//! What an execution waits on.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{
    Digest, ExecutionId, FrameNo, Json, Millis, Phase, State, Work, payload::SuspendReason, present,
};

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
        /// topic, the name of a paused flow or tool, or the cause of a block.
        on: Arc<str>;
        /// When the wait ends if nothing else ends it first.
        until: Millis,
        /// Why the execution is blocked, or why the step is in doubt or out of attempts.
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
    /// Returns up to [`MAX_WAITS`] of the execution's waits, most urgent first.
    pub(crate) fn list(state: &State) -> Vec<Self> {
        let mut waits = Vec::new();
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
            waits.extend(live_in_order.into_iter().filter_map(|no| Self::of_frame(state, no)));
        }
        waits.sort_by_key(|wait| wait.reason);
        waits.truncate(MAX_WAITS);
        waits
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
            Work::Gate(_) | Work::Receive | Work::None | Work::Inherited | Work::Abandon(_) => None,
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
