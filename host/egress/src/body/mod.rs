//! HTTP bodies: the type that streams them, their media type, and their text.
//!
//! The same rules decode a response that a tool gets and a request that a webhook gets. Nothing here does I/O.

mod charset;

use bytes::Bytes;
use charset::ByteOrder;
pub(crate) use charset::Charset;
pub use charset::Decoded;
use http::{HeaderMap, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use mime::Mime;

use crate::error::Error;

/// The streaming body of a request or of a response.
pub type Body = UnsyncBoxBody<Bytes, Error>;

/// A body that is already in memory.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

pub(crate) fn check_request_size(bytes: usize, max_bytes: u64) -> Result<(), Error> {
    let bytes = bytes as u64;
    if bytes > max_bytes { Err(Error::RequestBodySize(bytes)) } else { Ok(()) }
}

/// Decodes a body as text. A byte order mark decides the character set. Without a mark, the `Content-Type`
/// decides, and the default is UTF-8.
pub fn decode<'a>(headers: &HeaderMap, body: &'a [u8]) -> Decoded<'a> {
    match Charset::from_byte_order_mark(body) {
        Some((charset, after_mark)) => charset.decode(after_mark),
        None => unmarked_charset(headers, body).decode(body),
    }
}

fn content_type(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::CONTENT_TYPE)?.to_str().ok()
}

/// The `Content-Type` of a request or a response, without its parameters, which are often malformed.
pub fn media_type(headers: &HeaderMap) -> Option<Mime> {
    content_type(headers)?.split([';', ',']).next()?.trim().parse().ok()
}

/// True if a media type is in `format`. For example, `application/json` and `application/problem+json` are both JSON.
pub(crate) fn is_format(media_type: &Mime, format: mime::Name<'_>) -> bool {
    media_type.subtype() == format || media_type.suffix() == Some(format)
}

/// The `charset` parameter. It is found even in a `Content-Type` that is otherwise malformed.
pub(crate) fn charset_label(headers: &HeaderMap) -> Option<&str> {
    let mut parameters =
        content_type(headers)?.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(label.trim_matches([' ', '"', '\'']))
}

/// The character set of a body that has no byte order mark.
fn unmarked_charset(headers: &HeaderMap, body: &[u8]) -> Charset {
    let is_json = || media_type(headers).is_some_and(|media_type| is_format(&media_type, mime::JSON));
    match (charset_label(headers).and_then(Charset::named).unwrap_or_default(), body) {
        // JSON is meant to be UTF-8, and some servers label everything that they send as ISO-8859-1.
        // Text that really is in such a character set is almost never valid UTF-8.
        (Charset::Legacy(encoding), _)
            if encoding.is_single_byte() && is_json() && str::from_utf8(body).is_ok() =>
        {
            Charset::Utf8
        }
        // The labels `utf-16` and `utf-32` name no byte order, so the first character decides it.
        (Charset::Utf16(_), [0, 1..=u8::MAX, ..]) if !names_little_endian(headers) => {
            Charset::Utf16(ByteOrder::BigEndian)
        }
        (Charset::Utf32(_), [0, 0, ..]) if !names_little_endian(headers) => {
            Charset::Utf32(ByteOrder::BigEndian)
        }
        (declared, _) => declared,
    }
}

fn names_little_endian(headers: &HeaderMap) -> bool {
    charset_label(headers).is_some_and(|label| label.to_ascii_lowercase().ends_with("le"))
}
