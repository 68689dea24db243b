//! Whose data an execution holds, handing it over, and erasing it.
//!
//! An erasure closes the subject, waits for its executions to end, destroys its key, and puts a
//! tombstone on each log. Each step can be repeated, and the first is the promise of the rest.

use std::sync::Arc;

use loom_engine::{
    By, Engine, Error, Result, commands,
    storage::{open_text, subject_tag},
};
use loom_journal::{Body, Event, ExecutionId, Json, Meta, payload::Empty};
use loom_store::{Filter, MailNo, Message, Row, Stage, Subject};

const PAGE: usize = 1000;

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
pub enum ErasureMode {
    /// It waits for them.
    Wait,
    /// It cancels them.
    Cancel,
    /// It cancels them with no cleanup.
    Force,
}

/// What a subject's execution has outside its log.
pub type Belongings = Vec<(String, Json)>;

/// Each life of a subject, the erased last.
async fn subject_lives(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Vec<Subject>> {
    let lives = engine.store().subjects(Some(&subject_tag(tenant, name))).await?;
    let unknown =
        || Error::NotFound("no execution has had that subject; check its spelling, and its tenant".into());
    Some(lives).filter(|lives| !lives.is_empty()).ok_or_else(unknown)
}

/// What a [`Filter`] finds a subject's executions by.
pub async fn subject_ids(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Vec<Arc<str>>> {
    Ok(subject_lives(engine, tenant, name).await?.into_iter().map(|subject| subject.id).collect())
}

/// The unread messages of the chain that `row` begins, by topic.
pub async fn inbox(engine: &Engine, row: &Row) -> Result<Belongings> {
    let mut inbox = Vec::new();
    for topic in engine.store().mail(&row.id, MailNo(0), MailNo(0)).await?.topics {
        let (key, mut after) = (engine.keys().key_of(row).await?, MailNo(0));
        while let page = engine.store().messages(&row.id, &topic, after).await?
            && let Some(last) = page.last()
        {
            after = last.no;
            for Message { payload, .. } in page {
                let payload = open_text(key.as_deref(), payload).and_then(|text| Json::parse(&text).ok());
                let broken =
                    || Error::Conflict(format!("a message of the topic `{topic}` for {} is damaged", row.id));
                inbox.push((topic.clone(), payload.ok_or_else(broken)?));
            }
        }
    }
    Ok(inbox)
}

/// Erases a subject, or goes as far towards that as its executions allow.
pub async fn erase(
    engine: &Engine,
    tenant: Option<&str>,
    name: &str,
    stop: ErasureMode,
    by: By,
) -> Result<Erasure> {
    let subject = subject_lives(engine, tenant, name).await?.remove(0);
    if !engine.keys().is_destroyed(&subject.id).await? {
        check_unheld(&logs_of(engine, &subject).await?)?;
    }
    engine.store().put_subject(Subject { stage: Stage::Closing, ..subject.clone() }).await?;
    if stop != ErasureMode::Wait && !engine.keys().is_destroyed(&subject.id).await? {
        for row in logs_of(engine, &subject).await?.into_iter().filter(|row| !row.has_ended()) {
            match commands::cancel(
                engine,
                &row.id.chain().0,
                "its subject is being erased".into(),
                stop == ErasureMode::Force,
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
    advance(engine, subject, by).await
}

/// How far a subject's erasure has got. It goes on with one that has been asked for, and begins none.
pub async fn erasure(engine: &Engine, tenant: Option<&str>, name: &str, by: By) -> Result<Erasure> {
    let subject = subject_lives(engine, tenant, name).await?.remove(0);
    if subject.stage == Stage::Open && !engine.keys().is_destroyed(&subject.id).await? {
        let executions = logs_of(engine, &subject).await?.len();
        return Ok(Erasure { asked: false, erased: false, executions, waiting_for: Vec::new() });
    }
    advance(engine, subject, by).await
}

/// Erases every subject whose key is missing, and returns how many there were.
pub async fn abandon_keys(engine: &Engine) -> Result<u64> {
    let subjects = engine.store().keyless_subjects().await?;
    for subject in &subjects {
        engine.store().put_subject(Subject { stage: Stage::Closing, ..subject.clone() }).await?;
        engine.keys().abandon(&subject.id).await?;
    }
    finish_erasures(engine).await?;
    Ok(subjects.len() as u64)
}

/// Goes on with every erasure that has been asked for, and says what is in the way of any.
pub async fn finish_erasures(engine: &Engine) -> Result<Vec<String>> {
    let mut obstacles = Vec::new();
    for subject in engine.store().subjects(None).await? {
        obstacles.extend(match advance(engine, subject, None).await {
            Ok(erasure) => erasure.waiting_for.first().map(|id| format!("an erasure waits for {id} to end")),
            Err(fault @ Error::Store(_)) => return Err(fault),
            Err(error) => Some(format!("an erasure cannot go on: {error}")),
        });
    }
    Ok(obstacles)
}

async fn advance(engine: &Engine, subject: Subject, by: By) -> Result<Erasure> {
    let mut rows = logs_of(engine, &subject).await?;
    // Without its key, as in a backup from before an erasure, an execution can never end.
    while !engine.keys().is_destroyed(&subject.id).await? {
        let waiting_for: Vec<_> =
            rows.iter().filter(|row| !row.has_ended()).take(PAGE).map(|row| row.id.clone()).collect();
        if !waiting_for.is_empty() {
            return Ok(Erasure { asked: true, erased: false, executions: rows.len(), waiting_for });
        }
        // A list is not read at one instant, and may have missed a successor.
        if std::mem::replace(&mut rows, logs_of(engine, &subject).await?) == rows {
            check_unheld(&rows)?;
            engine.keys().destroy(&subject.id).await?;
        }
    }
    while rows.iter().any(|row| !row.is_shredded) {
        for row in rows.iter().filter(|row| !row.is_shredded) {
            let (meta, body) = (Meta { by: by.clone(), ..Meta::default() }, Body::Shredded(Empty {}));
            let event =
                Event { sequence: row.tip.next(), timestamp: engine.now().max(row.updated_at), meta, body };
            engine
                .store()
                .shred(&row.id, engine.keys().encoder(row.link, None).write(&event, &mut Vec::new()))
                .await?;
        }
        rows = logs_of(engine, &subject).await?;
    }
    engine.store().put_subject(Subject { stage: Stage::Erased, ..subject }).await?;
    Ok(Erasure { asked: true, erased: true, executions: rows.len(), waiting_for: Vec::new() })
}

async fn logs_of(engine: &Engine, subject: &Subject) -> Result<Vec<Row>> {
    let (mut filter, mut rows) =
        (Filter { subjects: vec![subject.id.clone()], limit: PAGE, ..Filter::default() }, Vec::new());
    while let page = engine.store().list(&filter).await?
        && let Some(last) = page.last()
    {
        filter.before = Some((last.started_at, last.id.clone()));
        rows.extend(page);
    }
    Ok(rows)
}

fn check_unheld(rows: &[Row]) -> Result<()> {
    rows.iter().find(|row| row.hold.is_some()).map_or(Ok(()), |Row { id, .. }| {
        Err(Error::Conflict(format!(
            "the subject's execution {id} is under a legal hold; `loom hold --release` lifts it"
        )))
    })
}
