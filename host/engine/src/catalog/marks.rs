//! Which fields of an event are sensitive. That is journaled with it, as schemas change.

use std::collections::BTreeSet;

use loom_journal::{
    Body, Fingerprint, Meta, State,
    payload::{Sensitive, Start, Verdict},
};
use loom_manifest::Schema;

use super::{Catalog, Flow};
use crate::guest::{LoadedModule, Request, Role};

/// Pointers within a value, as pointers within the payload that has it at `field`.
pub(crate) fn under(field: &str, pointers: &[String]) -> Vec<String> {
    pointers.iter().map(|pointer| format!("/{field}{pointer}")).collect()
}

fn marks(input: Option<&Schema>, output: Option<&Schema>) -> Sensitive {
    let [input, output] =
        [input, output].map(|schema| schema.map(Schema::sensitive).unwrap_or_default().into());
    Sensitive { input, output }
}

impl Flow {
    pub(crate) fn sensitive(&self) -> Option<Sensitive> {
        Some(marks(self.input_schema.as_ref(), self.output_schema.as_ref()))
            .filter(|it| *it != Sensitive::default())
    }

    /// Whether its entry takes its subject from a sensitive field.
    pub(crate) fn marks_its_subject(&self) -> bool {
        let path = self.entry.as_ref().and_then(|(_, spec)| spec.subject.as_deref());
        let covers = |mark: &String, path: &str| {
            let escaped = path.split_terminator('.').map(|key| key.replace('~', "~0").replace('/', "~1"));
            mark.split('/').skip(1).zip(escaped).all(|(step, key)| step == "*" || step == key)
        };
        path.zip(self.input_schema.as_ref())
            .is_some_and(|(path, schema)| schema.sensitive().iter().any(|mark| covers(mark, path)))
    }
}

impl Catalog {
    /// Marks the event `body`, which issues a frame for `request`.
    pub(crate) fn mark_call(
        &self,
        (state, own): (&State, &LoadedModule),
        request: &Request,
        body: &Body,
        meta: &mut Meta,
    ) {
        let Sensitive { input, output } = match request {
            Request::Execute(task) if state.start.entry.is_some() => self
                .project(&state.start)
                .and_then(|project| project.tool(&task.tool))
                .map(|tool| Sensitive {
                    input: tool.guards.input.sensitive.clone(),
                    output: tool.guards.output.sensitive.clone(),
                }),
            Request::Execute(task) => own
                .export(Role::Tool, &task.tool)
                .map(|it| marks(it.input_schema.as_ref(), it.output_schema.as_ref())),
            Request::Spawn(child) => {
                let flow = self.child(state, own, &child.flow).ok();
                flow.as_ref().or(self.flows.get(&child.flow)).and_then(Flow::sensitive)
            }
            Request::Suspend(gate) => Some(marks(None, gate.answer_schema.clone().map(Schema::new).as_ref())),
            _ => None,
        }
        .unwrap_or_default();
        meta.sensitive_outcome = output;
        meta.sensitive = match body {
            Body::StepStarted(_) => under("input", &input),
            _ if input.is_empty() => Vec::new(),
            // These quote the input.
            _ => vec!["/excerpt".into(), "/error/message".into()],
        };
        self.mark_agent_call(&state.start, request, meta);
    }

    /// The marks of a successor of `start` that runs `module`: its own, and any that are new there.
    pub(crate) fn next_marks(&self, start: &Start, module: &Fingerprint) -> Option<Sensitive> {
        let flow = self.flows.values().find(|flow| flow.module == *module && flow.export == start.export);
        let messages = Sensitive { input: self.conversation_marks(start), output: Vec::new() };
        let messages = Some(messages).filter(|marks| !marks.input.is_empty());
        [start.sensitive.clone(), flow.and_then(Flow::sensitive), messages].into_iter().flatten().reduce(
            |old, new| {
                let both = |old: Vec<_>, new| BTreeSet::from_iter([old, new].concat()).into_iter().collect();
                Sensitive { input: both(old.input, new.input), output: both(old.output, new.output) }
            },
        )
    }

    /// Whether a divergence of `state` could quote a sensitive field.
    pub fn could_quote(&self, state: &State) -> bool {
        let mut tools = self.projects.iter().flat_map(|project| project.tools());
        state.is_sensitive
            || tools.any(|tool| !tool.guards.input.sensitive.is_empty())
            || self.flows.values().any(|flow| flow.sensitive().is_some())
    }
}

/// Marks an event that carries the outcome of a frame, or of the flow.
pub(crate) fn mark_outcome(state: &State, body: &Body, meta: &mut Meta) {
    let frame = meta.frame.and_then(|no| state.frame(no)).map_or(&[][..], |frame| &frame.sensitive_outcome);
    let ending = |field: &str, it: &Sensitive| {
        [under(&format!("{field}completed"), &it.output), under(&format!("{field}continued"), &it.input)]
            .concat()
    };
    meta.sensitive.extend(match (body, &state.start.sensitive) {
        (Body::StepCompleted(_) | Body::EffectResolved(Verdict::Output(_)) | Body::ChildDone(_), _) => {
            under("output", frame)
        }
        (Body::Resumed(_), _) => under("payload", frame),
        (Body::Completed(_), Some(own)) => under("output", &own.output),
        (Body::Returned(_), Some(own)) => ending("", own),
        (Body::Cancelled(_), Some(own)) => ending("returned/", own),
        _ => Vec::new(),
    });
}
