//! `loom.send` and `loom.state`.

use serde_json::{Value, json};

use crate::support::{ops::*, project::Project, sim::*};

fn send(to: &str, payload: impl Into<Value>) -> Value {
    call(step("send", "loom.send", json!({"to": to, "topic": "x", "payload": payload.into()})))
}

fn state(access: Value) -> Value {
    call(step("state", "loom.state", access))
}

#[test]
fn a_send_and_a_write_happen_once_whatever_write_the_host_dies_at() {
    let scenario = async |sim: &mut Sim| {
        sim.start(
            "to",
            &json!([call(receive("x")), call(receive("x")), open(receive("x")), open(sleep(5000)), NEXT]),
        )
        .await;
        let set = state(json!({"op": "set", "key": "k", "value": u64::MAX}));
        sim.start(
            "from",
            &json!([send("to", 1), set, send("to", 2), set, state(json!({"op": "get", "key": "k"}))]),
        )
        .await;
        sim.run_until(60_000).await;
        assert_eq!(sim.output("to").await, json!([1, 2, null]));
        assert_eq!(
            sim.output("from").await,
            json!([null, {"revision": 1}, null, {"revision": 2}, {"revision": 2, "value": u64::MAX}])
        );
    };
    at_every_write(scenario);
    simulate(async { scenario(&mut Sim::new(config(), Some(FaultPlan::Flaky)).await).await });
}

#[test]
fn of_many_that_swap_one_revision_one_wins() {
    let project = Project::new();
    let swap = |n| {
        open(child("c", json!([state(json!({"op": "set", "key": "k", "value": n, "expectedRevision": 0}))])))
    };
    let seen = project.run("e", &json!([(0..20).map(swap).collect(), vec![json!(DRAIN)]].concat())).output();
    let outcomes: Vec<_> = seen.as_array().unwrap().iter().map(|it| codes(it)[0].take()).collect();
    assert_eq!(outcomes.iter().filter(|it| **it == json!({"revision": 1})).count(), 1, "{seen}");
    assert_eq!(outcomes.iter().filter(|it| **it == "loom.conflict").count(), 19);

    let blind = |n| open(child("c", json!([state(json!({"op": "set", "key": "k", "value": n}))])));
    let ops = [
        (0..20).map(blind).collect(),
        vec![
            json!({"repeat": [20, [NEXT]]}),
            state(json!({"op": "delete", "key": "k"})),
            state(json!({"op": "get", "key": "k"})),
        ],
    ];
    assert_eq!(project.run("f", &ops.concat().into()).output(), json!([{"revision": 22}, {"revision": 22}]));
}

#[test]
fn a_message_reaches_only_a_live_execution_and_tenants_share_nothing() {
    let project = Project::new();
    project.edit("[flows.echo]", "[tenants.a]\n[flows.echo]");
    project.run("done", &json!([state(json!({"op": "set", "key": "k", "value": 1}))])).exits(0);
    project.run("waiting", &json!([call(receive("x"))])).exits(3);
    let ops = json!([
        send("waiting", 1),
        state(json!({"op": "get", "key": "k"})),
        send("a", "self"),
        call(receive("x"))
    ]);
    let seen =
        project.loom(&["run", "script", "--id", "a", "--tenant", "a", "--input", &ops.to_string()]).output();
    assert_eq!(codes(&seen), json!(["loom.undeliverable", {"revision": 0}, null, "self"]));

    let odd = json!({"$loom.text": 1});
    let ops = json!([
        state(json!({"op": "set", "key": "odd", "value": odd})),
        state(json!({"op": "get", "key": "odd"}))
    ]);
    assert_eq!(project.run("odd", &ops).output()[1]["value"], odd);

    let ops = json!([
        send("done", 1),
        send("nobody", 1),
        state(json!({"op": "add", "key": "k"})),
        send("waiting", 2)
    ]);
    assert_eq!(
        codes(&project.run("e", &ops).output()),
        json!(["loom.undeliverable", "loom.undeliverable", "loom.invalid", null])
    );
    assert_eq!(project.show("waiting")["output"], json!([2]));
}
