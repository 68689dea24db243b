//! A gate's `view` as labelled values, for a page that has no declared layout.

use std::collections::BTreeMap;

use loom_journal::excerpt;
use serde::Serialize;
use serde_json::value::RawValue;

/// A view with more values than this has its nested parts shown as JSON, so that nothing is left out.
pub(super) const MAX_ENTRIES: usize = 60;
const MAX_DEPTH: usize = 4;

/// One value of a view.
#[derive(Serialize)]
pub(super) struct Entry<'a> {
    /// It is empty for a view that is shown whole.
    label: String,
    value: &'a RawValue,
}

/// Splits `view` one level at a time, for as long as it has at most [`MAX_ENTRIES`] values.
pub(super) fn entries_of(view: &RawValue) -> Vec<Entry<'_>> {
    let mut entries = vec![Entry { label: String::new(), value: view }];
    for _ in 0..MAX_DEPTH {
        let mut finer = Vec::new();
        for Entry { label, value } in &entries {
            let members = members_of(value);
            if finer.len() + members.len().max(1) > MAX_ENTRIES {
                return entries;
            }
            if members.is_empty() {
                finer.push(Entry { label: label.clone(), value });
            }
            let separator = if label.is_empty() { "" } else { " › " };
            for (key, value) in members {
                finer.push(Entry { label: format!("{label}{separator}{}", label_of(&key)), value });
            }
        }
        entries = finer;
    }
    entries
}

/// The fields of an object in their written order, or the items of an array with their numbers from 1.
fn members_of(value: &RawValue) -> Vec<(String, &RawValue)> {
    if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get()) {
        let mut fields = Vec::from_iter(fields);
        // Each value is a slice of the same text.
        fields.sort_by_key(|(_, value)| value.get().as_ptr());
        return fields;
    }
    let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
    // The caller needs no more than this to see that there are too many.
    (1..).map(|number: usize| number.to_string()).zip(items).take(MAX_ENTRIES + 1).collect()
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
