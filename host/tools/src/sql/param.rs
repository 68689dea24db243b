//! Binds a JSON value as a statement's parameter.
//!
//! The value is sent as text. So the database's own parser for the parameter's type reads it, and a number loses no digit.

use std::error::Error;

use bytes::BytesMut;
use serde_json::value::RawValue;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

#[derive(Debug)]
pub(super) struct Param<'a>(pub(super) &'a RawValue);

/// The text of `value` as a parameter of `sql_type`. Returns `None` for NULL.
fn to_text(value: &RawValue, sql_type: &Type) -> serde_json::Result<Option<String>> {
    let json = value.get();
    let text = match (json.as_bytes()[0], sql_type.kind()) {
        (b'n', _) => return Ok(None),
        (_, Kind::Domain(base_type)) => return to_text(value, base_type),
        _ if [Type::JSON, Type::JSONB].contains(sql_type) => json.into(),
        (b'"', _) => serde_json::from_str(json)?,
        (b'[', Kind::Array(item_type)) => to_array_literal(json, item_type)?,
        _ => json.into(),
    };
    Ok(Some(text))
}

fn to_array_literal(json: &str, item_type: &Type) -> serde_json::Result<String> {
    let mut items = Vec::new();
    for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
        items.push(match to_text(item, item_type)? {
            Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            None => "NULL".into(),
        });
    }
    Ok(format!("{{{}}}", items.join(",")))
}

impl ToSql for Param<'_> {
    fn to_sql(&self, sql_type: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let Some(text) = to_text(self.0, sql_type)? else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
