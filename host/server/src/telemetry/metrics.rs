//! Prometheus metrics. No label holds what a flow or a client chooses, so their number is bounded.

use std::{sync::atomic::AtomicU64, time::Duration};

use loom_engine::notify::{Ended, EndedKind};
use loom_store::Group;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

pub(crate) struct Metrics {
    /// Locked for a scrape, as that sets the gauges afresh.
    registry: Mutex<Registry>,
    executions: Labelled<Histogram>,
    steps: Labelled<Histogram>,
    attempts: Labelled<Histogram>,
    requests: Labelled<Histogram>,
    tokens: Labelled<Counter>,
    cost: Labelled<Counter<f64, AtomicU64>>,
    open: Labelled<Gauge>,
    busy: Gauge,
    pub(super) dropped_spans: Counter,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}

impl Metrics {
    pub(super) fn new() -> Self {
        // From a millisecond to over an hour.
        let times = || Labelled::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 12)));
        let mut registry = Registry::with_prefix("loom");
        let all = &mut registry;
        Self {
            executions: add(
                all,
                "execution_seconds",
                "Executions that have ended, from their start",
                times(),
            ),
            steps: add(all, "step_seconds", "Steps that have an outcome, from their call", times()),
            attempts: add(all, "attempt_seconds", "Attempts that have ended", times()),
            requests: add(all, "http_request_seconds", "Requests, to the head of their answer", times()),
            tokens: add(all, "tokens", "Tokens that tools have reported", Labelled::default()),
            cost: add(all, "cost_usd", "Dollars that tools have reported", Labelled::default()),
            open: add(all, "open_executions", "Stored executions that have not ended", Labelled::default()),
            busy: add(all, "busy_executions", "Executions that this node is working on", Gauge::default()),
            dropped_spans: add(
                all,
                "dropped_spans",
                "Spans that found the queue for the collector full",
                Counter::default(),
            ),
            registry: Mutex::new(registry),
        }
    }

    pub(super) fn count(&self, ended: &Ended) {
        let seconds = (ended.ended_at - ended.started_at) as f64 / 1000.0;
        let (flow, outcome) =
            (("flow", &*ended.flow), ("outcome", if ended.failure.is_some() { "failed" } else { "ok" }));
        match &ended.kind {
            EndedKind::Execution(status) => {
                self.executions.get_or_create(&labels([flow, ("status", status.name())])).observe(seconds)
            }
            EndedKind::Step { tool, attempts, .. } => {
                // Only an attempt shows that the flow did not make the name up.
                let tool = if *attempts == 0 && ended.failure.is_some() { "" } else { tool };
                self.steps.get_or_create(&labels([flow, ("tool", tool), outcome])).observe(seconds)
            }
            EndedKind::Attempt { tool } => {
                self.attempts.get_or_create(&labels([("tool", tool), outcome])).observe(seconds);
                if ended.usage.tokens > 0 || ended.usage.cost_usd.0 > 0 {
                    let payer = labels([flow, ("tool", tool)]);
                    self.tokens.get_or_create(&payer).inc_by(ended.usage.tokens);
                    self.cost.get_or_create(&payer).inc_by(ended.usage.cost_usd.0 as f64 / 1e9);
                }
            }
        }
    }

    pub(crate) fn request(&self, route: &str, status: u16, took: Duration) {
        self.requests
            .get_or_create(&labels([("route", route), ("status", &status.to_string())]))
            .observe(took.as_secs_f64());
    }

    pub(crate) fn encode(&self, open: &[Group], busy: usize) -> String {
        let (registry, mut text) = (self.registry.lock(), String::new());
        self.open.clear();
        for Group { oldest: row, count } in open {
            let state = row.listing.reason.map_or(row.listing.status.name(), |reason| reason.name());
            self.open.get_or_create(&labels([("flow", &row.flow), ("state", state)])).inc_by(*count as i64);
        }
        self.busy.set(busy as i64);
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes anything");
        text
    }
}
