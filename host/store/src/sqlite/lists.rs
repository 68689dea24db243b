//! Lists and counts. A list walks the index of one of its filters, and checks the others row by row.

use std::cmp::Reverse;

use loom_journal::{Millis, Status};
use rusqlite::{Connection, params_from_iter, types::Value};

use super::reads::{ROW, all, one, row};
use crate::*;

pub(super) fn list(db: &Connection, filter: &Filter) -> Result<Vec<Row>> {
    let text = |text: Option<&str>| Vec::from_iter(text.map(|it| Value::Text(it.into())));
    let (common, rare) = (Some(Status::Completed), |status: &Status| *status != Status::Completed);
    // The likeliest to be selective comes first, and its index is the one that is walked.
    let mut columns = vec![
        ("code", text(filter.code.as_deref())),
        ("step", text(filter.step.as_deref())),
        ("subject", filter.subjects.iter().map(|id| Value::Text(id.to_string())).collect()),
        ("forked_from", filter.forked_from.iter().map(|id| Value::Text(id.to_string())).collect()),
        ("reason", text(filter.reason.map(|it| it.name()))),
        ("status", text(filter.status.filter(rare).map(Status::name))),
        ("tenant", text(filter.tenant.as_deref())),
        ("module", text(filter.module.as_ref().map(|it| &*it.0))),
        ("flow", filter.flows.iter().cloned().map(Value::Text).collect()),
        ("status", text(filter.status.filter(|_| filter.status == common).map(Status::name))),
    ];
    columns.retain(|(_, values)| !values.is_empty());

    let mut before = (filter.until.unwrap_or(Millis::MAX).min(1 << 62) as i64, 0);
    if let Some((time, id)) = &filter.before {
        let (sql, time) =
            ("SELECT key FROM executions WHERE id = ?1 AND started_at = ?2", *time.min(&(1 << 62)));
        let key = one(db, sql, rusqlite::params![id.0, time], |row| row.get(0))?;
        before = before.min((time as i64, key.unwrap_or(i64::MAX)));
    }

    // Each walk is a source of rows, the columns that it is ordered by, what it looks for, and how
    // many of the filters it has seen to.
    let (own, asked) = (["executions.started_at", "key"], ["asked.started_at", "execution"]);
    let questions = |index: &str, condition: &str| {
        format!(
            "(SELECT execution, started_at FROM questions INDEXED BY questions_by_{index} WHERE {condition}) asked
             CROSS JOIN executions ON key = execution WHERE true"
        )
    };
    let mut walks: Vec<(String, _, Vec<Value>, usize)> = match (&filter.waiting_on, columns.first()) {
        (Some(on), _) => vec![
            ("executions INDEXED BY by_waiting_on WHERE waiting_on = ?".into(), own, text(Some(on)), 0),
            (questions("name", "name = ?"), asked, text(Some(on)), 0),
        ],
        _ if filter.is_held => {
            vec![("executions INDEXED BY by_legal_hold WHERE true".into(), own, Vec::new(), 0)]
        }
        (None, Some((name, values))) => {
            let from = format!("executions INDEXED BY by_{name} WHERE {name} = ?");
            values.iter().map(|value| (from.clone(), own, vec![value.clone()], 0)).collect()
        }
        (None, None) => vec![("executions INDEXED BY by_age WHERE true".into(), own, Vec::new(), 0)],
    };
    // A row names only the first of the steps that hold it up.
    let cause = &columns[..usize::from(filter.code.is_some()) + usize::from(filter.step.is_some())];
    if let (Some((index, _)), None) = (cause.first(), &filter.waiting_on) {
        let condition = Vec::from_iter(cause.iter().map(|(name, _)| format!("{name} = ?"))).join(" AND ");
        let sought = cause.iter().flat_map(|(_, values)| values.clone()).collect();
        walks.push((questions(index, &condition), asked, sought, cause.len()));
    }
    let mut found = Vec::new();
    for (from, [time, key], sought, done) in walks {
        let condition =
            |(name, values): &(_, Vec<_>)| format!(" AND {name} IN ({})", vec!["?"; values.len()].join(","));
        let mut conditions: String = columns[done..].iter().map(condition).collect();
        // Spelt out for the planner, as that index is partial.
        conditions.extend(filter.tenant.as_ref().map(|_| " AND tenant <> ''"));
        conditions.extend(filter.is_held.then_some(" AND legal_hold IS NOT NULL"));
        let sql = format!(
            "SELECT {}, key FROM {from} AND {time} >= ? AND ({time}, {key}) < (?, ?){conditions}
             GROUP BY {time}, {key} ORDER BY {time} DESC, {key} DESC LIMIT {}",
            ROW.replace("started_at", time),
            filter.limit
        );
        let range = [filter.since.unwrap_or(0).min(1 << 62) as i64, before.0, before.1].map(Value::from);
        let params =
            sought.into_iter().chain(range).chain(columns[done..].iter().flat_map(|it| it.1.clone()));
        found.extend(all(db, &sql, params_from_iter(params), |it| Ok((it.get::<_, i64>("key")?, row(it)?)))?);
    }
    found.sort_by_key(|(key, row)| Reverse((row.started_at, *key)));
    found.dedup_by_key(|(key, _)| *key);
    Ok(found.into_iter().take(filter.limit).map(|(_, row)| row).collect())
}

