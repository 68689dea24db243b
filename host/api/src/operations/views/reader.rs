//! Reading the data of a view, and drawing it.

use std::{collections::BTreeMap, sync::Arc};

use loom_engine::catalog::Catalog;
use loom_journal::{Digest, Json, Sequence, excerpt};
use loom_manifest::{
    suggest,
    view::{DataSource, Drawing, Layout, ViewSpec, layout_surface},
};
use loom_store::Row;

use super::{
    folded_log::FoldedLog,
    frame::ViewFrame,
    shown::Shown,
    snapshot::{Snapshot, may_see},
};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::projections::{query_as_json, state_of},
};

/// Follows one view for one caller. Each read folds only the events that the last one did not.
pub struct ViewReader {
    name: String,
    /// After the first read, this names one execution, so that the reader stays with one run of the id.
    execution: Option<String>,
    log: Option<FoldedLog>,
    layout: Option<ParsedLayout>,
    last_drawn: Option<LastDrawn>,
    last_frame: Option<ViewFrame>,
}

/// A layout, and what it was parsed from.
struct ParsedLayout {
    spec: Arc<ViewSpec>,
    /// The JSON that the execution has published, if the view declares no layout.
    composed: Option<Json>,
    layout: Option<Arc<Layout>>,
}

/// What the last frame of an execution was drawn from.
struct LastDrawn {
    deployment: u64,
    snapshot: Snapshot,
    binds_sequence: bool,
}

impl ViewReader {
    /// Reads the view `name` of `execution`. A view across executions has no execution.
    pub fn new(name: String, execution: Option<String>) -> Self {
        Self { name, execution, log: None, layout: None, last_drawn: None, last_frame: None }
    }

    /// True if the last frame showed an entity that has had no request yet.
    pub fn awaits_entity(&self) -> bool {
        self.last_drawn.as_ref().is_some_and(|last| last.snapshot.shown.row().is_none())
    }

    /// Draws the view. Returns `None` if the last frame is still good.
    pub(crate) async fn next_frame(
        &mut self,
        context: &Context,
        caller: &Caller,
    ) -> Result<Option<ViewFrame>> {
        let catalog = match self.last_drawn {
            None => context.engine.refresh_catalog().await?,
            Some(_) => context.engine.catalog(),
        };
        let frame = match self.execution {
            Some(_) => self.draw_execution(context, caller, &catalog).await?,
            None => Some(self.draw_across_executions(context, caller, &catalog).await?),
        };
        let Some(frame) = frame else { return Ok(None) };
        // A client sends its frame's sequence back. So it needs each new one if a payload binds it.
        let binds_sequence = self.last_drawn.as_ref().is_some_and(|last| last.binds_sequence);
        let is_same = self.last_frame.as_ref().is_some_and(|last| {
            last.digest == frame.digest
                && last.ended == frame.ended
                && last.root == frame.root
                && (last.sequence == frame.sequence || !binds_sequence)
        });
        self.last_frame = Some(frame.clone());
        Ok((!is_same).then_some(frame))
    }

    /// Returns `None`, and draws nothing, if the view cannot have changed.
    async fn draw_execution(
        &mut self,
        context: &Context,
        caller: &Caller,
        catalog: &Catalog,
    ) -> Result<Option<ViewFrame>> {
        let shown = self.locate(context, caller).await?;
        if let Some(last) = &self.last_drawn
            && last.deployment == catalog.version
            && last.snapshot.shown.row() == shown.row()
        {
            return Ok(None);
        }
        let deployment = catalog.version;
        let snapshot = self.read_snapshot(context, caller, catalog, shown).await?;
        if let Some(last) = &mut self.last_drawn
            && !last.binds_sequence
            && last.snapshot.draws_like(&snapshot)
        {
            *last = LastDrawn { deployment, snapshot, binds_sequence: false };
            return Ok(None);
        }
        let sequence = snapshot.sequence();
        let drawing = snapshot.draw(caller, sequence);
        let frame = ViewFrame {
            name: self.name.clone(),
            sequence,
            digest: snapshot.digest(context, &drawing).await?,
            ended: snapshot.shown.has_ended(),
            root: drawing.root,
            execution_id: Some(snapshot.shown.chain()),
        };
        self.last_drawn = Some(LastDrawn { deployment, snapshot, binds_sequence: drawing.binds_sequence });
        Ok(Some(frame))
    }

    /// Returns the latest execution of the run that the reader follows.
    pub(super) async fn locate(&mut self, context: &Context, caller: &Caller) -> Result<Shown> {
        let shown = Shown::find(context, caller, self.execution.as_deref().unwrap_or_default()).await?;
        if let Some(row) = shown.row() {
            self.execution = Some(row.id.with_generation());
        }
        Ok(shown)
    }

