//! The schedules that are made at run time.

use loom_journal::Millis;

use super::{
    db::{Db, prefix_end},
    rows::read_wrapped_key,
    subjects,
    values::{Bind, Cells, params},
};
use crate::traits::{Result, ScheduleFilter, ScheduleRow};

const SELECT: &str =
    "SELECT name, revision, flow, due_at, subject, family_key, cursor, body, refused = 1 FROM schedules";

fn read(row: &dyn Cells) -> Result<ScheduleRow> {
    Ok(ScheduleRow {
        name: row.get(0)?,
        revision: row.get(1)?,
        flow: row.get(2)?,
        due_at: row.get(3)?,
        wrapped_key: read_wrapped_key(row, 4)?,
        cursor: row.text_or_empty(6)?.unwrap_or_default(),
        body: row.text_or_empty(7)?.unwrap_or_default(),
        is_refused: row.get(8)?,
    })
}

pub(crate) fn find(db: &dyn Db, name: &str) -> Result<Option<ScheduleRow>> {
    db.first(&format!("{SELECT} WHERE name = ?1"), params![name], read)
}

pub(crate) fn list(db: &dyn Db, filter: &ScheduleFilter) -> Result<Vec<ScheduleRow>> {
    let end = prefix_end(&filter.prefix);
    // One lower bound lets the index go straight to the page.
    let (comparison, start) =
        if filter.after >= filter.prefix { (">", &filter.after) } else { (">=", &filter.prefix) };
    let mut conditions = format!("name {comparison} ? AND name < ?");
    let mut values = vec![start.bind(), end.bind()];
    if let Some(subject) = &filter.subject {
        conditions += " AND subject = ?";
        values.push(subject.bind());
    }
    if filter.is_refused {
        conditions += " AND refused = 1";
    }
    if !filter.flows.is_empty() {
        conditions += &format!(" AND flow IN ({})", vec!["?"; filter.flows.len()].join(","));
        values.extend(filter.flows.iter().map(Bind::bind));
    }
    values.push(filter.limit.bind());
    db.all_undamaged(&format!("{SELECT} WHERE {conditions} ORDER BY name LIMIT ?"), &values, read)
}

pub(crate) fn due(db: &dyn Db, now: Millis, limit: usize) -> Result<Vec<ScheduleRow>> {
    let sql = format!("{SELECT} INDEXED BY schedules_due WHERE due_at <= ?1 ORDER BY due_at LIMIT ?2");
    db.all_undamaged(&sql, params![now, limit], read)
}

pub(crate) fn swap(db: &dyn Db, old: Option<&str>, new: &ScheduleRow) -> Result<bool> {
    let sql = "SELECT revision FROM schedules WHERE name = ?1";
    let stored: Option<String> = db.first(sql, params![new.name], |row| row.get(0))?;
    if stored.as_deref() != old {
        return Ok(stored.as_ref() == Some(&new.revision));
    }
    let subject = new.wrapped_key.as_ref().map(|wrapped| &*wrapped.subject);
    if !subjects::is_open(db, subject)? {
        return Ok(false);
    }
    let key = new.wrapped_key.as_ref().map(|wrapped| &wrapped.key);
    let sql = "INSERT INTO schedules VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (name) DO UPDATE
        SET revision = ?2, flow = ?3, due_at = ?4, subject = ?5, family_key = ?6, cursor = ?7, body = ?8, refused = ?9";
    db.run(
        sql,
        params![
            new.name,
            new.revision,
            new.flow,
            new.due_at,
            subject,
            key,
            new.cursor,
            new.body,
            new.is_refused
        ],
    )?;
    Ok(true)
}

pub(crate) fn delete(db: &dyn Db, name: &str) -> Result<()> {
    db.run("DELETE FROM schedules WHERE name = ?1", params![name])
}
