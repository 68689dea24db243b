//! RSA: keys, signatures and encryption.

use pkcs1::{
    RsaPrivateKeyRef, RsaPublicKeyRef, UintRef,
    der::{Decode, Encode},
};
use rsa::{
    BoxedUint, Oaep, Pkcs1v15Encrypt, Pkcs1v15Sign, PrivateKey, Pss, PublicKey,
    traits::{PrivateKeyParts, PublicKeyParts},
};

use super::{
    HostRandom, Result,
    hash::{Hash, with_digest},
    key::{Algorithm, Key, Kind, Pair, Scheme},
};
use crate::script::convert::Bytes;

/// The sizes that OpenSSL accepts. Old DKIM keys are as short as the minimum.
const MODULUS_BITS: std::ops::RangeInclusive<usize> = 512..=16384;
const NEEDS_HASH: &str = "an RSA signature needs a hash";

pub struct Rsa;

impl Algorithm for Rsa {
    fn read_public(&self, public: &[u8]) -> Result<Vec<u8>> {
        public_key(public)?;
        Ok(public.into())
    }

    fn read_private(&self, private: &[u8]) -> Result<Pair> {
        let public = RsaPrivateKeyRef::from_der(private)?.public_key().to_der()?;
        public_key(&public)?;
        private_key(private)?;
        Ok(Pair { public, private: private.into() })
    }

    fn sign(&self, private: &[u8], scheme: &Scheme, digest: &[u8]) -> Result<Vec<u8>> {
        let key = private_key(private)?;
        let hash = scheme.hash.ok_or(NEEDS_HASH)?;
        if !scheme.is_pss {
            return Ok(key.sign_with_rng(&mut HostRandom, pkcs1_padding(hash), digest)?);
        }
        let encoded_bytes = (key.n().bit_width() as usize - 1).div_ceil(8);
        let longest_salt = encoded_bytes.saturating_sub(digest.len() + 2);
        let salt = scheme.salt_length.unwrap_or(longest_salt);
        if salt > longest_salt {
            return Err("the salt is too long for this key".into());
        }
        Ok(
            with_digest!(hash, D => key.sign_with_rng(&mut HostRandom, Pss::<D>::new_with_salt(salt), digest))?,
        )
    }

    fn verify(&self, public: &[u8], scheme: &Scheme, digest: &[u8], signature: &[u8]) -> Result<bool> {
        let key = public_key(public)?;
        let hash = scheme.hash.ok_or(NEEDS_HASH)?;
        let salt_len = scheme.salt_length;
        if signature.len() != key.size() || salt_len.is_some_and(|length| length > key.size()) {
            return Ok(false);
        }
        let result = if scheme.is_pss {
            with_digest!(hash, D => key.verify(Pss::<D> { salt_len, ..Pss::new() }, digest, signature))
        } else {
            key.verify(pkcs1_padding(hash), digest, signature)
        };
        Ok(result.is_ok())
    }
}

/// Returns a new private key as PKCS #1 DER.
pub fn generate(modulus_bits: usize, exponent: u64) -> Result<Vec<u8>> {
    if !(PublicKey::MIN_SIZE..=PublicKey::MAX_SIZE).contains(&modulus_bits) {
        return Err("a new RSA key must have from 1024 to 8192 bits".into());
    }
    // With an even exponent, the search for primes would never end.
    if exponent.is_multiple_of(2) || !(3..=PublicKey::MAX_PUB_EXPONENT).contains(&exponent) {
        return Err("the public exponent must be odd, at least 3 and below 2^33".into());
    }
    private_der(&PrivateKey::new_with_exp(&mut HostRandom, modulus_bits, exponent.into())?)
}

/// Makes a key from `n` and `e`, which `d` may follow, which `p` and `q` may follow.
pub fn from_numbers(numbers: Vec<Bytes>) -> Result<Key> {
    match &numbers[..] {
        [n, e] => {
            let key = RsaPublicKeyRef { modulus: UintRef::new(&n.0)?, public_exponent: UintRef::new(&e.0)? };
            Key::new(Kind::Rsa, Some(&key.to_der()?), None)
        }
        [n, e, d, primes @ ..] => {
            let primes = primes.iter().map(|prime| number(&prime.0)).collect();
            let key = from_components(number(&n.0), number(&e.0), number(&d.0), primes)?;
            Key::new(Kind::Rsa, None, Some(&private_der(&key)?))
        }
        _ => Err("an RSA key needs a modulus and an exponent".into()),
    }
}

