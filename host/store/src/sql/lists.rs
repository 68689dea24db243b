//! Lists and counts executions.
//!
//! A list scans the index of one of its filters, and checks the other filters row by row. If that
//! filter has several values, or can also match a question, the list makes several scans and merges them.
//!
//! Nothing tells in advance how many executions an attribute or an id prefix matches. So a list that has such a
//! filter first counts the start of each index that it could scan.

use std::cmp::Reverse;

use loom_journal::{ExecutionId, Millis, Status};

use super::{
    db::{Db, prefix_end},
    rows::{AFTER_ROW, ROW, read_listed_row, read_row_leniently},
    values::{Bind, params},
};
use crate::traits::{ExecutionGroup, Filter, Result, Row};

/// An index is counted up to this many rows. An id prefix with fewer matches is worth sorting by time.
const MAX_COUNTED: u64 = 10_000;

/// Requires a column of `executions` to have one of these values.
struct ColumnFilter<'a> {
    column: &'static str,
    values: Vec<&'a str>,
}

/// A position in the order of a list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    started_at: Millis,
    key: i64,
}

/// One scan of an index, which gives its rows in the order of the list.
struct Scan<'a> {
    /// The SQL that follows `FROM`. It ends inside a `WHERE` clause.
    source: String,
    /// The parameters of `source`.
    values: Vec<&'a str>,
    /// The column that holds the execution's start time.
    time_column: &'static str,
    /// The column that holds the execution's key.
    key_column: &'static str,
    /// This many of the first column filters are checked by `source`, against a question and not the row.
    filters_checked: usize,
}

impl<'a> Scan<'a> {
    fn of_executions(source: String, values: Vec<&'a str>) -> Self {
        Self { source, values, time_column: "executions.started_at", key_column: "key", filters_checked: 0 }
    }

    /// Scans the executions that have a question which meets `condition`.
    fn of_questions(index: &str, condition: &str, values: Vec<&'a str>) -> Self {
        let source = format!(
            "(SELECT execution, started_at FROM questions INDEXED BY questions_by_{index} WHERE {condition}) AS asked
             CROSS JOIN executions WHERE key = execution"
        );
        Self { source, values, time_column: "asked.started_at", key_column: "execution", filters_checked: 0 }
    }
}

pub(crate) fn list(db: &dyn Db, filter: &Filter) -> Result<Vec<Row>> {
    let mut before = Position { started_at: filter.until.unwrap_or(Millis::MAX), key: 0 };
    if let Some((started_at, id)) = &filter.before {
        let key = key_of_listed_row(db, *started_at, id)?.unwrap_or(i64::MAX);
        before = before.min(Position { started_at: *started_at, key });
    }
    let columns = column_filters(filter);
    let searched = Searched::of(filter);
    let mut found = Vec::new();
    for scan in narrowest_scans(db, filter, &columns, &searched)? {
        found.extend(run_scan(db, &scan, filter, &columns, &searched, before)?);
    }
    found.sort_by_key(|(key, row)| Reverse((row.started_at, *key)));
    found.dedup_by_key(|(key, _)| *key);
    Ok(found.into_iter().take(filter.limit).map(|(_, row)| row).collect())
}

/// Returns the filters that compare a column with values. The filter that is likely to match the fewest
/// rows comes first.
fn column_filters(filter: &Filter) -> Vec<ColumnFilter<'_>> {
    let optional = |column, value: Option<_>| ColumnFilter { column, values: Vec::from_iter(value) };
    // Most executions have completed, so that status is the least selective filter.
    let common_status = filter.status.filter(|status| *status == Status::Completed);
    let rare_status = filter.status.filter(|status| *status != Status::Completed);
    let mut columns = vec![
        optional("code", filter.code.as_deref()),
        optional("step", filter.step.as_deref()),
        ColumnFilter { column: "subject", values: filter.subjects.iter().map(|id| &**id).collect() },
        ColumnFilter { column: "forked_from", values: filter.forked_from.iter().map(|id| &*id.0).collect() },
        optional("reason", filter.reason.map(|reason| reason.name())),
        optional("status", rare_status.map(Status::name)),
        optional("tenant", filter.tenant.as_deref()),
        optional("module", filter.module.as_ref().map(|module| &*module.0)),
        ColumnFilter { column: "flow", values: filter.flows.iter().map(String::as_str).collect() },
        optional("status", common_status.map(Status::name)),
    ];
    columns.retain(|column| !column.values.is_empty());
    columns
}

