//! Checks where a request holds placeholders, has `secrets/swap.rs` swap in their values, and meters the body.
//!
//! If a placeholder would not be swapped, the broker denies the request and names the fix. Sending it would cause
//! a confusing 401, or make the server store it in place of the secret. There are two exceptions. After a redirect,
//! a header may take a placeholder to another host. A body that is the flow's data, such as a prompt, is not searched.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{Method, header, request::Parts};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use loom_journal::{Failure, code};

use super::{GrantedCall, remedy};
use crate::{
    body::{self, Body, check_request_size, content_length},
    error::Error,
    policy::{Origin, has_flow_data_as_body},
    secrets::{Secret, basic_credentials},
};

/// A body of up to this size is checked before anything is sent. A larger body is checked as it streams.
const MAX_READ_AHEAD_BYTES: u64 = 1 << 20;
/// How much of a streaming body is searched again together with the next chunk. No placeholder is longer than this,
/// unless its name has hundreds of characters.
const OVERLAP_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq)]
enum RequestPart {
    Path,
    Query,
    Header,
    Body,
}

impl GrantedCall {
    /// Refuses the input of a `url` or MCP tool if it holds a placeholder. The input is the flow's data, and no
    /// secret is swapped into that.
    pub fn check_input(&self) -> Result<(), Failure> {
        let input = self.call.input.text().as_bytes();
        let Some(Secret { name, .. }) =
            self.secrets().hidden().find(|secret| secret.has_placeholder_in(input))
        else {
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

    /// Swaps the secrets into `head` and `body`, and returns the body to send.
    pub(super) async fn swap_in_secrets(
        &self,
        origin: &Origin,
        head: &mut Parts,
        body: Body,
    ) -> Result<Body, Error> {
        self.check_head(origin, head)?;
        let body = self.prepare_body(origin, head, body).await?;
        self.secrets().swap_into_head(origin, head).map_err(|_| Error::InvalidUri)?;
        Ok(body)
    }

    /// Checks the placeholders in a request's path, query and headers.
    fn check_head(&self, origin: &Origin, head: &Parts) -> Result<(), Error> {
        for secret in self.secrets().hidden() {
            if secret.has_placeholder_in(head.uri.path().as_bytes()) {
                self.check_placeholder(origin, secret, RequestPart::Path)?;
            }
            if secret.has_placeholder_in(head.uri.query().unwrap_or_default().as_bytes()) {
                self.check_placeholder(origin, secret, RequestPart::Query)?;
            }
            for (name, value) in &head.headers {
                let credentials = basic_credentials(name, value).unwrap_or_default();
                if secret.has_placeholder_in(value.as_bytes())
                    || secret.has_placeholder_in(credentials.as_bytes())
                {
                    self.check_placeholder(origin, secret, RequestPart::Header)?;
                }
            }
        }
        Ok(())
    }

    /// Denies the request unless the placeholder of `secret` may be in this `part` of a request to `origin`.
    fn check_placeholder(&self, origin: &Origin, secret: &Secret, part: RequestPart) -> Result<(), Error> {
        let name = &secret.name;
        let is_in_input = || self.call.input.strings().any(|text| secret.has_disguised_placeholder_in(&text));
        let why = if !secret.is_bound_to(origin) {
            // HTTP libraries repeat their headers when they follow a redirect, for example to a download.
            // The second server needs no secret, and gets only the placeholder.
            if part == RequestPart::Header && self.grant.was_redirected.load(Ordering::Relaxed) {
                return Ok(());
            }
            let fix = remedy::bind_secret_to(&self.call, name, origin);
            format!("the secret {name} is not bound to that host. {fix}")
        } else if part == RequestPart::Path {
            format!(
                "the secret {name} is never swapped in a path. Send it in a header or in the query, or move it \
                 to `plain-secrets`, which gives the tool its value"
            )
        } else if part == RequestPart::Body && !secret.may_be_in_body {
            let fix = remedy::allow_secret_in_body(&self.call, name);
            format!("the secret {name} is not swapped in a body. {fix}")
        } else if part != RequestPart::Header && is_in_input() {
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

    /// Returns the body to send. It is metered and capped, and has the secrets that the manifest allows in a body.
    async fn prepare_body(&self, origin: &Origin, head: &mut Parts, body: Body) -> Result<Body, Error> {
        // The flow's data is not searched. `url` and MCP tools have checked their input already.
        // A prompt may quote a scrubbed error that contains a placeholder, and that must not be denied.
        if has_flow_data_as_body(&self.call.spec) || self.secrets().hidden().next().is_none() {
            return Ok(self.metered(body));
        }
        let may_swap =
            self.secrets().hidden().any(|secret| secret.may_be_in_body && secret.is_bound_to(origin));
        let length = content_length(&head.headers);
        let should_read_ahead = match length {
            Some(length) => may_swap || length <= MAX_READ_AHEAD_BYTES,
            // A GET or HEAD is sent with no body, so the tool may never finish its body.
            None => may_swap && !matches!(head.method, Method::GET | Method::HEAD),
        };
        if !should_read_ahead {
            return Ok(self.metered_and_searched(body, origin.clone()));
        }
        let mut bytes = self.read_whole(body, length).await?;
        let media_type = body::media_type(&head.headers);
        for secret in self.secrets().hidden() {
            if secret.has_placeholder_in(&bytes) {
                self.check_placeholder(origin, secret, RequestPart::Body)?;
                bytes = secret.swap_into_body(&bytes, media_type.as_ref(), self.max_body().0)?;
            }
        }
        head.headers.insert(header::CONTENT_LENGTH, bytes.len().into());
        Ok(self.metered(body::full(bytes)))
    }

    async fn read_whole(&self, mut body: Body, length: Option<u64>) -> Result<Vec<u8>, Error> {
        let mut whole = Vec::new();
        // A tool that has written all that it announced may wait for the response before it finishes the body.
        while length != Some(whole.len() as u64) {
            match body.frame().await {
                Some(frame) => whole.extend_from_slice(&frame?.into_data().unwrap_or_default()),
                None if length.is_none() => break,
                None => return Err(Error::RequestBodySize(whole.len() as u64)),
            }
            check_request_size(whole.len(), self.max_body().0)?;
        }
        Ok(whole)
    }

    fn metered(&self, body: Body) -> Body {
        self.metered_and_checked(body, |_| Ok(()))
    }

    /// Also denies the request if a placeholder turns up in the body.
    fn metered_and_searched(&self, body: Body, origin: Origin) -> Body {
        let granted = self.clone();
        let mut recent = Vec::new();
        self.metered_and_checked(body, move |chunk| {
            recent.drain(..recent.len().saturating_sub(OVERLAP_BYTES));
            recent.extend_from_slice(chunk);
            for secret in granted.secrets().hidden().filter(|secret| secret.has_placeholder_in(&recent)) {
                granted.check_placeholder(&origin, secret, RequestPart::Body)?;
            }
            Ok(())
        })
    }

    /// Passes a body on as it comes, and counts its bytes. A chunk that exceeds `max-body` or fails `check` is not
    /// sent, so the server never has a whole request.
    fn metered_and_checked(
        &self,
        body: Body,
        mut check: impl FnMut(&Bytes) -> Result<(), Error> + Send + 'static,
    ) -> Body {
        let call = self.call.clone();
        let max_bytes = self.max_body().0;
        let mut size = 0;
        let frames = BodyStream::new(body).map(move |frame| {
            let frame = frame?;
            if let Some(chunk) = frame.data_ref() {
                size += chunk.len();
                check_request_size(size, max_bytes)?;
                check(chunk)?;
                call.count_bytes(chunk.len());
            }
            Ok(frame)
        });
        StreamBody::new(frames).boxed_unsync()
    }
}
