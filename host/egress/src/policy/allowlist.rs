//! Origins, and the allowlist of the origins that a tool may reach.

use std::{fmt, net::IpAddr, str::FromStr};

use http::Uri;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Address(IpAddr),
    /// The name is in lower case, and has no final dot.
    Name(String),
}

/// The scheme, host and port that a request goes to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) is_https: bool,
    pub(crate) host: Host,
    pub(crate) port: u16,
}

/// An entry of an allowlist: `[scheme://][*.]host[:port]`. With `*.`, it matches every subdomain of the host.
#[derive(Clone, Debug, PartialEq)]
struct OriginPattern {
    origin: Origin,
    is_wildcard: bool,
}

/// A set of origins: those that a tool may reach, or those that a secret may be sent to.
#[derive(Clone, Default)]
pub(crate) struct Allowlist(Vec<OriginPattern>);

/// Why some text is not an origin. It never quotes the text.
type SyntaxError = &'static str;

fn default_port(is_https: bool) -> u16 {
    if is_https { 443 } else { 80 }
}

impl Host {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        if let Some(inner) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            let address = inner.parse().map_err(|_| "the text in brackets is not an IPv6 address")?;
            return Ok(Self::Address(IpAddr::V6(address)));
        }
        if let Ok(address) = text.parse() {
            return Ok(Self::Address(IpAddr::V4(address)));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return Err(
                "a host must be ASCII letters, digits, `-` and `_` between dots, or an address such as [::1]",
            );
        }
        // Resolvers read `127.1` and `0x7f000001` as addresses.
        let last_label = name.rsplit('.').next().unwrap_or_default();
        if last_label.starts_with("0x") || last_label.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("an IPv4 address must be four decimal numbers");
        }
        Ok(Self::Name(name))
    }
}

impl Origin {
    /// `authority` is `host[:port]`.
    pub(crate) fn new(is_https: bool, authority: &str) -> Result<Self, SyntaxError> {
        let (host, port) = match authority.rsplit_once(':') {
            // A colon within brackets belongs to an IPv6 address.
            Some((host, port)) if !authority.ends_with(']') => {
                let number = port.parse().ok().filter(|number| *number > 0 && !port.starts_with('+'));
                (host, number.ok_or("a port must be a number from 1 to 65535")?)
            }
            _ => (authority, default_port(is_https)),
        };
        Ok(Self { is_https, host: Host::parse(host)?, port })
    }

    pub(crate) fn of(uri: &Uri) -> Result<Self, SyntaxError> {
        match (uri.scheme_str(), uri.authority().map(|authority| authority.as_str())) {
            (_, Some(authority)) if authority.contains('@') => Err("it may not hold a user or password"),
            (Some(scheme @ ("http" | "https")), Some(authority)) => Self::new(scheme == "https", authority),
            _ => Err("it must start with http:// or https://"),
        }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    /// The host, and the port unless it is the scheme's default. This is the value of a `Host` header.
    pub(crate) fn authority(&self) -> String {
        let host = match &self.host {
            Host::Address(IpAddr::V6(address)) => format!("[{address}]"),
            Host::Address(address) => address.to_string(),
            Host::Name(name) => name.clone(),
        };
        if self.port == default_port(self.is_https) { host } else { format!("{host}:{}", self.port) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.authority())
    }
}

impl FromStr for OriginPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text)
            .map_err(|why| format!("{text:?} is not of the form [scheme://][*.]host[:port]: {why}"))
    }
}

