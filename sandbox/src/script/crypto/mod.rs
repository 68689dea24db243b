//! The native functions behind `crypto.subtle` and `node:crypto`, on the RustCrypto crates.
//!
//! `guest-sdk/js/src/crypto/native.d.ts` declares them. They do the mathematics and read and write DER. The
//! SDK checks the callers' arguments and chooses the errors' names. Only a hash keeps state between calls.

mod aes_modes;
mod curves;
mod hash;
mod key;
mod key_formats;
mod rsa_keys;
mod secret;

use std::convert::Infallible;

use rquickjs::{Ctx, Exception, IntoJs, Object, Value, function::Func};
use rsa::rand_core::{TryCryptoRng, TryRng, utils::next_word_via_fill};
use wasip2::random::random::get_random_bytes;

/// An error reaches the SDK as an `Error` with the same message.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn register(native: &Object<'_>) -> rquickjs::Result<()> {
    let crypto = Object::new(native.ctx().clone())?;
    macro_rules! fallible {
        ($name:literal, $module:ident::$function:ident($($argument:ident),*)) => {
            crypto.set($name, Func::from(|$($argument),*| OrThrow($module::$function($($argument),*))))?
        };
    }
    crypto.set("refusePlaceholder", Func::from(|_: secret::Secret| ()))?;
    crypto.set("startHash", Func::from(hash::start))?;
    crypto.set("updateHash", Func::from(hash::update))?;
    crypto.set("copyHash", Func::from(hash::copy))?;
    crypto.set("finishHash", Func::from(hash::finish))?;
    fallible!("pbkdf2", hash::pbkdf2(hash, password, salt, iterations, length));
    fallible!("hkdf", hash::hkdf(hash, secret, salt, info, length));
    fallible!("scrypt", hash::scrypt(password, salt, log_n, r, p, length));
    fallible!("aesCtr", aes_modes::ctr(key, counter, counter_bits, offset, data));
    fallible!("aesCbc", aes_modes::cbc(key, iv, is_encrypting, data));
    fallible!("aesKw", aes_modes::key_wrap(key, is_wrapping, data));
    fallible!("ghash", aes_modes::ghash(key, additional_data, data));
    fallible!("generateKey", key::generate(kind, modulus_bits, exponent));
    fallible!("makeKey", key::make(kind, public, private));
    fallible!("sign", key::sign(key, scheme, input));
    fallible!("verify", key::verify(key, scheme, input, signature));
    fallible!("agree", key::agree(own, other));
    fallible!("decodeKey", key_formats::decode(format, der));
    fallible!("encodeKey", key_formats::encode(format, key));
    fallible!("signatureToDer", key_formats::signature_to_der(signature));
    crypto.set("signatureFromDer", Func::from(key_formats::signature_from_der))?;
    fallible!("rsaFromNumbers", rsa_keys::from_numbers(numbers));
    fallible!("rsaToNumbers", rsa_keys::to_numbers(key));
    fallible!("rsaEncrypt", rsa_keys::encrypt(key, hash, label, data));
    fallible!("rsaDecrypt", rsa_keys::decrypt(key, hash, label, data));
    native.set("crypto", crypto)
}

struct OrThrow<T>(Result<T>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for OrThrow<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> rquickjs::Result<Value<'js>> {
        self.0.map_err(|error| Exception::throw_message(ctx, &error.to_string()))?.into_js(ctx)
    }
}

/// Asks the host for every byte. A generator's state could be saved in an image, and then two executions
/// would draw the same bytes.
struct HostRandom;

impl TryRng for HostRandom {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, target: &mut [u8]) -> std::result::Result<(), Infallible> {
        target.copy_from_slice(&get_random_bytes(target.len() as u64));
        Ok(())
    }
}

impl TryCryptoRng for HostRandom {}