pub(super) fn census(db: &Connection, failed_since: Millis) -> Result<Vec<Group>> {
    // With `min`, SQLite takes the other columns from the row that has it.
    let sql = format!(
        "SELECT {ROW}, count(*) AS count, min(updated_at) FROM executions INDEXED BY by_status
         WHERE status = ?1 AND started_at >= ?2 AND NOT imported
         GROUP BY flow, reason, code, step, iif(reason = 'blocked', waiting_on, NULL)"
    );
    let mut groups = Vec::new();
    for (status, since) in
        [(Status::Pending, 0), (Status::Running, 0), (Status::Suspended, 0), (Status::Failed, failed_since)]
    {
        let params = rusqlite::params![status.name(), since.min(1 << 62)];
        groups.extend(all(db, &sql, params, |it| Ok(Group { oldest: row(it)?, count: it.get("count")? }))?);
    }
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use loom_journal::{Fingerprint, payload::Reason};

    use super::*;

    #[test]
    fn among_100_000_executions_no_page_and_no_sweep_reads_them_all() {
        let mut db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("schema.sql")).unwrap();
        // The oldest ten are special in every way, so that a scan would reach them last.
        let seed = "WITH RECURSIVE n(key) AS (SELECT 1 UNION ALL SELECT key + 1 FROM n WHERE key < 100000)
            INSERT INTO executions SELECT key, 'e' || key, iif(key <= 10, 'x', ''), iif(key <= 10, 'x', 'f'),
                iif(key <= 10, 'x', 'm'), key, NULL, iif(key <= 10, 'failed', 'suspended'), iif(key <= 10, 'x', 'g'),
                iif(key <= 10, 'in-doubt', 'gate'), iif(key <= 10, 'x', NULL), iif(key <= 10, 'x', NULL),
                1e9 + key, NULL, 0, key, key, NULL, 1, 0, 0, 'e' || key, 0, NULL, NULL, NULL, 0, NULL,
                zeroblob(32), NULL, NULL, 0 FROM n;
            INSERT INTO questions SELECT key, 0, 0, 'q', iif(key <= 10, 'y', 'g'), NULL, NULL, '', NULL, NULL, NULL, NULL, key
                FROM executions";
        db.execute_batch(seed).unwrap();
        let thousands = Arc::new(AtomicUsize::new(0));
        let counter = thousands.clone();
        db.progress_handler(1000, Some(move || counter.fetch_add(1, Relaxed) == usize::MAX)).unwrap();

        let (page, x) = (Filter { limit: 10, ..Filter::default() }, || Some("x".to_owned()));
        for (filter, first) in [
            (page.clone(), "e100000"),
            (Filter { before: Some((50, "e50".into())), ..page.clone() }, "e49"),
            (Filter { before: Some((50, "gone".into())), ..page.clone() }, "e50"),
            (Filter { until: Some(11), ..page.clone() }, "e10"),
            (Filter { status: Some(Status::Failed), ..page.clone() }, "e10"),
            (Filter { flows: vec!["x".into(), "z".into()], ..page.clone() }, "e10"),
            (Filter { flows: vec!["x".into(), "f".into()], until: Some(16), ..page.clone() }, "e15"),
            (Filter { tenant: x(), ..page.clone() }, "e10"),
            (Filter { module: Some(Fingerprint("x".into())), ..page.clone() }, "e10"),
            (Filter { reason: Some(Reason::InDoubt), ..page.clone() }, "e10"),
            (Filter { code: x(), ..page.clone() }, "e10"),
            (Filter { step: x(), since: Some(1), ..page.clone() }, "e10"),
            (Filter { waiting_on: x(), ..page.clone() }, "e10"),
            (Filter { waiting_on: Some("y".into()), ..page.clone() }, "e10"),
            (
                Filter { waiting_on: Some("g".into()), before: Some((500, "e500".into())), ..page.clone() },
                "e499",
            ),
        ] {
            let rows = list(&db, &filter).unwrap();
            assert_eq!((rows.len(), &*rows[0].id.0), (10, first), "{filter:?}");
            assert!(thousands.swap(0, Relaxed) < 5, "{filter:?}");
        }
        let due =
            super::super::sweeps::due(&db, &[], NodeId(1), None, 1_000_000_012, &Room::each(5)).unwrap();
        assert_eq!(due.claimable.len(), 5 + 2);
        let root = Some(&"e99999".into());
        let due =
            super::super::sweeps::due(&db, &[], NodeId(1), root, 2_000_000_000, &Room::each(5)).unwrap();
        assert_eq!((due.claimable.len(), due.earliest), (1, Some(1_000_099_999)));
        assert!(thousands.load(Relaxed) < 5);
    }
}
