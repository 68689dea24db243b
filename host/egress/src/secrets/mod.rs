//! A tool's secrets.
//!
//! A tool sees each of its `secrets` only as a placeholder, and each of its `plain-secrets` as the value. The value
//! of a hidden secret goes only to the hosts that the secret is bound to. No value is stored, logged or quoted in
//! an error.
//!
//! | File | Job |
//! |---|---|
//! | `values.rs` | Reads a value from the environment or from a file. |
//! | `placeholder.rs` | Spells placeholders, and expands `${NAME}` in the manifest. |
//! | `bindings.rs` | Checks a tool's settings, and binds each secret to its hosts. |
//! | `swap.rs` | Swaps the values in for the placeholders, as a request leaves. |
//! | `scrub.rs` | Swaps the placeholders back in for the values, in responses and in what a tool returns or prints. |

mod bindings;
mod placeholder;
mod scrub;
mod swap;
mod values;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
pub(crate) use bindings::bind;
use bindings::{Binding, Exposure};
use loom_manifest::ToolSpec;
pub use placeholder::expand;
use placeholder::placeholder;
pub use scrub::{Patterns, Scrubber};
pub(crate) use swap::basic_credentials;
pub use values::{check_name, files, read};

use crate::policy::{Allowlist, Origin};

/// A shorter run of base64 would match unrelated text.
const MIN_BASE64_LENGTH: usize = 8;

pub(crate) struct Secret {
    pub(crate) name: String,
    value: String,
    exposure: Exposure,
    pub(crate) may_be_in_body: bool,
    /// Finds the placeholder, even if an encoder has escaped some of its characters.
    placeholder_finder: Patterns,
}

impl Secret {
    fn load(binding: Binding<'_>) -> Result<Self, String> {
        let Binding { name, exposure, may_be_in_body } = binding;
        let value = read(name)?;
        if matches!(exposure, Exposure::Hidden { .. }) && value.contains(char::is_control) {
            return Err(format!(
                "the secret {name} holds a line break or control character, so it cannot be sent in a header"
            ));
        }
        let placeholder_finder = Patterns::new(vec![(placeholder(name), String::new())]);
        Ok(Self { name: name.into(), value, exposure, may_be_in_body, placeholder_finder })
    }

    fn is_hidden(&self) -> bool {
        matches!(self.exposure, Exposure::Hidden { .. })
    }

    pub(crate) fn is_bound_to(&self, origin: &Origin) -> bool {
        matches!(&self.exposure, Exposure::Hidden { hosts } if hosts.allows(origin))
    }

    /// True if `bytes` hold the placeholder, either as it is or as an encoder would escape it.
    pub(crate) fn has_placeholder_in(&self, bytes: &[u8]) -> bool {
        // Ordinary encoders leave letters alone, so this fast search rules out nearly every request.
        memchr::memmem::find(bytes, b"placeholder").is_some() && self.placeholder_finder.find(bytes).is_some()
    }

    /// Like [`has_placeholder_in`](Self::has_placeholder_in), but it also finds a placeholder whose letters were
    /// escaped on purpose.
    pub(crate) fn has_disguised_placeholder_in(&self, text: &str) -> bool {
        self.placeholder_finder.find(text.as_bytes()).is_some()
    }

    /// The texts that would give the value away: the value itself, and its forms within base64.
    fn revealing_texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        // Base64 works on groups of three bytes, so the value can start at three offsets within a group.
        for offset in 0..3usize {
            let encoded = BASE64_STANDARD.encode([&[0; 2][..offset], self.value.as_bytes()].concat());
            // The characters at either end also depend on the bytes next to the value.
            let first_whole_character = (offset * 4).div_ceil(3);
            let end_of_whole_characters = (offset + self.value.len()) * 4 / 3;
            let middle = &encoded[first_whole_character..end_of_whole_characters];
            if middle.len() >= MIN_BASE64_LENGTH {
                let url_safe = middle.replace('+', "-").replace('/', "_");
                texts.extend([middle.to_owned(), url_safe]);
            }
        }
        texts.push(self.value.clone());
        texts.dedup();
        texts
    }
}

/// The secrets of one attempt, with their values.
pub struct Secrets {
    all: Vec<Secret>,
    /// Finds the value of any of them.
    patterns: Arc<Patterns>,
}

impl Secrets {
    pub(crate) fn load(spec: &ToolSpec, allowlist: &Allowlist) -> Result<Self, String> {
        let all: Vec<_> = bind(spec, allowlist)?.into_iter().map(Secret::load).collect::<Result<_, _>>()?;
        Ok(Self { patterns: scrub_patterns(all.iter()), all })
    }

    /// True if each value is still the one that the host has.
    pub(crate) fn are_current(&self) -> bool {
        self.all.iter().all(|secret| read(&secret.name).is_ok_and(|value| value == secret.value))
    }

    /// The tool's environment variables: the placeholder of each hidden secret, and the value of each plain secret.
    pub fn environment(&self) -> impl Iterator<Item = (&str, String)> {
        self.all.iter().map(|secret| {
            let text = if secret.is_hidden() { placeholder(&secret.name) } else { secret.value.clone() };
            (&*secret.name, text)
        })
    }

    /// Replaces the value of each secret in `text` with its placeholder.
    pub fn scrub(&self, text: String) -> String {
        self.patterns.scrub_text(text)
    }

    /// Does the same for a stream. Returns `None` if the tool has no secrets.
    pub fn scrubber(&self) -> Option<Scrubber> {
        (!self.patterns.is_empty()).then(|| Scrubber::new(self.patterns.clone()))
    }

    /// True if `bytes` hold the value of any secret.
    pub(crate) fn has_value_in(&self, bytes: &[u8]) -> bool {
        self.patterns.find(bytes).is_some()
    }

    /// The secrets that the tool sees only as placeholders.
    pub(crate) fn hidden(&self) -> impl Iterator<Item = &Secret> {
        self.all.iter().filter(|secret| secret.is_hidden())
    }

    fn bound_to(&self, origin: &Origin) -> impl Iterator<Item = &Secret> {
        self.all.iter().filter(|secret| secret.is_bound_to(origin))
    }

    /// What to scrub from the responses of `origin`: only the secrets that are bound to it.
    ///
    /// The scrubber delays text that looks like the start of a secret. If it looked for every secret, a host could
    /// learn another host's secret one character at a time, by seeing which of its guesses are delayed.
    pub(crate) fn patterns_for(&self, origin: &Origin) -> Arc<Patterns> {
        if self.bound_to(origin).count() == self.all.len() {
            return self.patterns.clone();
        }
        scrub_patterns(self.bound_to(origin))
    }
}

fn scrub_patterns<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Arc<Patterns> {
    let mut replacements = Vec::new();
    for secret in secrets {
        for text in secret.revealing_texts() {
            replacements.push((text, placeholder(&secret.name)));
        }
    }
    Arc::new(Patterns::new(replacements))
}
