//! What the commands about subjects, audits and keys print.

use loom_engine::{Audit, Erasure};

use super::{Printed, Printer, fields, json_lines};
use crate::terminal::{WAITING, note, print};

impl Printer<'_> {
    pub fn erasure(&self, it: &Erasure) -> Printed {
        if it.erased {
            return self.sentence(
                it,
                &format!(
                    "the subject is erased: its key is destroyed; logs with a tombstone: {}",
                    it.executions
                ),
            );
        }
        let ids = Vec::from_iter(it.waiting_for.iter().take(10).map(ToString::to_string)).join(", ");
        let more = if it.waiting_for.len() > 10 { " and more" } else { "" };
        let text = format!(
            "the subject is not erased yet, as {ids}{more} must end first; it will be then, and nothing new begins under it\n\
             to end them now, repeat this with --cancel, or with --force for no cleanup"
        );
        note("waiting", WAITING, &text);
        if self.json { json_lines(&[it]) } else { Ok(()) }
    }

    pub fn audit(&self, it: &Audit) -> Printed {
        if self.json {
            return json_lines(&[it]);
        }
        let chain = match &it.broken {
            Some(broken) => format!("broken: event {} {}", broken.sequence, broken.reason),
            None => format!("whole: {} events", it.events),
        };
        let signatures = match (it.signatures_checked, it.signed) {
            (true, _) => "checked".into(),
            (false, 0) => "not checked: there are none".into(),
            (false, count) => format!("not checked: give --key for the {count} that there are"),
        };
        let values =
            if it.values_checked { "checked" } else { "not opened: their key is erased, or not to be had" };
        let rows = [
            ("execution", it.execution_id.to_string()),
            ("chain", chain),
            ("signatures", signatures),
            ("values", values.into()),
        ];
        print(&fields(rows.into_iter().chain(it.ok.then(|| ("link", it.link.clone())))))
    }

    pub fn rewrapped(&self, count: u64) -> Printed {
        self.sentence(
            &count,
            &format!("every key is wrapped by the first master key; {count} were not before"),
        )
    }
}
