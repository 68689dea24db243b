//! JSON text that the host stores and passes on without changing it.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

/// Valid JSON, kept byte for byte. Digits, key order, escapes and white space are all preserved.
#[derive(Clone, Debug)]
pub struct Json {
    value: Arc<RawValue>,
    /// The exact text. It is set only if the text must be serialised as [`Quoted`].
    quoted: Option<Arc<str>>,
}

/// The serialised form of a text that cannot be embedded in a JSON document as it is.
///
/// There are two such cases. White space around a value is lost inside a document. And a value that starts
/// with [`QUOTED_PREFIX`] would be mistaken for this wrapper.
#[derive(Serialize, Deserialize)]
struct Quoted {
    #[serde(rename = "$loom.text")]
    text: Arc<str>,
}

const QUOTED_PREFIX: &str = r#"{"$loom.text":"#;

impl Json {
    /// Checks that `text` is JSON.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let value: Box<RawValue> = serde_json::from_str(text)?;
        let has_outer_space = value.get().len() != text.len();
        let quoted = (has_outer_space || text.starts_with(QUOTED_PREFIX)).then(|| text.into());
        Ok(Self { value: value.into(), quoted })
    }

    /// Serialises one of the host's own values.
    pub fn of(value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).expect("the host's types serialise");
        Self::parse(&text).expect("serde_json writes JSON")
    }

    /// Returns the JSON value `null`.
    pub fn null() -> Self {
        Self::of(&())
    }

    /// Returns the exact text.
    pub fn text(&self) -> &str {
        self.quoted.as_deref().unwrap_or(self.value.get())
    }

    /// Returns the value without the white space around it, for embedding in a reply.
    pub fn raw(&self) -> Arc<RawValue> {
        self.value.clone()
    }

    /// Returns how deeply the arrays and objects nest, if that depth exceeds `limit`.
    pub fn depth_over(&self, limit: usize) -> Option<usize> {
        // Counting all opening brackets is much faster than finding out which ones are inside strings.
        // With at most `limit` of them, the value cannot be too deep.
        self.text().matches('[').chain(self.text().matches('{')).nth(limit)?;
        let mut depth = 0;
        let mut deepest = 0;
        for (byte, _) in self.scan().filter(|(_, in_string)| !in_string) {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            deepest = deepest.max(depth);
        }
        (deepest > limit).then_some(deepest)
    }

    /// Returns the text on one line, without white space between tokens.
    pub fn minified(&self) -> String {
        let kept = self.scan().filter(|(byte, in_string)| *in_string || !byte.is_ascii_whitespace());
        String::from_utf8(kept.map(|(byte, _)| byte).collect()).expect("only ASCII was removed")
    }

    /// Returns every key and string value, decoded. An unpaired surrogate becomes replacement characters.
    pub fn strings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let mut bytes = self.scan().map(|(_, in_string)| in_string).enumerate();
        std::iter::from_fn(move || {
            let (opening_quote, _) = bytes.find(|(_, in_string)| *in_string)?;
            let (closing_quote, _) = bytes.find(|(_, in_string)| !in_string)?;
            let literal = &self.value.get()[opening_quote..=closing_quote];
            if literal.contains('\\') {
                let decoded = serde_json::Deserializer::from_str(literal).deserialize_bytes(LossyString);
                decoded.ok().map(Cow::Owned)
            } else {
                Some(Cow::Borrowed(&literal[1..literal.len() - 1]))
            }
        })
    }

    /// Returns each byte, and whether it is inside a string. An opening quote is inside, and a closing quote
    /// is outside.
    fn scan(&self) -> impl Iterator<Item = (u8, bool)> {
        let mut in_string = false;
        let mut is_escaped = false;
        self.value.get().bytes().map(move |byte| {
            in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            (byte, in_string)
        })
    }
}

/// Decodes a JSON string that may not be valid Unicode.
struct LossyString;

impl de::Visitor<'_> for LossyString {
    type Value = String;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into())
    }
}

/// Shortens `text` for display.
pub fn excerpt(text: &str) -> String {
    const MAX_BYTES: usize = 120;
    if text.len() <= MAX_BYTES {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(MAX_BYTES)])
    }
}

impl From<Arc<RawValue>> for Json {
    fn from(value: Arc<RawValue>) -> Self {
        let quoted = value.get().starts_with(QUOTED_PREFIX).then(|| value.get().into());
        Self { value, quoted }
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.quoted {
            Some(text) => Quoted { text: text.clone() }.serialize(serializer),
            None => self.value.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Box::<RawValue>::deserialize(deserializer)?;
        if !value.get().starts_with(QUOTED_PREFIX) {
            return Ok(Self { value: value.into(), quoted: None });
        }
        let Quoted { text } = serde_json::from_str(value.get()).map_err(de::Error::custom)?;
        Self::parse(&text).map_err(de::Error::custom)
    }
}

/// Deserialises an optional field for which `null` is a value. Only a missing field becomes `None`.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn stored(text: &str) -> String {
        let document = serde_json::to_string(&[Json::parse(text).unwrap()]).unwrap();
        serde_json::from_str::<[Json; 1]>(&document).unwrap()[0].text().into()
    }

    #[test]
    fn awkward_text_survives_a_document() {
        for text in [
            "18446744073709551615",
            "1.10e400",
            r#"{"b":1,"a":2,"b":3}"#,
            r#"{"\u0000":"\ud83d \\u0041"}"#,
            " [1,\r\n 2]\n",
            r#"{"$loom.text":"1"}"#,
            r#"{"$loom.text":7,"more":[]}"#,
        ] {
            assert_eq!(stored(text), text);
        }
    }

    #[test]
    fn an_excerpt_never_splits_a_character() {
        let cut = excerpt(&format!("x{}", "😀".repeat(40)));
        assert_eq!(cut, format!("x{}…", "😀".repeat(29)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn strings_hide_their_brackets_and_spaces(text in r#"[\[\]{}\\" \né]{0,12}"#, depth in 0..9usize) {
            let value = (0..depth).fold(serde_json::json!(text), |inner, _| serde_json::json!([text, inner]));
            let json = Json::parse(&format!("{value:#}\n")).unwrap();
            for limit in 0..9 {
                prop_assert_eq!(json.depth_over(limit), (depth > limit).then_some(depth));
            }
            prop_assert!(json.strings().eq(vec![&*text; depth + 1]));
            prop_assert_eq!(json.minified(), value.to_string());
            prop_assert_eq!(stored(json.text()), json.text());
        }
    }
}
