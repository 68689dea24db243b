//! The server's configuration.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::cors::Origin;
use crate::{oidc::OidcConfig, telemetry::Collector, test_time::TestClock};

/// A server's configuration, including the limits that it puts on its clients.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The data folder. The server writes the operator's token and temporary backups there.
    pub data: PathBuf,
    /// The most requests and streams in progress at once. A tenant or a webhook may have half of them.
    pub max_requests: usize,
    /// The most bytes that large request and response bodies may hold in memory at once.
    pub body_memory: usize,
    /// How long a client may take to send a request's head, or may leave a response unread.
    pub client_timeout: Duration,
    /// An operator's token that the server accepts although it is not in the store.
    pub token: Option<String>,
    /// The identity provider whose JWTs the server accepts.
    pub oidc: Option<OidcConfig>,
    /// The origins whose pages may call the API.
    pub origins: Vec<Origin>,
    /// Where to send traces.
    pub collector: Option<Collector>,
    /// The engine's clock, if this is a test server. Clients may then skip time.
    pub test_clock: Option<Arc<TestClock>>,
}
