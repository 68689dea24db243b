//! Finding the rows of a projection, and adding them up.

use std::{collections::BTreeMap, sync::Arc};

use loom_engine::{Engine, Error, Result, storage::open_text};
use loom_journal::{ExecutionId, Json};
use loom_manifest::{CheckedQuery, Comparison, FieldCondition, MAX_QUERY_LIMIT};
use loom_store::{
    Fault, FieldTest, FoundRow, IndexRange, IndexValue, RowFilter, RowPage, RowPlace, Totals, WantedTotals,
};
use serde_json::Value;

use super::{projector::Build, unfolded::damaged_row};

const MAX_GROUPS: usize = MAX_QUERY_LIMIT as usize;

/// The rows that a query may see.
#[derive(Clone, Debug, Default)]
pub struct RowScope {
    /// Only this tenant's rows.
    pub tenant: Option<String>,
    /// Only the rows of these flows. An empty list means every flow.
    pub flows: Vec<String>,
    /// Only the rows of the chain that this execution belongs to.
    pub chain: Option<ExecutionId>,
}

/// A row that a query has found.
pub struct QueryRow {
    /// The execution that began the run.
    pub execution: ExecutionId,
    /// The run's flow.
    pub flow: Arc<str>,
    /// The projection's state.
    pub state: Json,
}

/// The rows that have the same value in one field.
pub struct Group {
    /// That value.
    pub key: Value,
    /// The rows' count, and the sums in the order of the query.
    pub totals: Totals,
}

/// Returns up to `limit` rows that come `after` a place. If more follow, it also returns the place of the last.
pub async fn query_rows(
    engine: &Engine,
    build: &Build,
    scope: RowScope,
    query: &CheckedQuery,
    after: Option<RowPlace>,
    limit: usize,
) -> Result<(Vec<QueryRow>, Option<RowPlace>)> {
    let filter = filter_of(engine, build, scope, query).await?;
    let page = RowPage { sort: query.sort, is_descending: query.is_descending, after, limit };
    let found = engine.store().projected_rows(filter.into(), page).await?.ok_or_else(|| replaced(build))?;
    let next = found.last().filter(|last| last.has_next).map(|last| last.place.clone());
    let mut rows = Vec::new();
    for row in found {
        rows.extend(open_row(engine, row).await?);
    }
    Ok((rows, next))
}

/// Returns the groups in the order of their keys. Without a `group_by`, there is at most one.
pub async fn query_totals(
    engine: &Engine,
    build: &Build,
    scope: RowScope,
    query: &CheckedQuery,
) -> Result<Vec<Group>> {
    let filter = Arc::new(filter_of(engine, build, scope, query).await?);
    // A text that some rows have in plain and others as a hash makes two of the store's groups.
    let wanted =
        WantedTotals { group_by: query.group_by, sum: query.sum.clone(), max_groups: 2 * MAX_GROUPS };
    let stored =
        engine.store().projected_totals(filter.clone(), wanted).await?.ok_or_else(|| replaced(build))?;
    let too_many = || {
        Error::Invalid(format!(
            "the rows make over {MAX_GROUPS} groups; narrow the query, or group by another field"
        ))
    };
    if stored.len() > 2 * MAX_GROUPS {
        return Err(too_many());
    }
    let mut groups = BTreeMap::new();
    for (value, totals) in stored {
        let key = match query.group_by {
            None => Some(Value::Null),
            Some(field) if value.to_json().is_none() => {
                value_behind(engine, build, &filter, field, value.only()).await?
            }
            Some(_) => value.to_json(),
        };
        // A group has no key if its rows have changed or been erased since they were counted.
        let key = key.ok_or_else(|| Fault::passing(format!("the rows of `{}` are changing", build.name)))?;
        let group =
            groups.entry(IndexValue::new(&key, None)).or_insert(Group { key, totals: Totals::default() });
        group.totals.merge(&totals);
    }
    if groups.len() > MAX_GROUPS { Err(too_many()) } else { Ok(groups.into_values().collect()) }
}

fn replaced(build: &Build) -> Error {
    Fault::passing(format!("the projection `{}` has just been replaced", build.name)).into()
}

/// Returns `None` if the row's subject is being erased.
async fn open_row(engine: &Engine, row: FoundRow) -> Result<Option<QueryRow>> {
    let mut key = None;
    if let Some(wrapped) = &row.wrapped_key {
        key = engine.keys().unseal(wrapped).await?;
        if key.is_none() {
            return Ok(None);
        }
    }
    let state = open_text(key.as_deref(), row.state).and_then(|text| Json::parse(&text).ok());
    let state = state.ok_or_else(|| damaged_row(&row.execution))?;
    Ok(Some(QueryRow { execution: row.execution, flow: row.flow, state }))
}

/// Reads `field` from the state of a row whose indexed value is in `range`, if the scope of `filter` has such a row.
async fn value_behind(
    engine: &Engine,
    build: &Build,
    filter: &RowFilter,
    field: usize,
    range: IndexRange,
) -> Result<Option<Value>> {
    let filter = Arc::new(RowFilter { fields: vec![(field, FieldTest::Within(range))], ..filter.clone() });
    let mut page = RowPage { sort: Some(field), is_descending: true, after: None, limit: 1 };
    while let Some(row) =
        engine.store().projected_rows(filter.clone(), page.clone()).await?.and_then(|mut rows| rows.pop())
    {
        page.after = Some(row.place.clone());
        if let Some(row) = open_row(engine, row).await? {
            return Ok(Some(build.projection.field_of(&row.state, field)));
        }
    }
    Ok(None)
}

async fn filter_of(
    engine: &Engine,
    build: &Build,
    scope: RowScope,
    query: &CheckedQuery,
) -> Result<RowFilter> {
    let RowScope { tenant, flows, chain } = scope;
    let mut filter = RowFilter { projection: build.stored.id, tenant, flows, chain, fields: Vec::new() };
    let secret = engine.keys().existing_queue_key().await?;
    let mut ordered_fields = Vec::from_iter(query.sort);
    for FieldCondition { field, comparison, value } in &query.conditions {
        if comparison.is_range() && value.is_string() {
            ordered_fields.push(*field);
        }
        let plain = IndexValue::new(value, None);
        let mut forms = vec![plain.clone(), IndexValue::new(value, secret)];
        forms.dedup();
        let kind = plain.kind();
        let test = match comparison {
            Comparison::Eq => FieldTest::OneOf(forms),
            Comparison::Ne => FieldTest::NoneOf(forms),
            Comparison::Lt => FieldTest::Within(kind.start..plain),
            Comparison::Lte => FieldTest::Within(kind.start..plain.successor()),
            Comparison::Gt => FieldTest::Within(plain.successor()..kind.end),
            Comparison::Gte => FieldTest::Within(plain..kind.end),
        };
        filter.fields.push((*field, test));
    }
    for field in ordered_fields {
        if secret.is_some()
            && value_behind(engine, build, &filter, field, IndexValue::sealed()).await?.is_some()
        {
            return Err(Error::Invalid(format!(
                "`{}` holds the text of subjects, which is indexed by its hash and so has no order; \
                 compare it for equality, or index a number",
                build.projection.spec.index[field]
            )));
        }
    }
    Ok(filter)
}
