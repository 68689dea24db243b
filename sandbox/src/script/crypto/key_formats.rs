//! Reads and writes keys and ECDSA signatures as DER.

use pkcs1::RsaPrivateKeyRef;
use pkcs8::{
    AlgorithmIdentifierRef, ObjectIdentifier, PrivateKeyInfoRef, SubjectPublicKeyInfoRef,
    der::{
        Decode, Encode, Tag, Tagged,
        asn1::{AnyRef, BitStringRef, OctetStringRef, UintRef},
    },
};
use sec1::{EcParameters, EcPrivateKey};

use super::{
    Result,
    key::{Key, Kind},
};
use crate::script::convert::Bytes;

const EC_PUBLIC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");

/// Returns the identifier of the algorithm or, for a NIST curve, of the curve.
fn identifier(kind: Kind) -> &'static ObjectIdentifier {
    match kind {
        Kind::Rsa => &pkcs1::ALGORITHM_OID,
        Kind::P256 => &const { ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7") },
        Kind::P384 => &const { ObjectIdentifier::new_unwrap("1.3.132.0.34") },
        Kind::P521 => &const { ObjectIdentifier::new_unwrap("1.3.132.0.35") },
        Kind::Ed25519 => &const { ObjectIdentifier::new_unwrap("1.3.101.112") },
        Kind::X25519 => &const { ObjectIdentifier::new_unwrap("1.3.101.110") },
    }
}

fn kind_with_identifier(oid: ObjectIdentifier) -> Result<Kind> {
    let kind = Kind::ALL.into_iter().find(|&kind| *identifier(kind) == oid);
    kind.ok_or_else(|| {
        let supported = Kind::ALL.map(Kind::name).join(", ");
        format!("keys of the type {oid} are not supported, only {supported}").into()
    })
}

fn kind_of(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<Kind> {
    let oid = if algorithm.oid == EC_PUBLIC_KEY { algorithm.parameters_oid()? } else { algorithm.oid };
    kind_with_identifier(oid)
}

fn algorithm_of(kind: Kind) -> AlgorithmIdentifierRef<'static> {
    let oid = identifier(kind);
    match kind {
        Kind::Rsa => AlgorithmIdentifierRef { oid: *oid, parameters: Some(AnyRef::NULL) },
        Kind::P256 | Kind::P384 | Kind::P521 => {
            AlgorithmIdentifierRef { oid: EC_PUBLIC_KEY, parameters: Some(oid.into()) }
        }
        Kind::Ed25519 | Kind::X25519 => AlgorithmIdentifierRef { oid: *oid, parameters: None },
    }
}

pub fn decode(format: String, Bytes(der): Bytes) -> Result<Key> {
    match &*format {
        "spki" => from_spki(&der),
        "pkcs8" => from_pkcs8(&der),
        "pkcs1" if RsaPrivateKeyRef::from_der(&der).is_ok() => Key::new(Kind::Rsa, None, Some(&der)),
        "pkcs1" => Key::new(Kind::Rsa, Some(&der), None),
        "sec1" => from_sec1(&der, None),
        "x509" => from_certificate(&der),
        _ => Err(format!("unknown format {format}").into()),
    }
}

pub fn encode(format: String, key: Key) -> Result<Bytes> {
    let der = match (&*format, key.kind) {
        ("spki", kind) => {
            let subject_public_key = BitStringRef::from_bytes(&key.public)?;
            SubjectPublicKeyInfoRef { algorithm: algorithm_of(kind), subject_public_key }.to_der()?
        }
        ("pkcs8", _) => to_pkcs8(&key)?,
        ("pkcs1", Kind::Rsa) => key.private.unwrap_or(key.public),
        ("sec1", Kind::P256 | Kind::P384 | Kind::P521) => to_sec1(&key, Some(*identifier(key.kind)))?,
        (_, kind) => return Err(format!("{format} cannot hold a key of the type {}", kind.name()).into()),
    };
    Ok(Bytes(der))
}

