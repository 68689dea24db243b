//! Applies a tool's settings to each of its requests.
//!
//! `exchange.rs` is the path of one request from start to end. On the way out, `request.rs` checks the placeholders
//! and has the secrets swapped in. On the way back, `response.rs` decompresses, caps and scrubs the response. When
//! the broker denies a request, `remedy.rs` writes the lines of `loom.toml` that would allow it.

mod exchange;
mod remedy;
mod request;
mod response;
mod route;

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

use loom_engine::attempt::{Exchange, Refusal, ToolCall};
use loom_journal::{FailureKind, payload::EgressDenial};
use loom_manifest::{Size, ToolSpec};
use parking_lot::Mutex;
use route::Route;
use tokio::sync::Semaphore;

use crate::{
    client::SystemNetwork,
    error::Error,
    policy::Allowlist,
    secrets::{self, Secrets},
};

const DEFAULT_MAX_REQUESTS: usize = 16;

/// Makes grants. It keeps each tool's connection pool for as long as the tool's deployment is in use.
#[derive(Default)]
pub struct Broker {
    /// The key is the address of the tool's [`ToolSpec`].
    routes: Mutex<HashMap<usize, CachedRoute>>,
}

struct CachedRoute {
    /// This weak reference keeps the address from being reused for another tool's settings.
    spec: Weak<ToolSpec>,
    route: Arc<Route>,
}

/// The network access and the secrets that a tool has for one attempt.
pub struct Grant {
    /// A tool that may reach nothing has no route.
    route: Option<Arc<Route>>,
    secrets: Arc<Secrets>,
    /// Each open request holds one of the tool's `max-requests` permits.
    request_permits: Arc<Semaphore>,
    /// True once a server has sent this attempt a redirect.
    was_redirected: AtomicBool,
}

impl Broker {
    /// Checks a tool's network settings and secrets when the tool is deployed. It reads no secret's value.
    pub fn check(spec: &ToolSpec) -> Result<(), String> {
        let route = Route::new(spec, Arc::new(SystemNetwork))?;
        let has_network_settings = spec.access.proxy.is_some()
            || spec.access.ca.is_some()
            || spec.access.client_cert.is_some()
            || !spec.access.private_networks.is_empty();
        if has_network_settings && route.allowlist.is_empty() {
            return Err(
                "`proxy`, `ca`, `client-cert` and `private-networks` grant nothing without `egress`".into()
            );
        }
        secrets::bind(spec, &route.allowlist).map(drop)
    }

    /// Makes the grant for one attempt. An error says what this host lacks, such as a secret's value.
    pub fn grant(&self, spec: &Arc<ToolSpec>) -> Result<Grant, String> {
        let has_egress = spec.kind.endpoint().is_some() || !spec.access.egress.is_empty();
        let route = if has_egress { Some(self.route(spec)?) } else { None };
        let secrets = match &route {
            Some(route) => route.secrets(spec)?,
            None => Secrets::load(spec, &Allowlist::default())?.into(),
        };
        let max_requests =
            spec.access.max_requests.map_or(DEFAULT_MAX_REQUESTS, |limit| limit.get() as usize);
        Ok(Grant {
            route,
            secrets,
            request_permits: Arc::new(Semaphore::new(max_requests)),
            was_redirected: AtomicBool::new(false),
        })
    }

    fn route(&self, spec: &Arc<ToolSpec>) -> Result<Arc<Route>, String> {
        let key = Arc::as_ptr(spec) as usize;
        let mut routes = self.routes.lock();
        if let Some(cached) = routes.get(&key) {
            return Ok(cached.route.clone());
        }
        let route = Arc::new(Route::new(spec, Arc::new(SystemNetwork))?);
        routes.retain(|_, cached| cached.spec.strong_count() > 0);
        routes.insert(key, CachedRoute { spec: Arc::downgrade(spec), route: route.clone() });
        Ok(route)
    }
}

/// An attempt at a tool, together with its grant. It can [send](Self::send) requests.
#[derive(Clone)]
pub struct GrantedCall {
    /// The attempt.
    pub call: Arc<ToolCall>,
    grant: Arc<Grant>,
}

impl GrantedCall {
    /// `grant` must have been made for the tool that `call` calls.
    pub fn new(call: Arc<ToolCall>, grant: Grant) -> Self {
        Self { call, grant: Arc::new(grant) }
    }

    /// The tool's secrets.
    pub fn secrets(&self) -> &Secrets {
        &self.grant.secrets
    }

    /// The limit on the body of each request and each response.
    pub fn max_body(&self) -> Size {
        self.call.spec.access.max_body.unwrap_or(self.call.limits.payload)
    }

    /// Notes on the attempt that the broker denies a request to `target`, and returns the error for the tool.
    fn deny(&self, target: &str, why: &str) -> Error {
        let message = format!("`{}` may not reach {target}: {why}", self.call.tool);
        self.call.note_denial(EgressDenial {
            target: self.secrets().scrub(target.into()),
            message: self.secrets().scrub(message),
        });
        self.note_undelivered(FailureKind::Permanent);
        Error::Denied
    }

    /// Notes that a request has ended without reaching a server, and so has written nothing.
    fn note_undelivered(&self, kind: FailureKind) {
        self.call.note_exchange(false, Exchange::Failed(Refusal { kind, retry_after_ms: None }));
    }
}
