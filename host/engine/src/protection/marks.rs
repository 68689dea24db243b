//! Which fields of an event are sensitive. That is journaled with it, as schemas change.

use std::collections::BTreeSet;

use loom_journal::{
    Body, Fingerprint, Meta, State,
    payload::{Sensitive, Start, Verdict},
};
use serde_json::{Map, Value};

use crate::{
    ToolCall,
    catalog::{Catalog, Flow},
    guest::{Request, Role},
    modules::Loaded,
    schema::Schema,
};

/// A schema that is more intricate than this has all of its value masked.
const MAX_NODES: usize = 2000;
const MAX_BYTES: usize = 1 << 20;
const MAX_MARKS: usize = 64;
/// A place with a longer pointer, or with more subschemas above it, is masked with all that it holds.
const MAX_POINTER_BYTES: usize = 1024;
const MAX_DEPTH: usize = 128;

/// A walk over a JSON Schema. Where it cannot tell, it marks too much.
pub(crate) struct Marks<'a> {
    root: &'a Value,
    found: Vec<String>,
    /// The references that are being followed.
    following: Vec<&'a str>,
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// How many bytes of a keyword's value the walk reads, apart from its subschemas.
fn reading_cost(keyword: &str, value: &Value) -> usize {
    match value {
        Value::String(reference) if keyword.starts_with('$') => reference.len(),
        Value::Object(members) if keyword == "properties" => members.keys().map(String::len).sum(),
        _ => 0,
    }
}

impl<'a> Marks<'a> {
    /// Pointers to what `schema` marks, within a value that fits it.
    pub(crate) fn of(schema: &'a Value) -> Vec<String> {
        fn has_mark(value: &Value) -> bool {
            let inside = value
                .as_array()
                .into_iter()
                .flatten()
                .chain(value.as_object().into_iter().flat_map(|it| it.values()));
            value["x-sensitive"] == true || { inside }.any(has_mark)
        }
        let mut marks =
            Self { root: schema, found: Vec::new(), following: Vec::new(), nodes: 0, bytes: 0, depth: 0 };
        if has_mark(schema) {
            marks.visit(schema, "");
        }
        marks.found.sort();
        marks.found.dedup();
        if marks.nodes > MAX_NODES || marks.found.len() > MAX_MARKS {
            vec![String::new()]
        } else {
            marks.found
        }
    }

    fn visit(&mut self, schema: &'a Value, at: &str) {
        self.nodes += 1;
        let Some(keywords) = schema.as_object().filter(|_| self.nodes <= MAX_NODES) else { return };
        if at.len() > MAX_POINTER_BYTES {
            let parent = at.rsplit_once('/').map_or("", |(parent, _)| parent);
            return self.found.push(parent.into());
        }
        if schema["x-sensitive"] == true || self.depth >= MAX_DEPTH {
            return self.found.push(at.into());
        }
        self.depth += 1;
        self.visit_keywords(keywords, at);
        self.depth -= 1;
    }

    fn visit_keywords(&mut self, keywords: &'a Map<String, Value>, at: &str) {
        let any = format!("{at}/*");
        let key = |key: &str| format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
        // A reference can lead here many times, so each visit pays for all that it reads.
        for (keyword, value) in keywords {
            self.bytes += keyword.len() + reading_cost(keyword, value);
        }
        if self.bytes > MAX_BYTES {
            self.nodes = MAX_NODES + 1;
            return;
        }
        for (keyword, value) in keywords {
            match (&**keyword, value) {
                _ if self.nodes > MAX_NODES => return,
                ("properties", Value::Object(all)) => {
                    all.iter().for_each(|(name, it)| self.visit(it, &key(name)))
                }
                ("patternProperties", Value::Object(all)) => all.values().for_each(|it| self.visit(it, &any)),
                ("dependentSchemas" | "dependencies", Value::Object(all)) => {
                    all.values().for_each(|it| self.visit(it, at))
                }
                ("prefixItems" | "items", Value::Array(all)) => {
                    (0..).zip(all).for_each(|(no, it): (u32, _)| self.visit(it, &key(&no.to_string())))
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                    all.iter().for_each(|it| self.visit(it, at))
                }
                ("if" | "then" | "else", _) => self.visit(value, at),
                (
                    "items"
                    | "contains"
                    | "additionalItems"
                    | "additionalProperties"
                    | "unevaluatedItems"
                    | "unevaluatedProperties",
                    _,
                ) => {
                    self.visit(value, &any);
                }
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(to)) => {
                    let target = to.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
                    let Some(target) =
                        target.filter(|_| !self.following.contains(&&**to) && self.following.len() < 16)
                    else {
                        self.found.push(at.into());
                        continue;
                    };
                    self.following.push(to);
                    self.visit(target, at);
                    self.following.pop();
                }
                _ => {}
            }
        }
    }
}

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

impl ToolCall {
    /// The values of its input's sensitive fields.
    pub fn sensitive_input(&self) -> Vec<String> {
        self.input.masked_texts(&self.guards[0].sensitive)
    }

    /// Pointers to the sensitive fields of its output.
    pub fn output_marks(&self) -> &[String] {
        &self.guards[1].sensitive
    }
}

impl Catalog {
    /// Marks the event `body`, which issues a frame for `request`.
    pub(crate) fn mark_call(
        &self,
        (state, own): (&State, &Loaded),
        request: &Request,
        body: &Body,
        meta: &mut Meta,
    ) {
        let Sensitive { input, output } = match request {
            Request::Execute(task) if state.start.entry.is_some() => self
                .project(&state.start)
                .and_then(|project| project.tool(&task.tool))
                .map(|tool| Sensitive {
                    input: tool.guards[0].sensitive.clone(),
                    output: tool.guards[1].sensitive.clone(),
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
    pub(crate) fn could_quote(&self, state: &State) -> bool {
        let mut tools = self.projects.iter().flat_map(|project| project.tools());
        state.is_sensitive
            || tools.any(|tool| !tool.guards[0].sensitive.is_empty())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marks_are_found_through_references_branches_and_recursion() {
        let mark = json!({"x-sensitive": true});
        for (schema, expected) in [
            (
                json!({"properties": {"a/b": mark, "c": {"items": {"anyOf": [{}, mark]}}}}),
                &["/a~1b", "/c/*"][..],
            ),
            (
                json!({"$defs": {"n": {"properties": {"s": mark, "next": {"$ref": "#/$defs/n"}}}}, "$ref": "#/$defs/n"}),
                &["/next", "/s"],
            ),
            (
                json!({"prefixItems": [{}, {"$ref": "#card"}], "$defs": {"c": {"$anchor": "card", "x-sensitive": true}}}),
                &["/1"],
            ),
            (json!({"properties": {"x-sensitive": {}, "next": {"$ref": "#"}}}), &[]),
        ] {
            assert_eq!(Marks::of(&schema), expected);
        }
    }

    #[test]
    fn case_long_names_and_deep_schemas_give_short_marks_that_cover_more() {
        let mark = json!({"x-sensitive": true});
        let long = json!({"properties": {"a": {"properties": {"k".repeat(5000): mark}}}});
        assert_eq!(Marks::of(&long), ["/a"]);
        let deep = (0..200).fold(json!({"items": mark}), |inner, _| json!({"if": inner}));
        assert_eq!(Marks::of(&deep), [""]);
    }
}
