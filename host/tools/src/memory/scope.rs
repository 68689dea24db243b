//! One scope's notes in the store, and their full-text index.
//!
//! The index holds hashes of words, and the ranking is done here, so both stores give the same answers. A subject
//! has scopes of its own, whose names, words and text are all under the subject's key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_engine::{
    Error, Result,
    storage::{Keys, open_text, seal_text},
};
use loom_journal::{Json, Key, Millis};
use loom_store::{Change, MemoryNote, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

/// For each word, a search considers this many of the latest notes that have the word.
const PER_WORD: usize = 2000;

loom_journal::documents! {
    derive(Deserialize, schemars::JsonSchema);

    /// A note of `loom.memory`.
    Recollection {
        /// The scope that holds the note.
        scope: String,
        /// When the note was made.
        at: Millis,
        /// What was noted.
        content: Arc<RawValue>
    }
}

/// A note, as a step returns it.
#[derive(Serialize)]
struct Found {
    at: Millis,
    content: Arc<RawValue>,
}

/// Splits text into words, in lower case and without accents. In a script that has no spaces, each character is a word.
pub(super) fn words(text: &str) -> BTreeSet<String> {
    let plain = text.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase);
    let spaced = String::from_iter(plain.map(|c| if c.is_alphanumeric() { c } else { ' ' }));
    spaced.unicode_words().map(String::from).collect()
}

pub(super) fn open_note(key: Option<&Key>, text: String) -> Result<Recollection> {
    let note = open_text(key, text).and_then(|text| serde_json::from_str(&text).ok());
    note.ok_or_else(|| Error::Locked("a note of `loom.memory` is damaged".into()))
}

fn hash(key: Option<&Key>, text: &str) -> blake3::Hash {
    key.map_or_else(|| blake3::hash(text.as_bytes()), |key| key.hash(text.as_bytes()))
}

/// One scope of one tenant or subject.
pub(super) struct Scope {
    name: String,
    /// The name under which the store keeps the scope.
    pub(super) id: String,
    key: Option<Key>,
}

impl Scope {
    /// The scope `name` of the subject with the id `subject` or, if there is no subject, of `tenant`.
    pub(super) async fn open(
        keys: &Keys,
        tenant: Option<&str>,
        subject: Option<&str>,
        name: &str,
    ) -> Result<Self> {
        let key = match subject {
            Some(subject) => Some(keys.subject_key(subject).await?.ok_or_else(Error::subject_is_closing)?),
            None => None,
        };
        let owner = subject.map_or_else(|| format!("~{}", tenant.unwrap_or_default()), String::from);
        let id = format!("{owner}/{:.32}", hash(key.as_ref(), name).to_hex().as_str());
        Ok(Self { name: name.into(), id, key })
    }

    /// The index's terms for `words`.
    fn terms(&self, words: &BTreeSet<String>) -> Vec<i64> {
        let term = |word: &String| {
            let hash = hash(self.key.as_ref(), word);
            i64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
        };
        Vec::from_iter(BTreeSet::from_iter(words.iter().map(term)))
    }

    pub(super) fn append(&self, content: &Json, at: Millis) -> Change {
        let note = Json::of(&Recollection { scope: self.name.clone(), at, content: content.raw() });
        let text = seal_text(self.key.as_ref(), note.text().into());
        let words = content.strings().flat_map(|text| words(&text)).collect();
        Change::AddNote(MemoryNote { scope: self.id.clone(), text, terms: self.terms(&words) })
    }

    pub(super) fn clear(&self) -> Change {
        Change::DeleteNotes(self.id.clone())
    }

    /// The latest `limit` notes, oldest first.
    pub(super) async fn recall(&self, store: &dyn Store, limit: usize) -> Result<Json> {
        let (count, _) = store.note_index(&self.id, Vec::new(), PER_WORD).await?;
        self.read(store, (count.saturating_sub(limit as u64) + 1..=count).collect()).await
    }

    /// The `limit` notes that match `words` best, best first. A rare word counts for more than a common one.
    pub(super) async fn search(
        &self,
        store: &dyn Store,
        words: &BTreeSet<String>,
        limit: usize,
    ) -> Result<Json> {
        let (count, notes_by_word) = store.note_index(&self.id, self.terms(words), PER_WORD).await?;
        let mut scores = BTreeMap::<u64, f64>::new();
        for notes in notes_by_word {
            let rarity = (1.0 + count as f64 / notes.len() as f64).ln();
            notes.into_iter().for_each(|number| *scores.entry(number).or_default() += rarity);
        }
        let mut ranked = Vec::from_iter(scores);
        // Of two notes with one score, the later one comes first.
        ranked.sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(b.cmp(a)));
        self.read(store, ranked.into_iter().take(limit).map(|(number, _)| number).collect()).await
    }

    async fn read(&self, store: &dyn Store, numbers: Vec<u64>) -> Result<Json> {
        let mut found = Vec::new();
        for text in store.notes(&self.id, numbers).await? {
            let Recollection { at, content, .. } = open_note(self.key.as_ref(), text)?;
            found.push(Found { at, content });
        }
        Ok(Json::of(&found))
    }
}
