//! Handing requests to the flow.
//!
//! A request comes from the chain's [line](crate::execution::RequestLines) or from its mailbox. The driver looks
//! only at the oldest request. It answers a repeated id from the store, refuses what the flow cannot take, and
//! otherwise waits until the flow accepts a request. Only a request that begins leaves an event.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use loom_journal::{
    Body, FrameNo, Json, Meta, Status,
    payload::{HandlerStart, SuspendReason, Wait},
};
use loom_manifest::{Schema, suggest};
use loom_store::{Change, Fault, MailNo, Posting, REQUEST_TOPIC};
use tokio::sync::oneshot;

use super::{Driver, log::Urgency, suspension::BLOCKED};
use crate::{
    catalog::prefix_pointers,
    execution::{IncomingRequest, MailedRequest, Refusal, RequestEnd, Verdict},
    guest::{Role, check_payload, marks_of},
    storage::{open_text, seal_text},
};

/// The way to a request's caller, if the caller is in this process.
type LocalCaller = Option<oneshot::Sender<RequestEnd>>;

/// Where a request waits.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// It has this number in the chain's line.
    Line(u64),
    /// It is this mail. A flow's request has no posting.
    Mail(MailNo, Option<Posting>),
}

#[derive(Default)]
pub(super) struct Requests {
    /// The requests that the driver has read from the mailbox. Each stays there until it begins or is refused.
    mailed: VecDeque<(Source, Arc<IncomingRequest>)>,
    /// The last of those requests. The driver reads a page only when it has finished the one before.
    read_to: MailNo,
    /// True if the mailbox may have later requests.
    pub(super) has_unread_mail: bool,
    /// True if mailed requests wait only for a commit. Nothing else would wake the execution for them after a crash.
    pub(super) are_held_by_commit: bool,
    /// False if the line may have a request.
    pub(super) is_line_empty: bool,
    /// The open `accept` calls that have no request yet.
    pub(super) accepting: BTreeSet<FrameNo>,
    /// The waiting request that is known to be no repeat.
    first_of_its_id: Option<Source>,
    /// The caller of each request that this driver has begun, until its reply is on disk.
    pub(super) callers: BTreeMap<Arc<str>, LocalCaller>,
    /// The compiled schemas of the registered handlers.
    schemas: HashMap<Arc<str>, Schema>,
}

impl Requests {
    pub(super) fn new(latest_mail: MailNo) -> Self {
        Self { has_unread_mail: latest_mail > MailNo(0), ..Self::default() }
    }
}

impl Driver {
    /// Does one thing for the oldest request. Returns false if there is none, or if it must wait.
    pub(super) async fn advance_requests(&mut self) -> bool {
        self.requests.are_held_by_commit = false;
        // The requests that have not begun are for the successor.
        if self.state().status == Status::Continued
            || self.is_draining() && !self.state().status.is_terminal()
        {
            return false;
        }
        if self.requests.has_unread_mail && self.requests.mailed.is_empty() {
            self.requests.has_unread_mail = false;
            if let Err(fault) = self.read_mailed_requests().await {
                self.read_fault = Some(fault);
            }
            return true;
        }
        let Some((source, request)) = self.oldest_request() else { return false };
        match self.advance_request(source, &request).await {
            Ok(has_acted) => has_acted,
            Err(fault) => self.read_fault.replace(fault).is_none(),
        }
    }

    async fn read_mailed_requests(&mut self) -> Result<(), Fault> {
        let storage = &self.context.storage;
        let id = &self.log.state().id;
        let after = self.requests.read_to;
        for mail in storage.retry_store(|| storage.store().messages(id, REQUEST_TOPIC, after)).await? {
            let text = open_text(self.log.key(), mail.payload).unwrap_or_default();
            let damaged =
                |_| Fault::permanent(format!("number {} of its mail, a request, is damaged", mail.no.0));
            let mailed: MailedRequest = serde_json::from_str(&text).map_err(damaged)?;
            self.requests.mailed.push_back((Source::Mail(mail.no, mailed.posting()), mailed.request.into()));
            self.requests.read_to = mail.no;
            self.requests.has_unread_mail = true;
        }
        // Callers that were turned away from a line together post their requests in any order.
        self.requests.mailed.make_contiguous().sort_by_key(|(_, request)| request.at);
        Ok(())
    }

