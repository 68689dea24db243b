//! The open questions: gates that wait for an answer, and steps in doubt that wait for a verdict.

use loom_journal::{Digest, ExecutionId, FrameNo};

use super::{
    db::Db,
    rows::KEY_BY_ID,
    values::{Cells, params},
};
use crate::traits::{Question, QuestionKind, Result};

/// The columns that make a [`Question`].
const QUESTION: &str =
    "frame, kind, questions.id, name, deadline, schema, digest, alias, questions.step, questions.code";
/// The index of the first column that a query selects after [`QUESTION`].
const AFTER_QUESTION: usize = 10;

/// Opens a question. It replaces any earlier question of the same frame.
pub(super) fn open(db: &dyn Db, execution: i64, question: &Question) -> Result<()> {
    let Question { frame, kind, id, name, deadline, schema, digest, correlation_key, cause } = question;
    delete(db, execution, *frame)?;
    let sql = "INSERT INTO questions
        SELECT key, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, NULL, started_at FROM executions WHERE key = ?1";
    let (step, code) = cause.clone().unzip();
    let kind = *kind as u8;
    let digest = digest.to_string();
    db.run(
        sql,
        params![execution, frame, kind, id, name, deadline, schema, digest, correlation_key, step, code],
    )
}

pub(super) fn delete(db: &dyn Db, execution: i64, frame: FrameNo) -> Result<()> {
    db.run("DELETE FROM questions WHERE execution = ?1 AND frame = ?2", params![execution, frame])
}

pub(crate) fn find(
    db: &dyn Db,
    id: &ExecutionId,
    kind: QuestionKind,
    name: &str,
) -> Result<Option<Question>> {
    let sql = format!(
        "SELECT {QUESTION} FROM questions WHERE execution = ({KEY_BY_ID}) AND kind = ?2
         AND ?3 IN (id, name) AND reply IS NULL ORDER BY id <> ?3, frame LIMIT 1"
    );
    db.first(&sql, params![id, kind as u8, name], read_question)
}

pub(crate) fn correlated(
    db: &dyn Db,
    tenant: &str,
    key: &str,
    limit: usize,
) -> Result<Vec<(ExecutionId, Question)>> {
    let sql = format!(
        "SELECT {QUESTION}, executions.id FROM questions CROSS JOIN executions
         WHERE key = execution AND alias = ?1 AND tenant = ?2 AND reply IS NULL LIMIT ?3"
    );
    db.all(&sql, params![key, tenant, limit], |row| Ok((row.get(AFTER_QUESTION)?, read_question(row)?)))
}

pub(crate) fn answered(db: &dyn Db, once: Digest) -> Result<Option<ExecutionId>> {
    let sql = "SELECT id FROM executions WHERE key = (SELECT execution FROM answer_ids WHERE once = ?1)";
    db.first(sql, params![once.to_string()], |row| row.get(0))
}

fn read_question(row: &dyn Cells) -> Result<Question> {
    Ok(Question {
        frame: row.get(0)?,
        kind: if row.get::<i64>(1)? == QuestionKind::Answer as i64 {
            QuestionKind::Answer
        } else {
            QuestionKind::Verdict
        },
        id: row.get(2)?,
        name: row.get(3)?,
        deadline: row.get(4)?,
        schema: row.get(5)?,
        digest: Digest(u128::from_str_radix(&row.get::<String>(6)?, 16).unwrap_or_default()),
        correlation_key: row.get(7)?,
        cause: row.get::<Option<_>>(8)?.zip(row.get(9)?),
    })
}
