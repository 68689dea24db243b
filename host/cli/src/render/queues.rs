//! The output of `queues`.

use loom_api::operations::{NodeView, QueueReport};

use super::{
    format::{duration, timestamp},
    printer::{Printer, json_line},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, PLAIN, Table, print},
};

impl Printer {
    pub fn queues(&self, report: &QueueReport) -> CommandResult {
        if self.json {
            return json_line(report);
        }
        let mut table =
            Table::new(&["QUEUE", "PROJECT", "WAITING", "OLDEST", "RUNNING", "BREAKER"]).styled_column(5);
        for queue in &report.queues {
            let breaker = queue.breaker_open_until.map(|time| format!("open until {}", timestamp(time)));
            table.add_row(
                if breaker.is_some() { BAD } else { PLAIN },
                &[
                    &format!("{} {}", queue.kind.name(), queue.name),
                    &queue.project,
                    &queue.depth.to_string(),
                    &queue.oldest_age_ms.map(duration).unwrap_or_default(),
                    &queue.running.to_string(),
                    &breaker.unwrap_or_default(),
                ],
            );
        }
        for queue in &report.workers {
            let oldest = queue.oldest_age_ms.map(duration).unwrap_or_default();
            let name = format!("worker {}", queue.name);
            table.add_row(
                PLAIN,
                &[&name, "", &queue.depth.to_string(), &oldest, &queue.running.to_string(), ""],
            );
        }
        let is_empty = report.queues.is_empty() && report.workers.is_empty();
        let queues = if is_empty { "nothing has waited for a limit".into() } else { table.render() };
        // A command that has opened the store itself runs no attempts.
        let is_idle = report.node.resources.iter().all(|resource| resource.used == 0);
        if is_idle { print(&queues) } else { print(&format!("{queues}\n\n{}", describe_node(&report.node))) }
    }
}

fn describe_node(node: &NodeView) -> String {
    let mut table = Table::new(&["ON THIS NODE", "USED", "OF"]);
    for resource in &node.resources {
        let amount = |amount: u64| match &*resource.name {
            "memory" => format!("{} MiB", amount >> 20),
            _ => amount.to_string(),
        };
        table.add_row(PLAIN, &[&resource.name, &amount(resource.used), &amount(resource.size)]);
    }
    match node.oldest_age_ms {
        Some(age) => format!(
            "{}\n{} executions wait for room, the oldest for {}",
            table.render(),
            node.depth,
            duration(age)
        ),
        None => table.render(),
    }
}
