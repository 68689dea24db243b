//! Making a request of an execution or an entity, and waiting for its reply.
//!
//! A request first joins its chain's line on this node, so that its start and its reply can share one commit.
//! If this node cannot own the chain, the request is posted to the chain's mailbox instead.

use std::{pin::pin, sync::Arc};

use futures_util::future::{Either, select};
use loom_journal::{Body, ExecutionId, Millis, Outcome, Sequence};
use loom_manifest::Span;
use loom_store::{BegunRequest, MailNo, MailOutcome, NewMail, Posting, REQUEST_TOPIC, Row};

use super::{Placement, StartRequest, mail::post_mail, start::create, start_and_watch};
use crate::{
    clock::after,
    engine::Engine,
    error::{Error, Result},
    execution::{
        By, Destination, IncomingRequest, MailedRequest, RequestEnd, Verdict, find_destination, query,
        unanswered,
    },
    guest::{check_payload, marks_of},
    history::Redaction,
    notify::Watch,
    storage::open_text,
    tools::{Callee, EntityRef, OutgoingRequest},
};

/// A request is posted once this node has turned it away this often. One such turn may be a race with a driver
/// that was just leaving.
const TRIES_IN_LINE: u32 = 2;

/// Who makes a request, and how long they wait.
pub struct CallOptions {
    /// If the chain has seen this id with the same name and payload, the caller gets the first reply.
    pub id: Arc<str>,
    /// A request that has not begun within this time never runs.
    pub wait: Span,
    /// Who makes the request.
    pub by: By,
    /// True if the caller may see sensitive fields.
    pub reveals: bool,
}

/// What has become of a request.
#[derive(Debug)]
pub enum CallResult {
    /// This reply is on disk.
    Replied(Outcome),
    /// The request may have begun. Asking again with its id is safe, and waits for its reply.
    Running,
    /// The request had not begun in time, and never runs.
    Expired,
}

/// Makes a request, and waits for its reply.
pub async fn call(engine: &Engine, request: &OutgoingRequest, options: &CallOptions) -> Result<CallResult> {
    let catalog = engine.refresh_catalog().await?;
    let result = match request.check(&catalog)? {
        Some(entity) => run_query(engine, entity, request, options).await,
        None => Exchange::new(engine, request, options)?.run().await,
    };
    result.map_err(|error| match (error, &request.callee) {
        (Error::Erased(_), Callee::Entity(entity)) => Error::Conflict(format!(
            "{} has been erased with its subject; to use its key again, remove it with `loom delete`",
            entity.chain()
        )),
        (error, _) => error,
    })
}

async fn run_query(
    engine: &Engine,
    entity: &EntityRef,
    request: &OutgoingRequest,
    options: &CallOptions,
) -> Result<CallResult> {
    let _slot = engine.context().capacity.residents.slot().await;
    let mut outcome = query(engine.context(), entity, &request.name, &request.payload).await?;
    if let Ok(output) = &mut outcome
        && let Some(signature) = engine.catalog().flow(&entity.flow)?.interface.query(&request.name)
        && let marks @ [_, ..] = marks_of(signature.output_schema.as_ref())
        && !options.reveals
    {
        *output = output.masked(marks);
    }
    Ok(CallResult::Replied(outcome))
}

/// Starts an execution with its first request in one write, and waits for the reply. If the start joins an
/// execution, that execution gets the request. The result is true in that case.
pub async fn start_and_call(
    engine: &Engine,
    start: StartRequest,
    request: OutgoingRequest,
    options: &CallOptions,
) -> Result<(ExecutionId, bool, CallResult)> {
    let catalog = engine.refresh_catalog().await?;
    request.check(&catalog)?;
    if let Some(signature) = catalog.flow(&start.flow)?.interface.requests.get(&*request.name) {
        check_payload(&request.name, signature.input_schema.as_ref(), &request.payload)
            .map_err(Error::Invalid)?;
    }
    let first = Exchange::new(engine, &request, options)?;
    let (posting, mail) = first.to_mail();
    let incoming = first.incoming;
    let start = StartRequest { first_mail: Some(mail), ..start };
    let (id, watch) = start_and_watch(engine, &start, None, Placement::Here).await?;
    let request = OutgoingRequest { callee: Callee::Execution(id.clone()), ..request };
    let mut exchange = Exchange { incoming, ..Exchange::new(engine, &request, options)? };
    let has_joined = watch.is_none();
    let result = match watch {
        Some(watch) => exchange
            .await_posted(&engine.history().head(&id.0).await?, posting, watch)
            .await
            .map_err(|error| {
                let with_start =
                    |why| format!("{id} has been started, but it refused its first request: {why}");
                match error {
                    Error::Invalid(why) => Error::Invalid(with_start(why)),
                    Error::NotFound(why) => Error::NotFound(with_start(why)),
                    Error::Conflict(why) => Error::Conflict(with_start(why)),
                    error => error,
                }
            })?,
        None => {
            // The start may have joined its own write, whose acknowledgement was lost.
            let withdrawn =
                engine.storage().retry_store(|| engine.store().withdraw_posted(&id, posting)).await?;
            exchange.may_have_begun = withdrawn.is_some();
            exchange.run().await?
        }
    };
    Ok((id, has_joined, result))
}

