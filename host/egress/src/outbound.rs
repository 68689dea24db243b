//! A request on its way out: where it may hold a secret's placeholder, and its body.
//!
//! A placeholder that would not be swapped is refused, with the fix. Sending it would only earn a
//! puzzling 401, or store the placeholder in place of the secret.

use std::sync::{Arc, atomic::Ordering};

use bytes::Bytes;
use futures_util::StreamExt;
use http::{Method, header, request::Parts};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use loom_journal::{Failure, code};
use parking_lot::Mutex;
use wasmtime_wasi_http::{Error, WasiBody};

use super::{
    Granted,
    allowlist::Origin,
    answer,
    exchange::content_length,
    remedy,
    secrets::{Secret, basic_credentials},
};

/// A body of up to this size is checked before anything is sent. A larger one is checked as it streams.
const CHECKED_AHEAD: u64 = 1 << 20;
/// How much of a streaming body is searched again with the next piece. No placeholder is longer,
/// unless its name has hundreds of characters.
const OVERLAP: usize = 512;

/// Why the broker stopped a body before its end, if it has.
pub(super) type Stopped = Arc<Mutex<Option<Error>>>;

/// Where a request holds a placeholder.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Path,
    Query,
    Header,
    Body,
}

impl Granted {
    /// Checks the input of a `url` or MCP tool. It is the flow's data, so no secret is swapped into it.
    pub fn check_input(&self) -> Result<(), Failure> {
        let input = self.call.input.text().as_bytes();
        let Some(Secret { name, .. }) = self.grant.secrets.hidden().find(|secret| secret.is_in(input)) else {
            return Ok(());
        };
        let message = format!(
            "the input of `{}` holds the placeholder of the secret {name}, and no secret is swapped into a \
             flow's data. Put ${{{name}}} in the tool's `headers` or in its URL's query, or send the body from a \
             tool with a `module` and secrets = [{{ name = {name:?}, body = true }}]",
            self.call.tool
        );
        Err(Failure::permanent(code::DENIED, message))
    }

    /// Checks the placeholders in a request's path, query and headers.
    pub(super) fn check_head(&self, origin: &Origin, head: &Parts) -> Result<(), Error> {
        for secret in self.grant.secrets.hidden() {
            let is_in_headers = head.headers.iter().any(|(name, value)| {
                secret.is_in(value.as_bytes())
                    || basic_credentials(name, value).is_some_and(|it| secret.is_in(it.as_bytes()))
            });
            let places = [
                (Place::Path, secret.is_in(head.uri.path().as_bytes())),
                (Place::Query, secret.is_in(head.uri.query().unwrap_or_default().as_bytes())),
                (Place::Header, is_in_headers),
            ];
            for (place, _) in places.into_iter().filter(|(_, is_there)| *is_there) {
                self.check_place(origin, secret, place)?;
            }
        }
        Ok(())
    }

    /// Refuses a placeholder that may not be at `place` in a request to `origin`.
    fn check_place(&self, origin: &Origin, secret: &Secret, place: Place) -> Result<(), Error> {
        let name = &secret.name;
        let why = if !secret.is_bound_to(origin) {
            // Clients repeat their headers when they follow a redirect, as to a download. That
            // server needs no secret, and gets only the placeholder.
            if place == Place::Header && self.grant.was_redirected.load(Ordering::Relaxed) {
                return Ok(());
            }
            let line = remedy::secret_for_host(&self.call.spec, name, origin);
            format!("the secret {name} is not bound to that host. {}", remedy::allow(&self.call.tool, &line))
        } else if place == Place::Path {
            format!(
                "the secret {name} is never swapped in a path. Send it in a header or in the query, or move it \
                 to `plain-secrets`, which gives the tool its value"
            )
        } else if place == Place::Body && !secret.may_be_in_body {
            let line = remedy::secret_in_body(&self.call.spec, name);
            format!("the secret {name} is not swapped in a body. {}", remedy::allow(&self.call.tool, &line))
        } else if place != Place::Header && self.call.input.strings().any(|text| secret.is_hidden_in(&text)) {
            // Tools put their input in queries and bodies, where a server may store or publish it.
            format!(
                "the step's input holds the placeholder of the secret {name}, and no secret is swapped into a \
                 flow's data. Read the variable {name} inside the tool"
            )
        } else {
            return Ok(());
        };
        Err(self.deny(&origin.to_string(), &format!("the request holds a placeholder, but {why}")))
    }

