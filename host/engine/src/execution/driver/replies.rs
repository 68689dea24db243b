//! Recording a handler's reply, and passing it to whoever made the request.
//!
//! A flow gets its reply as mail, in the reply's own commit. A caller in this process is told once that commit is
//! on disk. Any other caller finds the reply in the store.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use loom_journal::{
    Body, ExecutionId, Failure, FailureKind, Key, Outcome, RunningRequest, Sequence, code, entity_input,
    payload::{CallingStep, HandlerEnd},
};
use loom_store::{Change, Fault, MailKind, NewMail};

use super::{Driver, log::Urgency};
use crate::{
    error::Error,
    execution::{Notice, RequestEnd, Verdict, flow_run::Call},
    guest::HandlerReply,
    storage::seal_text,
};

/// A reply that is recorded, and that its callers may have once it is on disk.
struct RecordedReply {
    sequence: Sequence,
    request: Arc<str>,
    end: RequestEnd,
}

#[derive(Default)]
pub(super) struct Replies {
    recorded: VecDeque<RecordedReply>,
    /// The keys of the calling executions that have a subject. An erased execution has none.
    keys: HashMap<ExecutionId, Option<Arc<Key>>>,
    /// How many bytes of an entity's state this driver has recorded.
    pub(super) state_bytes: usize,
}

impl Driver {
    /// Carries out a `reply`. If the host cannot store it, the caller gets a failure instead.
    pub(super) fn record_handlers_reply(&mut self, call: &Call, reply: &HandlerReply) {
        let mut end =
            HandlerEnd { request: reply.request, replaced: false, output: None, error: None, state: None };
        match (self.check_reply(reply), reply.outcome.clone()) {
            (Err(why), _) => {
                end.replaced = true;
                end.error = Some(Failure::permanent(code::LIMIT, why));
            }
            (Ok(()), Err(failure)) => end.error = Some(failure),
            (Ok(()), Ok(output)) => {
                end.output = Some(output);
                end.state = reply.state.clone();
                self.replies.state_bytes += end.state.as_ref().map_or(0, |state| state.text().len());
            }
        }
        let request = self.state().requests[&reply.request].clone();
        let outcome = end.outcome();
        self.record_call(call, Body::HandlerReturned(Box::new(end)), Urgency::Soon);
        self.pass_on_reply(request, outcome);
    }

    fn check_reply(&self, reply: &HandlerReply) -> Result<(), String> {
        match &reply.outcome {
            Ok(output) => self.limits.check_value("the handler's output", output)?,
            Err(failure) => self.limits.check_failure("the handler's failure", failure)?,
        }
        match (&self.state().start.entity, &reply.state) {
            (Some(key), Some(state)) => {
                self.limits.check_value("the entity's state", &entity_input(key, Some(state)))
            }
            _ => Ok(()),
        }
    }

    /// Passes on the reply that the last event has recorded.
    pub(super) fn pass_on_reply(&mut self, request: RunningRequest, outcome: Outcome) {
        let sequence = self.state().sequence;
        // The store's copy of the reply can be masked for each caller.
        let end = match self.state().is_sensitive {
            true => RequestEnd::Decided(Verdict::Taken),
            false => RequestEnd::Replied(outcome.clone()),
        };
        self.replies.recorded.push_back(RecordedReply { sequence, request: request.id.clone(), end });
        match &request.caller {
            Some(caller) => self.reply_to_flow(caller, outcome.map_err(Failure::relayed)),
            None => self.log.note_reply(request.id, sequence),
        }
    }

    /// Tells the callers in this process of each reply that is on disk.
    pub(super) fn release_durable_replies(&mut self) {
        let durable = self.log.durable();
        while let Some(reply) = self.replies.recorded.pop_front_if(|reply| reply.sequence <= durable) {
            if let Some(caller) = self.requests.callers.remove(&reply.request).flatten() {
                drop(caller.send(reply.end));
            }
        }
    }

    /// Loads the keys that the replies to the running requests need. The driver must await this before it handles
    /// a `reply` or the flow's end.
    pub(super) async fn load_keys_of_callers(&mut self) -> Result<(), Fault> {
        let callers = self.state().requests.values().filter_map(|request| request.caller.as_ref());
        let sealed = Vec::from_iter(callers.filter(|caller| caller.is_sealed).cloned());
        if sealed.is_empty() {
            self.replies.keys.clear();
        }
        for caller in &sealed {
            self.load_key_of_caller(caller).await?;
        }
        Ok(())
    }

    pub(super) async fn load_key_of_caller(&mut self, caller: &CallingStep) -> Result<(), Fault> {
        let id = &caller.execution_id;
        if !caller.is_sealed || self.replies.keys.contains_key(id) {
            return Ok(());
        }
        let context = &self.context;
        let load = || async {
            match context.storage.store().find(id).await? {
                Some(row) => context.keys.key_of(&row).await,
                None => Ok(None),
            }
        };
        let key = match context.storage.retry_store_errors(load).await {
            Ok(key) => key,
            Err(Error::Erased(_)) => None,
            Err(error) => return Err(Fault::permanent(error.to_string())),
        };
        self.replies.keys.insert(id.clone(), key);
        Ok(())
    }

    /// Mails `outcome` to a calling step, whose key must have been loaded.
    pub(super) fn reply_to_flow(&mut self, caller: &CallingStep, outcome: Outcome) {
        let key = self.replies.keys.get(&caller.execution_id).cloned().flatten();
        // An execution that has been erased or deleted no longer waits.
        if key.is_some() || !caller.is_sealed {
            self.mail_caller(caller, outcome, key.as_deref());
        }
    }

    fn mail_caller(&mut self, caller: &CallingStep, outcome: Outcome, key: Option<&Key>) {
        // The next request here may call the caller, which must not look like a cycle.
        self.log.add_change(Change::AnswerCall(caller.execution_id.clone(), caller.frame));
        let notice = Notice::reply_to(caller, outcome);
        let mail = notice.post(caller.execution_id.clone(), self.log.now(), MailKind::Notice);
        self.log.send_to_other_family(NewMail { body: seal_text(key, mail.body), ..mail });
    }

    /// Fails the calls that other flows have made, because the execution has ended without replying to them.
    pub(super) fn fail_unanswered_calls(&mut self) {
        for request in self.state().requests.clone().into_values() {
            if let Some(caller) = &request.caller {
                // This failure holds nobody's data, so it needs no key.
                self.mail_caller(caller, Err(unanswered(&self.state().id)), None);
            }
        }
    }
}

/// The failure of a request that the execution `id` began, but never replied to.
pub(crate) fn unanswered(id: &ExecutionId) -> Failure {
    let message = format!("{id} began to handle the request, but ended before it replied");
    Failure::new(FailureKind::Unknown, code::UNANSWERED, message)
}
