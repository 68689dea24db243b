//! Lists and counts. A list walks the index of one of its filters, and checks the others row by row.

use std::cmp::Reverse;

use loom_journal::{ExecutionId, Millis, Status};

use super::{
    Bind, Db, params,
    rows::{AFTER_ROW, ROW, listed_row, salvage},
};
use crate::*;

pub(super) fn list(db: &dyn Db, filter: &Filter) -> Result<Vec<Row>> {
    let one = Vec::<&str>::from_iter::<Option<_>>;
    let (common, rare) = (Some(Status::Completed), |status: &Status| *status != Status::Completed);
    // The likeliest to be selective comes first, and its index is the one that is walked.
    let mut columns = vec![
        ("code", one(filter.code.as_deref())),
        ("step", one(filter.step.as_deref())),
        ("subject", filter.subjects.iter().map(|id| &**id).collect()),
        ("forked_from", filter.forked_from.iter().map(|id| &*id.0).collect()),
        ("reason", one(filter.reason.map(|it| it.name()))),
        ("status", one(filter.status.filter(rare).map(Status::name))),
        ("tenant", one(filter.tenant.as_deref())),
        ("module", one(filter.module.as_ref().map(|it| &*it.0))),
        ("flow", filter.flows.iter().map(String::as_str).collect()),
        ("status", one(filter.status.filter(|_| filter.status == common).map(Status::name))),
    ];
    columns.retain(|(_, values)| !values.is_empty());

    let mut before = (filter.until.unwrap_or(Millis::MAX), 0);
    if let Some((time, id)) = &filter.before {
        before = before.min((*time, key_of_listed(db, *time, id)?.unwrap_or(i64::MAX)));
    }

    // Each walk is a source of rows, the columns that it is ordered by, what it looks for, and how
    // many of the filters it has seen to.
    let (own, asked) = (["executions.started_at", "key"], ["asked.started_at", "execution"]);
    let questions = |index: &str, condition: &str| {
        format!(
            "(SELECT execution, started_at FROM questions INDEXED BY questions_by_{index} WHERE {condition}) AS asked
             CROSS JOIN executions WHERE key = execution"
        )
    };
    let mut walks: Vec<(String, _, Vec<&str>, usize)> = match (&filter.waiting_on, columns.first()) {
        (Some(on), _) => vec![
            ("executions INDEXED BY by_waiting_on WHERE waiting_on = ?".into(), own, vec![on], 0),
            (questions("name", "name = ?"), asked, vec![on], 0),
        ],
        _ if filter.is_held => {
            vec![("executions INDEXED BY by_legal_hold WHERE true".into(), own, Vec::new(), 0)]
        }
        (None, Some((name, values))) => {
            let from = format!("executions INDEXED BY by_{name} WHERE {name} = ?");
            values.iter().map(|value| (from.clone(), own, vec![*value], 0)).collect()
        }
        (None, None) => vec![("executions INDEXED BY by_age WHERE true".into(), own, Vec::new(), 0)],
    };
    // A row names only the first of the steps that hold it up.
    let cause = &columns[..usize::from(filter.code.is_some()) + usize::from(filter.step.is_some())];
    if let (Some((index, _)), None) = (cause.first(), &filter.waiting_on) {
        let condition = Vec::from_iter(cause.iter().map(|(name, _)| format!("{name} = ?"))).join(" AND ");
        walks.push((
            questions(index, &condition),
            asked,
            cause.iter().map(|(_, values)| values[0]).collect(),
            cause.len(),
        ));
    }
    let (mut found, since) = (Vec::new(), filter.since.unwrap_or(0));
    for (from, [time, key], sought, done) in walks {
        let condition =
            |(name, values): &(_, Vec<_>)| format!(" AND {name} IN ({})", vec!["?"; values.len()].join(","));
        let mut conditions: String = columns[done..].iter().map(condition).collect();
        // Spelt out for the planner, as that index is partial.
        conditions.extend(filter.tenant.as_ref().map(|_| " AND tenant <> ''"));
        conditions.extend(filter.is_held.then_some(" AND legal_hold IS NOT NULL"));
        // An execution may have several questions that fit.
        let sql = format!(
            "SELECT {}, key FROM {from} AND {time} >= ? AND ({time}, {key}) < (?, ?){conditions}
             GROUP BY {time}, {key} /*pg , executions.key */ ORDER BY {time} DESC, {key} DESC LIMIT ?",
            ROW.replace("started_at", time),
        );
        let rest = columns[done..].iter().flat_map(|(_, values)| values).map(Bind::bind);
        let params = sought
            .iter()
            .map(Bind::bind)
            .chain(*params![since, before.0, before.1])
            .chain(rest)
            .chain([filter.limit.bind()]);
        found.extend(
            db.all(&sql, &Vec::from_iter(params), |it| Ok((it.get::<i64>(AFTER_ROW)?, listed_row(it)?)))?,
        );
    }
    found.sort_by_key(|(key, row)| Reverse((row.started_at, *key)));
    found.dedup_by_key(|(key, _)| *key);
    Ok(found.into_iter().take(filter.limit).map(|(_, row)| row).collect())
}

