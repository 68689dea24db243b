//! Refuses a secret's placeholder as a key or a password.
//!
//! The broker replaces a placeholder only where it can read it in a request. A signature or a ciphertext
//! made with one would be wrong, and nothing would say why.

use rquickjs::{Ctx, Exception, FromJs, Result, Value};

use crate::script::convert::Bytes;

const PLACEHOLDER_START: &[u8] = b"loom-secret.";
const PLACEHOLDER_END: &str = ".placeholder";
/// Many keys are stored as base64. `Buffer.from(placeholder, "base64")` starts with these bytes.
const DECODED_PLACEHOLDER_START: &[u8] = &[0x96, 0x8a, 0x26, 0xfa, 0xc7, 0x9c, 0xad, 0xeb];

/// A key or a password, which holds no placeholder.
pub struct Secret(pub Vec<u8>);

impl<'js> FromJs<'js> for Secret {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let Bytes(bytes) = Bytes::from_js(ctx, value)?;
        let secret = match placeholder_name(&bytes) {
            Some(name) => format!("the secret {name}"),
            None if bytes.starts_with(DECODED_PLACEHOLDER_START) => "a secret".into(),
            None => return Ok(Self(bytes)),
        };
        let message = format!(
            "this key holds the placeholder of {secret}, not its value; to sign or encrypt with a secret, \
             list it in the tool's `plain-secrets`"
        );
        Err(Exception::throw_message(ctx, &message))
    }
}

/// Finds a placeholder anywhere in `bytes`, because some protocols put a prefix before the secret.
fn placeholder_name(bytes: &[u8]) -> Option<String> {
    let start = bytes.windows(PLACEHOLDER_START.len()).position(|window| window == PLACEHOLDER_START)?;
    let rest = String::from_utf8_lossy(&bytes[start + PLACEHOLDER_START.len()..]);
    rest.split_once(PLACEHOLDER_END).map(|(name, _)| name.into())
}
