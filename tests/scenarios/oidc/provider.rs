//! A stand-in for an OpenID Connect provider, on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};

use crate::support::project::Project;

pub struct SigningKey {
    id: String,
    key: EncodingKey,
}

impl SigningKey {
    pub fn generate(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self { id: id.into(), key: EncodingKey::from_ec_der(&pair.serialize_der()) }
    }

    pub fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        jwk["kid"] = json!(self.id);
        jwk
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.clone()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }
}

/// What the provider serves. A test may change it at any time.
#[derive(Default)]
pub struct Published {
    pub metadata: Value,
    pub keys: Vec<Value>,
    pub is_down: bool,
    pub key_fetches: usize,
}

pub struct Provider {
    pub issuer: String,
    pub key: SigningKey,
    published: Arc<Mutex<Published>>,
}

impl Provider {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}/realm", listener.local_addr().unwrap());
        let key = SigningKey::generate("first");
        let metadata = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")});
        // A key of an unknown type must not spoil the set, and a shared secret must never be used.
        let keys = vec![
            json!({"kty": "future"}),
            json!({"kty": "oct", "kid": "first", "k": "c2VjcmV0"}),
            key.public(),
        ];
        let published = Arc::new(Mutex::new(Published { metadata, keys, ..Published::default() }));
        let shared = published.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| respond(&stream, &shared)));
        Self { issuer, key, published }
    }

    pub fn published(&self) -> std::sync::MutexGuard<'_, Published> {
        self.published.lock().unwrap()
    }

    /// Writes `oidc.toml`, which names this provider and goes on with `rest`.
    pub fn configure(&self, project: &Project, rest: &str) {
        project.write("oidc.toml", format!("issuer = '{}'\naudience = 'loom'\n{rest}", self.issuer));
    }

    /// Returns valid claims, changed by `changes`. A `null` removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        let expiry = get_current_timestamp() + 3600;
        let mut claims = json!({"iss": self.issuer, "aud": "loom", "sub": "ada", "exp": expiry});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn jwt(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }

    /// Returns JWTs that have the claims `granting` and one fault each, with part of the error that each gets.
    pub fn faulty_jwts(&self, granting: &Value) -> Vec<(String, &'static str)> {
        let claims = self.claims(granting.clone());
        let with = |name: &str, value: Value| {
            let mut changes = granting.clone();
            changes[name] = value;
            self.jwt(changes)
        };
        let good = self.key.sign(&claims);
        let [header, payload, signature] = <[&str; 3]>::try_from(Vec::from_iter(good.split('.'))).unwrap();
        let other = with("sub", json!("eve"));
        let other_payload = other.split('.').nth(1).unwrap();
        let hmac = Header { kid: Some("first".into()), ..Header::new(Algorithm::HS256) };
        let hmac =
            jsonwebtoken::encode(&hmac, &claims, &EncodingKey::from_secret(b"secret").unwrap()).unwrap();
        let now = get_current_timestamp();
        vec![
            (with("exp", json!(now - 1)), "has expired"),
            (with("exp", Value::Null), "no valid `exp`"),
            (with("nbf", json!(now + 3600)), "`nbf`"),
            (with("iss", json!(format!("{}/other", self.issuer))), "its issuer"),
            (with("iss", Value::Null), "no valid `iss`"),
            (with("aud", json!(["mail", "chat"])), "its audience"),
            (with("aud", Value::Null), "no valid `aud`"),
            (with("sub", json!("\u{1b}[2J")), "`sub`"),
            (format!("{header}.{other_payload}.{signature}"), "signature is wrong"),
            (SigningKey::generate("first").sign(&claims), "signature is wrong"),
            (SigningKey::generate("unknown").sign(&claims), "no such key"),
            (hmac, "HS256 is not accepted"),
            // The header is {"alg":"none"}.
            (format!("eyJhbGciOiJub25lIn0.{payload}."), "unknown algorithm"),
            // The header is {"alg":"RS256"}, and the provider has no RSA key.
            (format!("eyJhbGciOiJSUzI1NiJ9.{payload}.{signature}"), "no such key"),
        ]
    }
}

fn respond(mut stream: &TcpStream, published: &Mutex<Published>) {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let mut published = published.lock().unwrap();
    let document = match head.first().and_then(|line| line.split(' ').nth(1)) {
        _ if published.is_down => None,
        Some("/realm/.well-known/openid-configuration") => Some(published.metadata.clone()),
        Some("/realm/keys") => {
            published.key_fetches += 1;
            Some(json!({"keys": published.keys}))
        }
        _ => None,
    };
    let status = if document.is_some() { 200 } else { 503 };
    let body = document.unwrap_or_default().to_string();
    // The server may have been stopped meanwhile.
    let _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}
