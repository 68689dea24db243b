//! A tool's HTTP client: hyper-util's pooling client, on Loom's own connector.
//!
//! The client speaks HTTP/2 if the server offers it in the TLS handshake, and HTTP/1.1 otherwise.
//!
//! - Each tool has a client of its own, so tools never share a connection.
//! - A connection carries one request at a time, even with HTTP/2. `pool.rs` says why.
//! - Only `connector.rs` opens connections, and only to addresses that it has checked.
//! - A request is handed to a connection only while the node's lease is in force. It counts as sent from that moment.
//! - The client takes that back only on proof: hyper never started the request, the broker cut its body short, or
//!   an HTTP/2 server said that it ignored the request.
//! - A request that hyper has started is never sent again. Only the engine retries, with another attempt.
//!
//! The client knows nothing of secrets or of the allowlist. The broker deals with both before it calls the client.

mod connector;
mod dial;
#[cfg(test)]
pub(crate) mod fakes;
mod gate;
mod network;
mod pool;
mod request_body;
#[cfg(test)]
mod tests;
mod tls;

use std::{
    error::Error as _,
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use connector::Connector;
use futures_util::{FutureExt, future::BoxFuture};
use h2::Reason;
use http::{Request, Response, Uri, header, request::Parts};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, connect::capture_connection};
use loom_engine::attempt::ToolCall;
use loom_manifest::ToolSpec;
pub(crate) use network::{Network, SystemNetwork};
pub(crate) use pool::ConnectionUse;
use pool::{Loan, Pool};
use request_body::{BodyHandle, SharedBody};

use crate::{body::Body, error::Error, policy::Origin};

/// How many connections a request may be offered to, if each of them closes before it has started the request.
const MAX_OFFERS: u32 = 3;

/// The limits that a tool sets on the waits of one request. The attempt's own timeout applies in any case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    /// The longest wait for a connection. Waiting for a file descriptor does not count.
    pub connect: Option<Duration>,
    /// The longest wait for the head of the response, once the request has a connection.
    pub first_byte: Option<Duration>,
    /// The longest wait for each chunk of the response's body.
    pub between_bytes: Option<Duration>,
}

/// Runs `work`, but fails with `on_timeout` if it takes longer than `limit`.
pub(crate) async fn with_timeout<T, E>(
    limit: Option<Duration>,
    on_timeout: E,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, work).await.unwrap_or(Err(on_timeout)),
        None => work.await,
    }
}

/// The attempt that makes a request. [`ToolCall`] documents these methods, and the tests have a stand-in for it.
pub(crate) trait Caller: Send + Sync + 'static {
    fn wait_for_lease(&self) -> impl Future<Output = ()> + Send;
    fn wait_out_shortage(&self, why: &str) -> impl Future<Output = ()> + Send;
    fn begin_request(&self);
    fn end_request(&self);
}

impl Caller for ToolCall {
    async fn wait_for_lease(&self) {
        ToolCall::wait_for_lease(self).await;
    }

    async fn wait_out_shortage(&self, why: &str) {
        ToolCall::wait_out_shortage(self, why).await;
    }

    fn begin_request(&self) {
        ToolCall::begin_request(self);
    }

    fn end_request(&self) {
        ToolCall::end_request(self);
    }
}

/// Why a request got no response.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// Nothing was dialled, because the host's name resolves to this address.
    #[error("the host resolves to the private address {0}")]
    PrivateAddress(IpAddr),
    #[error(transparent)]
    Failed(#[from] Error),
}

/// A response whose body has yet to be read.
pub(crate) struct OpenResponse {
    pub(crate) response: Response<Incoming>,
    /// Must be kept until the body has been read.
    pub(crate) connection: ConnectionUse,
}

/// A request that has been handed to a connection.
struct InFlight {
    response: BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>,
    connection: ConnectionUse,
}

/// One tool's connections.
pub(crate) struct Client(Pool);

impl Client {
    /// Fails if the tool's `private-networks` or certificates are not valid.
    pub(crate) fn new(
        spec: &ToolSpec,
        proxy: Option<Origin>,
        network: Arc<dyn Network>,
    ) -> Result<Self, String> {
        Ok(Self(Pool::new(Connector::new(spec, proxy, network)?)))
    }

    /// Sends a request to `origin`, and waits for the head of the response. The request's URI is only a path
    /// and a query.
    ///
    /// If this returns a response, or an error that [may follow a delivery](Error::may_have_been_delivered), the
    /// request is left open on `caller`. After any other error, it is not.
    pub(crate) async fn send(
        &self,
        caller: &Arc<impl Caller>,
        origin: &Origin,
        request: Request<Body>,
        timeouts: Timeouts,
    ) -> Result<OpenResponse, SendError> {
        let (mut head, body) = request.into_parts();
        address_to(origin, &mut head)?;
        let body = SharedBody::new(&head, body);
        let mut offers = 0;
        loop {
            offers += 1;
            let InFlight { response, mut connection } =
                self.hand_to_connection(caller, origin, &head, &body, timeouts.connect).await?;
            let result = with_timeout(timeouts.first_byte, Error::ReadTimeout, response.map(Ok)).await?;
            let error = match result {
                Ok(response) => {
                    connection.note_response(body.is_uploading());
                    return Ok(OpenResponse { response, connection });
                }
                Err(error) => error,
            };
            if remote_http2_error(&error).and_then(h2::Error::reason) == Some(Reason::HTTP_1_1_REQUIRED) {
                self.0.stop_offering_http2(origin);
            }
            let error = classify(error, &body);
            if !error.may_have_been_delivered() {
                caller.end_request();
            }
            // After a GOAWAY, hyper keeps an HTTP/2 connection in the pool until a request is offered to it.
            // Servers send GOAWAY as a routine, so that must not fail the request.
            if body.is_started() || offers == MAX_OFFERS {
                return Err(error.into());
            }
        }
    }

