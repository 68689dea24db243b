//! One run: three nodes, a time of troubles, and then peace until everything has ended.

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
    checks, clients,
    faults::Life,
    flows::{MANIFEST, Op, TOOLS, generate},
    meddled::Meddled,
    world::{Bug, LEASE, World, pause},
};

const NODES: usize = 3;
/// Far more than any run needs once the troubles are over.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Outcome {
    pub violations: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
    /// The hash of all that happened, and when.
    pub trace: u64,
}

type Request = Box<dyn FnOnce(&Engine) -> BoxFuture<'_, ()> + Send>;

enum Order {
    Serve(Request),
    Drain,
}

/// Dropping it is a crash.
struct Node {
    life: Life,
    orders: mpsc::UnboundedSender<Order>,
    task: JoinSet<()>,
}

pub struct Cluster {
    pub world: Arc<World>,
    nodes: Mutex<[Option<Node>; NODES]>,
}

async fn live(life: Life, config: Config, mut orders: mpsc::UnboundedReceiver<Order>) {
    let engine = loop {
        let store = Arc::new(Meddled(life.clone()));
        let life = Arc::new(life.clone());
        match Engine::new(store, crate::flows::runtime(&life), life, config.clone()).await {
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
            order = orders.recv() => match order {
                Some(Order::Serve(request)) => requests.push(request(&engine)),
                _ => break,
            },
            _ = &mut serving => {}
        }
    }
    drop((serving, requests, orders));
    engine.shutdown().await;
}

impl Cluster {
    fn boot(&self, place: usize) {
        let world = &self.world;
        let life = Life::new(world, world.note("boot", place) as usize);
        life.skew.store(world.draw(0..60_000) as i64 - 30_000, Relaxed);
        let config = Config {
            poll: Span(250),
            flow_slots: [2, 1000][world.draw(0..2) as usize],
            tool_slots: [2, 256][world.draw(0..2) as usize],
            batch: [1, 4096, 4096][world.draw(0..3) as usize],
            evict_always: world.one_in(4),
            labels: (place > 0).then(|| "far".to_owned()).into_iter().collect(),
            ..Config::default()
        };
        let (orders, queue) = mpsc::unbounded_channel();
        let mut task = JoinSet::new();
        task.spawn(live(life.clone(), config, queue));
        self.nodes.lock()[place] = Some(Node { life, orders, task });
    }

    /// Asks any node. None if that is down, or goes down or stays silent meanwhile.
    pub async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&Engine) -> BoxFuture<'_, T> + Send + 'static,
    ) -> Option<T> {
        pause(self.world.draw(1..40)).await;
        let (reply, answer) = oneshot::channel();
        let order =
            Order::Serve(Box::new(|engine| Box::pin(async { drop(reply.send(request(engine).await)) })));
        self.nodes.lock()[self.world.draw(0..NODES as u64) as usize].as_ref()?.orders.send(order).ok()?;
        timeout(Duration::from_secs(3), answer).await.ok()?.ok()
    }

    /// Does one thing or another to the node at `place`, until `end`.
    async fn trouble(&self, place: usize, end: u64) {
        let world = &self.world;
        loop {
            pause(1 << world.draw(3..13)).await;
            if world.now() >= end {
                return;
            }
            let life = self.nodes.lock()[place].as_ref().unwrap().life.clone();
            match world.draw(0..12) {
                0..3 => {
                    world.note("crash", life.number);
                    self.nodes.lock()[place] = None;
                    pause(1 << world.draw(0..14)).await;
                    self.boot(place);
                }
                3 => {
                    world.note("drain", life.number);
                    let mut node = self.nodes.lock()[place].take().unwrap();
                    drop(node.orders.send(Order::Drain));
                    self.boot(place);
                    let has_left = timeout(PATIENCE, node.task.join_next()).await.is_ok();
                    world.check(has_left, || format!("the node {} never finished draining", life.number));
                }
                4..8 => {
                    let span = world.draw(0..3 * LEASE);
                    world.note("stall", (life.number, span));
                    life.stall_until(world.now() + span);
                    // The worst moment to come back is just as another node takes over.
                    let is_eager = world.one_in(2);
                    tokio::select! { biased; () = world.takeover.notified(), if is_eager => {}, () = pause(span) => {} }
                    life.stall_until(0);
                }
                8 => {
                    let until = world.now() + (1 << world.draw(4..15));
                    world.note("outage", until - world.now());
                    world.book().outage_until = until;
                }
                9 => {
                    life.skew.fetch_add(world.draw(0..20_000) as i64 - 10_000, Relaxed);
                    world.note("skew", life.number);
                }
                _ => {
                    let odds = [0; 3].map(|_| [0, 10, 100][world.draw(0..3) as usize]);
                    let odds_of_damage = [0, 10, 50][world.draw(0..3) as usize];
                    world.book().odds = odds;
                    world.book().odds_of_damage = odds_of_damage;
                }
            }
        }
    }
}

pub async fn release(world: &Arc<World>, manifest: &str) -> Release {
    let manifest = toml::from_str(&manifest.replace("TOOLS", &format!("{TOOLS:?}"))).unwrap();
    let bundle = Bundle::Project(manifest, [("m".into(), Arc::from([]))].into(), None);
    Release::check(&crate::flows::runtime(&Life::new(world, 0)), bundle, Limits::default()).await.unwrap()
}

async fn run(world: Arc<World>) {
    let plain = Arc::new(Life::new(&world, 0));
    let witness =
        Engine::new(world.store.clone(), crate::flows::runtime(&plain), plain.clone(), Config::default())
            .await
            .unwrap();
    commands::deploy(&witness, &release(&world, MANIFEST).await).await.unwrap();
    *world.witness.lock() = Some(witness.into());

    let cluster = Cluster { world: world.clone(), nodes: Mutex::default() };
    (0..NODES).for_each(|place| cluster.boot(place));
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
    let troubles = async {
        join_all((0..NODES).map(|place| cluster.trouble(place, world.now() + span))).await;
        world.book().odds = [0; 3];
        world.book().odds_of_damage = 0;
    };
    let clients = join_all(flows.iter().map(|(ops, id)| clients::see_through(&cluster, id, ops, span / 2)));
    let all = timeout(PATIENCE, async { tokio::join!(biased; troubles, clients, redeployment) });
    tokio::select! { biased; _ = all => {}, () = clients::operate(&cluster) => {} }
    checks::end(&world, &flows).await;
}

pub fn simulate(seed: u64, bug: Option<Bug>) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = Arc::new(World::new(seed, bug));
        run(world.clone()).await;
        // It and the world hold each other.
        world.witness.lock().take();
        let book = std::mem::take(&mut *world.book());
        Outcome { violations: book.violations, counts: book.counts, trace: book.trace.finish() }
    })
}
