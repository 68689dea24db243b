//! The steps that are waiting for an attempt or making one. All of this is in memory, and none of it is in the log.
//!
//! A step waits in a *queue* until the node has room for it. If its attempt has effects or a ticket, it is then
//! *recorded* until its event is on disk. Finally the attempt is *launched*.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem::take,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use loom_journal::{FrameNo, Millis, Sequence, Usage, payload::Retry};
use tokio::runtime::Handle;
use tokio::task::{self, AbortHandle, JoinSet};

use crate::{
    attempt::{Report, ToolCall},
    tools::{AdmittedTool, Denial},
};

/// What a waiting driver learns of its steps.
pub(super) enum StepEvent {
    Admitted(Admission),
    Finished(FinishedAttempt, LaunchedAttempt),
}

/// The answer to a queue's request to run its tool. It is for the first step in that queue.
pub(super) struct Admission {
    pub(super) tool: Arc<str>,
    pub(super) result: Result<AdmittedTool, Denial>,
}

/// An attempt that is recorded, and may be launched once that record is on disk.
pub(super) struct RecordedAttempt {
    /// The event that records the attempt.
    pub(super) sequence: Sequence,
    pub(super) frame: FrameNo,
    pub(super) admitted: AdmittedTool,
}

pub(super) struct LaunchedAttempt {
    /// This is `None` if the attempt finished at its first poll, and so needed no task.
    pub(super) task: Option<AbortHandle>,
    pub(super) call: Arc<ToolCall>,
    pub(super) started_at: Millis,
}

impl LaunchedAttempt {
    /// What the attempt has used, counting its time up to `until`.
    pub(super) fn usage(&self, until: Millis) -> Usage {
        let mut usage = self.call.record().usage;
        usage += Usage { ms: until.saturating_sub(self.started_at), ..Usage::default() };
        usage
    }

    fn abort(&self) {
        if let Some(task) = &self.task {
            task.abort();
        }
    }
}

/// What a launched attempt returns.
pub(super) struct FinishedAttempt {
    pub(super) frame: FrameNo,
    /// The retry policy that was in force when the attempt was launched.
    pub(super) retry: Retry,
    pub(super) report: Report,
    pub(super) ended_at: Millis,
}

/// A step's current attempt.
pub(super) enum ActiveAttempt {
    Recorded,
    Launched(LaunchedAttempt),
}

#[derive(Default)]
pub(super) struct StepTracker {
    /// The steps that the driver must look at again.
    changed: BTreeSet<FrameNo>,
    /// The steps whose next attempt waits for a pause to be lifted.
    paused: BTreeSet<FrameNo>,
    /// The steps that wait for admission, by tool. No queue is empty.
    queues: BTreeMap<Arc<str>, BTreeSet<FrameNo>>,
    /// One request for each queue. A queue asks for one slot at a time, so that a wide fan-out does not make
    /// other executions wait behind all its steps.
    admissions: FuturesUnordered<BoxFuture<'static, Admission>>,
    /// These are in the order of their events.
    recorded: VecDeque<RecordedAttempt>,
    active: BTreeMap<FrameNo, ActiveAttempt>,
    tasks: JoinSet<FinishedAttempt>,
    /// The attempts that finished at their first poll, until [`poll`](Self::poll) reports them.
    finished_without_task: Vec<FinishedAttempt>,
}

impl StepTracker {
    /// True if any attempt is recorded or launched.
    pub(super) fn has_attempts(&self) -> bool {
        !self.active.is_empty()
    }

    /// True if no step has an attempt or waits for admission.
    pub(super) fn is_idle(&self) -> bool {
        self.active.is_empty() && self.admissions.is_empty()
    }

    /// True if a step waits for the node to have room for its attempt.
    pub(super) fn waits_for_room(&self) -> bool {
        !self.admissions.is_empty()
    }

    pub(super) fn mark_changed(&mut self, frame_no: FrameNo) {
        self.changed.insert(frame_no);
    }

    pub(super) fn pop_changed(&mut self) -> Option<FrameNo> {
        self.changed.pop_first()
    }

    pub(super) fn mark_paused(&mut self, frame_no: FrameNo) {
        self.paused.insert(frame_no);
    }

    pub(super) fn unmark_paused(&mut self, frame_no: FrameNo) {
        self.paused.remove(&frame_no);
    }

    pub(super) fn first_paused(&self) -> Option<FrameNo> {
        self.paused.first().copied()
    }

    pub(super) fn has_queue(&self, tool: &str) -> bool {
        self.queues.contains_key(tool)
    }

    pub(super) fn add_admission_request(&mut self, request: BoxFuture<'static, Admission>) {
        self.admissions.push(request);
    }

    pub(super) fn enqueue(&mut self, tool: Arc<str>, frame_no: FrameNo) {
        self.queues.entry(tool).or_default().insert(frame_no);
    }

