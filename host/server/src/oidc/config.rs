//! The file that `loom serve --oidc` reads.

use std::{collections::BTreeMap, net::IpAddr, path::Path};

use http::Uri;
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use loom_manifest::Span;
use serde::{Deserialize, Serialize};

use super::rules::Rule;

/// Without a pause, callers could flood the provider by sending JWTs with unknown keys.
const LEAST_PAUSE: Span = Span(100);
/// Keys that cannot be refreshed are trusted for a day, so they must be refreshed well within that.
const LONGEST_REFRESH: Span = Span(12 * 3_600_000);

/// An OpenID Connect provider, and what its users may do.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OidcConfig {
    pub(super) issuer: String,
    pub(super) audience: String,
    #[serde(default = "public_key_algorithms")]
    pub(super) algorithms: Vec<Algorithm>,
    /// How often the keys are fetched.
    #[serde(default = "default_refresh")]
    pub(super) refresh: Span,
    /// The least time between two fetches.
    #[serde(default = "default_min_refresh")]
    pub(super) min_refresh: Span,
    pub(super) inspector: Option<InspectorClient>,
    #[serde(default)]
    pub(super) rules: Vec<Rule>,
}

/// How the inspector is registered with the provider. It is a public client, so none of this is secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(deserialize = "kebab-case", serialize = "camelCase"))]
pub(super) struct InspectorClient {
    client_id: String,
    #[serde(default = "default_scopes")]
    scopes: Vec<String>,
    /// Further parameters of the authorization request.
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    /// True if the inspector sends the ID token to Loom, because the provider's access tokens are not JWTs.
    #[serde(default)]
    use_id_token: bool,
}

fn public_key_algorithms() -> Vec<Algorithm> {
    [AlgorithmFamily::Rsa, AlgorithmFamily::Ec, AlgorithmFamily::Ed]
        .iter()
        .flat_map(|family| family.algorithms().iter().copied())
        .collect()
}

fn default_refresh() -> Span {
    Span(600_000)
}

fn default_min_refresh() -> Span {
    Span(10_000)
}

fn default_scopes() -> Vec<String> {
    vec!["openid".into()]
}

impl OidcConfig {
    /// Reads and checks the file `path`.
    pub fn load(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        let config: Self = toml::from_str(&text).map_err(|error| format!("{name}: {error}"))?;
        config.check().map_err(|why| format!("{name}: {why}"))?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if secure_url("`issuer`", &self.issuer)?.query().is_some() {
            return Err("`issuer` cannot have a query".into());
        }
        if self.audience.is_empty() {
            return Err("`audience` is empty; give the `aud` of the JWTs that are meant for Loom".into());
        }
        let is_symmetric = |algorithm: &Algorithm| algorithm.family() == AlgorithmFamily::Hmac;
        if self.algorithms.is_empty() || self.algorithms.iter().any(is_symmetric) {
            return Err("`algorithms` must list public-key algorithms only, such as RS256 or ES256".into());
        }
        if self.min_refresh < LEAST_PAUSE || self.refresh < self.min_refresh || self.refresh > LONGEST_REFRESH
        {
            return Err(format!(
                "`min-refresh` must be at least {LEAST_PAUSE}, and `refresh` must be from `min-refresh` to \
                 {LONGEST_REFRESH}"
            ));
        }
        if self
            .inspector
            .as_ref()
            .is_some_and(|client| client.use_id_token && client.client_id != self.audience)
        {
            return Err(
                "an ID token's audience is the client, so with `use-id-token`, `audience` must equal \
                        `client-id`"
                    .into(),
            );
        }
        if self.rules.is_empty() {
            return Err("there is no [[rules]] table, so no JWT would allow anything".into());
        }
        for (index, rule) in self.rules.iter().enumerate() {
            rule.check().map_err(|why| format!("rule {}: {why}", index + 1))?;
        }
        Ok(())
    }
}

/// Parses a URL of the provider. Whoever can alter its responses can sign in as anybody, so plain HTTP is
/// allowed only on this machine.
pub(super) fn secure_url(what: &str, text: &str) -> Result<Uri, String> {
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    // The host also goes into the inspector's content security policy.
    let is_plain =
        |authority: &str| authority.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
    if let Ok(url) = text.parse::<Uri>()
        && let Some(authority) = url.authority()
        && is_plain(authority.as_str())
        && (url.scheme_str() == Some("https")
            || (url.scheme_str() == Some("http") && is_loopback(authority.host())))
    {
        return Ok(url);
    }
    Err(format!("{what} must be an https URL, or an http URL on localhost, but it is {text:?}"))
}

#[cfg(test)]
mod tests {
    use super::secure_url;

    #[test]
    fn plain_http_is_accepted_only_on_loopback() {
        for url in ["https://id.example/a", "http://localhost:1", "http://127.0.0.1:1/a", "http://[::1]:1"] {
            assert!(secure_url("it", url).is_ok(), "{url}");
        }
        for url in
            ["http://id.example", "http://localhost.example", "http://localhost@id.example", "https://a;b"]
        {
            assert!(secure_url("it", url).is_err(), "{url}");
        }
    }
}