    /// True if a request waits, as far as the driver knows.
    pub(super) fn has_request(&self) -> bool {
        !self.requests.mailed.is_empty() || !self.requests.is_line_empty
    }

    fn oldest_request(&mut self) -> Option<(Source, Arc<IncomingRequest>)> {
        let mut in_line = None;
        if !self.requests.is_line_empty {
            in_line = self.context.request_lines.first(&self.state().id);
            self.requests.is_line_empty = in_line.is_none();
        }
        let in_line = in_line.map(|(number, request)| (Source::Line(number), request));
        self.requests.mailed.front().cloned().into_iter().chain(in_line).min_by_key(|(_, request)| request.at)
    }

    async fn advance_request(&mut self, source: Source, request: &IncomingRequest) -> Result<bool, Fault> {
        if self.requests.first_of_its_id != Some(source) && self.is_repeat(request).await? {
            return self.dismiss(source, request, Verdict::Taken).await;
        }
        self.requests.first_of_its_id = Some(source);
        if let Some(refusal) = self.refusal_by_state(request) {
            return self.dismiss(source, request, Verdict::Refused(refusal)).await;
        }
        if request.deadline.is_some_and(|deadline| deadline <= self.log.now()) {
            return self.dismiss(source, request, Verdict::Expired).await;
        }
        let Some(frame_no) = self.frame_that_accepts() else { return Ok(false) };
        if self.state().start.entity.is_none() && !self.state().handlers.contains_key(&request.name) {
            return Ok(false);
        }
        if self.renew_entity_before_request() {
            return Ok(true);
        }
        let schema = match self.payload_schema(&request.name).await {
            Ok(Ok(schema)) => schema,
            Ok(Err(refusal)) => return self.dismiss(source, request, Verdict::Refused(refusal)).await,
            Err(why) => {
                self.block(BLOCKED, why, None);
                return Ok(true);
            }
        };
        let fits = self.limits.check_value("the request's payload", &request.payload);
        if let Err(why) = fits.and_then(|()| check_payload(&request.name, schema.as_ref(), &request.payload))
        {
            return self.dismiss(source, request, Verdict::Refused(Refusal::BadPayload(why))).await;
        }
        if let Some(caller) = self.take(source, &Verdict::Taken).await? {
            self.begin_request(frame_no, request, marks_of(schema.as_ref()));
            self.requests.callers.insert(request.id.clone(), caller);
        }
        Ok(true)
    }

    async fn is_repeat(&mut self, request: &IncomingRequest) -> Result<bool, Fault> {
        // A flow's request is in the commit of its step, so it arrives only once.
        if request.caller.is_some() {
            return Ok(false);
        }
        if self.requests.callers.contains_key(&request.id) {
            return Ok(true);
        }
        let storage = &self.context.storage;
        let id = &self.state().id;
        Ok(storage.retry_store(|| storage.store().find_request(id, &request.id)).await?.is_some())
    }

    /// Why the execution will never take `request`, if its state alone shows that.
    fn refusal_by_state(&self, request: &IncomingRequest) -> Option<Refusal> {
        let state = self.state();
        let too_late = |why: &str| Some(Refusal::TooLate(format!("too late: {} {why}", state.id.chain())));
        if state.status.is_terminal() {
            return too_late(&format!("has ended, and is {}", state.status));
        }
        if state.cancel.is_some() {
            return too_late("is being cancelled");
        }
        if state.start.entity.is_some()
            || state.handlers.contains_key(&request.name)
            || self.awaiting.is_none()
        {
            return None;
        }
        // A flow may run some steps before it registers its first handler.
        let waits_for_others = state.suspension.as_ref().is_some_and(|suspension| {
            use SuspendReason::{Child, Gate, Message, Request, Timer};
            matches!(suspension.reason, Child | Gate | Message | Request | Timer)
        });
        if state.handlers.is_empty() && !waits_for_others {
            return None;
        }
        let known = suggest(&request.name, state.handlers.keys().map(|name| &**name));
        Some(Refusal::NoHandler(format!("{} has no handler `{}`; {known}", state.id.chain(), request.name)))
    }