/// The filters on attributes and on the id, as the text that the queries take.
struct Searched {
    /// The terms of each attribute.
    attributes: Vec<Vec<String>>,
    /// The lowest id, and the text that all ids sort before.
    id_range: Option<[String; 2]>,
}

impl Searched {
    fn of(filter: &Filter) -> Self {
        let as_text = |terms: &Vec<_>| terms.iter().map(ToString::to_string).collect();
        Self {
            attributes: filter.attributes.iter().map(as_text).collect(),
            id_range: filter.id_prefix.as_ref().map(|prefix| [prefix.clone(), prefix_end(prefix)]),
        }
    }
}

/// Returns the scans that find every match and read the fewest rows.
fn narrowest_scans<'a>(
    db: &dyn Db,
    filter: &'a Filter,
    columns: &[ColumnFilter<'a>],
    searched: &'a Searched,
) -> Result<Vec<Scan<'a>>> {
    let mut candidates = Vec::from_iter(searched.attributes.iter().map(|terms| {
        Vec::from_iter(terms.iter().map(|term| Scan {
            source: "attributes AS tagged CROSS JOIN executions WHERE term = ? AND key = execution".into(),
            values: vec![term],
            time_column: "tagged.started_at",
            key_column: "execution",
            filters_checked: 0,
        }))
    }));
    let by_columns = plan_scans(filter, columns);
    // Only these scans check their filters.
    if filter.waiting_on.is_some() || filter.code.is_some() || filter.step.is_some() {
        return Ok(by_columns);
    }
    if candidates.is_empty() || !columns.is_empty() {
        candidates.push(by_columns);
    }
    // This scan is not in the order of the list, so it comes last and loses a tie.
    if let Some([from, to]) = &searched.id_range {
        let source = "executions WHERE id >= ? AND id < ?".into();
        let scan = Scan::of_executions(source, vec![from, to]);
        candidates.push(vec![Scan { time_column: "executions.started_at + 0", ..scan }]);
    }
    if candidates.len() == 1 {
        return Ok(candidates.remove(0));
    }
    let mut fewest = MAX_COUNTED;
    let mut narrowest = 0;
    for (index, scans) in candidates.iter().enumerate().rev() {
        let mut count = 0;
        for Scan { source, values, .. } in scans {
            let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT ?) AS counted");
            let params = Vec::from_iter(values.iter().map(Bind::bind).chain([fewest.bind()]));
            count += db.count(&sql, &params)?;
        }
        if count < fewest {
            fewest = count;
            narrowest = index;
        }
    }
    Ok(candidates.swap_remove(narrowest))
}

