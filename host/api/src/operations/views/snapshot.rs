//! Everything that drawing a view of one execution needs, and who may see and use it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::{Digest, Json, Sequence};
use loom_manifest::view::{DataSource, Drawing, Layout, Target, ViewSpec};
use loom_store::{Question, QuestionKind, Row};

use super::shown::Shown;
use crate::{
    access::{Action, Binding, Caller},
    context::Context,
    error::Result,
};

/// A view of one execution at one moment, before it is drawn.
pub(super) struct Snapshot {
    pub(super) name: String,
    pub(super) shown: Shown,
    /// Tells this run from a later one with the same id.
    pub(super) run: Option<Binding>,
    /// This is `None` before the execution has published a layout, and after its data has been erased.
    pub(super) layout: Option<Arc<Layout>>,
    pub(super) data: Json,
    /// The gate that holds the data.
    pub(super) data_gate: Option<String>,
    /// The gates that the view names and that take an answer, by name.
    pub(super) open_gates: BTreeMap<String, Question>,
}

impl Snapshot {
    /// The sequence number of the last event that the snapshot includes.
    pub(super) fn sequence(&self) -> Sequence {
        self.shown.row().map_or(Sequence(0), |row| row.tip)
    }

    /// True if the two snapshots of one view can differ only in their sequence.
    pub(super) fn draws_like(&self, other: &Self) -> bool {
        let openings = |snapshot: &Self| Vec::from_iter(snapshot.open_gates.values().map(|gate| gate.digest));
        self.layout.as_ref().map(Arc::as_ptr) == other.layout.as_ref().map(Arc::as_ptr)
            && self.run == other.run
            && self.shown.has_ended() == other.shown.has_ended()
            && self.data_gate == other.data_gate
            && openings(self) == openings(other)
            && self.data.text() == other.data.text()
    }

    pub(super) async fn find_open_gates(&mut self, context: &Context, row: &Row) -> Result<()> {
        let targets = self.layout.iter().flat_map(|layout| layout.targets());
        let names: BTreeSet<_> = self.gates_among(targets).map(String::from).collect();
        for name in names {
            if let Some(gate) = context.store().find_question(&row.id, QuestionKind::Answer, &name).await? {
                self.open_gates.insert(name, gate);
            }
        }
        Ok(())
    }

    /// The names of the gates among `targets`, and of the gate that holds the data.
    fn gates_among<'a>(&'a self, targets: impl Iterator<Item = &'a Target>) -> impl Iterator<Item = &'a str> {
        let gates = targets.filter(|target| matches!(target, Target::Gate(_)));
        gates.map(Target::name).chain(self.data_gate.as_deref())
    }

    /// True if the execution would take an action on `target`.
    pub(super) fn takes(&self, target: &Target) -> bool {
        // The controls of a gate's view would otherwise send payloads that are bound to nothing.
        let has_data = self.data_gate.as_ref().is_none_or(|gate| self.open_gates.contains_key(gate));
        has_data
            && !self.shown.has_ended()
            && match target {
                Target::Gate(name) => self.open_gates.contains_key(name),
                Target::Request(_) => true,
            }
    }

    pub(super) fn draw(&self, caller: &Caller, sequence: Sequence) -> Drawing {
        let Some(layout) = &self.layout else { return Drawing::empty() };
        let is_enabled = |target: &Target| self.takes(target) && require_target(caller, target).is_ok();
        layout.draw(&self.data.raw(), sequence, &is_enabled)
    }

    /// The digest is keyed, so only somebody who was sent a frame has it. It also reveals nothing of a payload.
    pub(super) async fn digest(&self, context: &Context, drawing: &Drawing) -> Result<Digest> {
        let targets = drawing.controls.values().map(|control| &control.target);
        let opening = |name| self.open_gates.get(name).map(|gate| gate.digest);
        let openings: Vec<_> = self.gates_among(targets).map(opening).collect();
        let header = Json::of(&(&self.name, self.shown.chain(), &self.run, openings));
        let bytes = [header.text().as_bytes(), &drawing.substance].concat();
        Ok(context.engine.keys().notary().await?.digest("view", &bytes))
    }
}

/// Refuses a caller who may not act on `target`.
pub(super) fn require_target(caller: &Caller, target: &Target) -> Result<()> {
    caller.require(match target {
        Target::Gate(_) => Action::Answer,
        Target::Request(_) => Action::Call,
    })?;
    caller.require_name(target.name())
}

/// False if the view shows a gate that the caller can neither read in the log nor answer.
pub(super) fn may_see(caller: &Caller, spec: &ViewSpec) -> bool {
    match spec.source() {
        DataSource::Gate(gate) => {
            caller.may(Action::Read) || require_target(caller, &Target::Gate(gate.into())).is_ok()
        }
        _ => true,
    }
}
