//! Runs a command on all the executions that match a filter.

use std::path::Path;

use loom_api::{
    Operation,
    operations::{Affected, Batch, List, MigrateAll},
};
use loom_journal::Status;
use loom_server::Client;

use super::context::CommandContext;
use crate::{
    exit::{CommandResult, ExitStatus},
    terminal::{QUIET, note},
};

/// The number of executions for which a command was accepted, and the number for which it was refused.
#[derive(Default)]
struct BulkCounts {
    accepted: usize,
    refused: usize,
}

impl BulkCounts {
    fn add(&mut self, results: &[Affected]) {
        let refused = results.iter().filter(|result| result.refusal.is_some()).count();
        self.accepted += results.len() - refused;
        self.refused += refused;
    }
}

/// Runs the command called `name`. `request` returns its request for one page of `filter`.
pub(super) async fn run<O: Operation<Output = Batch>>(
    context: &CommandContext,
    name: &str,
    filter: List,
    dry_run: bool,
    request: impl Fn(List) -> O,
) -> CommandResult<ExitStatus> {
    let mut counts = BulkCounts::default();
    for_each_page(&context.client, filter, request, |results| {
        // A failure to print must not stop the command half way.
        let _ = context.printer.bulk_results(results);
        counts.add(results);
        Ok(())
    })
    .await?;

    let BulkCounts { accepted, refused } = counts;
    if dry_run {
        note("dry run", QUIET, &format!("would {name} {accepted}"));
    } else {
        note(name, QUIET, &format!("{accepted} accepted, {refused} refused"));
        // Unlike the other bulk commands, `migrate` does not drive its executions.
        let is_migration = O::ROUTE.path == MigrateAll::ROUTE.path;
        if accepted > 0 && !is_migration {
            context.run_due_work(None).await?;
        }
    }
    Ok(ExitStatus::of_check(refused == 0))
}

/// Replays every open execution on the code at `path`, and deploys nothing. This is `loom deploy --check`.
pub(super) async fn check_deployment(context: &CommandContext, path: &Path) -> CommandResult<ExitStatus> {
    let package = context.load_package(path).await?;
    let request = |filter| MigrateAll { filter, dry_run: true, package: Some(package.clone()) };
    let mut counts = BulkCounts::default();
    for status in [Status::Pending, Status::Running, Status::Suspended] {
        let filter = List { status: Some(status), ..List::default() };
        for_each_page(&context.client, filter, request, |results| {
            counts.add(results);
            context.printer.bulk_results(results)
        })
        .await?;
    }
    let BulkCounts { accepted, refused } = counts;
    let text = format!(
        "of the open executions on other code, {accepted} would survive a migration and {refused} would not"
    );
    note("not deployed", QUIET, &text);
    Ok(ExitStatus::of_check(refused == 0))
}

async fn for_each_page<O: Operation<Output = Batch>>(
    client: &Client,
    mut filter: List,
    request: impl Fn(List) -> O,
    mut on_page: impl FnMut(&[Affected]) -> CommandResult,
) -> CommandResult {
    loop {
        let page = client.call(request(filter.clone())).await?;
        on_page(&page.results)?;
        if page.next.is_none() {
            return Ok(());
        }
        filter.cursor = page.next;
    }
}
