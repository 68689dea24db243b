//! A running flow, checked turn by turn against the state.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{Digest, Frame, Kind, State, Turn, Work, payload::Wait};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use crate::guest::{Allowance, Exit, LoadedModule, Reply, Request, Syscall, SyscallChannel};

/// How many time slices a start may wait for its guest.
const SLICES: u32 = 5;

/// The first point at which code departs from a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Difference {
    /// What the log holds.
    pub expected: String,
    /// What the code did.
    pub actual: String,
}

/// A request, numbered and hashed.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) request: Request,
    pub(crate) id: Arc<str>,
    pub(crate) hash: Digest,
}

/// Why a session needs its driver.
pub(crate) enum FlowStop {
    /// A call that the log does not hold yet. Journal it, and poll again.
    Call(Call),
    /// A wait that the log has no hand-over for yet. Journal one, and poll again.
    Wait(Wait),
    Exit(Exit),
    Diverged(Difference),
}

enum Pending {
    Call(Call),
    Wait(Wait),
}

pub(crate) struct FlowRun {
    guest: BoxFuture<'static, Exit>,
    port: SyscallChannel,
    pending: Option<Pending>,
    /// How many of the state's turns the guest has been through.
    turn: usize,
    /// What the guest prints before this turn has been shown already.
    unheard_from: usize,
    uses: HashMap<Kind, HashMap<String, u32>>,
    pub(crate) module: Arc<LoadedModule>,
    /// Declared after `guest`, so that the instance is gone before its room is given away.
    _slot: OwnedSemaphorePermit,
}

impl FlowRun {
    pub(crate) fn new(
        state: &State,
        module: Arc<LoadedModule>,
        allowance: Allowance,
        slot: OwnedSemaphorePermit,
        unheard_from: usize,
    ) -> Self {
        let port = SyscallChannel::new(state);
        // What a subject's flow prints could never be erased from a log file.
        let unheard_from = if state.start.subject.is_some() { usize::MAX } else { unheard_from };
        port.desk().replaying = unheard_from > 0;
        let guest =
            module.code.run(state.start.export.clone(), state.start.input.clone(), allowance, port.clone());
        Self { guest, port, pending: None, turn: 0, unheard_from, uses: HashMap::new(), module, _slot: slot }
    }

    /// The `unheard_from` of the session that takes this one's place.
    pub(crate) fn heard(&self) -> usize {
        self.unheard_from.max(self.turn + usize::from(self.pending.is_some()))
    }

    /// Whether the guest has been through every turn of `state`.
    pub(crate) fn has_caught_up(&self, state: &State) -> bool {
        self.turn == state.turns.len()
    }

    pub(crate) fn memory(&self) -> u64 {
        self.port.desk().memory
    }

    /// Runs the guest for as long as `state` has the answers.
    pub(crate) fn poll(&mut self, state: &State, cx: &mut Context<'_>) -> Poll<FlowStop> {
        loop {
            if let Some(pending) = self.pending.take()
                && let Err(stop) = self.answer(state, &pending)
            {
                self.pending = Some(pending);
                return Poll::Ready(*stop);
            }
            if let Poll::Ready(exit) = self.guest.as_mut().poll(cx) {
                return Poll::Ready(match (state.turns.get(self.turn), exit) {
                    (Some(turn), Exit::Returned(_)) => diverged(state, *turn, "the end of the flow".into()),
                    (Some(turn), Exit::Trapped(trap)) => diverged(state, *turn, format!("a trap: {trap}")),
                    (_, exit) => FlowStop::Exit(exit),
                });
            }
            let Some(syscall) = self.port.desk().syscall.take() else { return Poll::Pending };
            self.pending = Some(match syscall {
                Syscall::Issue(request) => Pending::Call(self.identify(state, request)),
                Syscall::Wait(wait) => Pending::Wait(wait),
            });
        }
    }

    /// Runs a new guest to its first stop, or for a few time slices, and shows nothing. None if it had
    /// something to show.
    pub(crate) async fn run_unheard(&mut self, state: &State) -> Option<Poll<FlowStop>> {
        let (was_muted, mut slices) = (std::mem::replace(&mut self.port.desk().replaying, true), 1..SLICES);
        let stop = poll_fn(|cx| match self.poll(state, cx) {
            Poll::Pending if slices.next().is_some() => Poll::Pending,
            stop => Poll::Ready(stop),
        })
        .await;
        let mut desk = self.port.desk();
        desk.replaying = was_muted;
        (was_muted || !desk.has_printed).then_some(stop)
    }

