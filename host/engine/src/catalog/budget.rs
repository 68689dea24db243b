//! Which budgets apply to an execution, and how much of each is left.
//!
//! The store adds up spending in *accounts*. A budget has one account for each of its time windows.

use std::collections::{BTreeMap, btree_map::Entry};

use loom_journal::{Dollars, ExecutionId, Failure, Millis, State, Usage, code, payload::Payer};
use loom_manifest::{BudgetSpec, Span};
use serde::Serialize;

use super::Catalog;

/// Formats each amount of a budget for a message, in the order of [`Usage::amounts`].
const FORMAT_AMOUNT: [fn(u64) -> String; 4] = [
    |ms| Span(ms).to_string(),
    |bytes| format!("{bytes} bytes"),
    |tokens| format!("{tokens} tokens"),
    |cost| Dollars(cost).to_string(),
];

/// One budget in one time window.
pub(crate) struct Account {
    /// Where `loom.toml` sets the budget, in the words of an error message.
    setting: String,
    budget: BudgetSpec,
}

/// An execution's accounts, each with what has been spent from it.
pub(crate) struct Balance(pub(crate) Vec<(Account, Usage)>);

/// The output of `loom.budget`. An amount is `null` if no budget limits it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remaining {
    ms: Option<u64>,
    bytes: Option<u64>,
    tokens: Option<u64>,
    cost_usd: Option<Dollars>,
}

/// The chains that pay for what `state` and its descendants spend.
pub(crate) fn payers(state: &State) -> impl Iterator<Item = Payer> {
    // A child that runs under its parent's entry has no budget of its own.
    let own_entry = state.start.entry.clone().filter(|entry| *entry == state.flow);
    let own_chain = own_entry.map(|entry| Payer { execution_id: state.id.chain(), entry });
    state.start.payers.iter().flatten().cloned().chain(own_chain)
}

/// The kind of account that one chain has to itself.
const CHAIN_ACCOUNT: &str = "execution";

/// The prefix that the names of all of a budget's accounts share. `name` never contains a line break.
fn account_prefix(kind: &str, name: &str) -> String {
    format!("{kind}\n{name}\n")
}

/// The prefix of the accounts of the budget of the chain `id`.
pub fn chain_account_prefix(id: &ExecutionId) -> String {
    account_prefix(CHAIN_ACCOUNT, &id.0)
}

impl Catalog {
    /// The accounts that `state` spends from at the time `now`, by their names in the store.
    pub(crate) fn accounts(&self, state: &State, now: Millis) -> BTreeMap<String, Account> {
        let mut accounts = BTreeMap::new();
        let mut add = |kind: &str, name: &str, account: Account| {
            let window_start = account.budget.per.map_or(0, |per| now - now % per.0.max(1));
            match accounts.entry(format!("{}{window_start}", account_prefix(kind, name))) {
                Entry::Vacant(vacant) => {
                    vacant.insert(account);
                }
                Entry::Occupied(mut existing) => existing.get_mut().tighten(account.budget),
            }
        };
        let project = self.project(&state.start);
        for Payer { execution_id, entry } in payers(state) {
            let Some(spec) = project.and_then(|project| project.flow(&entry)?.spec()) else { continue };
            if let Some(budget) = spec.budget {
                let setting = format!("`budget` of [flows.{entry}], for {execution_id},");
                add(CHAIN_ACCOUNT, &execution_id.0, Account { setting, budget });
            }
            if let Some(budget) = spec.total_budget {
                let setting = format!("`total-budget` of [flows.{entry}]");
                add("flow", &entry, Account { setting, budget });
            }
        }
        if let Some(tenant) = state.id.tenant() {
            for budget in tenant_budgets(self, tenant, state) {
                let setting = format!("`budget` of [tenants.{tenant}]");
                add("tenant", tenant, Account { setting, budget });
            }
            if let Some(created) = self.created_tenants.get(tenant)
                && let Some(budget) = created.budget
                && !(created.is_deleted && self.tenants.contains(tenant))
            {
                add("tenant", tenant, Account { setting: format!("budget of the tenant {tenant}"), budget });
            }
        }
        accounts
    }
}

/// The budget that each project gives `tenant`. All of these apply to each of the tenant's executions.
fn tenant_budgets(catalog: &Catalog, tenant: &str, state: &State) -> impl Iterator<Item = BudgetSpec> {
    let declared = catalog.projects.iter().filter_map(move |project| project.entries.tenants.get(tenant));
    // If no project declares the tenant any longer, an execution keeps the last budget from its own project.
    let removed = match catalog.project(&state.start) {
        Some(project) if !catalog.tenants.contains(tenant) && !catalog.created_tenants.contains(tenant) => {
            project.removed.tenants.get(tenant)
        }
        _ => None,
    };
    declared.chain(removed).filter_map(|spec| spec.budget)
}

impl Account {
    /// Lowers each limit to that of `other`, which is another project's budget for the same tenant.
    fn tighten(&mut self, other: BudgetSpec) {
        fn lower<T: Ord>(own: Option<T>, other: Option<T>) -> Option<T> {
            own.into_iter().chain(other).min()
        }
        let own = &mut self.budget;
        own.time = lower(own.time, other.time);
        own.bytes = lower(own.bytes, other.bytes);
        own.tokens = lower(own.tokens, other.tokens);
        own.cost_usd = lower(own.cost_usd, other.cost_usd);
    }

    /// The limit on each amount, in the order of [`Usage::amounts`].
    fn limits(&self) -> [Option<u64>; 4] {
        let BudgetSpec { time, bytes, tokens, cost_usd, .. } = self.budget;
        [time.map(|span| span.0), bytes.map(|size| size.0), tokens, cost_usd.map(|dollars| dollars.0)]
    }
}

impl Balance {
    /// Refuses an attempt once any account has reached any of its limits.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        for (account, usage) in &self.0 {
            for (index, format_amount) in FORMAT_AMOUNT.into_iter().enumerate() {
                let spent = usage.amounts()[index];
                if let Some(limit) = account.limits()[index]
                    && spent >= limit
                {
                    let spent = format_amount(spent);
                    let limit = format_amount(limit);
                    let message = format!("the {} is spent: {spent} of {limit}", account.setting);
                    return Err(Failure::permanent(code::QUOTA, message));
                }
            }
        }
        Ok(())
    }

    /// For each amount, the least that any account has left.
    pub(crate) fn remaining(&self) -> Remaining {
        let [ms, bytes, tokens, cost] = std::array::from_fn(|index| self.least_remaining(index));
        Remaining { ms, bytes, tokens, cost_usd: cost.map(Dollars) }
    }

    fn least_remaining(&self, index: usize) -> Option<u64> {
        let remaining = self.0.iter().filter_map(|(account, usage)| {
            let limit = account.limits()[index]?;
            Some(limit.saturating_sub(usage.amounts()[index]))
        });
        remaining.min()
    }
}
