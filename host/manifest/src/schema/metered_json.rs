//! The validator's view of a value. It implements jsonschema's traits for reading JSON, and charges each read to the
//! [`meter`](super::meter).

use std::{borrow::Cow, collections::HashSet};

use jsonschema::{
    JsonType,
    json::{self, NodeIdentity, SerdeJson},
};
use jsonschema_value::LazyInstance;
use serde_json::{Map, Number, Value};

use super::{
    meter::{
        ErrorLocation, address, charge, charge_child, charge_error, charge_name_match, charge_reference,
        charge_text, charge_whole,
    },
    unique_item::UniqueItem,
};

/// Where a part lies within the value that is being checked.
#[derive(Clone, Copy, Default)]
struct Position {
    depth: u32,
    /// The approximate length of the part's JSON pointer.
    pointer_bytes: u32,
}

impl Position {
    fn child(self, name: &str) -> Self {
        let pointer_bytes = self.pointer_bytes.saturating_add(name.len() as u32 + 8);
        Self { depth: self.depth + 1, pointer_bytes }
    }
}

/// The representation of JSON that the validator is compiled for.
pub(super) struct MeteredJson;

/// A part of the checked value, with its position. `T` is a value, an array, an object, or an iterator over the
/// children of an array or an object.
#[derive(Clone, Copy)]
pub(super) struct Located<T> {
    content: T,
    position: Position,
}

impl<'a> Located<&'a Value> {
    pub(super) fn root(value: &'a Value) -> Self {
        Self { content: value, position: Position::default() }
    }

    fn read(&self) -> &'a Value {
        charge(1);
        self.content
    }
}

impl<T> Located<T> {
    fn with_content<U>(&self, content: U) -> Located<U> {
        Located { content, position: self.position }
    }

    fn child<'a>(&self, name: &str, value: &'a Value) -> Located<&'a Value> {
        charge_child();
        Located { content: value, position: self.position.child(name) }
    }
}

impl json::Json for MeteredJson {
    type Node<'a> = Located<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const SORTED_MEMBERS: bool = SerdeJson::SORTED_MEMBERS;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.into()
    }

    fn with_string_node<T>(buffer: &mut (), string: &str, check: impl FnOnce(Located<&Value>) -> T) -> T {
        SerdeJson::with_string_node(buffer, string, |name| check(Located::root(name)))
    }
}

impl<'a> json::Node<'a, MeteredJson> for Located<&'a Value> {
    type Object = Located<&'a Map<String, Value>>;
    type Array = Located<&'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.read().as_object().map(|members| self.with_content(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.read().as_array().map(|items| self.with_content(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.read().as_str()?;
        charge_text(text);
        Some(text.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.read().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.read().as_bool()
    }

    fn is_null(&self) -> bool {
        self.read().is_null()
    }

    fn json_type(&self) -> JsonType {
        json::Node::<SerdeJson>::json_type(&self.read())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        // Comparing values of different types or lengths takes no further work.
        match (self.read(), expected) {
            (Value::String(own), Value::String(other)) if own.len() == other.len() => charge_text(own),
            (Value::Array(own), Value::Array(other)) if own.len() == other.len() => charge_whole(expected),
            (Value::Object(own), Value::Object(other)) if own.len() == other.len() => charge_whole(expected),
            _ => {}
        }
        json::cmp::equal(self.content, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        charge_whole(self.content);
        Cow::Borrowed(self.content)
    }

    /// The validator calls this once for each error that it makes.
    fn lazy_value(&self) -> LazyInstance<'a> {
        let quoted_bytes = match self.content {
            Value::String(text) => text.len(),
            // An error may list the names of the members that the schema did not expect.
            Value::Object(members) => members.keys().map(|name| size_of::<String>() + name.len()).sum(),
            _ => 0,
        };
        let location = ErrorLocation { address: address(self.content), depth: self.position.depth };
        charge_error(location, self.position.pointer_bytes as usize + quoted_bytes);
        match self.content {
            // An error would copy the whole array or object, so it gets `null` instead. `Mismatch` finds the real
            // value by the error's path.
            Value::Array(_) | Value::Object(_) => LazyInstance::Ready(Cow::Owned(Value::Null)),
            scalar => scalar.into(),
        }
    }

    /// The validator calls this when it follows a reference that could be recursive.
    fn identity(&self) -> Option<NodeIdentity> {
        charge_reference();
        Some(NodeIdentity::new(address(self.content)))
    }
}

impl<'a> json::Object<'a, MeteredJson> for Located<&'a Map<String, Value>> {
    type Node = Located<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = Located<serde_json::map::Iter<'a>>;

    fn len(&self) -> usize {
        self.content.len()
    }

    fn get(&self, name: &String) -> Option<Located<&'a Value>> {
        charge_text(name);
        self.content.get(name).map(|member| self.child(name, member))
    }

    fn members(&self) -> Self::MembersIter {
        self.with_content(self.content.iter())
    }
}

impl<'a> Iterator for Located<serde_json::map::Iter<'a>> {
    type Item = (&'a str, Located<&'a Value>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, member) = self.content.next()?;
        charge_text(name);
        charge_name_match(name);
        Some((name, self.child(name, member)))
    }
}

impl<'a> json::Array<'a, MeteredJson> for Located<&'a [Value]> {
    type Node = Located<&'a Value>;
    type ElementsIter = Located<std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.content.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.with_content(self.content.iter())
    }

    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.content.iter().all(|item| {
            charge_whole(item);
            seen.insert(UniqueItem(item))
        })
    }
}

impl<'a> Iterator for Located<std::slice::Iter<'a, Value>> {
    type Item = Located<&'a Value>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.content.next()?;
        Some(self.child("", item))
    }
}
