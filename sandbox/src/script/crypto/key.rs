//! Asymmetric keys as the SDK holds them, and the operations that several kinds of key share.

use rquickjs::{Ctx, Exception, FromJs, IntoJs, Object, Value};

use super::{
    Result,
    curves::{Ed25519, Nist, X25519},
    hash::Hash,
    rsa_keys::{self, Rsa},
};
use crate::script::convert::{Bytes, object};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Rsa,
    P256,
    P384,
    P521,
    Ed25519,
    X25519,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Rsa, Self::P256, Self::P384, Self::P521, Self::Ed25519, Self::X25519];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rsa => "RSA",
            Self::P256 => "P-256",
            Self::P384 => "P-384",
            Self::P521 => "P-521",
            Self::Ed25519 => "Ed25519",
            Self::X25519 => "X25519",
        }
    }

    fn algorithm(self) -> &'static dyn Algorithm {
        match self {
            Self::Rsa => &Rsa,
            Self::P256 => &Nist(p256::NistP256),
            Self::P384 => &Nist(p384::NistP384),
            Self::P521 => &Nist(p521::NistP521),
            Self::Ed25519 => &Ed25519,
            Self::X25519 => &X25519,
        }
    }
}

impl<'js> FromJs<'js> for Kind {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        let name = String::from_js(ctx, value)?;
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == name);
        kind.ok_or_else(|| Exception::throw_type(ctx, &format!("unknown kind of key {name}")))
    }
}

/// A public key, or a private key with its public key.
///
/// Each part of an RSA key is PKCS #1 DER. A NIST curve has an uncompressed point and a scalar of full length.
/// Each part of an Ed25519 or X25519 key is 32 bytes.
pub struct Key {
    pub kind: Kind,
    pub public: Vec<u8>,
    pub private: Option<Vec<u8>>,
}

impl Key {
    /// Checks the parts, and computes the public part from the private part.
    pub fn new(kind: Kind, public: Option<&[u8]>, private: Option<&[u8]>) -> Result<Self> {
        let algorithm = kind.algorithm();
        let public = public.map(|public| algorithm.read_public(public)).transpose()?;
        let Some(private) = private else {
            return Ok(Self { kind, public: public.ok_or("the key is empty")?, private: None });
        };
        let pair = algorithm.read_private(private)?;
        if public.is_some_and(|public| public != pair.public) {
            return Err("the public key does not belong to the private key".into());
        }
        Ok(Self { kind, public: pair.public, private: Some(pair.private) })
    }

    pub fn private(&self) -> Result<&[u8]> {
        Ok(self.private.as_ref().ok_or("the key is not a private key")?)
    }
}

impl<'js> FromJs<'js> for Key {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        let key = Object::from_js(ctx, value)?;
        Ok(Self {
            kind: key.get("kind")?,
            public: key.get::<_, Bytes>("public")?.0,
            private: key.get::<_, Option<Bytes>>("private")?.map(|bytes| bytes.0),
        })
    }
}

impl<'js> IntoJs<'js> for Key {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        let key = object!(ctx, {
            "kind": self.kind.name(),
            "public": Bytes(self.public),
            "private": self.private.map(Bytes),
        });
        Ok(key.into_value())
    }
}

pub struct Pair {
    pub public: Vec<u8>,
    pub private: Vec<u8>,
}

/// How an RSA signature is padded. Other kinds of key ignore this.
pub struct Scheme {
    pub hash: Option<Hash>,
    pub is_pss: bool,
    /// Without a length, a signature gets the longest salt that fits, and verification accepts any salt.
    pub salt_length: Option<usize>,
}

impl<'js> FromJs<'js> for Scheme {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        let scheme = Object::from_js(ctx, value)?;
        Ok(Self {
            hash: scheme.get("hash")?,
            is_pss: scheme.get::<_, Option<bool>>("isPss")?.unwrap_or_default(),
            salt_length: scheme.get::<_, Option<f64>>("saltLength")?.map(|length| length as usize),
        })
    }
}

/// The operations of one kind of key. `input` is a digest, except that Ed25519 takes the whole message.
pub trait Algorithm {
    /// Checks a public key, and returns it in the form that [`Key`] holds.
    fn read_public(&self, public: &[u8]) -> Result<Vec<u8>>;

    fn read_private(&self, private: &[u8]) -> Result<Pair>;

    fn random_private(&self) -> Result<Vec<u8>> {
        Err("this kind of key needs parameters".into())
    }

    fn sign(&self, _private: &[u8], _scheme: &Scheme, _input: &[u8]) -> Result<Vec<u8>> {
        Err("this kind of key cannot sign".into())
    }

    fn verify(&self, _public: &[u8], _scheme: &Scheme, _input: &[u8], _signature: &[u8]) -> Result<bool> {
        Err("this kind of key cannot verify a signature".into())
    }

    fn agree(&self, _private: &[u8], _public: &[u8]) -> Result<Vec<u8>> {
        Err("this kind of key cannot agree on a secret".into())
    }
}

/// Only RSA reads `modulus_bits` and `exponent`.
pub fn generate(kind: Kind, modulus_bits: f64, exponent: f64) -> Result<Key> {
    let private = match kind {
        Kind::Rsa => rsa_keys::generate(modulus_bits as usize, exponent as u64)?,
        _ => kind.algorithm().random_private()?,
    };
    Key::new(kind, None, Some(&private))
}

pub fn make(kind: Kind, public: Option<Bytes>, private: Option<Bytes>) -> Result<Key> {
    Key::new(kind, public.as_ref().map(|bytes| &*bytes.0), private.as_ref().map(|bytes| &*bytes.0))
}

pub fn sign(key: Key, scheme: Scheme, input: Bytes) -> Result<Bytes> {
    key.kind.algorithm().sign(key.private()?, &scheme, &input.0).map(Bytes)
}

pub fn verify(key: Key, scheme: Scheme, input: Bytes, signature: Bytes) -> Result<bool> {
    key.kind.algorithm().verify(&key.public, &scheme, &input.0, &signature.0)
}

pub fn agree(own: Key, other: Key) -> Result<Bytes> {
    if own.kind != other.kind {
        return Err(format!("one key is {} and the other is {}", own.kind.name(), other.kind.name()).into());
    }
    own.kind.algorithm().agree(own.private()?, &other.public).map(Bytes)
}
