//! Statistics on time, failures and cost. They are computed from recent logs on request, so that commits
//! do no work for them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use loom_engine::history::Redaction;
use loom_journal::{
    Body, Event, ExecutionId, FrameNo, Millis, Sequence, Status, Usage, payload::Verdict,
    syntax::id::frame_name,
};
use loom_manifest::Span;
use loom_store::Row;

use super::list::List;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::responses,
};

const DEFAULT_PERIOD: Span = Span(86_400_000);
/// Reading stops once it has covered this many executions.
const MAX_EXECUTIONS: u64 = 10_000;
/// Reading stops after the execution that takes it to this many events.
const MAX_EVENTS: u64 = 1_000_000;
/// The most steps that are listed for one flow, and the most denials that are listed.
const MAX_LISTED: usize = 100;

requests! {
    /// Returns durations, failures and cost by flow and step, and the calls and requests that were denied.
    Stats {;
        /// Only executions of this flow.
        flow: String,
        /// Only executions of this tenant.
        tenant: String,
        /// Only executions that started within this duration. The default is one day.
        newer_than: Span
    }
}

responses! {
    /// Statistics on recent executions.
    Report {
        /// The statistics of each flow.
        flows: Vec<FlowStats>,
        /// The most frequent denials.
        denials: Vec<Denial>,
        /// True if the report is incomplete. Either there were too many executions, so the oldest are left
        /// out, or a log could not be read.
        truncated: bool
    }

    /// Statistics on the executions of one flow.
    FlowStats {
        /// The flow's name.
        flow: Arc<str>,
        /// The totals of the flow's executions. `usage` counts only their own steps.
        total: Tally,
        /// The name and totals of each step. The steps that took the most time in all come first.
        steps: Vec<(Arc<str>, Tally)>
    }

    /// The totals of a group of executions or steps.
    #[derive(Default)]
    Tally {
        /// How many started.
        count: u64,
        /// How many failed.
        failed: u64,
        /// How many attempts were retried.
        retries: u64,
        /// What the attempts used.
        usage: Usage;
        /// The median duration of those that have ended, in milliseconds.
        p50_ms: Millis,
        /// The 95th percentile of those durations, in milliseconds.
        p95_ms: Millis
    }

    /// A call to a tool, or a tool's outgoing request, that was denied.
    Denial {
        /// The tool's name.
        tool: Arc<str>,
        /// Why it was denied, and what would allow it.
        message: String,
        /// How many times it was denied.
        count: u64,
        /// The most recent execution in which it was denied.
        example: ExecutionId
    }
}

impl Operation for Stats {
    type Output = Report;
    const ROUTE: Route = Route::get("/v1/stats", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Report> {
        let mut list = List {
            flow: self.flow,
            tenant: self.tenant,
            newer_than: Some(self.newer_than.unwrap_or(DEFAULT_PERIOD)),
            limit: Some(MAX_PAGE_SIZE),
            ..List::default()
        };
        let mut builder = ReportBuilder::default();
        let mut executions_read = 0;
        let mut events_read = 0;
        let mut has_unreadable_log = false;
        let _permit = context.long_read_permit(caller.tenant()).await;
        loop {
            let page = list.clone().rows(context, caller).await?;
            for row in page.rows.into_iter().filter(|row| !row.is_imported) {
                if executions_read >= MAX_EXECUTIONS || events_read >= MAX_EVENTS {
                    return Ok(builder.finish(true));
                }
                match builder.add_execution(context, &row).await {
                    Err(error) if error.code != ErrorCode::Unavailable => has_unreadable_log = true,
                    result => result?,
                }
                executions_read += 1;
                events_read += row.tip.0;
            }
            if page.next.is_none() {
                return Ok(builder.finish(has_unreadable_log));
            }
            list.cursor = page.next;
        }
    }
}

/// A tally that is being counted.
#[derive(Default)]
struct Samples {
    tally: Tally,
    /// The duration of each execution or step that has ended.
    durations: Vec<Millis>,
}

impl Samples {
    fn finish(mut self) -> Tally {
        self.durations.sort_unstable();
        Tally {
            p50_ms: percentile(&self.durations, 50),
            p95_ms: percentile(&self.durations, 95),
            ..self.tally
        }
    }
}

/// Uses the nearest-rank method. Returns `None` if there are no durations.
fn percentile(sorted: &[Millis], percent: usize) -> Option<Millis> {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.checked_sub(1)?).copied()
}

#[derive(Default)]
struct FlowSamples {
    executions: Samples,
    steps: HashMap<Arc<str>, Samples>,
}

