//! The compression of an answer's body, and undoing it as the body streams in.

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
use wasmtime_wasi_http::Error;

/// A body, as it streams in.
pub(crate) type Pieces = BoxStream<'static, Result<Bytes, Error>>;

/// A decoder yields at most this much at a time, so a size limit stops it soon after it is passed.
const PIECE: usize = 32 << 10;
/// 8 MiB. RFC 9659 forbids a larger window in HTTP, and the window is the host's memory.
const ZSTD_WINDOW_LOG: u32 = 23;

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
    pub(crate) fn decode(self, body: Pieces) -> Pieces {
        let decoded = async move {
            let (start, body) = peek(body).await?;
            // Servers label an empty body too, though no compressor makes one.
            Ok::<_, Error>(if start.is_empty() { body } else { self.decode_after(&start, body) })
        };
        stream::once(decoded).try_flatten().boxed()
    }

    fn decode_after(self, start: &[u8], body: Pieces) -> Pieces {
        let reader = body.map_err(io::Error::other).into_async_read();
        match self {
            Self::Gzip => {
                let mut decoder = GzipDecoder::new(reader);
                decoder.multiple_members(true);
                self.pieces(decoder)
            }
            Self::Deflate if is_zlib(start) => self.pieces(ZlibDecoder::new(reader)),
            // Some servers leave out the zlib wrapper that the standard asks for.
            Self::Deflate => self.pieces(DeflateDecoder::new(reader)),
            Self::Brotli => self.pieces(BrotliDecoder::new(reader)),
            Self::Zstd => {
                let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                let mut decoder = ZstdDecoder::with_params(reader, &[window]);
                decoder.multiple_members(true);
                self.pieces(decoder)
            }
        }
    }

    fn pieces(self, decoder: impl AsyncRead + Send + Unpin + 'static) -> Pieces {
        let pieces = stream::try_unfold(decoder, |mut decoder| async move {
            let mut piece = vec![0; PIECE];
            let length = decoder.read(&mut piece).await?;
            piece.truncate(length);
            Ok((length > 0).then_some((Bytes::from(piece), decoder)))
        });
        // An error of the body that is being decoded comes back as it went in.
        let explain = move |error: io::Error| {
            error.downcast().unwrap_or_else(|error| {
                let name = format!("{self:?}").to_lowercase();
                Error::HttpResponseContentCoding(Some(format!("it is not valid {name} ({error})")))
            })
        };
        pieces.map_err(explain).boxed()
    }
}

/// Whether these bytes start with the header of RFC 1950.
fn is_zlib(start: &[u8]) -> bool {
    matches!(start, &[method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

/// Returns at least the first two bytes of `body`, if it has that many, and then the whole body.
pub(crate) async fn peek(body: Pieces) -> Result<(Bytes, Pieces), Error> {
    let mut body = body.fuse();
    let mut start = Vec::new();
    while start.len() < 2
        && let Some(piece) = body.try_next().await?
    {
        start.extend_from_slice(&piece);
    }
    let start = Bytes::from(start);
    Ok((start.clone(), stream::iter([Ok(start)]).chain(body).boxed()))
}
