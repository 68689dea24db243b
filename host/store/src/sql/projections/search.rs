//! Queries over a projection's rows.
//!
//! Neither database knows how a field's values are spread, so this file chooses the index itself. It writes every
//! other test in a form that no index can serve.

use loom_journal::ExecutionId;

use super::{LOW_BITS, totals::KeptTotals};
use crate::{
    sql::{
        db::Db,
        rows::read_wrapped_key,
        values::{Bind, Cells, Param, params},
    },
    traits::{
        FieldTest, FoundRow, Groups, IndexRange, IndexValue, PAGE_BYTES, Result, RowFilter, RowPage,
        RowPlace, WantedTotals,
    },
};

/// It is quicker to sort fewer rows than this than to look for them in the wanted order.
const FEW_ROWS: u64 = 10_000;

/// A range of one field's index.
#[derive(Clone)]
struct IndexScan {
    field: usize,
    range: IndexRange,
}

/// A statement, and its parameters in order.
#[derive(Default)]
struct Sql<'a> {
    text: String,
    params: Vec<Param<'a>>,
}

impl<'a> Sql<'a> {
    fn push(&mut self, text: &str, params: &[Param<'a>]) {
        self.text += text;
        self.params.extend(params);
    }

    /// Selects `columns` from the rows that `scan` reaches. Without a scan, it goes through the rows by their keys.
    fn scanning(columns: &str, filter: &'a RowFilter, scan: Option<&'a IndexScan>) -> Self {
        let tenant = filter.tenant.as_ref().filter(|_| filter.chain.is_none());
        let index = match (scan, tenant) {
            (Some(scan), Some(_)) => format!("INDEXED BY projected_{}_for_tenant", scan.field),
            (Some(scan), None) => format!("INDEXED BY projected_{}", scan.field),
            (None, Some(_)) => "INDEXED BY projected_for_tenant".into(),
            (None, None) => String::new(),
        };
        let mut sql = Self::default();
        let start = format!("SELECT {columns} FROM projection_rows {index} WHERE projection = ?");
        sql.push(&start, &[filter.projection.0.bind()]);
        if let Some(tenant) = tenant {
            sql.push(" AND tenant = ? AND tenant <> ''", &[tenant.bind()]);
        }
        if let Some(IndexScan { field, range }) = scan {
            sql.push(&format!(" AND v{field} >= ? AND v{field} < ?"), &bounds(range));
        }
        sql
    }

    /// Like [`scanning`](Self::scanning), but selects only the rows that pass `filter`.
    fn filtering(columns: &str, filter: &'a RowFilter, scan: Option<&'a IndexScan>) -> Self {
        let mut sql = Self::scanning(columns, filter, scan);
        if let Some(id) = &filter.chain {
            let chain = "(SELECT chain FROM executions WHERE id = ?)";
            sql.push(
                &format!(" AND key >= ({chain} << 32) AND key < (({chain} + 1) << 32)"),
                &[id.bind(); 2],
            );
            if let Some(tenant) = &filter.tenant {
                sql.push(" AND tenant || '' = ?", &[tenant.bind()]);
            }
        }
        if !filter.flows.is_empty() {
            sql.push_list("flow IN", filter.flows.iter().map(Bind::bind));
        }
        for (field, test) in &filter.fields {
            let column = without_index(*field);
            let bind = |value: &'a IndexValue| value.0.bind();
            match test {
                FieldTest::OneOf(values) => sql.push_list(&format!("{column} IN"), values.iter().map(bind)),
                FieldTest::NoneOf(values) => {
                    sql.push_list(&format!("{column} NOT IN"), values.iter().map(bind))
                }
                FieldTest::Within(range) => {
                    sql.push(&format!(" AND {column} >= ? AND {column} < ?"), &bounds(range))
                }
            }
        }
        sql
    }

    fn push_list(&mut self, test: &str, values: impl Iterator<Item = Param<'a>>) {
        let values = Vec::from_iter(values);
        self.push(&format!(" AND {test} ({})", vec!["?"; values.len()].join(", ")), &values);
    }
}

fn bounds(range: &IndexRange) -> [Param<'_>; 2] {
    [range.start.0.bind(), range.end.0.bind()]
}

fn without_index(field: usize) -> String {
    format!("coalesce(v{field}, v{field})")
}

/// The scans that together reach every row that passes the tests of `field`. There are none if no index helps.
fn scans_of(filter: &RowFilter, field: usize) -> Vec<IndexScan> {
    let mut within: Option<IndexRange> = None;
    for (_, test) in filter.fields.iter().filter(|(tested, _)| *tested == field) {
        match test {
            FieldTest::OneOf(values) => {
                return values.iter().map(|value| IndexScan { field, range: value.only() }).collect();
            }
            FieldTest::NoneOf(_) => {}
            FieldTest::Within(range) => {
                let so_far = within.unwrap_or_else(IndexValue::all);
                within = Some(so_far.start.max(range.start.clone())..so_far.end.min(range.end.clone()));
            }
        }
    }
    Vec::from_iter(within.map(|range| IndexScan { field, range }))
}

impl IndexScan {
    fn has_one_value(&self) -> bool {
        self.range == self.range.start.only()
    }
}

/// The scans of the tested field that has the fewest rows, and whether those rows are [few](FEW_ROWS).
fn narrowest_scans(db: &dyn Db, filter: &RowFilter) -> Result<(Vec<IndexScan>, bool)> {
    let mut fields = Vec::from_iter(filter.fields.iter().map(|(field, _)| *field));
    fields.dedup();
    let mut narrowest = Vec::new();
    let mut fewest = u64::MAX;
    for scans in fields.into_iter().map(|field| scans_of(filter, field)).filter(|scans| !scans.is_empty()) {
        let mut rows = 0;
        for scan in &scans {
            let sql = Sql::scanning("1", filter, Some(scan));
            let text = format!(
                "SELECT count(*) FROM ({} ORDER BY v{} LIMIT {FEW_ROWS}) AS some_rows",
                sql.text, scan.field
            );
            rows += db.count(&text, &sql.params)?;
        }
        // Among the fields that have many rows, one with a single value has the advantage that its rows are in order.
        let rows = rows.min(FEW_ROWS + u64::from(!scans[0].has_one_value()));
        if rows < fewest {
            fewest = rows;
            narrowest = scans;
        }
    }
    Ok((narrowest, fewest < FEW_ROWS))
}

/// Chooses how to reach the rows of a page. `None` stands for going through the rows by their keys.
fn plan_page(db: &dyn Db, filter: &RowFilter, page: &RowPage) -> Result<Vec<Option<IndexScan>>> {
    if filter.chain.is_some() {
        return Ok(vec![None]);
    }
    let (narrowest, are_few) = narrowest_scans(db, filter)?;
    let scans = match page.sort {
        _ if are_few => narrowest,
        None if narrowest.first().is_some_and(IndexScan::has_one_value) => narrowest,
        None => return Ok(vec![None]),
        Some(field) => match scans_of(filter, field) {
            scans if scans.is_empty() => vec![IndexScan { field, range: IndexValue::all() }],
            scans => scans,
        },
    };
    Ok(scans.into_iter().map(Some).collect())
}

/// The first places of `page` that one scan reaches. It returns one more than the limit, if there are that many.
fn places(
    db: &dyn Db,
    filter: &RowFilter,
    page: &RowPage,
    scan: Option<&IndexScan>,
) -> Result<Vec<RowPlace>> {
    // If the scan gives the rows in the wanted order, it can start at the cursor and stop early.
    let ordered_scan =
        scan.filter(|scan| page.sort.map_or(scan.has_one_value(), |field| field == scan.field));
    let (value_column, key_column) = match (ordered_scan, page.sort) {
        (Some(scan), _) => (Some(format!("v{}", scan.field)), "key"),
        (None, Some(field)) => (Some(without_index(field)), "key + 0"),
        (None, None) => (None, if scan.is_some() { "key + 0" } else { "key" }),
    };
    let (beyond, direction) = if page.is_descending { ("<", "DESC") } else { (">", "ASC") };
    let cursor_value = page.after.as_ref().map(|after| match ordered_scan {
        Some(scan) if page.sort.is_none() => &scan.range.start,
        _ => &after.value,
    });
    let columns = page.sort.map_or("key".into(), |field| format!("key, v{field}"));
    let read = |row: &dyn Cells| {
        let value = if page.sort.is_some() { row.get(1)? } else { Vec::new() };
        Ok(RowPlace { key: row.get(0)?, value: IndexValue(value) })
    };
    let run = |scan: Option<&IndexScan>, test: &str, test_params: &[Param<'_>]| {
        let mut sql = Sql::filtering(&columns, filter, scan);
        let first = value_column.as_ref().map(|column| format!("{column} {direction}, ")).unwrap_or_default();
        let text = format!("{}{test} ORDER BY {first}{key_column} {direction} LIMIT ?", sql.text);
        sql.params.extend(test_params);
        sql.params.push(Param::Int(Some(page.limit as i64 + 1)));
        db.all(&text, &sql.params, read)
    };
    let Some((after, cursor_value)) = page.after.as_ref().zip(cursor_value) else {
        return run(scan, "", &[]);
    };
    match (&value_column, ordered_scan) {
        (None, _) => run(scan, &format!(" AND {key_column} {beyond} ?"), params![after.key]),
        (Some(column), None) => run(
            scan,
            &format!(" AND ({column}, {key_column}) {beyond} (?, ?)"),
            params![cursor_value.0, after.key],
        ),
        (Some(column), Some(IndexScan { field, range })) => {
            // The rows that tie with the cursor come first. They have a query of their own, because SQLite would
            // otherwise read all the earlier ones again.
            let ties = IndexScan { field: *field, range: cursor_value.only() };
            let test = format!(" AND {column} = ? AND key {beyond} ?");
            let mut found = if range.contains(cursor_value) {
                run(Some(&ties), &test, params![cursor_value.0, after.key])?
            } else {
                Vec::new()
            };
            let range = if page.is_descending {
                range.start.clone()..range.end.clone().min(cursor_value.clone())
            } else {
                range.start.clone().max(cursor_value.successor())..range.end.clone()
            };
            found.extend(run(Some(&IndexScan { field: *field, range }), "", &[])?);
            Ok(found)
        }
    }
}

/// See [`Projections::projected_rows`](crate::Projections::projected_rows).
pub(crate) fn rows(db: &dyn Db, filter: &RowFilter, page: &RowPage) -> Result<Option<Vec<FoundRow>>> {
    let sql = "SELECT 1 FROM projections WHERE id = ?1 AND signature IS NOT NULL";
    if !db.exists(sql, params![filter.projection.0])? {
        return Ok(None);
    }
    let mut found = Vec::new();
    for scan in plan_page(db, filter, page)? {
        found.extend(places(db, filter, page, scan.as_ref())?);
    }
    found.sort();
    if page.is_descending {
        found.reverse();
    }

    let sql = format!("SELECT id, subject, family_key,
            (SELECT flow FROM projection_rows WHERE projection = ?1 AND key = ?2),
            (SELECT state FROM projection_rows WHERE projection = ?1 AND key = ?2),
            EXISTS (SELECT 1 FROM projection_rows WHERE projection = ?1 AND key > ?2 AND key <= (?2 | {LOW_BITS}))
        FROM executions WHERE key = (?2 >> 32)");
    let runs = found.iter().take(page.limit).map(|place| vec![filter.projection.0.bind(), place.key.bind()]);
    let mut rows = Vec::new();
    let mut bytes = 0;
    db.for_each_row_of_runs(&sql, &Vec::from_iter(runs), &mut |run, row| {
        if bytes <= PAGE_BYTES {
            let place = found[run].clone();
            let chain: ExecutionId = row.get(0)?;
            // The bare id of a chain means its latest run.
            let has_later_run: bool = row.get(5)?;
            let execution = match place.key & LOW_BITS {
                0 if !has_later_run => chain,
                generation => format!("{chain}~{generation}").as_str().into(),
            };
            let wrapped_key = read_wrapped_key(row, 1)?;
            let state: String = row.get(4)?;
            bytes += state.len();
            let has_next = run + 1 < found.len();
            rows.push(FoundRow { place, has_next, execution, flow: row.get(3)?, wrapped_key, state });
        }
        Ok(())
    })?;
    Ok(Some(rows))
}

/// See [`Projections::projected_totals`](crate::Projections::projected_totals).
pub(crate) fn totals(db: &dyn Db, filter: &RowFilter, wanted: &WantedTotals) -> Result<Option<Groups>> {
    let sql = "SELECT totals FROM projections WHERE id = ?1 AND signature IS NOT NULL";
    let kept = db.first(sql, params![filter.projection.0], |row| row.get::<String>(0))?;
    let Some(kept) = kept else { return Ok(None) };
    if let Some(groups) = KeptTotals::parse(&kept)?.answer(filter, wanted) {
        return Ok(Some(groups));
    }
    let mut scans = Vec::new();
    if filter.chain.is_none() {
        scans.extend(narrowest_scans(db, filter)?.0.into_iter().map(Some));
    }
    if scans.is_empty() {
        scans.push(None);
    }
    let fields = wanted.sum.iter().chain(&wanted.group_by).map(|field| format!(", v{field}"));
    let columns = String::from_iter(["1".into()].into_iter().chain(fields));
    let mut groups = Groups::new();
    for scan in &scans {
        let sql = Sql::filtering(&columns, filter, scan.as_ref());
        db.for_each_row(&sql.text, &sql.params, &mut |row| {
            let summed = (1..=wanted.sum.len()).map(|column| row.get(column).map(IndexValue));
            let summed = summed.collect::<Result<Vec<_>>>()?;
            let group = if wanted.group_by.is_some() { row.get(summed.len() + 1)? } else { Vec::new() };
            groups.entry(IndexValue(group)).or_default().add(&summed, 1);
            Ok(groups.len() <= wanted.max_groups)
        })?;
    }
    Ok(Some(groups))
}
