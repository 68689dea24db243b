//! What the commands about subjects, audits and keys print.

use loom_admin::{Audit, Erasure};

use super::{Printed, Printer, fields, json_lines};
use crate::terminal::{WAITING, note, print};

impl Printer<'_> {
    pub fn erasure(&self, it: &Erasure) -> Printed {
        if !it.asked {
            return self
                .sentence(it, &format!("the subject is not being erased; its logs: {}", it.executions));
        } else if it.erased {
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
             to end them now, erase it with --cancel, or with --force for no cleanup"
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
        let values = it.unopened.as_ref().map_or("checked".into(), |why| format!("not opened: {why}"));
        let rows = [
            ("execution", it.execution_id.to_string()),
            ("chain", chain),
            ("signatures", signatures),
            ("values", values),
        ];
        print(&fields(rows.into_iter().chain(it.ok.then(|| ("link", it.link.clone())))))
    }

    pub fn abandoned(&self, count: u64) -> Printed {
        self.sentence(&count, &format!("subjects whose keys were missing, and that are now erased: {count}"))
    }

    pub fn rewrapped(&self, count: u64) -> Printed {
        self.sentence(
            &count,
            &format!("every key is wrapped by the first master key; {count} were not before"),
        )
    }
}
