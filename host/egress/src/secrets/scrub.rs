//! Finds and replaces texts, such as the values of secrets, in a whole buffer or in a stream.

use std::{cmp::Reverse, ops::Range, sync::Arc};

use crate::body::Charset;

/// The characters with which an escape can start.
const ESCAPE_STARTS: [char; 4] = ['%', '\\', '&', '+'];

/// Texts to find, each with its replacement. Encoders differ in which characters they escape. So each
/// character of a text matches itself, and also its escapes in a URL, in JSON and in XML.
pub struct Patterns {
    /// Each text to find, and its replacement.
    pairs: Vec<(String, String)>,
    /// The character set of the bytes that are searched.
    charset: Charset,
    openings: Openings,
}

/// The pairs of bytes with which a match can start. They rule out nearly every offset without a comparison.
struct Openings {
    /// For each first byte, a bit for each second byte.
    followers: Vec<[u128; 2]>,
}

impl Openings {
    fn of<'a>(texts: impl Iterator<Item = &'a str>, charset: Charset) -> Self {
        let spellings = |c: char| {
            let escapes = ESCAPE_STARTS.into_iter().flat_map(move |start| escapes(start, c));
            let both_cases = escapes.flat_map(|escape| [escape.to_ascii_uppercase(), escape]);
            both_cases.chain([c.into()]).map(|spelling| charset.encode(&spelling).into_owned())
        };
        let first_byte = |c: char| charset.encode(c.encode_utf8(&mut [0; 4]))[0];
        let mut openings = Self { followers: Vec::new() };
        for text in texts {
            let mut chars = text.chars();
            let first = chars.next().expect("a text to find is not empty");
            let next_bytes = match chars.next() {
                Some(second) => ESCAPE_STARTS.into_iter().chain([second]).map(first_byte).collect(),
                None => Vec::from_iter(0..=u8::MAX),
            };
            for bytes in spellings(first) {
                bytes.get(1..2).unwrap_or(&next_bytes).iter().for_each(|&next| openings.add(bytes[0], next));
            }
        }
        openings
    }

    fn add(&mut self, first: u8, second: u8) {
        self.followers.resize(self.followers.len().max(usize::from(first) + 1), [0; 2]);
        self.followers[usize::from(first)][usize::from(second / 128)] |= 1 << (second % 128);
    }

    /// False if no match can start at `bytes`, whatever comes after them.
    fn allow(&self, bytes: &[u8]) -> bool {
        let Some(followers) = self.followers.get(usize::from(bytes[0])) else { return false };
        bytes.get(1).is_none_or(|second| followers[usize::from(second / 128)] >> (second % 128) & 1 == 1)
    }
}

/// Where one of the texts was found, and what replaces it.
pub(super) struct Match<'a> {
    pub(super) range: Range<usize>,
    replacement: &'a str,
}

enum Search<'a> {
    Found(Match<'a>),
    /// No match starts before this offset. A match may start at the offset, once more bytes have come.
    ClearUntil(usize),
}

/// Whether some bytes begin with the text that is sought.
#[derive(Clone, Copy, PartialEq)]
enum PrefixMatch {
    No,
    /// The bytes match so far, but they end too soon to tell.
    Maybe,
    /// The match is this many bytes long.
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
    /// True if the input ends with the bytes that are being compared.
    is_final: bool,
}

impl Matcher {
    fn bytes(self, bytes: &[u8], sought: &[u8], is_same: fn(&[u8], &[u8]) -> bool) -> PrefixMatch {
        let shared = bytes.len().min(sought.len());
        if !is_same(&bytes[..shared], &sought[..shared]) {
            PrefixMatch::No
        } else if shared == sought.len() {
            PrefixMatch::Yes(shared)
        } else if self.is_final {
            PrefixMatch::No
        } else {
            PrefixMatch::Maybe
        }
    }

    /// Matches `c` as itself.
    fn plain(self, bytes: &[u8], c: char) -> PrefixMatch {
        self.bytes(bytes, &self.charset.encode(c.encode_utf8(&mut [0; 4])), <[u8]>::eq)
    }

    /// Matches an escape of `c`, or else `c` itself.
    fn escaped(self, bytes: &[u8], c: char) -> PrefixMatch {
        let starts = ESCAPE_STARTS.into_iter().filter(|start| self.plain(bytes, *start) != PrefixMatch::No);
        for escape in starts.flat_map(|start| escapes(start, c)) {
            let result = self.bytes(bytes, &self.charset.encode(&escape), <[u8]>::eq_ignore_ascii_case);
            if result != PrefixMatch::No {
                return result;
            }
        }
        self.plain(bytes, c)
    }

