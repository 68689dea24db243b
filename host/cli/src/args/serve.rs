//! The options of the HTTP server.

use loom_manifest::Span;

use super::parsers::api_value;

const DEFAULT_MAX_REQUESTS: u32 = 4096;
const DEFAULT_CLIENT_TIMEOUT: Span = Span(15_000);

#[derive(clap::Args)]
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
}

impl ServeArgs {
    /// Returns the options for listening on `address` with the default limits.
    pub fn with_address(address: String) -> Self {
        Self { listen: address, max_requests: DEFAULT_MAX_REQUESTS, client_timeout: DEFAULT_CLIENT_TIMEOUT }
    }
}
