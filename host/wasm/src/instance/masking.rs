//! Hides the values of sensitive fields in what a guest prints.

use std::{collections::BTreeSet, sync::Arc};

use loom_egress::secrets::{Patterns, Scrubber};
use loom_journal::MASKED;

/// A long value is searched for in pieces of about this many characters, so that an excerpt of it is found too.
const PIECE_CHARS: usize = 32;
/// The work of a search is the number of pieces times the number of bytes. If there are too many pieces, or there
/// is too much work, everything is masked.
const MAX_PIECES: usize = 1024;
const MAX_WORK: usize = 16 << 20;

/// The values to hide, and the state of the search in each of `N` streams.
pub(super) struct Mask<const N: usize> {
    pieces: BTreeSet<String>,
    /// This is `None` while there is nothing to hide.
    scrubbers: Option<[Scrubber; N]>,
    work: usize,
}

impl<const N: usize> Mask<N> {
    pub(super) fn new() -> Self {
        Self { pieces: BTreeSet::new(), scrubbers: None, work: 0 }
    }

    /// Adds `values` to those that are hidden. Each stream must have been [finished](Self::finish) first.
    pub(super) fn add(&mut self, values: &[String]) {
        // Each line is searched for by itself, as the guest may indent or prefix the lines when it prints them.
        for line in values.iter().flat_map(|value| value.lines()) {
            let mut rest = line.trim();
            while !rest.is_empty() && self.pieces.len() <= MAX_PIECES {
                let mut boundaries = rest.char_indices().map(|(at, _)| at).step_by(PIECE_CHARS).skip(1);
                let end = match (boundaries.next(), boundaries.next()) {
                    (Some(end), Some(_)) => end,
                    // The last piece takes the remainder too, as a very short piece would match unrelated text.
                    _ => rest.len(),
                };
                let (piece, after) = rest.split_at(end);
                self.pieces.insert(piece.into());
                // This is how Python and JavaScript print the piece between single quotes.
                self.pieces.insert(piece.replace('\'', "\\'"));
                rest = after;
            }
        }
        if !self.pieces.is_empty() {
            let pairs = self.pieces.iter().map(|piece| (piece.clone(), MASKED.into()));
            let patterns = Arc::new(Patterns::new(pairs.collect()));
            self.scrubbers = Some(std::array::from_fn(|_| Scrubber::new(patterns.clone())));
        }
    }

    /// Returns what may be shown of `bytes`, or `None` if there is nothing to hide.
    pub(super) fn push(&mut self, stream: usize, bytes: &[u8]) -> Option<Vec<u8>> {
        let scrubbers = self.scrubbers.as_mut()?;
        self.work = self.work.saturating_add(bytes.len() * self.pieces.len());
        if self.pieces.len() <= MAX_PIECES && self.work <= MAX_WORK {
            Some(scrubbers[stream].push(bytes))
        } else if bytes.trim_ascii().is_empty() {
            Some(Vec::new())
        } else {
            Some(format!("{MASKED}\n").into())
        }
    }

    /// Returns the bytes that were held back because they could have been the start of a value.
    pub(super) fn finish(&mut self, stream: usize) -> Vec<u8> {
        self.scrubbers.as_mut().map(|scrubbers| scrubbers[stream].finish()).unwrap_or_default()
    }

    pub(super) fn reset_work(&mut self) {
        self.work = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(values: &[&str], chunks: &[&str]) -> String {
        let mut mask = Mask::<1>::new();
        mask.add(&Vec::from_iter(values.iter().map(ToString::to_string)));
        let mut shown = Vec::from_iter(chunks.iter().flat_map(|it| mask.push(0, it.as_bytes()).unwrap()));
        shown.extend(mask.finish(0));
        String::from_utf8(shown).unwrap()
    }

    #[test]
    fn a_value_is_found_split_escaped_indented_or_cut_off() {
        assert_eq!(masked(&["4242-4242"], &["card 4242", "-4242 ok"]), "card [masked] ok");
        assert_eq!(masked(&["O'Né \"x\""], &[r#"O\'Né "x", O'N\u00e9 \"x\""#]), "[masked], [masked]");
        assert_eq!(masked(&["one\ntwo"], &["  one\n  two"]), "  [masked]\n  [masked]");
        let long = String::from_iter((100..200).map(|it| it.to_string()));
        assert_eq!(masked(&[&long], &[&long[..64], "…"]), "[masked][masked]…");
    }

    #[test]
    fn too_much_to_seek_masks_everything() {
        let long = String::from_iter((0..20_000).map(|it| it.to_string()));
        assert_eq!(masked(&[&long], &["anything", "\n"]), "[masked]\n");
    }
}
