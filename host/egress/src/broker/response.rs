//! Prepares a response for the tool. The body is decompressed, then capped at `max-body`, then scrubbed of secrets.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use tokio::sync::OwnedSemaphorePermit;

use super::GrantedCall;
use crate::{
    answer::{self, Chunks, Coding},
    body::Body,
    client::{OpenResponse, with_timeout},
    error::Error,
    secrets::{Patterns, Scrubber},
};

/// How long a response that is not 2xx is held back, while the start of its body arrives.
const EXPLANATION_WAIT: Duration = Duration::from_secs(2);

/// What the broker must remember of a request in order to handle its response.
pub(super) struct RequestFacts {
    pub(super) is_head: bool,
    /// The secrets to scrub from the response.
    pub(super) secret_patterns: Arc<Patterns>,
    pub(super) between_bytes_timeout: Option<Duration>,
    /// One of the tool's `max-requests`. It is held until the response's body ends.
    pub(super) permit: OwnedSemaphorePermit,
}

impl GrantedCall {
    /// Ends the request on the attempt, and returns the response as the tool may see it.
    pub(super) async fn receive(
        &self,
        open: OpenResponse,
        request: RequestFacts,
    ) -> Result<Response<Body>, Error> {
        let (mut head, body) = open.response.into_parts();
        let max_bytes = self.max_body().0;
        let has_secrets = !request.secret_patterns.is_empty();
        if has_secrets {
            scrub_headers(&mut head.headers, &request.secret_patterns)?;
        }

        let mut chunks = raw_chunks(body, max_bytes, request.between_bytes_timeout);
        match take_codings(&mut head, request.is_head) {
            Ok(codings) => {
                // Every layer is capped, as an inner layer can be huge and yet decode to nothing.
                for coding in codings.iter().rev() {
                    chunks = capped(coding.decode(chunks), max_bytes);
                }
            }
            Err(why) if has_secrets => chunks = withheld(chunks, why),
            // The tool may know this coding, and `Content-Encoding` still names it.
            Err(_) => {}
        }
        let call = self.call.clone();
        chunks = chunks.inspect_ok(move |chunk| call.count_bytes(chunk.len())).boxed();
        if has_secrets {
            chunks = scrubbed_in_any_charset(chunks, request.secret_patterns, head.headers.clone());
        }
        self.call.end_request();

        if !head.status.is_success() {
            chunks = with_explanation_ready(chunks).await;
        }
        // If the server refused the request, its status says all that matters, whatever becomes of the body.
        if answer::refusal(head.status, &head.headers).is_none() {
            // The request may have taken effect. If the body breaks off, the tool cannot learn the result.
            let call = self.call.clone();
            chunks = chunks.inspect_err(move |_| call.begin_request()).boxed();
        }
        let chunks = holding(chunks, (request.permit, open.connection));
        let frames = chunks.try_filter(|chunk| ready(!chunk.is_empty())).map_ok(Frame::data);
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}

/// Keeps `guard` until the body ends, fails or is dropped.
fn holding(chunks: Chunks, guard: impl Send + 'static) -> Chunks {
    let chunks = stream::try_unfold((chunks, guard), |(mut chunks, guard)| async move {
        Ok(chunks.try_next().await?.map(|chunk| (chunk, (chunks, guard))))
    });
    chunks.boxed()
}

fn scrub_headers(headers: &mut HeaderMap, patterns: &Patterns) -> Result<(), Error> {
    // Scrubbing can change the body's length.
    headers.remove(header::CONTENT_LENGTH);
    for value in headers.values_mut() {
        *value = HeaderValue::from_bytes(&patterns.scrub(value.as_bytes()))
            .map_err(|_| Error::InvalidResponseHeader)?;
    }
    Ok(())
}

/// Returns the codings to undo, and removes the headers that will be untrue once they are undone.
fn take_codings(head: &mut Parts, is_head: bool) -> Result<Vec<Coding>, String> {
    // The headers of these responses describe a body that is not being sent.
    if is_head || head.status == StatusCode::NOT_MODIFIED {
        return Ok(Vec::new());
    }
    let codings = answer::codings(&head.headers)?;
    if !codings.is_empty() {
        if head.status == StatusCode::PARTIAL_CONTENT {
            return Err("it is only a part of a compressed body".into());
        }
        for name in [header::CONTENT_ENCODING, header::TRANSFER_ENCODING, header::CONTENT_LENGTH] {
            head.headers.remove(name);
        }
    }
    Ok(codings)
}

/// The body as the server sends it.
fn raw_chunks(body: Incoming, max_bytes: u64, chunk_timeout: Option<Duration>) -> Chunks {
    let announced = body.size_hint().lower();
    // With HTTP/2, hyper repeats the `Content-Length` of a 204 or a 304, although there is no body.
    if announced > max_bytes && !body.is_end_stream() {
        return stream::iter([Err(Error::ResponseBodySize(announced))]).boxed();
    }
    let chunks = stream::try_unfold(body, move |mut body| async move {
        let frame =
            async { body.frame().await.transpose().map_err(|error| Error::Transport(Arc::new(error))) };
        let frame = with_timeout(chunk_timeout, Error::ReadTimeout, frame).await?;
        // Trailers are dropped, so they need no scrubbing.
        Ok(frame.map(|frame| (frame.into_data().unwrap_or_default(), body)))
    });
    capped(chunks.boxed(), max_bytes)
}

/// Gives an error instead of the chunk that would take the body over `max_bytes`.
fn capped(chunks: Chunks, max_bytes: u64) -> Chunks {
    let mut size = 0;
    let check = move |chunk: Result<Bytes, Error>| {
        size += chunk.as_ref().map_or(0, Bytes::len) as u64;
        if size > max_bytes { Err(Error::ResponseBodySize(size)) } else { chunk }
    };
    chunks.map(check).boxed()
}

/// Gives an error instead of the first byte. It is for a body that cannot be decompressed, and so cannot be scrubbed.
fn withheld(chunks: Chunks, why: String) -> Chunks {
    let why = format!("{why}, so secrets cannot be scrubbed from it");
    let refuse = move |_| ready(Err(Error::Undecodable(why.clone())));
    chunks.try_filter(|chunk| ready(!chunk.is_empty())).and_then(refuse).boxed()
}

/// Scrubs the body as UTF-8, and in any other character set that it may be in. The body is not converted, as it
/// may not be text at all. Each placeholder is written in the character set in which its secret was found.
fn scrubbed_in_any_charset(chunks: Chunks, patterns: Arc<Patterns>, headers: HeaderMap) -> Chunks {
    let scrubbing = async move {
        let (start, mut chunks) = answer::peek(chunks).await?;
        for charset in answer::other_charsets(&headers, &start) {
            if let Some(patterns) = patterns.in_charset(charset) {
                chunks = scrubbed(chunks, patterns.into());
            }
        }
        Ok::<_, Error>(scrubbed(chunks, patterns))
    };
    stream::once(scrubbing).try_flatten().boxed()
}

fn scrubbed(chunks: Chunks, patterns: Arc<Patterns>) -> Chunks {
    let scrubbed = stream::try_unfold(Some((chunks, Scrubber::new(patterns))), async |unfinished| {
        let Some((mut chunks, mut scrubber)) = unfinished else { return Ok(None) };
        Ok(Some(match chunks.try_next().await? {
            Some(chunk) => (scrubber.push(&chunk).into(), Some((chunks, scrubber))),
            None => (scrubber.finish().into(), None),
        }))
    });
    scrubbed.boxed()
}

/// Reads the start of an error response's body ahead of the tool, and joins it into one chunk. An SDK can then
/// quote the server's explanation in a failure, with a single read that does not wait.
async fn with_explanation_ready(chunks: Chunks) -> Chunks {
    let mut chunks = chunks.fuse();
    let mut start = Vec::new();
    let reading = async {
        while start.len() < answer::EXPLANATION_BYTES
            && let Some(chunk) = chunks.try_next().await?
        {
            start.extend_from_slice(&chunk);
        }
        Ok(())
    };
    let result = tokio::time::timeout(EXPLANATION_WAIT, reading).await;
    let mut read_ahead = vec![Ok(start.into())];
    if let Ok(Err(error)) = result {
        read_ahead.push(Err(error));
    }
    stream::iter(read_ahead).chain(chunks).boxed()
}
