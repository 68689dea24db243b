//! Asking a question across executions.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use loom_admin::projections::{self, Build, RowScope};
use loom_journal::{Digest, ExecutionId, Json};
use loom_manifest::{CheckedQuery, ProjectionQuery, ProjectionSpec, suggest};
use loom_store::{IndexValue, Row, RowPlace, Totals};

use super::builds::caught_up;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::{Value, responses},
};

const DEFAULT_LIMIT: u32 = 100;

requests! {
    /// Returns the rows of a projection or, with `groupBy`, `sum` or `count`, their totals. The result includes every
    /// commit that was made before the request.
    #[schemars(rename = "QueryProjection")]
    Query {
        /// The projection's name.
        name: String;
        /// What each indexed field must be: a value, or an object with any of `eq`, `ne`, `lt`, `lte`, `gt` and `gte`.
        #[serde(rename = "where")]
        filter: BTreeMap<String, serde_json::Value>,
        /// The field that orders the rows. A `-` before it puts the highest first. By default the newest come first.
        sort: String,
        /// The most rows to return. The default is 100, and the maximum is 1,000.
        limit: u32,
        /// The `next` of the previous page.
        cursor: String,
        /// The field whose values divide the rows into groups.
        group_by: String,
        /// The fields to add up.
        sum: Vec<String>,
        /// True to count the rows instead of listing them.
        count: bool,
        /// Only the rows of this execution's chain.
        execution: String,
        /// Only this tenant's rows. A tenant's own token may leave this out.
        tenant: String
    }
}

responses! {
    /// The answer to a query. It has either `rows`, or `groups` and `total`.
    #[derive(Default)]
    QueryResult {;
        /// One page of rows.
        rows: Vec<ProjectedState>,
        /// The `cursor` of the next page, if there is one.
        next: String,
        /// The groups, in the order of their keys. There are none without `groupBy`.
        groups: Vec<GroupTotals>,
        /// The totals of all the rows that match.
        total: TotalsView
    }

    /// What a projection holds for one execution and its successors.
    ProjectedState {
        /// The execution's id.
        execution_id: ExecutionId,
        /// The execution's flow.
        flow: Arc<str>,
        /// The projection's state.
        state: Value
    }

    /// The totals of the rows that have the same value in the field `groupBy`.
    GroupTotals {
        /// That value.
        key: Value,
        /// How many rows have it.
        count: u64,
        /// The sum of each field in `sum`.
        sums: BTreeMap<String, Value>
    }

    /// The totals of some rows.
    #[schemars(rename = "Totals")]
    TotalsView {
        /// How many rows there are.
        count: u64,
        /// The sum of each field in `sum`.
        sums: BTreeMap<String, Value>
    }
}

