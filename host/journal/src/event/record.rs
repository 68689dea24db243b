//! The two text forms of an event: the [`Record`] that a store keeps, and the [`Envelope`] that users read.

use std::{borrow::Cow, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Body, DamagedEvent, Event, Meta};
use crate::values::{ExecutionId, Json, Millis, Sequence};

/// An event in the form that a store keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The event's position in the log.
    pub sequence: Sequence,
    /// When the event was written.
    pub timestamp: Millis,
    /// The event's type.
    pub event_type: Cow<'static, str>,
    /// The event's metadata, as JSON.
    pub metadata: String,
    /// The event's payload. It is JSON, unless it has been chunked or sealed.
    pub payload: String,
    /// The event's link in the hash chain, and its signature.
    pub proof: Proof,
}

/// An event's link in the hash chain. If the event is signed, the start of the public key and then the
/// signature follow the link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Proof(pub Vec<u8>);

/// An event in the form that users read.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// An id that is unique among the events of all executions.
    pub id: String,
    /// The flow's name.
    pub workflow_id: Arc<str>,
    /// The execution whose log holds the event.
    pub execution_id: ExecutionId,
    /// The event's type.
    pub event_type: String,
    /// The event's position in the log.
    pub sequence: Sequence,
    /// When the event was written.
    pub timestamp: Millis,
    /// The event's payload. Its fields depend on the event's type.
    pub payload: Box<RawValue>,
    /// The event's metadata.
    pub metadata: Meta,
}

fn metadata_text(meta: &Meta) -> String {
    serde_json::to_string(meta).expect("metadata has only string keys")
}

impl Event {
    /// Converts the event to a record with a plain JSON payload and an empty proof.
    pub fn encode(&self) -> Record {
        let (event_type, payload) = self.body.encode();
        Record {
            sequence: self.sequence,
            timestamp: self.timestamp,
            event_type,
            metadata: metadata_text(&self.meta),
            payload,
            proof: Proof::default(),
        }
    }
}

impl Record {
    /// The inverse of [`Event::encode`].
    pub fn decode(&self) -> Result<Event, DamagedEvent> {
        let meta = self.meta()?;
        let body = if meta.domain {
            Json::parse(&self.payload).map(|payload| Body::Domain((*self.event_type).into(), payload))
        } else {
            Body::decode(&self.event_type, &self.payload)
        };
        let body = body.map_err(|error| self.damaged(error))?;
        Ok(Event { sequence: self.sequence, timestamp: self.timestamp, meta, body })
    }

    /// Converts the record to the form that users read.
    pub fn envelope(&self, execution: &ExecutionId, flow: &Arc<str>) -> Result<Envelope, DamagedEvent> {
        Ok(Envelope {
            id: format!("{execution}@{}", self.sequence),
            workflow_id: flow.clone(),
            execution_id: execution.clone(),
            event_type: self.event_type.to_string(),
            sequence: self.sequence,
            timestamp: self.timestamp,
            payload: serde_json::from_str(&self.payload).map_err(|error| self.damaged(error))?,
            metadata: self.meta()?,
        })
    }

    /// Decodes only the metadata.
    pub fn meta(&self) -> Result<Meta, DamagedEvent> {
        serde_json::from_str(&self.metadata).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, error: serde_json::Error) -> DamagedEvent {
        DamagedEvent { sequence: self.sequence, reason: error.to_string() }
    }
}

impl From<Envelope> for Record {
    fn from(envelope: Envelope) -> Self {
        Self {
            sequence: envelope.sequence,
            timestamp: envelope.timestamp,
            event_type: envelope.event_type.into(),
            metadata: metadata_text(&envelope.metadata),
            payload: envelope.payload.get().into(),
            proof: Proof::default(),
        }
    }
}

impl From<Proof> for String {
    fn from(proof: Proof) -> Self {
        BASE64_STANDARD.encode(proof.0)
    }
}

impl TryFrom<String> for Proof {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}
