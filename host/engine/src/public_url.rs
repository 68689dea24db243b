//! The address at which people can open links.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

const HOW_TO_SET: &str = "give --public-url or LOOM_PUBLIC_URL the address at which people reach the server";

/// The start of every link's URL.
#[derive(Clone, Debug, Default)]
pub struct PublicUrl {
    configured: Option<Arc<str>>,
    /// The address that this process listens on.
    own: Arc<OnceLock<Arc<str>>>,
    is_for_development: bool,
}

/// Checks the value of `--public-url`, and removes any final slash.
pub fn parse_public_url(text: &str) -> Result<String, String> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    let host = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~:/%[]".contains(c);
    if host.is_empty() || host.starts_with(':') || !text.chars().all(is_allowed) {
        return Err(
            "write it like https://loom.example.com, in ASCII, with no user, query or fragment".into()
        );
    }
    Ok(text.trim_end_matches('/').into())
}

impl PublicUrl {
    /// `configured` must come from [`parse_public_url`].
    pub fn new(configured: Option<&str>) -> Self {
        Self { configured: configured.map(Arc::from), ..Self::default() }
    }

    /// Lets tools get links to the address that this process listens on.
    pub fn for_development(self) -> Self {
        Self { is_for_development: true, ..self }
    }

    /// Notes the address that this process listens on. It stands in for a URL that is not configured.
    pub fn note_listening(&self, address: SocketAddr) {
        if !address.ip().is_unspecified() {
            self.own.get_or_init(|| format!("http://{address}").into());
        }
    }

    /// The address for a caller, who sees the link before anybody is sent it.
    pub fn for_caller(&self) -> Result<Arc<str>, String> {
        let url = self.configured.as_ref().or(self.own.get());
        url.cloned().ok_or_else(|| format!("a link needs a public URL; {HOW_TO_SET}"))
    }

    /// The address for a tool. Behind a proxy the server's own address is of no use to a recipient, and nobody
    /// would notice that before the mail had gone.
    pub(crate) fn for_tool(&self, tool: &str) -> Result<Arc<str>, String> {
        let url = self.configured.as_ref().or(self.own.get().filter(|_| self.is_for_development));
        url.cloned().ok_or_else(|| format!("the tool `{tool}` needs a public URL for its link; {HOW_TO_SET}"))
    }
}
