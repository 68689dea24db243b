use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{
    Digest, ExecutionId, FrameNo, Json, Millis, Phase, State, Work, payload::Reason, present,
};

use super::value::{Value, answers};

/// How many of the things that an execution waits on are listed.
pub(crate) const MAX_WAITS: usize = 20;

answers! {
    /// One thing that an execution waits on.
    Waiting {
        /// Who waits.
        execution_id: ExecutionId,
        /// What sort of thing it is.
        reason: Reason,
        /// The gate, step, timer or child's id, the topic, the paused flow or tool, or why it is blocked.
        on: Arc<str>;
        /// When time alone ends the wait.
        until: Millis,
        /// Why it is blocked or in doubt.
        message: String,
        /// What a gate shows.
        #[serde(deserialize_with = "present")]
        view: Value,
        /// Names this opening of the gate or this attempt at the step, for a reply to carry.
        view_digest: Digest,
        /// True if a reply is refused without that digest, as it could be meant for something earlier.
        needs_digest: bool,
        /// The JSON Schema of the gate's answer.
        answer_schema: Value,
        /// The gate's other name.
        correlation_key: String,
        /// The child.
        child: ExecutionId,
        /// On divergence, what the log holds.
        expected: String,
        /// On divergence, what the code did.
        actual: String
    }
}

impl Waiting {
    pub(crate) fn all(state: &State, limit: usize) -> Vec<Self> {
        let on = |reason, on: &Arc<str>, until| Self {
            execution_id: state.id.chain(),
            reason,
            on: on.clone(),
            until,
            message: None,
            view: None,
            view_digest: None,
            needs_digest: None,
            answer_schema: None,
            correlation_key: None,
            child: None,
            expected: None,
            actual: None,
        };
        let of_frame = |no: FrameNo| {
            let frame = &state[no];
            let question = |reason, until| Self {
                view_digest: Some(state.view_digest(no)),
                needs_digest: state.needs_digest(no).then_some(true),
                ..on(reason, &frame.id, until)
            };
            match &frame.work {
                _ if frame.settled.is_some() || !(frame.is_owed() || state.listens(no)) => None,
                Work::Step(step) => match &step.phase {
                    Phase::InDoubt(why) => {
                        Some(Self { message: Some(why.to_string()), ..question(Reason::InDoubt, None) })
                    }
                    Phase::Exhausted(why) if state.wants(no) => {
                        Some(Self { message: Some(why.to_string()), ..question(Reason::Exhausted, None) })
                    }
                    Phase::Backoff(time) => Some(on(Reason::Backoff, &frame.id, Some(*time))),
                    _ => None,
                },
                Work::Child(child) => Some(Self {
                    child: Some(child.execution_id.clone()),
                    ..on(Reason::Child, &frame.id, None)
                }),
                Work::Timer(timer) => Some(on(Reason::Timer, &frame.id, Some(timer.deadline))),
                _ if !state.wants(no) => None,
                Work::Gate(gate) => Some(Self {
                    view: gate.view.as_ref().map(Json::raw),
                    answer_schema: gate.answer_schema.as_ref().map(Json::raw),
                    correlation_key: gate.correlation_key.clone(),
                    ..question(Reason::Gate, gate.deadline)
                }),
                Work::Receive => Some(on(Reason::Message, &frame.target, None)),
                Work::None | Work::Inherited | Work::Abandon(_) => None,
            }
        };
        let blocked = state.blocked.clone().map(|it| Self {
            message: Some(it.message),
            expected: it.expected,
            actual: it.actual,
            ..on(Reason::Blocked, &it.on, None)
        });
        let live: BTreeSet<_> = state.live().filter(|_| !state.status.is_terminal()).collect();
        let paused = state.suspension.as_ref().filter(|it| it.paused).map(|it| {
            let step = it.frame.filter(|_| it.reason == Reason::Paused);
            on(Reason::Paused, step.map_or(&state.flow, |no| &state[no].target), None)
        });
        let mut all: Vec<_> =
            blocked.into_iter().chain(paused).chain(live.into_iter().filter_map(of_frame)).collect();
        all.sort_by_key(|wait| wait.reason);
        all.truncate(limit);
        all
    }
}
