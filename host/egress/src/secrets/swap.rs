//! The one place where the value of a secret is swapped in for its placeholder.
//!
//! `broker/request.rs` calls these functions as a request leaves, after it has checked that each placeholder is
//! in a part of the request where the secret may go.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue, Uri, header, request::Parts};
use mime::Mime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Secret, Secrets, placeholder::placeholder, scrub::xml_entity};
use crate::{
    body::{check_request_size, is_format},
    error::Error,
    policy::Origin,
};

/// Every character but those that RFC 3986 calls unreserved.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How a value must be escaped in the text around it.
#[derive(Clone, Copy)]
enum Escaping {
    None,
    Url,
    Json,
    Xml,
}

impl Escaping {
    fn for_body(media_type: Option<&Mime>) -> Self {
        match media_type {
            Some(media_type) if is_format(media_type, mime::WWW_FORM_URLENCODED) => Self::Url,
            Some(media_type) if is_format(media_type, mime::JSON) => Self::Json,
            Some(media_type) if is_format(media_type, mime::XML) => Self::Xml,
            _ => Self::None,
        }
    }

    fn apply(self, value: &str) -> Cow<'_, str> {
        match self {
            Self::None => value.into(),
            Self::Url => utf8_percent_encode(value, ESCAPED_IN_URLS).into(),
            Self::Json => {
                let quoted = serde_json::Value::from(value).to_string();
                quoted[1..quoted.len() - 1].to_owned().into()
            }
            Self::Xml => value.chars().map(|c| xml_entity(c).map_or(c.to_string(), String::from)).collect(),
        }
    }
}

impl Secrets {
    /// Swaps the secrets that are bound to `origin` into a request's headers and query. The request's URI must
    /// be only a path and a query.
    pub(crate) fn swap_into_head(&self, origin: &Origin, head: &mut Parts) -> Result<(), http::Error> {
        if self.bound_to(origin).next().is_none() {
            return Ok(());
        }
        for (name, value) in &mut head.headers {
            let swapped = match basic_credentials(name, value) {
                Some(credentials) => {
                    let credentials = self.swap_into_text(origin, credentials.as_bytes(), Escaping::None);
                    format!("Basic {}", BASE64_STANDARD.encode(credentials)).into_bytes()
                }
                None => self.swap_into_text(origin, value.as_bytes(), Escaping::None),
            };
            if swapped != value.as_bytes() {
                *value = HeaderValue::try_from(swapped)?;
                // HTTP/2 then keeps the value out of the compression table that a connection's requests share.
                value.set_sensitive(true);
            }
        }
        if let Some(query) = head.uri.query() {
            let query = self.swap_into_text(origin, query.as_bytes(), Escaping::Url);
            head.uri = Uri::try_from([head.uri.path().as_bytes(), b"?", &query].concat())?;
        }
        Ok(())
    }

    /// The text is given as bytes, because a header need not be UTF-8.
    fn swap_into_text(&self, origin: &Origin, text: &[u8], escaping: Escaping) -> Vec<u8> {
        let mut text = text.to_vec();
        for secret in self.bound_to(origin) {
            text = replace(&text, &placeholder(&secret.name), &escaping.apply(&secret.value));
        }
        text
    }
}

fn replace(text: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut copied = 0;
    for start in memchr::memmem::find_iter(text, from) {
        replaced.extend_from_slice(&text[copied..start]);
        replaced.extend_from_slice(to.as_bytes());
        copied = start + from.len();
    }
    replaced.extend_from_slice(&text[copied..]);
    replaced
}

impl Secret {
    /// Swaps this secret into a body, escaped as `media_type` requires. Fails if the body grows over `max_bytes`.
    pub(crate) fn swap_into_body(
        &self,
        body: &[u8],
        media_type: Option<&Mime>,
        max_bytes: u64,
    ) -> Result<Vec<u8>, Error> {
        let value = Escaping::for_body(media_type).apply(&self.value);
        let mut swapped = Vec::new();
        let mut rest = body;
        while let Some(found) = self.placeholder_finder.find(rest) {
            swapped.extend_from_slice(&rest[..found.range.start]);
            swapped.extend_from_slice(value.as_bytes());
            rest = &rest[found.range.end..];
            // A value can be a thousand times as long as its placeholder, so the size is checked after each swap.
            check_request_size(swapped.len(), max_bytes)?;
        }
        swapped.extend_from_slice(rest);
        check_request_size(swapped.len(), max_bytes)?;
        Ok(swapped)
    }
}

/// The `user:password` in a header that holds Basic credentials.
pub(crate) fn basic_credentials(name: &HeaderName, value: &HeaderValue) -> Option<String> {
    if name != header::AUTHORIZATION {
        return None;
    }
    let encoded = value.as_bytes().strip_prefix(b"Basic ")?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;
    use crate::{
        policy::Allowlist,
        secrets::{Exposure, Patterns},
    };

    #[test]
    fn a_secret_is_swapped_into_a_header_that_is_not_ascii() {
        let origin = Origin::new(true, "localhost").unwrap();
        let secret = Secret {
            name: "KEY".into(),
            value: "dummy".into(),
            exposure: Exposure::Hidden { hosts: Allowlist::only(origin.clone()) },
            may_be_in_body: false,
            placeholder_finder: Patterns::new(Vec::new()),
        };
        let secrets = Secrets { all: vec![secret], patterns: Patterns::new(Vec::new()).into() };
        let header = [b"caf\xe9 ", placeholder("KEY").as_bytes(), b";"].concat();
        let (mut head, ()) = Request::builder().header("x-key", header).body(()).unwrap().into_parts();
        secrets.swap_into_head(&origin, &mut head).unwrap();
        assert_eq!(head.headers["x-key"].as_bytes(), b"caf\xe9 dummy;");
    }
}
