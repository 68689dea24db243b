//! The type and the text of an HTTP body, be it an answer that a tool gets or a request to a webhook.

mod charset;

pub use charset::{ByteOrder, Charset, Decoded};
use http::{HeaderMap, header};
use mime::Mime;

/// A byte order mark decides the character set, or else the `Content-Type` does, or else it is UTF-8.
pub fn decode<'a>(headers: &HeaderMap, body: &'a [u8]) -> Decoded<'a> {
    let (charset, body) = Charset::marked(body).unwrap_or_else(|| (unmarked_charset(headers, body), body));
    charset.decode(body)
}

fn content_type(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::CONTENT_TYPE)?.to_str().ok()
}

/// The `Content-Type` of a request or an answer, without its parameters, which are often malformed.
pub fn media_type(headers: &HeaderMap) -> Option<Mime> {
    content_type(headers)?.split([';', ',']).next()?.trim().parse().ok()
}

/// Whether a media type is `format`, as `application/json` and `application/problem+json` are JSON.
pub fn is_format(media_type: &Mime, format: mime::Name<'_>) -> bool {
    media_type.subtype() == format || media_type.suffix() == Some(format)
}

/// The `charset` parameter. It is found even in a `Content-Type` that is otherwise malformed.
pub fn charset_label(headers: &HeaderMap) -> Option<&str> {
    let mut parameters = content_type(headers)?.split([';', ',']).filter_map(|it| it.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(label.trim_matches([' ', '"', '\'']))
}

/// The character set of a body that has no byte order mark.
fn unmarked_charset(headers: &HeaderMap, body: &[u8]) -> Charset {
    let is_json = || media_type(headers).is_some_and(|it| is_format(&it, mime::JSON));
    match (charset_label(headers).and_then(Charset::named).unwrap_or_default(), body) {
        // JSON is meant to be UTF-8, and some servers add ISO-8859-1 to whatever they send.
        // Text that really is in such a character set is almost never valid UTF-8.
        (Charset::Legacy(encoding), _)
            if encoding.is_single_byte() && is_json() && str::from_utf8(body).is_ok() =>
        {
            Charset::Utf8
        }
        // The labels `utf-16` and `utf-32` name no byte order.
        (Charset::Utf16(_), [0, 1..=u8::MAX, ..]) if !names_byte_order(headers) => {
            Charset::Utf16(ByteOrder::Big)
        }
        (Charset::Utf32(_), [0, 0, ..]) if !names_byte_order(headers) => Charset::Utf32(ByteOrder::Big),
        (declared, _) => declared,
    }
}

fn names_byte_order(headers: &HeaderMap) -> bool {
    charset_label(headers).is_some_and(|label| label.to_ascii_lowercase().ends_with("le"))
}
