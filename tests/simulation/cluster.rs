//! One run of the simulation. Three nodes suffer faults for a while, and then run without faults until
//! every flow has ended.

use std::{
    collections::BTreeMap,
    hash::Hasher,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{
    StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};
use loom_engine::{
    Config, Engine,
    commands::{self, Bundle, Release},
};
use loom_manifest::{Limits, Span};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

use crate::{
    app_clients, app_flows, checks, clients,
    faults::NodeProcess,
    flows::{KEYED, MANIFEST, Op, TOOLS, generate},
    intercept::InterceptedStore,
    world::{Bug, FaultRates, LEASE, World, pause},
};

const NODES: usize = 3;
/// This is far longer than any run needs after its faults have stopped.
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub struct Outcome {
    pub violations: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
    /// The hash of everything that happened, including the times.
    pub trace: u64,
}

type Request = Box<dyn FnOnce(&Engine) -> BoxFuture<'_, ()> + Send>;

enum NodeCommand {
    Serve(Request),
    Drain,
}

/// A running node. Dropping this value crashes the node.
struct Node {
    process: NodeProcess,
    inbox: mpsc::UnboundedSender<NodeCommand>,
    task: JoinSet<()>,
}

pub struct Cluster {
    pub world: Arc<World>,
    nodes: Mutex<[Option<Node>; NODES]>,
}

/// Starts an engine and serves requests until the node is told to drain.
async fn run_node(process: NodeProcess, config: Config, mut inbox: mpsc::UnboundedReceiver<NodeCommand>) {
    let engine = loop {
        let store = Arc::new(InterceptedStore(process.clone()));
        let process = Arc::new(process.clone());
        match Engine::new(store, crate::flows::runtime(&process), process, config.clone()).await {
            Ok(engine) => break engine,
            Err(_) => pause(500).await,
        }
    };
    let mut serving = Box::pin(loom_admin::serve(&engine));
    let mut requests = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(()) = requests.next() => {}
            command = inbox.recv() => match command {
                Some(NodeCommand::Serve(request)) => requests.push(request(&engine)),
                _ => break,
            },
            _ = &mut serving => {}
        }
    }
    drop((serving, requests, inbox));
    engine.shutdown().await;
}

impl Cluster {
    fn boot(&self, slot: usize) {
        let world = &self.world;
        let process = NodeProcess::new(world, world.note("boot", slot) as usize);
        process.skew.store(world.draw(0..60_000) as i64 - 30_000, Relaxed);
        let config = Config {
            poll: Span(250),
            flow_slots: [2, 1000][world.draw(0..2) as usize],
            tool_slots: [2, 256][world.draw(0..2) as usize],
            batch: [1, 4096, 4096][world.draw(0..3) as usize],
            evict_always: world.one_in(4),
            labels: (slot > 0).then(|| "far".to_owned()).into_iter().collect(),
            ..Config::default()
        };
        let (inbox, receiver) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        task.spawn(run_node(process.clone(), config, receiver));
        self.nodes.lock()[slot] = Some(Node { process, inbox, task });
    }

