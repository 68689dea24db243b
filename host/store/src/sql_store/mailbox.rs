//! Implements [`Mailbox`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::{Digest, ExecutionId, Millis};

use super::backend::SqlStore;
use crate::{
    sql::{
        early_mail,
        locks::Lock,
        mail::{self, Sender},
        questions,
    },
    traits::{
        DueEarlyMail, EarlyMail, MailNo, MailOutcome, Mailbox, MailboxSnapshot, Message, NewMail, Question,
        QuestionKind, Result,
    },
};

#[async_trait]
impl Mailbox for SqlStore {
    async fn send_mail(&self, mail: Arc<NewMail>) -> Result<MailOutcome> {
        let locks = || vec![mail::lock_for(&mail)];
        let mail = mail.clone();
        self.write(locks, move |db| mail::send(db, &mail, Sender::External)).await
    }

    async fn read_mailbox(
        &self,
        id: &ExecutionId,
        notices: MailNo,
        messages: MailNo,
    ) -> Result<MailboxSnapshot> {
        let id = id.clone();
        self.read_small(move |db| mail::snapshot(db, &id, notices, messages)).await
    }

    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
        let id = id.clone();
        let topic = topic.to_owned();
        self.read_small(move |db| mail::messages(db, &id, &topic, after)).await
    }

    async fn find_question(
        &self,
        id: &ExecutionId,
        kind: QuestionKind,
        name: &str,
    ) -> Result<Option<Question>> {
        let id = id.clone();
        let name = name.to_owned();
        self.read_small(move |db| questions::find(db, &id, kind, &name)).await
    }

    async fn correlated_questions(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>> {
        let tenant = tenant.unwrap_or_default().to_owned();
        let key = key.to_owned();
        self.read(move |db| questions::correlated(db, &tenant, &key, limit)).await
    }

    async fn find_answered(&self, once: Digest) -> Result<Option<ExecutionId>> {
        self.read_small(move |db| questions::answered(db, once)).await
    }

    async fn keep_early_mail(&self, mail: Arc<EarlyMail>) -> Result<bool> {
        self.write(|| vec![Lock::table("early_mail")], move |db| early_mail::keep(db, &mail)).await
    }

    async fn due_early_mail(&self, now: Millis, skip: usize) -> Result<Vec<DueEarlyMail>> {
        self.read(move |db| early_mail::list_due(db, now, skip)).await
    }

    async fn drop_early_mail(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(|| vec![Lock::table("early_mail")], move |db| early_mail::delete(db, &id)).await
    }
}
