//! Prometheus metrics. No label holds a value that a flow or a client can choose, so the number of
//! series is bounded.

use std::{sync::atomic::AtomicU64, time::Duration};

use loom_api::operations::QueueReport;
use loom_engine::notify::{Ended, EndedKind};
use loom_store::ExecutionGroup;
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

type Labels = Vec<(&'static str, String)>;
type Labelled<M> = Family<Labels, M>;

pub(crate) struct Metrics {
    /// A scrape holds this lock, because it resets the gauges.
    registry: Mutex<Registry>,
    executions: Labelled<Histogram>,
    steps: Labelled<Histogram>,
    attempts: Labelled<Histogram>,
    requests: Labelled<Histogram>,
    tokens: Labelled<Counter>,
    cost: Labelled<Counter<f64, AtomicU64>>,
    open: Labelled<Gauge>,
    busy: Gauge,
    queue_depth: Labelled<Gauge>,
    queue_age: Labelled<Gauge<f64, AtomicU64>>,
    queue_running: Labelled<Gauge>,
    breaker_open: Labelled<Gauge>,
    resource_used: Labelled<Gauge>,
    resource_size: Labelled<Gauge>,
    pub(super) dropped_spans: Counter,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("loom");
        Self {
            executions: register_durations(
                &mut registry,
                "execution_seconds",
                "Time from an execution's start to its end",
            ),
            steps: register_durations(
                &mut registry,
                "step_seconds",
                "Time from a step's call to its outcome",
            ),
            attempts: register_durations(
                &mut registry,
                "attempt_seconds",
                "Time from an attempt's start to its end",
            ),
            requests: register_durations(
                &mut registry,
                "http_request_seconds",
                "Time from a request to the head of its response",
            ),
            tokens: register(&mut registry, "tokens", "Tokens that tools have reported"),
            cost: register(&mut registry, "cost_usd", "Dollars that tools have reported"),
            open: register(&mut registry, "open_executions", "Stored executions that have not ended"),
            busy: register(&mut registry, "busy_executions", "Executions that this node is working on"),
            queue_depth: register(&mut registry, "queue_depth", "Starts or steps that wait in a queue"),
            queue_age: register(
                &mut registry,
                "queue_oldest_age_seconds",
                "Time for which the oldest item of a queue has waited",
            ),
            queue_running: register(
                &mut registry,
                "queue_running",
                "Chains or attempts that have had their turn and have not ended",
            ),
            breaker_open: register(&mut registry, "breaker_open", "1 if a tool's breaker is open"),
            resource_used: register(
                &mut registry,
                "attempt_resource_used",
                "What the attempts on this node use",
            ),
            resource_size: register(
                &mut registry,
                "attempt_resource_size",
                "What the attempts on this node may use",
            ),
            dropped_spans: register(
                &mut registry,
                "dropped_spans",
                "Spans that were dropped because the collector's queue was full",
            ),
            registry: Mutex::new(registry),
        }
    }

    /// Records an execution, a step or an attempt that has ended.
    pub(super) fn record_ended(&self, ended: &Ended) {
        let seconds = (ended.ended_at - ended.started_at) as f64 / 1000.0;
        let flow = ("flow", &*ended.flow);
        let outcome = ("outcome", if ended.failure.is_some() { "failed" } else { "ok" });
        match &ended.kind {
            EndedKind::Execution(status) => {
                self.executions.get_or_create(&labels([flow, ("status", status.name())])).observe(seconds)
            }
            EndedKind::Step { tool, attempts, .. } => {
                // A step that failed with no attempt may name a tool that does not exist, so it gets no tool label.
                let tool = if *attempts == 0 && ended.failure.is_some() { "" } else { tool };
                self.steps.get_or_create(&labels([flow, ("tool", tool), outcome])).observe(seconds)
            }
            EndedKind::Attempt { tool } => {
                self.attempts.get_or_create(&labels([("tool", tool), outcome])).observe(seconds);
                if ended.usage.tokens > 0 || ended.usage.cost_usd.0 > 0 {
                    let flow_and_tool = labels([flow, ("tool", tool)]);
                    self.tokens.get_or_create(&flow_and_tool).inc_by(ended.usage.tokens);
                    self.cost.get_or_create(&flow_and_tool).inc_by(ended.usage.cost_usd.0 as f64 / 1e9);
                }
            }
        }
    }

    pub(crate) fn record_request(&self, route: &str, status: u16, elapsed: Duration) {
        let labels = labels([("route", route), ("status", &status.to_string())]);
        self.requests.get_or_create(&labels).observe(elapsed.as_secs_f64());
    }

    fn set_queues(&self, report: &QueueReport) {
        for family in [&self.queue_depth, &self.queue_running, &self.breaker_open] {
            family.clear();
        }
        self.queue_age.clear();
        let set_backlog = |labels: &Labels, depth: u64, age_ms: Option<u64>| {
            self.queue_depth.get_or_create(labels).set(depth as i64);
            self.queue_age.get_or_create(labels).set(age_ms.unwrap_or(0) as f64 / 1000.0);
        };
        for queue in &report.queues {
            let labels =
                labels([("kind", queue.kind.name()), ("project", &queue.project), ("name", &queue.name)]);
            set_backlog(&labels, queue.depth, queue.oldest_age_ms);
            self.queue_running.get_or_create(&labels).set(queue.running as i64);
            self.breaker_open.get_or_create(&labels).set(queue.breaker_open_until.is_some().into());
        }
        for queue in &report.workers {
            let labels = labels([("kind", "worker"), ("project", ""), ("name", &queue.name)]);
            set_backlog(&labels, queue.depth, queue.oldest_age_ms);
            self.queue_running.get_or_create(&labels).set(queue.running as i64);
        }
        let node = &report.node;
        set_backlog(
            &labels([("kind", "node"), ("project", ""), ("name", "")]),
            node.depth,
            node.oldest_age_ms,
        );
        for resource in &node.resources {
            let labels = labels([("resource", &resource.name)]);
            self.resource_used.get_or_create(&labels).set(resource.used as i64);
            self.resource_size.get_or_create(&labels).set(resource.size as i64);
        }
    }

    /// Sets the gauges, and returns the text of a scrape.
    pub(crate) fn encode(&self, open: &[ExecutionGroup], busy: usize, queues: &QueueReport) -> String {
        let registry = self.registry.lock();
        self.open.clear();
        for ExecutionGroup { oldest: row, count } in open {
            let state = row.listing.reason.map_or(row.listing.status.name(), |reason| reason.name());
            self.open.get_or_create(&labels([("flow", &row.flow), ("state", state)])).inc_by(*count as i64);
        }
        self.busy.set(busy as i64);
        self.set_queues(queues);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("writing to a string cannot fail");
        text
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// The buckets run from a millisecond to over an hour.
fn register_durations(registry: &mut Registry, name: &str, help: &str) -> Labelled<Histogram> {
    let metric = Labelled::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 12)));
    registry.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}
