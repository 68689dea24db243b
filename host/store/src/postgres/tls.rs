//! Builds the TLS configuration of a database URL: which servers to trust, and which client certificate
//! to present.
//!
//! libpq uses OpenSSL, which accepts three kinds of server certificate that rustls refuses:
//!
//! - a certificate that is its own authority,
//! - a certificate of X.509 version 1,
//! - a certificate that names its host only in its Common Name.
//!
//! The commands in PostgreSQL's manual produce all three kinds. So this module accepts them too, but
//! only if an `sslrootcert` file lists the certificate or its authority.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime, pem::PemObject,
    },
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName, name::GeneralName},
};

/// The files that the URL names in `sslrootcert`, `sslcert` and `sslkey`.
#[derive(Default)]
pub(super) struct CertificateFiles {
    /// If this is `None`, the system's authorities are trusted.
    pub(super) authorities: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

/// How much of the server's certificate is verified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verification {
    /// The connection does not use TLS.
    NoTls,
    /// For `verify-ca`. Only the signing authority is verified.
    Authority,
    /// For `require` or no `sslmode`. The host name is verified too, unless the `sslrootcert` file lists
    /// the server's own certificate.
    NameUnlessListed,
    /// For `verify-full`. The authority and the host name are both verified.
    Name,
}

pub(super) fn client_config(
    files: &CertificateFiles,
    verification: Verification,
) -> Result<ClientConfig, String> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone());
    let builder =
        builder.with_safe_default_protocol_versions().expect("the provider supports the default versions");
    let builder = match &files.authorities {
        Some(path) => {
            let listed = read_certificates(path)?;
            let algorithms = provider.signature_verification_algorithms;
            let verifier = FileVerifier { listed, verification, algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        // Anybody can get a certificate from a public authority, so the host name is always verified here.
        None => {
            let mut roots = RootCertStore::empty();
            if verification != Verification::NoTls {
                let system = rustls_native_certs::load_native_certs();
                if system.certs.is_empty()
                    && let Some(error) = system.errors.first()
                {
                    return Err(format!("cannot read the system's certificates: {error}"));
                }
                roots.add_parsable_certificates(system.certs);
            }
            builder.with_root_certificates(roots)
        }
    };
    match (&files.certificate, &files.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            let identity = load_identity(certificate, key, &provider)?;
            Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
        }
        _ => Err("`sslcert` and `sslkey` go together; give both".into()),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(format!("{} holds no certificate in PEM format", path.display())),
    }
}

/// Reads a client certificate and its private key, and checks that they belong together.
fn load_identity(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
    let chain = read_certificates(certificate)?;
    let bytes = read(key)?;
    let parsed = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    // The parser's error is discarded, because it may quote the key.
    let signer = parsed.and_then(|parsed| provider.key_provider.load_private_key(parsed).ok());
    let signer = signer
        .ok_or_else(|| format!("{} holds no usable private key, or an encrypted one", key.display()))?;
    if let Ok(certified_key) = parse(&chain[0]).and_then(|leaf| public_key(&leaf))
        && let Some(signer_key) = signer.public_key()
        && certified_key != signer_key
    {
        return Err(format!("{} is not the key of {}", key.display(), certificate.display()));
    }
    Ok(CertifiedKey::new(chain, signer))
}

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &Certificate) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let encoded = certificate.tbs_certificate.subject_public_key_info.to_der();
    Ok(encoded.map_err(|_| CertificateError::BadEncoding)?.into())
}

/// Returns true if the holder of `signer` has signed `message` with one of `algorithms`.
fn has_signed(
    signer: &Certificate,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Ok(key) = public_key(signer) else { return false };
    let Ok(key) = webpki::RawPublicKeyEntity::try_from(&key) else { return false };
    algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet.into())
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