impl Engine {
    /// True if the request `id` waits for the chain of `head`, in this node's line or in the mailbox. This cannot
    /// see another node's line.
    pub async fn is_request_waiting(&self, head: &Row, id: &str) -> Result<bool> {
        if self.context().request_lines.has(&head.id, id) {
            return Ok(true);
        }
        let mut after = MailNo::default();
        loop {
            let page = self.store().messages(&head.id, REQUEST_TOPIC, after).await?;
            let Some(last) = page.last() else { return Ok(false) };
            after = last.no;
            let key = self.keys().key_of(head).await?;
            for mail in page {
                let text = open_text(key.as_deref(), mail.payload).unwrap_or_default();
                if let Ok(MailedRequest { request, .. }) = serde_json::from_str(&text)
                    && *request.id == *id
                    && request.deadline.is_none_or(|deadline| self.now() < deadline)
                {
                    return Ok(true);
                }
            }
        }
    }
}

/// One caller's request, until it has a result.
struct Exchange<'a> {
    engine: &'a Engine,
    callee: &'a Callee,
    chain: ExecutionId,
    incoming: Arc<IncomingRequest>,
    deadline: Millis,
    redaction: Redaction,
    /// True if a driver has taken the request, and may have committed its start.
    may_have_begun: bool,
}

impl<'a> Exchange<'a> {
    fn new(engine: &'a Engine, request: &'a OutgoingRequest, options: &CallOptions) -> Result<Self> {
        engine.limits().check_name("the request's id", &options.id).map_err(Error::Invalid)?;
        let now = engine.now();
        let deadline = after(now, options.wait.0);
        let incoming = Arc::new(IncomingRequest {
            id: options.id.clone(),
            name: request.name.clone(),
            payload: request.payload.clone(),
            at: now,
            deadline: Some(deadline),
            by: options.by.clone(),
            caller: None,
        });
        let redaction = if options.reveals { Redaction::Revealed } else { Redaction::Masked };
        let chain = request.chain();
        Ok(Self {
            engine,
            callee: &request.callee,
            chain,
            incoming,
            deadline,
            redaction,
            may_have_begun: false,
        })
    }

    async fn run(&mut self) -> Result<CallResult> {
        let mut turned_away = 0;
        while turned_away < TRIES_IN_LINE {
            match self.wait_in_line().await? {
                Some(RequestEnd::Replied(outcome)) => return Ok(CallResult::Replied(outcome)),
                Some(RequestEnd::Decided(verdict)) => return self.follow(verdict).await,
                Some(RequestEnd::Unserved) => turned_away += 1,
                None => self.may_have_begun = true,
            }
            if self.find_begun().await?.is_some() {
                return self.await_reply().await;
            }
            if self.engine.now() >= self.deadline {
                return self.follow(Verdict::Expired).await;
            }
        }
        // The future is boxed, so that this rare path adds nothing to the size of every request.
        Box::pin(self.post()).await
    }

    /// Returns `None` if a driver has taken the request and has said nothing in time.
    async fn wait_in_line(&self) -> Result<Option<RequestEnd>> {
        let node = self.engine.node();
        let lines = &self.engine.context().request_lines;
        let mut place = lines.join(&self.chain, self.incoming.clone());
        if !node.signal_request(&self.chain) {
            let head = match Box::pin(self.open_head()).await {
                // A driver that has come meanwhile may have taken the request.
                Err(error) if place.leave() => return Err(error),
                head => head.ok(),
            };
            if let Some(head) = head.filter(|_| !node.signal_request(&self.chain)) {
                if head.listing.status.is_terminal() {
                    lines.turn_away(&self.chain);
                } else {
                    node.wake_for_request(head.id, &head.flow);
                }
            }
        }
        if let Either::Left((end, _)) =
            select(&mut place.end, self.engine.clock().sleep_until(self.deadline)).await
        {
            return Ok(end.ok());
        }
        Ok(place.leave().then_some(RequestEnd::Decided(Verdict::Expired)))
    }

    /// The head of the callee's chain. This creates an entity that does not exist.
    async fn open_head(&self) -> Result<Row> {
        let engine = self.engine;
        let mut may_create = true;
        loop {
            let find = || find_destination(engine.context(), self.callee, &self.incoming.by, may_create);
            match engine.storage().retry_store_errors(find).await? {
                Destination::Existing(head) => return Ok(*head),
                Destination::New(built) => {
                    let (row, fresh) = *built;
                    // If another caller has created the entity meanwhile, the next turn finds that one.
                    create(engine, row, fresh, Placement::WithCaller).await?;
                    may_create = false;
                }
            }
        }
    }

