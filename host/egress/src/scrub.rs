//! Replacing secrets with their placeholders, in whole texts and in streams.

use std::{cmp::Reverse, ops::Range, sync::Arc};

use super::answer::Charset;

/// The characters with which an escape can start.
const ESCAPE_STARTS: [char; 4] = ['%', '\\', '&', '+'];

/// Texts to find, each with its replacement. Encoders differ in which characters they escape, so
/// each character may stand as itself, or be escaped as in a URL, in JSON or in XML.
#[derive(Default)]
pub struct Patterns {
    pairs: Vec<(String, String)>,
    /// How the bytes that are searched write text.
    charset: Charset,
    /// Each character with which a match can start, in that character set.
    starts: Vec<Vec<u8>>,
}

/// Where one of the texts was found, and what replaces it.
pub struct Match<'a> {
    pub range: Range<usize>,
    pub replacement: &'a str,
}

enum Search<'a> {
    Found(Match<'a>),
    /// No match starts before this offset. One may start there, once more bytes have come.
    ClearUntil(usize),
}

/// How the start of some bytes compares with what is sought.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    No,
    /// So far, but the bytes have run out.
    Maybe,
    /// In this many bytes.
    Yes(usize),
}

/// The escapes of `c` that begin with `start`.
fn escapes(start: char, c: char) -> Vec<String> {
    let number = u32::from(c);
    let mut escapes = match start {
        '%' => vec![c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02x}")).collect()],
        '\\' => vec![c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()],
        '&' => vec![format!("&#{number};"), format!("&#{number:03};"), format!("&#x{number:x};")],
        _ => Vec::new(),
    };
    escapes.extend(match (start, c) {
        ('+', ' ') => Some("+".into()),
        ('\\', '"' | '\\' | '/') => Some(format!("\\{c}")),
        ('\\', '\n' | '\r' | '\t') => Some(c.escape_default().collect()),
        ('&', _) => xml_entity(c).map(String::from),
        _ => None,
    });
    escapes
}

/// The entity for a character that XML reserves.
pub(super) fn xml_entity(c: char) -> Option<&'static str> {
    match c {
        '&' => Some("&amp;"),
        '<' => Some("&lt;"),
        '>' => Some("&gt;"),
        '"' => Some("&quot;"),
        '\'' => Some("&apos;"),
        _ => None,
    }
}

/// Compares bytes with text.
#[derive(Clone, Copy)]
struct Matcher {
    charset: Charset,
    /// True if no more bytes will follow those that it is given.
    is_all: bool,
}

impl Matcher {
    fn bytes(self, bytes: &[u8], sought: &[u8], is_same: fn(&[u8], &[u8]) -> bool) -> Fit {
        let shared = bytes.len().min(sought.len());
        match is_same(&bytes[..shared], &sought[..shared]) {
            true if shared == sought.len() => Fit::Yes(shared),
            true if !self.is_all => Fit::Maybe,
            _ => Fit::No,
        }
    }

    fn plain(self, bytes: &[u8], c: char) -> Fit {
        self.bytes(bytes, &self.charset.encode(c.encode_utf8(&mut [0; 4])), <[u8]>::eq)
    }

    fn escaped(self, bytes: &[u8], c: char) -> Fit {
        let starts = ESCAPE_STARTS.into_iter().filter(|start| self.plain(bytes, *start) != Fit::No);
        for escape in starts.flat_map(|start| escapes(start, c)) {
            let fit = self.bytes(bytes, &self.charset.encode(&escape), <[u8]>::eq_ignore_ascii_case);
            if fit != Fit::No {
                return fit;
            }
        }
        self.plain(bytes, c)
    }

    fn text(self, bytes: &[u8], text: &str, fit_char: fn(Self, &[u8], char) -> Fit) -> Fit {
        let mut length = 0;
        for c in text.chars() {
            match fit_char(self, &bytes[length..], c) {
                Fit::Yes(more) => length += more,
                other => return other,
            }
        }
        Fit::Yes(length)
    }
}

impl Patterns {
    /// No text may be empty.
    pub fn new(pairs: Vec<(String, String)>) -> Self {
        Self::with_charset(pairs, Charset::Utf8)
    }

