//! Origins, and the allowlist entries that match them: `[scheme://]host[:port]`.

use std::{fmt, net::IpAddr, str::FromStr};

use http::Uri;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Address(IpAddr),
    /// In lower case, with no final dot.
    Name(String),
}

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub(crate) is_https: bool,
    pub(crate) host: Host,
    pub(crate) port: u16,
}

/// One origin or, with `*.`, those of every subdomain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) origin: Origin,
    is_wildcard: bool,
}

type Problem = &'static str;

fn name(text: &str) -> Result<Host, Problem> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return Err("a host is ASCII letters, digits, `-` and `_` between dots, or an address such as [::1]");
    }
    // Resolvers read `127.1` and `0x7f000001` as addresses.
    match name
        .rsplit('.')
        .next()
        .is_some_and(|last| last.starts_with("0x") || last.bytes().all(|it| it.is_ascii_digit()))
    {
        true => Err("an IPv4 address is four decimal numbers"),
        false => Ok(Host::Name(name)),
    }
}

impl Origin {
    /// `authority` is `host[:port]`.
    pub(crate) fn new(is_https: bool, authority: &str) -> Result<Self, Problem> {
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => {
                let number = port.parse().ok().filter(|number| *number > 0 && !port.starts_with('+'));
                (host, number.ok_or("a port is a number from 1 to 65535")?)
            }
            None => (authority, if is_https { 443 } else { 80 }),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => {
                Host::Address(IpAddr::V6(address.parse().map_err(|_| "that is not an IPv6 address")?))
            }
            None => host.parse().map(|address| Host::Address(IpAddr::V4(address))).or_else(|_| name(host))?,
        };
        Ok(Self { is_https, host, port })
    }

    pub(crate) fn of(uri: &Uri) -> Result<Self, Problem> {
        match (uri.scheme_str(), uri.authority().map(|authority| authority.as_str())) {
            (_, Some(authority)) if authority.contains('@') => Err("it may not hold a user or password"),
            (Some(scheme @ ("http" | "https")), Some(authority)) => Self::new(scheme == "https", authority),
            _ => Err("it must start with http:// or https://"),
        }
    }

    /// As a Host header has it.
    pub(crate) fn authority(&self) -> String {
        let port = if self.port == if self.is_https { 443 } else { 80 } {
            String::new()
        } else {
            format!(":{}", self.port)
        };
        match &self.host {
            Host::Address(IpAddr::V6(address)) => format!("[{address}]{port}"),
            Host::Address(address) => format!("{address}{port}"),
            Host::Name(name) => format!("{name}{port}"),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http{}://{}", if self.is_https { "s" } else { "" }, self.authority())
    }
}

impl From<Origin> for Entry {
    fn from(origin: Origin) -> Self {
        Self { origin, is_wildcard: false }
    }
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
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
            match Origin::new(is_https, domain.unwrap_or(rest))? {
                Origin { host: Host::Address(_), .. } if domain.is_some() => {
                    Err("an address has no subdomains")
                }
                origin => Ok(Self { origin, is_wildcard: domain.is_some() }),
            }
        };
        parse()
            .map_err(|problem| format!("{text:?} is not of the form [scheme://][*.]host[:port]: {problem}"))
    }
}

impl Entry {
    pub(crate) fn allows(&self, origin: &Origin) -> bool {
        let is_host = match (&self.origin.host, &origin.host) {
            (Host::Name(domain), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (mine, theirs) => mine == theirs,
        };
        is_host && (self.origin.is_https, self.origin.port) == (origin.is_https, origin.port)
    }

    /// Whether it allows all that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self == other || (self.allows(&other.origin) && (self.is_wildcard || !other.is_wildcard))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn allows(entry: &str, url: &str) -> bool {
        let origin = url.parse().ok().and_then(|uri| Origin::of(&uri).ok());
        origin.is_some_and(|origin| entry.parse::<Entry>().unwrap().allows(&origin))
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
            assert!(entry.parse::<Entry>().is_err(), "{entry}");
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

        /// A denial's hint is an origin's text.
        #[test]
        fn an_origins_text_allows_that_origin_alone(a in origin(), b in origin()) {
            let entry: Entry = a.to_string().to_uppercase().parse().unwrap();
            prop_assert!(entry.allows(&a));
            prop_assert_eq!(entry.allows(&b), a == b);
        }

        #[test]
        fn a_wildcard_matches_whole_labels(domain in r"([ab]{1,2}\.)?[ab]", name in r"([ab]{1,2}\.){0,3}[ab]") {
            let (theirs, mine): (Vec<_>, Vec<_>) = (name.split('.').collect(), domain.split('.').collect());
            prop_assert_eq!(allows(&format!("*.{domain}"), &format!("https://{name}")), theirs.len() > mine.len() && theirs.ends_with(&mine));
        }

        #[test]
        fn whatever_parses_names_one_plain_origin(text in r"(https?://)?[a1:./*@\[\]é%# -]{0,9}") {
            if let Ok(Entry { origin, .. }) = text.parse() {
                prop_assert_eq!(Origin::of(&origin.to_string().parse().unwrap()), Ok(origin));
            }
        }
    }
}