    fn identify(&self, state: &State, request: Request) -> Call {
        let (kind, name) = (request.kind(), request.name());
        let id: Arc<str> = match self.uses.get(&kind).and_then(|uses| uses.get(&*name)) {
            Some(earlier) => format!("{name}#{earlier}").into(),
            None => name.into(),
        };
        let handle = if let Request::Abandon(handle) = request { &handle.0.to_be_bytes()[..] } else { &[] };
        let input = request.input().map_or(handle, |input| input.text().as_bytes());
        let hash = Digest::of(&[kind.name().as_bytes(), id.as_bytes(), request.target().as_bytes(), input]);
        let hash = state
            .start
            .subject
            .as_ref()
            .map_or(hash, |subject| subject.salt.derive("request", &hash.to_string()));
        Call { request, id, hash }
    }

    /// Leaves the log's answer to `pending` at the port, or says why there is none.
    fn answer(&mut self, state: &State, pending: &Pending) -> Result<(), Box<FlowStop>> {
        let outcome = |frame: &Frame| frame.settled.as_ref().map(|settled| settled.outcome.clone());
        let has_ended = state.ending.is_some() || state.status.is_terminal();
        let mut desk = self.port.desk();
        let reply: Reply = match (pending, state.turns.get(self.turn).copied()) {
            // This stretch of history was recorded without the patch.
            (Pending::Call(Call { request: Request::Patched(_), hash, .. }), turn)
                if turn.map_or(
                    has_ended,
                    |turn| !matches!(turn, Turn::Issue(no) if state[no].hash == *hash),
                ) =>
            {
                (None, None)
            }
            (Pending::Call(call), None) => return Err(FlowStop::Call(call.clone()).into()),
            (Pending::Wait(wait), None) => return Err(FlowStop::Wait(*wait).into()),
            (Pending::Call(call), Some(Turn::Issue(no))) if state[no].hash == call.hash => {
                let (uses, name) = (self.uses.entry(state[no].kind).or_default(), call.request.name());
                match uses.get_mut(&*name) {
                    Some(count) => *count += 1,
                    None => drop(uses.insert(name.into(), 1)),
                }
                desk.random = (no.0 + 1, [0; 3]);
                (Some(no), outcome(&state[no]).filter(|_| state[no].kind == Kind::Decision))
            }
            (Pending::Wait(wait), Some(Turn::HandOver(no)))
                if [Wait::Any, Wait::Frame(no)].contains(wait) =>
            {
                desk.now = state[no].handed_over_at.unwrap_or(desk.now);
                (Some(no), outcome(&state[no]))
            }
            (Pending::Call(call), Some(turn)) => return Err(diverged(state, turn, call.to_string()).into()),
            (Pending::Wait(wait), Some(turn)) => {
                return Err(diverged(state, turn, describe_wait(state, *wait)).into());
            }
        };
        self.turn += usize::from(reply.0.is_some());
        if !state.origins.is_empty() {
            let (id, seed) = state.identity(self.turn);
            desk.identity = (id.clone(), seed);
        }
        if let (Some(no), Some(Ok(value))) = &reply {
            desk.note_marks(value, &state[*no].sensitive_outcome);
        }
        desk.replaying = self.turn < self.unheard_from;
        desk.reply = Some(reply);
        Ok(())
    }
}

fn diverged(state: &State, turn: Turn, actual: String) -> FlowStop {
    let expected = match turn {
        Turn::Issue(no) => match &state[no] {
            Frame { work: Work::Abandon(handle), .. } => format!("abandon of handle {handle}"),
            frame => describe_call(frame.kind, &frame.id, &frame.target, &frame.excerpt),
        },
        Turn::HandOver(no) => describe_wait(state, Wait::Frame(no)),
    };
    FlowStop::Diverged(Difference { expected, actual })
}

pub(crate) fn describe_wait(state: &State, wait: Wait) -> String {
    match wait {
        Wait::Any => "a wait for any open handle".into(),
        Wait::Frame(no) => format!("a wait for {} `{}`", state[no].kind, state[no].id),
    }
}

fn describe_call(kind: Kind, id: &str, target: &str, input: &str) -> String {
    let mut text = format!("{kind} `{id}`");
    if matches!(kind, Kind::Step | Kind::Child) {
        text += &format!(" of `{target}`");
    }
    if !input.is_empty() {
        text += &format!(" with {input}");
    }
    text
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.request {
            Request::Abandon(handle) => write!(f, "abandon of handle {handle}"),
            request => {
                f.write_str(&describe_call(request.kind(), &self.id, request.target(), &request.excerpt()))
            }
        }
    }
}
