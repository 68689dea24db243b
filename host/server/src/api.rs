//! The operations.

use std::sync::Arc;

use loom_engine::{
    Bundle, Engine, Error, Launch, Limits, Pauses, Release, Replied, Result, Runtime, Scope, Span,
    StartRequest,
};
use loom_journal::{
    Body, Envelope, ExecutionId, Json, Record, Sequence, Status,
    payload::{Ending, Verdict},
};
use loom_store::{Filter, Row};

use crate::views::{Delivery, Deployed, Progress, Reach, Replayed, StateView, Summary, Waiting};

/// A caller who waits sleeps through timers due within this.
const PATIENCE: Span = Span(60_000);
/// How many of the things that an execution waits on are listed.
const MAX_WAITS: usize = 20;
const EVENTS_PAGE: usize = 1000;

/// Loom's operations, on one node.
pub struct Api {
    engine: Engine,
    runtime: Arc<dyn Runtime>,
}

impl Api {
    /// `runtime` is the one that `engine` was given.
    pub fn new(engine: Engine, runtime: Arc<dyn Runtime>) -> Self {
        Self { engine, runtime }
    }

    /// The limits last deployed.
    pub fn limits(&self) -> Limits {
        self.engine.limits()
    }

    /// Compiles and checks a bundle, storing nothing.
    pub async fn check(&self, bundle: Bundle) -> Result<Release> {
        Release::check(&*self.runtime, bundle, self.limits()).await
    }

    /// Registers a release's flows and tools.
    pub async fn deploy(&self, release: &Release) -> Result<Deployed> {
        let version = self.engine.deploy(release).await?;
        let (flows, tools) =
            (release.flows().map(Into::into).collect(), release.tools().map(Into::into).collect());
        Ok(Deployed { version, flows, tools })
    }

    /// Says who may reach what in a release, and what looks amiss.
    pub fn reach(&self, release: &Release) -> Reach {
        Reach::of(release, &*self.runtime)
    }

    /// Holds or lets go of a flow, a tool or everything, and returns all that is held.
    pub async fn set_paused(&self, scope: &Scope, paused: bool) -> Result<Pauses> {
        self.engine.set_paused(scope, paused).await
    }

    /// Enqueues an execution, or finds the one with this id.
    pub async fn start(&self, request: &StartRequest) -> Result<Progress> {
        self.progress(&self.engine.start(request, None, Launch::Queued).await?.0).await
    }

    /// Deploys `release` and starts or joins an execution, to be [finished](Self::finish) here.
    pub async fn begin(&self, request: &StartRequest, release: Option<&Release>) -> Result<ExecutionId> {
        self.engine.start(request, release, Launch::Here).await
    }

    /// How far the chain of `id` has got.
    pub async fn progress(&self, id: &str) -> Result<Progress> {
        self.progress_of(self.engine.head(id).await?).await
    }

    /// Drives an execution until it ends or waits for something outside.
    pub async fn finish(&self, id: &str) -> Result<Progress> {
        let id = self.engine.locate(id).await?.id;
        self.progress_of(self.engine.drive(&id, PATIENCE).await).await
    }

    /// Runs what is due or abandoned, in the family of `id` or everywhere, and lists it as it now stands.
    pub async fn recover(&self, id: Option<&ExecutionId>) -> Result<Vec<Summary>> {
        let mut summaries = Vec::new();
        for id in self.engine.recover(id.map(ExecutionId::root).as_ref()).await {
            summaries.extend(self.engine.store().head(&id).await?.map(Summary::from));
        }
        summaries.dedup_by(|a, b| a.execution_id == b.execution_id);
        Ok(summaries)
    }

    /// Runs everything as it becomes due, for ever.
    pub async fn serve(&self) -> std::convert::Infallible {
        self.engine.serve().await
    }

    /// Stores the answer to a gate.
    pub async fn resume(&self, id: &str, gate: &str, payload: Json) -> Result<Replied> {
        let row = self.engine.head(id).await?;
        // An execution that was only enqueued has opened no gate yet.
        if row.listing.status == Status::Pending {
            self.engine.drive(&row.id, Span(0)).await;
        }
        self.engine.resume(id, gate, payload).await
    }

    /// What has become of a stored answer.
    pub async fn delivery(&self, answer: &Replied) -> Result<Delivery> {
        let row = self.engine.store().find(&answer.execution).await?.expect("it was answered");
        let state = self.engine.state(&row, None).await?;
        Ok(match state.frame(answer.frame).map(|frame| frame.settled.as_ref()) {
            Some(Some(settled)) if settled.outcome.is_ok() => Delivery::Delivered,
            Some(None) if state.listens(answer.frame) => Delivery::Queued,
            _ => Delivery::TooLate,
        })
    }

