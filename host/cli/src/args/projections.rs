//! The arguments of the commands that query and manage projections.

use clap::{Args, Subcommand};
use serde_json::Value;

/// Each operator of `--where`, with its name in the API. An operator comes before any that it begins with.
const OPERATORS: [(&str, &str); 6] =
    [("!=", "ne"), ("<=", "lte"), (">=", "gte"), ("<", "lt"), (">", "gt"), ("=", "eq")];

#[derive(Subcommand)]
pub enum ProjectionCommand {
    /// List the rows of a projection, or count them and add them up
    Query(QueryArgs),
    /// List and rebuild projections
    #[command(subcommand)]
    Projection(ManageProjections),
}

#[derive(Subcommand)]
pub enum ManageProjections {
    /// List the projections, with their status
    Ls,
    /// Discard a projection's rows, and fold every log again
    Rebuild {
        /// The projection's name
        name: String,
    },
}

#[derive(Args)]
pub struct QueryArgs {
    /// The projection's name
    pub name: String,
    /// Keep only the rows that meet this condition, such as plan=pro or 'cents>=500'. You may give several
    #[arg(long = "where", value_name = "CONDITION", value_parser = parse_condition)]
    pub conditions: Vec<Condition>,
    /// Order the rows by this field. A - before it puts the highest first
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
    pub sort: Option<String>,
    /// List at most this many rows. The default is 100
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// Continue after an earlier page
    #[arg(long, allow_hyphen_values = true)]
    pub cursor: Option<String>,
    /// Count the rows that have each value of this field
    #[arg(long, value_name = "FIELD")]
    pub group_by: Option<String>,
    /// Add up this field. You may give several
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    pub sum: Vec<String>,
    /// Count the rows instead of listing them
    #[arg(long)]
    pub count: bool,
    /// Keep only the row of this execution
    #[arg(long, value_name = "ID")]
    pub execution: Option<String>,
    /// Keep only this tenant's rows
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
}

/// One `--where`.
#[derive(Clone)]
pub struct Condition {
    pub field: String,
    pub comparison: &'static str,
    pub value: Value,
}

/// The value is JSON if it parses as JSON, and otherwise it is a string.
fn parse_condition(text: &str) -> Result<Condition, String> {
    let usage = "write FIELD=VALUE, or use one of !=, <, <=, > and >=";
    let (field, rest) = text.split_at(text.find(['=', '!', '<', '>']).ok_or(usage)?);
    let (operator, comparison) =
        OPERATORS.into_iter().find(|(operator, _)| rest.starts_with(operator)).ok_or(usage)?;
    let value = rest[operator.len()..].trim();
    if value.starts_with('=') {
        return Err(usage.into());
    }
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok(Condition { field: field.trim().into(), comparison, value })
}
