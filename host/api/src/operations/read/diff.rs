//! Comparing two executions: their inputs, their syscalls, the outcomes of those, and their results.

use std::collections::{HashMap, HashSet};

use loom_journal::{ExecutionId, Frame, FrameNo, Interaction, Json, Sequence, State, present};
use serde::Serialize;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::{FrameView, Outcome, Value, responses},
};

requests! {
    /// Compares two executions. Their frames are paired by kind and id, and times are ignored.
    Diff {
        /// The id of the first execution, `a`.
        id: String,
        /// The id of the second execution, `b`.
        other: String
    }
}

responses! {
    /// The differences between two executions.
    Comparison {
        /// The id of the first execution.
        a: ExecutionId,
        /// The id of the second execution.
        b: ExecutionId,
        /// The first 1,000 differences.
        differences: Vec<DiffEntry>,
        /// The total number of differences.
        count: usize;
        /// If forks relate the two executions: the last event that both took from the same log.
        shared_through: Sequence
    }

    /// One difference between two executions.
    #[schemars(rename = "Contrast")]
    DiffEntry {
        /// What differs, such as `input`, `step charge` or `step charge: output`.
        what: String;
        /// The first execution's value, if it has one.
        #[serde(deserialize_with = "present")]
        a: Value,
        /// The second execution's value, if it has one.
        #[serde(deserialize_with = "present")]
        b: Value
    }
}

impl Operation for Diff {
    type Output = Comparison;
    const ROUTE: Route = Route::get("/v1/executions/{id}/diff/{other}", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Comparison> {
        let row_a = context.locate(caller, &self.id).await?;
        let row_b = context.locate(caller, &self.other).await?;
        let _permit = context.read_permit(caller.tenant(), row_a.tip.0 + row_b.tip.0).await;
        let redaction = caller.redaction();
        let a = context.engine.history().fold(&row_a, None, redaction, None).await?;
        let b = context.engine.history().fold(&row_b, None, redaction, None).await?;
        let next_input_a = context.engine.history().successors_input(&a, redaction).await?;
        let next_input_b = context.engine.history().successors_input(&b, redaction).await?;

        let mut found = Differences::default();
        found.compare_executions(&a, &b);
        found.compare(
            "the successor's input",
            next_input_a.as_ref().map(Json::raw),
            next_input_b.as_ref().map(Json::raw),
        );
        found.compare_frames(&a, &b);
        found.compare_order(&a, &b);
        Ok(Comparison {
            shared_through: shared_through(&a, &b),
            a: a.id,
            b: b.id,
            differences: found.listed,
            count: found.count,
        })
    }
}

#[derive(Default)]
struct Differences {
    listed: Vec<DiffEntry>,
    /// Includes the differences that did not fit in `listed`.
    count: usize,
}

impl Differences {
    /// Records a difference, unless the two values are the same apart from whitespace.
    fn compare(&mut self, what: impl Into<String>, a: Option<Value>, b: Option<Value>) {
        let minified = |value: &Option<Value>| value.clone().map(|value| Json::from(value).minified());
        if minified(&a) == minified(&b) {
            return;
        }
        self.count += 1;
        if self.listed.len() < MAX_PAGE_SIZE as usize {
            self.listed.push(DiffEntry { what: what.into(), a, b });
        }
    }

    fn compare_executions(&mut self, a: &State, b: &State) {
        self.compare("flow", to_value(&a.flow), to_value(&b.flow));
        self.compare("module", to_value(&a.module), to_value(&b.module));
        self.compare("input", Some(a.start.input.raw()), Some(b.start.input.raw()));
        self.compare("status", to_value(&a.status), to_value(&b.status));
        let a = Outcome::of(a);
        let b = Outcome::of(b);
        self.compare("output", a.output, b.output);
        self.compare("error", a.error.as_ref().and_then(to_value), b.error.as_ref().and_then(to_value));
    }

    fn compare_frames(&mut self, a: &State, b: &State) {
        let mut only_in_b: HashMap<_, _> = labelled_frames(b).map(|(no, label)| (label, no)).collect();
        for (no_a, label) in labelled_frames(a) {
            let Some(no_b) = only_in_b.remove(&label) else {
                self.compare(label, describe_request(&a[no_a]), None);
                continue;
            };
            self.compare(format!("{label}: request"), describe_request(&a[no_a]), describe_request(&b[no_b]));
            let a = FrameView::new(a, no_a);
            let b = FrameView::new(b, no_b);
            self.compare(format!("{label}: status"), to_value(&a.status), to_value(&b.status));
            self.compare(format!("{label}: output"), a.output, b.output);
            self.compare(
                format!("{label}: error"),
                a.error.as_ref().and_then(to_value),
                b.error.as_ref().and_then(to_value),
            );
        }
        for (no, label) in labelled_frames(b) {
            if only_in_b.contains_key(&label) {
                self.compare(label, None, describe_request(&b[no]));
            }
        }
    }

    /// Records the first place where the calls and outcomes that both executions have come in a different order.
    fn compare_order(&mut self, a: &State, b: &State) {
        let order_a = describe_order(a);
        let order_b = describe_order(b);
        let in_a: HashSet<_> = order_a.iter().collect();
        let in_b: HashSet<_> = order_b.iter().collect();
        let common_a = order_a.iter().filter(|entry| in_b.contains(entry));
        let common_b = order_b.iter().filter(|entry| in_a.contains(entry));
        if let Some((a, b)) = common_a.zip(common_b).find(|(a, b)| a != b) {
            self.compare("which came first", to_value(a), to_value(b));
        }
    }
}

fn to_value(value: &impl Serialize) -> Option<Value> {
    Some(Json::of(value).raw())
}

fn label(frame: &Frame) -> String {
    format!("{} {}", frame.kind, frame.id)
}

fn labelled_frames(state: &State) -> impl Iterator<Item = (FrameNo, String)> {
    (0..).map(FrameNo).zip(state.frames.iter().map(label))
}

/// If the input's excerpt is truncated, this adds the input's hash, which shows a difference in the rest.
fn describe_request(frame: &Frame) -> Option<Value> {
    let hash = if frame.excerpt.ends_with('…') { format!(" ({})", frame.hash) } else { String::new() };
    to_value(&format!("{} {}{hash}", frame.target, frame.excerpt).trim())
}

/// Describes each call that the flow made and each outcome that it received, in order.
fn describe_order(state: &State) -> Vec<String> {
    let describe = |turn: &Interaction| match *turn {
        Interaction::Issue(no) => format!("the call of {}", label(&state[no])),
        Interaction::HandOver(no) => format!("the outcome of {}", label(&state[no])),
    };
    state.interactions.iter().map(describe).collect()
}

/// Returns the last event that both logs have from the same execution.
fn shared_through(a: &State, b: &State) -> Option<Sequence> {
    // Lists each execution that wrote part of a log, by id and seed, with the last event that it wrote.
    let writers = |state: &State| {
        let mut writers = Vec::new();
        for origin in state.origins.iter() {
            writers.push(((origin.id.clone(), origin.seed.0), origin.through));
        }
        writers.push(((state.id.clone(), state.start.seed.0), state.sequence));
        writers
    };
    let writers_of_b: HashMap<_, _> = writers(b).into_iter().collect();
    let mut shared = None;
    for (writer, through_a) in writers(a) {
        if let Some(&through_b) = writers_of_b.get(&writer) {
            shared = shared.max(Some(through_a.min(through_b)));
        }
    }
    shared
}
