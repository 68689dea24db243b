//! The ways in which a request can fail.

use std::{io, sync::Arc};

/// Why a request got no response, or why the response's body broke off.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The tool's settings do not allow the request. The broker has noted the reason on the attempt.
    #[error("HTTP request denied")]
    Denied,
    /// The request's URL is malformed, or became so when a secret was swapped in.
    #[error("invalid HTTP request URI")]
    InvalidUri,
    /// The attempt already has `max-requests` requests open.
    #[error("connection limit reached")]
    TooManyRequests,
    /// The request's body is over `max-body`, or is shorter than its `Content-Length`.
    #[error("HTTP request body size exceeds limit: {0} bytes")]
    RequestBodySize(u64),
    /// The host's name could not be looked up.
    #[error("DNS error: rcode {0}")]
    Dns(String),
    /// The host's name has no address.
    #[error("destination not found")]
    NoAddress,
    /// No address of the server accepted a connection, or the proxy refused the tunnel.
    #[error("connection error: {0}")]
    Connect(#[source] Arc<io::Error>),
    /// Connecting took too long.
    #[error("connection timeout")]
    ConnectTimeout,
    /// The TLS handshake failed.
    #[error("TLS error: {0}")]
    Tls(#[source] Arc<io::Error>),
    /// The connection failed before the request left, or an HTTP/2 server said that it ignored the request.
    #[error("the server did not take the request: {0}")]
    NotDelivered(#[source] Arc<dyn std::error::Error + Send + Sync>),
    /// The connection or the protocol failed after the request may have left.
    #[error("HTTP transport error: {0}")]
    Transport(#[source] Arc<dyn std::error::Error + Send + Sync>),
    /// The tool abandoned the request's body before its end.
    #[error("the tool did not finish the request's body")]
    RequestBodyAborted,
    /// The response, or the next chunk of its body, did not arrive in time.
    #[error("connection read timeout")]
    ReadTimeout,
    /// A header of the response was not valid after its secrets had been scrubbed.
    #[error("HTTP protocol error")]
    InvalidResponseHeader,
    /// The response's body is over `max-body`.
    #[error("HTTP response body size exceeds limit: {0} bytes")]
    ResponseBodySize(u64),
    /// The response's body cannot be decompressed. The text finishes the sentence "the answer cannot be decoded: …".
    #[error("the answer cannot be decoded: {0}")]
    Undecodable(String),
}

impl Error {
    /// True if the server may have acted on the request.
    pub fn may_have_been_delivered(&self) -> bool {
        match self {
            // The broker may refuse a body while it streams. The server then never has a whole request.
            Self::Denied
            | Self::InvalidUri
            | Self::TooManyRequests
            | Self::RequestBodySize(_)
            | Self::Dns(_)
            | Self::NoAddress
            | Self::Connect(_)
            | Self::ConnectTimeout
            | Self::Tls(_)
            | Self::NotDelivered(_) => false,
            Self::Transport(_)
            | Self::RequestBodyAborted
            | Self::ReadTimeout
            | Self::InvalidResponseHeader
            | Self::ResponseBodySize(_)
            | Self::Undecodable(_) => true,
        }
    }
}
