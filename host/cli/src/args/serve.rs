//! The options of the HTTP server.

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use loom_manifest::Span;
use loom_server::Origin;

use super::parsers::api_value;

const DEFAULT_MAX_REQUESTS: u32 = 4096;
const DEFAULT_CLIENT_TIMEOUT: Span = Span(15_000);

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on
    #[arg(long, env = "LOOM_LISTEN", default_value = "127.0.0.1:7700", value_name = "ADDR")]
    pub listen: String,
    /// The most requests and streams that may be open at once. One tenant may use half of them
    #[arg(long, default_value_t = DEFAULT_MAX_REQUESTS, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_requests: u32,
    /// How long a client may take to send a request's headers, or leave a response unread
    #[arg(long, default_value_t = DEFAULT_CLIENT_TIMEOUT, value_name = "TIME", value_parser = api_value::<Span>)]
    pub client_timeout: Span,
    #[command(flatten)]
    pub admission: AdmissionArgs,
}

// Whom a server admits besides the holders of its own tokens. A doc comment would replace the command's own.
#[derive(Args, Default)]
pub struct AdmissionArgs {
    /// Let pages on this origin call the API (CORS). You can repeat this option
    #[arg(long, env = "LOOM_ALLOW_ORIGIN", value_delimiter = ',', value_name = "ORIGIN")]
    pub allow_origin: Vec<Origin>,
    /// Accept JWTs from the OpenID Connect provider that this file describes
    #[arg(long, env = "LOOM_OIDC", value_name = "FILE")]
    pub oidc: Option<PathBuf>,
}

impl AdmissionArgs {
    /// Reads the options' environment variables, for a command that lacks the options themselves.
    pub fn from_env() -> Result<Self, String> {
        let matches = Self::augment_args(clap::Command::new("loom")).try_get_matches_from(["loom"]);
        matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|error| {
            let text = error.to_string();
            text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    }
}

impl ServeArgs {
    /// Returns the options for listening on `address` with the default limits.
    pub fn with_address(address: String) -> Self {
        Self {
            listen: address,
            max_requests: DEFAULT_MAX_REQUESTS,
            client_timeout: DEFAULT_CLIENT_TIMEOUT,
            admission: AdmissionArgs::default(),
        }
    }
}
