//! A projection's entry in `loom.toml`, and the queries over its rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::suggest;

/// The most fields that a projection can index.
pub const MAX_INDEXED_FIELDS: usize = 8;
/// The most rows or groups in one response.
pub const MAX_QUERY_LIMIT: u32 = 1000;
const MAX_CONDITIONS: usize = 32;

/// `[projections.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProjectionSpec {
    /// The path of the projection's component.
    pub module: String,
    /// The projection's id inside its component. The default is the name of the entry.
    pub export: Option<String>,
    /// The flows whose logs the projection folds.
    pub flows: Vec<String>,
    /// The fields of the state that a query can use, each as a path of keys such as `customer.plan`.
    #[serde(default)]
    pub index: Vec<String>,
}

/// A question about the rows of a projection. It asks for totals if it has `group_by`, `sum` or `count`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProjectionQuery {
    /// What each field must be: a value, or an object of comparisons such as `{"gte": 5, "lt": 9}`.
    #[serde(rename = "where")]
    pub filter: BTreeMap<String, Value>,
    /// The field that orders the rows. A `-` before it puts the highest first.
    pub sort: Option<String>,
    /// The field whose values divide the rows into groups.
    pub group_by: Option<String>,
    /// The fields to add up.
    pub sum: Vec<String>,
    /// True to count the rows instead of listing them.
    pub count: bool,
    /// The most rows to return.
    pub limit: Option<u32>,
}

/// How a field is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Comparison {
    /// The field has the value.
    Eq,
    /// The field has any other value.
    Ne,
    /// The field is less than the value.
    Lt,
    /// The field is at most the value.
    Lte,
    /// The field is greater than the value.
    Gt,
    /// The field is at least the value.
    Gte,
}

impl Comparison {
    /// True if the comparison depends on the order of values.
    pub fn is_range(self) -> bool {
        !matches!(self, Self::Eq | Self::Ne)
    }
}

/// One condition of a query.
#[derive(Clone, Debug)]
pub struct FieldCondition {
    /// The field's position in the projection's `index`.
    pub field: usize,
    /// How the field is compared.
    pub comparison: Comparison,
    /// A string, a number, a boolean or `null`.
    pub value: Value,
}

/// A query whose fields are positions in the projection's `index`.
#[derive(Clone, Debug)]
pub struct CheckedQuery {
    /// A row must meet all of these.
    pub conditions: Vec<FieldCondition>,
    /// The field that orders the rows.
    pub sort: Option<usize>,
    /// True if the highest value comes first.
    pub is_descending: bool,
    /// The field that divides the rows into groups.
    pub group_by: Option<usize>,
    /// The fields to add up.
    pub sum: Vec<usize>,
}

impl ProjectionSpec {
    /// Checks the keys that need nothing but this entry.
    pub fn check(&self) -> Result<(), String> {
        if self.flows.is_empty() {
            return Err("`flows` is empty; list the flows whose logs the projection folds".into());
        }
        if self.index.len() > MAX_INDEXED_FIELDS {
            return Err(format!("`index` may have at most {MAX_INDEXED_FIELDS} fields"));
        }
        for (position, path) in self.index.iter().enumerate() {
            if path.split('.').any(str::is_empty)
                || path.starts_with('-')
                || path.contains(['=', '<', '>', '!'])
            {
                return Err(format!(
                    "`index` has {path:?}, which is not a path of keys such as `customer.plan`"
                ));
            }
            if self.index[..position].contains(path) {
                return Err(format!("`index` has `{path}` twice"));
            }
        }
        Ok(())
    }

    fn field(&self, name: &str) -> Result<usize, String> {
        let position = self.index.iter().position(|path| path == name);
        position.ok_or_else(|| {
            format!("`{name}` is not in the projection's `index`; {}", suggest(name, &self.index))
        })
    }
}

impl ProjectionQuery {
    /// True if the query asks for counts and sums, and not for rows.
    pub fn asks_for_totals(&self) -> bool {
        self.count || self.group_by.is_some() || !self.sum.is_empty()
    }

    /// Checks the query against the fields that `spec` indexes.
    pub fn check(&self, spec: &ProjectionSpec) -> Result<CheckedQuery, String> {
        if self.asks_for_totals() && (self.sort.is_some() || self.limit.is_some()) {
            return Err("a query for totals returns every group, so it takes no `sort` or `limit`".into());
        }
        if self.limit.is_some_and(|limit| !(1..=MAX_QUERY_LIMIT).contains(&limit)) {
            return Err(format!("`limit` must be from 1 to {MAX_QUERY_LIMIT}"));
        }
        let mut conditions = Vec::new();
        for (name, wanted) in &self.filter {
            let field = spec.field(name)?;
            for (comparison, value) in
                comparisons(wanted).map_err(|why| format!("in the condition on `{name}`, {why}"))?
            {
                conditions.push(FieldCondition { field, comparison, value });
            }
        }
        if conditions.len() + self.sum.len() > MAX_CONDITIONS {
            return Err(format!("a query may have at most {MAX_CONDITIONS} conditions and sums"));
        }
        let sort = self.sort.as_deref();
        Ok(CheckedQuery {
            conditions,
            sort: sort.map(|name| spec.field(name.strip_prefix('-').unwrap_or(name))).transpose()?,
            is_descending: sort.is_none_or(|name| name.starts_with('-')),
            group_by: self.group_by.as_deref().map(|name| spec.field(name)).transpose()?,
            sum: self.sum.iter().map(|name| spec.field(name)).collect::<Result<_, _>>()?,
        })
    }
}

fn comparisons(wanted: &Value) -> Result<Vec<(Comparison, Value)>, String> {
    let mut comparisons = Vec::new();
    match wanted {
        Value::Object(operators) if !operators.is_empty() => {
            for (name, value) in operators {
                let comparison = Comparison::deserialize(&Value::from(name.as_str()))
                    .map_err(|error| error.to_string())?;
                comparisons.push((comparison, value.clone()));
            }
        }
        value => comparisons.push((Comparison::Eq, value.clone())),
    }
    for (comparison, value) in &comparisons {
        if value.is_array() || value.is_object() {
            return Err("the value must be a string, a number, a boolean or null".into());
        }
        if comparison.is_range() && !value.is_number() && !value.is_string() {
            return Err("only numbers and strings have an order".into());
        }
    }
    Ok(comparisons)
}
