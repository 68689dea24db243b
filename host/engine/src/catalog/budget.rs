//! Which budgets an execution spends, and what is left of them.

use std::collections::BTreeMap;

use loom_journal::{Dollars, Failure, Millis, State, Usage, code, payload::Payer};
use loom_manifest::{BudgetSpec, Span};
use serde::Serialize;

use super::Catalog;

/// One ceiling.
pub(crate) struct Account {
    /// Where `loom.toml` sets it.
    source: String,
    ceiling: BudgetSpec,
}

/// The chains that pay for what `state` and its descendants spend.
pub(crate) fn payers(state: &State) -> impl Iterator<Item = Payer> {
    // A child that borrows its parent's entry has no budget of its own.
    let own = state.start.entry.clone().filter(|entry| *entry == state.flow);
    let own = own.map(|entry| Payer { execution_id: state.id.chain(), entry });
    state.start.payers.iter().flatten().cloned().chain(own)
}

/// How the names of a budget's accounts begin, one for each window. No name holds a line break.
pub fn account_prefix(kind: &str, name: &str) -> String {
    format!("{kind}\n{name}\n")
}

impl Catalog {
    /// The ceilings on `state` at `now`, by the name under which the store adds them up.
    pub(crate) fn accounts(&self, state: &State, now: Millis) -> BTreeMap<String, Account> {
        let mut accounts = BTreeMap::new();
        let mut open = |kind: &str, name: &str, source: std::fmt::Arguments<'_>, ceiling: BudgetSpec| {
            let window = ceiling.per.map_or(0, |per| now - now % per.0.max(1));
            accounts
                .entry(format!("{}{window}", account_prefix(kind, name)))
                .and_modify(|account: &mut Account| account.tighten(ceiling))
                .or_insert_with(|| Account { source: source.to_string(), ceiling });
        };
        let project = self.project(&state.start);
        for Payer { execution_id, entry } in payers(state) {
            let Some(spec) = project.and_then(|project| project.flow(&entry)?.spec()) else { continue };
            if let Some(ceiling) = spec.budget {
                open(
                    "execution",
                    &execution_id.0,
                    format_args!("`budget` of [flows.{entry}], for {execution_id},"),
                    ceiling,
                );
            }
            if let Some(ceiling) = spec.total_budget {
                open("flow", &entry, format_args!("`total-budget` of [flows.{entry}]"), ceiling);
            }
        }
        if let Some(tenant) = state.id.tenant() {
            for ceiling in self.budgets_of(tenant, &state.start) {
                open("tenant", tenant, format_args!("`budget` of [tenants.{tenant}]"), ceiling);
            }
        }
        accounts
    }
}

impl Account {
    /// Applies a second project's budget for the same tenant too.
    fn tighten(&mut self, other: BudgetSpec) {
        fn lower<T: Ord>(own: Option<T>, other: Option<T>) -> Option<T> {
            own.into_iter().chain(other).min()
        }
        let own = &mut self.ceiling;
        own.time = lower(own.time, other.time);
        own.bytes = lower(own.bytes, other.bytes);
        own.tokens = lower(own.tokens, other.tokens);
        own.cost_usd = lower(own.cost_usd, other.cost_usd);
    }

    /// In the order of [`Usage::amounts`].
    fn ceilings(&self) -> [Option<u64>; 4] {
        let BudgetSpec { time, bytes, tokens, cost_usd, .. } = self.ceiling;
        [time.map(|it| it.0), bytes.map(|it| it.0), tokens, cost_usd.map(|it| it.0)]
    }
}

/// Accounts, each with what it has spent.
pub(crate) struct Balance(pub(crate) Vec<(Account, Usage)>);

/// The output of `loom.budget`. `null` means no ceiling.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remaining {
    ms: Option<u64>,
    bytes: Option<u64>,
    tokens: Option<u64>,
    cost_usd: Option<Dollars>,
}

impl Balance {
    /// Refuses an attempt once any ceiling has been reached.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let units: [fn(u64) -> String; 4] = [
            |ms| Span(ms).to_string(),
            |bytes| format!("{bytes} bytes"),
            |tokens| format!("{tokens} tokens"),
            |cost| Dollars(cost).to_string(),
        ];
        for (account, spent) in &self.0 {
            for ((ceiling, spent), unit) in account.ceilings().into_iter().zip(spent.amounts()).zip(units) {
                if let Some(ceiling) = ceiling.filter(|ceiling| spent >= *ceiling) {
                    let message =
                        format!("the {} is spent: {} of {}", account.source, unit(spent), unit(ceiling));
                    return Err(Failure::permanent(code::QUOTA, message));
                }
            }
        }
        Ok(())
    }

    /// What the tightest account has left of each amount.
    pub(crate) fn remaining(&self) -> Remaining {
        let [ms, bytes, tokens, cost] = std::array::from_fn(|at| {
            let left = |(account, spent): &(Account, Usage)| {
                Some(account.ceilings()[at]?.saturating_sub(spent.amounts()[at]))
            };
            self.0.iter().filter_map(left).min()
        });
        Remaining { ms, bytes, tokens, cost_usd: cost.map(Dollars) }
    }
}
