//! The queues in which starts and steps wait for a flow's or a tool's limits.
//!
//! Each flow or tool that has a limit has a queue. Whatever waits in a queue holds a *ticket*, which is one row.
//! The store *calls* a ticket when the limits allow it, and reserves its place from that moment. The execution's
//! owner then *begins* the work, and *leaves* the queue when the work has ended. Both happen in the commit of the
//! event that says so.
//!
//! A called ticket makes its execution claimable until the work begins, so no call can be lost.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use loom_journal::{ExecutionId, FrameNo, Millis};
use serde::{Deserialize, Serialize};

use super::fault::Result;

/// The [`Listing::waiting_on`](crate::Listing::waiting_on) of a start that waits in its flow's queue.
pub const QUEUED: &str = "__loom_queued__";

/// The [`Listing::waiting_on`](crate::Listing::waiting_on) of a start that waits for its time.
pub const DELAYED: &str = "__loom_delayed__";

/// Moves queues along as time passes, and reports on them. Tickets are written by [commits](crate::QueueChange).
#[async_trait]
pub trait Queues: Send + Sync {
    /// Calls the tickets that `rules` allow at `now`. It first takes back the places of steps that no node runs.
    async fn advance_queue(&self, rules: Arc<QueueRules>, now: Millis) -> Result<()>;

    /// Returns the execution's tickets that have been called or replaced.
    async fn called_tickets(&self, id: &ExecutionId) -> Result<Vec<Ticket>>;

    /// Says what up to `limit` of the tickets in `scope` wait for.
    async fn queue_waits(&self, scope: WaitScope, now: Millis, limit: usize) -> Result<Vec<QueueWait>>;

    /// Returns the size of every queue, in the order of their names.
    async fn queue_sizes(&self, now: Millis) -> Result<Vec<QueueSize>>;
}

/// The limits of one queue, as one deployment sets them. The queue keeps the rules of the latest deployment that
/// it has been given, so the serde names here are part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueRules {
    /// The queue's name.
    pub queue: Arc<str>,
    /// The version of the deployment.
    pub deployment: u64,
    /// The name under which the rate counts the work that has begun.
    pub counted_as: Arc<str>,
    /// How many tickets may be called or begun at once.
    pub concurrency: Option<ConcurrencyRule>,
    /// How often work may begin.
    pub rate: Option<RateRule>,
    /// When failures stop the queue.
    pub breaker: Option<BreakerRule>,
    /// True if no ticket may be called.
    pub is_paused: bool,
    /// No ticket of these tenants may be called.
    pub paused_tenants: BTreeSet<String>,
}

impl QueueRules {
    /// True if the queue calls no ticket of `tenant`.
    pub fn pauses(&self, tenant: &str) -> bool {
        self.is_paused || self.paused_tenants.contains(tenant)
    }
}

/// At most `limit` tickets hold a place at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConcurrencyRule {
    /// The number of places.
    pub limit: u64,
    /// True if each key has that many places.
    pub is_keyed: bool,
}

/// At most `count` tickets begin in any `period`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateRule {
    /// The number that may begin.
    pub count: u64,
    /// The length of the period, in milliseconds.
    pub period: u64,
    /// True if each key has a count of its own.
    pub is_keyed: bool,
}

/// After `failures` failures in a row, the queue stops for `cooldown`. It then tries one ticket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BreakerRule {
    /// The number of failures.
    pub failures: u64,
    /// The length of the stop, in milliseconds.
    pub cooldown: u64,
}

/// The keyed hash of a key. The store never sees a key itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyHash(pub i64);

/// What a ticket is for. An execution has at most one ticket for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TicketFor {
    /// The admission of the execution's chain. This ticket passes to a successor.
    Start,
    /// The next attempt at this step.
    Step(FrameNo),
}

/// A request for a place in a queue.
#[derive(Clone, Debug)]
pub struct NewTicket {
    /// The queue and its rules.
    pub rules: Arc<QueueRules>,
    /// The key of the `concurrency` limit.
    pub concurrency_key: Option<KeyHash>,
    /// The key of the `rate` limit.
    pub rate_key: Option<KeyHash>,
    /// The ticket takes its turn among other keys as if it had waited this many milliseconds longer.
    pub head_start: i64,
    /// If this is set, the ticket first waits for a later ticket to replace it.
    pub debounce: Option<DebounceRule>,
}

