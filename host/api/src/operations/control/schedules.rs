//! Managing schedules at run time.

use loom_admin::{NewSchedule, Schedule};
use loom_journal::{ExecutionId, Json, MASKED, Millis, present};
use loom_manifest::{CatchUp, Overlap, ScheduleSpec};
use loom_store::ScheduleFilter;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::{Time, Value, responses},
};

const DEFAULT_LIMIT: u32 = 100;

/// Declares the requests that only name a schedule.
macro_rules! schedule_requests {
    ($($(#[$doc:meta])* $name:ident)*) => {
        requests! {$(
            $(#[$doc])*
            $name {
                /// The schedule's name.
                name: String;
                /// The schedule's tenant. A tenant's own token may leave this out.
                tenant: String
            }
        )*}
    };
}

schedule_requests! {
    /// Returns one schedule.
    ShowSchedule
    /// Deletes a schedule that was made at run time. Its runs go on.
    DeleteSchedule
    /// Makes a schedule skip its occurrences.
    PauseSchedule
    /// Ends a schedule's pause. The occurrences of the pause do not run.
    ResumeSchedule
}

requests! {
    /// Lists the schedules, by name. This includes those that manifests declare.
    ListSchedules {;
        /// Only the schedules of this flow.
        flow: String,
        /// Only the schedules whose names begin with this text.
        prefix: String,
        /// Only the schedules of this tenant.
        tenant: String,
        /// The `next` of the previous page.
        cursor: String,
        /// The most schedules to return. The default is 100, and the maximum is 1,000.
        limit: u32
    }

    /// Creates a schedule, or replaces the one that has its name. A deployment leaves it alone.
    SetSchedule {
        /// The schedule's name.
        name: String,
        /// The flow that it starts.
        flow: String,
        /// The cron pattern that says when it is due.
        cron: String;
        /// The flow's input. In its strings, `${scheduledAt}` stands for the time of the occurrence.
        #[serde(deserialize_with = "present")]
        input: Value,
        /// The IANA time zone in which `cron` is read. The default is UTC.
        time_zone: String,
        /// The data subject of its runs. Erasing that subject deletes the schedule.
        subject: String,
        /// The tenant of its runs. A tenant's own token may leave this out.
        tenant: String,
        /// What to do with an occurrence if the previous run has not ended. The default is `skip`.
        overlap: Overlap,
        /// Which missed occurrences to run. The default is `latest`.
        catch_up: CatchUp,
        /// True to pause the schedule, and false to resume it. By default that stays as it is.
        paused: bool
    }

    /// Starts a run of a schedule now, even if the schedule is paused.
    RunSchedule {
        /// The schedule's name.
        name: String;
        /// Makes the request safe to repeat: a repeat starts nothing.
        id: String,
        /// The schedule's tenant. A tenant's own token may leave this out.
        tenant: String
    }

    /// Starts up to 1,000 past occurrences of a schedule at once, apart from those that have run.
    BackfillSchedule {
        /// The schedule's name.
        name: String;
        /// The earliest time. This is required.
        from: Time,
        /// The latest time. The default is now.
        to: Time,
        /// The schedule's tenant. A tenant's own token may leave this out.
        tenant: String
    }
}

responses! {
    /// A schedule.
    ScheduleDetails {
        /// The schedule's name.
        name: String,
        /// The flow that it starts.
        flow: String,
        /// The cron pattern that says when it is due.
        cron: String,
        /// What happens to an occurrence if the previous run has not ended.
        overlap: Overlap,
        /// Which missed occurrences run.
        catch_up: CatchUp,
        /// True if the schedule skips its occurrences.
        paused: bool,
        /// True if an occurrence is due, and the deployment has refused to start its run.
        refused: bool,
        /// True if a manifest declares the schedule.
        in_manifest: bool;
        /// The time zone in which `cron` is read.
        time_zone: String,
        /// The flow's input.
        #[serde(deserialize_with = "present")]
        input: Value,
        /// The tenant of its runs.
        tenant: String,
        /// The data subject of its runs.
        subject: String,
        /// When it is next due.
        next_at: Millis,
        /// The latest run that an occurrence has started.
        last_run: ExecutionId
    }

    /// One page of a list of schedules.
    SchedulePage {
        /// The schedules on this page.
        schedules: Vec<ScheduleDetails>;
        /// The `cursor` for the next page. It is absent if there are certainly no more.
        next: String
    }

    /// The runs that a request has asked for.
    ScheduledRuns {
        /// The runs' ids.
        executions: Vec<ExecutionId>
    }
}

impl ScheduleDetails {
    pub(crate) fn new(context: &Context, caller: &Caller, schedule: Schedule) -> Self {
        let mut details = Self {
            paused: schedule.is_paused(),
            refused: schedule.is_refused(),
            in_manifest: schedule.is_in_manifest(),
            next_at: schedule.next_at(),
            last_run: schedule.last_run().cloned(),
            name: schedule.name,
            flow: schedule.spec.flow,
            cron: schedule.spec.cron,
            overlap: schedule.spec.overlap,
            catch_up: schedule.spec.catch_up,
            time_zone: schedule.spec.time_zone,
            input: schedule.input.as_ref().map(Json::raw),
            tenant: schedule.spec.tenant,
            subject: schedule.subject,
        };
        let catalog = context.engine.catalog();
        let flows = catalog.projects.iter().filter_map(|project| project.flow(&details.flow));
        for flow in flows.filter(|_| !caller.may(Action::Reveal)) {
            let marks = flow.sensitive().unwrap_or_default().input;
            details.input = details.input.map(|input| Json::from(input).masked(&marks).raw());
            if flow.has_sensitive_subject() {
                details.subject = Some(MASKED.into());
            }
        }
        details
    }
}

/// Finds a schedule. One outside the caller's tenant and flows is reported as missing.
async fn find(context: &Context, caller: &Caller, tenant: Option<String>, name: &str) -> Result<Schedule> {
    let tenant = caller.resolve_tenant(tenant)?;
    let found = loom_admin::find_schedule(&context.engine, tenant.as_deref(), name).await?;
    let missing =
        || ErrorCode::NotFound.with(format!("there is no schedule {name:?}; `loom schedule ls` lists them"));
    found.filter(|schedule| caller.has_flow(&schedule.spec.flow)).ok_or_else(missing)
}

async fn set_paused(
    context: &Context,
    caller: &Caller,
    (tenant, name): (Option<String>, String),
    is_paused: bool,
) -> Result<ScheduleDetails> {
    loop {
        let mut schedule = find(context, caller, tenant.clone(), &name).await?;
        if loom_admin::pause_schedule(&context.engine, &mut schedule, is_paused).await? {
            return Ok(ScheduleDetails::new(context, caller, schedule));
        }
    }
}

impl Operation for ListSchedules {
    type Output = SchedulePage;
    const ROUTE: Route = Route::get("/v1/schedules", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<SchedulePage> {
        if let Some(flow) = &self.flow {
            caller.require_flow(flow)?;
        }
        let filter = ScheduleFilter {
            prefix: self.prefix.unwrap_or_default(),
            after: self.cursor.unwrap_or_default(),
            is_refused: false,
            flows: self.flow.map_or_else(|| caller.grant.flows.clone(), |flow| vec![flow]),
            subject: None,
            limit: self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_PAGE_SIZE) as usize,
        };
        let tenant = caller.resolve_tenant(self.tenant)?;
        let (schedules, next) =
            loom_admin::list_schedules(&context.engine, tenant.as_deref(), filter).await?;
        let schedules = schedules.into_iter().map(|schedule| ScheduleDetails::new(context, caller, schedule));
        Ok(SchedulePage { schedules: schedules.collect(), next })
    }
}

impl Operation for ShowSchedule {
    type Output = ScheduleDetails;
    const ROUTE: Route = Route::get("/v1/schedules/{name}", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduleDetails> {
        Ok(ScheduleDetails::new(context, caller, find(context, caller, self.tenant, &self.name).await?))
    }
}

impl Operation for SetSchedule {
    type Output = ScheduleDetails;
    const ROUTE: Route = Route::post("/v1/schedules/{name}", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduleDetails> {
        caller.require_flow(&self.flow)?;
        let spec = ScheduleSpec {
            flow: self.flow,
            cron: self.cron,
            time_zone: self.time_zone,
            input: None,
            tenant: caller.resolve_tenant(self.tenant)?,
            overlap: self.overlap.unwrap_or_default(),
            catch_up: self.catch_up.unwrap_or_default(),
        };
        let input = self.input.map(Into::into);
        let new = NewSchedule { name: self.name, spec, input, subject: self.subject, is_paused: self.paused };
        let schedule = loom_admin::set_schedule(&context.engine, new, |flow| caller.has_flow(flow)).await?;
        Ok(ScheduleDetails::new(context, caller, schedule))
    }
}

impl Operation for DeleteSchedule {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/schedules/{name}/delete", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<()> {
        let schedule = find(context, caller, self.tenant, &self.name).await?;
        Ok(loom_admin::delete_schedule(&context.engine, &schedule).await?)
    }
}

impl Operation for PauseSchedule {
    type Output = ScheduleDetails;
    const ROUTE: Route = Route::post("/v1/schedules/{name}/pause", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduleDetails> {
        set_paused(context, caller, (self.tenant, self.name), true).await
    }
}

impl Operation for ResumeSchedule {
    type Output = ScheduleDetails;
    const ROUTE: Route = Route::post("/v1/schedules/{name}/resume", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduleDetails> {
        set_paused(context, caller, (self.tenant, self.name), false).await
    }
}

impl Operation for RunSchedule {
    type Output = ScheduledRuns;
    const ROUTE: Route = Route::post("/v1/schedules/{name}/run", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduledRuns> {
        let schedule = find(context, caller, self.tenant, &self.name).await?;
        let id = self.id.unwrap_or_else(|| context.engine.clock().entropy().to_string());
        let run = loom_admin::run_schedule(&context.engine, &schedule, &id, context.placement()).await?;
        Ok(ScheduledRuns { executions: vec![run] })
    }
}

impl Operation for BackfillSchedule {
    type Output = ScheduledRuns;
    const ROUTE: Route = Route::post("/v1/schedules/{name}/backfill", Action::Schedule);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScheduledRuns> {
        let schedule = find(context, caller, self.tenant, &self.name).await?;
        let Time(from) = self.from.ok_or_else(|| ErrorCode::Invalid.with("a backfill needs `from`"))?;
        let to = self.to.map_or(context.engine.now(), |Time(to)| to);
        let executions =
            loom_admin::backfill_schedule(&context.engine, &schedule, (from, to), context.placement());
        Ok(ScheduledRuns { executions: executions.await? })
    }
}
