//! Opens a tool's connections: it resolves the name, checks the addresses, dials, tunnels and starts TLS.
//!
//! For each connection, the name is resolved once and each of its addresses is checked. Only those addresses
//! are dialled, so a name cannot be rebound between the check and the dial.

use std::{
    io::{self, IoSlice},
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Uri, header};
use http_body_util::Empty;
use hyper::{client::conn::http1, rt::ReadBufCursor};
use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use loom_manifest::ToolSpec;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::{
    SendError,
    dial::first_to_connect,
    gate::WriteGate,
    network::{ByteStream, Network},
    tls, with_timeout,
};
use crate::{
    error::Error,
    policy::{AddressRule, Host, Origin, embedded_ipv4_or_self},
};

/// If a request gets another connection first, hyper finishes its dial in the background, where the attempt's
/// timeout does not apply. Without this limit, a silent server could keep that file descriptor for ever.
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Connector {
    address_rule: Arc<AddressRule>,
    proxy: Option<Arc<Origin>>,
    tls: TlsConnector,
    network: Arc<dyn Network>,
}

impl Connector {
    pub(super) fn new(
        spec: &ToolSpec,
        proxy: Option<Origin>,
        network: Arc<dyn Network>,
    ) -> Result<Self, String> {
        Ok(Self {
            address_rule: Arc::new(AddressRule::new(&spec.access.private_networks)?),
            proxy: proxy.map(Arc::new),
            tls: tls::connector(spec)?,
            network,
        })
    }

    pub(super) fn without_http2(&self) -> Self {
        Self { tls: tls::without_http2(&self.tls), ..self.clone() }
    }

    async fn connect(self, uri: Uri) -> Result<Transport, SendError> {
        let origin = Origin::of(&uri).map_err(|_| Error::InvalidUri)?;
        let addresses = self.resolve(&origin.host).await?;
        if let Some(address) =
            addresses.iter().find(|address| !self.address_rule.allows(&origin.host, **address))
        {
            return Err(SendError::PrivateAddress(embedded_ipv4_or_self(*address)));
        }
        let stream = match &self.proxy {
            None => first_to_connect(addresses, origin.port, |address| self.dial(address)).await?,
            Some(proxy) => {
                first_to_connect(addresses, origin.port, |address| self.tunnel(proxy, address)).await?
            }
        };
        if !origin.is_https {
            return Ok(Transport { stream: TokioIo::new(stream), gate: None });
        }
        let handshake = self.start_tls(origin.host, stream);
        Ok(with_timeout(Some(TLS_HANDSHAKE_TIMEOUT), Error::ConnectTimeout, handshake).await?)
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>, Error> {
        match host {
            Host::Address(address) => Ok(vec![*address]),
            Host::Name(name) => {
                self.network.resolve(name).await.map_err(|error| Error::Dns(error.to_string()))
            }
        }
    }

    async fn dial(&self, address: SocketAddr) -> Result<Box<dyn ByteStream>, Error> {
        self.network.connect(address).await.map_err(|error| Error::Connect(error.into()))
    }

    /// Asks the proxy for a tunnel to a checked address. The proxy never gets the name, as it could resolve
    /// the name to another address.
    async fn tunnel(&self, proxy: &Origin, address: SocketAddr) -> Result<Box<dyn ByteStream>, Error> {
        let broken = |error: hyper::Error| Error::NotDelivered(Arc::new(error));
        let proxy_addresses = self.resolve(&proxy.host).await?;
        let stream = first_to_connect(proxy_addresses, proxy.port, |address| self.dial(address)).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
        tokio::spawn(connection.with_upgrades());
        let request = Request::connect(address.to_string()).header(header::HOST, address.to_string());
        let request = request.body(Empty::<Bytes>::new()).map_err(|_| Error::InvalidUri)?;
        let response = sender.send_request(request).await.map_err(broken)?;
        if !response.status().is_success() {
            let refusal = io::Error::other(format!("the proxy answered {}", response.status()));
            return Err(Error::Connect(refusal.into()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(broken)?)))
    }

    async fn start_tls(&self, host: Host, stream: Box<dyn ByteStream>) -> Result<Transport, Error> {
        let name = match host {
            Host::Address(address) => ServerName::from(address),
            Host::Name(name) => name.try_into().map_err(|_| Error::InvalidUri)?,
        };
        let stream = self.tls.connect(name, stream).await.map_err(|error| Error::Tls(error.into()))?;
        let (_, session) = stream.get_ref();
        let is_http2 = session.alpn_protocol() == Some(tls::ALPN_HTTP2);
        Ok(Transport { stream: TokioIo::new(Box::new(stream)), gate: is_http2.then(WriteGate::default) })
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Transport;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Transport, SendError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        self.clone().connect(uri).boxed()
    }
}

/// An open connection, in the form that hyper's client needs.
pub(super) struct Transport {
    stream: TokioIo<Box<dyn ByteStream>>,
    /// Only an HTTP/2 connection has a gate.
    gate: Option<WriteGate>,
}

impl Transport {
    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &self.gate {
            Some(gate) => gate.poll_writable(context),
            None => Poll::Ready(Ok(())),
        }
    }
}

impl Connection for Transport {
    fn connected(&self) -> Connected {
        match &self.gate {
            Some(gate) => Connected::new().negotiated_h2().extra(gate.clone()),
            None => Connected::new(),
        }
    }
}

impl hyper::rt::Read for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(gate) = &self.gate {
            gate.check_not_closed(context)?;
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl hyper::rt::Write for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(context))?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(context))?;
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_writable(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
