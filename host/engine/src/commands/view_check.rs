//! Checking a view's entry against the rest of its manifest, when it is deployed.

use loom_manifest::view::ViewSpec;

use crate::catalog::Catalog;

/// `catalog` has exactly one project. An error is a message for the user.
pub(super) fn check(_catalog: &Catalog, _name: &str, _spec: &ViewSpec) -> Result<(), String> {
    Ok(())
}
