//! The output of the commands that compact, fork, migrate, import and delete logs.

use loom_admin::{Compacted, RetentionOutcome};
use loom_api::{
    operations::{Branch, Comparison, CreatedExecution, Deleted, DiffEntry, HoldView, RetentionReport},
    views::Value,
};
use loom_engine::commands::Migrated;

use super::{
    format::{CELL_WIDTH, preview, status_style},
    printer::{Printer, json_line, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{PLAIN, QUIET, Table, escape_line, note, print},
};

impl Printer {
    pub fn compacted(&self, compacted: &Compacted, is_rebuild: bool) -> CommandResult {
        let Compacted { execution_id: id, through, archived, kept } = compacted;
        let text = if is_rebuild && through.0 > 0 {
            format!("{id} has a new checkpoint at event {through}")
        } else if is_rebuild {
            format!("{id} has never been compacted, and needs no checkpoint")
        } else if *archived == 0 {
            format!("{id} has nothing more to compact")
        } else if *kept == 0 {
            format!("{id} is compacted through event {through}: {archived} archived")
        } else {
            format!(
                "{id} is compacted through event {through}: {archived} archived, {kept} of them also kept in place"
            )
        };
        self.json_or_line(compacted, &text)
    }

    pub fn created(&self, created: &CreatedExecution) -> CommandResult {
        self.json_or_line(created, &created.execution_id.0)
    }

    pub fn forked(&self, fork: &CreatedExecution) -> CommandResult {
        if fork.existed.is_some() {
            note("exists", QUIET, "this fork already exists; give a new --id to create another");
        } else if let Some(recover) = self.recover_command() {
            note("enqueued", QUIET, &format!("to run the fork without a server: {recover}"));
        }
        self.created(fork)
    }

    pub fn branches(&self, branches: &[Branch]) -> CommandResult {
        if self.json {
            return json_lines(branches);
        }
        let mut table = Table::new(&["BRANCH", "EXECUTION", "STATUS", "FORKED FROM"]).styled_column(2);
        for Branch { name, execution } in branches {
            let origin = match &execution.forked_from {
                Some(point) => format!("{} at {}", point.execution_id, point.sequence),
                None => String::new(),
            };
            table.add_row(
                status_style(execution.status),
                &[name, &execution.execution_id.0, &execution.status.to_string(), &origin],
            );
        }
        print(&table.render())
    }

    pub fn comparison(&self, comparison: &Comparison) -> CommandResult {
        if self.json {
            return json_line(comparison);
        }
        if comparison.count == 0 {
            return print(&escape_line(&format!("{} and {} do not differ", comparison.a, comparison.b)));
        }
        if let Some(sequence) = comparison.shared_through {
            note("related", QUIET, &format!("their logs are the same through event {sequence}"));
        }
        if comparison.count > comparison.differences.len() {
            note("cut short", QUIET, &format!("they differ in {} ways", comparison.count));
        }
        let cell = |value: &Option<Value>| match value {
            Some(value) => preview(value, CELL_WIDTH),
            None => "(none)".into(),
        };
        let mut table = Table::without_header();
        table.add_row(QUIET, &["", &comparison.a.0, &comparison.b.0]);
        for DiffEntry { what, a, b } in &comparison.differences {
            table.add_row(PLAIN, &[what, &cell(a), &cell(b)]);
        }
        print(&table.render())
    }

    pub fn migrated(&self, migrated: &Migrated, dry_run: bool) -> CommandResult {
        let verb = if migrated.from == migrated.to {
            "is already on"
        } else if dry_run {
            "would survive a migration to"
        } else {
            "has migrated to"
        };
        self.json_or_line(migrated, &format!("{} {verb} {}", migrated.execution_id, migrated.to))
    }

    pub fn legal_hold(&self, view: &HoldView) -> CommandResult {
        let state = if view.hold.is_some() { "are under a legal hold" } else { "have no legal hold" };
        self.json_or_line(view, &format!("{} and its descendants {state}", view.execution_id))
    }

    pub fn deleted(&self, deleted: &Deleted) -> CommandResult {
        let mut text = format!("{} is deleted", deleted.execution_id);
        if deleted.executions > 1 {
            text += &format!(", with {} successors and descendants", deleted.executions - 1);
        }
        self.json_or_line(deleted, &text)
    }

    pub fn retention_report(&self, report: &RetentionReport, dry_run: bool) -> CommandResult {
        if self.json {
            return json_line(report);
        }
        for decision in &report.decisions {
            let id = &decision.execution_id;
            let line = match &decision.fate {
                RetentionOutcome::Compacted => format!("compact  {id}"),
                RetentionOutcome::Deleted => format!("delete   {id}"),
                RetentionOutcome::Kept(reason) => format!("keep     {id}: {reason}"),
            };
            print(&escape_line(&line))?;
        }
        for module in &report.modules {
            print(&format!("delete   the module {module}"))?;
        }
        let RetentionReport { compacted, deleted, kept, freed_bytes, .. } = report;
        let counts = format!(
            "{compacted} compacted, {deleted} deleted, {kept} kept, {} modules removed",
            report.modules.len()
        );
        if dry_run {
            note("dry run", QUIET, &format!("the result would be {counts}"));
        } else {
            note("gc", QUIET, &format!("{counts}, {freed_bytes} bytes freed"));
        }
        Ok(())
    }
}
