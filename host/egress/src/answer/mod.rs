//! What an HTTP response means: its status, its `Retry-After`, its compression and its character set.
//!
//! This is the only place that interprets them. The broker, `url` tools and MCP tools call it directly, and every
//! SDK reaches it through the WIT interface `http-answers`. Nothing here sends a request or notes
//! anything on an attempt.

mod coding;

use std::time::{Duration, SystemTime};

pub(crate) use coding::{Chunks, Coding, peek};
use http::{HeaderMap, HeaderName, StatusCode, header};
use loom_engine::attempt::Refusal;
use loom_journal::{Failure, FailureKind, Json};
use loom_manifest::Limits;

use crate::body::{self, Charset, charset_label};

/// The code of the failure for a body that cannot be decompressed, or read as text.
const UNDECODABLE: &str = "http.undecodable";
/// How much of the body of an error response is read, to explain the error.
pub(crate) const EXPLANATION_BYTES: usize = 64 << 10;
/// How much of that explanation a failure's message quotes.
const QUOTED_BYTES: usize = 500;
/// Each coding needs a decoder, and each decoder has its own window in the host's memory.
const MAX_CODINGS: usize = 4;

/// What a response says about trying again. Returns `None` for 2xx and 3xx, which mean that the server
/// accepted the request.
pub(crate) fn refusal(status: StatusCode, headers: &HeaderMap) -> Option<Refusal> {
    if status.as_u16() < 400 {
        return None;
    }
    Some(Refusal {
        kind: failure_kind(status),
        retry_after_ms: retry_after_ms(headers, Some(SystemTime::now())),
    })
}

/// What a status other than 2xx says about trying again.
fn failure_kind(status: StatusCode) -> FailureKind {
    match status {
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            FailureKind::Transient
        }
        // The server, or a gateway in front of it, failed at an unknown point.
        _ if status.as_u16() >= 500 => FailureKind::Unknown,
        _ => FailureKind::Permanent,
    }
}

/// The failure for a response that is not 2xx. `body` may be only the start of its body.
/// `now` is `None` for a caller that may not read the clock.
pub fn failure(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Option<SystemTime>) -> Failure {
    let body = text(headers, body, InvalidBytes::Replace).unwrap_or_default();
    let body = body.trim();
    let mut message = format!("the server answered {}", status.as_u16());
    if let Some(reason) = status.canonical_reason() {
        message += &format!(" {reason}");
    }
    if !body.is_empty() {
        let quoted = &body[..body.floor_char_boundary(QUOTED_BYTES)];
        message += &format!(": {quoted}{}", if quoted.len() < body.len() { "…" } else { "" });
    }
    // The engine would refuse the whole failure if its data were nested too deeply, and the status would be lost.
    let is_shallow = |data: &Json| data.depth_over(Limits::default().nesting).is_none();
    Failure {
        code: format!("http.{}", status.as_u16()),
        message,
        data: Json::parse(body).ok().filter(is_shallow),
        kind: failure_kind(status),
        retry_after_ms: retry_after_ms(headers, now),
    }
}

