//! Creating, storing and checking tokens.
//!
//! A token's text is `loom_NAME_SECRET`. The store keeps the hash of that text under the token's name.
//! The secret is 256 random bits, so a fast hash is as safe as a slow one.
//!
//! A scoped token's text is `loomscoped_CLAIMS`, where the claims are encrypted and authenticated.

use std::sync::{Arc, OnceLock};

use loom_engine::Engine;
use loom_journal::{Delegation, Digest, Json, Millis};
use loom_store::VersionedValue;
use serde::{Deserialize, Serialize};

use super::{
    caller::Caller,
    grant::Grant,
    maker::{Credential, Maker},
    scope::Scope,
};
use crate::error::{ErrorCode, Result};

/// A token's key in the store is this prefix and its name.
const KEY_PREFIX: &str = "#token/";
const MAX_NAME_BYTES: usize = 64;
/// A token's id is this many hex digits of its hash.
const ID_DIGITS: usize = 16;
const SCOPED_PREFIX: &str = "loomscoped_";
const SCOPED_PURPOSE: &str = "scoped token";
/// Proxies commonly refuse a header of over 8 KiB.
const MAX_SCOPED_BYTES: usize = 6 << 10;
const CONFIGURED_NAME: &str = "env:LOOM_TOKEN";

/// The credentials that a server accepts although the store does not hold them.
#[derive(Default)]
pub(crate) struct Trust {
    /// The hash of `LOOM_TOKEN`.
    configured: OnceLock<Digest>,
    issuer: OnceLock<Arc<str>>,
}

/// What a scoped token's text holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct ScopedClaims {
    pub(crate) maker: Maker,
    pub(crate) grant: Grant,
    pub(crate) scope: Scope,
    pub(crate) made_for: Option<Arc<str>>,
    pub(crate) expires_at: Millis,
}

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

    /// The id that the token has once it is stored.
    pub(crate) fn id(&self) -> String {
        self.hash()[..ID_DIGITS].into()
    }

    fn hash(&self) -> String {
        blake3::hash(self.0.as_bytes()).to_string()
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

    /// Tells this token from every other, including those that have had its name.
    pub(crate) fn id(&self) -> &str {
        self.hash.get(..ID_DIGITS).unwrap_or_default()
    }

    fn matches(&self, text: &str) -> bool {
        // `Hash` compares in constant time.
        self.hash.parse::<blake3::Hash>().is_ok_and(|hash| hash == blake3::hash(text.as_bytes()))
    }
}

/// The tokens in a node's store.
pub struct TokenStore<'a> {
    engine: &'a Engine,
    trust: &'a Trust,
}

impl<'a> TokenStore<'a> {
    pub(crate) fn new(engine: &'a Engine, trust: &'a Trust) -> Self {
        Self { engine, trust }
    }

    /// Accepts `text` as an operator's token on this node. Only the first call has an effect.
    pub fn accept_configured(&self, text: &str) {
        self.trust.configured.get_or_init(|| Digest::of(&[text.as_bytes()]));
    }

    /// Notes that this node accepts the JWTs of `issuer`. Only the first call has an effect.
    pub fn accept_issuer(&self, issuer: &str) {
        self.trust.issuer.get_or_init(|| issuer.into());
    }

    /// Returns the holder of the token `text`, or `None` if `text` is not a valid token. A genuine scoped token
    /// that is no longer valid is an error, which says why.
    pub async fn authenticate(&self, text: &str) -> Result<Option<Caller>> {
        if let Some(name) = name_of(text)
            && let Some(token) = self.find(name).await?
            && token.matches(text)
        {
            let credential = Credential::Token(token.id().into());
            return Ok(Some(Caller { credential, ..Caller::new(name, token.grant) }));
        }
        // The time that it takes to compare two hashes says nothing about the token.
        if let Some(configured) = self.trust.configured.get()
            && *configured == Digest::of(&[text.as_bytes()])
        {
            let credential = Credential::Configured(*configured);
            return Ok(Some(Caller { credential, ..Caller::operator(CONFIGURED_NAME) }));
        }
        match text.strip_prefix(SCOPED_PREFIX) {
            Some(claims) if text.len() <= MAX_SCOPED_BYTES => self.authenticate_scoped(claims).await,
            _ => Ok(None),
        }
    }

    async fn authenticate_scoped(&self, text: &str) -> Result<Option<Caller>> {
        let Some(notary) = self.engine.keys().existing_notary().await? else { return Ok(None) };
        let Some(claims) = notary.check::<ScopedClaims>(SCOPED_PURPOSE, text) else { return Ok(None) };
        if claims.expires_at <= self.engine.now() {
            return Err(ErrorCode::Unauthenticated.with("the scoped token has expired"));
        }
        if !self.is_live(&claims.maker).await? {
            return Err(ErrorCode::Unauthenticated.with("the token that made this scoped token was revoked"));
        }
        Ok(Some(Caller {
            credential: claims.maker.credential,
            via: Some(Delegation::ScopedToken),
            made_for: claims.made_for,
            scope: Some(claims.scope.into()),
            expires_at: Some(claims.expires_at),
            ..Caller::new(claims.maker.name, claims.grant)
        }))
    }

    /// Returns the text of a scoped token. This does not check that its maker has what it grants.
    pub(crate) async fn mint(&self, claims: &ScopedClaims) -> Result<String> {
        let text =
            SCOPED_PREFIX.to_owned() + &self.engine.keys().notary().await?.issue(SCOPED_PURPOSE, claims);
        if text.len() > MAX_SCOPED_BYTES {
            let message =
                format!("the token would be over {MAX_SCOPED_BYTES} bytes; list fewer names in `only`");
            return Err(ErrorCode::Invalid.with(message));
        }
        Ok(text)
    }

    /// True unless the credential of `maker` has been revoked. A token stays revoked if its name is used again.
    /// The holder of a JWT is live for as long as this node accepts its issuer.
    pub async fn is_live(&self, maker: &Maker) -> Result<bool> {
        Ok(match &maker.credential {
            Credential::Local => true,
            Credential::Token(id) => self.find(&maker.name).await?.is_some_and(|token| token.id() == &**id),
            Credential::Configured(hash) => self.trust.configured.get() == Some(hash),
            Credential::Jwt { issuer, .. } => self.trust.issuer.get() == Some(issuer),
        })
    }

    async fn find(&self, name: &str) -> Result<Option<StoredToken>> {
        Ok(StoredToken::parse(&self.engine.store().get_value(&format!("{KEY_PREFIX}{name}")).await?))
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
        let token = StoredToken { hash: text.hash(), grant, created_at: self.engine.now() };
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
