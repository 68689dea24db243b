//! The room for running attempts: their memory, their file descriptors, their instances and the CPU.
//!
//! An attempt is admitted on an estimate, which comes from the tool's earlier attempts. While it runs, it is charged
//! what it really uses. A running attempt is never stopped for lack of room, but no new one is admitted until there
//! is room again.
//!
//! An attempt is charged for the CPU only while it computes, so a slow call costs little more than its connection.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::Millis;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::shares::{Parties, Party, Shares};
use crate::{clock::NodeClock, config::Config};

/// What an attempt's task, its connection and its waiting execution take, beyond the tool's instance.
const BASE_MEMORY: u64 = 64 << 10;

/// This many attempts may compute at once for each CPU. More would only make each of them slower.
const COMPUTING_PER_CPU: u64 = 4;

/// An attempt that uses up this many time slices in a row is computing. Its first slice may be very short.
const SLICES_OF_COMPUTING: u32 = 2;

/// The resources, in the order in which [`Amounts`] lists them.
#[derive(Clone, Copy)]
enum Resource {
    Attempts,
    Instances,
    Memory,
    Descriptors,
    Computing,
}

const RESOURCE_NAMES: [&str; 5] = ["attempts", "instances", "memory", "descriptors", "computing"];

type Amounts = [u64; RESOURCE_NAMES.len()];

/// What is known of an attempt before it runs.
#[derive(Clone, Copy)]
pub(crate) struct AttemptRequest {
    pub(crate) parties: Parties,
    /// True if the tool runs in a WebAssembly instance.
    pub(crate) has_instance: bool,
    pub(crate) descriptors: u64,
    /// The attempt takes its turn as if it had waited this many milliseconds longer.
    pub(crate) head_start: i64,
}

/// How much of one resource the attempts on a node use.
pub struct ResourceUse {
    /// The resource's name.
    pub name: &'static str,
    /// How much is in use.
    pub used: u64,
    /// How much attempts may use.
    pub size: u64,
}

/// The attempts on a node.
pub struct AttemptReport {
    /// What the running attempts use.
    pub resources: Vec<ResourceUse>,
    /// How many executions wait for room for an attempt.
    pub waiting: u64,
    /// When the one that has waited longest began to wait.
    pub oldest_at: Option<Millis>,
}

/// What a tool's recent attempts have needed.
#[derive(Clone, Copy)]
struct Estimate {
    memory: u64,
    computes: bool,
}

impl Default for Estimate {
    /// The first attempts count as computing. So only a few start until one has shown what the tool needs.
    fn default() -> Self {
        Self { memory: 0, computes: true }
    }
}

/// A waiter's place in its line. The earliest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// When it began to wait, less its head start.
    time: i64,
    number: u64,
}

struct Waiter {
    request: AttemptRequest,
    since: Millis,
    reply: oneshot::Sender<AttemptPermit>,
}

/// The waiters that have the same parties. It is never empty.
#[derive(Default)]
struct Line {
    waiters: BTreeMap<Position, Waiter>,
    last_served_at: Millis,
}

struct PoolState {
    resources: [Shares; RESOURCE_NAMES.len()],
    estimates: BTreeMap<Option<Party>, Estimate>,
    lines: BTreeMap<Parties, Line>,
    last_number: u64,
}

impl PoolState {
    /// What an attempt is charged at first, if there is room for it.
    fn room_for(&self, request: &AttemptRequest) -> Option<Amounts> {
        let mut amounts = Amounts::default();
        amounts[Resource::Attempts as usize] = 1;
        amounts[Resource::Memory as usize] = BASE_MEMORY;
        amounts[Resource::Descriptors as usize] = request.descriptors;
        if request.has_instance {
            let estimate = self.estimates.get(&request.parties.tool).copied().unwrap_or_default();
            amounts[Resource::Instances as usize] = 1;
            amounts[Resource::Memory as usize] += estimate.memory;
            amounts[Resource::Computing as usize] = estimate.computes.into();
        }
        // The CPU can be shared further, so a tool that is not computing never waits for those that are.
        let mut needed = amounts;
        if request
            .parties
            .tool
            .is_some_and(|tool| self.resources[Resource::Computing as usize].held_by(tool) == 0)
        {
            needed[Resource::Computing as usize] = 0;
        }
        let mut needs = self.resources.iter().zip(needed);
        needs.all(|(shares, amount)| shares.allows(request.parties, amount)).then_some(amounts)
    }

