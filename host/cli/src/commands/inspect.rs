//! The commands that only read.

use loom_api::operations::{self as ops, EventPage, Events, List, MAX_PAGE_SIZE};
use loom_journal::{ExecutionId, Sequence};

use super::{context::CommandContext, follow::LONG_POLL};
use crate::{
    args::InspectCommand,
    exit::{CommandResult, ExitStatus},
    scenario,
    terminal::{self, QUIET, note},
};

pub(super) async fn run(context: &CommandContext, command: InspectCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        InspectCommand::Ls { filters, limit } => {
            list(context, (*filters).try_into()?, limit.unwrap_or(usize::MAX)).await?;
        }
        InspectCommand::Show { id, at } => {
            let request = ops::Show { id, at: at.map(Sequence), from: None, limit: Some(u32::MAX) };
            printer.state(&client.call(request).await?)?;
        }
        InspectCommand::Logs { id, follow, archived } => logs(context, &id, follow, archived).await?,
        InspectCommand::Surface { id, view: Some(name), .. } => {
            printer.view(&client.call(ops::ShowView { name, execution: id }).await?)?;
        }
        InspectCommand::Surface { id, name, view: None } => {
            surface(context, id.expect("clap requires an id without `--view`"), &name).await?;
        }
        InspectCommand::Record { id } => {
            let scenario = scenario::record(client, &id).await?;
            let json = serde_json::to_string_pretty(&scenario).expect("a scenario's keys are strings");
            terminal::print_json(&json)?;
        }
        InspectCommand::Replay { id, module } => {
            let package = context.load_module(module.as_deref()).await?;
            let replayed = client.call(ops::Replay { id, package }).await?;
            printer.replayed(&replayed)?;
            return Ok(ExitStatus::of_check(replayed.matches));
        }
        InspectCommand::Doctor => {
            let diagnosis = client.call(ops::Doctor {}).await?;
            printer.diagnosis(&diagnosis)?;
            return Ok(ExitStatus::of_check(diagnosis.is_healthy()));
        }
        InspectCommand::Stats { flow, tenant, newer_than } => {
            printer.stats(&client.call(ops::Stats { flow, tenant, newer_than }).await?)?;
        }
    }
    Ok(ExitStatus::Success)
}

async fn surface(context: &CommandContext, id: String, name: &str) -> CommandResult {
    let surface = context.client.call(ops::Surface { id, name: name.into() }).await?;
    if surface.published || context.printer.json {
        context.printer.surface(&surface)?;
    }
    if surface.published {
        return Ok(());
    }
    let mut message = format!("{} has not published a surface `{name}`", surface.execution_id);
    if !surface.others.is_empty() {
        message += &format!("; it has published `{}`", surface.others.join("`, `"));
    }
    Err(message.into())
}

async fn list(context: &CommandContext, mut request: List, limit: usize) -> CommandResult {
    let mut remaining = limit;
    loop {
        request.limit = Some(remaining.min(MAX_PAGE_SIZE as usize) as u32);
        let page = context.client.call(request.clone()).await?;
        let has_listed_none = remaining == limit;
        if has_listed_none || !page.executions.is_empty() {
            context.printer.executions(&page.executions, "no executions")?;
        }
        terminal::check_stdout_open()?;
        remaining -= page.executions.len();
        request.cursor = page.next;
        if remaining == 0 || request.cursor.is_none() {
            return Ok(());
        }
    }
}

async fn logs(context: &CommandContext, id: &str, follow: bool, archived: bool) -> CommandResult {
    let mut request = Events {
        id: id.into(),
        wait: follow.then_some(LONG_POLL),
        archived: Some(archived),
        ..Events::default()
    };
    let mut page = context.client.call(request.clone()).await?;
    note_omitted_events(&page, id, archived);
    let compacted_at_start = page.compacted_through;
    loop {
        // Events that are archived while this command runs must still be printed.
        if page.next > compacted_at_start {
            request.archived = Some(true);
        }
        context.printer.events(&page.events)?;
        terminal::check_stdout_open()?;
        if follow && let Some(successor) = &page.successor {
            request.id = successor.to_string();
            request.from = None;
        } else if page.ended || (page.events.is_empty() && !follow) {
            return Ok(());
        } else {
            request.id = page.execution_id.with_generation();
            request.from = Some(page.next);
        }
        page = context.client.call(request.clone()).await?;
    }
}

/// Tells the user how to see the earlier events that `logs` leaves out.
fn note_omitted_events(first_page: &EventPage, requested_id: &str, archived: bool) {
    let execution = &first_page.execution_id;
    let has_requested_generation = ExecutionId::from(requested_id).split_generation().1.is_some();
    if !has_requested_generation && *execution != execution.chain() {
        let text = format!("{execution}, the latest of its chain; {requested_id}~0 is the first");
        note("showing", QUIET, &text);
    }
    let compacted_through = first_page.compacted_through;
    if !archived && compacted_through.0 > 0 {
        let text = format!("events 1 to {compacted_through} are in its archive; --archived prints them");
        note("compacted", QUIET, &text);
    }
}
