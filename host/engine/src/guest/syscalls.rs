//! The channel through which a flow makes syscalls. A flow has no other way to reach the host.
//!
//! A flow is a coroutine that its driver polls. A syscall puts its request in the channel and returns `Pending`.
//! The driver then puts the reply in the channel and polls again. No other thread or task is involved.

use std::{future::poll_fn, sync::Arc, task::Poll};

use loom_journal::{Digest, ExecutionId, FrameNo, Json, Millis, Outcome, State, payload::Wait};
use parking_lot::{Mutex, MutexGuard};

use super::{HandlerReply, Request};

/// Everything that a running flow can observe or do.
#[derive(Clone)]
pub struct SyscallChannel(Arc<Mutex<SyscallState>>);

pub(crate) enum Syscall {
    /// Makes a call, which creates a frame.
    Issue(Request),
    /// Waits for the outcome of an earlier call.
    Wait(Wait),
}

/// The engine's reply to a [`Syscall`].
pub(crate) struct Reply {
    /// The frame that the call created, or that the wait closed. Only `patched` may have none.
    pub(crate) frame: Option<FrameNo>,
    /// That frame's outcome, if the syscall was a wait, `decide` or `reply`.
    pub(crate) outcome: Option<Outcome>,
}

/// What a flow and its driver share. The flow uses the methods of [`SyscallChannel`], and the driver uses the
/// methods of this type.
pub(crate) struct SyscallState {
    identity: Identity,
    /// The syscall that the flow has made, until the driver takes it.
    syscall: Option<Syscall>,
    /// The driver's reply, until the flow takes it.
    reply: Option<Reply>,
    /// The flow's virtual clock.
    now: Millis,
    /// True if what the flow prints must not be shown.
    is_muted: bool,
    has_printed: bool,
    /// How many bytes of memory the instance holds.
    memory: u64,
    random: RandomPosition,
    /// The values with sensitive fields that the flow has been given since it last printed.
    sensitive: Vec<SensitiveValue>,
}

/// The execution that the flow runs as. While a fork replays its copied events, that is the original execution.
struct Identity {
    id: ExecutionId,
    seed: Digest,
}

/// How far the flow has read in its random streams.
#[derive(Default)]
struct RandomPosition {
    /// How many frames the flow has created.
    frames: u32,
    /// How many bytes each stream has given since the last of those frames.
    drawn: [u64; 3],
}

/// A value, and JSON pointers to its sensitive fields.
struct SensitiveValue {
    value: Json,
    pointers: Vec<String>,
}

impl SyscallState {
    pub(crate) fn take_syscall(&mut self) -> Option<Syscall> {
        self.syscall.take()
    }

    pub(crate) fn reply(&mut self, reply: Reply) {
        self.reply = Some(reply);
    }

    pub(crate) fn set_identity(&mut self, id: ExecutionId, seed: Digest) {
        self.identity = Identity { id, seed };
    }

    pub(crate) fn set_time(&mut self, now: Millis) {
        self.now = now;
    }

    /// Restarts the random streams, because the flow has just created `frame`.
    pub(crate) fn restart_random(&mut self, frame: FrameNo) {
        self.random = RandomPosition { frames: frame.0 + 1, drawn: [0; 3] };
    }

    /// Notes that the flow is given `value`, whose fields at `pointers` are sensitive.
    pub(crate) fn note_sensitive(&mut self, value: &Json, pointers: &[String]) {
        if !pointers.is_empty() {
            self.sensitive.push(SensitiveValue { value: value.clone(), pointers: pointers.into() });
        }
    }

    /// Sets whether what the flow prints is hidden. Returns the previous setting.
    pub(crate) fn set_muted(&mut self, is_muted: bool) -> bool {
        std::mem::replace(&mut self.is_muted, is_muted)
    }

    /// True if the flow has printed anything, even while it was muted.
    pub(crate) fn has_printed(&self) -> bool {
        self.has_printed
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory
    }
}

impl SyscallChannel {
    /// A channel for a flow that runs from the start of the log of `state`.
    pub(crate) fn new(state: &State) -> Self {
        let (id, seed) = state.identity(0);
        let channel = Self::without_log(id.clone(), seed, state.started_at);
        if let Some(sensitive) = &state.start.sensitive {
            channel.lock().note_sensitive(&state.start.input, &sensitive.input);
        }
        channel
    }

