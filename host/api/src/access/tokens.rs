use loom_journal::{Json, Millis};
use loom_store::Keyed;
use serde::{Deserialize, Serialize};

use super::{caller::Caller, grant::Grant};
use crate::{
    context::Api,
    error::{ErrorCode, Result},
};

const TOKENS: &str = "#token/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    hash: String,
    pub grant: Grant,
    pub(crate) created_at: Millis,
}

impl Token {
    fn read(keyed: &Keyed) -> Option<Self> {
        serde_json::from_str(keyed.value.as_deref()?).ok()
    }
}

/// A new token's text.
pub fn mint(name: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() > 64
        || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !name.chars().all(is_plain)
    {
        return Err(ErrorCode::Invalid
            .with("a token's name is a letter or digit, then up to 63 of those, `-`, `_` or `.`"));
    }
    Ok(format!("loom_{name}_{}", blake3::Hash::from(rand::random::<[u8; 32]>())))
}

fn name_of(text: &str) -> Option<&str> {
    Some(text.strip_prefix("loom_")?.rsplit_once('_')?.0)
}

impl Api {
    /// The holder of the token `text`, if it is one.
    pub async fn authenticate(&self, text: &str) -> Result<Option<Caller>> {
        let Some(name) = name_of(text) else { return Ok(None) };
        let token = Token::read(&self.store().keyed(&format!("{TOKENS}{name}")).await?);
        // `Hash` compares in constant time.
        let is_it = |token: &Token| {
            token.hash.parse::<blake3::Hash>().is_ok_and(|it| it == blake3::hash(text.as_bytes()))
        };
        Ok(token.filter(is_it).map(|token| Caller { name: name.into(), grant: token.grant, span: None }))
    }

    pub async fn tokens(&self) -> Result<Vec<(String, Token)>> {
        let keys = self.store().keys(TOKENS).await?.into_iter();
        Ok(keys.filter_map(|(key, keyed)| Some((key[TOKENS.len()..].into(), Token::read(&keyed)?))).collect())
    }

    /// Stores a token that [`mint`] made.
    pub async fn add_token(&self, text: &str, grant: Grant) -> Result<()> {
        let name = name_of(text).expect("it was minted");
        let token =
            Token { hash: blake3::hash(text.as_bytes()).to_string(), grant, created_at: self.engine.now() };
        match self.replace_token(name, Some(token)).await? {
            true => Ok(()),
            false => Err(ErrorCode::Conflict
                .with(format!("there is a token `{name}`; revoke it, or choose another name"))),
        }
    }

    /// Adds a token where there is none, or removes one. False if there is nothing of the kind to do.
    pub(crate) async fn replace_token(&self, name: &str, token: Option<Token>) -> Result<bool> {
        let key = format!("{TOKENS}{name}");
        let old = self.store().keyed(&key).await?;
        let new = Keyed { revision: old.revision + 1, value: token.map(|it| Json::of(&it).text().into()) };
        Ok(old.value.is_some() != new.value.is_some() && self.store().swap(&key, new).await?)
    }
}
