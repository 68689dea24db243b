//! One tool's way out: what it may reach, and its connections there.
//!
//! A name is resolved once, the answer is checked, and the connection goes to that very address,
//! so a name cannot be rebound in between. Tools never share a connection.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, header};
use http_body_util::Empty;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use loom_engine::{
    attempt::ToolCall,
    capacity::shortage::{DescriptorUser, check_descriptors, is_shortage},
};
use loom_manifest::ToolSpec;
use parking_lot::Mutex;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{Instant, timeout},
};
use tokio_rustls::TlsConnector;
use wasmtime_wasi_http::{Error, WasiBody};

use super::{
    addresses::{is_private, unwrap},
    allowlist::{Entry, Host, Origin},
};

/// Well under any server's keep-alive. A request that crosses the server's close goes
/// unanswered, and for a tool that is not idempotent that means calling an operator.
const IDLE: Duration = Duration::from_secs(1);
/// For each of a name's addresses.
const CONNECT: Duration = Duration::from_secs(10);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// The resolver and the connector.
#[async_trait]
pub(crate) trait Network: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Io>>;
}

pub(crate) struct SystemNetwork;

#[async_trait]
impl Network for SystemNetwork {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        check_descriptors(DescriptorUser::Tool)?;
        match tokio::net::lookup_host((name, 0)).await {
            Ok(found) => Ok(found.map(|address| address.ip()).collect()),
            // A resolver that cannot open its files or its socket may say only that the name is unknown.
            Err(error) => check_descriptors(DescriptorUser::Client).and(Err(error)),
        }
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Io>> {
        check_descriptors(DescriptorUser::Tool)?;
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

/// Why there is no connection.
#[derive(Debug)]
pub(crate) enum Unreached {
    /// The origin is not on the allowlist.
    Unlisted,
    /// Its name resolves to this private address.
    Private(IpAddr),
    Failed(Error),
}

/// A connection, and since when it has been idle.
type Idle = (SendRequest<WasiBody>, Instant);

pub(crate) struct Route {
    pub(crate) allowlist: Vec<Entry>,
    private_networks: Vec<IpNet>,
    proxy: Option<Origin>,
    tls: TlsConnector,
    network: Arc<dyn Network>,
    idle: Mutex<HashMap<Origin, Vec<Idle>>>,
}

/// A `url` tool may reach its own origin.
pub(crate) fn allowlist(spec: &ToolSpec) -> Result<Vec<Entry>, String> {
    match spec.kind.endpoint() {
        Some(endpoint) => Ok(vec![origin_of(&endpoint.url)?.into()]),
        None => spec.access.egress.iter().map(|entry| entry.parse()).collect(),
    }
}

fn origin_of(url: &str) -> Result<Origin, String> {
    let uri =
        super::secrets::expand(url).parse().map_err(|_| "write it like \"https://api.example.com/path\"");
    // Not quoted, as it may hold a password.
    uri.and_then(|uri| Origin::of(&uri))
        .map_err(|problem| format!("that is not a URL that Loom takes: {problem}"))
}

fn tls(spec: &ToolSpec) -> Result<TlsConnector, String> {
    let unusable = |path: &Path, error: &dyn std::fmt::Display| {
        format!("cannot use the PEM file {}: {error}", path.display())
    };
    let certificates = |path: &Path| match CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
    {
        Ok(found) if found.is_empty() => Err(unusable(path, &"it holds no certificate")),
        found => found.map_err(|error| unusable(path, &error)),
    };
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    if let Some(path) = &spec.access.ca {
        certificates(path)?
            .into_iter()
            .try_for_each(|it| roots.add(it))
            .map_err(|error| unusable(path, &error))?;
    }
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .expect("the provider has them")
        .with_root_certificates(roots);
    let config = match (&spec.access.client_cert, &spec.access.client_key) {
        (None, None) => config.with_no_client_auth(),
        (Some(chain), Some(path)) => {
            let pem = std::fs::read(path).map_err(|error| unusable(path, &error))?;
            // The parser's own error may quote the file.
            let key = PrivateKeyDer::from_pem_slice(&pem)
                .map_err(|_| unusable(path, &"it holds no private key"))?;
            config.with_client_auth_cert(certificates(chain)?, key).map_err(|error| unusable(path, &error))?
        }
        _ => return Err("`client-cert` and `client-key` go together".into()),
    };
    Ok(Arc::new(config).into())
}

impl Route {
    pub(crate) fn new(spec: &ToolSpec, network: Arc<dyn Network>) -> Result<Self, String> {
        let range = |text: &String| {
            text.parse().map_err(|_| format!("{text:?} is not a range; write it like \"10.0.0.0/8\""))
        };
        let proxy = spec
            .access
            .proxy
            .as_deref()
            .map(origin_of)
            .transpose()
            .map_err(|why| format!("`proxy`: {why}"))?;
        if proxy.as_ref().is_some_and(|proxy| proxy.is_https) {
            return Err("`proxy` must start with http://; HTTPS is tunnelled through it".into());
        }
        let private_networks = spec.access.private_networks.iter().map(range).collect::<Result<_, _>>()?;
        Ok(Self {
            allowlist: allowlist(spec)?,
            private_networks,
            proxy,
            tls: tls(spec)?,
            network,
            idle: Mutex::default(),
        })
    }

    /// A connection to `origin` that is ready for a request, if the rules allow one. While this host is
    /// short of descriptors it waits, and that time does not count towards `limit`.
    pub(crate) async fn connection_for(
        &self,
        call: &ToolCall,
        origin: &Origin,
        limit: Option<Duration>,
    ) -> Result<SendRequest<WasiBody>, Unreached> {
        loop {
            let tried = timeout(limit.unwrap_or(Duration::MAX), self.try_connection(origin)).await;
            match tried.unwrap_or(Err(Unreached::Failed(Error::ConnectionTimeout))) {
                Err(Unreached::Failed(error)) if let Some(why) = shortage_in(&error) => {
                    call.wait_out_shortage(&why).await;
                }
                result => return result,
            }
        }
    }

    /// Tries once for such a connection.
    async fn try_connection(&self, origin: &Origin) -> Result<SendRequest<WasiBody>, Unreached> {
        if !self.allowlist.iter().any(|entry| entry.allows(origin)) {
            return Err(Unreached::Unlisted);
        }
        while let Some((sender, since)) = self.idle.lock().get_mut(origin).and_then(Vec::pop) {
            if sender.is_ready() && since.elapsed() < IDLE {
                return Ok(sender);
            }
        }
        let addresses = self.resolve(&origin.host).await.map_err(Unreached::Failed)?;
        if let Some(address) = addresses.iter().find(|address| !self.may_reach(&origin.host, **address)) {
            return Err(Unreached::Private(unwrap(*address)));
        }
        self.open(origin, addresses).await.map_err(Unreached::Failed)
    }

    fn may_reach(&self, host: &Host, address: IpAddr) -> bool {
        match host {
            Host::Address(_) => true,
            Host::Name(name) if name == "localhost" && address.to_canonical().is_loopback() => true,
            Host::Name(_) => {
                !is_private(address)
                    || self.private_networks.iter().any(|range| range.contains(&unwrap(address)))
            }
        }
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>, Error> {
        match host {
            Host::Address(address) => Ok(vec![*address]),
            Host::Name(name) => {
                let not_found =
                    |error: io::Error| Error::DnsError { rcode: Some(error.to_string()), info_code: None };
                self.network.resolve(name).await.map_err(not_found)
            }
        }
    }

    async fn open(&self, origin: &Origin, addresses: Vec<IpAddr>) -> Result<SendRequest<WasiBody>, Error> {
        let mut stream = first_of(addresses, origin.port, |address| self.dial(address)).await?;
        if origin.is_https {
            let name = match &origin.host {
                Host::Address(address) => ServerName::from(*address),
                Host::Name(name) => name.clone().try_into().map_err(|_| Error::HttpRequestUriInvalid)?,
            };
            stream = Box::new(self.tls.connect(name, stream).await.map_err(Error::Tls)?);
        }
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(Error::Hyper)?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// A proxy is given the checked address and never the name, which it could resolve otherwise.
    async fn dial(&self, address: SocketAddr) -> Result<Box<dyn Io>, Error> {
        let connect = async |address| self.network.connect(address).await.map_err(Error::Connect);
        let Some(proxy) = &self.proxy else { return connect(address).await };
        let stream = first_of(self.resolve(&proxy.host).await?, proxy.port, connect).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(Error::Hyper)?;
        tokio::spawn(connection.with_upgrades());
        let request = Request::connect(address.to_string()).header(header::HOST, address.to_string());
        let request = request.body(Empty::<Bytes>::new()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let response = sender.send_request(request).await.map_err(Error::Hyper)?;
        if !response.status().is_success() {
            return Err(Error::Connect(io::Error::other(format!(
                "the proxy answered {}",
                response.status()
            ))));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(Error::Hyper)?)))
    }

    /// Keeps a connection for a little while after its answer has been read.
    pub(crate) fn recycle(self: Arc<Self>, origin: Origin, mut sender: SendRequest<WasiBody>) {
        tokio::spawn(async move {
            if sender.ready().await.is_ok() {
                self.idle.lock().entry(origin).or_default().push((sender, Instant::now()));
                tokio::time::sleep(IDLE).await;
                self.idle.lock().retain(|_, idle| {
                    idle.retain(|(_, since)| since.elapsed() < IDLE);
                    !idle.is_empty()
                });
            }
        });
    }
}

/// The cause of `error`, if that is a shortage of the host.
fn shortage_in(error: &Error) -> Option<String> {
    let cause = match error {
        Error::Connect(error) => error.to_string(),
        Error::DnsError { rcode, .. } => rcode.clone()?,
        _ => return None,
    };
    is_shortage(&cause).then_some(cause)
}

/// The first of `addresses` that takes a connection.
async fn first_of<F: Future<Output = Result<Box<dyn Io>, Error>>>(
    addresses: Vec<IpAddr>,
    port: u16,
    connect: impl Fn(SocketAddr) -> F,
) -> Result<Box<dyn Io>, Error> {
    let mut last = Error::DestinationNotFound;
    for address in addresses {
        match timeout(CONNECT, connect((address, port).into())).await.unwrap_or(Err(Error::ConnectionTimeout))
        {
            Ok(stream) => return Ok(stream),
            // Another address's error must not hide that this one was never tried.
            Err(error) if shortage_in(&error).is_some() => return Err(error),
            Err(error) => last = error,
        }
    }
    Err(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers each lookup with the next list of addresses, and connects to nothing.
    #[derive(Default)]
    struct Fake {
        answers: Mutex<Vec<&'static str>>,
        asked: Mutex<Vec<String>>,
    }

    #[async_trait]
    impl Network for Fake {
        async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
            self.asked.lock().push(name.into());
            Ok(self.answers.lock().remove(0).split(' ').map(|address| address.parse().unwrap()).collect())
        }

        async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Io>> {
            self.asked.lock().push(address.to_string());
            Err(io::ErrorKind::ConnectionRefused.into())
        }
    }

    /// Whether the rules let it through, and what the network was asked.
    async fn reach(spec: &str, url: &str, answers: &[&'static str]) -> (bool, Vec<String>) {
        let fake = Arc::new(Fake { answers: answers.to_vec().into(), ..Fake::default() });
        let mut entry: loom_manifest::ToolEntry = toml::from_str(spec).unwrap();
        entry.module = entry.url.is_none().then(|| "tool.wasm".into());
        let route = Route::new(&ToolSpec::new("tool", entry).unwrap(), fake.clone()).unwrap();
        let is_allowed =
            matches!(route.try_connection(&origin_of(url).unwrap()).await, Err(Unreached::Failed(_)));
        (is_allowed, fake.asked.lock().clone())
    }

    const LISTED: &str = "egress = ['a.test', 'localhost', '10.0.0.9']\n";

    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_refused_before_any_connection() {
        let private = [
            "127.0.0.1",
            "0.0.0.0",
            "10.1.2.3",
            "172.31.255.255",
            "192.168.0.1",
            "169.254.169.254",
            "100.64.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "::1",
            "::",
            "fe80::1",
            "fd00:ec2::254",
            "fec0::1",
            "ff02::1",
            "::ffff:127.0.0.1",
            "::ffff:169.254.169.254",
            "::10.0.0.1",
            "::ffff:0:10.0.0.1",
            "64:ff9b::10.0.0.1",
            "64:ff9b:1::1",
            "2002:a00:1::",
            "2001:0:5db8:d822::f5ff:fffe",
            "93.184.216.34 10.0.0.1",
        ];
        for answer in private {
            assert_eq!(
                reach(LISTED, "https://a.test", &[answer]).await,
                (false, vec!["a.test".into()]),
                "{answer}"
            );
        }
        for answer in
            ["93.184.216.34", "172.32.0.1", "2606:2800::1", "64:ff9b::93.184.216.34", "::ffff:93.184.216.34"]
        {
            assert!(reach(LISTED, "https://a.test", &[answer]).await.0, "{answer}");
        }
    }

    #[tokio::test]
    async fn a_literal_localhost_or_a_listed_range_opens_just_that() {
        assert_eq!(reach(LISTED, "https://10.0.0.9", &[]).await, (true, vec!["10.0.0.9:443".into()]));
        assert!(!reach(LISTED, "https://a.test", &["10.0.0.9"]).await.0);
        assert!(reach(LISTED, "https://localhost", &["::1 127.0.0.1"]).await.0);
        assert!(!reach(LISTED, "https://localhost", &["10.0.0.9"]).await.0);
        let ranged = format!("{LISTED}private-networks = ['10.1.0.0/16']");
        for (answer, is_allowed) in [("10.1.2.3", true), ("::ffff:10.1.2.3", true), ("10.2.0.1", false)] {
            assert_eq!(reach(&ranged, "https://a.test", &[answer]).await.0, is_allowed);
        }
        assert!(!reach(&ranged, "https://10.1.2.3", &[]).await.0, "a range lists no origin");
        assert!(!reach("url = 'https://a.test/x'", "https://a.test", &["10.1.2.3"]).await.0);
    }

    #[tokio::test]
    async fn a_name_is_resolved_once_and_only_if_it_is_listed() {
        let (_, asked) = reach(LISTED, "https://a.test", &["93.184.216.34 93.184.216.35", "127.0.0.1"]).await;
        assert_eq!(asked, ["a.test", "93.184.216.34:443", "93.184.216.35:443"]);
        assert_eq!(reach(LISTED, "https://b.test", &[]).await, (false, vec![]));
    }

    #[tokio::test]
    async fn a_proxy_does_not_lift_the_address_rule() {
        let proxied = format!("{LISTED}proxy = 'http://10.0.0.2:3128'");
        assert_eq!(reach(&proxied, "https://a.test", &["10.0.0.1"]).await, (false, vec!["a.test".into()]));
        assert_eq!(
            reach(&proxied, "https://a.test", &["93.184.216.34"]).await.1,
            ["a.test", "10.0.0.2:3128"]
        );
    }
}