    /// Puts a message in a chain's inbox.
    pub async fn send(
        &self,
        id: &str,
        topic: &str,
        payload: Json,
        message_id: Option<&str>,
    ) -> Result<Delivery> {
        let is_new = self.engine.send(id, topic, payload, message_id).await?;
        Ok(if is_new { Delivery::Accepted } else { Delivery::Duplicate })
    }

    /// Asks a chain to stop.
    pub async fn cancel(&self, id: &str, reason: String, force: bool) -> Result<()> {
        self.engine.cancel(id, reason, force).await
    }

    /// Settles a step that is in doubt or out of attempts.
    pub async fn resolve(&self, id: &str, step: &str, verdict: Verdict) -> Result<()> {
        self.engine.resolve(id, step, verdict).await.map(drop)
    }

    /// Revives a failed or blocked execution.
    pub async fn retry(&self, id: &str, module: Option<&Release>) -> Result<()> {
        self.engine.retry(id, module).await
    }

    /// A page of executions, newest first.
    pub async fn list(&self, filter: &Filter) -> Result<Vec<Summary>> {
        Ok(self.engine.store().list(filter).await?.into_iter().map(Summary::from).collect())
    }

    /// The execution that `id` reaches.
    pub async fn summary(&self, id: &str) -> Result<Summary> {
        self.engine.locate(id).await.map(Summary::from)
    }

    /// An execution's state, now or just after the event `at`.
    pub async fn show(&self, id: &str, at: Option<Sequence>) -> Result<StateView> {
        let state = self.engine.state(&self.engine.locate(id).await?, at).await?;
        Ok(StateView::new(&state, MAX_WAITS))
    }

    /// Some events of exactly the execution `id`, starting at `from`. Empty at the end of its log.
    pub async fn events(&self, id: &ExecutionId, from: Sequence) -> Result<Vec<Envelope>> {
        let store = self.engine.store();
        let row =
            store.find(id).await?.ok_or_else(|| Error::NotFound(format!("there is no execution {id}")))?;
        let records = self.records(id, from).await?;
        Ok(records
            .iter()
            .map(|record| record.envelope(id, &row.flow))
            .collect::<std::result::Result<_, _>>()?)
    }

    /// The same events as they are stored, for a caller that decodes them.
    pub async fn records(&self, id: &ExecutionId, from: Sequence) -> Result<Vec<Record>> {
        Ok(self.engine.store().events(id, from, EVENTS_PAGE).await?)
    }

    /// Checks a log against its pinned module, or against `module`, with no effects.
    pub async fn replay(&self, id: &str, module: Option<&Release>) -> Result<Replayed> {
        let state = self.engine.state(&self.engine.locate(id).await?, None).await?;
        let difference = self.engine.replay(&state, module).await?;
        Ok(Replayed {
            execution_id: state.id,
            calls: state.frames.len(),
            matches: difference.is_none(),
            difference,
        })
    }

    /// Waits for running attempts with effects, and lets go of every execution.
    pub async fn shutdown(&self) {
        self.engine.shutdown().await;
    }

    async fn progress_of(&self, row: Row) -> Result<Progress> {
        let (store, status) = (self.engine.store(), row.listing.status);
        let mut progress = Progress::new(&row);
        if status.is_terminal() {
            // The last event says it all, so a long log is not folded again.
            for record in store.events(&row.id, row.tip, 1).await? {
                match record.decode()?.body {
                    Body::Completed(end) => progress.end(Some(Ending::Completed(end.output)), None),
                    Body::Failed(end) => progress.end(Some(Ending::Failed(end.error)), None),
                    Body::Cancelled(end) => progress.end(None, Some(end.reason)),
                    _ => {}
                }
            }
        } else if status == Status::Suspended {
            progress.waiting = Waiting::all(&self.engine.state(&row, None).await?, MAX_WAITS);
            // What holds up a child holds up its parent.
            let mut next = 0;
            while let Some(wait) = progress.waiting.get(next).filter(|_| next < MAX_WAITS) {
                if let Some(child) = &wait.child
                    && let Some(child) = store.head(child).await?
                {
                    progress.waiting.extend(Waiting::all(&self.engine.state(&child, None).await?, MAX_WAITS));
                }
                next += 1;
            }
        }
        Ok(progress)
    }
}
