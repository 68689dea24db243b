//! Parents and children: starting a child, cancelling it, and reporting its end to its parent.
//!
//! A child is created in the commit of its parent's `CHILD_STARTED`. After that, the two exchange only notices.

use std::sync::Arc;

use loom_journal::{
    Body, ExecutionId, Failure, FrameNo, Status, Work, code,
    payload::{self, ChildEnd, Ending, Parent, Start},
};
use loom_store::{Change, MailKind, NewExecution};

use super::{
    Driver,
    call_checks::{Rejection, check_child},
    log::Urgency,
};
use crate::{
    catalog::{payers, subject_of},
    clock::after,
    execution::{FreshExecution, Notice, flow_run::Call},
    guest::Child,
    notify::SpanId,
};

/// The longest id of a child. An entry of a PostgreSQL index holds at most 2,704 bytes.
const MAX_ID_BYTES: usize = 2400;

impl Driver {
    /// Carries out a `spawn`.
    pub(super) fn start_child(&mut self, call: &Call, child: &Child) -> Result<(), Rejection> {
        let parent = self.state();
        let limits = &self.limits;
        check_child(limits, child)?;
        let depth = parent.start.depth + 1;
        if depth > limits.depth {
            return Err(Rejection::too_large(format!(
                "the child would be {depth} deep, over the limit of {} (`limits.depth`)",
                limits.depth
            )));
        }
        let flow = self.catalog.child(parent, self.calling_module(), &child.flow).map_err(Rejection::Fail)?;
        flow.check_input(&child.flow, &child.input).map_err(Rejection::invalid)?;
        // A child with no manifest entry of its own borrows its parent's, but not the subject or the deadline in it.
        let own_spec = match &flow.entry {
            Some(entry) if *entry.name == child.flow => Some(&entry.spec),
            _ => None,
        };
        if own_spec.is_some() {
            let inherited = parent.start.subject.as_ref().map(|subject| &*subject.name);
            let subject = subject_of(limits, &flow, &child.input, inherited).map_err(Rejection::invalid)?;
            // A child's data is sealed with its parent's key. Another subject's data would survive that
            // subject's erasure.
            if subject.as_deref() != inherited {
                return Err(Rejection::invalid(format!(
                    "[flows.{}] has a subject, and a child can have only its parent's",
                    child.flow
                )));
            }
        }
        let id = parent.id.child(&call.id);
        if id.0.len() > MAX_ID_BYTES {
            return Err(Rejection::too_large(format!(
                "the child's whole id would be {} bytes, over the limit of {MAX_ID_BYTES}",
                id.0.len()
            )));
        }

        let deadline = own_spec.and_then(|spec| spec.deadline);
        let payers: Vec<_> = payers(parent).collect();
        let start = Start {
            input: child.input.clone(),
            sensitive: flow.sensitive(),
            subject: parent.start.subject.clone(),
            code_fingerprint: flow.module,
            export: flow.export,
            seed: parent.start.seed.derive("child", &id.0),
            depth,
            entry: flow.entry.map(|entry| entry.name),
            parent: Some(Parent { execution_id: parent.id.clone(), frame: parent.next_frame() }),
            grants: self.catalog.narrow_grants(&parent.start, child.grants.as_deref()),
            owner: parent.start.owner.clone(),
            traceparent: Some(SpanId::of(parent, "").to_string().into()),
            surfaces: None,
            project: parent.start.project.clone(),
            earlier_gates: None,
            payers: if payers.is_empty() { None } else { Some(payers) },
            deadline: deadline.map(|span| after(self.log.now(), span.0)),
        };
        let flow_name: Arc<str> = child.flow.as_str().into();
        let started = payload::Child {
            execution_id: id.clone(),
            flow: flow_name.clone(),
            excerpt: call.request.excerpt(),
            detached: child.detached,
        };
        self.record_call(call, Body::ChildStarted(started), Urgency::Soon);
        self.create_child(Change::Spawn, id, flow_name, start);
        Ok(())
    }

    /// Creates a child or a successor in the commit of the last event. `to_change` says which of the two it is.
    pub(super) fn create_child(
        &mut self,
        to_change: fn(NewExecution) -> Change,
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
    ) {
        let label = self.context.deployments.current().spec(&start).and_then(|spec| spec.label.clone());
        let is_unowned = self.supervisor.leaves_unowned(label.as_deref(), self.log.pending_children());
        let (row, child) =
            FreshExecution::new(id, flow, start, self.state().updated_at, &self.log.writer, label);
        self.log.add_child(to_change, NewExecution { is_unowned, ..row }, child);
    }

    /// Cancels the child of the frame `frame_no`. It does nothing unless the frame has an attached child that has
    /// not ended.
    pub(super) fn cancel_child(&mut self, frame_no: FrameNo, force: bool) {
        let state = self.state();
        if let Work::Child(child) = &state[frame_no].work
            && state[frame_no].must_settle()
        {
            let reason = format!("its parent {} no longer waits for it", state.id);
            let notice = Notice::Cancel { reason, force, by: None };
            let post = notice.post(child.execution_id.clone(), state.updated_at, MailKind::Notice);
            self.log.add_change(Change::SendMail(post));
        }
    }

    /// Tells the parent, if there is one, how this execution has ended.
    pub(super) fn report_to_parent(&mut self) {
        let state = self.state();
        let Some(parent) = &state.start.parent else { return };
        let outcome = match (state.status, &state.ending) {
            (Status::Completed, Some(Ending::Completed(output))) => Ok(output.clone()),
            (Status::Failed, Some(Ending::Failed(failure))) => Err(failure.clone()),
            _ => Err(Failure::permanent(code::CANCELLED, format!("the child {} was cancelled", state.id))),
        };
        let at = state.updated_at;
        let end = match outcome {
            Ok(output) => ChildEnd { at, output: Some(output), error: None },
            Err(failure) => ChildEnd { at, output: None, error: Some(failure.relayed()) },
        };
        let notice = Notice::ChildEnded {
            execution: parent.execution_id.clone(),
            frame: parent.frame,
            status: state.status,
            end,
        };
        let post = notice.post(parent.execution_id.clone(), self.log.now(), MailKind::Notice);
        self.log.add_change(Change::SendMail(post));
    }
}
