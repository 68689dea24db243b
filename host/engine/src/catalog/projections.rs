//! Deployed projections.

use std::sync::Arc;

use loom_journal::{Digest, Fingerprint, Json};
use loom_manifest::{Limits, ProjectionSpec, suggest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Catalog, subject::value_at};
use crate::error::{Error, Result};

/// A deployed projection.
#[derive(Clone, Serialize, Deserialize)]
pub struct Projection {
    pub(crate) module: Fingerprint,
    pub(crate) export: Arc<str>,
    /// The projection's entry.
    pub spec: Arc<ProjectionSpec>,
    /// The version that the code declares.
    pub version: Option<Arc<str>>,
    /// The types of the events that the projection folds, in order.
    pub events: Vec<String>,
    /// The state before any event.
    pub initial: Json,
}

impl Projection {
    /// Identifies everything that the rows of the projection `name` depend on. Code that declares no version
    /// may have changed whenever its module has.
    pub fn signature(&self, name: &str) -> String {
        let version = self.version.as_ref().unwrap_or(&self.module.0);
        let parts =
            (name, version, &self.export, &self.spec.flows, &self.spec.index, &self.events, &self.initial);
        Digest::of(&[Json::of(&parts).text().as_bytes()]).to_string()
    }

    /// The value of the indexed field number `field` in `state`. A field that is missing is `null`.
    pub fn field_of(&self, state: &Json, field: usize) -> Value {
        let Some(value) = value_at(state, &self.spec.index[field]) else { return Value::Null };
        // Valid JSON can still be beyond Rust's types, as half of a surrogate pair is.
        serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
    }
}

impl Catalog {
    /// The projection `name`.
    pub fn projection(&self, name: &str) -> Result<&Projection> {
        let missing =
            || format!("there is no projection `{name}`; {}", suggest(name, self.projections.keys()));
        self.projections.get(name).ok_or_else(|| Error::NotFound(missing()))
    }

    /// The limits of the project that deploys `projection` and its flows.
    pub fn limits_of_projection(&self, projection: &Projection) -> Limits {
        projection.spec.flows.first().map_or(self.limits, |flow| self.limits_of_flow(flow))
    }

    /// True if a projection folds the entity `flow` or the flow of one of its `descendants`, and the entity's entry
    /// sets no `history`. Pruning its past would then change totals that nobody has asked to change.
    pub fn is_needed_by_projections<'a>(
        &self,
        flow: &'a str,
        descendants: impl Iterator<Item = &'a str>,
    ) -> bool {
        let is_projected =
            |flow: &str| self.projections.values().any(|one| one.spec.flows.iter().any(|name| name == flow));
        self.flows.get(flow).and_then(|flow| flow.spec()?.history).is_none()
            && descendants.chain([flow]).any(is_projected)
    }
}
