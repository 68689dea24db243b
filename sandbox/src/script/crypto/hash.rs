//! Digests, HMACs and key derivation.

use hmac::{
    Hmac, KeyInit,
    digest::{FixedOutput, Update},
};
use rquickjs::{
    Class, Ctx, Exception, FromJs, JsLifetime, Value,
    class::{JsClass, Trace, Tracer, Writable},
    function::Constructor,
};

use super::{Result, secret::Secret};
use crate::script::convert::Bytes;

#[derive(Clone, Copy)]
pub enum Hash {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Sha512_256,
}

impl<'js> FromJs<'js> for Hash {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        match &*String::from_js(ctx, value)? {
            "MD5" => Ok(Self::Md5),
            "SHA-1" => Ok(Self::Sha1),
            "SHA-224" => Ok(Self::Sha224),
            "SHA-256" => Ok(Self::Sha256),
            "SHA-384" => Ok(Self::Sha384),
            "SHA-512" => Ok(Self::Sha512),
            "SHA-512/256" => Ok(Self::Sha512_256),
            name => Err(Exception::throw_type(ctx, &format!("unknown hash {name}"))),
        }
    }
}

/// Evaluates `$body` with `$D` as the type that implements `$hash`.
#[rustfmt::skip]
macro_rules! with_digest {
    ($hash:expr, $D:ident => $body:expr) => {
        match $hash {
            Hash::Md5 => { type $D = md5::Md5; $body }
            Hash::Sha1 => { type $D = sha1::Sha1; $body }
            Hash::Sha224 => { type $D = sha2::Sha224; $body }
            Hash::Sha256 => { type $D = sha2::Sha256; $body }
            Hash::Sha384 => { type $D = sha2::Sha384; $body }
            Hash::Sha512 => { type $D = sha2::Sha512; $body }
            Hash::Sha512_256 => { type $D = sha2::Sha512_256; $body }
        }
    };
}
pub(super) use with_digest;

/// What digests and HMACs have in common, as a trait object.
trait Absorb: Update {
    fn copy(&self) -> Box<dyn Absorb>;
    fn finish(&self) -> Vec<u8>;
}

impl<T: FixedOutput + Clone + 'static> Absorb for T {
    fn copy(&self) -> Box<dyn Absorb> {
        Box::new(self.clone())
    }

    fn finish(&self) -> Vec<u8> {
        self.clone().finalize_fixed().to_vec()
    }
}

/// A digest or an HMAC in progress. The garbage collector frees it.
pub struct HashState(Box<dyn Absorb>);

impl<'js> Trace<'js> for HashState {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

// SAFETY: the type has no lifetime, so it is the same for every lifetime.
unsafe impl JsLifetime<'_> for HashState {
    type Changed<'to> = Self;
}

impl<'js> JsClass<'js> for HashState {
    const NAME: &'static str = "HashState";
    type Mutable = Writable;

    fn constructor(_: &Ctx<'js>) -> rquickjs::Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

/// Starts a digest, or an HMAC if there is a key.
pub fn start(ctx: Ctx<'_>, hash: Hash, key: Option<Secret>) -> rquickjs::Result<Class<'_, HashState>> {
    let state: Box<dyn Absorb> = with_digest!(hash, D => match key {
        Some(Secret(key)) => Box::new(Hmac::<D>::new_from_slice(&key).expect("an HMAC key may have any length")),
        None => Box::new(D::default()),
    });
    Class::instance(ctx, HashState(state))
}

pub fn update(state: Class<'_, HashState>, Bytes(data): Bytes) {
    state.borrow_mut().0.update(&data);
}

pub fn copy<'js>(ctx: Ctx<'js>, state: Class<'js, HashState>) -> rquickjs::Result<Class<'js, HashState>> {
    Class::instance(ctx, HashState(state.borrow().0.copy()))
}

pub fn finish(state: Class<'_, HashState>) -> Bytes {
    Bytes(state.borrow().0.finish())
}

pub fn pbkdf2(hash: Hash, password: Secret, salt: Bytes, iterations: f64, length: usize) -> Result<Bytes> {
    let mut output = vec![0; length];
    with_digest!(hash, D => pbkdf2::pbkdf2::<Hmac<D>>(&password.0, &salt.0, iterations as u32, &mut output))?;
    Ok(Bytes(output))
}

pub fn hkdf(hash: Hash, secret: Secret, salt: Bytes, info: Bytes, length: usize) -> Result<Bytes> {
    let mut output = vec![0; length];
    with_digest!(hash, D => hkdf::Hkdf::<D>::new(Some(&salt.0), &secret.0).expand(&info.0, &mut output))
        .map_err(|_| "HKDF cannot derive more than 255 times the length of its hash")?;
    Ok(Bytes(output))
}

pub fn scrypt(password: Secret, salt: Bytes, log_n: u8, r: u32, p: u32, length: usize) -> Result<Bytes> {
    let parameters = scrypt::Params::new(log_n, r, p)?;
    let mut output = vec![0; length];
    if length > 0 {
        scrypt::scrypt(&password.0, &salt.0, &parameters, &mut output)?;
    }
    Ok(Bytes(output))
}
