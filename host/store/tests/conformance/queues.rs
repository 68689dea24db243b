//! The cases for [`Queues`]. PostgreSQL goes by its own clock, so no case here waits for a time to pass.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::FrameNo;
use loom_store::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{ClaimableIds, append, commit, create_owned, new_execution, stop_node, unlabelled};

on_every_store![
    a_dead_node_gives_up_its_places_and_a_repeated_commit_changes_nothing,
    keys_keep_their_order_and_their_limits_whatever_is_done,
    tenants_take_turns_at_a_shared_limit,
    a_later_deployment_changes_the_limits_of_what_waits,
];

const STEP: TicketFor = TicketFor::Step(FrameNo(0));
const NOW: u64 = 1_000_000;
const DAY: u64 = 86_400_000;

fn rules(limit: u64, is_keyed: bool) -> QueueRules {
    QueueRules {
        queue: "q".into(),
        counted_as: "q".into(),
        deployment: 1,
        concurrency: Some(ConcurrencyRule { limit, is_keyed }),
        ..QueueRules::default()
    }
}

fn ticket(rules: &QueueRules, concurrency_key: Option<i64>, rate_key: Option<i64>) -> TicketAction {
    TicketAction::Join(NewTicket {
        rules: Arc::new(rules.clone()),
        concurrency_key: concurrency_key.map(KeyHash),
        rate_key: rate_key.map(KeyHash),
        head_start: 0,
        debounce: None,
    })
}

/// Executions that each have one step in the queue.
struct Steps<'a> {
    store: &'a dyn Store,
    tips: BTreeMap<String, u64>,
}

impl<'a> Steps<'a> {
    fn new(store: &'a dyn Store) -> Self {
        Self { store, tips: BTreeMap::new() }
    }

    fn next_commit(&mut self, id: &str, action: TicketAction) -> Commit {
        let tip = self.tips.entry(id.into()).or_default();
        *tip += 1;
        let change = Change::Queue(QueueChange { queue: "q".into(), ticket: STEP, now: NOW, action });
        Commit { changes: vec![change], ..commit(id, *tip - 1, 1) }
    }

    /// Returns the executions that the change has called.
    async fn act(&mut self, id: &str, action: TicketAction) -> Vec<String> {
        let receipt = append(self.store, self.next_commit(id, action)).await.unwrap();
        receipt.queues.called.iter().map(ToString::to_string).collect()
    }

    async fn join(&mut self, node: &Membership, id: &str, action: TicketAction) -> Vec<String> {
        create_owned(self.store, new_execution(id), node).await.unwrap();
        self.act(id, action).await
    }
}

async fn a_dead_node_gives_up_its_places_and_a_repeated_commit_changes_nothing(store: &dyn Store) {
    let first = store.register_node().await.unwrap();
    let second = store.register_node().await.unwrap();
    let rules =
        QueueRules { rate: Some(RateRule { count: 2, period: DAY, is_keyed: false }), ..rules(1, false) };
    let mut steps = Steps::new(store);
    assert_eq!(steps.join(&first, "a", ticket(&rules, None, None)).await, ["a"]);
    let begin = steps.next_commit("a", TicketAction::Begin);
    append(store, begin.clone()).await.unwrap();
    assert!(append(store, begin).await.unwrap().queues.needs_sweep);
    assert_eq!(steps.join(&second, "b", ticket(&rules, None, None)).await, [""; 0]);
    let obstacle = async |id: &str| {
        store.queue_waits(WaitScope::Execution(id.into()), NOW, 9).await.unwrap().remove(0).obstacle
    };
    assert_eq!(obstacle("b").await, Obstacle::Concurrency(Some("a".into())));

    stop_node(store, first).await;
    let find_due =
        async || store.find_due(&unlabelled(&second), None, NOW, &ClaimLimits::per_flow(9)).await.unwrap();
    assert_eq!(find_due().await.queues, ["q".into()]);
    store.advance_queue(Arc::new(rules.clone()), NOW).await.unwrap();
    let due = find_due().await;
    assert_eq!((&*due.with_news, &*due.queues), (&["b".into()][..], &[][..]));
    assert_eq!(due.claimable_ids(), ["a".into()]);

    steps.act("b", TicketAction::Begin).await;
    steps.act("b", TicketAction::Leave(None)).await;
    assert_eq!(steps.join(&second, "c", ticket(&rules, None, None)).await, [""; 0]);
    assert_eq!(obstacle("c").await, Obstacle::Rate);
}

