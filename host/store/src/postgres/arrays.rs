//! Many runs of a statement as one, whose parameters are arrays. A statement costs PostgreSQL more than a row does.

use std::sync::LazyLock;

use regex::Regex;
use tokio_postgres::types::Type;

use super::session::{Values, text, translate};
use crate::sql::Param;

enum Column {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    Blobs(Vec<Option<Vec<u8>>>),
}

/// The parameters of each run.
#[derive(Default)]
pub(super) struct Columns(Vec<Column>);

impl Columns {
    pub(super) fn push(&mut self, params: &[Param<'_>]) {
        for (at, param) in params.iter().enumerate() {
            match (self.0.get_mut(at), *param) {
                (None, Param::Int(it)) => self.0.push(Column::Ints(vec![it])),
                (None, Param::Text(it)) => self.0.push(Column::Texts(vec![it.map(text)])),
                (None, Param::Blob(it)) => self.0.push(Column::Blobs(vec![it.map(Vec::from)])),
                (Some(Column::Ints(all)), Param::Int(it)) => all.push(it),
                (Some(Column::Texts(all)), Param::Text(it)) => all.push(it.map(text)),
                (Some(Column::Blobs(all)), Param::Blob(it)) => all.push(it.map(Vec::from)),
                _ => unreachable!("a parameter keeps its type"),
            }
        }
    }

    pub(super) fn into_values(self) -> (Vec<Type>, Values) {
        let array = |column| match column {
            Column::Ints(all) => (Type::INT8_ARRAY, Box::new(all) as _),
            Column::Texts(all) => (Type::TEXT_ARRAY, Box::new(all) as _),
            Column::Blobs(all) => (Type::BYTEA_ARRAY, Box::new(all) as _),
        };
        self.0.into_iter().map(array).unzip()
    }
}

/// The form for arrays of what [`Db::gather`](crate::sql::Db::gather) or `each_of` is given. None has
/// a join, for which the planner might read the whole of a table that it remembers as small.
pub(super) fn for_arrays(sql: &str, width: usize) -> String {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\d+)").expect("it is valid"));
    let sql = translate(sql);
    if let Some(update) = sql.strip_suffix("WHERE key = $1") {
        return PARAMETER.replace_all(update, "($$$1)[array_position($$1, key)]").into_owned()
            + "WHERE key = ANY($1)";
    }
    let list = |prefix| Vec::from_iter((1..=width).map(|no| format!("{prefix}{no}"))).join(", ");
    let given = format!("unnest({}) WITH ORDINALITY AS given ({}, place)", list("$"), list("p"));
    let sql = PARAMETER.replace_all(&sql, "given.p$1");
    match sql.split_once("VALUES (") {
        Some((insert, values)) => format!("{insert} SELECT {} FROM {given}", &values[..values.len() - 1]),
        None => format!(
            "SELECT found.*, place FROM {given}, LATERAL (SELECT * FROM ({sql}) AS one OFFSET 0) AS found"
        ),
    }
}
