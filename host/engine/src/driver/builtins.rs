//! The built-in tools that the driver runs itself: `loom.send`, `loom.state`, `loom.memory`, `loom.menu` and `loom.budget`.
//!
//! Each reads the store and works out its outcome. A write shares the commit of that outcome,
//! conditional on what was read, so it happens exactly once and needs no attempt.

use std::sync::Arc;

use loom_journal::{Body, ExecutionId, Failure, FrameNo, Json, code, payload::Output};
use loom_store::{Change, Condition, Fault, Keyed, Post, PostKind};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    Driver,
    attempt::Denial,
    lifecycle::BLOCKED,
    log::{Lost, Urgency},
    outcomes::failed,
};
use crate::{
    Error,
    catalog::{Code, Tool},
    host::Host,
    memory::{MAX_LIMIT, MAX_NOTE, MAX_QUERY_WORDS, words},
    protection::seal_aside,
};

/// An output, and the write that goes with it.
type Plan = Result<(Json, Option<(Change, Option<Condition>)>), Denial>;

impl From<Failure> for Denial {
    fn from(failure: Failure) -> Self {
        Self::Forbidden(failure)
    }
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(fault.to_string())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Send {
    to: ExecutionId,
    topic: String,
    payload: Option<Box<RawValue>>,
    message_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Access {
    op: Op,
    key: String,
    value: Option<Box<RawValue>>,
    expected_revision: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Get,
    Set,
    Delete,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Memo {
    op: MemoryOp,
    scope: String,
    content: Option<Arc<RawValue>>,
    query: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum MemoryOp {
    Append,
    Recall,
    Search,
    Clear,
}

#[derive(Serialize)]
struct Entry {
    revision: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

fn text(value: Option<Box<RawValue>>) -> String {
    value.map_or("null".into(), |value| value.get().into())
}

fn invalid(message: String) -> Failure {
    Failure::permanent(code::INVALID, message)
}

fn parse<T: DeserializeOwned>(input: &Json) -> Result<T, Failure> {
    serde_json::from_str(input.text())
        .map_err(|error| invalid(format!("the step's input is not right: {error}")))
}

impl Driver {
    pub(super) async fn run_builtin(&mut self, no: FrameNo, tool: &Tool, input: &Json) -> Result<(), Lost> {
        if tool.code == Code::Send {
            // The recipient may be a child that is not in the store yet.
            self.flush().await?;
        }
        let plan = match tool.code {
            Code::Send => self.plan_send(no, input).await,
            Code::State => self.plan_access(input).await,
            Code::Memory => self.plan_memory(input).await,
            Code::Menu => Ok((self.catalog.menu(self.state()), None)),
            _ => Ok((Json::of(&self.balance().await?.left()), None)),
        };
        match plan.and_then(|plan| Ok(tool.check_output(&plan.0).map(|()| plan)?)) {
            Err(Denial::Unavailable(message)) => self.block(BLOCKED, message, None),
            Err(Denial::Forbidden(error)) => self.record(no, failed(error), Urgency::Whenever),
            Ok((output, None)) => self.record(no, Body::StepCompleted(Output { output }), Urgency::Whenever),
            Ok((output, Some((change, condition)))) => {
                self.flush().await?;
                // Unread mail may be a cancellation, which comes first.
                if !self.inbox.is_stale {
                    let body = Body::StepCompleted(Output { output });
                    self.inbox.is_stale =
                        self.log.record_if(self.meta(no), body, change, condition).await? > self.inbox.latest;
                }
                // If it was not written, this has it planned afresh.
                self.review(no);
            }
        }
        Ok(())
    }

    async fn plan_send(&mut self, no: FrameNo, input: &Json) -> Plan {
        let (Send { to, topic, payload, message_id }, host) = (parse(input)?, &self.host);
        let id = message_id.unwrap_or_else(|| self.idempotency_key(no).to_string());
        let limits = self.limits;
        limits
            .check_name("the topic", &topic)
            .and(limits.check_name("the message id", &id))
            .map_err(invalid)?;

        let tenant = self.log.state().id.tenant();
        let to = ExecutionId::within(tenant, &to.0);
        let why = match host.persist(|| host.store.head(&to)).await?.filter(|_| to.tenant() == tenant) {
            None => format!("there is no execution {:?}", loom_journal::excerpt(&to.0)),
            Some(head) if head.is_imported => format!("{to} was imported, and never runs"),
            Some(head) if head.listing.status.is_terminal() => {
                format!("{to} has ended, and is {}", head.listing.status)
            }
            Some(head) => {
                let key = host.insist(|| host.key_of(&head)).await;
                let key = key.map_err(|error| match error {
                    Error::Erased(_) => Failure::permanent(code::UNDELIVERABLE, error.to_string()).into(),
                    _ => Denial::Unavailable(error.to_string()),
                })?;
                let post = Post {
                    to: to.clone(),
                    at: self.log.now(),
                    kind: PostKind::Message { id, topic },
                    body: seal_aside(key.as_deref(), text(payload)),
                };
                return Ok((Json::null(), Some((Change::Post(post), Some(Condition::Unended(to))))));
            }
        };
        Err(Failure::permanent(code::UNDELIVERABLE, why).into())
    }

    async fn plan_memory(&mut self, input: &Json) -> Plan {
        let (Memo { op, scope, content, query, limit }, host) = (parse(input)?, &self.host);
        let (content, limit) = (content.map(Json::from), limit.unwrap_or(20));
        let check = |what: &str, size: usize, most: usize| match size > most {
            true => {
                Err(Failure::permanent(code::LIMIT, format!("{what} is {size}, over the limit of {most}")))
            }
            false => Ok(()),
        };
        check("`limit`", limit, MAX_LIMIT)?;
        check("the size of the input", input.text().len(), MAX_NOTE)?;
        let words = query.as_deref().map(words);
        check("the number of words in `query`", words.as_ref().map_or(0, |it| it.len()), MAX_QUERY_WORDS)?;

        let (tenant, subject) =
            (self.log.state().id.tenant(), self.log.pen.seal.as_ref().map(|seal| &*seal.subject));
        let unavailable = |error: Error| Denial::Unavailable(error.to_string());
        let shelf = host.insist(|| host.shelf(tenant, subject, &scope)).await.map_err(unavailable)?;
        let words = match (op, content, &words) {
            (MemoryOp::Append, Some(content), _) => {
                return Ok((Json::null(), Some((shelf.append(&content, self.log.now()), None))));
            }
            (MemoryOp::Append, None, _) => return Err(invalid("`append` needs a `content`".into()).into()),
            (MemoryOp::Search, _, None) => return Err(invalid("`search` needs a `query`".into()).into()),
            (MemoryOp::Clear, ..) => return Ok((Json::null(), Some((shelf.clear(), None)))),
            (MemoryOp::Search, _, words) => words.as_ref(),
            (MemoryOp::Recall, ..) => None,
        };
        Ok((host.insist(|| host.recall(&shelf, words, limit)).await.map_err(unavailable)?, None))
    }

    async fn plan_access(&mut self, input: &Json) -> Plan {
        let (access, host) = (parse::<Access>(input)?, &self.host);
        self.limits.check_name("the key", &access.key).map_err(invalid)?;
        // A tenant's name holds no `/`, so tenants cannot meet.
        let key = format!("{}/{}", self.state().id.tenant().unwrap_or_default(), access.key);
        let Keyed { revision, value } = host.persist(|| host.store.keyed(&key)).await?;
        if let Some(expected) = access.expected_revision.filter(|expected| *expected != revision) {
            let message = format!("the key {:?} is at revision {revision}, not {expected}", access.key);
            let data = Some(Json::of(&Entry { revision, value: None }));
            return Err(Failure { data, ..Failure::permanent(code::CONFLICT, message) }.into());
        }
        let value = match access.op {
            Op::Get => {
                let value = host.insist(|| host.open_keyed(value.clone())).await;
                let value = value.map_err(|error| Denial::Unavailable(error.to_string()))?;
                // A damaged value must not pass for a key that holds nothing.
                let damaged =
                    |_| Denial::Unavailable("the stored value of a key of `loom.state` is damaged".into());
                let value = value.map(RawValue::from_string).transpose().map_err(damaged)?;
                return Ok((Json::of(&Entry { revision, value }), None));
            }
            Op::Set => Some(Host::seal_keyed(self.log.pen.seal.as_ref(), self.log.key(), text(access.value))),
            Op::Delete => None,
        };
        let put = Change::Put(key.clone(), Keyed { revision: revision + 1, value });
        Ok((
            Json::of(&Entry { revision: revision + 1, value: None }),
            Some((put, Some(Condition::Revision(key, revision)))),
        ))
    }
}