    /// Takes the first step from the queue of `tool`.
    pub(super) fn dequeue(&mut self, tool: &str) -> Option<FrameNo> {
        let queue = self.queues.get_mut(tool)?;
        let first = queue.pop_first();
        if queue.is_empty() {
            self.queues.remove(tool);
        }
        first
    }

    /// Removes the step `frame_no` from the queue of `tool`, if it is there.
    pub(super) fn stop_waiting(&mut self, tool: &str, frame_no: FrameNo) {
        let Some(queue) = self.queues.get_mut(tool) else { return };
        // The request of an empty queue must not keep the execution from being suspended. The requests can only be
        // dropped all together, so the other queues then ask again.
        if queue.remove(&frame_no) && queue.is_empty() {
            self.requeue_all();
        }
    }

    /// Drops every queue and its request, and marks every waiting step as changed. Each then starts its wait again,
    /// under the current deployment.
    pub(super) fn requeue_all(&mut self) {
        self.admissions.clear();
        self.changed.extend(take(&mut self.queues).into_values().flatten());
        self.changed.extend(&self.paused);
    }

    pub(super) fn active_attempt(&self, frame_no: FrameNo) -> Option<&ActiveAttempt> {
        self.active.get(&frame_no)
    }

    pub(super) fn add_recorded(&mut self, attempt: RecordedAttempt) {
        self.active.insert(attempt.frame, ActiveAttempt::Recorded);
        self.recorded.push_back(attempt);
    }

    /// Takes the oldest recorded attempt.
    pub(super) fn pop_recorded(&mut self) -> Option<RecordedAttempt> {
        let attempt = self.recorded.pop_front()?;
        self.active.remove(&attempt.frame);
        Some(attempt)
    }

    /// Takes the oldest recorded attempt, if its event is no later than `durable`.
    pub(super) fn pop_durable(&mut self, durable: Sequence) -> Option<RecordedAttempt> {
        if self.recorded.front()?.sequence <= durable { self.pop_recorded() } else { None }
    }

    /// Gives up the recorded attempts and records nothing, as a crash would.
    pub(super) fn drop_recorded(&mut self) {
        while self.pop_recorded().is_some() {}
    }

    pub(super) fn spawn(
        &mut self,
        attempt: impl Future<Output = FinishedAttempt> + Send + 'static,
        threads: &Handle,
    ) -> AbortHandle {
        self.tasks.spawn_on(attempt, threads)
    }

    pub(super) fn add_finished(&mut self, attempt: FinishedAttempt) {
        self.finished_without_task.push(attempt);
    }

    pub(super) fn add_launched(&mut self, frame_no: FrameNo, attempt: LaunchedAttempt) {
        self.active.insert(frame_no, ActiveAttempt::Launched(attempt));
    }

    /// Forgets the attempt at the step `frame_no`. If the attempt was launched, this aborts and returns it.
    pub(super) fn stop(&mut self, frame_no: FrameNo) -> Option<LaunchedAttempt> {
        self.finished_without_task.retain(|finished| finished.frame != frame_no);
        let ActiveAttempt::Launched(launched) = self.active.remove(&frame_no)? else { return None };
        launched.abort();
        Some(launched)
    }

    /// Stops the work that need not finish before a shutdown: the waits for admission, and the pure attempts.
    pub(super) fn stop_all_without_effects(&mut self) {
        self.requeue_all();
        self.active.retain(|_, attempt| match attempt {
            ActiveAttempt::Launched(launched) if !launched.call.spec.has_effects() => {
                launched.abort();
                false
            }
            _ => true,
        });
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<StepEvent> {
        if let Some(finished) = self.finished_without_task.pop()
            && let Some(launched) = self.stop(finished.frame)
        {
            return Poll::Ready(StepEvent::Finished(finished, launched));
        }
        while let Poll::Ready(Some(joined)) = self.tasks.poll_join_next_with_id(cx) {
            match joined {
                Ok((task, finished)) => {
                    // A task that was stopped may have finished before the abort reached it.
                    if self.current_task(finished.frame) == Some(task)
                        && let Some(launched) = self.stop(finished.frame)
                    {
                        return Poll::Ready(StepEvent::Finished(finished, launched));
                    }
                }
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_aborted) => {}
            }
        }
        match self.admissions.poll_next_unpin(cx) {
            Poll::Ready(Some(admission)) => Poll::Ready(StepEvent::Admitted(admission)),
            _ => Poll::Pending,
        }
    }

    /// The task that runs the current attempt at the step `frame_no`.
    fn current_task(&self, frame_no: FrameNo) -> Option<task::Id> {
        match self.active.get(&frame_no)? {
            ActiveAttempt::Launched(launched) => launched.task.as_ref().map(AbortHandle::id),
            ActiveAttempt::Recorded => None,
        }
    }
}
