//! Adds mail to a chain's mailbox, reads it, and removes it.

use loom_journal::ExecutionId;

use super::{
    db::{Db, page_query},
    locks::Lock,
    requests,
    rows::{self, ChainHead, chain_head},
    subjects,
    values::{Cells, params},
};
use crate::traits::{
    Fault, MailKind, MailNo, MailOutcome, MailboxSnapshot, Message, NewMail, Notice, REQUEST_TOPIC, Result,
};

/// Who sends a piece of mail.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sender {
    /// An execution sends the mail as part of a commit.
    Execution,
    /// Anyone else sends the mail.
    External,
}

/// Returns the lock that an external sender needs.
pub(crate) fn lock_for(mail: &NewMail) -> Lock {
    match mail.kind {
        // This mail must not race with the closing of the chain's subject, and the sender does not know
        // which subject that is.
        MailKind::NoticeEvenIfEnded => Lock::Everything,
        _ => Lock::family(&mail.to),
    }
}

/// Adds mail to its chain's mailbox if the chain accepts it, and makes the chain's head due.
pub(crate) fn send(db: &dyn Db, mail: &NewMail, sender: Sender) -> Result<MailOutcome> {
    let Some(head) = chain_head(db, &mail.to)? else { return Ok(MailOutcome::Missing) };
    match admit(db, mail, sender, &head)? {
        Admission::Admitted => {}
        Admission::Duplicate => return Ok(MailOutcome::Duplicate(head.id)),
        Admission::ChainEnded => return Ok(MailOutcome::Ended(head.status)),
        Admission::QuestionClosed => return Ok(MailOutcome::Closed),
    }
    let number = head.mail.0 + 1;
    let (topic, message_id) = match &mail.kind {
        MailKind::Message { id, topic } => (Some(&**topic), Some(&**id)),
        MailKind::Request(_) => (Some(REQUEST_TOPIC), Some("")),
        _ => (None, None),
    };
    db.run(
        "INSERT INTO mail VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![head.chain, number, topic, message_id, mail.at, mail.body],
    )?;
    db.run("UPDATE executions SET mail = ?2, wake_at = 0 WHERE key = ?1", params![head.key, number])?;
    Ok(MailOutcome::Accepted(head.id))
}

/// Whether a chain accepts a piece of mail.
enum Admission {
    Admitted,
    Duplicate,
    ChainEnded,
    QuestionClosed,
}

/// Decides whether the chain accepts `mail`. If the chain does, this also makes the writes that are
/// particular to the kind of mail.
fn admit(db: &dyn Db, mail: &NewMail, sender: Sender, head: &ChainHead) -> Result<Admission> {
    if head.is_imported {
        return Ok(Admission::ChainEnded);
    }
    let has_ended = head.status.is_terminal();
    match &mail.kind {
        MailKind::Message { id, .. } => {
            if db.exists("SELECT 1 FROM message_ids WHERE chain = ?1 AND id = ?2", params![head.chain, id])? {
                return Ok(Admission::Duplicate);
            }
            if has_ended {
                return Ok(Admission::ChainEnded);
            }
            db.run("INSERT INTO message_ids VALUES (?1, ?2)", params![head.chain, id])?;
        }
        MailKind::Reply { id, frame, digest, once } => {
            let sql = "SELECT reply FROM questions
                WHERE execution = ?1 AND frame = ?2 AND (deadline IS NULL OR deadline > ?3) AND digest = ?4";
            let question = db.first(sql, params![head.key, frame, mail.at, digest.to_string()], |row| {
                row.get::<Option<String>>(0)
            })?;
            let earlier_reply = match question {
                Some(reply) if head.id == mail.to => reply,
                _ => return Ok(Admission::QuestionClosed),
            };
            match earlier_reply {
                Some(earlier) if earlier == *id => return Ok(Admission::Duplicate),
                Some(_) => return Ok(Admission::QuestionClosed),
                None => {}
            }
            if let Some(once) = once {
                let sql = "INSERT INTO answer_ids VALUES (?1, ?2) ON CONFLICT DO NOTHING";
                if db.run_and_count(sql, params![once.to_string(), head.key])? == 0 {
                    return Ok(Admission::QuestionClosed);
                }
            }
            let sql = "UPDATE questions SET reply = ?3 WHERE execution = ?1 AND frame = ?2";
            db.run(sql, params![head.key, frame, id])?;
        }
        MailKind::Notice | MailKind::FinalNotice | MailKind::Request(_) if has_ended => {
            return Ok(Admission::ChainEnded);
        }
        MailKind::Request(Some(posting)) => {
            if !requests::post(db, head.chain, *posting, mail.at)? {
                return Ok(Admission::Duplicate);
            }
        }
        MailKind::Notice | MailKind::Request(None) => {}
        MailKind::FinalNotice => {
            db.run("UPDATE executions SET label = NULL WHERE key = ?1", params![head.key])?
        }
        MailKind::NoticeEvenIfEnded => {
            if has_ended && sender == Sender::External && !subjects::is_open(db, head.subject.as_deref())? {
                return Ok(Admission::ChainEnded);
            }
        }
    }
    Ok(Admission::Admitted)
}

pub(super) fn consume(db: &dyn Db, chain: i64, number: MailNo) -> Result<()> {
    db.run("DELETE FROM mail WHERE chain = ?1 AND no = ?2", params![chain, number])
}

pub(crate) fn snapshot(
    db: &dyn Db,
    id: &ExecutionId,
    notices: MailNo,
    messages: MailNo,
) -> Result<MailboxSnapshot> {
    let Some(head) = chain_head(db, id)? else {
        // If the row exists, an empty snapshot would be wrong: the owner would never see the mail, and the
        // execution would stay due for ever.
        return match rows::find(db, id)? {
            Some(_) => Err(Fault::permanent("a row's `chain` or `head` is damaged")),
            None => Ok(MailboxSnapshot::default()),
        };
    };
    let read_notice = |row: &dyn Cells| {
        Ok(Notice { no: row.get(0)?, at: row.get(1)?, body: row.text_or_empty(2)?.unwrap_or_default() })
    };
    let notices_sql = "SELECT no, at, body FROM mail INDEXED BY mail_by_topic
        WHERE chain = ?1 AND topic IS NULL AND no > ?2 ORDER BY no";
    // The concatenation stops the planner from using the topic index, where it would read the whole backlog.
    let topics_sql =
        "SELECT DISTINCT topic || '' FROM mail WHERE chain = ?1 AND no > ?2 AND topic || '' IS NOT NULL";
    Ok(MailboxSnapshot {
        latest: head.mail,
        notices: db.all(notices_sql, params![head.chain, notices], read_notice)?,
        topics: db.all(topics_sql, params![head.chain, messages], |row| row.get(0))?,
    })
}

pub(crate) fn messages(db: &dyn Db, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
    let rows = "FROM mail INDEXED BY mail_by_topic
        WHERE chain = (SELECT chain FROM executions WHERE id = ?1) AND topic = ?2 AND no > ?3";
    let sql = page_query("no, at, id, body", rows, "no", "body", "32");
    let read_message = |row: &dyn Cells| {
        Ok(Message { no: row.get(0)?, at: row.get(1)?, id: row.get(2)?, payload: row.get(3)? })
    };
    db.page(&sql, params![id, topic, after], read_message, |message| message.payload.len())
}
