//! A JSON value as a bound parameter. It is sent as text, so the database's own parser for the
//! parameter's type reads it, and no digit is lost.

use std::error::Error;

use bytes::BytesMut;
use serde_json::value::RawValue;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

#[derive(Debug)]
pub(crate) struct Param<'a>(pub(crate) &'a RawValue);

/// None for NULL.
fn text(value: &RawValue, kind: &Type) -> serde_json::Result<Option<String>> {
    let json = value.get();
    Ok(Some(match (json.as_bytes()[0], kind.kind()) {
        (b'n', _) => return Ok(None),
        (_, Kind::Domain(base)) => return text(value, base),
        _ if [Type::JSON, Type::JSONB].contains(kind) => json.into(),
        (b'"', _) => serde_json::from_str(json)?,
        (b'[', Kind::Array(member)) => {
            let quote = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            let items = serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter();
            let items = items.map(|item| Ok(text(item, member)?.map_or("NULL".into(), quote)));
            format!("{{{}}}", items.collect::<serde_json::Result<Vec<_>>>()?.join(","))
        }
        _ => json.into(),
    }))
}

impl ToSql for Param<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let text = text(self.0, kind)?.inspect(|text| out.extend_from_slice(text.as_bytes()));
        Ok(text.map_or(IsNull::Yes, |_| IsNull::No))
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
