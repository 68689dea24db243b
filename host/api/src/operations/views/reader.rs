//! Reading the data of a view, and drawing it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_engine::catalog::Catalog;
use loom_journal::{Digest, ExecutionId, Json, Millis, Sequence, Surfaces, excerpt};
use loom_manifest::{
    suggest,
    view::{DataSource, Drawing, Layout, Target, ViewSpec, layout_surface},
};
use loom_store::{Question, QuestionKind, Row};

use super::{frame::ViewFrame, gates::read_gate_view};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        projections::{query_as_json, state_of},
        read::read_surface,
    },
};

/// Follows one view for one caller. Each read folds only the events that the last one did not.
pub struct ViewReader {
    name: String,
    /// After the first read, this names one execution, so that the reader stays with one run of the id.
    execution: Option<String>,
    log: Option<FoldedLog>,
    /// What the last frame was drawn from.
    drawn_from: Option<Inputs>,
}

/// What has been read from one execution's log.
struct FoldedLog {
    execution: ExecutionId,
    /// An execution that is deleted can be started again with the same id.
    started_at: Millis,
    /// The first event that is not in `surfaces`.
    next: Sequence,
    surfaces: Surfaces,
    /// The digest and the `view` of the gate that was last read.
    gate_view: Option<(Digest, Json)>,
}

/// A view of an execution changes only if one of these does.
#[derive(PartialEq)]
struct Inputs {
    deployment: u64,
    row: Row,
}

/// Everything that drawing a view of one execution needs.
pub(super) struct Scene {
    name: String,
    pub(super) row: Row,
    /// This is `None` before the execution has published a layout, and after its data has been erased.
    layout: Option<Layout>,
    data: Json,
    /// The gate that holds the data.
    data_gate: Option<String>,
    /// The gates that the view names and that take an answer, by name.
    pub(super) open_gates: BTreeMap<String, Question>,
}

impl ViewReader {
    /// Reads the view `name` of `execution`. A view across executions has no execution.
    pub fn new(name: String, execution: Option<String>) -> Self {
        Self { name, execution, log: None, drawn_from: None }
    }

    /// Draws the view. Returns `None` if it cannot have changed since the last call.
    pub(crate) async fn next_frame(
        &mut self,
        context: &Context,
        caller: &Caller,
    ) -> Result<Option<ViewFrame>> {
        let catalog = match self.drawn_from {
            None => context.engine.refresh_catalog().await?,
            Some(_) => context.engine.catalog(),
        };
        if self.execution.is_none() {
            return self.draw_across_executions(context, caller, &catalog).await.map(Some);
        }
        let inputs = Inputs { deployment: catalog.version, row: self.locate(context, caller).await? };
        if self.drawn_from.as_ref() == Some(&inputs) {
            return Ok(None);
        }
        let scene = self.read_scene(context, caller, &catalog, inputs.row.clone()).await?;
        self.drawn_from = Some(inputs);
        let sequence = scene.row.tip;
        let drawing = scene.draw(caller, sequence);
        Ok(Some(ViewFrame {
            name: self.name.clone(),
            sequence,
            digest: scene.digest(context, &drawing).await?,
            ended: scene.row.has_ended(),
            root: drawing.root,
            execution_id: Some(scene.row.id.chain()),
        }))
    }

    /// Returns the latest execution of the run that the reader follows.
    pub(super) async fn locate(&mut self, context: &Context, caller: &Caller) -> Result<Row> {
        let mut row = context.locate(caller, self.execution.as_deref().unwrap_or_default()).await?;
        if row.has_successor() {
            row = context.engine.history().head_of_run(&row.id).await?;
        }
        self.execution = Some(row.id.with_generation());
        Ok(row)
    }

    fn spec(&self, catalog: &Catalog) -> Result<Arc<ViewSpec>> {
        catalog.views.get(&self.name).cloned().ok_or_else(|| {
            let name = excerpt(&self.name);
            ErrorCode::NotFound
                .with(format!("there is no view `{name}`; {}", suggest(&name, catalog.views.keys())))
        })
    }

