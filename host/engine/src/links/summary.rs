//! A gate's `view` as labelled values, for a page that has no declared layout.

use std::collections::{BTreeMap, BTreeSet};

use loom_journal::{Json, excerpt};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// A view with more values than this has its nested parts shown as JSON, so that nothing is left out.
pub(super) const MAX_ENTRIES: usize = 60;
const MAX_DEPTH: usize = 4;
/// A label repeats the keys above it. Past this size for all labels, the nested parts are shown as JSON too.
const MAX_LABEL_BYTES: usize = 64 << 10;
/// A longer key is not taken for the name of a field.
const MAX_NAME_BYTES: usize = 64;

/// One value of a view.
#[derive(Serialize)]
pub(super) struct Entry<'a> {
    /// It is empty for a view that is shown whole.
    label: String,
    #[serde(serialize_with = "serialize_visibly")]
    value: &'a RawValue,
}

/// A drawing shows `null` and a blank string as nothing. So these are shown as JSON, and so is the string `"null"`.
fn serialize_visibly<S: Serializer>(value: &RawValue, serializer: S) -> Result<S::Ok, S::Error> {
    match serde_json::from_str::<Option<String>>(value.get()) {
        Ok(text) if text.as_deref().is_none_or(|text| matches!(text.trim(), "" | "null")) => {
            serializer.serialize_str(value.get())
        }
        _ => value.serialize(serializer),
    }
}

/// Splits `view` one level at a time, for as long as it has at most [`MAX_ENTRIES`] values.
pub(super) fn entries_of(view: &RawValue) -> Vec<Entry<'_>> {
    let mut entries = vec![Entry { label: String::new(), value: view }];
    for _ in 0..MAX_DEPTH {
        let mut finer = Vec::new();
        let mut label_bytes = 0;
        for Entry { label, value } in &entries {
            let members = members_of(value);
            if finer.len() + members.len().max(1) > MAX_ENTRIES {
                return entries;
            }
            if members.is_empty() {
                finer.push(Entry { label: label.clone(), value });
            }
            let separator = if label.is_empty() { "" } else { " › " };
            for (own_label, value) in members {
                let label = format!("{label}{separator}{own_label}");
                label_bytes += label.len();
                if label_bytes > MAX_LABEL_BYTES {
                    return entries;
                }
                finer.push(Entry { label, value });
            }
        }
        entries = finer;
    }
    entries
}

/// The fields of an object with their labels in their written order, or the items of an array with their numbers from 1.
fn members_of(value: &RawValue) -> Vec<(String, &RawValue)> {
    if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get()) {
        let mut fields = Vec::from_iter(fields);
        // Each value is a slice of the same text.
        fields.sort_by_key(|(_, value)| value.get().as_ptr());
        let has_names = are_distinct_names(fields.iter().map(|(key, _)| key.as_str()));
        // The quotes show where a key ends, so that no key can pose as another key or as a path.
        let label = |key: &str| if has_names { label_of(key) } else { Json::of(&key).text().to_owned() };
        return fields.into_iter().map(|(key, value)| (label(&key), value)).collect();
    }
    let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
    // The caller needs no more than this to see that there are too many.
    (1..).map(|number: usize| number.to_string()).zip(items).take(MAX_ENTRIES + 1).collect()
}

/// True if every key looks like the name of a field, and no two get the same label. Otherwise the keys are data, such
/// as addresses or paths, and must be shown as they are.
fn are_distinct_names<'a>(mut keys: impl Iterator<Item = &'a str>) -> bool {
    let mut labels = BTreeSet::new();
    keys.all(|key| {
        key.len() <= MAX_NAME_BYTES
            && key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && labels.insert(label_of(key))
    })
}

/// Turns a name such as `amountCents` or `amount_cents` into `Amount cents`.
pub(super) fn label_of(name: &str) -> String {
    let mut label = String::new();
    let name = excerpt(name);
    let mut chars = name.chars().peekable();
    while let Some(c) = chars.next() {
        let starts_word = label.ends_with(char::is_lowercase) && c.is_uppercase();
        match c {
            _ if label.is_empty() => label.push(c.to_ascii_uppercase()),
            '_' => label.push(' '),
            // An abbreviation, as in `payeeIBAN`, keeps its capitals.
            _ if starts_word && chars.peek().is_some_and(|next| next.is_uppercase()) => {
                label.extend([' ', c])
            }
            _ if starts_word => label.extend([' ', c.to_ascii_lowercase()]),
            _ => label.push(c),
        }
    }
    label
}
