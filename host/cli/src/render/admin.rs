//! The output of `token`, `tenant` and `copy`.

use loom_api::{
    Action,
    operations::{ScopedToken, TenantBudget, TenantView, TokenView},
};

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

    pub fn scoped_token(&self, token: &ScopedToken) -> CommandResult {
        let about = format!("for {}, until {}", token.execution_id, timestamp(token.expires_at));
        note("minted", QUIET, &about);
        self.json_or_line(token, &token.token)
    }

    pub fn tenants(&self, tenants: &[TenantView]) -> CommandResult {
        if self.json {
            return json_lines(tenants);
        }
        let mut table = Table::new(&["NAME", "SOURCE", "BUDGET"]);
        for TenantView { name, source, budget } in tenants {
            let budget = budget.as_ref().map_or("none".into(), describe_budget);
            table.add_row(PLAIN, &[name, &variant_name(source), &budget]);
        }
        print(&table.render())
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

fn describe_budget(budget: &TenantBudget) -> String {
    let limits = [
        budget.time.map(|time| time.to_string()),
        budget.bytes.map(|bytes| bytes.to_string()),
        budget.tokens.map(|tokens| format!("{tokens} tokens")),
        budget.cost_usd.map(|cost| cost.to_string()),
    ];
    let period = budget.per.map(|per| format!(" per {per}")).unwrap_or_default();
    Vec::from_iter(limits.into_iter().flatten()).join(", ") + &period
}