    async fn draw_across_executions(
        &self,
        context: &Context,
        caller: &Caller,
        catalog: &Catalog,
    ) -> Result<ViewFrame> {
        let name = &self.name;
        let spec = self.spec(catalog)?;
        let DataSource::Query(projection, query) = spec.source() else {
            return Err(
                ErrorCode::Invalid.with(format!("the view `{name}` shows one execution; give its id"))
            );
        };
        caller.require(Action::Read)?;
        let data = query_as_json(context, caller, projection, query).await?;
        let drawing = match spec.declared_layout().map_err(|why| ErrorCode::Damaged.with(why))? {
            Some(layout) => layout.draw(&data.raw(), Sequence(0), &|_| false),
            None => Drawing::empty(),
        };
        Ok(ViewFrame {
            name: name.clone(),
            sequence: Sequence(0),
            digest: Digest::of(&[&drawing.substance]),
            ended: false,
            root: drawing.root,
            execution_id: None,
        })
    }

    pub(super) async fn read_scene(
        &mut self,
        context: &Context,
        caller: &Caller,
        catalog: &Catalog,
        row: Row,
    ) -> Result<Scene> {
        let name = self.name.clone();
        let spec = self.spec(catalog)?;
        if spec.is_across_executions() {
            return Err(
                ErrorCode::Invalid.with(format!("the view `{name}` is across executions; give no id"))
            );
        }
        if !spec.shows(&row.flow) {
            let message = format!("the view `{name}` does not show executions of `{}`", row.flow);
            return Err(ErrorCode::NotFound.with(message));
        }
        let mut scene = Scene {
            name,
            row,
            layout: None,
            data: Json::null(),
            data_gate: None,
            open_gates: BTreeMap::new(),
        };
        if is_erased(context, &scene.row).await? {
            self.log = None;
            return Ok(scene);
        }

        let log = self.log.take().filter(|log| log.is_of(&scene.row));
        let log = self.log.insert(log.unwrap_or_else(|| FoldedLog::new(&scene.row)));
        scene.layout = match spec.declared_layout().map_err(|why| ErrorCode::Damaged.with(why))? {
            Some(layout) => Some(layout),
            None => log.composed_layout(context, &scene.row, &scene.name, &spec).await?,
        };
        if let DataSource::Gate(gate) = spec.source() {
            scene.data_gate = Some(gate.into());
        }
        scene.find_open_gates(context).await?;
        scene.data = match spec.source() {
            DataSource::Surface(surface) => {
                log.surface(context, &scene.row, surface).await?.unwrap_or_else(Json::null)
            }
            DataSource::Projection(projection) | DataSource::Query(projection, _) => {
                state_of(context, &scene.row, projection).await?
            }
            DataSource::Gate(gate) => {
                let view = match scene.open_gates.get(gate) {
                    Some(open) => log.gate_view(context, caller, &scene.row, open).await?,
                    None => None,
                };
                // A gate that has opened since the row was read is not part of this frame.
                if view.is_none() {
                    scene.open_gates.remove(gate);
                }
                view.unwrap_or_else(Json::null)
            }
        };
        Ok(scene)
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

impl FoldedLog {
    fn new(row: &Row) -> Self {
        Self {
            execution: row.id.clone(),
            started_at: row.started_at,
            next: Sequence(0),
            surfaces: Surfaces::default(),
            gate_view: None,
        }
    }

    fn is_of(&self, row: &Row) -> bool {
        self.execution == row.id && self.started_at == row.started_at && self.next <= row.tip.next()
    }

    /// Returns the surface `name`, if it has been published.
    async fn surface(&mut self, context: &Context, row: &Row, name: &str) -> Result<Option<Json>> {
        let surface = read_surface(context, row, name, self.next, &mut self.surfaces).await?;
        self.next = row.tip.next();
        Ok(surface.published.then(|| surface.state.into()))
    }

    /// A flow can patch the layout's surface itself, and a deployment can take an action away. So the layout is
    /// checked again here.
    async fn composed_layout(
        &mut self,
        context: &Context,
        row: &Row,
        name: &str,
        spec: &ViewSpec,
    ) -> Result<Option<Layout>> {
        let Some(json) = self.surface(context, row, &layout_surface(name)).await? else { return Ok(None) };
        let refuse = |why| ErrorCode::Conflict.with(format!("the view `{name}` cannot be drawn: {why}"));
        spec.composed_layout(&json).map(Some).map_err(refuse)
    }

    async fn gate_view(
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

impl Scene {
    async fn find_open_gates(&mut self, context: &Context) -> Result<()> {
        let targets = self.layout.iter().flat_map(Layout::targets);
        let names: BTreeSet<_> = self.gates_among(targets).map(String::from).collect();
        for name in names {
            if let Some(gate) =
                context.store().find_question(&self.row.id, QuestionKind::Answer, &name).await?
            {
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
            && !self.row.has_ended()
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
        let header = Json::of(&(&self.name, self.row.id.chain(), openings));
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
