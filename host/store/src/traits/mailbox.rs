//! Mail, which is how anyone but the owner reaches an execution.
//!
//! Each chain has one mailbox. A *message* in it is for the flow, which takes it with `receive`.
//! A *notice* is for the engine: for example a cancellation, or the reply to a [`Question`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{Digest, ExecutionId, FrameNo, Millis, Status};

use super::{fault::Result, requests::Posting};

/// The topic of requests. No message can have it.
pub const REQUEST_TOPIC: &str = "__loom_request__";

/// Sends and reads mail, finds the questions that wait for a reply, and keeps mail that arrives early.
#[async_trait]
pub trait Mailbox: Send + Sync {
    /// Adds mail to a chain's mailbox.
    async fn send_mail(&self, mail: Arc<NewMail>) -> Result<MailOutcome>;

    /// Returns the chain's unconsumed notices after the number `notices`, and the topics that have
    /// messages after the number `messages`.
    async fn read_mailbox(
        &self,
        id: &ExecutionId,
        notices: MailNo,
        messages: MailNo,
    ) -> Result<MailboxSnapshot>;

    /// Returns a page of the chain's unconsumed messages on `topic` after the number `after`, oldest
    /// first. The page is empty only if there are no such messages.
    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>>;

    /// Returns the unanswered question whose id is `name`, or else the oldest one with that name.
    async fn find_question(
        &self,
        id: &ExecutionId,
        kind: QuestionKind,
        name: &str,
    ) -> Result<Option<Question>>;

    /// Returns up to `limit` of `tenant`'s unanswered questions that have the correlation key `key`.
    async fn correlated_questions(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>>;

    /// Returns the execution that accepted a [reply](MailKind::Reply) with this value of `once`.
    async fn find_answered(&self, once: Digest) -> Result<Option<ExecutionId>>;

    /// Keeps early mail until it is dropped. If mail with the same id is kept already, that mail stays.
    /// Returns false, and keeps nothing, if the mail is an answer and a gate with its correlation key has
    /// closed.
    async fn keep_early_mail(&self, mail: Arc<EarlyMail>) -> Result<bool>;

    /// Returns a page of the early mail that is due at `now`, oldest first, without the first `skip` items.
    async fn due_early_mail(&self, now: Millis, skip: usize) -> Result<Vec<DueEarlyMail>>;

    /// Deletes the early mail that has this id.
    async fn drop_early_mail(&self, id: &str) -> Result<()>;
}

/// The position of a piece of mail in its chain's mailbox. Positions count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MailNo(pub u64);

/// Mail to send.
#[derive(Clone, Debug)]
pub struct NewMail {
    /// Any execution of the receiving chain. For a reply, it must be the execution that asked.
    pub to: ExecutionId,
    /// The time of arrival.
    pub at: Millis,
    /// The kind of mail.
    pub kind: MailKind,
    /// The payload of a message, or the engine's encoding of a notice.
    pub body: String,
}

/// The kinds of mail. Mail that has an `id` is accepted only once under that id.
#[derive(Clone, Debug)]
pub enum MailKind {
    /// A message for the flow's inbox.
    Message {
        /// The sender's id for the message.
        id: String,
        /// The topic, which decides which `receive` gets the message.
        topic: String,
    },
    /// A notice that replies to an open question.
    Reply {
        /// Distinguishes a repeat of this reply from a second reply.
        id: String,
        /// The question's frame.
        frame: FrameNo,
        /// The question's [digest](Question::digest). If the frame asks again, the new question does not
        /// accept this reply.
        digest: Digest,
        /// A value that only one reply in the whole store may use. If any question has accepted a reply
        /// with the same value, the outcome of this reply is [`MailOutcome::Closed`].
        once: Option<Digest>,
    },
    /// A request. It is read like a message on [`REQUEST_TOPIC`], a page at a time. A caller that may withdraw
    /// it gives a posting.
    Request(Option<Posting>),
    /// A notice that only a chain which has not ended accepts.
    Notice,
    /// Like `Notice`, but the execution runs no guest code afterwards. The store therefore removes the
    /// execution's label, so that any node can claim it.
    FinalNotice,
    /// A notice that a chain accepts even after it has ended. If the chain has ended and the sender is
    /// not an execution, the chain's subject must be open.
    NoticeEvenIfEnded,
}

/// The result of [`Mailbox::send_mail`].
#[derive(Clone, Debug, PartialEq)]
pub enum MailOutcome {
    /// The mail is in the mailbox of the chain that has this head.
    Accepted(ExecutionId),
    /// The chain that has this head accepted the same mail before.
    Duplicate(ExecutionId),
    /// The chain has ended with this status.
    Ended(Status),
    /// The question is answered, past its deadline or closed.
    Closed,
    /// There is no such execution.
    Missing,
}

/// The result of [`Mailbox::read_mailbox`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MailboxSnapshot {
    /// The number of the latest mail that the snapshot covers.
    pub latest: MailNo,
    /// The notices, oldest first.
    pub notices: Vec<Notice>,
    /// The topics that have new messages.
    pub topics: Vec<String>,
}