    /// Gets a connection, and queues the request on it. It waits while the host is short of file descriptors.
    async fn hand_to_connection(
        &self,
        caller: &Arc<impl Caller>,
        origin: &Origin,
        head: &Parts,
        body: &SharedBody,
        connect_timeout: Option<Duration>,
    ) -> Result<InFlight, SendError> {
        loop {
            let request = Request::from_parts(head.clone(), body.handle());
            let trying = try_hand_to_connection(self.0.lend(origin), caller, request).map(Ok);
            let trying = with_timeout(connect_timeout, Error::ConnectTimeout, trying);
            let error = match only_under_lease(&**caller, trying).await? {
                Ok(in_flight) => return Ok(in_flight),
                Err(error) => error,
            };
            match error.source().and_then(|cause| cause.downcast_ref::<SendError>()) {
                Some(SendError::Failed(error)) if let Some(why) = network::shortage_in(error) => {
                    caller.wait_out_shortage(&why).await;
                }
                Some(connector_error) => return Err(connector_error.clone()),
                None => return Err(Error::NotDelivered(Arc::new(error)).into()),
            }
        }
    }
}

/// Drives hyper's client until it has chosen a connection for `request`. After an error, nothing has been sent.
///
/// The client races a dial against the pool, so the request may get a connection that another request opened.
/// It reports its choice and queues the request within one poll, so the request is noted in that same poll.
async fn try_hand_to_connection(
    loan: Loan,
    caller: &Arc<impl Caller>,
    mut request: Request<BodyHandle>,
) -> Result<InFlight, legacy::Error> {
    let chosen = capture_connection(&mut request);
    let mut response = loan.client.request(request);
    let early_result = poll_fn(|context| match response.poll_unpin(context) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending if chosen.connection_metadata().is_some() => Poll::Ready(None),
        Poll::Pending => Poll::Pending,
    })
    .await;
    let response = match early_result {
        Some(Err(error)) if chosen.connection_metadata().is_none() => return Err(error),
        Some(result) => std::future::ready(result).boxed(),
        None => response.boxed(),
    };
    caller.begin_request();
    Ok(InFlight { response, connection: ConnectionUse::begin(loan, &chosen, caller) })
}

/// Gives a request the absolute URI that hyper's client needs.
fn address_to(origin: &Origin, head: &mut Parts) -> Result<(), Error> {
    let path = head.uri.path_and_query().ok_or(Error::InvalidUri)?.clone();
    let uri = Uri::builder().scheme(origin.scheme()).authority(origin.authority()).path_and_query(path);
    head.uri = uri.build().map_err(|_| Error::InvalidUri)?;
    if origin.is_https {
        // HTTP/2 takes `:authority` from the URI, and some servers refuse a request that has `Host` as well.
        // If the connection turns out to be HTTP/1.1, hyper adds the header.
        head.headers.remove(header::HOST);
    }
    Ok(())
}

/// Runs `work`, but checks the node's lease before every poll. While the lease is not in force, `work` stands still.
///
/// One check at the start would not do. The lease can run out during a slow dial, and the poll that finishes the
/// dial also sends the request.
async fn only_under_lease<T>(caller: &impl Caller, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut lease = pin!(caller.wait_for_lease());
    poll_fn(|context| {
        ready!(lease.as_mut().poll(context));
        lease.set(caller.wait_for_lease());
        work.as_mut().poll(context)
    })
    .await
}

/// Decides what an error means for a request that had been handed to a connection.
fn classify(error: legacy::Error, body: &SharedBody) -> Error {
    if let Some(body_error) = body.error() {
        body_error
    } else if !body.is_started() || was_ignored_by_server(&error) {
        Error::NotDelivered(Arc::new(error))
    } else {
        Error::Transport(Arc::new(error))
    }
}

/// True if an HTTP/2 server has promised that it did not process the request (RFC 9113, section 8.7),
/// or has turned the request away because it requires HTTP/1.1.
///
/// The `h2` crate gives a server's GOAWAY as the error only to the streams above the last stream that the server
/// accepted. If the connection then closes, the accepted streams get an I/O error.
fn was_ignored_by_server(error: &legacy::Error) -> bool {
    let Some(error) = remote_http2_error(error) else { return false };
    error.is_go_away() || matches!(error.reason(), Some(Reason::REFUSED_STREAM | Reason::HTTP_1_1_REQUIRED))
}

/// The server's RST_STREAM or GOAWAY that caused `error`, if there was one.
fn remote_http2_error(error: &legacy::Error) -> Option<&h2::Error> {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).filter(|error| error.is_remote())
}