fn from_spki(der: &[u8]) -> Result<Key> {
    let info = SubjectPublicKeyInfoRef::from_der(der)?;
    Key::new(kind_of(&info.algorithm)?, info.subject_public_key.as_bytes(), None)
}

fn from_pkcs8(der: &[u8]) -> Result<Key> {
    let info = PrivateKeyInfoRef::from_der(der)?;
    let kind = kind_of(&info.algorithm)?;
    let inner = info.private_key.as_bytes();
    match kind {
        Kind::Rsa => Key::new(kind, None, Some(inner)),
        Kind::P256 | Kind::P384 | Kind::P521 => from_sec1(inner, Some(kind)),
        Kind::Ed25519 | Kind::X25519 => {
            let public = info.public_key.and_then(|bits| bits.as_bytes());
            Key::new(kind, public, Some(<&OctetStringRef>::from_der(inner)?.as_bytes()))
        }
    }
}

fn to_pkcs8(key: &Key) -> Result<Vec<u8>> {
    let inner = match key.kind {
        Kind::Rsa => key.private()?.into(),
        Kind::P256 | Kind::P384 | Kind::P521 => to_sec1(key, None)?,
        Kind::Ed25519 | Kind::X25519 => OctetStringRef::new(key.private()?)?.to_der()?,
    };
    Ok(PrivateKeyInfoRef::new(algorithm_of(key.kind), OctetStringRef::new(&inner)?).to_der()?)
}

/// `outer_kind` is the curve that the surrounding PKCS #8 structure names.
fn from_sec1(der: &[u8], outer_kind: Option<Kind>) -> Result<Key> {
    let key = EcPrivateKey::from_der(der)?;
    let inner_kind =
        key.parameters.and_then(EcParameters::named_curve).map(kind_with_identifier).transpose()?;
    let kind = outer_kind.or(inner_kind).ok_or("the key does not name its curve")?;
    if inner_kind.is_some_and(|inner_kind| inner_kind != kind) {
        return Err("the key names two different curves".into());
    }
    Key::new(kind, key.public_key, Some(key.private_key))
}

fn to_sec1(key: &Key, curve: Option<ObjectIdentifier>) -> Result<Vec<u8>> {
    let parameters = curve.map(EcParameters::NamedCurve);
    Ok(EcPrivateKey { private_key: key.private()?, parameters, public_key: Some(&key.public) }.to_der()?)
}

/// Returns the subject's key. As in Node, nothing checks the certificate itself.
fn from_certificate(der: &[u8]) -> Result<Key> {
    // The serial number, the signature's algorithm, the issuer, the validity and the subject come first.
    const FIELDS_BEFORE_KEY: usize = 5;
    const NO_KEY: &str = "the certificate holds no key";
    let signed_part = Vec::<AnyRef<'_>>::from_der(der)?.first().ok_or(NO_KEY)?.to_der()?;
    let fields = Vec::<AnyRef<'_>>::from_der(&signed_part)?;
    // The optional version comes before the serial number.
    let key = fields.iter().skip_while(|field| field.tag() != Tag::Integer).nth(FIELDS_BEFORE_KEY);
    from_spki(&key.ok_or(NO_KEY)?.to_der()?)
}

/// Converts an ECDSA signature from two numbers of equal length to DER.
pub fn signature_to_der(Bytes(signature): Bytes) -> Result<Bytes> {
    let (r, s) = signature.split_at(signature.len() / 2);
    Ok(Bytes(vec![UintRef::new(r)?, UintRef::new(s)?].to_der()?))
}

/// Converts an ECDSA signature from DER. Returns `None` if it is malformed.
pub fn signature_from_der(Bytes(der): Bytes, number_bytes: usize) -> Option<Bytes> {
    let numbers = Vec::<UintRef<'_>>::from_der(&der).ok().filter(|numbers| numbers.len() == 2)?;
    let mut signature = Vec::new();
    for number in numbers {
        let padding = number_bytes.checked_sub(number.as_bytes().len())?;
        signature.resize(signature.len() + padding, 0);
        signature.extend(number.as_bytes());
    }
    Some(Bytes(signature))
}