    /// Returns the body to send, metered and capped, with secrets swapped in where the manifest allows that.
    pub(super) async fn outbound(
        &self,
        origin: &Origin,
        head: &mut Parts,
        body: WasiBody,
        stopped: &Stopped,
    ) -> Result<WasiBody, Error> {
        // The body of a `url`, MCP or model tool is the flow's data. The first two have checked it
        // already, and a conversation must be able to quote an error that was scrubbed.
        let is_tools_own = self.call.spec.kind.endpoint().is_none() && self.call.spec.kind.model().is_none();
        let secrets = &self.grant.secrets;
        if !is_tools_own || secrets.hidden().next().is_none() {
            return Ok(self.streamed(body, None, stopped));
        }
        let may_swap = secrets.hidden().any(|secret| secret.may_be_in_body && secret.is_bound_to(origin));
        let is_read_ahead = match content_length(&head.headers) {
            Some(length) => may_swap || length <= CHECKED_AHEAD,
            // hyper sends these with no body, so a client need never finish one.
            None => may_swap && ![Method::GET, Method::HEAD].contains(&head.method),
        };
        if !is_read_ahead {
            return Ok(self.streamed(body, Some(origin.clone()), stopped));
        }
        let whole = self.read_whole(body, content_length(&head.headers)).await?;
        let whole = self.swap(origin, head, whole)?;
        head.headers.insert(header::CONTENT_LENGTH, whole.len().into());
        let body = Full::new(Bytes::from(whole)).map_err(|never| match never {}).boxed_unsync();
        Ok(self.streamed(body, None, stopped))
    }

    async fn read_whole(&self, mut body: WasiBody, length: Option<u64>) -> Result<Vec<u8>, Error> {
        let mut whole = Vec::new();
        // A client that has written all that it announced may wait for the answer before it finishes.
        while length != Some(whole.len() as u64) {
            match body.frame().await {
                Some(frame) => whole.extend_from_slice(&frame?.into_data().unwrap_or_default()),
                None if length.is_none() => break,
                None => return Err(Error::HttpRequestBodySize(Some(whole.len() as u64))),
            }
            self.check_size(whole.len())?;
        }
        Ok(whole)
    }

    fn check_size(&self, size: usize) -> Result<(), Error> {
        let size = size as u64;
        if size > self.max_body().0 { Err(Error::HttpRequestBodySize(Some(size))) } else { Ok(()) }
    }

    fn swap(&self, origin: &Origin, head: &Parts, mut body: Vec<u8>) -> Result<Vec<u8>, Error> {
        let media_type = answer::media_type(&head.headers);
        for secret in self.grant.secrets.hidden() {
            if !secret.is_in(&body) {
                continue;
            }
            self.check_place(origin, secret, Place::Body)?;
            let value = secret.encoded_for(media_type.as_ref());
            let mut swapped = Vec::new();
            let mut rest = &body[..];
            while let Some(found) = secret.placeholder.find(rest) {
                swapped.extend_from_slice(&rest[..found.range.start]);
                swapped.extend_from_slice(value.as_bytes());
                rest = &rest[found.range.end..];
                // At each swap, as a value can be a thousand times as long as its placeholder.
                self.check_size(swapped.len())?;
            }
            swapped.extend_from_slice(rest);
            self.check_size(swapped.len())?;
            body = swapped;
        }
        Ok(body)
    }

    /// Passes a body on as it comes. With an `origin`, it also refuses the placeholders in it.
    /// The piece that is refused is not sent, so the server never has a whole request.
    fn streamed(&self, body: WasiBody, origin: Option<Origin>, stopped: &Stopped) -> WasiBody {
        let attempt = self.clone();
        let mut size = 0;
        let mut recent = Vec::new();
        let mut check = move |piece: &Bytes| {
            size += piece.len();
            attempt.check_size(size)?;
            if let Some(origin) = &origin {
                recent.drain(..recent.len().saturating_sub(OVERLAP));
                recent.extend_from_slice(piece);
                for secret in attempt.grant.secrets.hidden().filter(|secret| secret.is_in(&recent)) {
                    attempt.check_place(origin, secret, Place::Body)?;
                }
            }
            attempt.call.count_bytes(piece.len());
            Ok(())
        };
        let stopped = stopped.clone();
        let frames = http_body_util::BodyStream::new(body).map(move |frame: Result<Frame<Bytes>, Error>| {
            let frame = frame?;
            if let Some(Err(error)) = frame.data_ref().map(&mut check) {
                *stopped.lock() = Some(error);
                return Err(Error::HttpRequestDenied);
            }
            Ok(frame)
        });
        StreamBody::new(frames).boxed_unsync()
    }
}