    fn change(&mut self, parties: Parties, old: Amounts, new: Amounts) {
        for (index, shares) in self.resources.iter_mut().enumerate() {
            shares.change(parties, old[index], new[index]);
        }
    }

    /// Takes the next waiter for which there is room. The lines take turns.
    fn pop_waiter(&mut self, now: Millis) -> Option<(Waiter, Amounts)> {
        let candidates = self.lines.iter().filter_map(|(parties, line)| {
            let (position, first) = line.waiters.first_key_value()?;
            let turn = first.since.max(line.last_served_at) as i64 - first.request.head_start;
            Some((turn, *position, *parties, self.room_for(&first.request)?))
        });
        let (_, position, parties, amounts) = candidates.min()?;
        self.lines.get_mut(&parties)?.last_served_at = now;
        Some((self.remove_waiter(parties, position)?, amounts))
    }

    fn remove_waiter(&mut self, parties: Parties, position: Position) -> Option<Waiter> {
        let line = self.lines.get_mut(&parties)?;
        let waiter = line.waiters.remove(&position);
        if line.waiters.is_empty() {
            self.lines.remove(&parties);
        }
        waiter
    }
}

pub(crate) struct AttemptPool {
    state: Mutex<PoolState>,
    clock: NodeClock,
}

/// Takes a waiter out of its line if its future is dropped.
struct InLine<'a> {
    pool: &'a AttemptPool,
    parties: Parties,
    position: Position,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.pool.state.lock().remove_waiter(self.parties, self.position);
    }
}

impl AttemptPool {
    pub(super) fn new(config: &Config, clock: NodeClock) -> Self {
        let sizes: Amounts = [
            config.tool_slots as u64,
            config.tool_instances() as u64,
            config.tool_memory.0,
            config.tool_descriptors,
            config.tool_cpus * COMPUTING_PER_CPU,
        ];
        let state = PoolState {
            resources: sizes.map(Shares::new),
            estimates: BTreeMap::new(),
            lines: BTreeMap::new(),
            last_number: 0,
        };
        Self { state: Mutex::new(state), clock }
    }

    /// Waits until there is room for the attempt.
    pub(crate) async fn admit(self: &Arc<Self>, request: AttemptRequest) -> AttemptPermit {
        let parties = request.parties;
        let (answer, position) = {
            let mut state = self.state.lock();
            if !state.lines.contains_key(&parties)
                && let Some(amounts) = state.room_for(&request)
            {
                return self.grant(&mut state, request, amounts);
            }
            let since = self.clock.now();
            state.last_number += 1;
            let position = Position { time: since as i64 - request.head_start, number: state.last_number };
            let (reply, answer) = oneshot::channel();
            state
                .lines
                .entry(parties)
                .or_default()
                .waiters
                .insert(position, Waiter { request, since, reply });
            (answer, position)
        };
        let _in_line = InLine { pool: self, parties, position };
        answer.await.expect("a waiter leaves its line only with a permit")
    }

    fn grant(
        self: &Arc<Self>,
        state: &mut PoolState,
        request: AttemptRequest,
        amounts: Amounts,
    ) -> AttemptPermit {
        state.change(request.parties, Amounts::default(), amounts);
        let usage = AttemptUsage { charged: amounts, ..AttemptUsage::default() };
        AttemptPermit(Arc::new(AttemptMeter { pool: self.clone(), request, usage: Mutex::new(usage) }))
    }

    /// Changes the pool's state, and admits the waiters that then have room.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut PoolState)) {
        let mut granted = Vec::new();
        let mut state = self.state.lock();
        change(&mut state);
        while !state.lines.is_empty()
            && let Some((waiter, amounts)) = state.pop_waiter(self.clock.now())
        {
            granted.push((waiter.reply, self.grant(&mut state, waiter.request, amounts)));
        }
        // A permit that nobody receives is dropped, which needs the lock.
        drop(state);
        for (reply, permit) in granted {
            drop(reply.send(permit));
        }
    }

    pub(crate) fn report(&self) -> AttemptReport {
        let state = self.state.lock();
        let named = RESOURCE_NAMES.into_iter().zip(&state.resources);
        let waiters = state.lines.values().flat_map(|line| line.waiters.values());
        AttemptReport {
            resources: named
                .map(|(name, shares)| ResourceUse { name, used: shares.used(), size: shares.size() })
                .collect(),
            waiting: waiters.clone().count() as u64,
            oldest_at: waiters.map(|waiter| waiter.since).min(),
        }
    }
}

