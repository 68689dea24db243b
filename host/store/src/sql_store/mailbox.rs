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
    traits::{Asks, EarlyMail, Mail, MailNo, Mailbox, Message, Post, Posted, Question, Result, RipeMail},
};

#[async_trait]
impl Mailbox for SqlStore {
    async fn post(&self, mail: Arc<Post>) -> Result<Posted> {
        let locks = || vec![mail::lock_for(&mail)];
        let mail = mail.clone();
        self.write(locks, move |db| mail::send(db, &mail, Sender::External)).await
    }

    async fn mail(&self, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail> {
        let id = id.clone();
        self.read_small(move |db| mail::snapshot(db, &id, notices, messages)).await
    }

    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
        let id = id.clone();
        let topic = topic.to_owned();
        self.read_small(move |db| mail::messages(db, &id, &topic, after)).await
    }

    async fn question(&self, id: &ExecutionId, kind: Asks, name: &str) -> Result<Option<Question>> {
        let id = id.clone();
        let name = name.to_owned();
        self.read_small(move |db| questions::find(db, &id, kind, &name)).await
    }

    async fn correlated(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>> {
        let tenant = tenant.unwrap_or_default().to_owned();
        let key = key.to_owned();
        self.read(move |db| questions::correlated(db, &tenant, &key, limit)).await
    }

    async fn answered(&self, once: Digest) -> Result<Option<ExecutionId>> {
        self.read_small(move |db| questions::answered(db, once)).await
    }

    async fn keep_early(&self, mail: Arc<EarlyMail>) -> Result<bool> {
        self.write(|| vec![Lock::table("early_mail")], move |db| early_mail::keep(db, &mail)).await
    }

    async fn ripe_early(&self, now: Millis, skip: usize) -> Result<Vec<RipeMail>> {
        self.read(move |db| early_mail::list_due(db, now, skip)).await
    }

    async fn drop_early(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(|| vec![Lock::table("early_mail")], move |db| early_mail::delete(db, &id)).await
    }
}
