//! Merges many runs of one statement into a single run whose parameters are arrays. PostgreSQL spends
//! more on a statement than on a row.

use std::sync::LazyLock;

use regex::Regex;
use tokio_postgres::types::{ToSql, Type};

use super::dialect::{translate, without_nul};
use crate::sql::values::Param;

/// The parameters of one statement, in the form that `tokio_postgres` takes.
pub(super) type BoxedParams = Vec<Box<dyn ToSql + Sync + Send>>;

/// The values that one parameter has in all the runs.
enum Array {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    Blobs(Vec<Option<Vec<u8>>>),
}

/// The parameters of many runs of one statement, with one array for each parameter.
#[derive(Default)]
pub(super) struct ParamArrays(Vec<Array>);

impl ParamArrays {
    /// Adds the parameters of one run.
    pub(super) fn push(&mut self, params: &[Param<'_>]) {
        for (index, param) in params.iter().enumerate() {
            match (self.0.get_mut(index), *param) {
                (None, Param::Int(int)) => self.0.push(Array::Ints(vec![int])),
                (None, Param::Text(text)) => self.0.push(Array::Texts(vec![text.map(without_nul)])),
                (None, Param::Blob(blob)) => self.0.push(Array::Blobs(vec![blob.map(Vec::from)])),
                (Some(Array::Ints(ints)), Param::Int(int)) => ints.push(int),
                (Some(Array::Texts(texts)), Param::Text(text)) => texts.push(text.map(without_nul)),
                (Some(Array::Blobs(blobs)), Param::Blob(blob)) => blobs.push(blob.map(Vec::from)),
                _ => unreachable!("a parameter has the same type in every run"),
            }
        }
    }

    /// Returns the type of each array, and the arrays themselves.
    pub(super) fn into_params(self) -> (Vec<Type>, BoxedParams) {
        let typed = |array| match array {
            Array::Ints(ints) => (Type::INT8_ARRAY, Box::new(ints) as _),
            Array::Texts(texts) => (Type::TEXT_ARRAY, Box::new(texts) as _),
            Array::Blobs(blobs) => (Type::BYTEA_ARRAY, Box::new(blobs) as _),
        };
        self.0.into_iter().map(typed).unzip()
    }
}

/// Rewrites a statement of [`run_batched`] or [`for_each_row_of_runs`] so that it takes arrays. A query gets
/// one more column, which holds the position in the arrays, counted from 1.
///
/// No rewritten statement has a join that the planner could reorder. For such a join, the planner might
/// scan the whole of a table that it remembers as small.
///
/// [`run_batched`]: crate::sql::db::Db::run_batched
/// [`for_each_row_of_runs`]: crate::sql::db::Db::for_each_row_of_runs
pub(super) fn rewrite_for_arrays(sql: &str, param_count: usize) -> String {
    static PARAMETER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(\d+)").expect("the pattern is valid"));
    let sql = translate(sql);
    if let Some(update) = sql.strip_suffix("WHERE key = $1") {
        // Each `$n` becomes `($n)[array_position($1, key)]`.
        return PARAMETER.replace_all(update, "($$$1)[array_position($$1, key)]").into_owned()
            + "WHERE key = ANY($1)";
    }
    let list =
        |prefix| Vec::from_iter((1..=param_count).map(|number| format!("{prefix}{number}"))).join(", ");
    let given = format!("unnest({}) WITH ORDINALITY AS given ({}, place)", list("$"), list("p"));
    let sql = PARAMETER.replace_all(&sql, "given.p$1");
    let of_each_run = |columns, query| {
        format!("SELECT {columns} FROM {given}, LATERAL (SELECT * FROM ({query}) AS one OFFSET 0) AS found")
    };
    if let Some((insert, values)) = sql.split_once("VALUES (") {
        return format!("{insert} SELECT {} FROM {given}", &values[..values.len() - 1]);
    }
    match sql.split_at(sql.find("SELECT").unwrap_or(0)) {
        ("", query) => of_each_run("found.*, place", query),
        (insert, query) => format!("{insert}{}", of_each_run("found.*", query)),
    }
}
