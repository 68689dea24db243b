//! Marking the sensitive fields of events.
//!
//! A *mark* is a JSON pointer to a field that a schema declares `x-sensitive`. In a mark, `*` stands for any
//! key or index. Marks are journaled with their event, because a later deployment may change the schema.

use std::collections::BTreeSet;

use loom_journal::{
    Body, Fingerprint, Json, Meta, State,
    payload::{SensitivePointers, Start, Verdict},
    syntax::pointer::overlaps,
};
use loom_manifest::{Schema, ToolKind};

use super::{Catalog, Flow, agent_marks, subject::value_at};
use crate::guest::{LoadedModule, Request, Role, marks_of};

/// Turns pointers into a value into pointers into the payload that has that value at `path`.
pub(crate) fn prefix_pointers(path: &str, pointers: &[String]) -> Vec<String> {
    pointers.iter().map(|pointer| format!("/{path}{pointer}")).collect()
}

impl Flow {
    /// The marks of the flow's input and output, or `None` if neither has any.
    pub fn sensitive(&self) -> Option<SensitivePointers> {
        let mut marks = marks_of_schemas(self.input_schema.as_ref(), self.output_schema.as_ref());
        if let Some(entity) = &self.interface.entity {
            marks.input = prefix_pointers("state", marks_of(entity.state_schema.as_ref()));
        }
        (marks != SensitivePointers::default()).then_some(marks)
    }

    /// True if the flow's entry takes the subject from a sensitive field of the input.
    pub fn has_sensitive_subject(&self) -> bool {
        self.subject_path().is_some_and(|path| self.is_sensitive_at(path))
    }

    /// True if the dotted `path` in the flow's input leads to, or through, a sensitive field.
    pub(crate) fn is_sensitive_at(&self, path: &str) -> bool {
        let Some(schema) = &self.input_schema else { return false };
        schema.sensitive().iter().any(|mark| overlaps(mark, path.split_terminator('.')))
    }
}

impl Catalog {
    /// Adds marks to `meta` for the event `body`, which records a flow's `request`. It also records the marks
    /// of the request's outcome, for [`mark_outcome`] to use later. `own_module` is the module that `state` runs.
    pub(crate) fn mark_call(
        &self,
        (state, own_module): (&State, &LoadedModule),
        request: &Request,
        body: &Body,
        meta: &mut Meta,
    ) {
        let marks = marks_of_request(self, state, own_module, request).unwrap_or_default();
        meta.sensitive = match body {
            Body::StepStarted(_) => prefix_pointers("input", &marks.input),
            Body::HandlerReturned(_) => prefix_pointers("output", &marks.input),
            _ if marks.input.is_empty() => Vec::new(),
            // Other events do not hold the input, but these fields may quote it.
            _ => vec!["/excerpt".into(), "/error/message".into()],
        };
        meta.sensitive_outcome = marks.output;
        agent_marks::mark_copies(self, &state.start, request, meta);
    }

    /// The marks of a successor that runs `module`. It keeps its predecessor's marks, and gains any that are
    /// new in that module.
    pub(crate) fn next_marks(&self, start: &Start, module: &Fingerprint) -> Option<SensitivePointers> {
        let flow = self.flows.values().find(|flow| flow.module == *module && flow.export == start.export);
        let of_module = flow.and_then(Flow::sensitive);
        let input = agent_marks::conversation_marks(self, start);
        let of_conversation = (!input.is_empty()).then_some(SensitivePointers { input, output: Vec::new() });
        [start.sensitive.clone(), of_module, of_conversation].into_iter().flatten().reduce(union)
    }

    /// True if the report of a divergence in `state` might quote a sensitive field.
    pub fn divergence_may_be_sensitive(&self, state: &State) -> bool {
        let mut tools = self.projects.iter().flat_map(|project| project.tools());
        state.is_sensitive
            || tools.any(|tool| !tool.guards.input.sensitive.is_empty())
            || self.flows.values().any(|flow| flow.sensitive().is_some())
    }
}

/// Adds marks to `meta` if the event `body` carries the outcome of a frame or of the flow.
pub(crate) fn mark_outcome(state: &State, body: &Body, meta: &mut Meta) {
    let frame_marks: &[String] = match meta.frame.and_then(|no| state.frame(no)) {
        Some(frame) => &frame.sensitive_outcome,
        None => &[],
    };
    meta.sensitive.extend(match (body, &state.start.sensitive) {
        (Body::StepCompleted(_) | Body::EffectResolved(Verdict::Output(_)) | Body::ChildDone(_), _) => {
            prefix_pointers("output", frame_marks)
        }
        (Body::Resumed(_) | Body::MessageConsumed(_), _) => prefix_pointers("payload", frame_marks),
        // An entity's input has its state under the same key as this event does.
        (Body::HandlerReturned(end), Some(flow_marks)) if end.state.is_some() => flow_marks.input.clone(),
        (Body::Completed(_), Some(flow_marks)) => prefix_pointers("output", &flow_marks.output),
        (Body::Returned(_), Some(flow_marks)) => marks_of_ending("", flow_marks),
        (Body::Cancelled(_), Some(flow_marks)) => marks_of_ending("returned/", flow_marks),
        _ => Vec::new(),
    });
}

