//! What a reader remembers of one execution's log, so that it reads each event once.

use std::collections::BTreeMap;

use loom_engine::history::Redaction;
use loom_journal::{Digest, ExecutionId, Json, Millis, SURFACE_PATCH, Sequence, Surfaces};
use loom_store::{Question, Row};

use super::gates::read_gate_view;
use crate::{
    access::{Binding, Caller},
    context::{Context, scope::run_of},
    error::Result,
    operations::read::read_surface,
};

pub(super) struct FoldedLog {
    execution: ExecutionId,
    /// An execution that is deleted can be started again with the same id.
    started_at: Millis,
    /// The run that the execution belongs to. An entity has none, because its key is its identity.
    pub(super) run: Option<Binding>,
    /// The first event that is not in `surfaces`.
    next: Sequence,
    surfaces: Surfaces,
    /// The JSON of each surface that has been asked for since the last patch.
    serialised: BTreeMap<String, Option<Json>>,
    /// The digest and the `view` of the gate that was last read.
    gate_view: Option<(Digest, Json)>,
}

impl FoldedLog {
    pub(super) async fn new(context: &Context, row: &Row) -> Result<Self> {
        let is_entity = context.engine.history().outline(row).await?.start.entity.is_some();
        Ok(Self {
            execution: row.id.clone(),
            started_at: row.started_at,
            run: if is_entity { None } else { run_of(context, row).await? },
            next: Sequence(0),
            surfaces: Surfaces::default(),
            serialised: BTreeMap::new(),
            gate_view: None,
        })
    }

    pub(super) fn is_of(&self, row: &Row) -> bool {
        self.execution == row.id && self.started_at == row.started_at && self.next <= row.tip.next()
    }

    /// Returns the surface `name`, if it has been published.
    pub(super) async fn surface(&mut self, context: &Context, row: &Row, name: &str) -> Result<Option<Json>> {
        if self.may_have_patch(context, row).await? {
            self.serialised.clear();
        } else {
            self.next = row.tip.next();
        }
        if !self.serialised.contains_key(name) {
            let surface = read_surface(context, row, name, self.next, &mut self.surfaces).await?;
            self.next = row.tip.next();
            self.serialised.insert(name.into(), surface.published.then(|| surface.state.into()));
        }
        Ok(self.serialised[name].clone())
    }

    /// Returns false only if none of the unread events is a patch. This reads at most one page.
    async fn may_have_patch(&self, context: &Context, row: &Row) -> Result<bool> {
        if self.next > row.tip {
            return Ok(false);
        }
        // The first event and a checkpoint hold whole surfaces.
        if self.next <= row.compacted {
            return Ok(true);
        }
        let history = context.engine.history();
        let (patches, end) =
            history.events_of_type(row, self.next, SURFACE_PATCH, Redaction::Revealed).await?;
        Ok(!patches.is_empty() || end <= row.tip)
    }

    pub(super) async fn gate_view(
        &mut self,
        context: &Context,
        caller: &Caller,
        row: &Row,
        gate: &Question,
    ) -> Result<Option<Json>> {
        if self.gate_view.as_ref().is_none_or(|(digest, _)| *digest != gate.digest) {
            let view = read_gate_view(context, row, gate.frame, caller.redaction()).await?;
            self.gate_view = view.map(|view| (gate.digest, view));
        }
        Ok(self.gate_view.as_ref().map(|(_, view)| view.clone()))
    }
}
