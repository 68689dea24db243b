//! Decompresses a response's body as it streams in.

use std::io;

use async_compression::{
    futures::bufread::{BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder},
    zstd::DParameter,
};
use bytes::Bytes;
use futures_util::{
    AsyncRead, AsyncReadExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::error::Error;

/// A response's body, as a stream of chunks.
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Error>>;

/// A decoder yields at most this much at a time, so decoding stops soon after a body passes its size limit.
const CHUNK_BYTES: usize = 32 << 10;
/// The window is at most 8 MiB. RFC 9659 forbids a larger window in HTTP, and the window takes up the host's memory.
const ZSTD_WINDOW_LOG: u32 = 23;

/// A value of `Content-Encoding` that the broker can undo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// `name` is in lower case.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Undoes this coding. Nothing is read from `body` until the result is read.
    pub(crate) fn decode(self, body: Chunks) -> Chunks {
        let decoded = async move {
            let (start, body) = peek(body).await?;
            // Servers label even an empty body as compressed, although no compressor outputs zero bytes.
            Ok::<_, Error>(if start.is_empty() { body } else { self.start_decoder(&start, body) })
        };
        stream::once(decoded).try_flatten().boxed()
    }

    fn start_decoder(self, start: &[u8], body: Chunks) -> Chunks {
        let reader = body.map_err(io::Error::other).into_async_read();
        match self {
            Self::Gzip => {
                let mut decoder = GzipDecoder::new(reader);
                decoder.multiple_members(true);
                self.read_chunks(decoder)
            }
            Self::Deflate if is_zlib(start) => self.read_chunks(ZlibDecoder::new(reader)),
            // Some servers leave out the zlib wrapper that the standard asks for.
            Self::Deflate => self.read_chunks(DeflateDecoder::new(reader)),
            Self::Brotli => self.read_chunks(BrotliDecoder::new(reader)),
            Self::Zstd => {
                let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                let mut decoder = ZstdDecoder::with_params(reader, &[window]);
                decoder.multiple_members(true);
                self.read_chunks(decoder)
            }
        }
    }

    fn read_chunks(self, decoder: impl AsyncRead + Send + Unpin + 'static) -> Chunks {
        let chunks = stream::try_unfold(decoder, |mut decoder| async move {
            let mut chunk = vec![0; CHUNK_BYTES];
            let length = decoder.read(&mut chunk).await?;
            chunk.truncate(length);
            Ok((length > 0).then_some((Bytes::from(chunk), decoder)))
        });
        // An error of the underlying body is passed on unchanged. Any other error is the decoder's.
        let explain = move |error: io::Error| {
            error.downcast().unwrap_or_else(|error| {
                let name = format!("{self:?}").to_lowercase();
                Error::Undecodable(format!("it is not valid {name} ({error})"))
            })
        };
        chunks.map_err(explain).boxed()
    }
}

/// True if these bytes start with a zlib header, as RFC 1950 defines it.
fn is_zlib(start: &[u8]) -> bool {
    matches!(start, &[method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

/// Returns the start of `body`, and also the whole body. The start has at least two bytes, unless the body is shorter.
pub(crate) async fn peek(body: Chunks) -> Result<(Bytes, Chunks), Error> {
    let mut body = body.fuse();
    let mut start = Vec::new();
    while start.len() < 2
        && let Some(chunk) = body.try_next().await?
    {
        start.extend_from_slice(&chunk);
    }
    let start = Bytes::from(start);
    Ok((start.clone(), stream::iter([Ok(start)]).chain(body).boxed()))
}
