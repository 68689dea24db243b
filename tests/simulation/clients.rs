//! Those who use the cluster. Each repeats a request, at any node, until it is acknowledged.

use futures_util::future::join_all;
use loom_engine::{
    Error,
    commands::{self, Placement, ReplyTarget, StartRequest},
};
use loom_journal::{
    FrameNo, Json, Status, Step,
    payload::{SuspendReason, Verdict},
};
use loom_store::{Filter, Queries};

use crate::{
    cluster::{Cluster, release},
    flows::{Input, MANIFEST, Op, REDUCED_MANIFEST},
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
        let request = request.clone();
        let launch = [Placement::Here, Placement::Queued][world.draw(0..2) as usize];
        match cluster
            .ask(move |engine| Box::pin(async move { commands::start(engine, &request, None, launch).await }))
            .await
        {
            None | Some(Err(Error::Store(_) | Error::StoreRefused(_))) => {}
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
    while world.witness().history().head(id).await.unwrap().listing.status != Status::Completed {
        pause(500).await;
    }
}

async fn send(cluster: &Cluster, id: &str, name: &str) {
    loop {
        let to = id.to_owned();
        let message = name.to_owned();
        match cluster
            .ask(|engine| {
                Box::pin(async move {
                    commands::send(engine, &to, "clients", Json::of(&message), Some(&message)).await
                })
            })
            .await
        {
            None | Some(Err(Error::Store(_) | Error::StoreRefused(_))) => {}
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
        let to = id.to_owned();
        let name = gate.to_owned();
        let payload = Json::of(&text);
        match cluster
            .ask(|engine| Box::pin(async move { commands::resume(engine, &to, &name, payload.into()).await }))
            .await
        {
            Some(Ok(_)) => {
                world.note("answer", &text);
                return world.book().answers.entry(gate.into()).or_default().push(text);
            }
            Some(Err(Error::Conflict(_))) => return,
            _ if world.witness().history().head(id).await.unwrap().listing.status.is_terminal() => return,
            _ => pause(world.draw(0..2000)).await,
        }
    }
}

/// Once all of `ids` have started, removes their flows and most of their tools. Another project then takes
/// those names for itself.
pub async fn redeploy(cluster: &Cluster, ids: &[&str]) {
    let world = &cluster.world;
    for id in ids {
        while world.witness().history().head(id).await.is_err() {
            pause(100).await;
        }
    }
    let rival =
        MANIFEST.replace("shop", "rival").replace("simulated", "rival").replace("flows.near", "flows.other");
    for manifest in [REDUCED_MANIFEST, &rival] {
        pause(1 << world.draw(0..12)).await;
        let release = std::sync::Arc::new(release(world, manifest).await);
        loop {
            let release = release.clone();
            match cluster
                .ask(|engine| Box::pin(async move { commands::deploy(engine, &release).await }))
                .await
            {
                None | Some(Err(Error::Store(_) | Error::StoreRefused(_))) => {}
                Some(deployed) => break world.check(deployed.is_ok(), || format!("{deployed:?}")),
            }
        }
    }
    world.note("redeployment", ());
    let late = StartRequest::new("near", Json::null(), None);
    let started = commands::start(&world.witness(), &late, None, Placement::Queued).await;
    world.check(matches!(started, Err(Error::NotFound(_))), || format!("a removed flow gave {started:?}"));
}

/// An operator's verdict on a step.
#[derive(Clone)]
struct Ruling {
    execution: String,
    step: String,
    opening: ReplyTarget,
    verdict: Verdict,
}

impl Ruling {
    /// Returns whether it was accepted, if the node answered.
    async fn send(self, cluster: &Cluster) -> Option<bool> {
        let Self { execution, step, opening, verdict } = self;
        let reply = cluster.ask(move |engine| {
            Box::pin(
                async move { commands::resolve(engine, &execution, &step, opening, verdict, None).await },
            )
        });
        Some(reply.await?.is_ok())
    }
}

/// Settles each step in doubt by what the world has seen, revives what has failed or is blocked, and compacts.
/// A second operator confirms each "run it again" too, but only when the step is next in doubt.
pub async fn operate(cluster: &Cluster) {
    let world = &cluster.world;
    let witness = world.witness();
    let mut late: Vec<Ruling> = Vec::new();
    loop {
        pause(world.draw(200..2000)).await;
        for row in world.store.list(&Filter { limit: 1000, ..Filter::default() }).await.unwrap() {
            let id = row.id.with_generation();
            if world.one_in(40) {
                let id = id.clone();
                cluster
                    .ask(|engine| {
                        Box::pin(async move { loom_admin::compact(engine, &id, &[]).await.is_ok() })
                    })
                    .await;
            } else if row.listing.reason == Some(SuspendReason::Blocked)
                || row.listing.status == Status::Failed
            {
                world.note("revival", &id);
                drop(commands::retry(&witness, &id, None, None).await);
            } else if row.listing.status == Status::Suspended
                && let Ok(row) = witness.history().locate(&id).await
                && let Ok(state) = witness.history().state(&row, None).await
            {
                let held = (0..).map(FrameNo).zip(&state.frames);
                let held = held.filter(|(_, frame)| frame.step().is_some_and(Step::awaits_verdict));
                // The world is read at once, as a verdict on its way may lead to another attempt.
                let rule = |(no, frame): (FrameNo, &loom_journal::Frame)| {
                    let has_happened = world.book().effects.contains_key(&*frame.id);
                    Ruling {
                        execution: id.clone(),
                        step: frame.id.to_string(),
                        opening: ReplyTarget::ByDigest(state.view_digest(no)),
                        verdict: if has_happened {
                            Verdict::Output(Json::of(&frame.id))
                        } else {
                            Verdict::Retry {}
                        },
                    }
                };
                for ruling in Vec::from_iter(held.map(rule)) {
                    let is_stale =
                        |old: &mut Ruling| old.step == ruling.step && old.opening != ruling.opening;
                    for old in Vec::from_iter(late.extract_if(.., is_stale)) {
                        let opening = if world.one_in(2) { old.opening } else { ReplyTarget::ById };
                        world.note("stale verdict", &old.step);
                        let was_accepted = Ruling { opening, ..old }.send(cluster).await;
                        world.check(was_accepted != Some(true), || {
                            format!("{} took a stale verdict", ruling.step)
                        });
                    }
                    late.extend(Some(ruling.clone()).filter(|it| it.verdict == Verdict::Retry {}));
                    if ruling.clone().send(cluster).await == Some(true) {
                        world.note("verdict", &ruling.step);
                    }
                }
            }
        }
    }
}
