//! Reading the state that a flow has published.

use loom_engine::history::Redaction;
use loom_journal::{Body, ExecutionId, SURFACE_PATCH, Sequence, Surfaces};
use loom_store::Row;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::{Value, responses},
};

requests! {
    /// Returns a surface, which is named state that a flow has published.
    Surface {
        /// The execution's id.
        id: String,
        /// The surface's name.
        name: String
    }
}

responses! {
    /// The value of a surface at one moment.
    SurfaceView {
        /// The execution that the surface was read from.
        execution_id: ExecutionId,
        /// The sequence number of the last event that this value includes.
        sequence: Sequence,
        /// True once the flow has patched a surface with this name.
        published: bool,
        /// The surface's value. It is `{}` until the surface is published.
        state: Value,
        /// If this surface is not published: the names of the surfaces that are.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        others: Vec<String>
    }
}

impl Operation for Surface {
    type Output = SurfaceView;
    const ROUTE: Route = Route::get("/v1/executions/{id}/surfaces/{name}", Action::Watch).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<SurfaceView> {
        let row = context.locate(caller, &self.id).await?;
        read_surface(context, &row, &self.name, Sequence(0), &mut Surfaces::default()).await
    }
}

/// Folds the events of `row` from `from` on into `surfaces`, and returns the surface `name`.
pub(crate) async fn read_surface(
    context: &Context,
    row: &Row,
    name: &str,
    from: Sequence,
    surfaces: &mut Surfaces,
) -> Result<SurfaceView> {
    fold_surfaces(context, row, from, surfaces).await?;
    let published = surfaces.names().any(|other| other == name);
    Ok(SurfaceView {
        execution_id: row.id.clone(),
        sequence: row.tip,
        published,
        state: surfaces.get(name),
        others: if published { Vec::new() } else { surfaces.names().map(String::from).collect() },
    })
}

async fn fold_surfaces(
    context: &Context,
    row: &Row,
    mut from: Sequence,
    surfaces: &mut Surfaces,
) -> Result<()> {
    let _permit = context.read_permit(row.id.tenant(), row.tip.0.saturating_sub(from.0)).await;
    if from <= row.compacted && row.compacted.0 > 0 {
        let checkpoint =
            context.engine.history().fold(row, Some(row.compacted), Redaction::Revealed, None).await?;
        *surfaces = checkpoint.surfaces;
        from = row.compacted.next();
    }
    while from <= row.tip {
        for record in context.engine.history().events(row, from, u64::MAX, Redaction::Revealed).await? {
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
