//! The origins that one tool may reach, and its client for reaching them.

use std::sync::Arc;

use loom_manifest::ToolSpec;
use parking_lot::Mutex;

use crate::{
    client::{Client, Network},
    policy::{Allowlist, Origin},
    secrets::{Secrets, expand},
};

/// All attempts at one deployed tool share its route.
pub(super) struct Route {
    pub(super) allowlist: Allowlist,
    client: Client,
    /// The secrets of the latest attempt.
    secrets: Mutex<Option<Arc<Secrets>>>,
}

impl Route {
    pub(super) fn new(spec: &ToolSpec, network: Arc<dyn Network>) -> Result<Self, String> {
        let proxy = spec.access.proxy.as_deref().map(parse_proxy).transpose()?;
        let allowlist = match spec.kind.endpoint() {
            // A tool with a `url` may reach only the origin of that URL.
            Some(endpoint) => Allowlist::only(parse_origin(&endpoint.url)?),
            None => Allowlist::parse(&spec.access.egress)?,
        };
        Ok(Self { allowlist, client: Client::new(spec, proxy, network)?, secrets: Mutex::default() })
    }

    /// Returns the secrets for one attempt. Each attempt reads the values again, so that a rotated file applies at
    /// once. But preparing to search for the values is slow, and is repeated only if one has changed.
    pub(super) fn secrets(&self, spec: &ToolSpec) -> Result<Arc<Secrets>, String> {
        let latest = self.secrets.lock().clone();
        if let Some(secrets) = latest.filter(|secrets| secrets.are_current()) {
            return Ok(secrets);
        }
        let secrets = Arc::new(Secrets::load(spec, &self.allowlist)?);
        *self.secrets.lock() = Some(secrets.clone());
        Ok(secrets)
    }

    /// Returns the client, but only if `origin` is on the allowlist.
    pub(super) fn client_for(&self, origin: &Origin) -> Option<&Client> {
        self.allowlist.allows(origin).then_some(&self.client)
    }
}

fn parse_proxy(url: &str) -> Result<Origin, String> {
    let proxy = parse_origin(url).map_err(|why| format!("`proxy`: {why}"))?;
    if proxy.is_https {
        return Err("`proxy` must start with http://; HTTPS is tunnelled through it".into());
    }
    Ok(proxy)
}

/// The error does not quote the URL, as the URL may hold a password.
fn parse_origin(url: &str) -> Result<Origin, String> {
    let origin = match expand(url).parse() {
        Ok(uri) => Origin::of(&uri),
        Err(_) => Err("write it like \"https://api.example.com/path\""),
    };
    origin.map_err(|why| format!("its address is not a URL that Loom accepts: {why}"))
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;
    use crate::{
        body,
        client::{
            SendError, Timeouts,
            fakes::{FakeCaller, FakeNetwork, spec},
        },
    };

    /// Returns whether the rules let a request to `url` through, and what the network was asked to do.
    /// The resolver gives `answers` in turn, and every address refuses connections.
    async fn reach(settings: &str, url: &str, answers: &[&'static str]) -> (bool, Vec<String>) {
        let network = Arc::new(FakeNetwork { answers: answers.to_vec().into(), ..FakeNetwork::default() });
        let route = Route::new(&spec(settings), network.clone()).unwrap();
        let origin = parse_origin(url).unwrap();
        let caller = FakeCaller::new();
        let is_allowed = match route.client_for(&origin) {
            Some(client) => {
                let sent =
                    client.send(&caller, &origin, Request::new(body::full("")), Timeouts::default()).await;
                matches!(sent, Err(SendError::Failed(_)))
            }
            None => false,
        };
        assert_eq!(caller.begun(), 0);
        (is_allowed, network.log.lock().clone())
    }

    const LISTED: &str = "egress = ['a.test', 'localhost', '10.0.0.9']\n";

    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_refused_before_any_connection() {
        let private = [
            "127.0.0.1",
            "0.0.0.0",
            "10.1.2.3",
            "172.31.255.255",
            "192.168.0.1",
            "169.254.169.254",
            "100.64.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "::1",
            "::",
            "fe80::1",
            "fd00:ec2::254",
            "fec0::1",
            "ff02::1",
            "::ffff:127.0.0.1",
            "::ffff:169.254.169.254",
            "::10.0.0.1",
            "::ffff:0:10.0.0.1",
            "64:ff9b::10.0.0.1",
            "64:ff9b:1::1",
            "2002:a00:1::",
            "2001:0:5db8:d822::f5ff:fffe",
            "93.184.216.34 10.0.0.1",
        ];
        for answer in private {
            assert_eq!(
                reach(LISTED, "https://a.test", &[answer]).await,
                (false, vec!["a.test".into()]),
                "{answer}"
            );
        }
        for answer in
            ["93.184.216.34", "172.32.0.1", "2606:2800::1", "64:ff9b::93.184.216.34", "::ffff:93.184.216.34"]
        {
            assert!(reach(LISTED, "https://a.test", &[answer]).await.0, "{answer}");
        }
    }

    #[tokio::test]
    async fn a_literal_localhost_or_a_listed_range_opens_just_that() {
        assert_eq!(reach(LISTED, "https://10.0.0.9", &[]).await, (true, vec!["10.0.0.9:443".into()]));
        assert!(!reach(LISTED, "https://a.test", &["10.0.0.9"]).await.0);
        assert!(reach(LISTED, "https://localhost", &["::1 127.0.0.1"]).await.0);
        assert!(!reach(LISTED, "https://localhost", &["10.0.0.9"]).await.0);
        let ranged = format!("{LISTED}private-networks = ['10.1.0.0/16']");
        for (answer, is_allowed) in [("10.1.2.3", true), ("::ffff:10.1.2.3", true), ("10.2.0.1", false)] {
            assert_eq!(reach(&ranged, "https://a.test", &[answer]).await.0, is_allowed);
        }
        assert!(!reach(&ranged, "https://10.1.2.3", &[]).await.0, "a range lists no origin");
        assert!(!reach("url = 'https://a.test/x'", "https://a.test", &["10.1.2.3"]).await.0);
    }

    #[tokio::test]
    async fn a_name_is_resolved_once_and_only_if_it_is_listed() {
        let (_, asked) = reach(LISTED, "https://a.test", &["93.184.216.34 93.184.216.35", "127.0.0.1"]).await;
        assert_eq!(asked, ["a.test", "93.184.216.34:443", "93.184.216.35:443"]);
        assert_eq!(reach(LISTED, "https://b.test", &[]).await, (false, vec![]));
    }

    #[tokio::test]
    async fn a_proxy_does_not_lift_the_address_rule() {
        let proxied = format!("{LISTED}proxy = 'http://10.0.0.2:3128'");
        assert_eq!(reach(&proxied, "https://a.test", &["10.0.0.1"]).await, (false, vec!["a.test".into()]));
        assert_eq!(
            reach(&proxied, "https://a.test", &["93.184.216.34"]).await.1,
            ["a.test", "10.0.0.2:3128"]
        );
    }
}