    fn with_charset(pairs: Vec<(String, String)>, charset: Charset) -> Self {
        let firsts = pairs.iter().flat_map(|(text, _)| text.chars().take(1).chain(ESCAPE_STARTS));
        let mut starts: Vec<_> = firsts.map(|c| charset.encode(&c.to_string()).into_owned()).collect();
        starts.sort();
        starts.dedup();
        Self { pairs, charset, starts }
    }

    /// The same patterns for bytes in `charset`, or `None` if it writes them as UTF-8 does.
    pub fn in_charset(&self, charset: Charset) -> Option<Self> {
        let differs = self.pairs.iter().any(|(text, _)| *charset.encode(text) != *text.as_bytes());
        differs.then(|| Self::with_charset(self.pairs.clone(), charset))
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The first match in `bytes`.
    pub fn find(&self, bytes: &[u8]) -> Option<Match<'_>> {
        match self.search(bytes, true) {
            Search::Found(found) => Some(found),
            Search::ClearUntil(_) => None,
        }
    }

    pub fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        self.scrub_start(bytes, true).0
    }

    pub fn scrub_text(&self, text: String) -> String {
        if self.is_empty() { text } else { String::from_utf8_lossy(&self.scrub(text.as_bytes())).into() }
    }

    /// Scrubs as much of `bytes` as more input could not change, and says how much that was.
    fn scrub_start(&self, bytes: &[u8], is_all: bool) -> (Vec<u8>, usize) {
        let mut out = Vec::with_capacity(bytes.len());
        let mut done = 0;
        loop {
            let rest = &bytes[done..];
            match self.search(rest, is_all) {
                Search::Found(Match { range, replacement }) => {
                    out.extend_from_slice(&rest[..range.start]);
                    out.extend_from_slice(&self.charset.encode(replacement));
                    done += range.end;
                }
                Search::ClearUntil(end) => {
                    out.extend_from_slice(&rest[..end]);
                    return (out, done + end);
                }
            }
        }
    }

    /// Looks for the first match. Of those that start at one place, it takes the longest.
    fn search(&self, bytes: &[u8], is_all: bool) -> Search<'_> {
        let matcher = Matcher { charset: self.charset, is_all };
        let mut can_start = [false; 256];
        self.starts.iter().for_each(|start| can_start[usize::from(start[0])] = true);
        for at in (0..bytes.len()).filter(|at| can_start[usize::from(bytes[*at])]) {
            let rest = &bytes[at..];
            if self.starts.iter().all(|start| matcher.bytes(rest, start, <[u8]>::eq) == Fit::No) {
                continue;
            }
            // Both ways, as a text that holds `%` or a backslash can look like its own escape.
            let ways = self.pairs.iter().flat_map(|(text, replacement)| {
                [Matcher::plain, Matcher::escaped].map(|way| (matcher.text(rest, text, way), replacement))
            });
            let mut matches = Vec::new();
            for (fit, replacement) in ways {
                match fit {
                    Fit::No => {}
                    Fit::Maybe => return Search::ClearUntil(at),
                    Fit::Yes(length) => matches.push(Match { range: at..at + length, replacement }),
                }
            }
            if let Some(longest) = matches.into_iter().min_by_key(|found| Reverse(found.range.end)) {
                return Search::Found(longest);
            }
        }
        Search::ClearUntil(bytes.len())
    }
}

/// Scrubs a stream. It holds back only what could be the start of a secret, so that a stream of
/// events is not delayed.
pub struct Scrubber {
    patterns: Arc<Patterns>,
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new(patterns: Arc<Patterns>) -> Self {
        Self { patterns, held: Vec::new() }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend(chunk);
        let (out, done) = self.patterns.scrub_start(&self.held, false);
        self.held.drain(..done);
        out
    }

    /// What was held back, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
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
        fn any_mix_of_escapes_is_found_at_any_split(secret in r#"k[a/+=& "é😀]{3,8}"#, ways in vec(0..7, 9), split in 0..99usize) {
            let spell = |(c, way): (char, &i32)| match way {
                0 => c.to_string(),
                1 => c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
                2 => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
                3 => c.to_string().encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
                4 => format!("&#x{:X};", u32::from(c)),
                5 => xml_entity(c).map_or(c.to_string(), String::from),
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
