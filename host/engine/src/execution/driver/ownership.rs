//! A driver's start and end: claiming an execution, loading its state, and letting go of it.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis, State};
use loom_store::{Claim, ClaimingNode, Fence, MailNo, READY, Ticket};

use super::{Driver, DriverError, instance::Guest};
use crate::{
    capacity::{Parties, Signals},
    execution::{DriverContext, FreshExecution, Supervisor, WriteContext, listing},
    history::Redaction,
    storage::Lease,
};

/// How a driver gets its execution, and what it may do with it.
pub(crate) enum DriverMode {
    /// The driver claims the execution if a node with these labels may run it.
    Claim(Arc<[String]>),
    /// Like `Claim`, but the execution need not be due, because a request waits for it.
    ClaimForRequest(Arc<[String]>),
    /// This node has just created the execution, or is about to.
    Fresh(Box<FreshExecution>),
    /// The driver claims the execution, acts on its notices, and runs nothing.
    NoticesOnly,
}

impl DriverMode {
    pub(crate) fn stays_with_caller(&self) -> bool {
        let Self::Fresh(fresh) = self else { return false };
        fresh.pending.as_ref().is_some_and(|pending| pending.stays_with_caller)
    }
}

/// An execution that this node owns, either as its creator or through a claim.
pub(super) struct OwnedExecution {
    pub(super) state: State,
    pub(super) writer: WriteContext,
    /// The number of the latest mail of the execution's chain.
    pub(super) mail: MailNo,
    pub(super) fence: Fence,
    pub(super) tickets: Vec<Ticket>,
    /// True if the execution's last owner stopped without letting go of it.
    was_interrupted: bool,
}

/// Drives `id` until it ends, waits with no instance in memory, or is lost to another node. Returns the time at
/// which a sweep should next take it up, if there is one.
pub(crate) async fn run(
    context: &Arc<DriverContext>,
    supervisor: Arc<dyn Supervisor>,
    parties: Parties,
    id: &ExecutionId,
    signals: &Arc<Signals>,
    mode: DriverMode,
) -> Option<Millis> {
    let is_notices_only = matches!(mode, DriverMode::NoticesOnly);
    let mut pending_create = None;
    let execution = match mode {
        DriverMode::Fresh(fresh) => {
            let FreshExecution { state, writer, mail, ticket, pending } = *fresh;
            pending_create = pending;
            OwnedExecution {
                state,
                writer,
                mail,
                fence: Fence::FIRST,
                tickets: Vec::from_iter(ticket),
                was_interrupted: false,
            }
        }
        mode => {
            let lease = context.storage.lease();
            // A driver that runs nothing needs no label.
            let must_be_due = !matches!(mode, DriverMode::ClaimForRequest(_));
            let labels = match mode {
                DriverMode::Claim(labels) | DriverMode::ClaimForRequest(labels) => Some(labels),
                _ => None,
            };
            let node = ClaimingNode { id: lease.node, labels };
            match claim_and_load(context, id, &node, lease, must_be_due).await {
                Ok(Some(execution)) => execution,
                Ok(None) => return None,
                Err(why) => {
                    context.storage.set_aside(id, node.id, why).await;
                    return Some(READY);
                }
            }
        }
    };
    let was_interrupted = execution.was_interrupted;
    let mut driver =
        Driver::new(context.clone(), supervisor, parties, signals.clone(), is_notices_only, execution);
    if let Some(pending) = pending_create
        && !driver.create(pending).await
    {
        return None;
    }

    let lease = driver.log.writer.lease.clone();
    let set_aside_reason = match driver.drive(was_interrupted).await {
        Ok(()) => driver.set_aside_reason(),
        Err(DriverError::CommitFailed(fault) | DriverError::ReadFailed(fault)) => Some(fault.to_string()),
        Err(DriverError::Fenced) => {
            // The node itself warns of a lost lease.
            if !lease.is_lost() {
                tracing::warn!("{id} was taken over by another node");
            }
            None
        }
    };
    let Some(why) = set_aside_reason else {
        return driver
            .admission_wait()
            .map_or_else(|| listing::of(driver.state()).wake_at, |wait| wait.wake_at);
    };
    // Dropping the driver stops its attempts. That must happen before `loom retry` can begin others.
    drop(driver);
    context.storage.set_aside(id, lease.node, why).await;
    Some(READY)
}

/// Returns `None` if this node cannot claim the execution. An error says why the execution cannot run.
async fn claim_and_load(
    context: &DriverContext,
    id: &ExecutionId,
    node: &ClaimingNode,
    lease: Arc<Lease>,
    must_be_due: bool,
) -> Result<Option<OwnedExecution>, String> {
    let storage = &context.storage;
    let claim = || match must_be_due {
        true => storage.store().claim(id, node, storage.clock().now()),
        false => storage.store().claim_even_if_idle(id, node),
    };
    let claimed = storage.retry_store(claim).await;
    let Some(Claim { row, fence, mail, interrupted, tickets }) =
        claimed.map_err(|fault| fault.to_string())?
    else {
        return Ok(None);
    };
    let load = || async {
        let mut reader = context.history.reader(&row, Redaction::Exact).await?;
        let state = reader.fold(row.tip, None).await?;
        let encoder = context.keys.encoder(row.tip_hash, reader.opener.key().cloned());
        Ok((state, encoder))
    };
    let (state, encoder) = storage.retry_store_errors(load).await.map_err(|error| error.to_string())?;
    let writer = WriteContext { encoder, wrapped_key: row.wrapped_key.clone(), lease };
    Ok(Some(OwnedExecution { state, writer, mail, fence, tickets, was_interrupted: interrupted }))
}

impl Driver {
    /// Commits everything that is recorded, and lets go of the execution.
    pub(super) async fn release(&mut self) -> Result<(), DriverError> {
        self.guest = Guest::Absent;
        self.log.listing_while_pending =
            self.admission_wait().map(|wait| listing::of_suspended(self.state(), &wait));
        // Setting the execution aside also lets go of it. Letting go here first would give another node a
        // moment in which to claim it.
        if self.set_aside_reason().is_none() {
            self.log.release();
        }
        self.flush().await?;
        // The last commit may have found new mail. The node sees this signal, and starts another driver.
        if self.inbox.is_stale {
            self.signals.raise(Signals::MAIL);
        }
        Ok(())
    }
}
