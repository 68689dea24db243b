//! What a flow says, in its `describe`, about the requests and messages that it takes.

use std::collections::BTreeMap;

use loom_journal::Json;
use loom_manifest::{Limits, Schema, suggest, view::Target};
use serde::{Deserialize, Serialize};

/// The requests and the topics that a flow declares.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    /// An entity handles exactly these requests. Any other flow handles those that it registers.
    pub requests: BTreeMap<String, Signature>,
    /// The schemas of the topics that have one.
    pub topics: BTreeMap<String, Schema>,
    /// This is set if the flow is an entity.
    pub entity: Option<EntityInterface>,
}

/// The schemas of one request or query.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Signature {
    /// The schema of its payload.
    pub input_schema: Option<Schema>,
    /// The schema of its output.
    pub output_schema: Option<Schema>,
}

/// What only an entity declares.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EntityInterface {
    /// The queries.
    pub queries: BTreeMap<String, Signature>,
    /// The schema of the state. The SDK enforces it.
    pub state_schema: Option<Schema>,
}

/// Pointers to the fields that `schema` marks as sensitive.
pub(crate) fn marks_of(schema: Option<&Schema>) -> &[String] {
    schema.map(Schema::sensitive).unwrap_or_default()
}

/// Checks the payload of the request `name` against its `schema`.
pub(crate) fn check_payload(name: &str, schema: Option<&Schema>, payload: &Json) -> Result<(), String> {
    schema.map_or(Ok(()), |schema| schema.check_discreetly(&format!("the payload of `{name}`"), payload))
}

impl Interface {
    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.topics.is_empty() && self.entity.is_none()
    }

    fn queries(&self) -> impl Iterator<Item = (&String, &Signature)> {
        self.entity.iter().flat_map(|entity| &entity.queries)
    }

    /// The entity's query `name`.
    pub(crate) fn query(&self, name: &str) -> Option<&Signature> {
        self.entity.as_ref()?.queries.get(name)
    }

    /// The request or the query `name`.
    pub(crate) fn signature(&self, name: &str) -> Option<&Signature> {
        self.requests.get(name).or_else(|| self.query(name))
    }

    /// Says that the entity `flow` has no request `name`.
    pub(crate) fn describe_missing_handler(&self, flow: &str, name: &str) -> String {
        let names = self.requests.keys().chain(self.queries().map(|(name, _)| name));
        format!("`{flow}` has no handler `{name}`; {}", suggest(name, names))
    }

    /// Refuses a view's button or form that calls a handler which the entity `flow` lacks. The gates and handlers of
    /// any other flow are not known before it runs.
    pub(crate) fn check_target(&self, flow: &str, target: &Target) -> Result<(), String> {
        match target {
            Target::Request(name) if self.entity.is_some() && !self.requests.contains_key(name) => {
                Err(format!("`{flow}` has no handler `{name}`; {}", suggest(name, self.requests.keys())))
            }
            _ => Ok(()),
        }
    }

    /// Checks a message against its topic's schema, if the topic has one.
    pub fn check_message(&self, topic: &str, payload: &Json) -> Result<(), String> {
        let Some(schema) = self.topics.get(topic) else { return Ok(()) };
        schema.check_discreetly(&format!("the message on `{topic}`"), payload)
    }

    /// Checks the names and the schemas, when the flow is deployed.
    pub(crate) fn check(&self, limits: &Limits) -> Result<(), String> {
        let requests = self.requests.iter().chain(self.queries());
        let requests = requests.map(|(name, signature)| ("request", name, signature.input_schema.as_ref()));
        let topics = self.topics.iter().map(|(name, schema)| ("topic", name, Some(schema)));
        for (kind, name, schema) in requests.chain(topics) {
            limits.check_name(&format!("a {kind}'s name"), name)?;
            if let Some(Err(error)) = schema.map(Schema::compile) {
                return Err(format!("it declares the {kind} `{name}`, but {error}"));
            }
        }
        match self.queries().find(|(name, _)| self.requests.contains_key(*name)) {
            Some((name, _)) => Err(format!("`{name}` is both a handler and a query; rename one of them")),
            None => Ok(()),
        }
    }
}
