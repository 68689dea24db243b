//! The clients and the operator of the cluster. A client repeats each request at random nodes until one
//! acknowledges it.

use futures_util::future::join_all;
use loom_engine::{
    Error,
    commands::{self, Placement, ReplyTarget, StartRequest},
};
use loom_journal::{
    FrameNo, Json, Status, Step,
    payload::{SuspendReason, Verdict},
};
use loom_manifest::Priority;
use loom_store::{Filter, Queries};

use crate::{
    cluster::{Cluster, release},
    flows::{Input, MANIFEST, Op, REDUCED_MANIFEST},
    world::pause,
};

/// Starts a flow within `spread` milliseconds, answers its gates, sends its messages, and waits until
/// it completes.
pub async fn run_flow(cluster: &Cluster, id: &str, ops: &[Op], spread: u64) {
    let world = &cluster.world;
    pause(world.draw(0..spread)).await;
    let flow = ["near", "crowded", "ordered"][world.draw(0..3) as usize];
    let request = StartRequest {
        not_before: world.one_in(6).then(|| world.now() + world.draw(0..10_000)),
        priority: Priority::try_from(world.draw(0..3) as i64 - 1).ok(),
        ..StartRequest::new(flow, Json::of(&Input::new(id, ops.into(), None)), Some(id))
    };
    let start = async || loop {
        let request = request.clone();
        let placement = [Placement::Here, Placement::Queued][world.draw(0..2) as usize];
        match cluster
            .ask(move |engine| {
                Box::pin(async move { commands::start(engine, &request, None, placement).await })
            })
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
    while world.observer().history().head(id).await.unwrap().listing.status != Status::Completed {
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

/// Answers a gate. Each try sends a different answer, so the flow's output shows which try was accepted.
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
                return world.state().answers.entry(gate.into()).or_default().push(text);
            }
            Some(Err(Error::Conflict(_))) => return,
            _ if world.observer().history().head(id).await.unwrap().listing.status.is_terminal() => return,
            _ => pause(world.draw(0..2000)).await,
        }
    }
}

/// Waits until all of `ids` have started, and then removes their flows and most of their tools. Then
/// deploys another project that uses the removed names.
pub async fn redeploy(cluster: &Cluster, ids: &[&str]) {
    let world = &cluster.world;
    for id in ids {
        while world.observer().history().head(id).await.is_err() {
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
    let started = commands::start(&world.observer(), &late, None, Placement::Queued).await;
    world.check(matches!(started, Err(Error::NotFound(_))), || format!("a removed flow gave {started:?}"));
}

/// An operator's verdict on a step.
#[derive(Clone)]
struct VerdictRequest {
    execution: String,
    step: String,
    target: ReplyTarget,
    verdict: Verdict,
}

impl VerdictRequest {
    /// Returns whether the verdict was accepted, or `None` if the node did not answer.
    async fn send(self, cluster: &Cluster) -> Option<bool> {
        let Self { execution, step, target, verdict } = self;
        let reply = cluster.ask(move |engine| {
            Box::pin(async move { commands::resolve(engine, &execution, &step, target, verdict, None).await })
        });
        Some(reply.await?.is_ok())
    }
}

/// Acts as an operator, for ever. Resolves each step in doubt by whether its effect really happened,
/// retries failed and blocked executions, and compacts logs at random.
///
/// A second operator repeats each verdict to retry, but only when the same step is in doubt again. The
/// engine must refuse that stale verdict.
pub async fn operate(cluster: &Cluster) {
    let world = &cluster.world;
    let observer = world.observer();
    let mut late: Vec<VerdictRequest> = Vec::new();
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
                drop(commands::retry(&observer, &id, None, None).await);
            } else if row.listing.status == Status::Suspended
                && let Ok(row) = observer.history().locate(&id).await
                && let Ok(state) = observer.history().state(&row, None).await
            {
                let in_doubt = (0..).map(FrameNo).zip(&state.frames);
                let in_doubt = in_doubt.filter(|(_, frame)| frame.step().is_some_and(Step::awaits_verdict));
                // Decide all the verdicts before sending any, because a verdict that is still in flight
                // may lead to another attempt.
                let decide = |(no, frame): (FrameNo, &loom_journal::Frame)| {
                    let has_happened = world.state().effects.contains_key(&*frame.id);
                    VerdictRequest {
                        execution: id.clone(),
                        step: frame.id.to_string(),
                        target: ReplyTarget::ByDigest(state.view_digest(no)),
                        verdict: if has_happened {
                            Verdict::Output(Json::of(&frame.id))
                        } else {
                            Verdict::Retry {}
                        },
                    }
                };
                for request in Vec::from_iter(in_doubt.map(decide)) {
                    let is_stale =
                        |old: &mut VerdictRequest| old.step == request.step && old.target != request.target;
                    for old in Vec::from_iter(late.extract_if(.., is_stale)) {
                        let target = if world.one_in(2) { old.target } else { ReplyTarget::ById };
                        world.note("stale verdict", &old.step);
                        let was_accepted = VerdictRequest { target, ..old }.send(cluster).await;
                        world.check(was_accepted != Some(true), || {
                            format!("{} took a stale verdict", request.step)
                        });
                    }
                    late.extend(Some(request.clone()).filter(|it| it.verdict == Verdict::Retry {}));
                    if request.clone().send(cluster).await == Some(true) {
                        world.note("verdict", &request.step);
                    }
                }
            }
        }
    }
}
