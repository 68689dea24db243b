//! The projections `tally` and `inputs`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Mischief;

/// Their entries in the list that `describe` returns.
pub const DESCRIPTIONS: &str = r#"
    {"id": "tally", "projection": {
        "events": ["PAID", "BOOM", "SPIN"],
        "initial": {"count":0,"cents":0,"plan":null,"trace":""}
    }},
    {"id": "inputs", "projection": {
        "version": "1",
        "events": ["EXECUTION_STARTED", "STEP_COMPLETED"],
        "initial": null
    }}"#;

type Raw = Box<RawValue>;

#[derive(Deserialize)]
struct Fold<S> {
    state: S,
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    r#type: String,
    payload: Raw,
    sequence: u64,
    execution_id: String,
}

#[derive(Deserialize, Serialize)]
struct Tally {
    count: u64,
    cents: i64,
    plan: Option<Raw>,
    /// Names each event that was folded, so that a test sees one that was skipped or repeated.
    trace: String,
}

pub fn tally(input: &str) -> String {
    #[derive(Deserialize)]
    struct Paid {
        cents: i64,
        plan: Option<Raw>,
    }

    fold_all(input, |tally: &mut Tally, event| match &*event.r#type {
        "PAID" => {
            let paid: Paid = serde_json::from_str(event.payload.get()).expect("a payment");
            tally.count += 1;
            tally.cents += paid.cents;
            tally.plan = paid.plan.or(tally.plan.take());
            tally.trace += &format!("{}@{},", event.execution_id, event.sequence);
        }
        "BOOM" => panic!("boom: {}", event.payload),
        "SPIN" => Mischief::Spin.commit(),
        other => panic!("`tally` did not ask for {other}"),
    })
}

pub fn inputs(input: &str) -> String {
    #[derive(Deserialize)]
    struct Started {
        #[serde(default)]
        input: Raw,
    }

    fold_all(input, |state: &mut Raw, event| {
        *state = match &*event.r#type {
            "EXECUTION_STARTED" => {
                serde_json::from_str::<Started>(event.payload.get()).expect("a start").input
            }
            "STEP_COMPLETED" => event.payload,
            other => panic!("`inputs` did not ask for {other}"),
        }
    })
}

fn fold_all<S: DeserializeOwned + Serialize>(input: &str, apply: impl Fn(&mut S, Event)) -> String {
    let folds: Vec<Fold<S>> = serde_json::from_str(input).expect("a list of states and their events");
    let mut states = Vec::new();
    for Fold { mut state, events } in folds {
        for event in events {
            apply(&mut state, event);
        }
        states.push(state);
    }
    serde_json::to_string(&states).expect("the states are JSON")
}