/// Returns true if the certificate names `host`, by libpq's rule. The Common Name counts only if the
/// certificate has no alternative name of the same kind as the host, which is a DNS name or an IP address.
fn names_host(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let host = host.to_str();
    let address = host.parse::<IpAddr>().ok();
    let matches = |name: &str| match name.strip_prefix("*.") {
        Some(domain) => {
            address.is_none()
                && host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        None => name.eq_ignore_ascii_case(&host),
    };
    let Ok(extension) = certificate.tbs_certificate.get::<SubjectAltName>() else { return false };
    let mut has_same_kind = false;
    for name in extension.into_iter().flat_map(|(_, names)| names.0) {
        let is_match = match (name, address) {
            (GeneralName::DnsName(name), _) => {
                has_same_kind |= address.is_none();
                matches(name.as_str())
            }
            (GeneralName::IpAddress(bytes), Some(address)) => {
                has_same_kind = true;
                match address {
                    IpAddr::V4(address) => bytes.as_bytes() == address.octets(),
                    IpAddr::V6(address) => bytes.as_bytes() == address.octets(),
                }
            }
            _ => false,
        };
        if is_match {
            return true;
        }
    }
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    !has_same_kind && common_name.is_some_and(|name| str::from_utf8(name.value.value()).is_ok_and(matches))
}

fn has_name_constraints(authority: &Certificate) -> bool {
    !matches!(authority.tbs_certificate.get::<NameConstraints>(), Ok(None))
}

/// Trusts the certificates in an `sslrootcert` file, and the certificates that those have signed.
#[derive(Debug)]
struct FileVerifier {
    /// The certificates in the file.
    listed: Vec<CertificateDer<'static>>,
    verification: Verification,
    algorithms: WebPkiSupportedAlgorithms,
}

impl FileVerifier {
    /// Returns the certificates in the file that may sign others at `now`. Without this filter, rustls would
    /// accept any certificate in the file as an authority.
    fn authorities(&self, now: UnixTime) -> impl Iterator<Item = &CertificateDer<'static>> {
        let may_sign = move |certificate: Certificate| {
            let fields = &certificate.tbs_certificate;
            let is_authority = match fields.get::<BasicConstraints>() {
                Ok(Some((_, constraints))) => constraints.ca,
                Ok(None) => fields.subject == fields.issuer,
                Err(_) => false,
            };
            is_authority && check_dates(&certificate, now).is_ok()
        };
        self.listed.iter().filter(move |encoded| parse(encoded).is_ok_and(may_sign))
    }

    /// Returns true if an authority in the file has signed `server` directly, with no intermediate.
    fn has_issued(&self, server: &Certificate, now: UnixTime) -> bool {
        let Ok(signed) = server.tbs_certificate.to_der() else { return false };
        self.authorities(now).flat_map(parse).any(|authority| {
            authority.tbs_certificate.subject == server.tbs_certificate.issuer
                && !has_name_constraints(&authority)
                && has_signed(&authority, self.algorithms.all, &signed, server.signature.raw_bytes())
        })
    }
}

impl ServerCertVerifier for FileVerifier {
    fn verify_server_cert(
        &self,
        encoded: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let server = parse(encoded)?;
        let is_listed = self.listed.contains(encoded);
        if is_listed {
            check_dates(&server, now)?;
        } else if server.tbs_certificate.version == Version::V1 {
            if !self.has_issued(&server, now) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            check_dates(&server, now)?;
        } else {
            let parsed = ParsedCertificate::try_from(encoded)?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.authorities(now).cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }

        let needs_name = self.verification == Verification::Name
            || (self.verification == Verification::NameUnlessListed && !is_listed);
        // Nothing has checked the Common Name against an authority's name constraints. So libpq's rule
        // applies only if there are no such constraints.
        let is_constrained = || {
            self.listed
                .iter()
                .chain(intermediates)
                .flat_map(parse)
                .any(|signer| has_name_constraints(&signer))
        };
        let rustls_accepts_name = || {
            ParsedCertificate::try_from(encoded).is_ok_and(|parsed| verify_server_name(&parsed, host).is_ok())
        };
        if !needs_name || rustls_accepts_name() || (names_host(&server, host) && !is_constrained()) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(Error::General(format!(
            "the server's certificate is not valid for name {:?}; `sslmode=verify-ca` checks only who signed it",
            host.to_str()
        )))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| algorithms);
        if has_signed(&parse(server)?, algorithms, message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(&parse(server)?)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
