//! The output of the commands for data subjects, audits and keys.

use loom_admin::{Audit, Erasure};

use super::printer::{Printer, json_line};
use crate::{
    exit::CommandResult,
    terminal::{Table, WAITING, note, print},
};

/// The most executions that the note about a waiting erasure names.
const MAX_LISTED_EXECUTIONS: usize = 10;

impl Printer {
    pub fn erasure(&self, erasure: &Erasure) -> CommandResult {
        let count = erasure.executions;
        if !erasure.asked {
            return self
                .json_or_line(erasure, &format!("the subject is not being erased; its logs: {count}"));
        }
        if erasure.erased {
            let text = format!("the subject is erased: its key is destroyed; logs with a tombstone: {count}");
            return self.json_or_line(erasure, &text);
        }
        let listed: Vec<_> =
            erasure.waiting_for.iter().take(MAX_LISTED_EXECUTIONS).map(ToString::to_string).collect();
        let ids = listed.join(", ");
        let more = if erasure.waiting_for.len() > MAX_LISTED_EXECUTIONS { " and more" } else { "" };
        let text = format!(
            "the subject is not erased yet, as {ids}{more} must end first\n\
             the erasure finishes when they end, and until then no new execution can start for the subject\n\
             to end them now, erase the subject with --cancel, or with --force for no cleanup"
        );
        note("waiting", WAITING, &text);
        if self.json { json_line(erasure) } else { Ok(()) }
    }

    pub fn audit(&self, audit: &Audit) -> CommandResult {
        if self.json {
            return json_line(audit);
        }
        let chain = match &audit.broken {
            Some(broken) => format!("broken: event {} {}", broken.sequence, broken.reason),
            None => format!("whole: {} events", audit.events),
        };
        let signatures = if audit.signatures_checked {
            "checked".into()
        } else if audit.signed == 0 {
            "not checked: there are none".into()
        } else {
            format!("not checked: give --key for the {} signed events", audit.signed)
        };
        let values = match &audit.unopened {
            Some(reason) => format!("not opened: {reason}"),
            None => "checked".into(),
        };
        let mut table = Table::without_header();
        table.add_field("execution", &audit.execution_id.0);
        table.add_field("chain", &chain);
        table.add_field("signatures", &signatures);
        table.add_field("values", &values);
        if audit.ok {
            table.add_field("link", &audit.link);
        }
        print(&table.render())
    }

    pub fn keys_abandoned(&self, count: u64) -> CommandResult {
        let text = format!("subjects whose keys were missing, and that are now erased: {count}");
        self.json_or_line(&count, &text)
    }

    pub fn keys_rewrapped(&self, count: u64) -> CommandResult {
        let text = format!("every key is wrapped by the first master key; {count} were not before");
        self.json_or_line(&count, &text)
    }
}
