//! Parents and children: starting a child, cancelling it, and reporting its end to its parent.
//!
//! A child is created in the commit of its parent's `CHILD_STARTED`. After that, the two exchange only notices.

use std::sync::Arc;

use loom_journal::{
    Attributes, Body, ExecutionId, Failure, FrameNo, Status, Work, code,
    payload::{self, ChildEnd, Ending, Parent, Start},
};
use loom_manifest::Priority;
use loom_store::{Change, FirstWait, MailKind, NewExecution, NewTicket};

use super::{
    Driver,
    call_checks::{Rejection, check_child},
    log::Urgency,
};
use crate::{
    catalog::{payers, place_id, subject_of},
    clock::after,
    execution::{
        FreshExecution, Notice,
        flow_run::{Call, FlowStop},
    },
    guest::{Child, Request},
    notify::SpanId,
    storage::attribute_terms,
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
        if flow.is_entity() {
            return Err(Rejection::invalid(format!(
                "`{}` is an entity; call it, instead of spawning it",
                child.flow
            )));
        }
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

        let attributes = match own_spec {
            Some(_) => flow.attributes_of(&child.input).map_err(Rejection::invalid)?,
            None => Attributes::default(),
        };
        let secret = self.context.keys.loaded_queue_key().filter(|_| parent.start.subject.is_some());
        if parent.start.subject.is_some() && secret.is_none() && !attributes.is_empty() {
            return Err(Rejection::Block("the key for a subject's attributes cannot be read".into()));
        }
        let terms = attribute_terms(&attributes, secret);
        let deadline = own_spec.and_then(|spec| spec.deadline);
        let payers: Vec<_> = payers(parent).collect();
        let priority =
            own_spec.and_then(|spec| spec.priority).map(Priority::points).or(parent.start.priority);
        let mut start = Start {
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
            owner_identity: parent.start.owner_identity.clone(),
            traceparent: Some(SpanId::of(parent, "").to_string().into()),
            surfaces: None,
            project: parent.start.project.clone(),
            earlier_gates: None,
            payers: if payers.is_empty() { None } else { Some(payers) },
            deadline: deadline.map(|span| after(self.log.now(), span.0)),
            needs_admission: None,
            not_before: None,
            priority,
            places: if child.detached { None } else { parent.start.places.clone() },
            run: None,
            attributes: Some(attributes).filter(|attributes| !attributes.is_empty()),
            entity: None,
            works_for: Some(self.chains_held_up()).filter(|chains| !child.detached && !chains.is_empty()),
        };
        let ticket = self.queue_child(&id, &child.flow, &mut start)?;
        let flow_name: Arc<str> = child.flow.as_str().into();
        let started = payload::Child {
            execution_id: id.clone(),
            flow: flow_name.clone(),
            excerpt: call.request.excerpt(),
            detached: child.detached,
        };
        self.record_call(call, Body::ChildStarted(started), Urgency::Soon);
        let (mut row, execution) = self.build_child(id, flow_name, start);
        row.attribute_terms = terms;
        if let Some(ticket) = ticket {
            row.first_wait = FirstWait::Queue(ticket);
        }
        self.log.add_child(Change::Spawn, row, execution);
        Ok(())
    }

    /// If the flow is about to spawn a child with keyed limits or hashed attributes, this loads their secret.
    pub(super) async fn prepare_for_child(&mut self, stop: &FlowStop) {
        if let FlowStop::Call(Call { request: Request::Spawn(child), .. }) = stop {
            let project = self.catalog.project(&self.state().start);
            let has_keys = project
                .and_then(|project| self.catalog.flow_queue(project, &child.flow))
                .is_some_and(|queue| queue.has_keys());
            let hashes_attributes = self.state().start.subject.is_some()
                && project
                    .and_then(|it| it.flow(&child.flow)?.spec())
                    .is_some_and(|it| !it.attributes.is_empty());
            // Without the secret, the child's own driver queues the child, and reports what is wrong.
            drop(self.context.keys.queue_key_if(has_keys || hashes_attributes).await);
        }
    }

    /// If the child's flow has limits, makes `start` wait for them, and returns the child's ticket.
    fn queue_child(
        &self,
        id: &ExecutionId,
        flow: &str,
        start: &mut Start,
    ) -> Result<Option<NewTicket>, Rejection> {
        let Some(queue) = self.catalog.start_queue(flow, start) else { return Ok(None) };
        queue.check_keys(&start.input).map_err(Rejection::invalid)?;
        start.needs_admission = Some(true);
        start.deadline = None;
        let secret = self.context.keys.loaded_queue_key();
        if queue.has_keys() && secret.is_none() {
            return Ok(None);
        }
        let ticket = queue.ticket(id, start, &start.input, secret);
        let place = place_id(&ticket.rules.queue, ticket.concurrency_key.unwrap_or_default());
        if ticket.rules.concurrency.is_some() && start.places.iter().flatten().any(|held| *held == place) {
            return Err(Rejection::invalid(format!(
                "the child could deadlock, because it needs a place under the `concurrency` of [flows.{flow}], \
                 and this execution or an ancestor holds a place for the same key until the child has ended; \
                 give the child another key or another flow, or spawn it detached and do not wait for it"
            )));
        }
        Ok(Some(ticket))
    }

    /// Builds a child or a successor, which the commit of the last event is to create.
    pub(super) fn build_child(
        &self,
        id: ExecutionId,
        flow: Arc<str>,
        start: Start,
    ) -> (NewExecution, FreshExecution) {
        let label = self.context.deployments.current().spec(&start).and_then(|spec| spec.label.clone());
        let parties = self.catalog.parties_of(&id, &flow);
        let leaves_unowned =
            self.supervisor.leaves_unowned(parties, label.as_deref(), self.log.pending_children());
        let (mut row, child) =
            FreshExecution::new(id, flow, start, self.state().updated_at, &self.log.writer, label);
        row.is_unowned |= leaves_unowned;
        (row, child)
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