/// Returns `n` and `e`. For a private key, `d`, `p`, `q`, `dp`, `dq` and `qi` follow.
pub fn to_numbers(key: Key) -> Result<Vec<Bytes>> {
    let public = RsaPublicKeyRef::from_der(&key.public)?;
    let mut numbers = vec![public.modulus, public.public_exponent];
    if let Some(private) = &key.private {
        let key = RsaPrivateKeyRef::from_der(private)?;
        numbers.extend([key.private_exponent, key.prime1, key.prime2]);
        numbers.extend([key.exponent1, key.exponent2, key.coefficient]);
    }
    Ok(numbers.iter().map(|number| Bytes(number.as_bytes().into())).collect())
}

/// Pads with OAEP, or as PKCS #1 v1.5 does if there is no hash.
pub fn encrypt(key: Key, hash: Option<Hash>, label: Bytes, Bytes(data): Bytes) -> Result<Bytes> {
    let key = public_key(&key.public)?;
    let ciphertext = match hash {
        Some(hash) => {
            with_digest!(hash, D => key.encrypt(&mut HostRandom, Oaep::<D>::new_with_label(label.0), &data))
        }
        None => key.encrypt(&mut HostRandom, Pkcs1v15Encrypt, &data),
    };
    Ok(Bytes(ciphertext?))
}

/// Reads only OAEP. Errors in the padding of PKCS #1 v1.5 let an attacker decrypt other messages.
pub fn decrypt(key: Key, hash: Hash, label: Bytes, Bytes(data): Bytes) -> Result<Bytes> {
    let key = private_key(key.private()?)?;
    let plaintext = with_digest!(hash, D => key.decrypt_blinded(&mut HostRandom, Oaep::<D>::new_with_label(label.0), &data));
    Ok(Bytes(plaintext?))
}

fn pkcs1_padding(hash: Hash) -> Pkcs1v15Sign {
    with_digest!(hash, D => Pkcs1v15Sign::new::<D>())
}

fn number(big_endian: &[u8]) -> BoxedUint {
    let leading_zeros = big_endian.iter().take_while(|&&byte| byte == 0).count();
    match &big_endian[leading_zeros..] {
        [] => BoxedUint::zero(),
        digits => BoxedUint::from_be_slice_vartime(digits),
    }
}

fn public_key(der: &[u8]) -> Result<PublicKey> {
    let key = RsaPublicKeyRef::from_der(der)?;
    let n = number(key.modulus.as_bytes());
    let e = number(key.public_exponent.as_bytes());
    Ok(PublicKey::new_with_size_limits(n, e, MODULUS_BITS)?)
}

fn private_key(der: &[u8]) -> Result<PrivateKey> {
    let key = RsaPrivateKeyRef::from_der(der)?;
    let numbers = [key.modulus, key.public_exponent, key.private_exponent, key.prime1, key.prime2];
    let [n, e, d, p, q] = numbers.map(|integer| number(integer.as_bytes()));
    from_components(n, e, d, vec![p, q])
}

fn from_components(n: BoxedUint, e: BoxedUint, d: BoxedUint, primes: Vec<BoxedUint>) -> Result<PrivateKey> {
    // Some generators make one prime longer than half of the modulus. Such keys are valid, but slower.
    let has_wide_prime = primes.iter().any(|prime| prime.bit_width() > n.bit_width().div_ceil(2));
    if has_wide_prime || primes.is_empty() {
        Ok(PrivateKey::from_components_with_wide_primes(n, e, d, primes)?)
    } else {
        Ok(PrivateKey::from_components(n, e, d, primes)?)
    }
}

fn private_der(key: &PrivateKey) -> Result<Vec<u8>> {
    let ([p, q], Some(dp), Some(dq), Some(qi)) = (key.primes(), key.dp(), key.dq(), key.crt_coefficient())
    else {
        return Err("an RSA key must have two primes".into());
    };
    let [n, e, d, p, q, dp, dq, qi] =
        [key.n(), key.e(), key.d(), p, q, dp, dq, &qi].map(BoxedUint::to_be_bytes);
    let key = RsaPrivateKeyRef {
        modulus: UintRef::new(&n)?,
        public_exponent: UintRef::new(&e)?,
        private_exponent: UintRef::new(&d)?,
        prime1: UintRef::new(&p)?,
        prime2: UintRef::new(&q)?,
        exponent1: UintRef::new(&dp)?,
        exponent2: UintRef::new(&dq)?,
        coefficient: UintRef::new(&qi)?,
        other_prime_infos: None,
    };
    Ok(key.to_der()?)
}
