//! A tool's secrets: where their values come from, and where they may go.

use std::{
    borrow::Cow,
    env, fs,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue, Uri, header, request::Parts};
use loom_manifest::{SecretSpec, ToolSpec};
use mime::Mime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    allowlist::{Entry, Origin},
    answer::is_format,
    scrub::{Patterns, xml_entity},
};

/// A shorter value would be scrubbed from innocent text all the time.
const LENGTHS: std::ops::RangeInclusive<usize> = 4..=65536;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The origins that a secret is sent to, or `None` if the tool sees its value.
type Binding = Option<Vec<Entry>>;

pub(super) struct Secret {
    pub(super) name: String,
    value: String,
    hosts: Binding,
    pub(super) may_be_in_body: bool,
    /// Finds its placeholder, however an encoder has escaped that.
    pub(super) placeholder: Patterns,
}

impl Secret {
    pub(super) fn is_bound_to(&self, origin: &Origin) -> bool {
        self.hosts.iter().flatten().any(|host| host.allows(origin))
    }

    /// Whether `bytes` hold its placeholder.
    pub(super) fn is_in(&self, bytes: &[u8]) -> bool {
        // No encoder escapes letters, so a fast search rules out nearly every request.
        memchr::memmem::find(bytes, b"placeholder").is_some() && self.placeholder.find(bytes).is_some()
    }

    /// Like [`is_in`](Self::is_in), for text whose author may have escaped letters on purpose.
    pub(super) fn is_hidden_in(&self, text: &str) -> bool {
        self.placeholder.find(text.as_bytes()).is_some()
    }

    /// Its value, as it must be written in a body of this type.
    pub(super) fn encoded_for(&self, media_type: Option<&Mime>) -> String {
        let is = |format| media_type.is_some_and(|it| is_format(it, format));
        if is(mime::WWW_FORM_URLENCODED) {
            utf8_percent_encode(&self.value, RESERVED).to_string()
        } else if is(mime::JSON) {
            let quoted = serde_json::Value::from(&*self.value).to_string();
            quoted[1..quoted.len() - 1].into()
        } else if is(mime::XML) {
            self.value.chars().map(|c| xml_entity(c).map_or(c.to_string(), String::from)).collect()
        } else {
            self.value.clone()
        }
    }
}

#[derive(Default)]
pub struct Secrets {
    all: Vec<Secret>,
    pub patterns: Arc<Patterns>,
}

/// No URL or JSON encoder changes it, and none is the start of another.
fn placeholder(name: &str) -> String {
    format!("loom-secret.{name}.placeholder")
}

/// `template` with each `${NAME}` as that secret's placeholder.
pub fn expand(template: &str) -> String {
    let mut parts = template.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.split_once('}') {
        Some((name, rest)) => text + &placeholder(name) + rest,
        None => text + "${" + part,
    })
}