    /// Sends a request to a random node. Returns `None` if that node is down, crashes, or takes too long.
    pub async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&Engine) -> BoxFuture<'_, T> + Send + 'static,
    ) -> Option<T> {
        pause(self.world.draw(1..40)).await;
        let (reply, answer) = oneshot::channel();
        let command = NodeCommand::Serve(Box::new(|engine| {
            Box::pin(async { drop(reply.send(request(engine).await)) })
        }));
        self.nodes.lock()[self.world.draw(0..NODES as u64) as usize].as_ref()?.inbox.send(command).ok()?;
        timeout(Duration::from_secs(3), answer).await.ok()?.ok()
    }

    /// Injects random faults until the time `end`. Outages and fault rates affect every node. The other
    /// faults affect only the node at `slot`.
    async fn inject_faults(&self, slot: usize, end: u64) {
        let world = &self.world;
        loop {
            pause(1 << world.draw(3..13)).await;
            if world.now() >= end {
                return;
            }
            let process = self.nodes.lock()[slot].as_ref().unwrap().process.clone();
            match world.draw(0..12) {
                0..3 => {
                    world.note("crash", process.number);
                    self.nodes.lock()[slot] = None;
                    pause(1 << world.draw(0..14)).await;
                    self.boot(slot);
                }
                3 => {
                    world.note("drain", process.number);
                    let mut node = self.nodes.lock()[slot].take().unwrap();
                    drop(node.inbox.send(NodeCommand::Drain));
                    self.boot(slot);
                    let has_left = timeout(TIME_LIMIT, node.task.join_next()).await.is_ok();
                    world.check(has_left, || format!("the node {} never finished draining", process.number));
                }
                4..8 => {
                    let span = world.draw(0..3 * LEASE);
                    world.note("stall", (process.number, span));
                    process.stall_until(world.now() + span);
                    // The worst moment to come back is just as another node takes over.
                    let is_eager = world.one_in(2);
                    tokio::select! { biased; () = world.takeover.notified(), if is_eager => {}, () = pause(span) => {} }
                    process.stall_until(0);
                }
                8 => {
                    let until = world.now() + (1 << world.draw(4..15));
                    world.note("outage", until - world.now());
                    world.state().outage_until = until;
                }
                9 => {
                    process.skew.fetch_add(world.draw(0..20_000) as i64 - 10_000, Relaxed);
                    world.note("skew", process.number);
                }
                _ => {
                    let one_of = |rates: [u64; 3]| rates[world.draw(0..3) as usize];
                    let rates = FaultRates {
                        failure: one_of([0, 10, 100]),
                        lost_result: one_of([0, 10, 100]),
                        delay: one_of([0, 10, 100]),
                        permanent: one_of([0, 10, 50]),
                    };
                    world.state().fault_rates = rates;
                }
            }
        }
    }
}

pub async fn release(world: &Arc<World>, manifest: &str) -> Release {
    let manifest =
        toml::from_str(&manifest.replace("KEYED", KEYED).replace("TOOLS", &format!("{TOOLS:?}"))).unwrap();
    let bundle = Bundle::Project(manifest, [("m".into(), Arc::from([]))].into(), None);
    Release::check(&crate::flows::runtime(&NodeProcess::new(world, 0)), bundle, Limits::default())
        .await
        .unwrap()
}

async fn run(world: Arc<World>) {
    let faultless = Arc::new(NodeProcess::new(&world, 0));
    let observer = Engine::new(
        world.store.clone(),
        crate::flows::runtime(&faultless),
        faultless.clone(),
        Config::default(),
    )
    .await
    .unwrap();
    commands::deploy(&observer, &release(&world, MANIFEST).await).await.unwrap();
    commands::deploy(&observer, &release(&world, app_flows::MANIFEST).await).await.unwrap();
    *world.observer.lock() = Some(observer.into());

    let cluster = Cluster { world: world.clone(), nodes: Mutex::default() };
    (0..NODES).for_each(|slot| cluster.boot(slot));
    let span = world.draw(5000..40_000);
    let mut flows = Vec::from_iter(
        (0..world.draw(2..9)).map(|no| format!("f{no}")).map(|id| (generate(&world, &id, 0), id)),
    );
    if world.one_in(2) {
        // This flow fails after its request has been accepted, and is then retried.
        flows.push((vec![Op::Steps(vec![("declined".into(), "declining".into(), 1)])], "declined".into()));
    }
    let redeployment = async {
        if world.one_in(2) {
            clients::redeploy(&cluster, &Vec::from_iter(flows.iter().map(|(_, id)| &**id))).await;
        }
    };
    let faults = async {
        join_all((0..NODES).map(|slot| cluster.inject_faults(slot, world.now() + span))).await;
        world.state().fault_rates = FaultRates::default();
    };
    let clients = join_all(flows.iter().map(|(ops, id)| clients::run_flow(&cluster, id, ops, span / 2)));
    let applications = app_clients::run(&cluster, span / 2);
    let all =
        timeout(TIME_LIMIT, async { tokio::join!(biased; faults, clients, redeployment, applications) });
    let helpers = async {
        tokio::join!(biased; clients::operate(&cluster), app_clients::work(&cluster), app_clients::work(&cluster))
    };
    tokio::select! { biased; ended = all => world.check(ended.is_ok(), || "a client never ended".into()), _ = helpers => {} }
    checks::end(&world, &flows).await;
    app_clients::check_ledgers(&world).await;
}

pub fn simulate(seed: u64, bug: Option<Bug>) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = Arc::new(World::new(seed, bug));
        run(world.clone()).await;
        // The observer and the world refer to each other, so break the cycle.
        world.observer.lock().take();
        let state = std::mem::take(&mut *world.state());
        Outcome { violations: state.violations, counts: state.counts, trace: state.trace.finish() }
    })
}
