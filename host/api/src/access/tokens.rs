//! Creating, storing and checking tokens.
//!
//! A token's text is `loom_NAME_SECRET`. The store keeps the hash of that text under the token's name.
//! The secret is 256 random bits, so a fast hash is as safe as a slow one.

use loom_engine::Engine;
use loom_journal::{Json, Millis};
use loom_store::VersionedValue;
use serde::{Deserialize, Serialize};

use super::{caller::Caller, grant::Grant};
use crate::error::{ErrorCode, Result};

/// A token's key in the store is this prefix and its name.
const KEY_PREFIX: &str = "#token/";
const MAX_NAME_BYTES: usize = 64;

/// The text of a new token. It is not valid until [`TokenStore::add`] has stored it.
pub struct TokenText(String);

impl TokenText {
    /// Generates a token with a random secret.
    pub fn generate(name: &str) -> Result<Self> {
        let is_valid = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_valid {
            return Err(ErrorCode::Invalid.with(
                "a token's name must be a letter or digit, followed by up to 63 letters, digits, `-`, `_` or `.`",
            ));
        }
        let secret = blake3::Hash::from(rand::random::<[u8; 32]>());
        Ok(Self(format!("loom_{name}_{secret}")))
    }

    /// The text that the token's holder sends.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn name_of(text: &str) -> Option<&str> {
    let (name, _secret) = text.strip_prefix("loom_")?.rsplit_once('_')?;
    Some(name)
}

/// What the store keeps of a token.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredToken {
    hash: String,
    /// What the token may do.
    pub grant: Grant,
    pub(crate) created_at: Millis,
}

impl StoredToken {
    /// Returns `None` if the key is empty or its value is damaged.
    fn parse(keyed: &VersionedValue) -> Option<Self> {
        serde_json::from_str(keyed.value.as_deref()?).ok()
    }

    fn matches(&self, text: &str) -> bool {
        // `Hash` compares in constant time.
        self.hash.parse::<blake3::Hash>().is_ok_and(|hash| hash == blake3::hash(text.as_bytes()))
    }
}

/// The tokens in a node's store.
pub struct TokenStore<'a> {
    engine: &'a Engine,
}

impl<'a> TokenStore<'a> {
    pub(crate) fn new(engine: &'a Engine) -> Self {
        Self { engine }
    }

    /// Returns the holder of the token `text`, or `None` if `text` is not a valid token.
    pub async fn authenticate(&self, text: &str) -> Result<Option<Caller>> {
        let Some(name) = name_of(text) else { return Ok(None) };
        let keyed = self.engine.store().get_value(&format!("{KEY_PREFIX}{name}")).await?;
        match StoredToken::parse(&keyed) {
            Some(token) if token.matches(text) => {
                Ok(Some(Caller { name: name.into(), grant: token.grant, span: None }))
            }
            _ => Ok(None),
        }
    }

    /// Returns every token with its name.
    pub async fn list(&self) -> Result<Vec<(String, StoredToken)>> {
        let mut tokens = Vec::new();
        for (key, keyed) in self.engine.store().list_values(KEY_PREFIX).await? {
            if let Some(token) = StoredToken::parse(&keyed) {
                tokens.push((key[KEY_PREFIX.len()..].into(), token));
            }
        }
        Ok(tokens)
    }

    /// Stores a new token. Fails with `conflict` if its name is taken.
    pub async fn add(&self, text: &TokenText, grant: Grant) -> Result<()> {
        let name = name_of(text.as_str()).expect("a generated token has a name");
        let hash = blake3::hash(text.as_str().as_bytes()).to_string();
        let token = StoredToken { hash, grant, created_at: self.engine.now() };
        if self.add_or_remove(name, Some(token)).await? {
            return Ok(());
        }
        let message = format!("the token `{name}` already exists; revoke it, or choose another name");
        Err(ErrorCode::Conflict.with(message))
    }

    pub(crate) async fn revoke(&self, name: &str) -> Result<()> {
        if self.add_or_remove(name, None).await? {
            return Ok(());
        }
        Err(ErrorCode::NotFound.with(format!("there is no token {name:?}; `loom token ls` lists them")))
    }

    /// Adds `token` under a free name, or removes the name's token if `token` is `None`. Returns false
    /// if the name is taken, if there is nothing to remove, or if another writer got there first.
    async fn add_or_remove(&self, name: &str, token: Option<StoredToken>) -> Result<bool> {
        let key = format!("{KEY_PREFIX}{name}");
        let old = self.engine.store().get_value(&key).await?;
        if old.value.is_some() == token.is_some() {
            return Ok(false);
        }
        let value = token.map(|token| Json::of(&token).text().into());
        Ok(self.engine.store().swap_value(&key, VersionedValue { revision: old.revision + 1, value }).await?)
    }
}
