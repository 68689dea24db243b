//! Managing tenants at run time.

use loom_engine::commands;
use loom_journal::Dollars;
use loom_manifest::{BudgetSpec, Size, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::responses,
};

requests! {
    /// Lists the tenants by name, including those that manifests declare.
    ListTenants {
        ;
        /// The `next` of the previous page.
        cursor: String,
        /// The most tenants to return. The default and the maximum are 1,000.
        limit: u32
    }

    /// Creates a tenant, or changes its budget. Deployments and rollbacks leave it alone.
    SetTenant {
        /// The tenant's name.
        name: String;
        /// Replaces the tenant's budget, and `{}` removes it. By default the budget stays as it is.
        budget: TenantBudget
    }

    /// Deletes a tenant, so that nothing new starts for it. Its executions stay. Revoke its tokens first.
    DeleteTenant {
        /// The tenant's name.
        name: String
    }

    /// What all of a tenant's executions may spend together.
    TenantBudget {
        ;
        /// The most time that their attempts may run for.
        time: Span,
        /// The most bytes that the attempts' inputs, outputs and HTTP bodies may have.
        bytes: Size,
        /// The most tokens that the attempts may report having used.
        tokens: u64,
        /// The highest cost that the attempts may report.
        cost_usd: Dollars,
        /// The count starts again at each multiple of this time since the Unix epoch. By default it never does.
        per: Span
    }
}

responses! {
    /// One page of tenants.
    TenantPage {
        /// The tenants, by name.
        tenants: Vec<TenantView>;
        /// The `cursor` for the next page, if there is one.
        next: String
    }

    /// A tenant.
    TenantView {
        /// The tenant's name.
        name: String,
        /// Where the tenant comes from.
        source: TenantSource;
        /// The budget that its source gives it.
        budget: TenantBudget
    }
}

/// Where a tenant comes from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TenantSource {
    /// A deployed manifest declares it.
    Manifest,
    /// It was created at run time. If a manifest declares it too, both budgets apply.
    Api,
}

impl From<TenantBudget> for BudgetSpec {
    fn from(TenantBudget { time, bytes, tokens, cost_usd, per }: TenantBudget) -> Self {
        Self { time, bytes, tokens, cost_usd, per }
    }
}

impl From<BudgetSpec> for TenantBudget {
    fn from(BudgetSpec { time, bytes, tokens, cost_usd, per }: BudgetSpec) -> Self {
        Self { time, bytes, tokens, cost_usd, per }
    }
}

impl From<commands::Tenant> for TenantView {
    fn from(tenant: commands::Tenant) -> Self {
        let source = if tenant.is_created { TenantSource::Api } else { TenantSource::Manifest };
        Self { name: tenant.name, source, budget: tenant.budget.map(TenantBudget::from) }
    }
}

impl Operation for ListTenants {
    type Output = TenantPage;
    const ROUTE: Route = Route::get("/v1/tenants", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<TenantPage> {
        let limit = self.limit.unwrap_or(MAX_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE) as usize;
        let after = self.cursor.unwrap_or_default();
        let found = commands::list_tenants(&context.engine, &after, limit + 1).await?;
        let next = (found.len() > limit).then(|| found[limit - 1].name.clone());
        Ok(TenantPage { tenants: found.into_iter().take(limit).map(TenantView::from).collect(), next })
    }
}

impl Operation for SetTenant {
    type Output = TenantView;
    const ROUTE: Route = Route::post("/v1/tenants/{name}", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<TenantView> {
        Ok(commands::set_tenant(&context.engine, &self.name, self.budget.map(BudgetSpec::from)).await?.into())
    }
}

impl Operation for DeleteTenant {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/tenants/{name}/delete", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<()> {
        let Self { name } = self;
        // A token that stayed behind would reach any later tenant of the same name.
        let tokens = context.tokens().list().await?;
        if let Some((token, _)) =
            tokens.iter().find(|(_, stored)| stored.grant.tenant.as_ref() == Some(&name))
        {
            let message = format!("the token `{token}` is for the tenant {name}; revoke it first");
            return Err(ErrorCode::Conflict.with(message));
        }
        Ok(commands::delete_tenant(&context.engine, &name).await?)
    }
}
