//! How much work waits, and for how long it has waited.

use loom_engine::{Engine, catalog::QueueKind, commands::worker_queues};
use loom_journal::Millis;
use loom_store::QueueSize;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::responses,
};

requests! {
    /// Returns the queue of each flow and tool that has a limit, the queues of workers, and what the attempts on
    /// this node use.
    Queues {}
}

responses! {
    /// The work that waits.
    QueueReport {
        /// The queues, which all nodes share.
        queues: Vec<QueueView>,
        /// The queues that workers claim tasks from.
        workers: Vec<WorkerQueueView>,
        /// The node that answered the request.
        node: NodeView
    }

    /// The queue of one flow or tool.
    QueueView {
        /// `flow` if starts wait in the queue, and `tool` if steps do.
        kind: QueueKind,
        /// The name of the flow or the tool.
        name: String,
        /// The name of its project.
        project: String,
        /// How many starts or steps wait for their turn.
        depth: u64,
        /// The depth as it was between one and two minutes ago.
        earlier_depth: u64,
        /// How many chains or attempts have had their turn and have not ended.
        running: u64;
        /// For how many milliseconds the oldest start or step has waited.
        oldest_age_ms: u64,
        /// If the breaker is open, the time from which it lets an attempt through.
        breaker_open_until: Millis
    }

    /// One queue of tasks for workers.
    WorkerQueueView {
        /// The queue's name, as the tools' `worker` gives it.
        name: String,
        /// How many tasks wait for a worker.
        depth: u64,
        /// How many tasks the workers hold.
        running: u64;
        /// For how many milliseconds the first task in line has waited.
        oldest_age_ms: u64
    }

    /// The attempts on one node.
    NodeView {
        /// What the running attempts use.
        resources: Vec<ResourceView>,
        /// How many executions wait for room for an attempt.
        depth: u64;
        /// For how many milliseconds the oldest of them has waited.
        oldest_age_ms: u64
    }

    /// One resource that bounds the attempts on a node.
    ResourceView {
        /// `attempts`, `instances`, `memory` (in bytes), `descriptors` or `computing`.
        name: String,
        /// How much is in use.
        used: u64,
        /// How much attempts may use.
        size: u64
    }
}

impl QueueView {
    /// Returns `None` if the deployment no longer knows the queue's flow or tool.
    pub(super) fn of(engine: &Engine, size: &QueueSize) -> Option<Self> {
        let catalog = engine.catalog();
        let spec = catalog.find_queue(&size.queue)?;
        Some(Self {
            kind: spec.kind,
            name: spec.name.into(),
            project: spec.project_name().into(),
            depth: size.waiting,
            earlier_depth: size.waiting_earlier,
            running: size.running,
            oldest_age_ms: size.oldest_at.map(|at| engine.now().saturating_sub(at)),
            breaker_open_until: size.breaker_open_until,
        })
    }
}

impl NodeView {
    pub(super) fn of(engine: &Engine) -> Self {
        let attempts = engine.attempts();
        let resources = attempts.resources.into_iter();
        Self {
            resources: resources
                .map(|it| ResourceView { name: it.name.into(), used: it.used, size: it.size })
                .collect(),
            depth: attempts.waiting,
            oldest_age_ms: attempts.oldest_at.map(|at| engine.now().saturating_sub(at)),
        }
    }
}

impl QueueReport {
    /// Reads the report from the store and from the node.
    pub async fn read(engine: &Engine) -> Result<Self> {
        let sizes = engine.store().queue_sizes(engine.now()).await?;
        engine.refresh_catalog().await?;
        let queues = sizes.iter().filter_map(|size| QueueView::of(engine, size)).collect();
        let mut workers = Vec::new();
        for name in worker_queues(engine).await? {
            let backlog = engine.store().task_backlog(&name).await?;
            let oldest_age_ms = backlog.first.map(|(_, at)| engine.now().saturating_sub(at));
            workers.push(WorkerQueueView {
                name,
                depth: backlog.waiting,
                running: backlog.claimed,
                oldest_age_ms,
            });
        }
        Ok(Self { queues, workers, node: NodeView::of(engine) })
    }
}

impl Operation for Queues {
    type Output = QueueReport;
    const ROUTE: Route = Route::get("/v1/queues", Action::Metrics);

    async fn run(self, context: &Context, _: &Caller) -> Result<QueueReport> {
        QueueReport::read(&context.engine).await
    }
}
