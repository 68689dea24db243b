//! Those who use the cluster. Each repeats a request, at any node, until it is acknowledged.

use futures_util::future::join_all;
use loom_engine::{Error, Launch, StartRequest};
use loom_journal::{
    Json, Status, Step,
    payload::{Reason, Verdict},
};
use loom_store::{Filter, Store};

use crate::{
    cluster::Cluster,
    flows::{Input, Op},
    world::pause,
};

/// Starts a flow within `spread`, gives it all that it waits for, and waits for its end.
pub async fn see_through(cluster: &Cluster, id: &str, ops: &[Op], spread: u64) {
    let world = &cluster.world;
    pause(world.draw(0..spread)).await;
    let request = StartRequest::new(
        "near",
        Json::of(&Input { ops: ops.into(), seen: Vec::new(), parent: None }),
        Some(id),
    );
    let start = async || loop {
        let (request, launch) = (request.clone(), [Launch::Here, Launch::Queued][world.draw(0..2) as usize]);
        match cluster
            .ask(move |engine| Box::pin(async move { engine.start(&request, None, launch).await }))
            .await
        {
            None | Some(Err(Error::Store(_))) => {}
            Some(started) => {
                break world.check(started.is_ok(), || format!("{id} was not started: {started:?}"));
            }
        }
    };
    join_all([start(), start()]).await;
    world.note("start", id);

    let gates = ops.iter().filter_map(|op| if let Op::Gate(name) = op { Some(name) } else { None });
    let answers = join_all(gates.flat_map(|gate| ["a", "b"].map(|who| answer(cluster, id, gate, who))));
    let messages = async {
        for op in ops {
            if let Op::Receive(name) = op {
                pause(1 << world.draw(0..12)).await;
                send(cluster, id, name).await;
            }
        }
    };
    tokio::join!(biased; answers, messages);
    while !world.witness().head(id).await.unwrap().listing.status.is_terminal() {
        pause(500).await;
    }
}

async fn send(cluster: &Cluster, id: &str, name: &str) {
    loop {
        let (to, message) = (id.to_owned(), name.to_owned());
        match cluster
            .ask(|engine| {
                Box::pin(async move { engine.send(&to, "clients", Json::of(&message), Some(&message)).await })
            })
            .await
        {
            None | Some(Err(Error::Store(_))) => {}
            Some(sent) => {
                cluster.world.note("message", name);
                return cluster.world.check(sent.is_ok(), || format!("{name} was not sent: {sent:?}"));
            }
        }
    }
}

/// Each try gives another answer, so the output shows which one was taken.
async fn answer(cluster: &Cluster, id: &str, gate: &str, who: &str) {
    let world = &cluster.world;
    for number in 0.. {
        let text = format!("{gate} {who}{number}");
        let (to, name, payload) = (id.to_owned(), gate.to_owned(), Json::of(&text));
        match cluster
            .ask(|engine| Box::pin(async move { engine.resume(&to, &name, payload.into()).await }))
            .await
        {
            Some(Ok(_)) => {
                world.note("answer", &text);
                return world.book().answers.entry(gate.into()).or_default().push(text);
            }
            Some(Err(Error::Conflict(_))) => return,
            _ if world.witness().head(id).await.unwrap().listing.status.is_terminal() => return,
            _ => pause(world.draw(0..2000)).await,
        }
    }
}

/// Settles each step in doubt by what the world has seen, revives what is quarantined, and compacts.
pub async fn operate(cluster: &Cluster) {
    let (world, witness) = (&cluster.world, cluster.world.witness());
    loop {
        pause(world.draw(200..2000)).await;
        for row in world.store.list(&Filter { limit: 1000, ..Filter::default() }).await.unwrap() {
            let id = row.id.exactly();
            if world.one_in(40) {
                let id = id.clone();
                cluster.ask(|engine| Box::pin(async move { engine.compact(&id, &[]).await.is_ok() })).await;
            } else if row.listing.reason == Some(Reason::Blocked) {
                world.note("revival", &id);
                drop(witness.retry(&id, None, None).await);
            } else if row.listing.status == Status::Suspended
                && let Ok(row) = witness.locate(&id).await
                && let Ok(state) = witness.state(&row, None).await
            {
                for frame in
                    state.frames.iter().filter(|frame| frame.step().is_some_and(Step::awaits_verdict))
                {
                    let has_happened = world.book().effects.contains_key(&*frame.id);
                    let verdict =
                        if has_happened { Verdict::Output(Json::of(&frame.id)) } else { Verdict::Retry {} };
                    if witness
                        .resolve(&id, &frame.id, loom_engine::Opening::Oldest, verdict, None)
                        .await
                        .is_ok()
                    {
                        world.note("verdict", (&frame.id, has_happened));
                    }
                }
            }
        }
    }
}
