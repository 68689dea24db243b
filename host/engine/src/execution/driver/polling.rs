//! How a driver sleeps when it has nothing to do, and what wakes it.

use std::{
    future::poll_fn,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use loom_journal::{Millis, Status};

use super::{
    Driver,
    instance::{Guest, InstanceResources},
    log::CommitResult,
    step_tracker::StepEvent,
};
use crate::{
    capacity::{SHORT_LOG, Signals},
    execution::{Parked, WakeUp, flow_run::FlowStop},
};

/// How long a commit that is due may wait for a guest that is still computing. Such a guest is likely to be
/// about to make its next call, which can then share the commit.
const WAIT_FOR_NEXT_CALL: Millis = 50;

/// What ends a driver's wait.
pub(super) enum DriverEvent {
    /// The store has answered the commit in flight.
    CommitEnded(CommitResult),
    /// The node has raised these [`Signals`](crate::capacity::Signals).
    Signalled(u8),
    /// The flow's instance can start, unless its module could not be loaded.
    InstanceReady(Result<InstanceResources, String>),
    FlowStopped(FlowStop),
    Step(StepEvent),
    Alarm,
    /// Nothing else was ready, so the driver has started a commit that was due.
    CommitStarted,
}

/// A sleep that is kept from one wait to the next, for as long as its time stays the same.
pub(super) struct Alarm {
    time: Millis,
    sleep: BoxFuture<'static, ()>,
}

impl Driver {
    /// Sleeps until something happens.
    pub(super) async fn wait(&mut self) -> DriverEvent {
        self.set_alarm();
        let is_idle = self.is_flow_idle();
        if is_idle && self.is_instance_outdated() {
            self.signals.raise(Signals::EVICT);
        }
        let park_id = self.flow_run().filter(|_| is_idle).map(|run| {
            self.context.capacity.residents.park(
                self.signals.clone(),
                run.memory(),
                // An entity is likely to get another request, however few it has had.
                self.state().interactions.len()
                    + if self.state().start.entity.is_some() { SHORT_LOG } else { 0 },
            )
        });
        // A step that waits for room keeps its execution in the node's load, so that no backlog is loaded into memory.
        let parked = (is_idle && !self.steps.waits_for_room()).then(|| Parked {
            parties: self.parties,
            is_under_way: self.state().status != Status::Suspended || !self.steps.is_idle(),
        });
        if let Some(parked) = parked {
            self.tell_node(WakeUp::Parked(parked));
        }
        let event = poll_fn(|cx| self.poll(cx)).await;
        if let Some(parked) = parked {
            self.tell_node(WakeUp::Unparked(parked));
        }
        if let Some(id) = park_id {
            self.context.capacity.residents.unpark(id);
        }
        event
    }

    /// Sets the alarm for the next deadline or the next deferred commit. A draining driver waits for neither.
    fn set_alarm(&mut self) {
        let earliest = [self.next_deadline(), self.log.deferred_until()].into_iter().flatten().min();
        let time = earliest.filter(|_| !self.is_draining());
        if time != self.alarm.as_ref().map(|alarm| alarm.time) {
            let clock = self.context.storage.clock();
            self.alarm = time.map(|time| Alarm { time, sleep: clock.sleep_until(time) });
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<DriverEvent> {
        if let Poll::Ready(result) = self.log.poll_commit(cx) {
            return Poll::Ready(DriverEvent::CommitEnded(result));
        }
        let flags = self.signals.poll(cx);
        if flags != 0 {
            return Poll::Ready(DriverEvent::Signalled(flags));
        }
        // Steps come before the guest, so that an admitted step has begun before the guest can abandon it.
        if let Poll::Ready(event) = self.steps.poll(cx) {
            return Poll::Ready(DriverEvent::Step(event));
        }
        if let Poll::Ready(event) = self.poll_guest(cx) {
            return Poll::Ready(event);
        }
        let delay = if self.is_guest_computing() { WAIT_FOR_NEXT_CALL } else { 0 };
        if self.log.start_commit_if_due(delay) {
            return Poll::Ready(DriverEvent::CommitStarted);
        }
        match &mut self.alarm {
            Some(alarm) => alarm.sleep.as_mut().poll(cx).map(|()| DriverEvent::Alarm),
            None => Poll::Pending,
        }
    }

    fn poll_guest(&mut self, cx: &mut Context<'_>) -> Poll<DriverEvent> {
        match &mut self.guest {
            Guest::Starting(resources) => resources.as_mut().poll(cx).map(DriverEvent::InstanceReady),
            Guest::Live(run) if self.awaiting.is_none() => {
                run.poll(self.log.state(), cx).map(DriverEvent::FlowStopped)
            }
            _ => Poll::Pending,
        }
    }
}