/// How long a ticket waits to be replaced.
#[derive(Clone, Copy, Debug)]
pub struct DebounceRule {
    /// The ticket replaces an earlier ticket that has this key, if that one still waits to be replaced.
    pub key: KeyHash,
    /// The length of the wait, in milliseconds.
    pub period: u64,
    /// The wait ends this many milliseconds after the first of the replaced tickets arrived, at the latest.
    pub max: u64,
}

/// What a commit does to one of its execution's tickets.
#[derive(Clone, Debug)]
pub struct QueueChange {
    /// The queue's name.
    pub queue: Arc<str>,
    /// The ticket.
    pub ticket: TicketFor,
    /// The time by the node's clock. A database that has a clock uses its own.
    pub now: Millis,
    /// What happens to the ticket.
    pub action: TicketAction,
}

/// A step in a ticket's life.
#[derive(Clone, Debug)]
pub enum TicketAction {
    /// Creates the ticket.
    Join(NewTicket),
    /// The work of a called ticket begins, which counts against the rate.
    Begin,
    /// The work of a called ticket is offered to workers. It keeps its place whichever node dies, and counts
    /// against the rate when a worker claims it.
    Dispatch,
    /// A called ticket goes back to the front of the queue, because these rules pause it.
    PutBack(Arc<QueueRules>),
    /// Deletes the ticket, whatever its stage. The breaker counts the result, if there is one.
    Leave(Option<AttemptHealth>),
}

/// What an attempt says about the service behind a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptHealth {
    /// The service gave an answer that settles the step.
    Answered,
    /// The service failed, or gave no answer.
    Failed,
}

/// A ticket, as its execution's owner sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    /// What the ticket is for.
    pub purpose: TicketFor,
    /// The queue's name.
    pub queue: Arc<str>,
    /// How far the ticket has got.
    pub stage: TicketStage,
}

/// How far a ticket has got.
#[derive(Clone, Debug, PartialEq)]
pub enum TicketStage {
    /// The ticket waits for its turn, or to be replaced.
    Waiting,
    /// The work may begin. The ticket holds a place under this key of the `concurrency` limit.
    Called(KeyHash),
    /// The work has begun.
    Begun,
    /// The start of this later execution has replaced the ticket.
    Replaced(ExecutionId),
}

/// What a commit has done to the queues, apart from its own changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueNews {
    /// The executions whose tickets have been called or replaced.
    pub called: Vec<ExecutionId>,
    /// True if a search for due work may find more, or an earlier time at which to search again.
    pub needs_sweep: bool,
}

/// Selects tickets whose work has not begun.
#[derive(Clone, Debug)]
pub enum WaitScope {
    /// The tickets of this execution.
    Execution(ExecutionId),
    /// The tickets of this root and its descendants.
    Family(ExecutionId),
    /// The tickets of this queue that wait for their turn, oldest first.
    Queue(Arc<str>),
}

/// A ticket whose work has not begun, and the reason.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueWait {
    /// The execution that holds the ticket.
    pub execution: ExecutionId,
    /// What the ticket is for.
    pub purpose: TicketFor,
    /// What holds the ticket back.
    pub obstacle: Obstacle,
    /// The earliest time at which the obstacle ends by itself.
    pub until: Option<Millis>,
    /// True if the ticket waits for other work which is due or running, and so is likely to be called soon.
    pub is_moving: bool,
}

/// What holds a ticket back.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// A later start may still replace this one.
    Debounce,
    /// The queue or the tenant is paused.
    Pause,
    /// The breaker is open.
    Breaker,
    /// The rate is used up.
    Rate,
    /// Every place is taken. This execution holds one of them.
    Concurrency(Option<ExecutionId>),
    /// Earlier tickets go first.
    EarlierTickets,
    /// The ticket has been called, and a node must take it up.
    Node,
}

/// How much waits in one queue.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSize {
    /// The queue's name.
    pub queue: Arc<str>,
    /// The number of tickets that wait for their turn.
    pub waiting: u64,
    /// That number, as it was between one and two minutes ago.
    pub waiting_earlier: u64,
    /// When the oldest of those tickets joined the queue.
    pub oldest_at: Option<Millis>,
    /// The number of tickets that have been called or have begun.
    pub running: u64,
    /// If the breaker is open, the time from which it lets an attempt through.
    pub breaker_open_until: Option<Millis>,
}
