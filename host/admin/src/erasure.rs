//! Erasing a subject's data.
//!
//! An erasure has four steps. It closes the subject, waits for the subject's executions to end, destroys the
//! subject's key, and appends a tombstone to each log. Every step can be repeated. The first step is recorded in
//! the store, so after a crash any process can finish the other steps.

use loom_engine::{By, Engine, Error, Result, commands};
use loom_journal::{Body, Event, ExecutionId, Meta, payload::Empty};
use loom_store::{Row, Subject, SubjectStage};

use crate::{
    holds::check_subject_not_held,
    subjects::{current_subject, executions_of},
};

/// The most ids that [`Erasure::waiting_for`] lists.
const MAX_WAITING_FOR: usize = 1000;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// The progress of a subject's erasure.
    Erasure {
        /// True if an erasure has been requested since the subject last started an execution.
        asked: bool,
        /// True if the subject's key is destroyed and each of its logs has a tombstone.
        erased: bool,
        /// How many executions the subject has.
        executions: usize,
        /// The executions that must end before the erasure can finish. At most 1,000 are listed.
        waiting_for: Vec<ExecutionId>
    }
}

/// What an erasure does about executions that have not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErasureMode {
    /// The erasure waits for them to end.
    Wait,
    /// The erasure cancels them.
    Cancel,
    /// The erasure cancels them, and skips their cleanup.
    Force,
}

/// Begins to erase a subject. The erasure finishes at once unless some of the subject's executions have not ended.
pub async fn erase(
    engine: &Engine,
    tenant: Option<&str>,
    name: &str,
    mode: ErasureMode,
    by: By,
) -> Result<Erasure> {
    let subject = current_subject(engine, tenant, name).await?;
    if !engine.keys().is_destroyed(&subject.id).await? {
        check_subject_not_held(&executions_of(engine, &subject).await?)?;
    }
    close(engine, &subject).await?;
    if mode != ErasureMode::Wait && !engine.keys().is_destroyed(&subject.id).await? {
        cancel_executions(engine, &subject, mode == ErasureMode::Force, &by).await?;
    }
    continue_erasure(engine, subject, by).await
}

/// Reports the progress of a subject's erasure. This continues an erasure that has been requested, but never
/// begins one.
pub async fn erasure(engine: &Engine, tenant: Option<&str>, name: &str, by: By) -> Result<Erasure> {
    let subject = current_subject(engine, tenant, name).await?;
    if subject.stage == SubjectStage::Open && !engine.keys().is_destroyed(&subject.id).await? {
        let executions = executions_of(engine, &subject).await?.len();
        return Ok(Erasure { asked: false, erased: false, executions, waiting_for: Vec::new() });
    }
    continue_erasure(engine, subject, by).await
}

/// Erases every subject whose key is missing, and returns how many there were.
pub async fn abandon_keys(engine: &Engine) -> Result<u64> {
    let subjects = engine.store().keyless_subjects().await?;
    for subject in &subjects {
        close(engine, subject).await?;
        engine.keys().abandon(&subject.id).await?;
    }
    finish_erasures(engine).await?;
    Ok(subjects.len() as u64)
}

/// Continues every erasure that has been requested. For each erasure that cannot finish, returns a sentence that
/// says why.
pub async fn finish_erasures(engine: &Engine) -> Result<Vec<String>> {
    let mut obstacles = Vec::new();
    for subject in engine.store().subjects(None).await? {
        match continue_erasure(engine, subject, None).await {
            Ok(erasure) => {
                if let Some(id) = erasure.waiting_for.first() {
                    obstacles.push(format!("an erasure waits for {id} to end"));
                }
            }
            Err(fault @ Error::Store(_)) => return Err(fault),
            Err(error) => obstacles.push(format!("an erasure cannot continue: {error}")),
        }
    }
    Ok(obstacles)
}

/// Records that `subject` is being erased. After that, no execution can start under it.
async fn close(engine: &Engine, subject: &Subject) -> Result<()> {
    Ok(engine.store().put_subject(Subject { stage: SubjectStage::Closing, ..subject.clone() }).await?)
}

async fn cancel_executions(engine: &Engine, subject: &Subject, force: bool, by: &By) -> Result<()> {
    for row in executions_of(engine, subject).await? {
        if row.has_ended() {
            continue;
        }
        let reason = "its subject is being erased".into();
        match commands::cancel(engine, &row.id.chain().0, reason, force, by.clone()).await {
            // A conflict means that the execution has just ended.
            Ok(()) | Err(Error::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Carries out the remaining steps of an erasure, or reports the executions that must end first.
async fn continue_erasure(engine: &Engine, subject: Subject, by: By) -> Result<Erasure> {
    let mut rows = executions_of(engine, &subject).await?;
    // The key may be destroyed already, as when the logs were restored from a backup made before the erasure.
    // An execution can never end without its key, so in that case the erasure does not wait.
    while !engine.keys().is_destroyed(&subject.id).await? {
        let unfinished = rows.iter().filter(|row| !row.has_ended());
        let waiting_for: Vec<_> = unfinished.take(MAX_WAITING_FOR).map(|row| row.id.clone()).collect();
        if !waiting_for.is_empty() {
            return Ok(Erasure { asked: true, erased: false, executions: rows.len(), waiting_for });
        }
        // One listing may miss a successor that starts meanwhile, so two listings must agree.
        let relisted = executions_of(engine, &subject).await?;
        if relisted == rows {
            check_subject_not_held(&relisted)?;
            engine.keys().destroy(&subject.id).await?;
        }
        rows = relisted;
    }
    while rows.iter().any(|row| !row.is_shredded) {
        for row in &rows {
            if !row.is_shredded {
                append_tombstone(engine, row, by.clone()).await?;
            }
        }
        rows = executions_of(engine, &subject).await?;
    }
    engine.store().put_subject(Subject { stage: SubjectStage::Erased, ..subject }).await?;
    Ok(Erasure { asked: true, erased: true, executions: rows.len(), waiting_for: Vec::new() })
}

/// The store ignores the tombstone if the log has grown since `row` was read, so the caller must check afterwards.
async fn append_tombstone(engine: &Engine, row: &Row, by: By) -> Result<()> {
    let event = Event {
        sequence: row.tip.next(),
        timestamp: engine.now().max(row.updated_at),
        meta: Meta::default().authored(by),
        body: Body::Shredded(Empty {}),
    };
    let tombstone = engine.keys().encoder(row.tip_hash, None).encode_next(&event, &mut Vec::new());
    engine.store().shred(&row.id, tombstone).await?;
    Ok(())
}
