//! The state and the checks that the server's handlers share.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, Method};
use loom_api::{Action, Api, Caller, ErrorCode, MAX_WAIT, Operation, Result};
use loom_engine::notify::SpanId;
use tokio::time::timeout;

use super::{
    capacity::{Capacity, RequestPermit},
    connections::Connections,
    settings::Settings,
    token_file,
};
use crate::{oidc::Provider, telemetry::Telemetry};

/// Only an unresponsive store can hold a request up for this much longer than its longest wait.
const OPERATION_TIMEOUT: Duration = Duration::from_millis(MAX_WAIT.0 + 30_000);
/// A body may exceed the payload limit by this many bytes, for the fields around the payload.
const ENVELOPE_BYTES: u64 = 64 << 10;
/// The limit on a body that contains modules.
const PACKAGE_BYTES: u64 = 1 << 30;

/// Serves an [`Api`] over HTTP.
pub struct Server {
    pub(super) api: Arc<Api>,
    pub(super) settings: Settings,
    pub(super) capacity: Capacity,
    pub(super) telemetry: Arc<Telemetry>,
    pub(super) connections: Connections,
    pub(super) provider: Option<Provider>,
}

impl Server {
    /// Creates a server. It accepts no request until it is [run](Self::run).
    pub fn new(api: Arc<Api>, settings: Settings) -> std::result::Result<Arc<Self>, String> {
        let connections = Connections::new(api.clone(), &settings)
            .map_err(|error| format!("cannot start the server's threads: {error}"))?;
        let telemetry = Telemetry::start(settings.collector.clone())?;
        api.engine().observe(telemetry.clone());
        if let Some(token) = &settings.token {
            api.tokens().accept_configured(token);
        }
        let provider = settings.oidc.clone().map(Provider::new).transpose()?;
        if let Some(provider) = &provider {
            api.tokens().accept_issuer(provider.issuer());
        }
        let capacity = Capacity::new(&settings);
        Ok(Arc::new(Self { api, settings, capacity, telemetry, connections, provider }))
    }

    /// Returns the token in the data folder's file `token`, if that token is valid.
    ///
    /// If neither the settings nor the store have a token, this first creates an operator's token and
    /// writes it to that file.
    pub async fn operator_token(&self) -> Result<Option<String>> {
        token_file::read_or_create(&self.api.tokens(), &self.settings).await
    }

    /// Returns the caller whose bearer token is in `headers`.
    pub(super) async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller> {
        let Some(token) = bearer_token(headers) else {
            return Err(ErrorCode::Unauthenticated
                .with("give a token, as `Authorization: Bearer TOKEN` or in LOOM_TOKEN"));
        };
        let mut caller = self.holder_of(token).await?;
        caller.span = header_text(headers, "traceparent").and_then(SpanId::parse);
        Ok(caller)
    }

    async fn holder_of(&self, token: &str) -> Result<Caller> {
        if let Some(caller) = self.api.tokens().authenticate(token).await? {
            return Ok(caller);
        }
        // A JWT has three parts. So may a stored token, whose name can have dots.
        let is_jwt = !token.starts_with("loom_") && token.split('.').count() == 3;
        match &self.provider {
            Some(provider) if is_jwt => provider.authenticate(token).await,
            None if is_jwt => Err(ErrorCode::Unauthenticated.with(
                "the token is not valid: it looks like a JWT, and this server was started without --oidc",
            )),
            _ => Err(ErrorCode::Unauthenticated.with("the token is not valid, or was revoked")),
        }
    }

    pub(super) fn check_not_stopping(&self) -> Result<()> {
        if self.api.is_stopping() {
            return Err(ErrorCode::Unavailable.with("the server is stopping"));
        }
        Ok(())
    }

    /// Admits a request, unless the server is stopping or full. `party` is the request's tenant or webhook.
    pub(super) fn admit(&self, party: Option<&str>) -> Result<RequestPermit> {
        self.check_not_stopping()?;
        self.capacity.admit(party)
    }

    /// Returns the size of the largest body that `caller` may send. `takes_code` is true if the route accepts modules.
    pub(super) fn body_limit(&self, caller: &Caller, takes_code: bool) -> u64 {
        let limit = self.api.engine().limits().payload.0.saturating_add(ENVELOPE_BYTES);
        if takes_code && caller.may(Action::Operate) { limit.max(PACKAGE_BYTES) } else { limit }
    }

    /// Runs an operation with a timeout. A successful POST that requires `operate` is logged.
    pub(super) async fn call<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        let Ok(result) = timeout(OPERATION_TIMEOUT, self.api.call(caller, operation)).await else {
            return Err(ErrorCode::Unavailable
                .with("the store did not respond, so the request may or may not have taken effect"));
        };
        let output = result?;
        if O::ROUTE.method == Method::POST && O::ROUTE.action == Some(Action::Operate) {
            tracing::info!(
                route = O::ROUTE.path,
                token = &*caller.name,
                "an operator's request was carried out"
            );
        }
        Ok(output)
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
