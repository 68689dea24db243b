//! The commands that create, change, list and delete tenants at run time.

use std::collections::BTreeMap;

use loom_manifest::{BudgetSpec, Span};

use super::deploy::store_edit;
use crate::{
    catalog::{Catalog, CreatedTenant, CreatedTenants},
    engine::Engine,
    error::{Error, Result},
};

/// A tenant, from a manifest or from [`set_tenant`].
pub struct Tenant {
    /// The tenant's name.
    pub name: String,
    /// True if it was created at run time. A manifest may declare it as well.
    pub is_created: bool,
    /// The budget that it was created with, or else the one in a manifest.
    pub budget: Option<BudgetSpec>,
}

impl From<CreatedTenant> for Tenant {
    fn from(created: CreatedTenant) -> Self {
        Self { name: created.name, is_created: true, budget: created.budget }
    }
}

/// Creates the tenant `name`, unless it exists. If `budget` is given, it replaces the tenant's budget.
pub async fn set_tenant(engine: &Engine, name: &str, budget: Option<BudgetSpec>) -> Result<Tenant> {
    let catalog = engine.refresh_catalog().await?;
    catalog.limits.check_id("a tenant's name", name).map_err(Error::Invalid)?;
    if let Some(budget) = &budget {
        check_budget(&catalog, budget)?;
    }
    if !catalog.may_have_created_tenants {
        store_edit(engine, |catalog| {
            catalog.may_have_created_tenants = true;
            Ok(None)
        })
        .await?;
    }
    let stored = change(engine, name, |old| {
        let kept = old.filter(|old| !old.is_deleted).and_then(|old| old.budget);
        let budget = budget.or(kept).filter(|budget| *budget != BudgetSpec::default());
        CreatedTenant { name: name.into(), budget, is_deleted: false }
    });
    Ok(stored.await?.into())
}

fn check_budget(catalog: &Catalog, budget: &BudgetSpec) -> Result<()> {
    let has_limit = BudgetSpec { per: None, ..*budget } != BudgetSpec::default();
    if budget.per.is_some_and(|per| per == Span(0) || !has_limit) {
        return Err(Error::Invalid(
            "a budget's `per` must be more than 0, and needs a limit to apply to".into(),
        ));
    }
    match catalog.unpriced_model() {
        Some(model) if budget.cost_usd.is_some() => Err(no_price(model)),
        _ => Ok(()),
    }
}

/// Refuses to deploy a model that would escape the limit on cost of a tenant in `deployed`.
pub(super) fn check_prices(release: &Catalog, deployed: &Catalog) -> Result<()> {
    let limits_cost = |tenant: &CreatedTenant| tenant.budget.is_some_and(|budget| budget.cost_usd.is_some());
    match release.unpriced_model() {
        Some(model) if !deployed.created_tenants.find("", 1, limits_cost).is_empty() => Err(no_price(model)),
        _ => Ok(()),
    }
}

fn no_price(model: &str) -> Error {
    Error::Conflict(format!(
        "a tenant's limit on cost could not stop `{model}`, because its `model` has no price; give the price of a \
         million tokens, as in `price = {{ input = 3, output = 15 }}`"
    ))
}

/// Deletes a tenant that [`set_tenant`] has created. Its executions stay, and the open ones keep its budget.
pub async fn delete_tenant(engine: &Engine, name: &str) -> Result<()> {
    let catalog = engine.refresh_catalog().await?;
    if !catalog.created_tenants.contains(name) {
        return Err(if catalog.tenants.contains(name) {
            Error::Conflict(format!("a manifest declares [tenants.{name}]; remove it there, and deploy"))
        } else {
            Error::NotFound(format!("there is no tenant {name:?}; `loom tenant ls` lists them"))
        });
    }
    let deleted = |old: Option<&CreatedTenant>| CreatedTenant {
        name: name.into(),
        budget: old.and_then(|old| old.budget),
        is_deleted: true,
    };
    change(engine, name, deleted).await.map(drop)
}

/// Stores what `edit` makes of the tenant `name`. If another node stores a change first, this starts again.
async fn change(
    engine: &Engine,
    name: &str,
    edit: impl Fn(Option<&CreatedTenant>) -> CreatedTenant,
) -> Result<CreatedTenant> {
    let tenants = engine.catalog().created_tenants.clone();
    let _turn = tenants.writing.lock().await;
    loop {
        let last_change = tenants.last_change();
        let old = tenants.get(name);
        let new = edit(old.as_ref());
        if old.as_ref() == Some(&new) {
            return Ok(new);
        }
        let storage = engine.storage();
        let is_stored =
            storage.retry_store(|| CreatedTenants::store(engine.store(), last_change, &new)).await?;
        storage.retry_store(|| tenants.refresh(engine.store())).await?;
        if is_stored {
            return Ok(new);
        }
    }
}

/// Returns up to `limit` tenants whose names follow `after`, in order.
pub async fn list_tenants(engine: &Engine, after: &str, limit: usize) -> Result<Vec<Tenant>> {
    let catalog = engine.refresh_catalog().await?;
    let mut tenants = BTreeMap::new();
    for (name, spec) in catalog.deployed_projects().flat_map(|project| &project.entries.tenants) {
        if name.as_str() > after {
            let declared = Tenant { name: name.clone(), is_created: false, budget: None };
            let tenant = tenants.entry(name.clone()).or_insert(declared);
            tenant.budget = tenant.budget.or(spec.budget);
        }
    }
    for created in catalog.created_tenants.find(after, limit, |_| true) {
        tenants.insert(created.name.clone(), created.into());
    }
    Ok(tenants.into_values().take(limit).collect())
}
