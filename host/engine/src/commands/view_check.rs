//! Checking a view's entry against the rest of its manifest, when it is deployed.

use loom_manifest::{
    suggest,
    view::{DataSource, TOOL, ViewSpec},
};

use crate::catalog::Catalog;

/// `catalog` has exactly one project. An error is a message for the user.
pub(super) fn check(catalog: &Catalog, name: &str, spec: &ViewSpec) -> Result<(), String> {
    let limits = &catalog.limits;
    limits.check_name("the name", name)?;
    for (key, value) in [("`surface`", &spec.surface), ("`gate`", &spec.gate)] {
        value.iter().try_for_each(|value| limits.check_name(key, value))?;
    }
    spec.actions.iter().try_for_each(|action| limits.check_name("an action", action))?;

    let layout = spec.check()?;
    for name in &spec.flows {
        let flow = catalog.flows.get(name).ok_or_else(|| {
            format!("`flows` has `{name}`, which is not declared; {}", suggest(name, catalog.flows.keys()))
        })?;
        if let Some(layout) = &layout {
            layout.check_targets(|target| flow.interface.check_target(name, target))?;
        }
    }
    let mut entries = catalog.flows.values().filter_map(|flow| flow.spec());
    if layout.is_none() && !entries.any(|flow| flow.tools.iter().any(|tool| tool == TOOL)) {
        return Err(format!(
            "give a `layout`, or add `{TOOL}` to the `tools` of the flow that publishes one"
        ));
    }
    check_projection(catalog, spec)
}

fn check_projection(catalog: &Catalog, spec: &ViewSpec) -> Result<(), String> {
    let Some(name) = &spec.projection else { return Ok(()) };
    let projection = &catalog.projection(name).map_err(|error| error.to_string())?.spec;
    if let DataSource::Query(_, query) = spec.source() {
        query.check(projection).map_err(|why| format!("in `query`, {why}"))?;
    }
    match spec.flows.iter().find(|flow| !projection.flows.contains(flow)) {
        Some(flow) => {
            Err(format!("the projection `{name}` does not fold `{flow}`; add it to that entry's `flows`"))
        }
        None => Ok(()),
    }
}
