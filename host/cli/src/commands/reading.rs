//! The commands that change nothing.

use loom_api::operations::{self as ops, Events, List, MAX_PAGE_SIZE};
use loom_journal::{ExecutionId, Sequence};

use super::{Loom, driving::LONG_POLL};
use crate::{Exit, Halt, args::Reading, scenario, terminal};

impl Loom<'_> {
    pub(super) async fn read(&self, command: Reading) -> Result<Exit, Halt> {
        let (client, printer) = (&self.client, &self.printer);
        let mut is_healthy = true;
        match command {
            Reading::Ls { filters, limit } => self.list(filters.into(), limit.unwrap_or(usize::MAX)).await?,
            Reading::Show { id, at } => {
                printer.state(
                    &client
                        .call(ops::Show { id, at: at.map(Sequence), from: None, limit: Some(u32::MAX) })
                        .await?,
                )?;
            }
            Reading::Logs { id, follow, archived } => self.logs(&id, follow, archived).await?,
            Reading::Surface { id, name } => self.surface(id, &name).await?,
            Reading::Record { id } => {
                let scenario = serde_json::to_string_pretty(&scenario::record(client, &id).await?);
                terminal::print_json(&scenario.expect("its keys are strings"))?;
            }
            Reading::Replay { id, module } => {
                let replayed =
                    client.call(ops::Replay { id, package: self.module(module.as_deref()).await? }).await?;
                printer.replayed(&replayed)?;
                is_healthy = replayed.matches;
            }
            Reading::Doctor => {
                let diagnosis = client.call(ops::Doctor {}).await?;
                printer.diagnosis(&diagnosis)?;
                is_healthy = diagnosis.is_healthy();
            }
            Reading::Stats { flow, tenant, newer_than } => {
                printer.report(&client.call(ops::Stats { flow, tenant, newer_than }).await?)?
            }
        }
        Ok(if is_healthy { Exit::Done } else { Exit::Failed })
    }

    async fn surface(&self, id: String, name: &str) -> Result<(), Halt> {
        let view = self.client.call(ops::Surface { id, name: name.into() }).await?;
        if view.published || self.printer.json {
            self.printer.surface(&view)?;
        }
        if view.published {
            return Ok(());
        }
        let mut why = format!("{} has not published a surface `{name}`", view.execution_id);
        if !view.others.is_empty() {
            why += &format!("; it has published `{}`", view.others.join("`, `"));
        }
        Err(why.into())
    }

    async fn list(&self, mut list: List, limit: usize) -> Result<(), Halt> {
        let mut left = limit;
        loop {
            list.limit = Some(left.min(MAX_PAGE_SIZE as usize) as u32);
            let page = self.client.call(list.clone()).await?;
            if left == limit || !page.executions.is_empty() {
                self.printer.list(&page.executions, "no executions")?;
            }
            terminal::stop_if_unread()?;
            left -= page.executions.len();
            list.cursor = page.next;
            if left == 0 || list.cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn logs(&self, id: &str, follow: bool, archived: bool) -> Result<(), Halt> {
        let mut events = Events {
            id: id.into(),
            wait: follow.then_some(LONG_POLL),
            archived: Some(archived),
            ..Events::default()
        };
        let mut left_out = None;
        loop {
            let page = self.client.call(events.clone()).await?;
            let (execution, is_exact) =
                (&page.execution_id, ExecutionId::from(id).split_generation().1.is_some());
            if left_out.is_none() && !is_exact && *execution != execution.chain() {
                terminal::note(
                    "showing",
                    terminal::QUIET,
                    &format!("{execution}, the latest of its chain; {id}~0 is the first"),
                );
            }
            if left_out.is_none() && !archived && page.compacted_through.0 > 0 {
                let text = format!(
                    "events 1 to {} are in its archive; --archived prints them",
                    page.compacted_through
                );
                terminal::note("compacted", terminal::QUIET, &text);
            }
            // Whatever is archived from now on is printed all the same.
            if page.next > *left_out.get_or_insert(page.compacted_through) {
                events.archived = Some(true);
            }
            self.printer.events(&page.events)?;
            terminal::stop_if_unread()?;
            (events.id, events.from) = match page.successor {
                Some(successor) if follow => (successor.to_string(), None),
                _ if page.ended || (page.events.is_empty() && !follow) => return Ok(()),
                _ => (execution.with_generation(), Some(page.next)),
            };
        }
    }
}
