//! What the commands of a log's lifecycle print.

use loom_admin::{Compacted, RetentionOutcome};
use loom_api::{
    operations::{Branch, Comparison, CreatedExecution, Deleted, DiffEntry, HoldView, RetentionReport},
    views::Value,
};
use loom_engine::commands::Migrated;
use serde::Serialize;

use super::{Printed, Printer, VALUE_WIDTH, json_lines, one_line, status_style};
use crate::terminal::{PLAIN, QUIET, cut, line, note, print, table};

impl Printer<'_> {
    pub(super) fn sentence(&self, answer: &impl Serialize, text: &str) -> Printed {
        if self.json { json_lines(&[answer]) } else { print(&line(text)) }
    }

    pub fn compacted(&self, it: &Compacted, is_rebuilt: bool) -> Printed {
        let Compacted { execution_id: id, through, archived, kept } = it;
        let text = match (archived, kept) {
            _ if is_rebuilt && through.0 > 0 => format!("{id} has a new checkpoint at event {through}"),
            _ if is_rebuilt => format!("{id} has never been compacted, and needs no checkpoint"),
            (0, _) => format!("{id} has nothing more to compact"),
            (_, 0) => format!("{id} is compacted through event {through}: {archived} archived"),
            _ => format!(
                "{id} is compacted through event {through}: {archived} archived, {kept} of them also kept in place"
            ),
        };
        self.sentence(it, &text)
    }

    pub fn made(&self, made: &CreatedExecution) -> Printed {
        self.sentence(made, &made.execution_id.0)
    }

    pub fn forked(&self, made: &CreatedExecution) -> Printed {
        if made.existed.is_some() {
            note("exists", QUIET, "this fork was made before; a new --id makes another");
        } else if self.server.is_none() {
            note(
                "enqueued",
                QUIET,
                &format!("with no server, this runs it: {}", self.command("recover", &[], "")),
            );
        }
        self.made(made)
    }

    pub fn branches(&self, branches: &[Branch]) -> Printed {
        if self.json {
            return json_lines(branches);
        }
        let row = |Branch { name, execution: it }: &Branch| {
            let origin =
                it.forked_from.as_ref().map(|from| format!("{} at {}", from.execution_id, from.sequence));
            let cells = [
                name.clone(),
                it.execution_id.to_string(),
                it.status.to_string(),
                origin.unwrap_or_default(),
            ];
            (status_style(it.status), cells.into())
        };
        print(&table(
            &["BRANCH", "EXECUTION", "STATUS", "FORKED FROM"],
            branches.iter().map(row).collect(),
            2,
            usize::MAX,
        ))
    }

    pub fn comparison(&self, it: &Comparison) -> Printed {
        if self.json || it.count == 0 {
            return self.sentence(it, &format!("{} and {} do not differ", it.a, it.b));
        }
        it.shared_through
            .inspect(|at| note("related", QUIET, &format!("their logs are the same through event {at}")));
        if it.count > it.differences.len() {
            note("cut short", QUIET, &format!("they differ in {} ways", it.count));
        }
        let cell = |value: &Option<Value>| {
            value.as_ref().map_or("(none)".into(), |it| cut(&one_line(it.get()), VALUE_WIDTH))
        };
        let row = |DiffEntry { what, a, b }: &DiffEntry| (PLAIN, vec![what.clone(), cell(a), cell(b)]);
        let header = (QUIET, vec![String::new(), it.a.to_string(), it.b.to_string()]);
        print(&table(
            &[],
            [header].into_iter().chain(it.differences.iter().map(row)).collect(),
            0,
            usize::MAX,
        ))
    }

    pub fn migrated(&self, it: &Migrated, dry_run: bool) -> Printed {
        let verb = match () {
            () if it.from == it.to => "is already on",
            () if dry_run => "would survive a migration to",
            () => "has migrated to",
        };
        self.sentence(it, &format!("{} {verb} {}", it.execution_id, it.to))
    }

    pub fn held(&self, it: &HoldView) -> Printed {
        let state = if it.hold.is_some() { "are under a legal hold" } else { "have no legal hold" };
        self.sentence(it, &format!("{} and its descendants {state}", it.execution_id))
    }

    pub fn deleted(&self, it: &Deleted) -> Printed {
        let others =
            (it.executions > 1).then(|| format!(", with {} successors and descendants", it.executions - 1));
        self.sentence(it, &format!("{} is deleted{}", it.execution_id, others.unwrap_or_default()))
    }

    pub fn collection(&self, it: &RetentionReport, dry_run: bool) -> Printed {
        if self.json {
            return json_lines(&[it]);
        }
        for decision in &it.decisions {
            let id = &decision.execution_id;
            print(&line(&match &decision.fate {
                RetentionOutcome::Compacted => format!("compact  {id}"),
                RetentionOutcome::Deleted => format!("delete   {id}"),
                RetentionOutcome::Kept(why) => format!("keep     {id}: {why}"),
            }))?;
        }
        it.modules.iter().try_for_each(|module| print(&format!("delete   the module {module}")))?;
        let RetentionReport { compacted, deleted, kept, freed_bytes, .. } = it;
        let counts = format!(
            "{compacted} compacted, {deleted} deleted, {kept} kept, {} modules removed",
            it.modules.len()
        );
        match dry_run {
            true => note("dry run", QUIET, &format!("it would end with {counts}")),
            false => note("gc", QUIET, &format!("{counts}, {freed_bytes} bytes freed")),
        }
        Ok(())
    }
}
