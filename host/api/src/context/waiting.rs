use std::time::Duration;

use loom_engine::notify::{CommitOutcome, Watch};
use loom_journal::{ExecutionId, Json};
use loom_manifest::Span;
use loom_store::{READY, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::Api;
use crate::error::Result;

/// A caller who waits sleeps through timers due within this.
const PATIENCE: Span = Span(60_000);
/// The longest wait of one request.
pub const LONGEST_WAIT: Span = Span(300_000);
/// How often a waiter looks for what other processes have written.
const POLL: Duration = Duration::from_millis(250);

/// What a wait for a chain has found.
pub(crate) enum Reached {
    Head(Box<Row>),
    /// It has just completed on this node, so nothing had to be read.
    Output(Json),
}

impl Api {
    pub(crate) async fn is_parked(&self, head: &Row) -> Result<bool> {
        Ok(self.engine.is_parked(head, PATIENCE).await?)
    }

    /// Lets a new execution get as far as its first wait, for at most `wait`.
    pub(crate) async fn open_gates(&self, id: &ExecutionId, wait: Span) -> Result<()> {
        if !self.is_serving() {
            self.engine.drive(id, Span(0)).await;
        }
        let (mut watch, deadline) = (self.engine.watch(id), deadline(wait));
        while self.engine.history().head(&id.0).await?.listing.wake_at == Some(READY)
            && self.news(&mut watch, deadline).await
        {}
        Ok(())
    }

    /// Waits until something may have been committed. False once `deadline` has passed, or the node is stopping.
    pub async fn news(&self, watch: &mut Watch, deadline: Instant) -> bool {
        self.hear(watch.committed(), deadline).await.is_some()
    }

    /// What `news` gives, or the default once it is time to look for what other processes have done.
    async fn hear<T: Default>(&self, news: impl Future<Output = T>, deadline: Instant) -> Option<T> {
        let poll = Instant::now() + POLL;
        tokio::select! {
            biased;
            () = self.stopped() => None,
            news = news, if Instant::now() < deadline => Some(news),
            () = sleep_until(poll.min(deadline)) => (poll < deadline).then(T::default),
        }
    }

    /// Waits until the chain of `id` has got so far, for at most `wait`. `watch` is one that has missed nothing.
    pub(crate) async fn wait(
        &self,
        (id, watch): (&ExecutionId, Option<Watch>),
        wait: Option<Span>,
        until: Until,
    ) -> Result<Reached> {
        let head = async || Ok(Reached::Head(self.engine.history().head(&id.0).await?.into()));
        let Some(wait) = wait else { return head().await };
        if !self.is_serving() {
            let head = self.engine.drive(id, PATIENCE).await;
            return Ok(Reached::Head(head.ok_or_else(|| loom_engine::Error::no_execution(&id.0))?.into()));
        }
        let (mut is_new, deadline) = (watch.is_some(), deadline(wait));
        let mut watch = watch.unwrap_or_else(|| self.engine.watch(id));
        loop {
            if !std::mem::take(&mut is_new) {
                let head = self.engine.history().head(&id.0).await?;
                if head.has_ended() || (until == Until::Parked && self.is_parked(&head).await?) {
                    return Ok(Reached::Head(head.into()));
                }
            }
            match self.hear(watch.stopped(), deadline).await {
                Some(CommitOutcome::Completed(head, output)) if head.chain() == id.chain() => {
                    return Ok(Reached::Output(output));
                }
                Some(_) => {}
                None => return head().await,
            }
        }
    }
}

pub(crate) fn deadline(wait: Span) -> Instant {
    Instant::now() + Duration::from_millis(wait.min(LONGEST_WAIT).0)
}

/// What ends a wait early.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The chain's end.
    #[default]
    Ended,
    /// That, or a wait for something outside, or for a time over a minute away.
    Parked,
}
