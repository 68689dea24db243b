//! Checking a JWT against a provider's public keys.

use std::collections::HashMap;

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    get_current_timestamp,
    jwk::{Jwk, KeyOperations, PublicKeyUse},
};
use loom_api::Caller;
use parking_lot::RwLock;
use serde_json::Value;

use super::{
    config::OidcConfig,
    rules::{Claims, grant_of},
};

/// Providers publish a few keys. A JWT that names no key is tried against each.
const MAX_KEYS: usize = 100;
const MAX_REMEMBERED: usize = 8192;
/// OpenID Connect limits a subject to this length.
const MAX_SUBJECT_BYTES: usize = 255;
/// A JWT may be this far short of its `nbf`, in case the provider's clock is ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

/// Why a JWT was not accepted.
pub(super) enum Refusal {
    /// No key in the set has its key id. The provider may have a new key.
    UnknownKey,
    /// No key in the set has signed it. The provider may have replaced a key and kept its id.
    BadSignature,
    /// Newer keys would not help.
    Invalid(String),
    /// It is valid, but no rule applies to its subject.
    NoRule(String),
}

/// The keys from one fetch.
pub(super) struct KeySet {
    keys: Vec<PublicKey>,
    /// The holders of JWTs that these keys have verified, by the JWT's hash. A signature costs far more to check
    /// than a request does to serve. Each fetch starts anew, so a withdrawn key leaves nothing behind.
    remembered: RwLock<HashMap<blake3::Hash, Caller>>,
}

struct PublicKey {
    id: Option<String>,
    /// The only algorithm that the provider uses this key with, if it has said so.
    algorithm: Option<Value>,
    key: DecodingKey,
}

impl PublicKey {
    /// Returns `None` for a shared secret, a key for encryption, or a key of an unknown type.
    fn parse(json: Value) -> Option<Self> {
        let algorithm = json.get("alg").cloned();
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = jwk.common.public_key_use.is_none_or(|usage| usage == PublicKeyUse::Signature)
            && jwk.common.key_operations.is_none_or(|allowed| allowed.contains(&KeyOperations::Verify));
        (signs && key.family() != AlgorithmFamily::Hmac).then_some(Self {
            id: jwk.common.key_id,
            algorithm,
            key,
        })
    }

    fn fits(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.key.family() == header.alg.family()
            && self.algorithm.as_ref().is_none_or(|only| *only == serde_json::json!(header.alg))
    }
}

impl KeySet {
    pub(super) fn new(published: Vec<Value>) -> Self {
        let keys = published.into_iter().filter_map(PublicKey::parse).take(MAX_KEYS).collect();
        Self { keys, remembered: RwLock::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns the holder of `jwt`.
    pub(super) fn verify(&self, config: &OidcConfig, jwt: &str) -> Result<Caller, Refusal> {
        let hash = blake3::hash(jwt.as_bytes());
        let remembered = self.remembered.read().get(&hash).cloned();
        let caller = match remembered {
            Some(caller) => caller,
            None => {
                let caller = holder_of(config, &self.decode(config, jwt)?)?;
                self.remember(hash, caller.clone());
                caller
            }
        };
        if has_expired(&caller) { Err(invalid("it has expired")) } else { Ok(caller) }
    }

    fn remember(&self, hash: blake3::Hash, caller: Caller) {
        let mut remembered = self.remembered.write();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(hash, caller);
    }

    fn decode(&self, config: &OidcConfig, jwt: &str) -> Result<Claims, Refusal> {
        let header = read_header(config, jwt)?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&config.issuer]);
        validation.set_audience(&[&config.audience]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;

        let mut refusal = Refusal::UnknownKey;
        for key in self.keys.iter().filter(|key| key.fits(&header)) {
            let error = match jsonwebtoken::decode(jwt, &key.key, &validation) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(error) => error,
            };
            refusal = match error.kind() {
                ErrorKind::InvalidSignature => Refusal::BadSignature,
                kind => return Err(describe(config, kind)),
            };
        }
        Err(refusal)
    }
}

/// Parses the header of `jwt`, and refuses an algorithm that is not allowed. This needs no key.
pub(super) fn read_header(config: &OidcConfig, jwt: &str) -> Result<Header, Refusal> {
    let header = jsonwebtoken::decode_header(jwt)
        .map_err(|_| invalid("its header is malformed, or names an unknown algorithm"))?;
    if !config.algorithms.contains(&header.alg) {
        return Err(invalid(format!("the algorithm {:?} is not accepted", header.alg)));
    }
    Ok(header)
}

fn holder_of(config: &OidcConfig, claims: &Claims) -> Result<Caller, Refusal> {
    let subject = claims.get("sub").and_then(Value::as_str).unwrap_or_default();
    if subject.is_empty() || subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
        return Err(invalid(format!("its `sub` must be 1 to {MAX_SUBJECT_BYTES} bytes of printable text")));
    }
    let expires_at = claims.get("exp").and_then(Value::as_f64).map_or(0, |seconds| (seconds * 1000.0) as u64);
    let grant = grant_of(&config.rules, claims).ok_or_else(|| Refusal::NoRule(subject.into()))?;
    Ok(Caller::from_jwt(&config.issuer, subject, grant, expires_at))
}

/// The library allows for clock skew at both ends. A client can fetch a new JWT, so expiry allows for none.
fn has_expired(caller: &Caller) -> bool {
    caller.expires_at().is_none_or(|expires_at| expires_at / 1000 <= get_current_timestamp())
}

fn describe(config: &OidcConfig, kind: &ErrorKind) -> Refusal {
    match kind {
        ErrorKind::ExpiredSignature => invalid("it has expired"),
        ErrorKind::ImmatureSignature => invalid("its `nbf` is in the future"),
        ErrorKind::InvalidIssuer => invalid(format!("its issuer is not {:?}", config.issuer)),
        ErrorKind::InvalidAudience => invalid(format!("its audience is not {:?}", config.audience)),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            invalid(format!("it has no valid `{name}`"))
        }
        _ => invalid("it is malformed"),
    }
}

fn invalid(why: impl Into<String>) -> Refusal {
    Refusal::Invalid(why.into())
}