/// The key of the row that a list gave with this start and id.
fn key_of_listed(db: &dyn Db, time: Millis, id: &ExecutionId) -> Result<Option<i64>> {
    let sql = "SELECT key FROM executions WHERE id = ?1 AND started_at + 0 = ?2";
    let key = db.one(sql, params![id, time], |row| row.get(0))?;
    if key.is_some() || !id.0.contains(char::REPLACEMENT_CHARACTER) {
        return Ok(key);
    }
    // A damaged id is not listed as it is stored. If it were not found, every next page would give it again.
    let sql = format!("SELECT {ROW}, key FROM executions INDEXED BY by_age WHERE started_at = ?1");
    let rows = db.all(&sql, params![time], |row| Ok((salvage(row).0.id, row.get(AFTER_ROW)?)))?;
    Ok(rows.into_iter().filter(|(listed, _)| listed == id).map(|(_, key)| key).min())
}

pub(super) fn census(db: &dyn Db, failed_since: Millis) -> Result<Vec<Group>> {
    // Keys need not follow time, so the least is taken of the second and the key as one number.
    let sql = format!(
        "SELECT {ROW}, size FROM (
            SELECT min(((started_at / 1000) << 31) | key) & 2147483647 AS oldest, count(*) AS size
            FROM executions INDEXED BY by_status
            WHERE status = ?1 AND started_at >= ?2 AND imported = 0
            GROUP BY flow, reason, code, step, CASE WHEN reason = 'blocked' THEN waiting_on END
        ) AS counted CROSS JOIN executions WHERE key = oldest"
    );
    let mut groups = Vec::new();
    for (status, since) in
        [(Status::Pending, 0), (Status::Running, 0), (Status::Suspended, 0), (Status::Failed, failed_since)]
    {
        groups.extend(db.all(&sql, params![status.name(), since], |it| {
            Ok(Group { oldest: salvage(it).0, count: it.get(AFTER_ROW)? })
        })?);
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
    use crate::sql::{nodes::Nodes, sweeps};

    #[test]
    fn among_100_000_executions_no_page_and_no_sweep_reads_them_all() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("schema.sql")).unwrap();
        // The oldest ten are special in every way, so that a scan would reach them last.
        let seed = "WITH RECURSIVE n(key) AS (SELECT 1 UNION ALL SELECT key + 1 FROM n WHERE key < 100000)
            INSERT INTO executions SELECT key, 'e' || key, iif(key <= 10, 'x', ''), iif(key <= 10, 'x', 'f'),
                iif(key <= 10, 'x', 'm'), key, NULL, iif(key <= 10, 'failed', 'suspended'), iif(key <= 10, 'x', 'g'),
                iif(key <= 10, 'in-doubt', 'gate'), iif(key <= 10, 'x', NULL), iif(key <= 10, 'x', NULL),
                1e9 + key, NULL, 0, key, key, NULL, 1, 0, 0, 'e' || key, 0, NULL, NULL, NULL, 0, NULL,
                zeroblob(32), NULL, NULL, 0, NULL FROM n;
            INSERT INTO questions SELECT key, 0, 0, 'q', iif(key <= 10, 'y', 'g'), NULL, NULL, '', NULL, NULL, NULL, NULL, key
                FROM executions";
        db.execute_batch(seed).unwrap();
        db.execute_batch(&crate::sql::changes_since(1)).unwrap();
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
        let (nodes, node) = (Nodes::Leased(1), Claimant { id: NodeId(1), labels: None });
        let due = sweeps::due(&db, &nodes, &node, None, 1_000_000_012, &Room::each(5)).unwrap().due;
        assert_eq!(due.claimable.len(), 5 + 2);
        let due = sweeps::due(&db, &nodes, &node, Some(&"e99999".into()), 2_000_000_000, &Room::each(5))
            .unwrap()
            .due;
        assert_eq!((due.claimable.len(), due.earliest), (1, Some(1_000_099_999)));
        assert!(thousands.load(Relaxed) < 5);
    }
}