impl FlowSamples {
    fn finish(self, flow: Arc<str>) -> FlowStats {
        let mut steps = Vec::from_iter(self.steps);
        steps.sort_by_cached_key(|(name, samples)| {
            (Reverse(samples.durations.iter().sum::<u64>()), name.clone())
        });
        steps.truncate(MAX_LISTED);
        let steps = steps.into_iter().map(|(name, samples)| (name, samples.finish())).collect();
        FlowStats { flow, total: self.executions.finish(), steps }
    }
}

/// A step that has started in the log that is being read.
struct StartedStep {
    name: Arc<str>,
    tool: Arc<str>,
    started_at: Millis,
}

/// Denials, by tool and message.
#[derive(Default)]
struct Denials(BTreeMap<(Arc<str>, String), Denial>);

impl Denials {
    fn add(&mut self, row: &Row, tool: &Arc<str>, message: &str) {
        let message =
            if row.wrapped_key.is_some() { "a call or a request, whose details are sealed" } else { message };
        let denial = self.0.entry((tool.clone(), message.into())).or_insert_with(|| Denial {
            tool: tool.clone(),
            message: message.into(),
            count: 0,
            example: row.id.clone(),
        });
        denial.count += 1;
    }

    fn most_frequent(self) -> Vec<Denial> {
        let mut denials: Vec<_> = self.0.into_values().collect();
        denials.sort_by_key(|denial| Reverse(denial.count));
        denials.truncate(MAX_LISTED);
        denials
    }
}

#[derive(Default)]
struct ReportBuilder {
    flows: BTreeMap<Arc<str>, FlowSamples>,
    denials: Denials,
}

impl ReportBuilder {
    async fn add_execution(&mut self, context: &Context, row: &Row) -> Result<()> {
        let executions = &mut self.flows.entry(row.flow.clone()).or_default().executions;
        executions.tally.count += 1;
        executions.tally.failed += u64::from(row.listing.status == Status::Failed);
        if row.listing.status.is_terminal() {
            executions.durations.push(row.updated_at - row.started_at);
        }

        // The events that a fork inherited belong to the execution that wrote them.
        let mut from = match &row.forked_from {
            Some((_, last_inherited)) => last_inherited.next(),
            None => Sequence(1),
        };
        let mut started = HashMap::new();
        while from <= row.tip {
            for record in context.engine.history().events(row, from, u64::MAX, Redaction::Shape).await? {
                from = record.sequence.next();
                self.add_event(row, record.decode()?, &mut started);
            }
        }
        Ok(())
    }

    fn add_event(&mut self, row: &Row, event: Event, started: &mut HashMap<FrameNo, StartedStep>) {
        let Event { timestamp, meta, body, .. } = event;
        let Some(no) = meta.frame else { return };
        let Some(frame_id) = &meta.id else { return };
        let flow = self.flows.get_mut(&row.flow).expect("`add_execution` added the flow");
        match &body {
            Body::StepStarted(task) => {
                let name: Arc<str> = frame_name(frame_id).into();
                flow.steps.entry(name.clone()).or_default().tally.count += 1;
                started.insert(no, StartedStep { name, tool: task.tool.clone(), started_at: timestamp });
            }
            Body::EffectDenied(call) => {
                if let Some(error) = &call.error {
                    self.denials.add(row, &call.target, &error.message);
                }
            }
            _ => {}
        }

        let Some(step) = started.get(&no) else { return };
        let samples = flow.steps.get_mut(&step.name).expect("the step was added when it started");
        for tally in [&mut flow.executions.tally, &mut samples.tally] {
            tally.usage += meta.usage.unwrap_or_default();
            tally.retries += u64::from(matches!(body, Body::StepRetrying(_)));
        }
        match &body {
            Body::EgressDenied(denial) => self.denials.add(row, &step.tool, &denial.message),
            Body::EffectResolved(Verdict::Retry {}) => {}
            Body::StepCompleted(_)
            | Body::StepFailed(_)
            | Body::QuotaExceeded(_)
            | Body::SafetyBlocked(_)
            | Body::EffectResolved(_) => {
                samples.tally.failed += u64::from(body.failure().is_some());
                samples.durations.push(timestamp - step.started_at);
            }
            _ => {}
        }
    }

    fn finish(self, truncated: bool) -> Report {
        let flows = self.flows.into_iter().map(|(flow, samples)| samples.finish(flow)).collect();
        Report { flows, denials: self.denials.most_frequent(), truncated }
    }
}
