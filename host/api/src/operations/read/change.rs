//! Showing what one event changed in an execution's state.

use std::collections::{BTreeMap, BTreeSet};

use loom_journal::{Body, Envelope, Event, FrameNo, Json, Sequence, State, present};
use serde::Serialize;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::{StateView, Value, responses},
};

/// An event that names no frame may change any live frame. This many of those are compared.
const MAX_COMPARED_FRAMES: usize = 100;
/// The fields of a state that are not compared, because nearly every event changes them.
const IGNORED_FIELDS: [&str; 4] = ["sequence", "updatedAt", "frames", "frameCount"];

requests! {
    /// Returns one event, and the fields of the execution's state that it changed.
    Change {
        /// The execution's id.
        id: String,
        /// The event's sequence number.
        sequence: Sequence
    }
}

responses! {
    /// An event, and what it changed.
    Transition {
        /// The event.
        event: Envelope,
        /// The fields of the state that the event changed.
        changes: Vec<FieldChange>
    }

    /// A change to one field of an execution's state.
    FieldChange {
        /// The field's path, such as `status` or `frames.3.output`.
        path: String;
        /// The value before the event. It is absent if the event added the field.
        #[serde(deserialize_with = "present")]
        before: Value,
        /// The value after the event. It is absent if the event removed the field.
        #[serde(deserialize_with = "present")]
        after: Value
    }
}

impl Operation for Change {
    type Output = Transition;
    const ROUTE: Route = Route::get("/v1/executions/{id}/changes/{sequence}", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Transition> {
        let row = context.locate(caller, &self.id).await?;
        let Some(record) =
            context.engine.history().events(&row, self.sequence, 1, caller.redaction()).await?.pop()
        else {
            return Err(ErrorCode::NotFound.with(format!("{} has only events 0 to {}", row.id, row.tip)));
        };
        let event = record.decode()?;
        let previous = Sequence(self.sequence.0.saturating_sub(1));
        let changes = context
            .fold(&row, Some(previous), caller.redaction(), |state| changes_of(&event, state))
            .await??;
        Ok(Transition { changes, event: record.envelope(&row.id, &row.flow)? })
    }
}

/// `state` is the state just before `event`. No state precedes the first event, so for that event `state`
/// is the state just after it.
fn changes_of(event: &Event, mut state: State) -> Result<Vec<FieldChange>> {
    let mut frames = Vec::from_iter(event.meta.frame);
    if let Body::HandleAbandoned(abandon) = &event.body {
        frames.push(abandon.handle);
    } else if frames.is_empty() {
        frames.extend(state.live_frames().take(MAX_COMPARED_FRAMES));
    }

    let mut old_fields = Fields::new();
    if event.sequence > Sequence(0) {
        old_fields = flatten(&state, &frames);
        state.apply(event)?;
    }
    let new_fields = flatten(&state, &frames);

    let paths: BTreeSet<_> = old_fields.keys().chain(new_fields.keys()).collect();
    let mut changes = Vec::new();
    for path in paths {
        let before = old_fields.get(path);
        let after = new_fields.get(path);
        if before.map(|value| value.get()) != after.map(|value| value.get()) {
            changes.push(FieldChange { path: path.clone(), before: before.cloned(), after: after.cloned() });
        }
    }
    Ok(changes)
}

/// Values by their path.
type Fields = BTreeMap<String, Value>;

/// Returns the fields of a state, of its surfaces and of the given frames.
fn flatten(state: &State, frames: &[FrameNo]) -> Fields {
    let mut view = StateView::new(state, &[], frames.iter().copied().filter(|no| *no < state.next_frame()));
    let frames = std::mem::take(&mut view.frames);
    let surfaces = std::mem::take(&mut view.surfaces);

    let mut fields = fields_of(&view);
    fields.retain(|name, _| !IGNORED_FIELDS.contains(&name.as_str()));
    for (name, value) in surfaces {
        fields.insert(format!("surfaces.{name}"), value);
    }
    for frame in frames {
        for (name, value) in fields_of(&frame) {
            fields.insert(format!("frames.{}.{name}", frame.no), value);
        }
    }
    fields
}

fn fields_of(view: &impl Serialize) -> Fields {
    serde_json::from_str(Json::of(view).text()).expect("a view is a JSON object")
}