impl Operation for Query {
    type Output = QueryResult;
    const ROUTE: Route = Route::post("/v1/projections/{name}/query", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<QueryResult> {
        let Self { name, filter, sort, limit, cursor, group_by, sum, count, execution, tenant } = self;
        let query = ProjectionQuery {
            filter: filter.unwrap_or_default(),
            sort,
            group_by,
            sum: sum.unwrap_or_default(),
            count: count == Some(true),
            limit,
        };
        let mut scope = RowScope { tenant: caller.resolve_tenant(tenant)?, ..RowScope::default() };
        if let Some(id) = execution {
            scope.chain = Some(context.locate(caller, &id).await?.id);
        }
        run_query(context, caller, &name, &query, scope, cursor.as_deref()).await
    }
}

/// Runs the query of a view across executions.
pub(crate) async fn query_as_json(
    context: &Context,
    caller: &Caller,
    name: &str,
    query: &ProjectionQuery,
) -> Result<Json> {
    caller.require_route(Some(Action::Read), false)?;
    let scope = RowScope { tenant: caller.resolve_tenant(None)?, ..RowScope::default() };
    Ok(Json::of(&run_query(context, caller, name, query, scope, None).await?))
}

/// Returns the state that the projection `name` holds for the run of `row`. The caller must have checked access.
pub(crate) async fn state_of(context: &Context, row: &Row, name: &str) -> Result<Json> {
    if row.is_shredded {
        return Err(loom_engine::Error::Erased(row.id.clone()).into());
    }
    let build = caught_up(context, name, false).await?;
    let newest_first = check(&ProjectionQuery::default(), &build.projection.spec)?;
    let scope = RowScope { chain: Some(row.id.clone()), ..RowScope::default() };

    let mut after = None;
    loop {
        let (mut rows, next) =
            projections::query_rows(&context.engine, &build, scope.clone(), &newest_first, after, 1).await?;
        match rows.pop() {
            Some(found) if found.execution.generation() <= row.id.generation() => {
                return Ok(found.state);
            }
            _ if next.is_none() => return Ok(build.projection.initial),
            _ => after = next,
        }
    }
}

fn check(query: &ProjectionQuery, spec: &ProjectionSpec) -> Result<CheckedQuery> {
    query.check(spec).map_err(|why| ErrorCode::Invalid.with(why))
}

async fn run_query(
    context: &Context,
    caller: &Caller,
    name: &str,
    query: &ProjectionQuery,
    mut scope: RowScope,
    cursor: Option<&str>,
) -> Result<QueryResult> {
    // A query that is wrong is refused before it waits for anything.
    let catalog = context.engine.refresh_catalog().await?;
    let mut visible =
        catalog.projections.iter().filter(|(_, one)| one.spec.flows.iter().any(|flow| caller.has_flow(flow)));
    let hint = suggest(name, visible.clone().map(|(name, _)| name));
    let Some((_, projection)) = visible.find(|(other, _)| *other == name) else {
        return Err(ErrorCode::NotFound.with(format!("there is no projection `{name}`; {hint}")));
    };
    check(query, &projection.spec)?;
    if query.asks_for_totals() && cursor.is_some() {
        return Err(ErrorCode::Invalid.with("a query for totals has only one page, so it takes no `cursor`"));
    }

    let build = caught_up(context, name, !caller.grant.is_narrowed()).await?;
    let checked = check(query, &build.projection.spec)?;
    if !build.projection.spec.flows.iter().all(|flow| caller.has_flow(flow)) {
        scope.flows = caller.grant.flows.clone();
    }
    if query.asks_for_totals() {
        return totals(context, &build, scope, query, &checked).await;
    }
    // A cursor is a place in one order, and means nothing in another.
    let order = Digest::of(&[name.as_bytes(), query.sort.as_deref().unwrap_or_default().as_bytes()]).0 as u32;
    let after = cursor.map(|text| parse_cursor(text, order)).transpose()?;
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    let (rows, next) =
        projections::query_rows(&context.engine, &build, scope, &checked, after, limit).await?;
    let rows = rows.into_iter().map(|row| ProjectedState {
        execution_id: row.execution,
        flow: row.flow,
        state: row.state.raw(),
    });
    Ok(QueryResult {
        rows: Some(rows.collect()),
        next: next.map(|place| cursor_of(&place, order)),
        ..QueryResult::default()
    })
}

async fn totals(
    context: &Context,
    build: &Build,
    scope: RowScope,
    query: &ProjectionQuery,
    checked: &CheckedQuery,
) -> Result<QueryResult> {
    let mut all = Totals::default();
    let mut groups = Vec::new();
    for group in projections::query_totals(&context.engine, build, scope, checked).await? {
        all.merge(&group.totals);
        if query.group_by.is_some() {
            let TotalsView { count, sums } = view_totals(&group.totals, &query.sum)?;
            groups.push(GroupTotals { key: Json::of(&group.key).raw(), count, sums });
        }
    }
    Ok(QueryResult {
        groups: Some(groups),
        total: Some(view_totals(&all, &query.sum)?),
        ..QueryResult::default()
    })
}

fn view_totals(totals: &Totals, fields: &[String]) -> Result<TotalsView> {
    let mut sums = BTreeMap::new();
    for (position, field) in fields.iter().enumerate() {
        let Some(sum) = totals.sums.get(position).copied().unwrap_or_default().to_decimal() else {
            return Err(ErrorCode::Invalid.with(format!(
                "`{field}` cannot be added up, because in some rows it is neither null nor a number below 2^64"
            )));
        };
        sums.insert(field.clone(), Json::parse(&sum).expect("a decimal is JSON").raw());
    }
    Ok(TotalsView { count: totals.count as u64, sums })
}

fn cursor_of(place: &RowPlace, order: u32) -> String {
    BASE64_URL_SAFE_NO_PAD
        .encode([&order.to_be_bytes()[..], &place.key.to_be_bytes(), &place.value.0].concat())
}

fn parse_cursor(text: &str, order: u32) -> Result<RowPlace> {
    let parse = || {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (key, value) = bytes.strip_prefix(&order.to_be_bytes())?.split_first_chunk()?;
        Some(RowPlace { key: i64::from_be_bytes(*key), value: IndexValue(value.into()) })
    };
    parse().ok_or_else(|| {
        ErrorCode::Invalid.with("invalid cursor: give the `next` of a query with the same `sort`")
    })
}