/// Checks the secrets of an entry against its allowlist.
pub fn bindings<'a>(spec: &'a ToolSpec, allowlist: &[Entry]) -> Result<Vec<(&'a str, Binding)>, String> {
    let mut bindings: Vec<(&str, Binding)> =
        spec.access.plain_secrets.iter().map(|name| (&**name, None)).collect();
    for secret in &spec.access.secrets {
        let name = secret.name();
        let hosts = match secret.hosts() {
            None if allowlist.is_empty() => {
                return Err(format!(
                    "the secret {name} can go nowhere; add `egress`, or list it in `plain-secrets`"
                ));
            }
            None if allowlist.len() > 1 => {
                return Err(format!(
                    "with several hosts, each secret must name its own: {{ name = {name:?}, hosts = [{:?}] }}",
                    spec.access.egress[0]
                ));
            }
            None => allowlist.to_vec(),
            Some(hosts) => hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?,
        };
        if secret.may_be_in_body() && (spec.kind.endpoint().is_some() || spec.kind.model().is_some()) {
            return Err(format!(
                "the secret {name} cannot have `body = true`, as this tool's body is the flow's data; \
                 send that request from a tool with a `module`"
            ));
        }
        if hosts.is_empty() || !hosts.iter().all(|host| allowlist.iter().any(|entry| entry.covers(host))) {
            return Err(format!("the `hosts` of the secret {name} must be one or more of those in `egress`"));
        }
        bindings.push((name, Some(hosts)));
    }
    for (at, (name, _)) in bindings.iter().enumerate() {
        check_name(name)?;
        if bindings[..at].iter().any(|earlier| earlier.0 == *name) {
            return Err(format!("the secret {name} is listed twice"));
        }
    }
    let Some(endpoint) = spec.kind.endpoint() else { return Ok(bindings) };
    if endpoint.url.split('?').next().is_some_and(|start| start.contains("${")) {
        return Err("a secret may stand in a URL's query or in `headers`, but not in its host or path".into());
    }
    let templates = endpoint.headers.values().chain([&endpoint.url]);
    let mut used =
        templates.flat_map(|text| text.split("${").skip(1).filter_map(|part| Some(part.split_once('}')?.0)));
    match used.find(|name| !bindings.iter().any(|binding| binding.0 == *name)) {
        Some(name) => Err(format!("it uses ${{{name}}}, so add {name:?} to its `secrets`")),
        None => Ok(bindings),
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain =
        name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    if name.is_empty() || !is_plain || name.ends_with("_FILE") {
        return Err("a secret's name is capitals, digits and `_`, not ending in _FILE; its value goes in LOOM_SECRET_<NAME>".into());
    }
    Ok(())
}

pub fn read(name: &str) -> Result<String, String> {
    let (plain, file) = (format!("LOOM_SECRET_{name}"), format!("LOOM_SECRET_{name}_FILE"));
    let value = match (env::var_os(&plain), env::var_os(&file)) {
        (Some(value), None) => value.into_string().map_err(|_| format!("{plain} is not UTF-8"))?,
        (None, Some(path)) => {
            fs::read_to_string(path).map_err(|error| format!("cannot read {file}: {error}"))?
        }
        (None, None) => return Err(format!("the secret {name} has no value; set {plain} or {file}")),
        (Some(_), Some(_)) => return Err(format!("both {plain} and {file} are set; unset one")),
    };
    let value = value.trim_start_matches('\u{feff}').trim();
    match LENGTHS.contains(&value.len()) {
        true => Ok(value.into()),
        false => {
            Err(format!("the secret {name} must be from {} to {} bytes long", LENGTHS.start(), LENGTHS.end()))
        }
    }
}

/// Finds each secret as it is, and inside base64.
fn patterns<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Arc<Patterns> {
    let mut pairs = Vec::new();
    for Secret { name, value, .. } in secrets {
        // At each of three offsets, the characters that depend on the value alone.
        let base64 = (0..3usize).flat_map(|offset| {
            let text = BASE64_STANDARD.encode([&[0; 2][..offset], value.as_bytes()].concat());
            let core = &text[(offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3];
            [core.to_owned(), core.replace('+', "-").replace('/', "_")]
        });
        pairs.extend(
            base64
                .filter(|text| text.len() >= 8)
                .chain([value.clone()])
                .map(|text| (text, placeholder(name))),
        );
    }
    pairs.dedup();
    Arc::new(Patterns::new(pairs))
}

impl Secrets {
    /// Reads the values anew, so that a rotated file applies at once.
    pub fn load(spec: &ToolSpec, allowlist: &[Entry]) -> Result<Self, String> {
        let load = |(name, hosts): (&str, Binding)| match read(name)? {
            value if hosts.is_some() && value.contains(char::is_control) => {
                Err(format!("the secret {name} holds a line break or control character, which no header can"))
            }
            value => {
                let is_allowed = |it: &SecretSpec| it.name() == name && it.may_be_in_body();
                let may_be_in_body = spec.access.secrets.iter().any(is_allowed);
                let placeholder = Patterns::new(vec![(placeholder(name), String::new())]);
                Ok(Secret { name: name.into(), value, hosts, may_be_in_body, placeholder })
            }
        };
        let all: Vec<_> = bindings(spec, allowlist)?.into_iter().map(load).collect::<Result<_, _>>()?;
        Ok(Self { patterns: patterns(all.iter()), all })
    }

    /// The secrets that the tool sees only as placeholders.
    pub(super) fn hidden(&self) -> impl Iterator<Item = &Secret> {
        self.all.iter().filter(|it| it.hosts.is_some())
    }

    fn bound_to(&self, origin: &Origin) -> impl Iterator<Item = &Secret> {
        self.all.iter().filter(|it| it.is_bound_to(origin))
    }

    /// What to scrub from the answers of `origin`: only the secrets that it is sent. Another host
    /// could learn a secret a character at a time, from which of its guesses are held back.
    pub fn patterns_for(&self, origin: &Origin) -> Arc<Patterns> {
        patterns(self.bound_to(origin))
    }

    /// The tool's whole environment.
    pub fn environment(&self) -> impl Iterator<Item = (&str, String)> {
        self.all
            .iter()
            .map(|it| (&*it.name, if it.hosts.is_some() { placeholder(&it.name) } else { it.value.clone() }))
    }

    /// Swaps in the secrets bound to `origin`, in headers and the query.
    pub fn reveal(&self, origin: &Origin, request: &mut Parts) -> Result<(), http::Error> {
        let bound = || self.bound_to(origin);
        if bound().next().is_none() {
            return Ok(());
        }
        let swap = |text: &str, encode: fn(&str) -> Cow<'_, str>| {
            bound().fold(text.to_owned(), |text, it| text.replace(&placeholder(&it.name), &encode(&it.value)))
        };
        for (name, value) in &mut request.headers {
            let Ok(text) = value.to_str() else { continue };
            let swapped = match basic_credentials(name, value) {
                Some(credentials) => {
                    format!("Basic {}", BASE64_STANDARD.encode(swap(&credentials, |it| it.into())))
                }
                None => swap(text, |it| it.into()),
            };
            *value = HeaderValue::try_from(swapped)?;
        }
        if let Some(query) = request.uri.query() {
            let query = swap(query, |it| utf8_percent_encode(it, RESERVED).into());
            request.uri = Uri::try_from(format!("{}?{query}", request.uri.path()))?;
        }
        Ok(())
    }

    pub fn scrub(&self, text: String) -> String {
        self.patterns.scrub_text(text)
    }
}

/// The `user:password` of a header that holds Basic credentials.
pub(super) fn basic_credentials(name: &HeaderName, value: &HeaderValue) -> Option<String> {
    let encoded = value.as_bytes().strip_prefix(b"Basic ").filter(|_| name == header::AUTHORIZATION)?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// The files that this host's secrets are read from.
pub fn files() -> &'static [PathBuf] {
    static FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let is_secret = |name: &str| name.starts_with("LOOM_SECRET_") && name.ends_with("_FILE");
        env::vars_os()
            .filter(|(name, _)| name.to_str().is_some_and(is_secret))
            .map(|(_, path)| path.into())
            .collect()
    });
    &FILES
}