    /// The `accept` call that the flow is waiting for, if it may be handed a request now.
    pub(super) fn frame_that_accepts(&self) -> Option<FrameNo> {
        if self.is_paused || self.state().blocked.is_some() || self.awaits_admission() {
            return None;
        }
        match self.awaiting? {
            Wait::Any => self.requests.accepting.first().copied(),
            Wait::Frame(frame_no) => self.requests.accepting.get(&frame_no).copied(),
        }
    }

    /// The schema that the handler `name` was registered with, or else the one that its flow declares. The outer
    /// error says why the module cannot be loaded.
    async fn payload_schema(&mut self, name: &Arc<str>) -> Result<Result<Option<Schema>, Refusal>, String> {
        let state = self.log.state();
        if let Some(Some(text)) = state.handlers.get(name) {
            let schema =
                self.requests.schemas.entry(name.clone()).or_insert_with(|| Schema::new(text.clone()));
            if schema.text() != text {
                *schema = Schema::new(text.clone());
            }
            return Ok(Ok(Some(schema.clone())));
        }
        let module = self.context.modules.load(&state.module).await?;
        let Some(export) = module.export(Role::Flow, &state.start.export) else { return Ok(Ok(None)) };
        Ok(match export.interface.requests.get(&**name) {
            Some(signature) => Ok(signature.input_schema.clone()),
            None if state.start.entity.is_none() => Ok(None),
            None if export.interface.query(name).is_some() => Err(Refusal::NoHandler(format!(
                "`{name}` is a query; call it on the entity's flow and key, and not on its id"
            ))),
            None => Err(Refusal::NoHandler(export.interface.describe_missing_handler(&state.flow, name))),
        })
    }

    /// Takes a request from where it waits. Returns `None` if its caller has withdrawn it.
    async fn take(&mut self, source: Source, verdict: &Verdict) -> Result<Option<LocalCaller>, Fault> {
        let id = &self.log.state().id;
        let (mail, posting) = match source {
            Source::Line(number) => {
                return Ok(self.context.request_lines.take(id, number).map(Some));
            }
            Source::Mail(mail, posting) => (mail, posting),
        };
        let mut is_wanted = true;
        if let Some(posting) = posting {
            let storage = &self.context.storage;
            let sealed = seal_text(self.log.key(), Json::of(verdict).text().into());
            let stored = storage.retry_store(|| storage.store().decide_posted(id, posting, &sealed)).await?;
            // An earlier owner may have given another verdict, which the caller has been told.
            let stored = stored.and_then(|text| open_text(self.log.key(), text));
            is_wanted = stored.as_deref() == Some(Json::of(verdict).text());
        }
        self.requests.mailed.pop_front();
        self.log.add_change(Change::ConsumeMail(mail));
        Ok(is_wanted.then_some(None))
    }

    /// Tells a request's caller the `verdict`, and forgets the request.
    async fn dismiss(
        &mut self,
        source: Source,
        request: &IncomingRequest,
        verdict: Verdict,
    ) -> Result<bool, Fault> {
        // A refusal may follow from events that are not on disk yet.
        if !self.log.is_flushed() && request.caller.is_none() {
            if !self.requests.mailed.is_empty() {
                self.requests.are_held_by_commit = true;
                self.log.mark_mail_unseen();
            }
            self.log.commit_soon();
            return Ok(false);
        }
        if let (Some(caller), Verdict::Refused(refusal)) = (&request.caller, &verdict) {
            self.load_key_of_caller(caller).await?;
            self.reply_to_flow(caller, Err(refusal.clone().into()));
        }
        if let Some(caller) = self.take(source, &verdict).await?.flatten() {
            drop(caller.send(RequestEnd::Decided(verdict)));
        }
        Ok(true)
    }

    fn begin_request(&mut self, frame_no: FrameNo, request: &IncomingRequest, marks: &[String]) {
        let IncomingRequest { id, name, payload, by, caller, .. } = request.clone();
        let is_from_flow = caller.is_some();
        let start = HandlerStart { request_id: id.clone(), name, payload, caller };
        let meta =
            Meta { sensitive: prefix_pointers("payload", marks), ..self.frame_meta(frame_no).authored(by) };
        self.log.record(meta, Body::HandlerStarted(Box::new(start)), Urgency::Soon);
        if !is_from_flow {
            self.log.add_change(Change::BeginRequest { id, start: self.state().sequence, reply: None });
        }
        self.requests.first_of_its_id = None;
        self.refresh_frame(frame_no);
        self.hand_over(frame_no);
    }
}
