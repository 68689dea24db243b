//! How two executions differ, in what they were given, asked, were told and returned.

use std::collections::{HashMap, HashSet};

use loom_journal::{ExecutionId, Frame, Json, Sequence, State, Turn, present};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::operation::{Operation, PAGE, Route, get, requests},
    views::{FrameView, StateView, Value, answers},
};

requests! {
    /// Compares two executions. Operations are paired by kind and id, and times are left out.
    Diff {
        /// The first.
        id: String,
        /// The second.
        other: String
    }
}

answers! {
    /// Two executions, compared.
    Comparison {
        /// The first.
        a: ExecutionId,
        /// The second.
        b: ExecutionId,
        /// The first 1,000 ways in which they differ.
        differences: Vec<Contrast>,
        /// How many there are in all.
        count: usize;
        /// The last event that both have from the same log, if forks relate them.
        shared_through: Sequence
    }

    /// One way.
    Contrast {
        /// Such as `input`, `step charge` or `step charge: output`.
        what: String;
        /// What the first has, if anything.
        #[serde(deserialize_with = "present")]
        a: Value,
        /// What the second has.
        #[serde(deserialize_with = "present")]
        b: Value
    }
}

fn value(of: &impl serde::Serialize) -> Option<Value> {
    Some(Json::of(of).raw())
}

fn label(frame: &Frame) -> String {
    format!("{} {}", frame.kind, frame.id)
}

fn whole(state: &State) -> [(&'static str, Option<Value>); 6] {
    let view = StateView::new(state, std::iter::empty());
    [
        ("flow", value(&view.workflow_id)),
        ("module", value(&view.code_fingerprint)),
        ("input", Some(view.input)),
        ("status", value(&view.status)),
        ("output", view.output),
        ("error", view.error.as_ref().and_then(value)),
    ]
}

fn parts(view: FrameView) -> [(&'static str, Option<Value>); 3] {
    [("status", value(&view.status)), ("output", view.output), ("error", view.error.as_ref().and_then(value))]
}

/// An excerpt is cut short, so the hash shows a difference past its end.
fn request(frame: &Frame) -> Option<Value> {
    let hash = if frame.excerpt.ends_with('…') { format!(" ({})", frame.hash) } else { String::new() };
    value(&format!("{} {}{hash}", frame.target, frame.excerpt).trim())
}

fn shared_through(a: &State, b: &State) -> Option<Sequence> {
    let authors = |state: &State| -> Vec<_> {
        state
            .origins
            .iter()
            .map(|it| ((it.id.clone(), it.seed.0), it.through))
            .chain([((state.id.clone(), state.start.seed.0), state.sequence)])
            .collect()
    };
    let theirs: HashMap<_, _> = authors(b).into_iter().collect();
    authors(a).into_iter().filter_map(|(id, through)| Some(through.min(*theirs.get(&id)?))).max()
}

/// `next` is the input of each one's successor.
fn compare(a: &State, b: &State, next: [Option<Json>; 2]) -> Comparison {
    let (mut differences, mut count) = (Vec::new(), 0);
    let mut note = |what: String, a: Option<Value>, b: Option<Value>| {
        let text = |value: &Option<Value>| value.clone().map(|it| Json::from(it).minified());
        if text(&a) != text(&b) {
            count += 1;
            differences.extend((count <= PAGE as usize).then_some(Contrast { what, a, b }));
        }
    };
    whole(a).into_iter().zip(whole(b)).for_each(|((what, a), (_, b))| note(what.into(), a, b));
    let [mine, theirs] = next.map(|input| input.as_ref().map(Json::raw));
    note("the successor's input".into(), mine, theirs);

    let numbered = |state: &State| -> Vec<_> {
        (0..).map(loom_journal::FrameNo).zip(state.frames.iter().map(label)).collect()
    };
    let mut only_b: HashMap<_, _> = numbered(b).into_iter().map(|(no, label)| (label, no)).collect();
    for (mine, label) in numbered(a) {
        let Some(theirs) = only_b.remove(&label) else {
            note(label, request(&a[mine]), None);
            continue;
        };
        note(format!("{label}: request"), request(&a[mine]), request(&b[theirs]));
        for ((part, a), (_, b)) in
            parts(FrameView::new(a, mine)).into_iter().zip(parts(FrameView::new(b, theirs)))
        {
            note(format!("{label}: {part}"), a, b);
        }
    }
    for (no, label) in numbered(b).into_iter().filter(|(_, label)| only_b.contains_key(label)) {
        note(label, None, request(&b[no]));
    }

    let turns = |state: &State| -> Vec<_> {
        let describe = |turn: &Turn| match *turn {
            Turn::Issue(no) => format!("the call of {}", label(&state[no])),
            Turn::HandOver(no) => format!("the outcome of {}", label(&state[no])),
        };
        state.turns.iter().map(describe).collect()
    };
    let (mine, theirs) = (turns(a), turns(b));
    let shared = |turns: &[String], others: &[String]| -> Vec<_> {
        let others: HashSet<_> = others.iter().collect();
        turns.iter().filter(|turn| others.contains(turn)).cloned().collect()
    };
    if let Some((a, b)) = shared(&mine, &theirs).iter().zip(&shared(&theirs, &mine)).find(|(a, b)| a != b) {
        note("which came first".into(), value(a), value(b));
    }
    Comparison { a: a.id.clone(), b: b.id.clone(), differences, count, shared_through: shared_through(a, b) }
}

impl Operation for Diff {
    type Output = Comparison;
    const ROUTE: Route = get("/v1/executions/{id}/diff/{other}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Comparison> {
        let (a, b) = (api.locate(caller, &self.id).await?, api.locate(caller, &self.other).await?);
        let _turn = api.turn_to_read(caller.grant.tenant.as_deref(), a.tip.0 + b.tip.0).await;
        let (engine, redaction) = (&api.engine, caller.redaction());
        let (a, b) = (
            engine.history().fold(&a, None, redaction, None).await?,
            engine.history().fold(&b, None, redaction, None).await?,
        );
        Ok(compare(
            &a,
            &b,
            [
                engine.history().successors_input(&a, redaction).await?,
                engine.history().successors_input(&b, redaction).await?,
            ],
        ))
    }
}
