//! The output of `token` and `copy`.

use loom_api::{Action, operations::TokenView};

use super::{
    format::{timestamp, variant_name},
    printer::{Printer, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{PLAIN, QUIET, Table, note, print},
};

impl Printer {
    pub fn new_token(&self, token: &TokenView) -> CommandResult {
        note("created", QUIET, "Loom stores only the token's hash, so the token cannot be shown again");
        self.json_or_line(token, token.token.as_deref().unwrap_or_default())
    }

    pub fn tokens(&self, tokens: &[TokenView]) -> CommandResult {
        if self.json {
            return json_lines(tokens);
        }
        let mut table = Table::new(&["NAME", "ACTIONS", "FLOWS", "TENANT", "CREATED"]);
        for TokenView { name, grant, created_at, .. } in tokens {
            let describe = |action: &Action| match action {
                Action::Work if !grant.queues.is_empty() => format!("work ({})", grant.queues.join(", ")),
                _ => variant_name(action),
            };
            let actions: Vec<_> = grant.actions.iter().map(describe).collect();
            let flows = if grant.flows.is_empty() { "any".into() } else { grant.flows.join(", ") };
            let tenant = grant.tenant.as_deref().unwrap_or("any");
            table.add_row(PLAIN, &[name, &actions.join(", "), &flows, tenant, &timestamp(*created_at)]);
        }
        print(&table.render())
    }

    pub fn copied(&self, count: u64) -> CommandResult {
        let text =
            format!("everything is in the database, and the data folder is retired; executions: {count}");
        self.json_or_line(&count, &text)
    }
}
