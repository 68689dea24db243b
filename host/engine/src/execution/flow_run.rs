//! One run of a flow's code, in one instance.
//!
//! The state lists the flow's *interactions*: each call that the flow has made, and each outcome that it has been handed.
//! A [`FlowRun`] compares every syscall with the next interaction, and answers it from the state. When the interactions run out,
//! the run stops, and the driver must record another interaction. So a live flow is answered exactly as a replay is.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{
    Digest, Frame, FrameKind, Interaction, Outcome, State, payload::Wait, syntax::id::frame_id,
};
use tokio::sync::OwnedSemaphorePermit;

use super::difference::{Difference, describe_interaction, describe_request, describe_wait};
use crate::guest::{Allowance, Exit, LoadedModule, Reply, Request, Syscall, SyscallChannel};

/// A `muted_until` that hides everything that the flow prints.
pub(super) const ALWAYS_MUTED: usize = usize::MAX;
/// How many time slices [`FlowRun::run_muted`] gives the guest. The caller of a start waits for that long.
const MUTED_SLICES: u32 = 5;

/// A request, with the id and the hash that identify it in the log.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) request: Request,
    pub(super) id: Arc<str>,
    pub(super) hash: Digest,
}

impl Call {
    pub(super) fn describe(&self) -> String {
        describe_request(&self.request, &self.id)
    }
}

/// Why a [`FlowRun`] cannot go on without its driver.
pub(super) enum FlowStop {
    /// The log does not hold this call yet. The driver must record the call, and poll again.
    Call(Call),
    /// The log holds no hand-over for this wait yet. The driver must record one, and poll again.
    Wait(Wait),
    /// The instance has ended.
    Exit(Exit),
    /// The code has done something other than what the log holds.
    Diverged(Difference),
}

/// A syscall that has not been answered yet.
enum PendingSyscall {
    Call(Call),
    Wait(Wait),
}

/// How many calls of each kind have had each name. A call that repeats a name gets this count in its id.
#[derive(Default)]
struct NameCounts(HashMap<FrameKind, HashMap<String, u32>>);

impl NameCounts {
    fn get(&self, kind: FrameKind, name: &str) -> Option<u32> {
        self.0.get(&kind)?.get(name).copied()
    }

    fn add(&mut self, kind: FrameKind, name: &str) {
        let counts = self.0.entry(kind).or_default();
        if let Some(count) = counts.get_mut(name) {
            *count += 1;
        } else {
            counts.insert(name.into(), 1);
        }
    }
}

pub(super) struct FlowRun {
    guest: BoxFuture<'static, Exit>,
    channel: SyscallChannel,
    pending: Option<PendingSyscall>,
    /// How many of the state's interactions the guest has completed.
    interactions_done: usize,
    /// What the guest prints is hidden until it has completed this many interactions. An earlier run has shown it.
    muted_until: usize,
    names: NameCounts,
    pub(super) module: Arc<LoadedModule>,
    /// This field comes after `guest`, so that the instance is dropped before its slot is freed. The
    /// caller of a query holds the slot itself.
    _slot: Option<OwnedSemaphorePermit>,
}

impl FlowRun {
    pub(super) fn new(
        state: &State,
        module: Arc<LoadedModule>,
        allowance: Allowance,
        slot: Option<OwnedSemaphorePermit>,
        muted_until: usize,
    ) -> Self {
        let channel = SyscallChannel::new(state);
        // A subject's data must be erasable, and printed text could never be erased from a log file.
        let muted_until = if state.start.subject.is_some() { ALWAYS_MUTED } else { muted_until };
        channel.lock().set_muted(muted_until > 0);
        let start = &state.start;
        let guest = module.code.run(start.export.clone(), start.input.clone(), allowance, channel.clone());
        Self {
            guest,
            channel,
            pending: None,
            interactions_done: 0,
            muted_until,
            names: NameCounts::default(),
            module,
            _slot: slot,
        }
    }

    /// The `muted_until` for the run that replaces this one, so that no printed text is shown twice.
    pub(super) fn next_muted_until(&self) -> usize {
        self.muted_until.max(self.interactions_done + usize::from(self.pending.is_some()))
    }

    /// How many of the state's interactions the guest has completed.
    pub(super) fn interactions_done(&self) -> usize {
        self.interactions_done
    }

    /// True if the guest has completed every interaction of `state`.
    pub(super) fn has_caught_up(&self, state: &State) -> bool {
        self.interactions_done == state.interactions.len()
    }

    /// How many bytes of memory the instance holds.
    pub(super) fn memory(&self) -> u64 {
        self.channel.lock().memory()
    }

    /// Runs the guest for as long as `state` answers its syscalls. Returns `Pending` if the guest has only yielded.
    pub(super) fn poll(&mut self, state: &State, cx: &mut Context<'_>) -> Poll<FlowStop> {
        loop {
            if let Some(pending) = self.pending.take()
                && let Err(stop) = self.answer(state, &pending)
            {
                self.pending = Some(pending);
                return Poll::Ready(*stop);
            }
            if let Poll::Ready(exit) = self.guest.as_mut().poll(cx) {
                return Poll::Ready(self.check_exit(state, exit));
            }
            let Some(syscall) = self.channel.lock().take_syscall() else { return Poll::Pending };
            self.pending = Some(match syscall {
                Syscall::Issue(request) => PendingSyscall::Call(self.identify(state, request)),
                Syscall::Wait(wait) => PendingSyscall::Wait(wait),
            });
        }
    }

