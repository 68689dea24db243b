//! An answer on its way to the tool: decompressed, then held to `max-body`, then scrubbed.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime_wasi_http::{Error, WasiBody};

use super::{
    Granted,
    answer::{self, Coding, Pieces},
    exchange::within,
    scrub::{Patterns, Scrubber},
};

/// How long a refusal is held back while its explanation arrives.
const EXPLANATION_WAIT: Duration = Duration::from_secs(2);

/// What the broker knows of the request that an answer is for.
pub(super) struct Asked {
    pub(super) is_head: bool,
    /// The secrets to scrub.
    pub(super) patterns: Arc<Patterns>,
    /// The longest wait for a piece of the body.
    pub(super) patience: Option<Duration>,
    /// Its place among the tool's `max-requests`, which it holds until the body ends.
    pub(super) place: OwnedSemaphorePermit,
}

impl Granted {
    pub(super) async fn inbound(
        &self,
        response: Response<Incoming>,
        asked: Asked,
    ) -> Result<Response<WasiBody>, Error> {
        let (mut head, body) = response.into_parts();
        let most = self.max_body().0;
        let has_secrets = !asked.patterns.is_empty();
        if has_secrets {
            scrub_headers(&mut head.headers, &asked.patterns)?;
        }

        let mut pieces = received(body, most, asked.patience);
        match take_codings(&mut head, asked.is_head) {
            // Every layer is capped, as an inner one can be huge and yet decode to nothing.
            Ok(codings) => {
                pieces = codings.iter().rfold(pieces, |pieces, coding| capped(coding.decode(pieces), most));
            }
            Err(why) if has_secrets => pieces = withheld(pieces, why),
            // The tool may know this coding. `Content-Encoding` still names it.
            Err(_) => {}
        }
        let call = self.call.clone();
        pieces = pieces.inspect_ok(move |piece| call.count_bytes(piece.len())).boxed();
        if has_secrets {
            pieces = scrubbed_in_any_charset(pieces, asked.patterns, head.headers.clone());
        }
        self.call.end_request();

        if !head.status.is_success() {
            pieces = with_explanation_ready(pieces).await;
        }
        // A refusal's status has told the host all that it can know, whatever becomes of the body.
        let is_refused = answer::refusal(head.status, &head.headers).is_some();
        let call = self.call.clone();
        let pieces = pieces.inspect_err(move |_| {
            if !is_refused {
                // The request may have taken effect, and the tool cannot learn with what result.
                call.begin_request();
            }
        });
        let frames = stream::try_unfold((pieces, asked.place), async |(mut pieces, place)| {
            Ok(pieces.try_next().await?.map(|piece| (piece, (pieces, place))))
        });
        let frames = frames.try_filter(|piece| ready(!piece.is_empty())).map_ok(Frame::data);
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}

fn scrub_headers(headers: &mut HeaderMap, patterns: &Patterns) -> Result<(), Error> {
    // Scrubbing can change the body's length.
    headers.remove(header::CONTENT_LENGTH);
    for value in headers.values_mut() {
        *value = HeaderValue::from_bytes(&patterns.scrub(value.as_bytes()))
            .map_err(|_| Error::HttpProtocolError)?;
    }
    Ok(())
}

/// Returns the codings to undo, and removes the headers that will be untrue once they are undone.
fn take_codings(head: &mut Parts, is_head: bool) -> Result<Vec<Coding>, String> {
    // These headers describe a body that is not being sent.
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
fn received(body: Incoming, most: u64, patience: Option<Duration>) -> Pieces {
    let announced = body.size_hint().lower();
    if announced > most {
        return stream::iter([Err(Error::HttpResponseBodySize(Some(announced)))]).boxed();
    }
    let pieces = stream::try_unfold(body, move |mut body| async move {
        let frame = async { body.frame().await.transpose().map_err(Error::Hyper) };
        let frame = within(patience, Error::ConnectionReadTimeout, frame).await?;
        // Trailers are dropped, so they need no scrubbing.
        Ok(frame.map(|frame| (frame.into_data().unwrap_or_default(), body)))
    });
    capped(pieces.boxed(), most)
}

/// Fails in place of the piece that would take the body over `most` bytes.
fn capped(pieces: Pieces, most: u64) -> Pieces {
    let mut size = 0;
    let check = move |piece: Result<Bytes, Error>| {
        size += piece.as_ref().map_or(0, Bytes::len) as u64;
        if size > most { Err(Error::HttpResponseBodySize(Some(size))) } else { piece }
    };
    pieces.map(check).boxed()
}

/// Fails in place of the first byte of a body that cannot be decoded, and so cannot be scrubbed.
fn withheld(pieces: Pieces, why: String) -> Pieces {
    let why = format!("{why}, so secrets cannot be scrubbed from it");
    let refuse = move |_| ready(Err(Error::HttpResponseContentCoding(Some(why.clone()))));
    pieces.try_filter(|piece| ready(!piece.is_empty())).and_then(refuse).boxed()
}

/// Scrubs UTF-8, and any other character set that the body may be in. The body is not converted, as
/// it may not be text at all: a placeholder is written in the character set that its secret was in.
fn scrubbed_in_any_charset(pieces: Pieces, patterns: Arc<Patterns>, headers: HeaderMap) -> Pieces {
    let scrubbing = async move {
        let (start, mut pieces) = answer::peek(pieces).await?;
        for charset in answer::other_charsets(&headers, &start) {
            if let Some(patterns) = patterns.in_charset(charset) {
                pieces = scrubbed(pieces, patterns.into());
            }
        }
        Ok::<_, Error>(scrubbed(pieces, patterns))
    };
    stream::once(scrubbing).try_flatten().boxed()
}

fn scrubbed(pieces: Pieces, patterns: Arc<Patterns>) -> Pieces {
    let scrubbed = stream::try_unfold(Some((pieces, Scrubber::new(patterns))), async |unfinished| {
        let Some((mut pieces, mut scrubber)) = unfinished else { return Ok(None) };
        Ok(Some(match pieces.try_next().await? {
            Some(piece) => (scrubber.push(&piece).into(), Some((pieces, scrubber))),
            None => (scrubber.finish().into(), None),
        }))
    });
    scrubbed.boxed()
}

/// Reads the start of a refusal's body ahead, and makes that one piece. An SDK can then put the
/// explanation in a failure with a single read that does not wait.
async fn with_explanation_ready(pieces: Pieces) -> Pieces {
    let mut pieces = pieces.fuse();
    let mut start = Vec::new();
    let reading = async {
        while start.len() < answer::EXPLANATION_BYTES
            && let Some(piece) = pieces.try_next().await?
        {
            start.extend_from_slice(&piece);
        }
        Ok(())
    };
    let broken = tokio::time::timeout(EXPLANATION_WAIT, reading).await.ok().and_then(Result::err);
    stream::iter([Ok(start.into())]).chain(stream::iter(broken.map(Err))).chain(pieces).boxed()
}
