//! Replacing secrets with their placeholders, in whole texts and in streams.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

/// Byte strings to find, each with its replacement.
#[derive(Default)]
pub(crate) struct Patterns {
    finder: Option<AhoCorasick>,
    pairs: Vec<(Vec<u8>, String)>,
}

impl Patterns {
    pub(crate) fn new(pairs: Vec<(Vec<u8>, String)>) -> Self {
        let build = || {
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(pairs.iter().map(|it| &it.0))
        };
        Self { finder: (!pairs.is_empty()).then(|| build().expect("secrets are of bounded size")), pairs }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub(crate) fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        self.scrub_until(bytes, |_| bytes.len()).0
    }

    pub(crate) fn scrub_text(&self, text: String) -> String {
        if self.is_empty() { text } else { String::from_utf8_lossy(&self.scrub(text.as_bytes())).into() }
    }

    /// Scrubs the start of `bytes`, and says how much that was. Given a place, `undecided` returns
    /// the first from there on at which more input could still make a match.
    fn scrub_until(&self, bytes: &[u8], undecided: impl Fn(usize) -> usize) -> (Vec<u8>, usize) {
        let (mut out, mut done, mut end) = (Vec::with_capacity(bytes.len()), 0, undecided(0));
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(bytes)) {
            if found.start() >= end {
                break;
            }
            out.extend(&bytes[done..found.start()]);
            out.extend(self.pairs[found.pattern()].1.as_bytes());
            done = found.end();
            if done > end {
                end = undecided(done);
            }
        }
        out.extend(&bytes[done..end]);
        (out, end)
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
        let (bytes, pairs) = (&self.held, &self.patterns.pairs);
        let longest = pairs.iter().map(|it| it.0.len()).max().unwrap_or(0);
        let is_start = |at: &usize| {
            pairs.iter().any(|it| it.0.len() > bytes.len() - at && it.0.starts_with(&bytes[*at..]))
        };
        let undecided = |from: usize| {
            (from.max(bytes.len().saturating_sub(longest))..bytes.len()).find(is_start).unwrap_or(bytes.len())
        };
        let (out, done) = self.patterns.scrub_until(bytes, undecided);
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
            secrets.iter().map(|secret| (secret.clone().into(), format!("<{}>", secret.len()))).collect(),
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