/// The wait that `Retry-After` asks for, whether it holds seconds or a date.
fn retry_after_ms(headers: &HeaderMap, now: Option<SystemTime>) -> Option<u64> {
    let retry_after = header_text(headers, header::RETRY_AFTER)?;
    // The standard has only whole seconds, but model providers send fractions.
    if retry_after.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return retry_after.parse::<f64>().ok().map(|seconds| (seconds * 1000.0).ceil() as u64);
    }
    let until = httpdate::parse_http_date(retry_after).ok()?;
    // The date is on the server's clock, which need not agree with this host's.
    let answered_at =
        header_text(headers, header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let wait = until.duration_since(answered_at.or(now)?).unwrap_or(Duration::ZERO);
    Some(wait.as_nanos().div_ceil(1_000_000) as u64)
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// The codings of a body, in the order that they were applied. An error says why they cannot be undone.
pub(crate) fn codings(headers: &HeaderMap) -> Result<Vec<Coding>, String> {
    let mut codings = Vec::new();
    let content = headers.get_all(header::CONTENT_ENCODING);
    for list in content.iter().chain(headers.get_all(header::TRANSFER_ENCODING)) {
        for name in String::from_utf8_lossy(list.as_bytes()).to_ascii_lowercase().split(',').map(str::trim) {
            // hyper has undone `chunked` already.
            if !["", "identity", "chunked"].contains(&name) {
                codings.push(Coding::named(name).ok_or_else(|| format!("its coding {name:?} is unknown"))?);
            }
        }
    }
    if codings.len() > MAX_CODINGS {
        return Err(format!("it was compressed more than {MAX_CODINGS} times"));
    }
    Ok(codings)
}

/// Every character set other than UTF-8 in which a body that begins with `start` might be read.
pub(crate) fn other_charsets(headers: &HeaderMap, start: &[u8]) -> Vec<Charset> {
    let mut charsets = Charset::suspected(start).to_vec();
    if let Some(declared) = charset_label(headers).and_then(Charset::named)
        && declared != Charset::Utf8
        && !charsets.contains(&declared)
    {
        charsets.push(declared);
    }
    charsets
}

/// What to do with bytes that are not valid in a body's character set.
#[derive(Clone, Copy, PartialEq)]
pub enum InvalidBytes {
    /// Decoding fails.
    Refuse,
    /// Each invalid sequence becomes U+FFFD.
    Replace,
}

/// Decodes a body as text. An error finishes the sentence "the answer cannot be decoded: …".
pub fn text(headers: &HeaderMap, body: &[u8], invalid: InvalidBytes) -> Result<String, String> {
    let label = charset_label(headers);
    let decoded = body::decode(headers, body);
    if decoded.is_exact {
        return Ok(decoded.text.into_owned());
    }
    // A body that is still compressed, or in an unknown character set, would be garbage throughout.
    if !codings(headers)?.is_empty() {
        return Err("it is still compressed".into());
    }
    match label {
        Some(label) if Charset::named(label).is_none() => Err(format!("its charset {label:?} is unknown")),
        _ if invalid == InvalidBytes::Replace => Ok(decoded.text.into_owned()),
        _ if Charset::from_byte_order_mark(body).is_some() => {
            Err("it is not in the charset that its byte order mark declares".into())
        }
        Some(label) => Err(format!("it is not valid {label}")),
        None => Err("it is not valid UTF-8, and its Content-Type names no other charset".into()),
    }
}

/// The failure for a body that could not be decompressed, or decoded as [`text`].
pub fn undecodable(kind: FailureKind, why: &str) -> Failure {
    Failure::new(kind, UNDECODABLE, format!("the answer cannot be decoded: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_in_any_of_its_three_forms() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:00 GMT").ok();
        let cases = [
            ("7", Some(7000)),
            ("0.25", Some(250)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(37_000)),
            ("Sunday, 06-Nov-94 08:49:37 GMT", Some(37_000)),
            ("Sun Nov  6 08:49:37 1994", Some(37_000)),
            ("Sat, 05 Nov 1994 08:49:37 GMT", Some(0)),
            ("-1", None),
            ("inf", None),
            ("", None),
        ];
        for (asked, wait) in cases {
            assert_eq!(retry_after_ms(&headers(&[("retry-after", asked)]), now), wait, "{asked}");
        }
    }

    #[test]
    fn text_follows_the_mark_and_then_the_label() {
        let cases: [(&str, &[u8], Result<&str, &str>); 14] = [
            ("text/plain; charset=ISO-8859-1", b"\xe9", Ok("é")),
            ("text/plain; charset=ISO-8859-1", b"\xc3\xa9", Ok("Ã©")),
            ("application/json; charset=ISO-8859-1", b"\xc3\xa9", Ok("é")),
            ("application/json;Charset=\"latin1\"", b"\xe9", Ok("é")),
            ("text/plain; charset=Shift_JIS", b"\x82\xa0", Ok("あ")),
            ("text/plain; charset=ISO-8859-1", b"\xef\xbb\xbf\xc3\xa9", Ok("é")),
            ("text/plain", b"\xfe\xff\0\xe9", Ok("é")),
            ("text/plain", b"\xff\xfe\0\0\xe9\0\0\0", Ok("é")),
            ("text/plain; charset=utf-16", b"\0\xe9", Ok("é")),
            ("text/plain; charset=utf-16", b"\xe9\0", Ok("é")),
            ("text/plain; charset=utf-16le", b"\0\x4e", Ok("一")),
            ("text/plain; charset=utf8mb4", b"\xc3\xa9", Ok("é")),
            ("text/plain; charset=cp037", b"\xc1", Err("its charset \"cp037\" is unknown")),
            ("text/plain; charset=utf-8", b"\xe9", Err("it is not valid utf-8")),
        ];
        for (content_type, body, expected) in cases {
            let decoded = text(&headers(&[("content-type", content_type)]), body, InvalidBytes::Refuse);
            assert_eq!(decoded.as_deref().map_err(String::as_str), expected, "{content_type} {body:?}");
        }
    }
}
