//! A flow's one door to the host.
//!
//! A flow is a coroutine: a syscall leaves its question here and returns `Pending`, and the driver
//! that polled it leaves the answer and polls again. No thread or task stands between them.

use std::{future::poll_fn, sync::Arc, task::Poll};

use loom_journal::{Digest, ExecutionId, FrameNo, Json, Millis, Outcome, State, payload::Wait};
use parking_lot::{Mutex, MutexGuard};

use super::Request;

/// Everything that a running flow can observe or do.
#[derive(Clone)]
pub struct SyscallChannel(Arc<Mutex<SyscallState>>);

pub(crate) enum Syscall {
    Issue(Request),
    Wait(Wait),
}

/// The frame that a syscall made or closed, if any, and its outcome, if any.
pub(crate) type Reply = (Option<FrameNo>, Option<Outcome>);

pub(crate) struct SyscallState {
    /// The id and the seed in force.
    pub(crate) identity: (ExecutionId, Digest),
    pub(crate) syscall: Option<Syscall>,
    pub(crate) reply: Option<Reply>,
    pub(crate) now: Millis,
    pub(crate) replaying: bool,
    pub(crate) has_printed: bool,
    pub(crate) memory: u64,
    /// How many frames precede the current draws, and how many bytes each stream has given since.
    pub(crate) random: (u32, [u64; 3]),
    /// Values with sensitive fields that the flow has been given since it last printed.
    marked: Vec<Marked>,
}

/// A value, and pointers to its sensitive fields.
struct Marked {
    value: Json,
    pointers: Vec<String>,
}

impl SyscallState {
    /// Notes that the flow is given `value`, whose fields at `pointers` are sensitive.
    pub(crate) fn note_marks(&mut self, value: &Json, pointers: &[String]) {
        if !pointers.is_empty() {
            self.marked.push(Marked { value: value.clone(), pointers: pointers.into() });
        }
    }
}

impl SyscallChannel {
    pub(crate) fn new(state: &State) -> Self {
        let ((id, seed), now) = (state.identity(0), state.started_at);
        let (syscall, reply, replaying, memory, random) = Default::default();
        let mut desk = SyscallState {
            identity: (id.clone(), seed),
            syscall,
            reply,
            now,
            replaying,
            has_printed: false,
            memory,
            random,
            marked: Vec::new(),
        };
        if let Some(marks) = &state.start.sensitive {
            desk.note_marks(&state.start.input, &marks.input);
        }
        Self(Arc::new(Mutex::new(desk)))
    }

    pub(crate) fn desk(&self) -> MutexGuard<'_, SyscallState> {
        self.0.lock()
    }

    async fn ask(&self, syscall: Syscall) -> Reply {
        self.desk().syscall = Some(syscall);
        poll_fn(|_| self.desk().reply.take().map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Makes a call without waiting for its outcome, and returns its handle.
    pub async fn issue(&self, request: Request) -> FrameNo {
        self.ask(Syscall::Issue(request)).await.0.expect("only `patched` may make no frame")
    }

    /// Makes a call and waits for its outcome.
    pub async fn call(&self, request: Request) -> Outcome {
        let handle = self.issue(request).await;
        self.wait(Wait::Frame(handle)).await.1
    }

    /// `next`
    pub async fn next(&self) -> (FrameNo, Outcome) {
        self.wait(Wait::Any).await
    }

    async fn wait(&self, wait: Wait) -> (FrameNo, Outcome) {
        let (handle, outcome) = self.ask(Syscall::Wait(wait)).await;
        handle.zip(outcome).expect("a hand-over has a frame and an outcome")
    }

    /// `decide`
    pub async fn decide(&self, id: String, choice: Json, details: Option<Json>) -> Json {
        let (_, recorded) = self.ask(Syscall::Issue(Request::Decide(id, choice, details))).await;
        recorded.and_then(Result::ok).expect("a decision's frame holds its choice")
    }

    /// `patched`
    pub async fn patched(&self, id: String) -> bool {
        self.ask(Syscall::Issue(Request::Patched(id))).await.0.is_some()
    }

    /// `execution-id`
    pub fn execution_id(&self) -> ExecutionId {
        self.desk().identity.0.clone()
    }

    /// The virtual clock.
    pub fn now(&self) -> Millis {
        self.desk().now
    }

    /// Fills `bytes` from one of three independent streams. Each starts afresh at every frame, so
    /// an extra draw in rebuilt code shifts nothing after the next call. Pinned modules depend on
    /// these exact bytes.
    pub fn random(&self, stream: usize, bytes: &mut [u8]) {
        let SyscallState { identity: (_, seed), random: (frames, drawn), .. } = &mut *self.desk();
        let mut hasher = blake3::Hasher::new_derive_key("loom 1 flow random");
        hasher.update(&seed.0.to_be_bytes()).update(&frames.to_be_bytes()).update(&[stream as u8]);
        let mut reader = hasher.finalize_xof();
        reader.set_position(drawn[stream]);
        reader.fill(bytes);
        drawn[stream] += bytes.len() as u64;
    }

    /// Says that the flow prints something. False if that is not to be shown, mostly because it has been before.
    pub fn note_print(&self) -> bool {
        let mut desk = self.desk();
        desk.has_printed = true;
        !desk.replaying
    }

    /// The values of the sensitive fields that the flow has been given since this was last called.
    pub fn take_sensitive_texts(&self) -> Vec<String> {
        let marked = std::mem::take(&mut self.desk().marked);
        marked.iter().flat_map(|it| it.value.masked_texts(&it.pointers)).collect()
    }

    /// Tells the engine what keeping this instance resident costs.
    pub fn report_memory(&self, bytes: u64) {
        self.desk().memory = bytes;
    }
}
