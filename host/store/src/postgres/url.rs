//! Where a PostgreSQL database is, and how to reach it safely.

use std::{path::PathBuf, sync::Arc, time::Duration};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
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
        Self(message.unwrap_or_else(|| Vec::from_iter(causes.map(ToString::to_string)).join(": ")))
    }
}

impl Url {
    /// TLS is used, and the server's certificate and name are checked, unless `sslmode` is `disable`
    /// or the server is on this machine and `sslmode` does not ask for it.
    pub fn parse(url: &str) -> std::result::Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut authority, mut rest) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    authority =
                        Some(PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()));
                }
                _ => rest.push(pair),
            }
        }
        let is_url = ["postgres://", "postgresql://"].iter().any(|scheme| base.starts_with(scheme));
        let malformed =
            |why: &str| format!("it is not a URL like postgres://USER:PASSWORD@HOST/DATABASE{why}");
        let config = is_url
            .then(|| format!("{base}?{}", rest.join("&")).parse::<Config>())
            .ok_or_else(|| malformed(""))?;
        let mut config = config.map_err(|error| malformed(&format!(": {}", Fault::from(error).0)))?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_plain = match mode {
            None | Some("allow" | "prefer") => {
                config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty()
            }
            Some("disable") => true,
            Some("require" | "verify-ca" | "verify-full") => false,
            Some(_) => return Err("its `sslmode` is neither `disable` nor `verify-full`".into()),
        };
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        config.application_name(format!("loom-{:016x}", rand::random::<u64>()));
        // So that a server which vanishes is a fault, and not a wait without end.
        let patience = Duration::from_secs(5);
        config
            .connect_timeout(patience)
            .tcp_user_timeout(2 * patience)
            .keepalives_idle(patience)
            .keepalives_interval(patience);

        let mut roots = RootCertStore::empty();
        match authority.filter(|path| *path != *"system") {
            Some(path) => {
                let certificates = CertificateDer::pem_file_iter(&path)
                    .and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
                roots.add_parsable_certificates(
                    certificates.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
                )
            }
            None if is_plain => (0, 0),
            None => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
        };
        let tls =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls
            .with_safe_default_protocol_versions()
            .expect("it has some")
            .with_root_certificates(roots)
            .with_no_client_auth();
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