    /// Returns the declared layout, or else the `composed` one. It is parsed again only if it has changed.
    ///
    /// A flow can patch the layout's surface itself, and a deployment can take an action away. So a composed layout
    /// is checked again here.
    fn layout(&mut self, spec: &Arc<ViewSpec>, composed: Option<Json>) -> Result<Option<Arc<Layout>>> {
        if let Some(parsed) = &self.layout
            && Arc::ptr_eq(&parsed.spec, spec)
            && parsed.composed == composed
        {
            return Ok(parsed.layout.clone());
        }
        let layout = match &composed {
            None => spec.declared_layout().map_err(|why| ErrorCode::Damaged.with(why))?,
            Some(json) => Some(spec.composed_layout(json).map_err(|why| {
                ErrorCode::Conflict.with(format!("the view `{}` cannot be drawn: {why}", self.name))
            })?),
        };
        let layout = layout.map(Arc::new);
        self.layout = Some(ParsedLayout { spec: spec.clone(), composed, layout: layout.clone() });
        Ok(layout)
    }

    fn spec(&self, catalog: &Catalog) -> Result<Arc<ViewSpec>> {
        catalog.views.get(&self.name).cloned().ok_or_else(|| {
            let name = excerpt(&self.name);
            ErrorCode::NotFound
                .with(format!("there is no view `{name}`; {}", suggest(&name, catalog.views.keys())))
        })
    }

    async fn draw_across_executions(
        &mut self,
        context: &Context,
        caller: &Caller,
        catalog: &Catalog,
    ) -> Result<ViewFrame> {
        let name = self.name.clone();
        let spec = self.spec(catalog)?;
        let DataSource::Query(projection, query) = spec.source() else {
            return Err(
                ErrorCode::Invalid.with(format!("the view `{name}` shows one execution; give its id"))
            );
        };
        caller.require(Action::Read)?;
        let data = query_as_json(context, caller, projection, query).await?;
        let drawing = match self.layout(&spec, None)? {
            Some(layout) => layout.draw(&data.raw(), Sequence(0), &|_| false),
            None => Drawing::empty(),
        };
        Ok(ViewFrame {
            name,
            sequence: Sequence(0),
            digest: Digest::of(&[&drawing.substance]),
            ended: false,
            root: drawing.root,
            execution_id: None,
        })
    }

    pub(super) async fn read_snapshot(
        &mut self,
        context: &Context,
        caller: &Caller,
        catalog: &Catalog,
        shown: Shown,
    ) -> Result<Snapshot> {
        let name = self.name.clone();
        let spec = self.spec(catalog)?;
        if spec.is_across_executions() {
            return Err(
                ErrorCode::Invalid.with(format!("the view `{name}` is across executions; give no id"))
            );
        }
        if !spec.shows(shown.flow()) {
            let message = format!("the view `{name}` does not show executions of `{}`", shown.flow());
            return Err(ErrorCode::NotFound.with(message));
        }
        if !may_see(caller, &spec) {
            let message =
                format!("the view `{name}` shows a gate, so it needs `read`, or `answer` for that gate");
            return Err(ErrorCode::Forbidden.with(message));
        }
        let mut snapshot = Snapshot {
            name,
            shown: shown.clone(),
            run: None,
            layout: None,
            data: Json::null(),
            data_gate: spec.gate.clone(),
            open_gates: BTreeMap::new(),
        };
        let last_log = self.log.take();
        let Some(row) = shown.row() else {
            snapshot.layout = self.layout(&spec, None)?;
            return Ok(snapshot);
        };
        if is_erased(context, row).await? {
            self.layout = None;
            return Ok(snapshot);
        }

        let mut log = match last_log.filter(|log| log.is_of(row)) {
            Some(log) => log,
            None => FoldedLog::new(context, row).await?,
        };
        let composed = match spec.layout {
            Some(_) => None,
            None => log.surface(context, row, &layout_surface(&self.name)).await?,
        };
        snapshot.run = log.run.clone();
        snapshot.layout = self.layout(&spec, composed)?;
        snapshot.find_open_gates(context, row).await?;
        snapshot.data = match spec.source() {
            DataSource::Surface(surface) => {
                log.surface(context, row, surface).await?.unwrap_or_else(Json::null)
            }
            DataSource::Projection(projection) | DataSource::Query(projection, _) => {
                state_of(context, row, projection).await?
            }
            DataSource::Gate(gate) => {
                let view = match snapshot.open_gates.get(gate) {
                    Some(open) => log.gate_view(context, caller, row, open).await?,
                    None => None,
                };
                // A gate that has opened since the row was read is not part of this frame.
                if view.is_none() {
                    snapshot.open_gates.remove(gate);
                }
                view.unwrap_or_else(Json::null)
            }
        };
        self.log = Some(log);
        Ok(snapshot)
    }
}

/// An erasure destroys the key before it marks the log, so this asks for the key.
async fn is_erased(context: &Context, row: &Row) -> Result<bool> {
    match context.engine.keys().key_of(row).await {
        Ok(_) => Ok(row.is_shredded),
        Err(loom_engine::Error::Erased(_)) => Ok(true),
        Err(error) => Err(error.into()),
    }
}