/// Joins, begins and leaves at random, with two different keys on each ticket, and checks each call against a model.
async fn keys_keep_their_order_and_their_limits_whatever_is_done(store: &dyn Store) {
    const PLACES: usize = 2;
    const RATE: usize = 12;
    struct Held {
        id: String,
        keys: [i64; 2],
        stage: TicketStage,
    }
    let node = store.register_node().await.unwrap();
    let rate = Some(RateRule { count: RATE as u64, period: DAY, is_keyed: true });
    let rules = QueueRules { rate, ..rules(PLACES as u64, true) };
    let mut random = StdRng::seed_from_u64(17);
    let mut steps = Steps::new(store);
    let mut held: Vec<Held> = Vec::new();
    let mut begun = BTreeMap::<i64, usize>::new();
    for number in 0..400 {
        let called = if held.is_empty() || random.random_ratio(2, 5) {
            let id = format!("e{number}");
            let keys = [random.random_range(1..4), random.random_range(1..6) << 8];
            held.push(Held { id: id.clone(), keys, stage: TicketStage::Waiting });
            steps.join(&node, &id, ticket(&rules, Some(keys[0]), Some(keys[1]))).await
        } else {
            let active =
                Vec::from_iter((0..held.len()).filter(|index| held[*index].stage != TicketStage::Waiting));
            let index = match active.len() {
                count @ 1.. if random.random_ratio(4, 5) => active[random.random_range(0..count)],
                _ => random.random_range(0..held.len()),
            };
            if matches!(held[index].stage, TicketStage::Called(_)) && random.random_ratio(5, 6) {
                held[index].stage = TicketStage::Begun;
                *begun.entry(held[index].keys[1]).or_default() += 1;
                steps.act(&held[index].id, TicketAction::Begin).await
            } else {
                steps.act(&held.remove(index).id, TicketAction::Leave(None)).await
            }
        };
        for id in called {
            let index = held.iter().position(|it| it.id == id).unwrap();
            let is_ahead = |it: &Held| it.keys == held[index].keys && it.stage != TicketStage::Begun;
            assert!(!held[..index].iter().any(is_ahead), "{id} has passed an earlier ticket");
            held[index].stage = TicketStage::Called(KeyHash(0));
        }
        let places =
            |key| held.iter().filter(|it| it.keys[0] == key && it.stage != TicketStage::Waiting).count();
        let is_called = |it: &Held| matches!(it.stage, TicketStage::Called(_));
        let rate_used = |key| {
            begun.get(&key).unwrap_or(&0)
                + held.iter().filter(|it| it.keys[1] == key && is_called(it)).count()
        };
        for (index, it) in held.iter().enumerate() {
            assert!(places(it.keys[0]) <= PLACES && rate_used(it.keys[1]) <= RATE, "a limit is exceeded");
            let is_first =
                !held[..index].iter().any(|other| other.keys == it.keys && other.stage != TicketStage::Begun);
            let could_go = is_first && places(it.keys[0]) < PLACES && rate_used(it.keys[1]) < RATE;
            assert!(
                it.stage != TicketStage::Waiting || !could_go,
                "{} waits for nothing after {number}",
                it.id
            );
        }
    }
    assert!(begun.values().any(|count| *count == RATE), "no rate was reached: {begun:?}");
    let size = store.queue_sizes(NOW).await.unwrap().remove(0);
    let waiting = held.iter().filter(|it| it.stage == TicketStage::Waiting).count();
    assert_eq!([size.waiting, size.running], [waiting, held.len() - waiting].map(|count| count as u64));
}

async fn tenants_take_turns_at_a_shared_limit(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    let mut steps = Steps::new(store);
    let mut order = Vec::new();
    for id in ["a~~1", "a~~2", "a~~3", "a~~4", "b~~1", "b~~2", "c~~1"] {
        order.extend(steps.join(&node, id, ticket(&rules(1, false), None, None)).await);
    }
    for index in 0..6 {
        let id = order[index].clone();
        order.extend(steps.act(&id, TicketAction::Leave(None)).await);
    }
    assert_eq!(order, ["a~~1", "b~~1", "c~~1", "a~~2", "b~~2", "a~~3", "a~~4"]);
}

async fn a_later_deployment_changes_the_limits_of_what_waits(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    let mut steps = Steps::new(store);
    let old = rules(1, true);
    steps.join(&node, "a", ticket(&old, Some(7), None)).await;
    steps.act("a", TicketAction::Begin).await;
    assert_eq!(steps.join(&node, "b", ticket(&old, Some(7), None)).await, [""; 0]);
    for version in [1, 2] {
        store.deploy(Deployment { version, catalog: "{}".into() }).await.unwrap();
    }
    let due = store.find_due(&unlabelled(&node), None, NOW, &ClaimLimits::per_flow(9)).await.unwrap();
    assert_eq!(due.queues, ["q".into()]);
    store.advance_queue(Arc::new(QueueRules { deployment: 2, ..rules(3, true) }), NOW).await.unwrap();
    assert_eq!(store.called_tickets(&"b".into()).await.unwrap()[0].stage, TicketStage::Called(KeyHash(7)));
    steps.act("b", TicketAction::Begin).await;
    assert_eq!(
        steps.join(&node, "c", ticket(&old, Some(7), None)).await,
        ["c"],
        "a late node brought back old rules"
    );
}