    /// Runs a new guest until it first stops, or for a few time slices, and hides what it prints.
    ///
    /// Returns `None` if the guest printed something that should be shown. The caller must then restart it.
    pub(super) async fn run_muted(&mut self, state: &State) -> Option<Poll<FlowStop>> {
        let was_muted = self.channel.lock().set_muted(true);
        let mut slices = 0;
        let stop = poll_fn(|cx| {
            let stop = self.poll(state, cx);
            slices += 1;
            if stop.is_pending() && slices < MUTED_SLICES { Poll::Pending } else { Poll::Ready(stop) }
        })
        .await;
        let mut shared = self.channel.lock();
        shared.set_muted(was_muted);
        if shared.has_printed() && !was_muted { None } else { Some(stop) }
    }

    /// A flow that returns or traps has diverged if its log has more interactions.
    fn check_exit(&self, state: &State, exit: Exit) -> FlowStop {
        match (state.interactions.get(self.interactions_done), exit) {
            (Some(interaction), Exit::Returned(_)) => {
                diverged(state, *interaction, "the end of the flow".into())
            }
            (Some(interaction), Exit::Trapped(trap)) => {
                diverged(state, *interaction, format!("a trap: {trap}"))
            }
            (_, exit) => FlowStop::Exit(exit),
        }
    }

    /// Gives a request its id and its hash. Stored logs depend on both.
    fn identify(&self, state: &State, request: Request) -> Call {
        let kind = request.kind();
        let name = request.name();
        let id: Arc<str> = frame_id(&name, self.names.get(kind, &name).unwrap_or(0)).into();
        let input: &[u8] = match (&request, request.input()) {
            (_, Some(input)) => input.text().as_bytes(),
            (Request::Abandon(handle), None) => &handle.0.to_be_bytes(),
            (_, None) => &[],
        };
        let mut hash =
            Digest::of(&[kind.name().as_bytes(), id.as_bytes(), request.target().as_bytes(), input]);
        if let Request::Reply(reply) = &request {
            hash = hash.derive("to", &reply.request.to_string());
        }
        if let Some(subject) = &state.start.subject {
            // The salt keeps anybody from guessing a subject's data from the hash.
            hash = subject.salt.derive("request", &hash.to_string());
        }
        Call { request, id, hash }
    }

    /// Replies to `pending` from the state's next interaction. An error says why the state has no reply.
    fn answer(&mut self, state: &State, pending: &PendingSyscall) -> Result<(), Box<FlowStop>> {
        let next_interaction = state.interactions.get(self.interactions_done).copied();
        let mut shared = self.channel.lock();
        let reply = match (pending, next_interaction) {
            (PendingSyscall::Call(call), _) if is_missing_patch(state, call, next_interaction) => {
                Reply { frame: None, outcome: None }
            }
            (PendingSyscall::Call(call), Some(Interaction::Issue(frame_no)))
                if state[frame_no].hash == call.hash =>
            {
                let frame = &state[frame_no];
                self.names.add(frame.kind, &call.request.name());
                shared.restart_random(frame_no);
                let outcome = if matches!(frame.kind, FrameKind::Decision | FrameKind::Reply) {
                    outcome_of(frame)
                } else {
                    None
                };
                Reply { frame: Some(frame_no), outcome }
            }
            (PendingSyscall::Wait(wait), Some(Interaction::HandOver(frame_no)))
                if *wait == Wait::Any || *wait == Wait::Frame(frame_no) =>
            {
                if let Some(time) = state[frame_no].handed_over_at {
                    shared.set_time(time);
                }
                Reply { frame: Some(frame_no), outcome: outcome_of(&state[frame_no]) }
            }
            _ => return Err(Box::new(unanswered(state, pending, next_interaction))),
        };
        if reply.frame.is_some() {
            self.interactions_done += 1;
        }
        // Only a forked or imported log has origins, at whose ends the flow's identity changes.
        if !state.origins.is_empty() {
            let (id, seed) = state.identity(self.interactions_done);
            shared.set_identity(id.clone(), seed);
        }
        if let Reply { frame: Some(frame_no), outcome: Some(Ok(value)) } = &reply {
            shared.note_sensitive(value, &state[*frame_no].sensitive_outcome);
        }
        shared.set_muted(self.interactions_done < self.muted_until);
        shared.reply(reply);
        Ok(())
    }
}

/// True if `call` is a `patched`, and this part of the log was written without that patch.
fn is_missing_patch(state: &State, call: &Call, next_interaction: Option<Interaction>) -> bool {
    if !matches!(call.request, Request::Patched(_)) {
        return false;
    }
    match next_interaction {
        Some(Interaction::Issue(frame_no)) => state[frame_no].hash != call.hash,
        Some(Interaction::HandOver(_)) => true,
        // A flow that has not ended records the patch here.
        None => state.ending.is_some() || state.status.is_terminal(),
    }
}

fn outcome_of(frame: &Frame) -> Option<Outcome> {
    frame.settled.as_ref().map(|settled| settled.outcome.clone())
}

/// Why the run stops at a syscall that does not match `next_interaction`.
fn unanswered(state: &State, pending: &PendingSyscall, next_interaction: Option<Interaction>) -> FlowStop {
    match (pending, next_interaction) {
        (PendingSyscall::Call(call), None) => FlowStop::Call(call.clone()),
        (PendingSyscall::Wait(wait), None) => FlowStop::Wait(*wait),
        (PendingSyscall::Call(call), Some(interaction)) => diverged(state, interaction, call.describe()),
        (PendingSyscall::Wait(wait), Some(interaction)) => {
            diverged(state, interaction, describe_wait(state, *wait))
        }
    }
}

fn diverged(state: &State, expected: Interaction, actual: String) -> FlowStop {
    FlowStop::Diverged(Difference { expected: describe_interaction(state, expected), actual })
}