    fn to_mail(&self) -> (Posting, NewMail) {
        let posting = Posting { deadline: self.deadline, id: self.engine.clock().entropy() };
        let mailed = MailedRequest { request: (*self.incoming).clone(), posting: Some(posting.id) };
        (posting, mailed.to_mail(self.chain.clone(), self.engine.now()))
    }

    async fn post(&mut self) -> Result<CallResult> {
        let head = self.open_head().await?;
        let watch = self.engine.watch(&self.chain);
        let (posting, mail) = self.to_mail();
        match post_mail(self.engine, &head, mail).await? {
            MailOutcome::Ended(_) if self.find_begun().await?.is_some() => self.await_reply().await,
            MailOutcome::Ended(status) => Err(Error::too_late(&self.chain.0, status)),
            MailOutcome::Missing => Err(Error::no_execution(&self.chain.0)),
            _ => self.await_posted(&head, posting, watch).await,
        }
    }

    /// Waits for the owner's verdict on a posted request, and withdraws the request if none comes in time.
    async fn await_posted(&mut self, head: &Row, posting: Posting, mut watch: Watch) -> Result<CallResult> {
        let engine = self.engine;
        let storage = engine.storage();
        let stored = loop {
            if engine.now() >= self.deadline {
                break storage.retry_store(|| engine.store().withdraw_posted(&self.chain, posting)).await?;
            }
            match storage.retry_store(|| engine.store().posted_verdict(&self.chain, posting)).await? {
                None => engine.wait_for_change(watch.committed(), Some(self.deadline)).await,
                verdict => break verdict,
            }
        };
        let Some(stored) = stored else { return self.follow(Verdict::Expired).await };
        let key = storage.retry_store_errors(|| engine.keys().key_of(head)).await?;
        let verdict = open_text(key.as_deref(), stored).and_then(|text| serde_json::from_str(&text).ok());
        self.follow(verdict.unwrap_or(Verdict::Taken)).await
    }

    async fn follow(&mut self, verdict: Verdict) -> Result<CallResult> {
        match verdict {
            Verdict::Refused(refusal) => Err(refusal.into()),
            // An earlier request with this id may have begun.
            Verdict::Expired if !self.may_have_begun && self.find_begun().await?.is_none() => {
                Ok(CallResult::Expired)
            }
            Verdict::Expired | Verdict::Taken => self.await_reply().await,
        }
    }

    async fn find_begun(&self) -> Result<Option<BegunRequest>> {
        let find = || self.engine.store().find_request(&self.chain, &self.incoming.id);
        Ok(self.engine.storage().retry_store(find).await?)
    }

    async fn read_event(&self, begun: &BegunRequest, at: Sequence, redaction: Redaction) -> Result<Body> {
        let engine = self.engine;
        let read = || async {
            let row = engine.history().locate(&begun.execution.with_generation()).await?;
            engine.history().events(&row, at, 1, redaction).await
        };
        let record = engine.storage().retry_store_errors(read).await?.pop();
        let missing =
            || Error::Conflict(format!("the request is no longer in the log of {}", begun.execution));
        Ok(record.ok_or_else(missing)?.decode()?.body)
    }

    /// Refuses an id that another request has used. That request's reply would look like this one's success.
    async fn check_is_same(&self, begun: &BegunRequest) -> Result<()> {
        let IncomingRequest { id, name, payload, .. } = &*self.incoming;
        let other = match self.read_event(begun, begun.start, Redaction::Exact).await? {
            Body::HandlerStarted(first) if first.name != *name => "handler",
            Body::HandlerStarted(first) if first.payload.minified() != payload.minified() => "payload",
            _ => return Ok(()),
        };
        Err(Error::Conflict(format!(
            "{} has had the request id {id:?} with another {other}; give each request its own id",
            self.chain
        )))
    }

    /// Waits for the store to have the reply of a request that has begun, or is about to.
    async fn await_reply(&self) -> Result<CallResult> {
        let engine = self.engine;
        let mut watch = engine.watch(&self.chain);
        let mut is_checked = false;
        loop {
            if let Some(begun) = self.find_begun().await? {
                if !std::mem::replace(&mut is_checked, true) {
                    self.check_is_same(&begun).await?;
                }
                if let Some(reply) = begun.reply
                    && let Body::HandlerReturned(end) = self.read_event(&begun, reply, self.redaction).await?
                {
                    return Ok(CallResult::Replied(end.outcome()));
                }
                if begun.has_ended {
                    return Ok(CallResult::Replied(Err(unanswered(&begun.execution))));
                }
            }
            if engine.now() >= self.deadline {
                return Ok(CallResult::Running);
            }
            engine.wait_for_change(pin!(watch.committed()), Some(self.deadline)).await;
        }
    }
}