/// The marks within a flow's ending, which holds either the flow's output or its successor's input.
fn marks_of_ending(prefix: &str, flow_marks: &SensitivePointers) -> Vec<String> {
    let mut marks = prefix_pointers(&format!("{prefix}completed"), &flow_marks.output);
    marks.extend(prefix_pointers(&format!("{prefix}continued"), &flow_marks.input));
    marks
}

/// The marks of what `request` sends and of what it gets back.
fn marks_of_request(
    catalog: &Catalog,
    state: &State,
    own_module: &LoadedModule,
    request: &Request,
) -> Option<SensitivePointers> {
    let own_interface = || Some(&own_module.export(Role::Flow, &state.start.export)?.interface);
    match request {
        Request::Execute(task) if state.start.entry.is_some() => {
            let tool = catalog.project(&state.start)?.tool(&task.tool)?;
            let guards = &tool.guards;
            let own = SensitivePointers {
                input: guards.input.sensitive.clone(),
                output: guards.output.sensitive.clone(),
            };
            Some(marks_of_recipients(catalog, &tool.spec.kind, &task.input).into_iter().fold(own, union))
        }
        Request::Receive(topic) => Some(marks_of_schemas(None, own_interface()?.topics.get(topic))),
        Request::Reply(reply) => {
            let signature = own_interface()?.requests.get(&*state.requests.get(&reply.request)?.name)?;
            Some(marks_of_schemas(signature.output_schema.as_ref(), None))
        }
        Request::Execute(task) => {
            let export = own_module.export(Role::Tool, &task.tool)?;
            Some(marks_of_schemas(export.input_schema.as_ref(), export.output_schema.as_ref()))
        }
        Request::Spawn(child) => match catalog.child(state, own_module, &child.flow) {
            Ok(flow) => flow.sensitive(),
            // A refused spawn is journaled too, so its input needs the marks of the flow that it names.
            Err(_) => catalog.flows.get(&child.flow)?.sensitive(),
        },
        Request::Suspend(gate) => {
            let answer_schema = gate.answer_schema.clone().map(Schema::new);
            Some(marks_of_schemas(None, answer_schema.as_ref()))
        }
        _ => None,
    }
}

/// The marks that a call, a message or a published event gets from every flow that it may be for.
fn marks_of_recipients(catalog: &Catalog, kind: &ToolKind, input: &Json) -> Vec<SensitivePointers> {
    let field = match kind {
        ToolKind::Call => "name",
        ToolKind::Send => "topic",
        ToolKind::Publish => "type",
        _ => return Vec::new(),
    };
    let name = value_at(input, field).and_then(|name| serde_json::from_str::<String>(name.get()).ok());
    let name = name.unwrap_or_default();
    let interfaces = catalog.flows.values().map(|flow| &flow.interface);
    let mut marks: Vec<_> = match kind {
        ToolKind::Call => {
            let signatures = interfaces.filter_map(|interface| interface.signature(&name));
            signatures
                .map(|it| marks_of_schemas(it.input_schema.as_ref(), it.output_schema.as_ref()))
                .collect()
        }
        ToolKind::Send => interfaces.map(|it| marks_of_schemas(it.topics.get(&name), None)).collect(),
        _ => catalog
            .subscribers(&name)
            .map(|(_, it)| marks_of_schemas(it.input_schema.as_ref(), None))
            .collect(),
    };
    for marks in &mut marks {
        marks.input = prefix_pointers("payload", &marks.input);
    }
    marks
}

fn marks_of_schemas(input: Option<&Schema>, output: Option<&Schema>) -> SensitivePointers {
    SensitivePointers { input: marks_of(input).to_vec(), output: marks_of(output).to_vec() }
}

fn union(a: SensitivePointers, b: SensitivePointers) -> SensitivePointers {
    fn sorted_union(a: Vec<String>, b: Vec<String>) -> Vec<String> {
        let marks: BTreeSet<_> = a.into_iter().chain(b).collect();
        marks.into_iter().collect()
    }
    SensitivePointers { input: sorted_union(a.input, b.input), output: sorted_union(a.output, b.output) }
}
