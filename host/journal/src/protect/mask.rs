//! Hiding the fields that an event's metadata marks as sensitive.
//!
//! A masked log folds like any other, so every view that is made from it is masked too.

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
    let inside = |key: &str, value: &RawValue| {
        let key = key.replace('~', "~0").replace('/', "~1");
        let rest = pointers.iter().filter_map(|pointer| {
            let (step, rest) = pointer[1..].split_at(pointer[1..].find('/').unwrap_or(pointer.len() - 1));
            (step == "*" || step == key).then_some(rest)
        });
        mask(value.get(), &rest.collect::<Vec<_>>())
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
        _ => pointers
            .iter()
            .all(|it| it.starts_with('/'))
            .then(parts)
            .flatten()
            .unwrap_or(format!("\"{MASKED}\"")),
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
