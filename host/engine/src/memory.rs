//! `loom.memory`: notes that outlive executions, with a full-text index of their own.
//!
//! The index holds hashes of words, and the ranking is done here, so both stores give the same answers. A
//! subject has notes of its own, whose scopes, words and text are all under its key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loom_journal::{Json, Key, Millis};
use loom_store::{Change, Note};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    Engine, Error, Result,
    host::Host,
    protection::{open_aside, seal_aside},
};

pub(crate) const MAX_NOTE: usize = 64 << 10;
pub(crate) const MAX_LIMIT: usize = 100;
pub(crate) const MAX_QUERY_WORDS: usize = 64;
/// A search goes through this many of the latest notes that have each word.
const PER_WORD: usize = 2000;

loom_journal::documents! {
    derive(Deserialize, schemars::JsonSchema);

    /// A note of `loom.memory`.
    Recollection {
        /// The list that it is in.
        scope: String,
        /// When it was made.
        at: Millis,
        /// What was noted.
        content: Arc<RawValue>
    }
}

/// One scope of one tenant or subject.
pub(crate) struct Shelf {
    name: String,
    /// What the store knows it by.
    pub(crate) id: String,
    key: Option<Key>,
}

/// Lower case, with no accents. Each character of a script that has no spaces is a word.
pub(crate) fn words(text: &str) -> BTreeSet<String> {
    let plain = text.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase);
    let spaced = String::from_iter(plain.map(|c| if c.is_alphanumeric() { c } else { ' ' }));
    spaced.unicode_words().map(String::from).collect()
}

/// Those of a value's strings and keys.
fn words_in(content: &Json) -> BTreeSet<String> {
    content.strings().flat_map(|text| words(&text)).collect()
}

fn open(key: Option<&Key>, text: String) -> Result<Recollection> {
    let note = open_aside(key, text).and_then(|text| serde_json::from_str(&text).ok());
    note.ok_or_else(|| Error::Locked("a note of `loom.memory` is damaged".into()))
}

impl Shelf {
    fn hash(&self, text: &str) -> blake3::Hash {
        self.key.as_ref().map_or_else(|| blake3::hash(text.as_bytes()), |key| key.hash(text.as_bytes()))
    }

    fn terms(&self, words: &BTreeSet<String>) -> Vec<i64> {
        let term =
            |word: &String| i64::from_le_bytes(*self.hash(word).as_bytes().first_chunk().expect("it has 32"));
        Vec::from_iter(BTreeSet::from_iter(words.iter().map(term)))
    }

    pub(crate) fn append(&self, content: &Json, at: Millis) -> Change {
        let note = Json::of(&Recollection { scope: self.name.clone(), at, content: content.raw() });
        let text = seal_aside(self.key.as_ref(), note.text().into());
        Change::Remember(Note { scope: self.id.clone(), text, terms: self.terms(&words_in(content)) })
    }

    pub(crate) fn clear(&self) -> Change {
        Change::Forget(self.id.clone())
    }
}

#[derive(Serialize)]
struct Found {
    at: Millis,
    content: Arc<RawValue>,
}

impl Host {
    pub(crate) async fn shelf(
        &self,
        tenant: Option<&str>,
        subject: Option<&str>,
        name: &str,
    ) -> Result<Shelf> {
        let key = match subject {
            Some(subject) => Some(self.subject_key(subject).await?.ok_or_else(Error::closing)?),
            None => None,
        };
        let shelf = Shelf { name: name.into(), id: String::new(), key };
        let owner = subject.map_or_else(|| format!("~{}", tenant.unwrap_or_default()), String::from);
        Ok(Shelf { id: format!("{owner}/{:.32}", shelf.hash(name).to_hex().as_str()), ..shelf })
    }

    /// The latest notes in their order or, with `words`, those that have the rarest of them, the best first.
    pub(crate) async fn recall(
        &self,
        shelf: &Shelf,
        words: Option<&BTreeSet<String>>,
        limit: usize,
    ) -> Result<Json> {
        let terms = words.map(|words| shelf.terms(words)).unwrap_or_default();
        let (count, lists) = self.store.note_index(&shelf.id, terms, PER_WORD).await?;
        let mut scores = BTreeMap::<u64, f64>::new();
        for list in lists {
            let rarity = (1.0 + count as f64 / list.len() as f64).ln();
            list.into_iter().for_each(|no| *scores.entry(no).or_default() += rarity);
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        let numbers = match words {
            Some(_) => ranked.into_iter().take(limit).map(|(no, _)| no).collect(),
            None => (count.saturating_sub(limit as u64) + 1..=count).collect(),
        };
        let found = self.store.notes(&shelf.id, numbers).await?.into_iter().map(|text| {
            open(shelf.key.as_ref(), text).map(|Recollection { at, content, .. }| Found { at, content })
        });
        Ok(Json::of(&found.collect::<Result<Vec<_>>>()?))
    }
}

impl Engine {
    /// What a subject's executions have put in `loom.memory`.
    pub async fn notes_of(&self, tenant: Option<&str>, name: &str) -> Result<Vec<Recollection>> {
        let subject = &self.subject_ids(tenant, name).await?[0];
        let Some(key) = self.host.subject_key(subject).await? else { return Ok(Vec::new()) };
        self.store().notes_of(subject).await?.into_iter().map(|text| open(Some(&key), text)).collect()
    }
}
