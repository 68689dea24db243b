//! The crate's entry point.

use std::{convert::Infallible, path::Path, sync::Arc};

use loom_engine::{Engine, notify::Watch};
use loom_journal::{Envelope, ExecutionId, Sequence, Surfaces};
use loom_manifest::Span;
use loom_store::Row;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    access::{Caller, TokenStore},
    background::{
        early_mail::{self, Mail},
        housekeeping, projections,
    },
    context::{Context, waiting},
    error::Result,
    operations::{self, Operation, SurfaceView, ViewFrame, ViewReader, VisibleProgress},
};

/// Loom's operations on one node.
///
/// [`call`](Self::call) checks the caller's action. The other methods support the server's routes
/// that are not operations, such as streams and backups, and those routes check the action themselves.
pub struct Api {
    context: Context,
}

impl Api {
    /// Offers the operations on `engine`.
    pub fn new(engine: Engine) -> Self {
        Self { context: Context::new(engine) }
    }

    /// Refuses all new code and every rollback from now on.
    pub fn with_fixed_code(mut self) -> Self {
        self.context.is_code_fixed = true;
        self
    }

    /// Runs an operation, if `caller` has the action that it requires.
    pub async fn call<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        operations::call(&self.context, caller, operation).await
    }

    /// Runs executions as they become due, and does housekeeping, for as long as the future is polled.
    pub fn serve(self: &Arc<Self>) -> impl Future<Output = Infallible> {
        self.context.serving.start();
        async {
            // Compacting or folding a long log would delay the engine's sweep, so each has its own task.
            // Dropping this future drops the set, which aborts those tasks.
            let mut tasks = JoinSet::new();
            let api = self.clone();
            tasks.spawn(async move { housekeeping::run(&api.context).await });
            let api = self.clone();
            tasks.spawn(async move { projections::run(&api.context).await });
            loom_admin::serve(&self.context.engine).await
        }
    }

    /// Ends every wait, lets running attempts with effects finish, and releases every execution.
    pub async fn shutdown(&self) {
        // A client that has seen the node stopping may rely on it to start no further step.
        self.context.engine.stop_starting();
        self.context.serving.stop();
        self.context.engine.shutdown().await;
    }

    /// True if this node was serving and its shutdown has begun.
    pub fn is_stopping(&self) -> bool {
        self.context.serving.is_stopping()
    }

    /// Waits until [`is_stopping`](Self::is_stopping) is true.
    pub async fn stopping(&self) {
        self.context.serving.stopping().await;
    }

    /// The node's engine. The engine does not check access.
    pub fn engine(&self) -> &Engine {
        &self.context.engine
    }

    /// The stored tokens.
    pub fn tokens(&self) -> TokenStore<'_> {
        self.context.tokens()
    }

    /// Writes a backup to the empty file `path`: the subjects' keys if `of_keys`, or else everything else.
    pub async fn backup(&self, path: &Path, of_keys: bool) -> Result<()> {
        if of_keys {
            self.context.store().backup_keys(path).await?;
        } else {
            self.context.store().backup(path).await?;
        }
        Ok(())
    }

    /// Finds the execution that `id` names. One outside the caller's tenant, flows or scope is reported as missing.
    pub async fn locate(&self, caller: &Caller, id: &str) -> Result<Row> {
        self.context.locate(caller, id).await.map_err(|error| caller.redact(error))
    }

    /// Returns the steps of the execution `id` whose progress `caller` may see.
    pub async fn visible_progress(&self, caller: &Caller, id: &ExecutionId) -> Result<VisibleProgress> {
        VisibleProgress::of(&self.context, caller, id).await
    }

    /// Waits until a watched execution may have a new commit. Returns false if `deadline` passes first, or
    /// if the node is stopping.
    pub async fn wait_for_commit(&self, watch: &mut Watch, deadline: Instant) -> bool {
        waiting::wait_for_commit(&self.context, watch, deadline).await
    }

    /// Returns the surface `name` as of the last event of `row`.
    ///
    /// `surfaces` must hold the fold of the events before `from`. This folds the later events into it.
    pub async fn read_surface(
        &self,
        row: &Row,
        name: &str,
        from: Sequence,
        surfaces: &mut Surfaces,
    ) -> Result<SurfaceView> {
        operations::read_surface(&self.context, row, name, from, surfaces).await
    }

    /// Returns the messages of an agent that `caller` may see, from the event `from` of `row` on. The second
    /// value is where the next page begins.
    pub async fn read_conversation(
        &self,
        caller: &Caller,
        row: &Row,
        from: Sequence,
    ) -> Result<(Vec<Envelope>, Sequence)> {
        if !operations::is_agent(&self.context.engine.history().outline(row).await?) {
            return Ok((Vec::new(), row.tip.next()));
        }
        operations::read_messages(&self.context, caller, row, from).await
    }

    /// Draws the view that `reader` follows. Returns `None` if it cannot have changed since the last call.
    pub async fn read_view(&self, caller: &Caller, reader: &mut ViewReader) -> Result<Option<ViewFrame>> {
        reader.next_frame(&self.context, caller).await.map_err(|error| caller.redact(error))
    }

    /// Delivers a webhook's message or answer. If the recipient does not exist yet, this stores the mail
    /// for `keep_for`, which defaults to a day.
    pub async fn deliver_or_keep(&self, caller: &Caller, mail: Mail, keep_for: Option<Span>) -> Result<()> {
        early_mail::deliver_or_keep(&self.context, caller, mail, keep_for).await
    }
}
