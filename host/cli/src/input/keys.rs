//! Reads the master keys and the signing key from the environment.

use std::env::{self, VarError};

use loom_engine::storage::Keyring;
use loom_journal::{Key, Signer};

use super::text::read_text;

pub fn read_keyring() -> Result<Keyring, String> {
    let signer = read_keys("LOOM_SIGNING_KEY")?.first().map(|seed| Signer::new(seed).into());
    Ok(Keyring { masters: read_keys("LOOM_MASTER_KEY")?, signer })
}

/// Returns the keys in `variable`, or in the file that `{variable}_FILE` names.
fn read_keys(variable: &str) -> Result<Vec<Key>, String> {
    let text = match (env::var(variable), env::var_os(format!("{variable}_FILE"))) {
        (Ok(_), Some(_)) => return Err(format!("{variable} and {variable}_FILE are both set; unset one")),
        (_, Some(path)) => read_text(path.as_ref()).map_err(|error| format!("{variable}_FILE: {error}"))?,
        (Err(VarError::NotPresent), None) => return Ok(Vec::new()),
        (text, None) => text.unwrap_or_default(),
    };
    let keys: Option<Vec<_>> = text.replace(',', " ").split_whitespace().map(Key::from_hex).collect();
    match keys {
        // An empty value is refused, because it is more likely a mistake than a choice to use no key.
        Some(keys) if !keys.is_empty() => Ok(keys),
        _ => Err(format!("{variable} does not hold keys of 64 hex digits; `loom key new` makes one")),
    }
}
