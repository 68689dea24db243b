//! The requests that wait, in memory, for a driver on this node.
//!
//! A request stays in its chain's *line* until the driver begins it or refuses it. Its caller may leave the line
//! until then, and so knows for certain that the request never runs. A line belongs to a chain and not to a driver,
//! so a successor goes on where its predecessor stopped.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use loom_journal::{Digest, ExecutionId, Failure, Json, Millis, Outcome, code, payload::CallingStep};
use loom_store::{MailKind, NewMail, Posting};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::By;
use crate::error::Error;

/// A request that has not begun.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IncomingRequest {
    pub(crate) id: Arc<str>,
    pub(crate) name: Arc<str>,
    pub(crate) payload: Json,
    /// When the request arrived.
    pub(crate) at: Millis,
    /// The request must not begin at this time or later.
    pub(crate) deadline: Option<Millis>,
    pub(crate) by: By,
    /// The step that waits for the reply, if a flow makes the request.
    pub(crate) caller: Option<CallingStep>,
}

/// A request as its mail holds it.
#[derive(Serialize, Deserialize)]
pub(crate) struct MailedRequest {
    pub(crate) request: IncomingRequest,
    /// A caller that is not a flow may withdraw its request, and names it by this value.
    pub(crate) posting: Option<Digest>,
}

impl MailedRequest {
    pub(crate) fn posting(&self) -> Option<Posting> {
        self.posting.zip(self.request.deadline).map(|(id, deadline)| Posting { deadline, id })
    }

    pub(crate) fn to_mail(&self, to: ExecutionId, at: Millis) -> NewMail {
        let body = serde_json::to_string(self).expect("a request serialises");
        NewMail { to, at, kind: MailKind::Request(self.posting()), body }
    }
}

/// Why a request never runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Refusal {
    NoHandler(String),
    BadPayload(String),
    TooLate(String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoHandler(why) => Self::NotFound(why),
            Refusal::BadPayload(why) => Self::Invalid(why),
            Refusal::TooLate(why) => Self::Conflict(why),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoHandler(why) | Refusal::TooLate(why) => Self::permanent(code::UNDELIVERABLE, why),
            Refusal::BadPayload(why) => Self::permanent(code::INVALID, why),
        }
    }
}

/// What a driver does with a request.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verdict {
    /// The request begins, or one with its id has begun before. The store will have the reply.
    Taken,
    Refused(Refusal),
    /// The request's deadline has passed.
    Expired,
}

/// What a caller in a line is told. If it is told nothing, its request may have begun.
pub(crate) enum RequestEnd {
    /// This reply is on disk, and has no sensitive field.
    Replied(Outcome),
    Decided(Verdict),
    /// The chain has no driver on this node, and the request has not begun.
    Unserved,
}

struct Waiting {
    request: Arc<IncomingRequest>,
    caller: oneshot::Sender<RequestEnd>,
}

#[derive(Default)]
struct Lines {
    /// No line is empty.
    by_chain: HashMap<Arc<str>, BTreeMap<u64, Waiting>>,
    last_number: u64,
}

/// The line of each chain. A request's number gives its order of arrival.
#[derive(Default)]
pub(crate) struct RequestLines(Mutex<Lines>);

/// A caller's place in a line. Dropping it leaves the line.
pub(crate) struct Place<'a> {
    lines: &'a RequestLines,
    chain: &'a ExecutionId,
    number: u64,
    pub(crate) end: oneshot::Receiver<RequestEnd>,
}

impl Place<'_> {
    /// Leaves the line. Returns false if a driver has taken the request already.
    pub(crate) fn leave(&self) -> bool {
        self.lines.take(self.chain, self.number).is_some()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

fn chain_of(id: &ExecutionId) -> &str {
    id.split_generation().0
}

impl RequestLines {
    pub(crate) fn join<'a>(&'a self, chain: &'a ExecutionId, request: Arc<IncomingRequest>) -> Place<'a> {
        let (caller, end) = oneshot::channel();
        let mut lines = self.0.lock();
        lines.last_number += 1;
        let number = lines.last_number;
        lines.by_chain.entry(chain.0.clone()).or_default().insert(number, Waiting { request, caller });
        Place { lines: self, chain, number, end }
    }

    /// The first request for the chain of `id`, with its number.
    pub(crate) fn first(&self, id: &ExecutionId) -> Option<(u64, Arc<IncomingRequest>)> {
        let lines = self.0.lock();
        let (number, waiting) = lines.by_chain.get(chain_of(id))?.first_key_value()?;
        Some((*number, waiting.request.clone()))
    }

    /// True if the line of `id` has a request with the id `request`.
    pub(crate) fn has(&self, id: &ExecutionId, request: &str) -> bool {
        let lines = self.0.lock();
        let line = lines.by_chain.get(chain_of(id));
        line.is_some_and(|line| line.values().any(|waiting| *waiting.request.id == *request))
    }

    /// Takes a request out of its line, and returns the way to its caller. Returns `None` if the caller has left.
    pub(crate) fn take(&self, id: &ExecutionId, number: u64) -> Option<oneshot::Sender<RequestEnd>> {
        let mut lines = self.0.lock();
        let line = lines.by_chain.get_mut(chain_of(id))?;
        let waiting = line.remove(&number)?;
        if line.is_empty() {
            lines.by_chain.remove(chain_of(id));
        }
        Some(waiting.caller)
    }

    /// Tells every caller in the line of `id` that this node does not serve the chain.
    pub(crate) fn turn_away(&self, id: &ExecutionId) {
        let line = self.0.lock().by_chain.remove(chain_of(id));
        for waiting in line.into_iter().flat_map(BTreeMap::into_values) {
            drop(waiting.caller.send(RequestEnd::Unserved));
        }
    }
}
