//! Time, failures and cost, worked out from recent logs when asked, so that no commit pays for them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use loom_engine::history::Redaction;
use loom_journal::{Body, Event, ExecutionId, FrameNo, Millis, Sequence, Status, Usage};
use loom_manifest::Span;
use loom_store::Row;

use super::list::List;
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, PAGE, Route, get, requests},
    views::answers,
};

const DAY: Span = Span(86_400_000);
/// It stops after the execution that takes it past either.
const MAX_EXECUTIONS: u64 = 10_000;
const MAX_EVENTS: u64 = 1_000_000;
/// Of one flow, and of denials.
const MAX_LINES: usize = 100;

requests! {
    /// Gives time, failures and cost by flow and step, and what tools were denied.
    Stats {;
        /// Only this flow.
        flow: String,
        /// Only this tenant.
        tenant: String,
        /// Of the executions started within this: a day unless given.
        newer_than: Span
    }
}

answers! {
    /// What some executions did.
    Report {
        /// By flow.
        flows: Vec<FlowStats>,
        /// The commonest refusals.
        denials: Vec<Denial>,
        /// Whether there were more than it reads, so that the oldest are left out.
        truncated: bool
    }

    /// One flow's executions.
    FlowStats {
        /// The flow.
        flow: Arc<str>,
        /// All of them. Their `usage` is that of their own steps.
        total: Tally,
        /// Their steps by name, those that took longest first.
        steps: Vec<(Arc<str>, Tally)>
    }

    /// Some executions or steps.
    #[derive(Default)]
    Tally {
        /// How many began.
        count: u64,
        /// How many failed.
        failed: u64,
        /// How many attempts were followed by another.
        retries: u64,
        /// What their attempts used.
        usage: Usage;
        /// The median time from start to end, of those that have ended.
        p50_ms: Millis,
        /// The 95th percentile.
        p95_ms: Millis
    }

    /// A request or a call that was refused.
    Denial {
        /// The tool.
        tool: Arc<str>,
        /// Why, and what would allow it.
        message: String,
        /// How often.
        count: u64,
        /// The latest execution that met it.
        example: ExecutionId
    }
}

/// A tally, and how long each that ended took.
#[derive(Default)]
struct Sample(Tally, Vec<Millis>);

impl Sample {
    fn finish(mut self) -> Tally {
        self.1.sort_unstable();
        let rank =
            |percent: usize| self.1.get((self.1.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Tally { p50_ms: rank(50), p95_ms: rank(95), ..self.0 }
    }
}

type Steps = HashMap<Arc<str>, Sample>;

#[derive(Default)]
struct Counter {
    flows: BTreeMap<Arc<str>, (Sample, Steps)>,
    denials: BTreeMap<(Arc<str>, String), (u64, ExecutionId)>,
}

/// The unsettled steps of one log: the name and tool of each, and when it began.
type Open = HashMap<FrameNo, (Arc<str>, Arc<str>, Millis)>;

impl Counter {
    async fn add_log(&mut self, api: &Api, row: &Row) -> Result<()> {
        let (Sample(total, times), _) = self.flows.entry(row.flow.clone()).or_default();
        total.count += 1;
        total.failed += u64::from(row.listing.status == Status::Failed);
        times.extend(row.listing.status.is_terminal().then(|| row.updated_at - row.started_at));
        let (mut from, mut open) =
            (row.forked_from.as_ref().map_or(Sequence(0), |it| it.1).next(), Open::new());
        while from <= row.tip {
            for record in api.engine.history().events(row, from, u64::MAX, Redaction::Shape).await? {
                from = record.sequence.next();
                self.add_event(row, record.decode()?, &mut open);
            }
        }
        Ok(())
    }

    fn add_event(&mut self, row: &Row, Event { timestamp, meta, body, .. }: Event, open: &mut Open) {
        let (Some(no), Some(id)) = (meta.frame, &meta.id) else { return };
        let (Sample(total, _), steps) = self.flows.get_mut(&row.flow).expect("it was added");
        let mut deny = |tool: &Arc<str>, message: &str| {
            let message = if row.seal.is_some() { "a call or a request, which is sealed" } else { message };
            self.denials.entry((tool.clone(), message.into())).or_insert((0, row.id.clone())).0 += 1;
        };
        match &body {
            Body::StepStarted(task) => {
                let name: Arc<str> = id.split('#').next().unwrap_or_default().into();
                steps.entry(name.clone()).or_default().0.count += 1;
                open.insert(no, (name, task.tool.clone(), timestamp));
            }
            Body::EffectDenied(call) => {
                call.error.iter().for_each(|error| deny(&call.target, &error.message))
            }
            _ => {}
        }
        let Some((name, tool, began)) = open.get(&no) else { return };
        let Sample(step, times) = steps.get_mut(name).expect("it was added");
        for tally in [&mut *total, &mut *step] {
            tally.usage += meta.usage.unwrap_or_default();
            tally.retries += u64::from(matches!(body, Body::StepRetrying(_)));
        }
        match &body {
            Body::EgressDenied(denial) => deny(tool, &denial.message),
            Body::EffectResolved(loom_journal::payload::Verdict::Retry {}) => {}
            Body::StepCompleted(_)
            | Body::StepFailed(_)
            | Body::QuotaExceeded(_)
            | Body::SafetyBlocked(_)
            | Body::EffectResolved(_) => {
                step.failed += u64::from(body.failure().is_some());
                times.push(timestamp - began);
            }
            _ => {}
        }
    }

    fn report(self, truncated: bool) -> Report {
        let flows = self.flows.into_iter().map(|(flow, (total, steps))| {
            let mut steps = Vec::from_iter(steps);
            steps.sort_by_cached_key(|(name, sample)| {
                (std::cmp::Reverse(sample.1.iter().sum::<u64>()), name.clone())
            });
            let steps = steps.into_iter().take(MAX_LINES).map(|(name, sample)| (name, sample.finish()));
            FlowStats { flow, total: total.finish(), steps: steps.collect() }
        });
        let denial = |((tool, message), (count, example))| Denial { tool, message, count, example };
        let mut denials: Vec<_> = self.denials.into_iter().map(denial).collect();
        denials.sort_by_key(|denial| std::cmp::Reverse(denial.count));
        denials.truncate(MAX_LINES);
        Report { flows: flows.collect(), denials, truncated }
    }
}

impl Operation for Stats {
    type Output = Report;
    const ROUTE: Route = get("/v1/stats", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Report> {
        let (newer_than, limit) = (self.newer_than.or(Some(DAY)), Some(PAGE));
        let mut list = List { flow: self.flow, tenant: self.tenant, newer_than, limit, ..List::default() };
        let (mut counter, mut executions, mut events, mut is_partial) = (Counter::default(), 0, 0, false);
        let _turn = api.turn_to_read(caller.grant.tenant.as_deref(), MAX_EVENTS).await;
        loop {
            let (rows, next) = list.clone().rows(api, caller).await?;
            for row in rows.into_iter().filter(|row| !row.is_imported) {
                if executions >= MAX_EXECUTIONS || events >= MAX_EVENTS {
                    return Ok(counter.report(true));
                }
                match counter.add_log(api, &row).await {
                    Err(error) if error.code != ErrorCode::Unavailable => is_partial = true,
                    result => result?,
                }
                (executions, events) = (executions + 1, events + row.tip.0);
            }
            list.cursor = next;
            if list.cursor.is_none() {
                return Ok(counter.report(is_partial));
            }
        }
    }
}