    fn text(self, bytes: &[u8], text: &str, match_char: fn(Self, &[u8], char) -> PrefixMatch) -> PrefixMatch {
        let mut length = 0;
        for c in text.chars() {
            match match_char(self, &bytes[length..], c) {
                PrefixMatch::Yes(more) => length += more,
                other => return other,
            }
        }
        PrefixMatch::Yes(length)
    }
}

impl Patterns {
    /// Takes each text to find with its replacement. A text to find may not be empty.
    pub fn new(pairs: Vec<(String, String)>) -> Self {
        Self::with_charset(pairs, Charset::Utf8)
    }

    fn with_charset(pairs: Vec<(String, String)>, charset: Charset) -> Self {
        let openings = Openings::of(pairs.iter().map(|(text, _)| &**text), charset);
        Self { pairs, charset, openings }
    }

    /// The same patterns for bytes in `charset`, or `None` if the texts have the same bytes there as in UTF-8.
    pub(crate) fn in_charset(&self, charset: Charset) -> Option<Self> {
        let differs = self.pairs.iter().any(|(text, _)| *charset.encode(text) != *text.as_bytes());
        differs.then(|| Self::with_charset(self.pairs.clone(), charset))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The first match in `bytes`.
    pub(super) fn find(&self, bytes: &[u8]) -> Option<Match<'_>> {
        match self.search(bytes, true) {
            Search::Found(found) => Some(found),
            Search::ClearUntil(_) => None,
        }
    }

    pub(crate) fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        self.scrub_prefix(bytes, true).0
    }

    pub(super) fn scrub_text(&self, text: String) -> String {
        if self.is_empty() || self.find(text.as_bytes()).is_none() {
            return text;
        }
        String::from_utf8_lossy(&self.scrub(text.as_bytes())).into()
    }

    /// Scrubs the prefix of `bytes` that further input could not change. Returns the result and that prefix's length.
    fn scrub_prefix(&self, bytes: &[u8], is_final: bool) -> (Vec<u8>, usize) {
        let mut out = Vec::with_capacity(bytes.len());
        let mut done = 0;
        loop {
            let rest = &bytes[done..];
            match self.search(rest, is_final) {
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

    /// Looks for the first match. If several matches start at one offset, it takes the longest.
    fn search(&self, bytes: &[u8], is_final: bool) -> Search<'_> {
        let matcher = Matcher { charset: self.charset, is_final };
        for at in (0..bytes.len()).filter(|at| self.openings.allow(&bytes[*at..])) {
            let rest = &bytes[at..];
            let mut matches = Vec::new();
            for (text, replacement) in &self.pairs {
                // A text that holds `%` or a backslash can look like an escape of itself, so both are tried.
                for match_char in [Matcher::plain, Matcher::escaped] {
                    match matcher.text(rest, text, match_char) {
                        PrefixMatch::No => {}
                        PrefixMatch::Maybe => return Search::ClearUntil(at),
                        PrefixMatch::Yes(length) => {
                            matches.push(Match { range: at..at + length, replacement })
                        }
                    }
                }
            }
            if let Some(longest) = matches.into_iter().min_by_key(|found| Reverse(found.range.end)) {
                return Search::Found(longest);
            }
        }
        Search::ClearUntil(bytes.len())
    }
}

/// Scrubs a stream. It holds back only the bytes that could be the start of a match, so a stream of events is
/// not delayed.
pub struct Scrubber {
    patterns: Arc<Patterns>,
    held: Vec<u8>,
}

impl Scrubber {
    /// A scrubber at the start of a stream.
    pub fn new(patterns: Arc<Patterns>) -> Self {
        Self { patterns, held: Vec::new() }
    }

    /// Takes the next chunk of the stream, and returns the scrubbed bytes that are ready.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend(chunk);
        let (out, done) = self.patterns.scrub_prefix(&self.held, false);
        self.held.drain(..done);
        out
    }

    /// Ends the stream, and returns the bytes that were held back.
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
            let mut scrubber = Scrubber::new(patterns(std::slice::from_ref(&secret)));
            let (start, end) = text.as_bytes().split_at(split % text.len());
            let streamed = [scrubber.push(start), scrubber.push(end), scrubber.finish()].concat();
            prop_assert_eq!(String::from_utf8(streamed).unwrap(), format!("100%[<{}>]", secret.len()));
        }

        /// The alphabet has two letters, so that secrets overlap, nest and repeat.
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
