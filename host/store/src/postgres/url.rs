//! Where a PostgreSQL database is, and how to reach it safely.

mod tls;

use std::{path::PathBuf, time::Duration};

use tls::{Check, Files};
use tokio_postgres::{
    Client, Config, Socket,
    config::{Host, SslMode},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Fault, Result};

pub(crate) type Link =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A `postgres://` URL. No error quotes it, as it may hold a password.
#[derive(Clone)]
pub struct Url {
    config: Config,
    tls: MakeRustlsConnect,
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        // The server's detail may quote a row.
        let message = error.as_db_error().map(|it| it.message().into());
        Self::passing(message.unwrap_or_else(|| Vec::from_iter(causes.map(ToString::to_string)).join(": ")))
    }
}

impl Url {
    /// TLS is used, and the server's certificate is checked, unless `sslmode` is `disable`
    /// or the server is on this machine and `sslmode` does not ask for it.
    pub fn parse(url: &str) -> std::result::Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut mode = None;
        let mut files = Files::default();
        let mut rest = Vec::new();
        // As in libpq, an empty value is the same as none.
        let file = |path: &str| {
            let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
            (!path.is_empty()).then(|| PathBuf::from(&*path))
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    files.authorities = file(path).filter(|path| *path != *"system")
                }
                Some(("sslcert", path)) => files.certificate = file(path),
                Some(("sslkey", path)) => files.key = file(path),
                _ => rest.push(pair),
            }
        }
        let is_url = ["postgres://", "postgresql://"].iter().any(|scheme| base.starts_with(scheme));
        let malformed =
            |why: &str| format!("it is not a URL like postgres://USER:PASSWORD@HOST/DATABASE{why}");
        let config = is_url
            .then(|| format!("{base}?{}", rest.join("&")).parse::<Config>())
            .ok_or_else(|| malformed(""))?;
        let mut config = config.map_err(|error| malformed(&format!(": {}", Fault::from(error).message())))?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_nearby = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
        let (ssl_mode, check) = match mode {
            Some("disable") => (SslMode::Disable, Check::Unused),
            // A client's certificate is of no use without TLS.
            None | Some("allow" | "prefer") if is_nearby && files.certificate.is_some() => {
                (SslMode::Prefer, Check::NameUnlessListed)
            }
            None | Some("allow" | "prefer") if is_nearby => (SslMode::Disable, Check::Unused),
            None | Some("allow" | "prefer" | "require") => (SslMode::Require, Check::NameUnlessListed),
            Some("verify-ca") => (SslMode::Require, Check::Authority),
            Some("verify-full") => (SslMode::Require, Check::Name),
            Some(_) => {
                return Err("its `sslmode` is not `disable`, `require`, `verify-ca` or `verify-full`".into());
            }
        };
        config.ssl_mode(ssl_mode);
        config.application_name(format!("loom-{:016x}", rand::random::<u64>()));
        // So that a server which vanishes is a fault, and not a wait without end.
        let patience = Duration::from_secs(5);
        config
            .connect_timeout(patience)
            .tcp_user_timeout(2 * patience)
            .keepalives_idle(patience)
            .keepalives_interval(patience);

        let tls = tls::config(&files, check)?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// Which database it is, with no password.
    pub(crate) fn place(&self) -> String {
        let config = &self.config;
        format!(
            "{:?} {:?} {:?}\n",
            config.get_hosts(),
            config.get_ports(),
            config.get_dbname().or(config.get_user())
        )
    }

    pub(crate) async fn open(&self) -> Result<(Client, Link)> {
        Ok(self.config.connect(self.tls.clone()).await?)
    }

    /// A connection, served by a task of the current runtime.
    pub async fn connect(&self) -> Result<Client> {
        let (client, link) = self.open().await?;
        tokio::spawn(link);
        Ok(client)
    }
}
