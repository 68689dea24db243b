//! A tool's TLS settings: the authorities that it trusts, and its client certificate.

use std::{fmt::Display, path::Path, sync::Arc};

use loom_manifest::ToolSpec;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsConnector;

/// The name of HTTP/2 in ALPN, the part of the handshake that chooses a protocol.
pub(super) const ALPN_HTTP2: &[u8] = b"h2";
const ALPN_HTTP1: &[u8] = b"http/1.1";

/// Reads the files that `ca`, `client-cert` and `client-key` name.
pub(super) fn connector(spec: &ToolSpec) -> Result<TlsConnector, String> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    if let Some(path) = &spec.access.ca {
        for certificate in read_certificates(path)? {
            roots.add(certificate).map_err(|error| unusable_file(path, error))?;
        }
    }
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_root_certificates(roots);
    let mut config = match (&spec.access.client_cert, &spec.access.client_key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain_path), Some(key_path)) => {
            let key = read_private_key(key_path)?;
            let chain = read_certificates(chain_path)?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable_file(key_path, error))?
        }
        _ => return Err("`client-cert` and `client-key` go together; set both or neither".into()),
    };
    config.alpn_protocols = vec![ALPN_HTTP2.into(), ALPN_HTTP1.into()];
    Ok(Arc::new(config).into())
}

/// The same settings, but the handshake offers only HTTP/1.1.
pub(super) fn without_http2(connector: &TlsConnector) -> TlsConnector {
    let mut config = ClientConfig::clone(connector.config());
    config.alpn_protocols = vec![ALPN_HTTP1.into()];
    Arc::new(config).into()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let sections = CertificateDer::pem_file_iter(path).map_err(|error| unusable_file(path, error))?;
    let certificates: Vec<_> =
        sections.collect::<Result<_, _>>().map_err(|error| unusable_file(path, error))?;
    if certificates.is_empty() {
        return Err(unusable_file(path, "it holds no certificate"));
    }
    Ok(certificates)
}

fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let pem = std::fs::read(path).map_err(|error| unusable_file(path, error))?;
    // The parser's own error may quote the key.
    PrivateKeyDer::from_pem_slice(&pem).map_err(|_| unusable_file(path, "it holds no private key"))
}

fn unusable_file(path: &Path, why: impl Display) -> String {
    format!("cannot use the PEM file {}: {why}", path.display())
}
