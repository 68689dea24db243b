//! Whose data an execution holds, handing it over, and erasing it.
//!
//! An erasure closes the subject, waits for its executions to end, destroys its key, and puts a
//! tombstone on each log. Each step can be repeated, and the first is the promise of the rest.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Body, Digest, Event, ExecutionId, Json, Meta, payload::Empty};
use loom_store::{Filter, Keyed, MailNo, Message, Row, Seal, Stage, Subject};
use serde_json::value::RawValue;

use super::{keys::tag, open_aside, seal_aside};
use crate::{By, Engine, Error, Limits, Result, catalog::Flow, host::Host, lifecycle::is_at_rest};

const PAGE: usize = 1000;
/// Begins a value of `loom.state` that a subject's execution wrote.
const KEYED: &str = "~k";

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// How far an erasure has got.
    Erasure {
        /// Whether one has been asked for since the subject last began an execution.
        asked: bool,
        /// Whether the key is destroyed, and each log has its tombstone.
        erased: bool,
        /// How many logs the subject has.
        executions: usize,
        /// Up to 1,000 of those that it waits for.
        waiting_for: Vec<ExecutionId>
    }
}

/// What an erasure does about executions that have not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// It waits for them.
    Wait,
    /// It cancels them.
    Cancel,
    /// It cancels them with no cleanup.
    Force,
}

/// What a subject's execution has outside its log.
pub type Belongings = Vec<(String, Json)>;

/// A correlation key is often a value, such as an address, so only its hash is indexed.
pub fn correlation_hash(key: &str) -> String {
    Digest::of(&[b"correlation", key.as_bytes()]).to_string()
}

/// The subject of an execution of `flow`: the one that is `given`, or that its entry finds in its input.
pub(crate) fn subject_of(
    limits: &Limits,
    flow: &Flow,
    input: &Json,
    given: Option<&str>,
) -> std::result::Result<Option<String>, String> {
    let path = flow.entry.as_ref().and_then(|(name, spec)| Some((name, spec.subject.as_deref()?)));
    let find = |path: &str| {
        let field = |value: Arc<RawValue>, key| {
            serde_json::from_str::<BTreeMap<String, _>>(value.get()).ok()?.remove(key)
        };
        let value: Arc<RawValue> = path.split_terminator('.').try_fold(input.raw(), field)?;
        let is_integer = value.get().bytes().all(|byte| byte.is_ascii_digit());
        if is_integer { Some(value.get().into()) } else { serde_json::from_str::<String>(value.get()).ok() }
    };
    let subject = match (path, path.and_then(|(_, path)| find(path)), given) {
        (Some((name, path)), None, None) => {
            return Err(format!(
                "[flows.{name}] takes its subject from `{path}`, and the input has no string or whole number there"
            ));
        }
        (Some((name, path)), Some(found), Some(given)) if found != given => {
            return Err(format!(
                "[flows.{name}] takes its subject from `{path}`, which names another than the one given"
            ));
        }
        (_, found, given) => found.or(given.map(Into::into)),
    };
    subject.iter().try_for_each(|name| limits.check_name("the subject", name)).map(|()| subject)
}

impl Host {
    /// A value for `loom.state`. Other families can open it, until its subject is erased.
    pub(crate) fn seal_keyed(seal: Option<&Seal>, key: Option<&loom_journal::Key>, value: String) -> String {
        let prefix = seal.map(|seal| format!("{KEYED}{} {} ", seal.subject, seal.key)).unwrap_or_default();
        prefix + &seal_aside(key, value)
    }

    /// The inverse of that.
    pub(crate) async fn open_keyed(&self, value: Option<String>) -> Result<Option<String>> {
        let parts = value
            .as_deref()
            .and_then(|text| text.strip_prefix(KEYED))
            .map(|rest| Vec::from_iter(rest.splitn(3, ' ')));
        let Some([subject, key, sealed]) = parts.as_deref() else { return Ok(value) };
        let Some(key) = self.unseal(&Seal { subject: (*subject).into(), key: (*key).into() }).await? else {
            return Ok(None);
        };
        let opened = open_aside(Some(&key), (*sealed).into());
        opened.map(Some).ok_or_else(|| Error::Locked("the seal of the key's value is broken".into()))
    }
}

impl Engine {
    /// Each life of a subject, the erased last.
    async fn subject(&self, tenant: Option<&str>, name: &str) -> Result<Vec<Subject>> {
        let lives = self.store().subjects(Some(&tag(tenant, name))).await?;
        let unknown = || {
            Error::NotFound("no execution has had that subject; check its spelling, and its tenant".into())
        };
        Some(lives).filter(|lives| !lives.is_empty()).ok_or_else(unknown)
    }

    /// What a [`Filter`] finds a subject's executions by.
    pub async fn subject_ids(&self, tenant: Option<&str>, name: &str) -> Result<Vec<Arc<str>>> {
        Ok(self.subject(tenant, name).await?.into_iter().map(|subject| subject.id).collect())
    }

    /// The unread messages of the chain that `row` begins, by topic.
    pub async fn inbox(&self, row: &Row) -> Result<Belongings> {
        let mut inbox = Vec::new();
        for topic in self.store().mail(&row.id, MailNo(0), MailNo(0)).await?.topics {
            let (key, mut after) = (self.host.key_of(row).await?, MailNo(0));
            while let page = self.store().messages(&row.id, &topic, after).await?
                && let Some(last) = page.last()
            {
                after = last.no;
                for Message { payload, .. } in page {
                    let payload =
                        open_aside(key.as_deref(), payload).and_then(|text| Json::parse(&text).ok());
                    let broken = || {
                        Error::Conflict(format!("a message of the topic `{topic}` for {} is damaged", row.id))
                    };
                    inbox.push((topic.clone(), payload.ok_or_else(broken)?));
                }
            }
        }
        Ok(inbox)
    }

