//! Ending an execution whose flow has returned.
//!
//! The execution ends only after two kinds of frame have settled: steps that may be changing something, and attached
//! children. The state lists those in `frames_to_settle`.

use loom_journal::{
    Body, Failure, Json, code,
    payload::{Cancellation, Continuation, Ending, Error, Output, Start},
};
use loom_store::{Change, TicketFor};

use super::{Driver, instance::Guest, step_tracker::StepTracker};
use crate::{catalog::subject_of, execution::By};

impl Driver {
    /// Handles the end of the flow's `run`. If the flow returned something unacceptable, the flow fails instead.
    pub(super) fn on_flow_returned(&mut self, ending: Ending) {
        self.guest = Guest::Absent;
        let ending = match self.check_ending(&ending) {
            Ok(()) => ending,
            Err(failure) => Ending::Failed(failure),
        };
        let ending = match &ending {
            Ending::Failed(failure) => self.survive_failed_handler(failure).unwrap_or(ending),
            _ => ending,
        };
        if self.state().frames_to_settle.is_empty() {
            self.end(ending);
        } else {
            self.record_lifecycle(Body::Returned(ending));
        }
    }

    fn check_ending(&self, ending: &Ending) -> Result<(), Failure> {
        let limits = &self.limits;
        let too_large = |why| Failure::permanent(code::LIMIT, why);
        match ending {
            Ending::Completed(output) => limits.check_value("the flow's output", output).map_err(too_large),
            Ending::Continued(input) => {
                limits.check_value("the successor's input", input).map_err(too_large)?;
                let surfaces_bytes = Json::of(&self.state().surfaces).text().len() as u64;
                limits.check_bytes("the content of the surfaces", surfaces_bytes).map_err(too_large)?;
                self.check_successor_subject(input)
            }
            Ending::Failed(failure) if failure.code == code::TRAP => Ok(()),
            Ending::Failed(failure) => limits.check_failure("the flow's failure", failure).map_err(too_large),
        }
    }

    /// Checks that a successor's input names this execution's subject. The successor has this execution's key, so
    /// another subject's data in it would survive that subject's erasure.
    fn check_successor_subject(&self, input: &Json) -> Result<(), Failure> {
        let state = self.state();
        let has_own_entry = state.start.entry.as_ref() == Some(&state.flow);
        if has_own_entry
            && let Some(flow) = self.catalog.governing_flow(&state.start)
            && let Some(subject) = &state.start.subject
            && let Err(why) = subject_of(&self.limits, flow, input, Some(&subject.name))
        {
            return Err(Failure::permanent(
                code::INVALID,
                format!("a successor keeps its subject, and {why}"),
            ));
        }
        Ok(())
    }

    /// Ends the execution if its flow has returned and no frame has yet to settle. Returns true if it did.
    pub(super) fn end_if_nothing_is_owed(&mut self) -> bool {
        let state = self.state();
        match &state.ending {
            Some(ending) if state.frames_to_settle.is_empty() => {
                self.end(ending.clone());
                true
            }
            _ => false,
        }
    }

    fn end(&mut self, ending: Ending) {
        if let Some(cancel) = &self.state().cancel {
            let reason = cancel.request.reason.clone();
            let cancellation = Cancellation { reason, forced: false, returned: Some(ending) };
            return self.terminate(Body::Cancelled(cancellation), None);
        }
        match ending {
            Ending::Completed(output) => self.terminate(Body::Completed(Output { output }), None),
            Ending::Failed(error) => self.terminate(Body::Failed(Error { error }), None),
            Ending::Continued(input) => self.continue_as_new(input),
        }
    }

    /// Ends the execution, and creates its successor in the same commit.
    fn continue_as_new(&mut self, input: Json) {
        let state = self.state();
        let successor = state.id.successor();
        let flow = state.flow.clone();
        let code_fingerprint = self.catalog.next_module(state);
        let start = Start {
            input,
            seed: state.start.seed.derive("successor", &successor.0),
            surfaces: if state.surfaces.is_empty() { None } else { Some(state.surfaces.clone()) },
            sensitive: self.catalog.next_marks(&state.start, &code_fingerprint),
            project: self.catalog.next_membership(&state.start),
            code_fingerprint,
            earlier_gates: Some(state.gates_so_far()),
            needs_admission: None,
            not_before: None,
            attributes: Some(state.attributes.clone()).filter(|attributes| !attributes.is_empty()),
            ..state.start.clone()
        };
        self.record_lifecycle(Body::Continued(Continuation { successor: successor.clone() }));
        self.fail_unanswered_calls();
        self.schedule_pruning();
        // The ticket of the admission passes to the successor.
        for purpose in self.tickets.purposes().into_iter().filter(|purpose| *purpose != TicketFor::Start) {
            self.leave_queue(purpose, None);
        }
        let (row, mut execution) = self.build_child(successor, flow, start);
        execution.ticket = self.tickets.get(TicketFor::Start);
        self.log.add_child(Change::Continue, row, execution);
    }

    /// Ends the execution and its chain with the event `body`. This drops its remaining attempts and tells
    /// its parent.
    pub(super) fn terminate(&mut self, body: Body, by: By) {
        self.steps = StepTracker::default();
        for purpose in self.tickets.purposes() {
            self.leave_queue(purpose, None);
        }
        self.record_lifecycle_by(body, by);
        self.report_to_parent();
        self.fail_unanswered_calls();
    }
}
