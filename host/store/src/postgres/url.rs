//! Parses a database URL, and connects to the database that it names.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use tokio_postgres::{
    Client, Config, Socket,
    config::{Host, SslMode},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, CertificateFiles, Verification};
use crate::traits::Fault;

/// The basis of the connection timeouts. With them, a server that vanishes causes a fault and not an
/// endless wait.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The half of a connection that does its I/O. A client works only while this future is polled.
pub(super) type ConnectionTask =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A parsed `postgres://` URL. No error quotes the URL, because it may hold a password.
#[derive(Clone)]
pub struct DatabaseUrl {
    config: Config,
    tls: MakeRustlsConnect,
}

impl DatabaseUrl {
    /// Parses a URL, and reads the certificate files that it names.
    ///
    /// Connections use TLS and verify the server's certificate, with two exceptions: `sslmode` is
    /// `disable`, or the server is on this machine and the URL does not ask for TLS.
    pub fn parse(url: &str) -> Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut sslmode = None;
        let mut files = CertificateFiles::default();
        let mut other_options = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => sslmode = Some(value),
                Some(("sslrootcert", value)) => {
                    files.authorities = parse_path(value).filter(|path| *path != *"system")
                }
                Some(("sslcert", value)) => files.certificate = parse_path(value),
                Some(("sslkey", value)) => files.key = parse_path(value),
                _ => other_options.push(option),
            }
        }

        const MALFORMED: &str = "the value is not a URL like postgres://USER:PASSWORD@HOST/DATABASE";
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(MALFORMED.into());
        }
        let mut config = format!("{base}?{}", other_options.join("&"))
            .parse::<Config>()
            .map_err(|error| format!("{MALFORMED}: {}", Fault::from(error).message()))?;

        let is_local = config.get_hosts().iter().all(is_on_this_machine) && config.get_hostaddrs().is_empty();
        let (ssl_mode, verification) = match sslmode {
            Some("disable") => (SslMode::Disable, Verification::NoTls),
            // A client certificate works only over TLS.
            None | Some("allow" | "prefer") if is_local && files.certificate.is_some() => {
                (SslMode::Prefer, Verification::NameUnlessListed)
            }
            None | Some("allow" | "prefer") if is_local => (SslMode::Disable, Verification::NoTls),
            None | Some("allow" | "prefer" | "require") => (SslMode::Require, Verification::NameUnlessListed),
            Some("verify-ca") => (SslMode::Require, Verification::Authority),
            Some("verify-full") => (SslMode::Require, Verification::Name),
            Some(_) => {
                return Err("`sslmode` must be `disable`, `require`, `verify-ca` or `verify-full`".into());
            }
        };
        config
            .ssl_mode(ssl_mode)
            .application_name(format!("loom-{:016x}", rand::random::<u64>()))
            .connect_timeout(TIMEOUT)
            .tcp_user_timeout(2 * TIMEOUT)
            .keepalives_idle(TIMEOUT)
            .keepalives_interval(TIMEOUT);

        let tls = tls::client_config(&files, verification)?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// Connects, and spawns the connection's task on the current runtime.
    pub async fn connect(&self) -> Result<Client, Fault> {
        let (client, task) = self.connect_without_spawning().await?;
        tokio::spawn(task);
        Ok(client)
    }

    pub(super) async fn connect_without_spawning(&self) -> Result<(Client, ConnectionTask), Fault> {
        Ok(self.config.connect(self.tls.clone()).await?)
    }

    /// Returns a text that identifies the database and holds no password.
    pub(crate) fn identity(&self) -> String {
        let config = &self.config;
        format!(
            "{:?} {:?} {:?}\n",
            config.get_hosts(),
            config.get_ports(),
            config.get_dbname().or(config.get_user())
        )
    }
}

/// Decodes an option that names a file. As in libpq, an empty value is the same as no value.
fn parse_path(value: &str) -> Option<PathBuf> {
    let path = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
    if path.is_empty() { None } else { Some(PathBuf::from(&*path)) }
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}