/// The right to run one attempt. Dropping it frees the attempt's room.
pub(crate) struct AttemptPermit(pub(crate) Arc<AttemptMeter>);

/// Charges one attempt for what it uses.
pub(crate) struct AttemptMeter {
    pool: Arc<AttemptPool>,
    request: AttemptRequest,
    usage: Mutex<AttemptUsage>,
}

#[derive(Default)]
struct AttemptUsage {
    charged: Amounts,
    /// The size of the tool's instance.
    instance_bytes: u64,
    input_bytes: u64,
    /// How many time slices the attempt has used up since it last waited.
    slices: u32,
    /// True if the attempt's latest poll ended because its time slice had run out.
    was_preempted: bool,
    has_run: bool,
    has_ended: bool,
}

impl AttemptMeter {
    /// Charges `amount` of a resource, and lets `learn` correct the tool's estimate.
    fn charge(
        &self,
        usage: &mut AttemptUsage,
        resource: Resource,
        amount: u64,
        learn: impl FnOnce(&mut Estimate),
    ) {
        let old = usage.charged;
        if usage.has_ended || old[resource as usize] == amount {
            return;
        }
        usage.charged[resource as usize] = amount;
        self.pool.update(|state| {
            state.change(self.request.parties, old, usage.charged);
            if self.request.has_instance {
                learn(state.estimates.entry(self.request.parties.tool).or_default());
            }
        });
    }

    fn charge_memory(&self, usage: &mut AttemptUsage) {
        let own = usage.instance_bytes + usage.input_bytes;
        // An attempt keeps the room that it was admitted with, as it is likely to grow into it.
        let amount = usage.charged[Resource::Memory as usize].max(BASE_MEMORY + own);
        self.charge(usage, Resource::Memory, amount, |estimate| estimate.memory = estimate.memory.max(own));
    }

    pub(crate) fn note_input(&self, bytes: u64) {
        let usage = &mut *self.usage.lock();
        usage.has_run = true;
        // A small input is within the base charge. A large one is copied into a request.
        if bytes > BASE_MEMORY / 4 {
            usage.input_bytes = 2 * bytes;
            self.charge_memory(usage);
        }
    }

    pub(crate) fn note_instance_size(&self, bytes: u64) {
        let usage = &mut *self.usage.lock();
        usage.instance_bytes = bytes;
        self.charge_memory(usage);
    }

    pub(crate) fn note_open_requests(&self, count: u64) {
        let usage = &mut *self.usage.lock();
        let amount = self.request.descriptors + count.saturating_sub(1);
        self.charge(usage, Resource::Descriptors, amount, |_| ());
    }

    pub(crate) fn note_end_of_slice(&self) {
        let usage = &mut *self.usage.lock();
        usage.was_preempted = true;
        usage.slices += 1;
        if usage.slices >= SLICES_OF_COMPUTING {
            self.charge(usage, Resource::Computing, 1, |estimate| estimate.computes = true);
        }
    }

    /// Must be called after each poll that leaves the attempt pending.
    pub(crate) fn note_pending(&self) {
        let usage = &mut *self.usage.lock();
        if !std::mem::take(&mut usage.was_preempted) {
            let computes = std::mem::take(&mut usage.slices) >= SLICES_OF_COMPUTING;
            self.charge(usage, Resource::Computing, 0, |estimate| estimate.computes = computes);
        }
    }
}

impl Drop for AttemptPermit {
    fn drop(&mut self) {
        let AttemptMeter { pool, request, usage } = &*self.0;
        let usage = std::mem::replace(
            &mut *usage.lock(),
            AttemptUsage { has_ended: true, ..AttemptUsage::default() },
        );
        pool.update(|state| {
            state.change(request.parties, usage.charged, Amounts::default());
            if request.has_instance && usage.has_run {
                let estimate = state.estimates.entry(request.parties.tool).or_default();
                // One large attempt is forgotten only after several small ones.
                estimate.memory = (usage.instance_bytes + usage.input_bytes).max(estimate.memory / 8 * 7);
                if usage.charged[Resource::Computing as usize] > 0 {
                    estimate.computes = usage.slices >= SLICES_OF_COMPUTING;
                }
            }
        });
    }
}
