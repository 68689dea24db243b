//! Replaces the sensitive fields of a JSON value with `[masked]`.
//!
//! A masked log can be folded like any other log, so every view that is built from it is masked too.
//! [`syntax::pointer`](crate::syntax::pointer) defines the pointers that select the fields.

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::{
    event::{DamagedEvent, Record},
    syntax::pointer::{self, MASKED},
    values::{Digest, Json},
};

impl Record {
    /// Masks the fields that the record's metadata marks as sensitive. The payload must be plain JSON.
    pub fn mask(&mut self) -> Result<(), DamagedEvent> {
        // This check avoids parsing the metadata of most records.
        if !self.metadata.contains("\"sensitive\"") {
            return Ok(());
        }
        let mut meta = self.meta()?;
        self.payload = mask(&self.payload, &as_strs(&meta.sensitive));
        // A short value could be guessed from the request hash.
        if !meta.sensitive.is_empty() && meta.hash.is_some() {
            meta.hash = Some(Digest(0));
        }
        self.metadata = Json::of(&meta).text().into();
        Ok(())
    }
}

impl Json {
    /// Returns this value with the fields that `pointers` select masked.
    pub fn masked(&self, pointers: &[String]) -> Self {
        Self::parse(&mask(self.raw().get(), &as_strs(pointers))).expect("masking JSON gives JSON")
    }

    /// Returns the strings and numbers that masking `pointers` would hide, so that they can be found in other
    /// text.
    pub fn masked_texts(&self, pointers: &[String]) -> Vec<String> {
        let mut found = Vec::new();
        if !pointers.is_empty() {
            mask_and_report(self.raw().get(), &as_strs(pointers), &mut |text| {
                collect_texts(text, &mut found)
            });
        }
        found
    }
}

fn as_strs(strings: &[String]) -> Vec<&str> {
    strings.iter().map(String::as_str).collect()
}

/// Returns the JSON `text` with every value that `pointers` select masked.
fn mask(text: &str, pointers: &[&str]) -> String {
    mask_and_report(text, pointers, &mut |_| {})
}

/// Like [`mask`], but also calls `on_masked` with each value that it masks.
fn mask_and_report(text: &str, pointers: &[&str], on_masked: &mut dyn FnMut(&str)) -> String {
    if pointers.is_empty() {
        return text.into();
    }
    // The whole value is masked if a pointer ends here, or if the value cannot be parsed.
    let all_point_inside = pointers.iter().all(|pointer| pointer.starts_with('/'));
    if all_point_inside && let Some(masked) = mask_members(text, pointers, on_masked) {
        return masked;
    }
    on_masked(text);
    format!("\"{MASKED}\"")
}

/// Follows `pointers` into the members of an object or an array. Returns `None` if `text` cannot be parsed.
fn mask_members(text: &str, pointers: &[&str], on_masked: &mut dyn FnMut(&str)) -> Option<String> {
    let mut mask_member = |key: &str, member: &RawValue| {
        let inner: Vec<_> = pointers.iter().filter_map(|outer| pointer::descend(outer, key)).collect();
        mask_and_report(member.get(), &inner, on_masked)
    };
    // Deserialising as `Json` unwraps a value that is stored as `{"$loom.text": …}`.
    let value = serde_json::from_str::<Json>(text).ok()?.raw();
    let mut members = Vec::new();
    match value.get().as_bytes()[0] {
        b'{' => {
            let Fields(fields) = serde_json::from_str(value.get()).ok()?;
            for (key, field) in fields {
                members.push(format!("{}:{}", Json::of(&key).text(), mask_member(&key, field)));
            }
            Some(format!("{{{}}}", members.join(",")))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            for (index, item) in items.into_iter().enumerate() {
                members.push(mask_member(&index.to_string(), item));
            }
            Some(format!("[{}]", members.join(",")))
        }
        _ => Some(text.into()),
    }
}

/// Adds the strings and numbers in the JSON `text` to `found`. The keys of objects are left out.
fn collect_texts(text: &str, found: &mut Vec<String>) {
    let Ok(value) = serde_json::from_str::<Json>(text) else { return };
    let raw = value.raw();
    if let Ok(Fields(fields)) = serde_json::from_str(raw.get()) {
        for (_, field) in fields {
            collect_texts(field.get(), found);
        }
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
        for item in items {
            collect_texts(item.get(), found);
        }
    } else if let Ok(number) = raw.get().parse::<f64>() {
        // A guest may print the number's original text, or the number that it parsed from that text.
        found.extend([raw.get().into(), number.to_string()]);
    } else {
        found.extend(value.strings().map(String::from));
    }
}

/// An object's fields in their original order. A repeated key appears each time, so that no copy of a
/// sensitive field is missed.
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