    /// What a subject's executions have put in `loom.state`, by key.
    pub async fn keyed_by(&self, tenant: Option<&str>, name: &str) -> Result<Belongings> {
        let (prefix, mut found) = (format!("{}/", tenant.unwrap_or_default()), Vec::new());
        let own = format!("{KEYED}{} ", self.subject(tenant, name).await?[0].id);
        for (key, Keyed { value, .. }) in self.store().keys(&prefix).await? {
            let value = self.host.open_keyed(value.filter(|text| text.starts_with(&own))).await?;
            found.extend(value.and_then(|text| Some((key[prefix.len()..].into(), Json::parse(&text).ok()?))));
        }
        Ok(found)
    }

    /// Erases a subject, or goes as far towards that as its executions allow.
    pub async fn erase(&self, tenant: Option<&str>, name: &str, stop: Stop, by: By) -> Result<Erasure> {
        let subject = self.subject(tenant, name).await?.remove(0);
        if !self.host.is_destroyed(&subject.id).await? {
            check_unheld(&self.logs_of(&subject).await?)?;
        }
        self.store().put_subject(Subject { stage: Stage::Closing, ..subject.clone() }).await?;
        if stop != Stop::Wait && !self.host.is_destroyed(&subject.id).await? {
            for row in self.logs_of(&subject).await?.into_iter().filter(|row| !is_at_rest(row)) {
                match self
                    .cancel(
                        &row.id.chain().0,
                        "its subject is being erased".into(),
                        stop == Stop::Force,
                        by.clone(),
                    )
                    .await
                {
                    // It has just ended.
                    Ok(()) | Err(Error::Conflict(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        self.advance(subject, by).await
    }

    /// How far a subject's erasure has got. It goes on with one that has been asked for, and begins none.
    pub async fn erasure(&self, tenant: Option<&str>, name: &str, by: By) -> Result<Erasure> {
        let subject = self.subject(tenant, name).await?.remove(0);
        if subject.stage == Stage::Open && !self.host.is_destroyed(&subject.id).await? {
            let executions = self.logs_of(&subject).await?.len();
            return Ok(Erasure { asked: false, erased: false, executions, waiting_for: Vec::new() });
        }
        self.advance(subject, by).await
    }

    /// Goes on with every erasure that has been asked for, and says what is in the way of any.
    pub async fn finish_erasures(&self) -> Result<Vec<String>> {
        let mut obstacles = Vec::new();
        for subject in self.store().subjects(None).await? {
            obstacles.extend(match self.advance(subject, None).await {
                Ok(erasure) => {
                    erasure.waiting_for.first().map(|id| format!("an erasure waits for {id} to end"))
                }
                Err(fault @ Error::Store(_)) => return Err(fault),
                Err(error) => Some(format!("an erasure cannot go on: {error}")),
            });
        }
        Ok(obstacles)
    }

    async fn advance(&self, subject: Subject, by: By) -> Result<Erasure> {
        let mut rows = self.logs_of(&subject).await?;
        // Without its key, as in a backup from before an erasure, an execution can never end.
        while !self.host.is_destroyed(&subject.id).await? {
            let waiting_for: Vec<_> =
                rows.iter().filter(|row| !is_at_rest(row)).take(PAGE).map(|row| row.id.clone()).collect();
            if !waiting_for.is_empty() {
                return Ok(Erasure { asked: true, erased: false, executions: rows.len(), waiting_for });
            }
            // A list is not read at one instant, and may have missed a successor.
            if std::mem::replace(&mut rows, self.logs_of(&subject).await?) == rows {
                check_unheld(&rows)?;
                self.host.destroy(&subject.id).await?;
            }
        }
        while rows.iter().any(|row| !row.is_shredded) {
            for row in rows.iter().filter(|row| !row.is_shredded) {
                let (meta, body) = (Meta { by: by.clone(), ..Meta::default() }, Body::Shredded(Empty {}));
                let event =
                    Event { sequence: row.tip.next(), timestamp: self.now().max(row.updated_at), meta, body };
                self.store()
                    .shred(&row.id, self.host.scribe(row.link, None).write(&event, &mut Vec::new()))
                    .await?;
            }
            rows = self.logs_of(&subject).await?;
        }
        self.store().put_subject(Subject { stage: Stage::Erased, ..subject }).await?;
        Ok(Erasure { asked: true, erased: true, executions: rows.len(), waiting_for: Vec::new() })
    }

    async fn logs_of(&self, subject: &Subject) -> Result<Vec<Row>> {
        let (mut filter, mut rows) =
            (Filter { subjects: vec![subject.id.clone()], limit: PAGE, ..Filter::default() }, Vec::new());
        while let page = self.store().list(&filter).await?
            && let Some(last) = page.last()
        {
            filter.before = Some((last.started_at, last.id.clone()));
            rows.extend(page);
        }
        Ok(rows)
    }
}

fn check_unheld(rows: &[Row]) -> Result<()> {
    rows.iter().find(|row| row.hold.is_some()).map_or(Ok(()), |Row { id, .. }| {
        Err(Error::Conflict(format!(
            "the subject's execution {id} is under a legal hold; `loom hold --release` lifts it"
        )))
    })
}
