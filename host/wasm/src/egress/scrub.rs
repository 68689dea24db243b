//! Replacing secrets with their placeholders, in whole texts and in streams.

use std::{cmp::Reverse, sync::Arc};

/// Texts to find, each with its replacement. Encoders differ in which characters they escape, so
/// each character may stand as itself, percent-encoded or JSON-escaped.
#[derive(Default)]
pub(crate) struct Patterns(Vec<(String, String)>);

/// How the start of some bytes compares with what is sought.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    No,
    /// So far, but the bytes have run out.
    Maybe,
    /// In this many bytes.
    Yes(usize),
}

fn fit(bytes: &[u8], sought: &[u8], is_same: fn(&[u8], &[u8]) -> bool) -> Fit {
    let shared = bytes.len().min(sought.len());
    match is_same(&bytes[..shared], &sought[..shared]) {
        false => Fit::No,
        true if shared < sought.len() => Fit::Maybe,
        true => Fit::Yes(shared),
    }
}

fn fit_plain(bytes: &[u8], c: char) -> Fit {
    fit(bytes, c.encode_utf8(&mut [0; 4]).as_bytes(), <[u8]>::eq)
}

fn fit_escaped(bytes: &[u8], c: char) -> Fit {
    let escape: String = match (bytes, c) {
        ([b'+', ..], ' ') => return Fit::Yes(1),
        ([b'%', ..], _) => c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02x}")).collect(),
        ([b'\\'] | [b'\\', b'u', ..], _) => {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        ([b'\\', ..], '"' | '\\' | '/') => format!("\\{c}"),
        ([b'\\', ..], '\n' | '\r' | '\t') => c.escape_default().collect(),
        _ => return fit_plain(bytes, c),
    };
    match fit(bytes, escape.as_bytes(), <[u8]>::eq_ignore_ascii_case) {
        Fit::No => fit_plain(bytes, c),
        fit => fit,
    }
}

fn fit_text(bytes: &[u8], text: &str, fit_char: fn(&[u8], char) -> Fit) -> Fit {
    let mut length = 0;
    for c in text.chars() {
        match fit_char(&bytes[length..], c) {
            Fit::Yes(more) => length += more,
            other => return other,
        }
    }
    Fit::Yes(length)
}

impl Patterns {
    /// No text may be empty.
    pub(crate) fn new(pairs: Vec<(String, String)>) -> Self {
        Self(pairs)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        self.scrub_start(bytes, true).0
    }

    pub(crate) fn scrub_text(&self, text: String) -> String {
        if self.is_empty() { text } else { String::from_utf8_lossy(&self.scrub(text.as_bytes())).into() }
    }

    /// Scrubs as much of `bytes` as more input could not change, and says how much that was.
    fn scrub_start(&self, bytes: &[u8], is_all: bool) -> (Vec<u8>, usize) {
        let (mut out, mut done) = (Vec::with_capacity(bytes.len()), 0);
        let can_start =
            |byte: &u8| self.0.iter().any(|it| it.0.as_bytes()[0] == *byte || b"%\\+".contains(byte));
        while let Some(skipped) = bytes[done..].iter().position(can_start) {
            out.extend(&bytes[done..done + skipped]);
            done += skipped;
            // Both ways, as a text that holds `%` or a backslash can look like its own escape.
            let ways = self.0.iter().flat_map(|(text, with)| {
                [fit_plain, fit_escaped].map(|way| (fit_text(&bytes[done..], text, way), with))
            });
            if !is_all && ways.clone().any(|(fit, _)| fit == Fit::Maybe) {
                return (out, done);
            }
            let found = ways.filter_map(|(fit, with)| {
                if let Fit::Yes(length) = fit { Some((length, with.as_bytes())) } else { None }
            });
            let (length, with) =
                found.min_by_key(|(length, _)| Reverse(*length)).unwrap_or((1, &bytes[done..=done]));
            out.extend(with);
            done += length;
        }
        out.extend(&bytes[done..]);
        (out, bytes.len())
    }
}

/// Scrubs a stream. It holds back only what could be the start of a secret, so that a stream of
/// events is not delayed.
pub(crate) struct Scrubber {
    patterns: Arc<Patterns>,
    held: Vec<u8>,
}

impl Scrubber {
    pub(crate) fn new(patterns: Arc<Patterns>) -> Self {
        Self { patterns, held: Vec::new() }
    }

    pub(crate) fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend(chunk);
        let (out, done) = self.patterns.scrub_start(&self.held, false);
        self.held.drain(..done);
        out
    }

    /// What was held back, at the end of the stream.
    pub(crate) fn finish(&mut self) -> Vec<u8> {
        self.patterns.scrub(&std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn patterns(secrets: &[String]) -> Arc<Patterns> {
        Arc::new(Patterns::new(
            secrets.iter().map(|secret| (secret.clone(), format!("<{}>", secret.len()))).collect(),
        ))
    }

    #[test]
    fn only_the_start_of_a_secret_is_held_back() {
        let mut scrubber = Scrubber::new(patterns(&["secret".into()]));
        let out =
            ["data: 1\n\n", "a sec", "ond", " secret", "se"].map(|chunk| scrubber.push(chunk.as_bytes()));
        assert_eq!(out, ["data: 1\n\n", "a ", "second", " <6>", ""].map(str::as_bytes));
        assert_eq!(scrubber.finish(), b"se");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_mix_of_escapes_is_found_at_any_split(secret in r#"k[a/+= "é😀]{3,8}"#, ways in vec(0..5, 9), split in 0..99usize) {
            let spell = |(c, way): (char, &i32)| match way {
                0 => c.to_string(),
                1 => c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
                2 => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
                3 => c.to_string().encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
                _ => c.to_string().replace('"', "\\\"").replace('/', "\\/").replace(' ', "+"),
            };
            let text = format!("100%[{}]", secret.chars().zip(&ways).map(spell).collect::<String>());
            let (mut scrubber, (start, end)) = (Scrubber::new(patterns(std::slice::from_ref(&secret))), text.as_bytes().split_at(split % text.len()));
            let streamed = [scrubber.push(start), scrubber.push(end), scrubber.finish()].concat();
            prop_assert_eq!(String::from_utf8(streamed).unwrap(), format!("100%[<{}>]", secret.len()));
        }

        /// Two letters, so that secrets overlap, nest and repeat.
        #[test]
        fn chunk_boundaries_change_nothing(secrets in vec("[ab]{2,6}", 1..4), chunks in vec("[ab]{0,5}|c", 0..12)) {
            let mut scrubber = Scrubber::new(patterns(&secrets));
            let mut streamed: Vec<u8> = chunks.iter().flat_map(|chunk| scrubber.push(chunk.as_bytes())).collect();
            streamed.extend(scrubber.finish());
            let streamed = String::from_utf8(streamed).unwrap();
            prop_assert_eq!(&streamed, &patterns(&secrets).scrub_text(chunks.concat()));
            prop_assert!(secrets.iter().all(|secret| !streamed.contains(secret)));
        }
    }
}