/// Mail for the engine.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// The notice's position in the mailbox.
    pub no: MailNo,
    /// The time of arrival.
    pub at: Millis,
    /// The engine's encoding of the notice. It is empty if the stored bytes are not text.
    pub body: String,
}

/// Mail for the flow.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The message's position in the mailbox.
    pub no: MailNo,
    /// The time of arrival.
    pub at: Millis,
    /// The sender's id for the message.
    pub id: String,
    /// The payload, as JSON text.
    pub payload: String,
}

/// The kind of reply that a question waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuestionKind {
    /// A gate waits for an approver's answer.
    Answer,
    /// A step in doubt waits for an operator's verdict.
    Verdict,
}

/// A frame that waits for one reply from outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The frame's number.
    pub frame: FrameNo,
    /// The kind of reply that the frame waits for.
    pub kind: QuestionKind,
    /// The frame's id.
    pub id: Arc<str>,
    /// The gate's name, or the step's id.
    pub name: Arc<str>,
    /// A reply must arrive before this time.
    pub deadline: Option<Millis>,
    /// The JSON Schema of the reply.
    pub schema: Option<String>,
    /// A reply carries this digest to show that it is for this question.
    pub digest: Digest,
    /// A key by which a sender can find the question without knowing its execution.
    pub correlation_key: Option<String>,
    /// For a verdict: the step's name, and the code of the failure that blocks the step.
    pub cause: Option<(Arc<str>, Arc<str>)>,
}

/// An answer or a message that arrived before its recipient existed.
#[derive(Clone, Debug)]
pub struct EarlyMail {
    /// Identifies the mail. Each repeat of the mail has the same id.
    pub id: String,
    /// The recipient that the mail waits for.
    pub recipient: Recipient,
    /// The time of arrival.
    pub at: Millis,
    /// The time after which the mail must be dropped.
    pub expires_at: Millis,
    /// The text to deliver.
    pub body: String,
}

/// What [`EarlyMail`] waits for.
#[derive(Clone, Debug)]
pub enum Recipient {
    /// An unanswered question.
    Gate {
        /// The tenant of the question's execution.
        tenant: Option<String>,
        /// The question's [correlation key](Question::correlation_key).
        correlation_key: String,
    },
    /// An execution.
    Execution(ExecutionId),
}

/// [`EarlyMail`] that must be delivered because its recipient exists, or dropped because it is too late.
#[derive(Clone, Debug)]
pub struct DueEarlyMail {
    /// See [`EarlyMail::id`].
    pub id: String,
    /// See [`EarlyMail::body`]. It is `None` if the mail has expired, or if a gate with its correlation
    /// key has closed.
    pub body: Option<String>,
}
