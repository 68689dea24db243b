//! Signatures and key agreement on elliptic curves: P-256, P-384, P-521, Ed25519 and X25519.

use ecdsa::{
    DigestAlgorithm, EcdsaCurve, Signature,
    elliptic_curve::{
        AffinePoint, CurveArithmetic, CurveGroup, FieldBytesSize, Generate, PublicKey, SecretKey,
        point::AffineCoordinates,
        sec1::{FromSec1Point, ModulusSize, ToSec1Point},
    },
    hazmat::{sign_prehashed_rfc6979, verify_prehashed},
};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

use super::{
    HostRandom, Result,
    key::{Algorithm, Pair, Scheme},
};

const NOT_ON_CURVE: &str = "the public key is not a point on its curve";
const BAD_SCALAR: &str = "the private key is not valid for its curve";

/// ECDSA and ECDH on the curve `C`.
pub struct Nist<C>(pub C);

impl<C> Algorithm for Nist<C>
where
    C: EcdsaCurve + CurveArithmetic + DigestAlgorithm,
    AffinePoint<C>: FromSec1Point<C> + ToSec1Point<C>,
    FieldBytesSize<C>: ModulusSize,
{
    fn read_public(&self, public: &[u8]) -> Result<Vec<u8>> {
        // The crate also reads "compact" points, with the tag 5. No standard for keys has them.
        if !matches!(public, [2..=4, ..]) {
            return Err(NOT_ON_CURVE.into());
        }
        let point = PublicKey::<C>::from_sec1_bytes(public).or(Err(NOT_ON_CURVE))?;
        Ok(point.to_sec1_point(false).as_bytes().into())
    }

    fn read_private(&self, private: &[u8]) -> Result<Pair> {
        let key = SecretKey::<C>::from_slice(private).or(Err(BAD_SCALAR))?;
        let public = key.public_key().to_sec1_point(false).as_bytes().into();
        Ok(Pair { public, private: key.to_bytes().to_vec() })
    }

    fn random_private(&self) -> Result<Vec<u8>> {
        Ok(SecretKey::<C>::generate_from_rng(&mut HostRandom).to_bytes().to_vec())
    }

    /// The nonce derives from the key and the digest. A random nonce could repeat for another message, if a
    /// flow is forked, and that would reveal the key.
    fn sign(&self, private: &[u8], _: &Scheme, digest: &[u8]) -> Result<Vec<u8>> {
        let scalar = SecretKey::<C>::from_slice(private)?.to_nonzero_scalar();
        let (signature, _) = sign_prehashed_rfc6979::<C, C::Digest>(&scalar, digest, &[]);
        Ok(signature.to_bytes().to_vec())
    }

    fn verify(&self, public: &[u8], _: &Scheme, digest: &[u8], signature: &[u8]) -> Result<bool> {
        let point = PublicKey::<C>::from_sec1_bytes(public)?.to_projective();
        let Ok(signature) = Signature::<C>::from_slice(signature) else { return Ok(false) };
        Ok(verify_prehashed(&point, digest, &signature).is_ok())
    }

    fn agree(&self, private: &[u8], public: &[u8]) -> Result<Vec<u8>> {
        let scalar = SecretKey::<C>::from_slice(private)?.to_nonzero_scalar();
        let point = PublicKey::<C>::from_sec1_bytes(public)?.to_projective();
        Ok((point * *scalar).to_affine().x().to_vec())
    }
}

pub struct Ed25519;

impl Algorithm for Ed25519 {
    fn read_public(&self, public: &[u8]) -> Result<Vec<u8>> {
        Ok(key_bytes(public)?.into())
    }

    fn read_private(&self, private: &[u8]) -> Result<Pair> {
        let public = SigningKey::from_bytes(&key_bytes(private)?).verifying_key();
        Ok(Pair { public: public.to_bytes().into(), private: private.into() })
    }

    fn random_private(&self) -> Result<Vec<u8>> {
        Ok(<[u8; 32]>::generate_from_rng(&mut HostRandom).into())
    }

    fn sign(&self, private: &[u8], _: &Scheme, message: &[u8]) -> Result<Vec<u8>> {
        Ok(SigningKey::from_bytes(&key_bytes(private)?).sign(message).to_bytes().into())
    }

    fn verify(&self, public: &[u8], _: &Scheme, message: &[u8], signature: &[u8]) -> Result<bool> {
        let Ok(key) = VerifyingKey::from_bytes(&key_bytes(public)?) else { return Ok(false) };
        let Ok(signature) = signature.try_into() else { return Ok(false) };
        Ok(key.verify_strict(message, &signature).is_ok())
    }
}

pub struct X25519;

impl Algorithm for X25519 {
    fn read_public(&self, public: &[u8]) -> Result<Vec<u8>> {
        Ok(key_bytes(public)?.into())
    }

    fn read_private(&self, private: &[u8]) -> Result<Pair> {
        Ok(Pair { public: self.agree(private, &X25519_BASEPOINT_BYTES)?, private: private.into() })
    }

    fn random_private(&self) -> Result<Vec<u8>> {
        Ed25519.random_private()
    }

    fn agree(&self, private: &[u8], public: &[u8]) -> Result<Vec<u8>> {
        let secret = x25519(key_bytes(private)?, key_bytes(public)?);
        if secret.iter().fold(0, |bits, byte| bits | byte) == 0 {
            return Err("the public key has a small order, so the shared secret would be zero".into());
        }
        Ok(secret.into())
    }
}

fn key_bytes(key: &[u8]) -> Result<[u8; 32]> {
    key.try_into().map_err(|_| format!("the key has {} bytes instead of 32", key.len()).into())
}
