use loom_engine::history::Redaction;
use loom_journal::{Body, ExecutionId, SURFACE_PATCH, Sequence, Surfaces};
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::operation::{Operation, Route, get, requests},
    views::{Value, answers},
};

requests! {
    /// Gives state that a flow has published.
    Surface {
        /// The execution.
        id: String,
        /// The surface.
        name: String
    }
}

answers! {
    /// A surface at one moment.
    SurfaceView {
        /// The execution that it was read from.
        execution_id: ExecutionId,
        /// The last event that it takes in.
        sequence: Sequence,
        /// False if the flow has not patched a surface of this name, or not yet.
        published: bool,
        /// What it holds, which is `{}` until it is published.
        state: Value,
        /// If it is not published, the names of the surfaces that are.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        others: Vec<String>
    }
}

impl SurfaceView {
    /// `surfaces` is the fold of the whole log of `row`.
    pub fn new(row: &Row, surfaces: &Surfaces, name: &str) -> Self {
        let published = surfaces.names().any(|other| other == name);
        Self {
            execution_id: row.id.clone(),
            sequence: row.tip,
            published,
            state: surfaces.get(name),
            others: if published { Vec::new() } else { surfaces.names().map(String::from).collect() },
        }
    }
}

impl Api {
    /// Folds the events of `row` from `from` on into `surfaces`.
    pub async fn fold_surfaces(&self, row: &Row, mut from: Sequence, surfaces: &mut Surfaces) -> Result<()> {
        let _turn = self.turn_to_read(row.id.tenant(), row.tip.0.saturating_sub(from.0)).await;
        if from <= row.compacted && row.compacted.0 > 0 {
            let state =
                self.engine.history().fold(row, Some(row.compacted), Redaction::Revealed, None).await?;
            (*surfaces, from) = (state.surfaces, row.compacted.next());
        }
        while from <= row.tip {
            for record in self.engine.history().events(row, from, u64::MAX, Redaction::Revealed).await? {
                from = record.sequence.next();
                if record.sequence == Sequence(0)
                    && let Body::Started(start) = record.decode()?.body
                {
                    *surfaces = start.surfaces.unwrap_or_default();
                } else if record.event_type == SURFACE_PATCH {
                    surfaces.apply(&record.payload);
                }
            }
        }
        Ok(())
    }
}

impl Operation for Surface {
    type Output = SurfaceView;
    const ROUTE: Route = get("/v1/executions/{id}/surfaces/{name}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<SurfaceView> {
        let (row, mut surfaces) = (api.locate(caller, &self.id).await?, Surfaces::default());
        api.fold_surfaces(&row, Sequence(0), &mut surfaces).await?;
        Ok(SurfaceView::new(&row, &surfaces, &self.name))
    }
}
