//! The egress broker: the only way out of a tool, for `wasi:http` and `url` tools alike.
//!
//! A request is checked against the tool's [`Route`] before any lookup or connection. Secrets are
//! swapped in as it leaves, and back out of the answer as that streams in and is decompressed.
//! No redirect is followed.

mod addresses;
mod allowlist;
pub mod answer;
pub mod body;
mod exchange;
mod inbound;
mod outbound;
mod remedy;
mod route;
pub mod scrub;
pub mod secrets;

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

use http::{HeaderName, Request, Response, header};
use loom_engine::attempt::ToolCall;
use loom_manifest::ToolSpec;
use parking_lot::Mutex;
use route::{Route, SystemNetwork};
use secrets::Secrets;
use tokio::sync::Semaphore;
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, WasiBody, WasiHttpHooks};

const MAX_REQUESTS: usize = 16;

/// Each deployed tool's route, for as long as that deployment is in use.
#[derive(Default)]
pub struct Broker(Mutex<HashMap<usize, Deployed>>);

type Deployed = (Weak<ToolSpec>, Arc<Route>);

/// What a tool's entry grants one attempt.
pub struct Grant {
    route: Option<Arc<Route>>,
    pub secrets: Secrets,
    requests: Arc<Semaphore>,
    /// Whether a server has answered this attempt with a redirect.
    was_redirected: AtomicBool,
}

impl Broker {
    /// Checks an entry's egress, without asking for its secrets' values.
    pub fn check(spec: &ToolSpec) -> Result<(), String> {
        let route = Route::new(spec, Arc::new(SystemNetwork))?;
        let has_settings = spec.access.proxy.is_some()
            || spec.access.ca.is_some()
            || spec.access.client_cert.is_some()
            || !spec.access.private_networks.is_empty();
        if has_settings && route.allowlist.is_empty() {
            return Err(
                "`proxy`, `ca`, `client-cert` and `private-networks` grant nothing without `egress`".into()
            );
        }
        secrets::bindings(spec, &route.allowlist).map(drop)
    }

    pub fn grant(&self, spec: &Arc<ToolSpec>) -> Result<Grant, String> {
        for folder in spec.access.dirs.iter().map(|dir| &dir.host) {
            // It was deployed with its links followed, and it is opened by path.
            if folder.canonicalize().is_ok_and(|real| real != *folder) {
                return Err(format!("{} now leads elsewhere; check it, and deploy again", folder.display()));
            }
            if let Some(file) =
                secrets::files().iter().flat_map(|file| file.canonicalize()).find(|it| it.starts_with(folder))
            {
                return Err(format!("its folder holds the secret file {}; move that", file.display()));
            }
        }
        let route = (spec.kind.endpoint().is_some() || !spec.access.egress.is_empty())
            .then(|| self.route(spec))
            .transpose()?;
        let secrets = Secrets::load(spec, route.as_ref().map_or(&[], |route| &route.allowlist))?;
        let requests = Arc::new(Semaphore::new(
            spec.access.max_requests.map_or(MAX_REQUESTS, |most| most.get() as usize),
        ));
        Ok(Grant { route, secrets, requests, was_redirected: AtomicBool::new(false) })
    }

    fn route(&self, spec: &Arc<ToolSpec>) -> Result<Arc<Route>, String> {
        // The weak reference keeps the address from being given to another entry.
        let (mut routes, key) = (self.0.lock(), Arc::as_ptr(spec) as usize);
        if let Some((_, route)) = routes.get(&key) {
            return Ok(route.clone());
        }
        let route = Arc::new(Route::new(spec, Arc::new(SystemNetwork))?);
        routes.retain(|_, (spec, _)| spec.strong_count() > 0);
        routes.insert(key, (Arc::downgrade(spec), route.clone()));
        Ok(route)
    }
}

/// One attempt at a tool, with its grant.
#[derive(Clone)]
pub struct Granted {
    pub call: Arc<ToolCall>,
    pub grant: Arc<Grant>,
}

/// `wasi:http`'s way to the broker. Without an attempt, as in `describe`, there is none.
pub struct Hooks(pub Option<Granted>);

type Finishing = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Hooks {
    /// Ordinary clients set Host themselves, so it is checked instead of forbidden.
    fn forbidden_header_filter(&mut self) -> wasmtime_wasi_http::ForbiddenHeaderFilter {
        Arc::new(|name: &HeaderName| name != header::HOST && DEFAULT_FORBIDDEN_HEADERS.contains(name))
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finishing,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Finishing), Error>> + Send> {
        let attempt = self.0.clone();
        Box::new(async move {
            let response =
                attempt.ok_or(Error::HttpRequestDenied)?.send(request, options.unwrap_or_default()).await?;
            Ok((response, Box::new(async { Ok(()) }) as Finishing))
        })
    }
}