/// Chooses the scans that together find every row that matches `filter`.
fn plan_scans<'a>(filter: &'a Filter, columns: &[ColumnFilter<'a>]) -> Vec<Scan<'a>> {
    if let Some(name) = &filter.waiting_on {
        return vec![
            Scan::of_executions(
                "executions INDEXED BY by_waiting_on WHERE waiting_on = ?".into(),
                vec![name],
            ),
            Scan::of_questions("name", "name = ?", vec![name]),
        ];
    }
    let mut scans = if filter.has_legal_hold {
        vec![Scan::of_executions("executions INDEXED BY by_legal_hold WHERE true".into(), Vec::new())]
    } else if let Some(ColumnFilter { column, values }) = columns.first() {
        let source = format!("executions INDEXED BY by_{column} WHERE {column} = ?");
        values.iter().map(|value| Scan::of_executions(source.clone(), vec![*value])).collect()
    } else {
        vec![Scan::of_executions("executions INDEXED BY by_age WHERE true".into(), Vec::new())]
    };

    // A row names only the first of the steps that block its execution, so a filter on the code or the
    // step must also scan the questions. Those two filters come first in `columns`.
    let cause = &columns[..usize::from(filter.code.is_some()) + usize::from(filter.step.is_some())];
    if let Some(first) = cause.first() {
        let condition = Vec::from_iter(cause.iter().map(|part| format!("{} = ?", part.column))).join(" AND ");
        let values = cause.iter().map(|part| part.values[0]).collect();
        scans.push(Scan {
            filters_checked: cause.len(),
            ..Scan::of_questions(first.column, &condition, values)
        });
    }
    scans
}

/// Returns the key and the row of each execution that one scan finds.
fn run_scan(
    db: &dyn Db,
    scan: &Scan<'_>,
    filter: &Filter,
    columns: &[ColumnFilter<'_>],
    searched: &Searched,
    before: Position,
) -> Result<Vec<(i64, Row)>> {
    let Scan { source, values, time_column: time, key_column: key, filters_checked } = scan;
    let unchecked = &columns[*filters_checked..];
    let mut conditions = String::new();
    for ColumnFilter { column, values } in unchecked {
        conditions += &format!(" AND {column} IN ({})", vec!["?"; values.len()].join(","));
    }
    for terms in &searched.attributes {
        conditions += &format!(
            " AND EXISTS (SELECT 1 FROM attributes AS own
                WHERE own.term IN ({}) AND own.started_at = executions.started_at + 0 AND own.execution = key + 0)",
            vec!["?"; terms.len()].join(",")
        );
    }
    if searched.id_range.is_some() {
        conditions += " AND id || '' >= ? AND id || '' < ?";
    }
    if filter.tenant.is_some() {
        // The index by tenant is partial, and the planner uses it only if the query repeats its condition.
        conditions += " AND tenant <> ''";
    }
    if filter.has_legal_hold {
        conditions += " AND legal_hold IS NOT NULL";
    }
    // The query groups its rows, because several questions of one execution may match.
    let sql = format!(
        "SELECT {}, key FROM {source} AND {time} >= ? AND ({time}, {key}) < (?, ?){conditions}
         GROUP BY {time}, {key} /*pg , executions.key */ ORDER BY {time} DESC, {key} DESC LIMIT ?",
        ROW.replace("started_at", time),
    );

    let since = filter.since.unwrap_or(0);
    let source_params = values.iter().map(Bind::bind);
    let range_params = *params![since, before.started_at, before.key];
    let searched_params = searched.attributes.iter().flatten().chain(searched.id_range.iter().flatten());
    let condition_params = unchecked
        .iter()
        .flat_map(|column| &column.values)
        .map(Bind::bind)
        .chain(searched_params.map(Bind::bind));
    let params = Vec::from_iter(
        source_params.chain(range_params).chain(condition_params).chain([filter.limit.bind()]),
    );
    db.all(&sql, &params, |cells| Ok((cells.get(AFTER_ROW)?, read_listed_row(cells)?)))
}

/// Returns the key of the row that an earlier page listed with this start time and id.
fn key_of_listed_row(db: &dyn Db, started_at: Millis, id: &ExecutionId) -> Result<Option<i64>> {
    let sql = "SELECT key FROM executions WHERE id = ?1 AND started_at + 0 = ?2";
    let key = db.first(sql, params![id, started_at], |row| row.get(0))?;
    if key.is_some() || !id.0.contains(char::REPLACEMENT_CHARACTER) {
        return Ok(key);
    }
    // A damaged id is listed with replacement characters, so it does not equal the stored id. Its row must
    // still be found, or every later page would list it again.
    let sql = format!("SELECT {ROW}, key FROM executions INDEXED BY by_age WHERE started_at = ?1");
    let rows = db.all(&sql, params![started_at], |cells| {
        Ok((read_row_leniently(cells).row.id, cells.get(AFTER_ROW)?))
    })?;
    Ok(rows.into_iter().filter(|(listed, _)| listed == id).map(|(_, key)| key).min())
}

pub(crate) fn list_by_id(db: &dyn Db, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
    let sql = format!("SELECT {ROW} FROM executions WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3");
    let mut rows = db.all(&sql, params![after, before, limit], read_listed_row)?;
    // The listed form of a damaged id may sort before its stored bytes. The next page must not list it again.
    rows.retain(|row| *row.id.0 > *after);
    Ok(rows)
}

pub(crate) fn count_executions(db: &dyn Db, failed_since: Millis) -> Result<Vec<ExecutionGroup>> {
    // A failure needs nobody once its id has run anew.
    const IS_HEAD: &str =
        "key = (SELECT coalesce(head, key) FROM executions AS first WHERE first.key = executions.chain)";
    // Keys need not be in the order of start times. So to find the oldest execution, the query packs the
    // start second and the key into one number, and takes the minimum.
    let sql = format!(
        "SELECT {ROW}, size FROM (
            SELECT min(((started_at / 1000) << 31) | key) & 2147483647 AS oldest, count(*) AS size
            FROM executions INDEXED BY by_status
            WHERE status = ?1 AND started_at >= ?2 AND imported = 0 AND (?1 <> 'failed' OR {IS_HEAD})
            GROUP BY flow, reason, code, step, CASE WHEN reason = 'blocked' THEN waiting_on END
        ) AS counted CROSS JOIN executions WHERE key = oldest"
    );
    let mut groups = Vec::new();
    for status in [Status::Pending, Status::Running, Status::Suspended, Status::Failed] {
        let since = if status == Status::Failed { failed_since } else { 0 };
        groups.extend(db.all(&sql, params![status.name(), since], |cells| {
            Ok(ExecutionGroup { oldest: read_row_leniently(cells).row, count: cells.get(AFTER_ROW)? })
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

    use loom_journal::{Digest, Fingerprint, payload::SuspendReason};

    use super::*;
    use crate::{
        sql::{formats::migrations_since, nodes::Liveness, scheduling},
        traits::{ClaimLimits, ClaimingNode, NodeId},
    };

    #[test]
    fn among_100_000_executions_no_page_and_no_search_for_due_work_reads_them_all() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("schema.sql")).unwrap();
        // Only the oldest ten executions match the filters below, so a scan would reach them last.
        let seed = "WITH RECURSIVE n(key) AS (SELECT 1 UNION ALL SELECT key + 1 FROM n WHERE key < 100000)
            INSERT INTO executions SELECT key, 'e' || key, iif(key <= 10, 'x', ''), iif(key <= 10, 'x', 'f'),
                iif(key <= 10, 'x', 'm'), key, NULL, iif(key <= 10, 'failed', 'suspended'), iif(key <= 10, 'x', 'g'),
                iif(key <= 10, 'in-doubt', 'gate'), iif(key <= 10, 'x', NULL), iif(key <= 10, 'x', NULL),
                1e9 + key, NULL, 0, key, key, NULL, 1, 0, 0, 'e' || key, 0, NULL, NULL, NULL, 0, NULL,
                zeroblob(32), NULL, NULL, 0, NULL FROM n;
            INSERT INTO questions SELECT key, 0, 0, 'q', iif(key <= 10, 'y', 'g'), NULL, NULL, '', NULL, NULL, NULL, NULL, key
                FROM executions";
        db.execute_batch(seed).unwrap();
        db.execute_batch(&migrations_since(1)).unwrap();
        // This counts the instructions that SQLite runs, in thousands.
        let thousands = Arc::new(AtomicUsize::new(0));
        let counter = thousands.clone();
        db.progress_handler(1000, Some(move || counter.fetch_add(1, Relaxed) == usize::MAX)).unwrap();

        let term = |name: &str| Digest::of(&[name.as_bytes()]);
        for (name, rows) in [("rare", "key <= 10"), ("common", "key % 2 = 0 OR key <= 10")] {
            let sql = format!(
                "INSERT INTO attributes SELECT '{}', key, key FROM executions WHERE {rows}",
                term(name)
            );
            db.execute_batch(&sql).unwrap();
        }
        db.execute_batch("UPDATE executions SET id = 'x' || key WHERE key > 20 AND key <= 30").unwrap();
        thousands.store(0, Relaxed);
        let page = Filter { limit: 10, ..Filter::default() };
        let x = || Some("x".to_owned());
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
            (Filter { reason: Some(SuspendReason::InDoubt), ..page.clone() }, "e10"),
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
        let having = |names: &[&str]| Filter {
            attributes: names.iter().map(|name| vec![term(name), term("sealed")]).collect(),
            ..page.clone()
        };
        for (filter, first) in [
            (having(&["rare"]), "e10"),
            (having(&["common"]), "e100000"),
            (having(&["common", "rare"]), "e10"),
            (having(&["rare", "common"]), "e10"),
            (Filter { status: Some(Status::Failed), ..having(&["common"]) }, "e10"),
            (Filter { flows: vec!["f".into()], until: Some(500), ..having(&["common"]) }, "e498"),
            (Filter { id_prefix: x(), ..page.clone() }, "x30"),
            (Filter { id_prefix: Some("e".into()), ..page.clone() }, "e100000"),
        ] {
            let rows = list(&db, &filter).unwrap();
            assert_eq!((rows.len(), &*rows[0].id.0), (10, first), "{filter:?}");
            // Reading every row would take over 1,000.
            assert!(thousands.swap(0, Relaxed) < 300, "{filter:?}");
        }

        let liveness = Liveness::Leases(1);
        let find_due = |root, now| {
            let node = ClaimingNode { id: NodeId(1), labels: None };
            let query = scheduling::DueQuery { node, root, now, limits: ClaimLimits::per_flow(5) };
            scheduling::find_due(&db, &liveness, &query).unwrap().work
        };
        assert_eq!(find_due(None, 1_000_000_012).claimable.len(), 5 + 2);
        let due = find_due(Some("e99999".into()), 2_000_000_000);
        assert_eq!((due.claimable.len(), due.earliest), (1, Some(1_000_099_999)));
        assert!(thousands.load(Relaxed) < 5);
    }
}
