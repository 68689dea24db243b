//! Hiding the fields that an event's metadata marks as sensitive.
//!
//! A masked log folds like any other, so every view that is made from it is masked too.

use std::cell::RefCell;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::{Damaged, Digest, Json, Record};

/// Stands for each.
pub const MASKED: &str = "[masked]";

/// An object's fields in order, repeats included.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: de::MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// `text` with whatever `pointers` reach masked. What cannot be taken apart is masked whole.
fn mask(text: &str, pointers: &[&str]) -> String {
    mask_and_tell(text, pointers, &|_| {})
}

/// Like [`mask`], and calls `on_masked` with each value that it masks.
fn mask_and_tell(text: &str, pointers: &[&str], on_masked: &dyn Fn(&str)) -> String {
    let inside = |key: &str, value: &RawValue| {
        let key = key.replace('~', "~0").replace('/', "~1");
        let rest = pointers.iter().filter_map(|pointer| {
            let (step, rest) = pointer[1..].split_at(pointer[1..].find('/').unwrap_or(pointer.len() - 1));
            (step == "*" || step == key).then_some(rest)
        });
        mask_and_tell(value.get(), &rest.collect::<Vec<_>>(), on_masked)
    };
    let parts = || {
        let value = serde_json::from_str::<Json>(text).ok()?.raw();
        Some(match value.get().as_bytes()[0] {
            b'{' => {
                let Fields(fields) = serde_json::from_str(value.get()).ok()?;
                let fields = fields
                    .iter()
                    .map(|(key, value)| format!("{}:{}", Json::of(key).text(), inside(key, value)));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
                let items = items.iter().enumerate().map(|(at, item)| inside(&at.to_string(), item));
                format!("[{}]", items.collect::<Vec<_>>().join(","))
            }
            _ => text.into(),
        })
    };
    match pointers {
        [] => text.into(),
        _ => pointers.iter().all(|it| it.starts_with('/')).then(parts).flatten().unwrap_or_else(|| {
            on_masked(text);
            format!("\"{MASKED}\"")
        }),
    }
}

/// Adds the strings and numbers in `text` to `found`. The names of fields are left out.
fn collect_texts(text: &str, found: &mut Vec<String>) {
    let Ok(value) = serde_json::from_str::<Json>(text) else { return };
    let raw = value.raw();
    if let Ok(Fields(fields)) = serde_json::from_str(raw.get()) {
        fields.iter().for_each(|(_, field)| collect_texts(field.get(), found));
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
        items.iter().for_each(|item| collect_texts(item.get(), found));
    } else if let Ok(number) = raw.get().parse::<f64>() {
        // A guest may print it as it came, or as the number that it has read.
        found.extend([raw.get().into(), number.to_string()]);
    } else {
        found.extend(value.strings().map(String::from));
    }
}

impl Json {
    /// The strings and numbers that masking `pointers` would hide.
    pub fn masked_texts(&self, pointers: &[String]) -> Vec<String> {
        let found = RefCell::new(Vec::new());
        if !pointers.is_empty() {
            let pointers = Vec::from_iter(pointers.iter().map(String::as_str));
            mask_and_tell(self.raw().get(), &pointers, &|text| collect_texts(text, &mut found.borrow_mut()));
        }
        found.into_inner()
    }
}

impl Record {
    /// Masks an opened record.
    pub fn mask(&mut self) -> Result<(), Damaged> {
        if !self.metadata.contains("\"sensitive\"") {
            return Ok(());
        }
        let mut meta = self.meta()?;
        self.payload = mask(&self.payload, &Vec::from_iter(meta.sensitive.iter().map(String::as_str)));
        // A short value could be guessed from it.
        meta.hash = meta.hash.map(|hash| if meta.sensitive.is_empty() { hash } else { Digest(0) });
        self.metadata = Json::of(&meta).text().into();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_field_escapes_and_nothing_else_changes() {
        for (text, expected) in [
            (r#"{"n":1.10,"a":{"b/c":[1],"d":2}}"#, r#"{"n":1.10,"a":{"b/c":"[masked]","d":2}}"#),
            (r#"{"\u0061":{"b/c":1,"b/c":2}}"#, r#"{"a":{"b/c":"[masked]","b/c":"[masked]"}}"#),
            (r#"{"a":{"$loom.text":" {\"b/c\": 1}\n"}}"#, r#"{"a":{"b/c":"[masked]"}}"#),
            (r#"{"a":{"\ud83d":0,"b/c":1}}"#, r#"{"a":"[masked]"}"#),
            (
                r#"{"l":[{"x":1,"y":2},null,{"x":3}],"a":7}"#,
                r#"{"l":[{"x":"[masked]","y":2},null,{"x":"[masked]"}],"a":7}"#,
            ),
        ] {
            assert_eq!(mask(text, &["/a/b~1c", "/l/*/x"]), expected);
        }
    }
}
