//! The commands that manage schedules.

use loom_api::operations as ops;

use super::{context::CommandContext, follow::run_started};
use crate::{
    args::{ScheduleCommand, ScheduleName, ScheduleSettings},
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &CommandContext, command: ScheduleCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        ScheduleCommand::Set { schedule, settings } => set(context, schedule, settings).await?,
        ScheduleCommand::Rm(ScheduleName { name, tenant }) => {
            client.call(ops::DeleteSchedule { name, tenant }).await?;
        }
        ScheduleCommand::Ls { flow, prefix, tenant } => {
            list(context, ops::ListSchedules { flow, prefix, tenant, ..ops::ListSchedules::default() })
                .await?;
        }
        ScheduleCommand::Pause(ScheduleName { name, tenant }) => {
            printer.schedules(&[client.call(ops::PauseSchedule { name, tenant }).await?])?;
        }
        ScheduleCommand::Resume(ScheduleName { name, tenant }) => {
            printer.schedules(&[client.call(ops::ResumeSchedule { name, tenant }).await?])?;
        }
        ScheduleCommand::Run { schedule: ScheduleName { name, tenant }, id } => {
            let runs = client.call(ops::RunSchedule { name, id, tenant }).await?;
            printer.scheduled_runs(&runs)?;
            return run_started(context, &runs.executions).await;
        }
        ScheduleCommand::Backfill { schedule: ScheduleName { name, tenant }, from, to } => {
            let runs = client.call(ops::BackfillSchedule { name, from: Some(from), to, tenant }).await?;
            printer.scheduled_runs(&runs)?;
            return run_started(context, &runs.executions).await;
        }
    }
    Ok(ExitStatus::Success)
}

async fn set(context: &CommandContext, schedule: ScheduleName, settings: ScheduleSettings) -> CommandResult {
    let ScheduleName { name, tenant } = schedule;
    let ScheduleSettings { flow, cron, input, time_zone, subject, overlap, catch_up, paused } = settings;
    let input = context.read_optional_json("--input", input.as_deref()).await?;
    let paused = paused.then_some(true);
    let request =
        ops::SetSchedule { name, flow, cron, input, time_zone, subject, tenant, overlap, catch_up, paused };
    context.printer.schedule_set(context.client.call(request).await?)
}

async fn list(context: &CommandContext, mut request: ops::ListSchedules) -> CommandResult {
    request.limit = Some(ops::MAX_PAGE_SIZE);
    let mut schedules = Vec::new();
    loop {
        let page = context.client.call(request.clone()).await?;
        schedules.extend(page.schedules);
        if page.next.is_none() {
            return context.printer.schedules(&schedules);
        }
        request.cursor = page.next;
    }
}