    /// A channel for a guest that has the id `id`, random numbers from `seed`, and a clock that stands at `now`.
    pub(crate) fn without_log(id: ExecutionId, seed: Digest, now: Millis) -> Self {
        Self(Arc::new(Mutex::new(SyscallState {
            identity: Identity { id, seed },
            syscall: None,
            reply: None,
            now,
            is_muted: false,
            has_printed: false,
            memory: 0,
            random: RandomPosition::default(),
            sensitive: Vec::new(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, SyscallState> {
        self.0.lock()
    }

    /// Makes a syscall and waits for the reply. It needs no waker, because the driver polls the flow after
    /// it replies.
    async fn send(&self, syscall: Syscall) -> Reply {
        self.lock().syscall = Some(syscall);
        poll_fn(|_| self.lock().reply.take().map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Makes a call without waiting for its outcome, and returns its handle.
    pub async fn issue(&self, request: Request) -> FrameNo {
        self.send(Syscall::Issue(request)).await.frame.expect("every call but `patched` creates a frame")
    }

    /// Makes a call and waits for its outcome.
    pub async fn call(&self, request: Request) -> Outcome {
        let handle = self.issue(request).await;
        let (_, outcome) = self.wait(Wait::Frame(handle)).await;
        outcome
    }

    /// The syscall `next`. It waits for any open handle, and returns that handle and its outcome.
    pub async fn next(&self) -> (FrameNo, Outcome) {
        self.wait(Wait::Any).await
    }

    async fn wait(&self, wait: Wait) -> (FrameNo, Outcome) {
        let Reply { frame, outcome } = self.send(Syscall::Wait(wait)).await;
        frame.zip(outcome).expect("the reply to a wait has a frame and an outcome")
    }

    /// The syscall `decide`. It returns the choice that the log holds.
    pub async fn decide(&self, id: String, choice: Json, details: Option<Json>) -> Json {
        let reply = self.send(Syscall::Issue(Request::Decide(id, choice, details))).await;
        reply.outcome.and_then(Result::ok).expect("a decision's frame holds its choice")
    }

    /// The syscall `reply`. It fails if the host has given the caller that failure instead.
    pub async fn reply(&self, reply: HandlerReply) -> Outcome {
        self.send(Syscall::Issue(Request::Reply(reply))).await.outcome.expect("a reply's frame is settled")
    }

    /// The syscall `patched`. It returns false if this part of the log was written without the patch.
    pub async fn patched(&self, id: String) -> bool {
        self.send(Syscall::Issue(Request::Patched(id))).await.frame.is_some()
    }

    /// The syscall `execution-id`.
    pub fn execution_id(&self) -> ExecutionId {
        self.lock().identity.id.clone()
    }

    /// Reads the flow's virtual clock.
    pub fn now(&self) -> Millis {
        self.lock().now
    }

    /// Fills `bytes` from one of three independent random streams.
    ///
    /// Each stream restarts at every frame. So if changed code draws extra bytes, that changes nothing after the
    /// next call. Pinned modules depend on these exact bytes.
    pub fn random(&self, stream: usize, bytes: &mut [u8]) {
        let SyscallState { identity, random, .. } = &mut *self.lock();
        let mut hasher = blake3::Hasher::new_derive_key("loom 1 flow random");
        hasher.update(&identity.seed.0.to_be_bytes());
        hasher.update(&random.frames.to_be_bytes());
        hasher.update(&[stream as u8]);
        let mut reader = hasher.finalize_xof();
        reader.set_position(random.drawn[stream]);
        reader.fill(bytes);
        random.drawn[stream] += bytes.len() as u64;
    }

    /// Notes that the flow prints something. Returns false if the text must not be shown, which is usually because
    /// an earlier run has shown it.
    pub fn note_print(&self) -> bool {
        let mut shared = self.lock();
        shared.has_printed = true;
        !shared.is_muted
    }

    /// The values of the sensitive fields that the flow has been given since the last call of this method.
    pub fn take_sensitive_texts(&self) -> Vec<String> {
        let values = std::mem::take(&mut self.lock().sensitive);
        values.iter().flat_map(|sensitive| sensitive.value.masked_texts(&sensitive.pointers)).collect()
    }

    /// Tells the engine how much memory the instance holds, which is the cost of keeping it parked.
    pub fn report_memory(&self, bytes: u64) {
        self.lock().memory = bytes;
    }
}
