//! One client's A2UI surface. It remembers the last scene, and sends what the next one changes.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderValue;
use loom_api::{ErrorCode, Result, operations::ViewFrame};
use loom_engine::notify::Delta;
use serde_json::{Value, json};

use super::{
    VERSION,
    drafts::Drafts,
    scene::{SEEN, Scene, column, for_each},
};
use crate::http::{streams::message, view_streams::Encoding};

const BASIC_CATALOG: &str = "https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json";
const ID_PREFIX: &str = "loom-";
/// The key in the data model of a list that is always empty.
const NOTHING: &str = "nothing";

pub(super) struct Surface {
    /// A2UI forbids a renderer to use an id twice, so each connection has a random one.
    id: String,
    /// The surface of the connection that this one replaces.
    replaced: Option<String>,
    /// What the client has. It is empty before the first frame.
    sent: Scene,
    /// The ids of the components that the client has, and that the view no longer shows.
    retired: BTreeSet<String>,
    /// The progress in each `stream` component, by its key in the data model.
    drafts: BTreeMap<String, Drafts>,
}

impl Surface {
    /// The id of a stream's events is its surface's id. So a client that reconnects names the surface that it has.
    pub(super) fn new(last_event_id: Option<&HeaderValue>) -> Result<Self> {
        let replaced = match last_event_id.map(HeaderValue::to_str) {
            None => None,
            Some(Ok(id)) if id.starts_with(ID_PREFIX) => Some(id.into()),
            Some(_) => {
                return Err(ErrorCode::Invalid.with("Last-Event-ID is not an id that this stream sent"));
            }
        };
        Ok(Self {
            id: format!("{ID_PREFIX}{:032x}", rand::random::<u128>()),
            replaced,
            sent: Scene::default(),
            retired: BTreeSet::new(),
            drafts: BTreeMap::new(),
        })
    }

    fn create(&mut self) -> String {
        let mut text = String::new();
        if let Some(replaced) = self.replaced.take() {
            // An empty id makes the client forget the last one, so it never asks for the same deletion twice.
            text += "id: \n";
            text += &envelope("deleteSurface", &replaced, json!({}));
        }
        text += &format!("id: {}\n", self.id);
        text + &envelope("createSurface", &self.id, json!({"catalogId": BASIC_CATALOG}))
    }

    /// Returns the scene of `frame`.
    ///
    /// A2UI cannot delete a component, and a strict renderer refuses one that has no parent. So the components that
    /// have left the view become the template of an empty list, which draws nothing.
    fn scene_of(&mut self, frame: &ViewFrame) -> Scene {
        let mut scene = Scene::default();
        let view = scene.add_view(&frame.root);
        let hidden = scene.add("hidden".into(), column(for_each(&format!("/{NOTHING}"), "retired")));
        scene.add("root".into(), column([view, hidden]));
        scene.data.insert(NOTHING.into(), json!([]));

        self.retired.extend(self.sent.components.keys().filter(|id| *id != "retired").cloned());
        self.retired.retain(|id| !scene.components.contains_key(id));
        let retired = self.retired.iter().map(|id| scene.add(id.clone(), json!({"component": "Divider"})));
        let retired = column(Value::from_iter(retired));
        scene.add("retired".into(), retired);
        scene
    }
}

impl Encoding for Surface {
    fn frame(&mut self, frame: &ViewFrame) -> String {
        let mut text = if self.sent.components.is_empty() { self.create() } else { String::new() };
        let scene = self.scene_of(frame);
        for (key, value) in changed(&self.sent.data, &scene.data) {
            text += &set_data(&self.id, key, value);
            self.drafts.remove(key);
        }
        let components =
            Vec::from_iter(changed(&self.sent.components, &scene.components).map(|(_, new)| new));
        if !components.is_empty() {
            text += &envelope("updateComponents", &self.id, json!({"components": components}));
        }
        for key in self.sent.data.keys().filter(|key| !scene.data.contains_key(*key)) {
            text += &set_data(&self.id, key, &Value::Null);
            self.drafts.remove(key);
        }
        self.sent = scene;
        // The digest comes last. A press between these messages carries the old digest, and so is refused.
        text + &set_data(&self.id, SEEN, &json!({"sequence": frame.sequence, "digest": frame.digest}))
    }

    fn progress(&mut self, delta: &Delta) -> String {
        let mut text = String::new();
        for (key, stream) in &self.sent.streams {
            if stream.shows_progress_of(&delta.step) {
                for update in self.drafts.entry(key.clone()).or_default().add(delta) {
                    text += &set_data(&self.id, &format!("{key}/drafts/{}", update.path), &update.value);
                }
            }
        }
        text
    }
}

/// Returns the entries of `new` that `old` lacks, or has with another value.
fn changed<'a>(
    old: &BTreeMap<String, Value>,
    new: &'a BTreeMap<String, Value>,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    new.iter().filter(|(key, value)| old.get(*key) != Some(value))
}

/// Sets the data at `path`, which has no leading slash. A null deletes it.
fn set_data(surface_id: &str, path: &str, value: &Value) -> String {
    envelope("updateDataModel", surface_id, json!({"path": format!("/{path}"), "value": value}))
}

fn envelope(kind: &str, surface_id: &str, mut body: Value) -> String {
    body["surfaceId"] = surface_id.into();
    message(None, None, &json!({"version": VERSION, kind: body}))
}
