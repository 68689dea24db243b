//! Keeping a provider's keys fresh, and authenticating callers with them.

use std::{convert::Infallible, sync::Arc, time::Duration};

use loom_api::{Caller, Error, ErrorCode, Result};
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    config::{InspectorClient, OidcConfig},
    discovery::{self, Endpoints},
    key_set::{KeySet, Refusal, read_header},
};
use crate::http_client::{self, HttpClient};

/// Keys stay in use through an outage of the provider, but not for so long that a withdrawal never arrives.
const MAX_KEY_AGE: Duration = Duration::from_secs(24 * 3600);
const MAX_JWT_BYTES: usize = 32 << 10;

/// The configured provider.
pub(crate) struct Provider {
    config: OidcConfig,
    client: HttpClient,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// The result of the last fetch that succeeded.
    fetched: Option<Arc<Fetched>>,
    has_last_fetch_failed: bool,
}

/// What the loop in [`Provider::keep_fresh`] is doing.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Fetching,
    /// It has just fetched, and nothing can make it fetch again yet.
    Pausing,
    /// It waits until the keys are due, or until a caller sets the phase to `Fetching`.
    Idle,
}

struct Fetched {
    keys: KeySet,
    endpoints: Option<Endpoints>,
    at: Instant,
}

/// What the inspector needs to sign in.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SignIn {
    issuer: String,
    #[serde(flatten)]
    client: InspectorClient,
    /// The endpoints are missing while the provider cannot be reached.
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    /// The origin of the token endpoint, which the page must be allowed to call.
    #[serde(skip)]
    pub(crate) token_origin: Option<String>,
}

impl Provider {
    pub(crate) fn new(config: OidcConfig) -> std::result::Result<Self, String> {
        Ok(Self { client: http_client::for_url(&config.issuer)?, config, state: watch::Sender::default() })
    }

    pub(crate) fn issuer(&self) -> &str {
        &self.config.issuer
    }

    /// Fetches the keys now, and again whenever they are due or wanted, for as long as the future is polled.
    pub(crate) async fn keep_fresh(&self) -> Infallible {
        let pause = Duration::from_millis(self.config.min_refresh.0);
        let idle_time = Duration::from_millis(self.config.refresh.0) - pause;
        loop {
            let fetched = self.fetch().await;
            let has_failed = fetched.is_none();
            self.state.send_modify(|state| {
                let kept = state.fetched.take().filter(|old| old.at.elapsed() < MAX_KEY_AGE);
                *state = State {
                    phase: Phase::Pausing,
                    fetched: fetched.or(kept),
                    has_last_fetch_failed: has_failed,
                };
            });
            sleep(pause).await;
            if !has_failed {
                self.state.send_modify(|state| state.phase = Phase::Idle);
                let _ = timeout(idle_time, self.wait_for(|phase| phase == Phase::Fetching)).await;
            }
            self.state.send_modify(|state| state.phase = Phase::Fetching);
        }
    }

    async fn fetch(&self) -> Option<Arc<Fetched>> {
        let issuer = self.issuer();
        let published = discovery::fetch(&self.client, issuer).await;
        let published = published
            .inspect_err(|why| {
                tracing::warn!(issuer, "the identity provider's keys are not refreshed: {why}")
            })
            .ok()?;
        let keys = KeySet::new(published.keys);
        if keys.is_empty() {
            tracing::warn!(issuer, "the identity provider publishes no signing key, so every JWT is refused");
        }
        Some(Arc::new(Fetched { keys, endpoints: published.endpoints, at: Instant::now() }))
    }

    async fn wait_for(&self, is_wanted: impl Fn(Phase) -> bool) {
        let mut changes = self.state.subscribe();
        changes.wait_for(|state| is_wanted(state.phase)).await.expect("the sender is alive");
    }

    /// Has the keys fetched again, and waits for that. During the pause after a fetch, this returns at once.
    async fn refetch(&self) {
        self.state.send_if_modified(|state| {
            let is_idle = state.phase == Phase::Idle;
            if is_idle {
                state.phase = Phase::Fetching;
            }
            is_idle
        });
        self.wait_for(|phase| phase != Phase::Fetching).await;
    }

    fn fetched(&self) -> Option<Arc<Fetched>> {
        self.state.borrow().fetched.clone()
    }

    /// Returns the holder of `jwt`.
    pub(crate) async fn authenticate(&self, jwt: &str) -> Result<Caller> {
        if jwt.len() > MAX_JWT_BYTES {
            return Err(self.explain(Refusal::Invalid(format!("it is over {MAX_JWT_BYTES} bytes"))));
        }
        let mut result = self.verify(jwt);
        if let Err(Refusal::UnknownKey | Refusal::BadSignature) = result {
            self.refetch().await;
            result = self.verify(jwt);
        }
        result.map_err(|refusal| self.explain(refusal))
    }

    fn verify(&self, jwt: &str) -> std::result::Result<Caller, Refusal> {
        match self.fetched() {
            Some(fetched) => fetched.keys.verify(&self.config, jwt),
            None => read_header(&self.config, jwt).and(Err(Refusal::UnknownKey)),
        }
    }

    fn explain(&self, refusal: Refusal) -> Error {
        let why = match refusal {
            // The JWT may be good, so its holder must not be told to discard it.
            Refusal::UnknownKey if self.state.borrow().has_last_fetch_failed => {
                return ErrorCode::Unavailable
                    .with("the identity provider's keys cannot be fetched; the server's log says why");
            }
            Refusal::NoRule(subject) => {
                return ErrorCode::Forbidden.with(format!("no rule of this server gives {subject:?} access"));
            }
            Refusal::UnknownKey => "the identity provider has no such key".into(),
            Refusal::BadSignature => "its signature is wrong".into(),
            Refusal::Invalid(why) => why,
        };
        ErrorCode::Unauthenticated.with(format!("the JWT is not valid: {why}"))
    }

    /// Returns `None` unless the inspector is registered with the provider.
    pub(crate) async fn sign_in(&self) -> Option<SignIn> {
        let client = self.config.inspector.clone()?;
        if self.fetched().is_none() {
            self.refetch().await;
        }
        let fetched = self.fetched();
        let endpoints = fetched.as_ref().and_then(|fetched| fetched.endpoints.as_ref());
        let token_url = endpoints.map(|endpoints| &endpoints.token);
        Some(SignIn {
            issuer: self.config.issuer.clone(),
            client,
            authorization_endpoint: endpoints.map(|endpoints| endpoints.authorization.to_string()),
            token_endpoint: token_url.map(ToString::to_string),
            token_origin: token_url.and_then(|url| Some(format!("{}://{}", url.scheme()?, url.authority()?))),
        })
    }
}
