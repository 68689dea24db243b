//! Rejects a JSON key that differs from a field's name only in case or separators, such as `dryRun` for
//! `dry_run`.
//!
//! serde would ignore that key and leave the field at its default. A struct passes its field names and
//! aliases to the deserializer, so this module wraps the deserializer and compares each key with them.

use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

type Names = &'static [&'static str];

/// Wraps a deserializer, and then each visitor, seed and accessor that passes through it. The check
/// therefore applies at every level of nesting.
pub(crate) struct KeyChecker<T> {
    inner: T,
    /// The field names of the struct whose keys `inner` is reading. It is empty for any other value.
    fields: Names,
}

impl<T> KeyChecker<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self { inner, fields: &[] }
    }

    fn check<E: Error>(&self, key: &str) -> Result<(), E> {
        if self.fields.contains(&key) {
            return Ok(());
        }
        match self.fields.iter().find(|field| normalize(field).eq(normalize(key))) {
            Some(field) => Err(E::custom(format_args!(
                "the key `{key}` is the field `{field}` in another spelling; write `{field}`"
            ))),
            None => Ok(()),
        }
    }
}

/// Lowercases `name` and removes its separators, so that all spellings of a name compare equal.
fn normalize(name: &str) -> impl Iterator<Item = char> {
    name.char_indices()
        .filter(|&(position, character)| !is_separator(position, character))
        .flat_map(|(_, character)| character.to_lowercase())
}

fn is_separator(position: usize, character: char) -> bool {
    match character {
        '-' | '.' | ' ' => true,
        // A leading underscore is part of the name, because a document may have both `id` and `_id`.
        '_' => position > 0,
        _ => false,
    }
}

macro_rules! forward_deserialize {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {
        $(fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($argument,)* KeyChecker { inner: visitor, fields: self.fields })
        })*
    };
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for KeyChecker<D> {
    type Error = D::Error;

    forward_deserialize! {
        deserialize_any() deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize) deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: Names)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, fields, KeyChecker { inner: visitor, fields })
    }
}

macro_rules! forward_visit {
    ($($method:ident($($value:ident: $type:ty)?))*) => {
        $(fn $method<E: Error>(self, $($value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        })*
    };
}

impl<'de, V: Visitor<'de>> Visitor<'de> for KeyChecker<V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    forward_visit! {
        visit_bool(value: bool) visit_char(value: char) visit_f32(value: f32) visit_f64(value: f64)
        visit_i8(value: i8) visit_i16(value: i16) visit_i32(value: i32) visit_i64(value: i64)
        visit_u8(value: u8) visit_u16(value: u16) visit_u32(value: u32) visit_u64(value: u64)
        visit_i128(value: i128) visit_u128(value: u128) visit_string(value: String)
        visit_bytes(value: &[u8]) visit_borrowed_bytes(value: &'de [u8]) visit_byte_buf(value: Vec<u8>)
        visit_none() visit_unit()
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<V::Value, E> {
        self.check(text)?;
        self.inner.visit_str(text)
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<V::Value, E> {
        self.check(text)?;
        self.inner.visit_borrowed_str(text)
    }

    fn visit_some<D: Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(KeyChecker::new(content))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(KeyChecker::new(content))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(KeyChecker::new(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(KeyChecker { inner: entries, fields: self.fields })
    }

    fn visit_enum<A: EnumAccess<'de>>(self, content: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(KeyChecker::new(content))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for KeyChecker<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(KeyChecker { inner: deserializer, fields: self.fields })
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for KeyChecker<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(KeyChecker::new(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for KeyChecker<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(KeyChecker { inner: seed, fields: self.fields })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(KeyChecker::new(seed))
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for KeyChecker<A> {
    type Error = A::Error;
    type Variant = KeyChecker<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, content) = self.inner.variant_seed(seed)?;
        Ok((name, KeyChecker::new(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for KeyChecker<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(KeyChecker::new(seed))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(length, KeyChecker::new(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, KeyChecker { inner: visitor, fields })
    }
}