impl OriginPattern {
    fn parse(text: &str) -> Result<Self, SyntaxError> {
        let (is_https, rest) = match text.split_once("://") {
            None => (true, text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some(_) => return Err("its scheme must be http or https"),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains('/') {
            return Err("it may not have a path");
        }
        let domain = rest.strip_prefix("*.");
        let is_wildcard = domain.is_some();
        let origin = Origin::new(is_https, domain.unwrap_or(rest))?;
        if is_wildcard && matches!(origin.host, Host::Address(_)) {
            return Err("an address has no subdomains");
        }
        Ok(Self { origin, is_wildcard })
    }

    fn allows(&self, origin: &Origin) -> bool {
        let host_matches = match (&self.origin.host, &origin.host) {
            (Host::Name(domain), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(domain).is_some_and(|subdomain| subdomain.ends_with('.'))
            }
            (listed, requested) => listed == requested,
        };
        host_matches && self.origin.is_https == origin.is_https && self.origin.port == origin.port
    }

    /// True if this pattern allows every origin that `other` allows.
    fn covers(&self, other: &Self) -> bool {
        self == other || (self.allows(&other.origin) && (self.is_wildcard || !other.is_wildcard))
    }
}

impl Allowlist {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, String> {
        entries.iter().map(|entry| entry.parse()).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn only(origin: Origin) -> Self {
        Self(vec![OriginPattern { origin, is_wildcard: false }])
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn allows(&self, origin: &Origin) -> bool {
        self.0.iter().any(|pattern| pattern.allows(origin))
    }

    /// True if this list allows every origin that `other` allows.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|wanted| self.0.iter().any(|pattern| pattern.covers(wanted)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn allows(entry: &str, url: &str) -> bool {
        let origin = url.parse().ok().and_then(|uri| Origin::of(&uri).ok());
        origin.is_some_and(|origin| entry.parse::<OriginPattern>().unwrap().allows(&origin))
    }

    #[test]
    fn case_allowlist_scheme_and_port() {
        for entry in ["a.test", "https://a.test", "https://a.test:443", "HTTPS://A.test./"] {
            assert!(allows(entry, "https://a.test/x") && allows(entry, "https://a.test:443"));
            assert!(
                !allows(entry, "http://a.test")
                    && !allows(entry, "http://a.test:443")
                    && !allows(entry, "https://a.test:444")
            );
        }
    }

    #[test]
    fn case_host_parsing() {
        assert!(
            allows("*.Example.test", "https://api.example.test.")
                && allows("*.example.test", "https://a.b.example.test")
        );
        for url in [
            "badexample.test",
            "example.test",
            ".example.test",
            "a.example.test.evil.test",
            "a.example.test@evil.test",
            "evil.test#.example.test",
        ] {
            assert!(!allows("*.Example.test", &format!("https://{url}")), "{url}");
        }
        assert!(allows("[::1]", "https://[0:0::1]:443") && allows("[::1]:8443", "https://[::1]:8443"));
        assert!(!allows("[::1]", "https://[::1]:8443") && !allows("127.0.0.1", "https://127.1"));
        for entry in [
            "",
            "*",
            "*.",
            "a.*.test",
            "::1",
            "a.test:0",
            "a.test:",
            "a.test:65536",
            "a.test/v1",
            "ftp://a.test",
            "u@a.test",
            "é.test",
            "*.1.2.3.4",
            "0x7f000001",
            "010.0.0.1",
        ] {
            assert!(entry.parse::<OriginPattern>().is_err(), "{entry}");
        }
    }

    fn origin() -> impl Strategy<Value = Origin> {
        let host = prop_oneof![
            any::<IpAddr>().prop_map(Host::Address),
            r"([ab]{1,2}\.){0,3}[ab]".prop_map(Host::Name)
        ];
        let port = proptest::sample::select(vec![80, 443, 8443]);
        (any::<bool>(), host, port).prop_map(|(is_https, host, port)| Origin { is_https, host, port })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        /// A denial tells the user to add the origin's text to `egress`.
        #[test]
        fn an_origins_text_allows_that_origin_alone(a in origin(), b in origin()) {
            let entry: OriginPattern = a.to_string().to_uppercase().parse().unwrap();
            prop_assert!(entry.allows(&a));
            prop_assert_eq!(entry.allows(&b), a == b);
        }

        #[test]
        fn a_wildcard_matches_whole_labels(domain in r"([ab]{1,2}\.)?[ab]", name in r"([ab]{1,2}\.){0,3}[ab]") {
            let theirs: Vec<_> = name.split('.').collect();
            let mine: Vec<_> = domain.split('.').collect();
            prop_assert_eq!(allows(&format!("*.{domain}"), &format!("https://{name}")), theirs.len() > mine.len() && theirs.ends_with(&mine));
        }

        #[test]
        fn whatever_parses_names_one_plain_origin(text in r"(https?://)?[a1:./*@\[\]é%# -]{0,9}") {
            if let Ok(OriginPattern { origin, .. }) = text.parse() {
                prop_assert_eq!(Origin::of(&origin.to_string().parse().unwrap()), Ok(origin));
            }
        }
    }
}
