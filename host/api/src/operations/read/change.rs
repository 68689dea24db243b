use std::collections::BTreeMap;

use loom_journal::{Body, Envelope, FrameNo, Json, Sequence, State, present};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, get, requests},
    views::{FrameView, StateView, Value, answers},
};

/// How many frames an event about the whole execution is shown to have changed.
const CHANGED_FRAMES: usize = 100;

requests! {
    /// Gives one event, and what it changed in the state.
    Change {
        /// The execution.
        id: String,
        /// The event.
        sequence: Sequence
    }
}

answers! {
    /// An event, and what it did.
    Transition {
        /// The event.
        event: Envelope,
        /// What differs in the state.
        changes: Vec<FieldChange>
    }

    /// One field of a state.
    FieldChange {
        /// Such as `status` or `frames.3.output`.
        path: String;
        /// What it was, if it was there.
        #[serde(deserialize_with = "present")]
        before: Value,
        /// What it is, if it is there.
        #[serde(deserialize_with = "present")]
        after: Value
    }
}

impl Operation for Change {
    type Output = Transition;
    const ROUTE: Route = get("/v1/executions/{id}/changes/{sequence}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Transition> {
        let row = api.locate(caller, &self.id).await?;
        let Some(record) =
            api.engine.history().events(&row, self.sequence, 1, caller.redaction()).await?.pop()
        else {
            return Err(ErrorCode::NotFound.with(format!("{} has only events 0 to {}", row.id, row.tip)));
        };
        let (event, earlier) = (record.decode()?, self.sequence.0.checked_sub(1).map(Sequence));
        let compare = |mut state: State| {
            let mut frames = Vec::from_iter(event.meta.frame);
            match &event.body {
                Body::HandleAbandoned(abandon) => frames.push(abandon.handle),
                _ if frames.is_empty() => frames.extend(state.live().take(CHANGED_FRAMES)),
                _ => {}
            }
            let before = earlier.map(|_| fields(&state, &frames)).unwrap_or_default();
            earlier.map_or(Ok(()), |_| state.apply(&event)).map(|()| (before, fields(&state, &frames)))
        };
        let (before, after) =
            api.fold(&row, earlier.or(Some(Sequence(0))), caller.redaction(), compare).await??;
        let paths: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changes =
            paths.into_iter().filter_map(|path| {
                let (before, after) = (before.get(path).cloned(), after.get(path).cloned());
                (before.as_ref().map(|it| it.get()) != after.as_ref().map(|it| it.get()))
                    .then(|| FieldChange { path: path.clone(), before, after })
            });
        Ok(Transition { changes: changes.collect(), event: record.envelope(&row.id, &row.flow)? })
    }
}

/// A state's fields and those of some of its frames, by path, less those that every event changes.
fn fields(state: &State, frames: &[FrameNo]) -> BTreeMap<String, Value> {
    let of = |json: Json| {
        serde_json::from_str::<BTreeMap<String, Value>>(json.text()).expect("a view is an object")
    };
    let mut view = StateView::new(state, frames.iter().copied().filter(|no| *no < state.next_frame()));
    let (frames, surfaces): (Vec<FrameView>, _) =
        (std::mem::take(&mut view.frames), std::mem::take(&mut view.surfaces));
    let mut all = of(Json::of(&view));
    all.retain(|name, _| !["sequence", "updatedAt", "frames", "frameCount"].contains(&&**name));
    all.extend(surfaces.into_iter().map(|(name, value)| (format!("surfaces.{name}"), value)));
    for frame in frames {
        all.extend(
            of(Json::of(&frame))
                .into_iter()
                .map(|(name, value)| (format!("frames.{}.{name}", frame.no), value)),
        );
    }
    all
}
