//! Checking a projection's entry against its manifest and its component, when it is deployed.

use std::sync::Arc;

use loom_manifest::{Manifest, ProjectionSpec, suggest};

use super::bundle::{CompiledModules, check_declared};
use crate::catalog::Projection;

const MAX_EVENT_TYPES: usize = 256;

/// An error is a message for the user.
pub(super) fn check(
    manifest: &Manifest,
    modules: &CompiledModules,
    name: &str,
    spec: &ProjectionSpec,
) -> Result<Projection, String> {
    manifest.limits.check_id("the name", name)?;
    spec.check()?;
    check_declared("flows", &spec.flows, manifest.flows.keys().map(String::as_str))?;

    let path = &spec.module;
    let module = &modules.get(path).ok_or_else(|| format!("the module {path} was not supplied"))?.loaded;
    let id = spec.export.as_deref().unwrap_or(name);
    let export = module.projections.iter().find(|export| export.id == id);
    let Some(declared) = export.and_then(|export| export.projection.as_ref()) else {
        let hint = suggest(id, module.projections.iter().map(|export| &export.id));
        return Err(format!(
            "{path} has no projection `{id}`, so change the entry's name or set `export`; {hint}"
        ));
    };
    if !(1..=MAX_EVENT_TYPES).contains(&declared.events.len()) {
        return Err(format!("a projection must fold from 1 to {MAX_EVENT_TYPES} types of event"));
    }
    for event_type in &declared.events {
        manifest.limits.check_name("an event's type", event_type)?;
    }
    manifest.limits.check_value("the initial state", &declared.initial)?;
    let mut events = declared.events.clone();
    events.sort();
    events.dedup();
    Ok(Projection {
        module: module.fingerprint.clone(),
        export: id.into(),
        spec: Arc::new(spec.clone()),
        version: declared.version.clone(),
        events,
        initial: declared.initial.clone(),
    })
}
