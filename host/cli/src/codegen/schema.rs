//! Reads JSON Schemas into types.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    names::{Scope, pascal_case},
    types::{Definition, Definitions, Field, Literal, Object, Type},
};

/// A schema that is nested deeper than this, counting references, is read as `Any`.
const MAX_DEPTH: usize = 100;
/// The largest integer that a JavaScript `number` holds exactly.
const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;
/// A schema without `type` is taken to have the type that one of these keywords applies to.
const IMPLIED_TYPES: [(&str, &str); 5] = [
    ("properties", "object"),
    ("required", "object"),
    ("additionalProperties", "object"),
    ("items", "array"),
    ("prefixItems", "array"),
];

/// Collects the named types of a project's schemas.
pub(super) struct SchemaReader {
    scope: Scope,
    definitions: Definitions,
    /// The name of each type that a `$ref` has led to, by its [`identity`]. Schemas repeat the definitions
    /// that they share, and this gives those one name.
    shared: BTreeMap<String, String>,
}

/// The schema that is being read.
struct Document<'a> {
    root: &'a Value,
    /// The name of the root's type.
    name: &'a str,
}

impl SchemaReader {
    pub(super) fn new(reserved: &[&str]) -> Self {
        let scope = Scope::new(reserved.iter().copied());
        Self { scope, definitions: Definitions::default(), shared: BTreeMap::new() }
    }

    /// Defines the type of `schema` under a name that is made from `title`, and returns that name.
    pub(super) fn define(&mut self, title: &str, schema: &Value) -> String {
        let name = self.scope.claim(&pascal_case(title));
        self.read_definition(&name, schema, &Document { root: schema, name: &name }, 0);
        name
    }

    /// Returns the types, and the scope that holds their names.
    pub(super) fn finish(self) -> (Definitions, Scope) {
        (self.definitions, self.scope)
    }

    fn read_definition(&mut self, name: &str, schema: &Value, document: &Document, depth: usize) {
        let mut value = self.read(schema, document, depth);
        if self.definitions.leads_to(&value, name) {
            value = Type::Any;
        }
        self.definitions.0.insert(name.into(), Definition { value, description: description(schema) });
    }

    /// A value must satisfy every keyword of its schema, so the type is the intersection of theirs.
    fn read(&mut self, schema: &Value, document: &Document, depth: usize) -> Type {
        if *schema == Value::Bool(false) {
            return Type::NEVER;
        }
        if depth > MAX_DEPTH {
            return Type::Any;
        }
        let depth = depth + 1;
        let mut parts = vec![self.read_type_keyword(schema, document, depth)];
        if let Some(reference) = schema["$ref"].as_str() {
            parts.push(self.read_reference(reference, document, depth));
        }
        if let Some(value) = schema.get("const") {
            parts.push(type_of_value(value));
        }
        if let Some(values) = schema["enum"].as_array() {
            parts.push(Type::union(values.iter().map(type_of_value)));
        }
        for keyword in ["anyOf", "oneOf"] {
            if let Some(members) = schema[keyword].as_array() {
                parts.push(Type::union(self.read_each(members, document, depth)));
            }
        }
        if let Some(members) = schema["allOf"].as_array() {
            parts.extend(self.read_each(members, document, depth));
        }
        parts.iter().fold(Type::Any, |all, part| self.definitions.intersect(&all, part))
    }

    fn read_each(&mut self, schemas: &[Value], document: &Document, depth: usize) -> Vec<Type> {
        schemas.iter().map(|schema| self.read(schema, document, depth)).collect()
    }

    fn read_reference(&mut self, reference: &str, document: &Document, depth: usize) -> Type {
        if reference == "#" {
            return Type::Named(document.name.into());
        }
        let Some(target) = resolve(document.root, reference) else { return Type::Any };
        let identity = identity(document.root, reference);
        if let Some(name) = self.shared.get(&identity) {
            return Type::Named(name.clone());
        }
        let key = reference.rsplit('/').next().unwrap_or_default();
        let name = self.scope.claim(&pascal_case(&percent_decode(key)));
        self.shared.insert(identity, name.clone());
        self.read_definition(&name, target, document, depth);
        Type::Named(name)
    }

    fn read_type_keyword(&mut self, schema: &Value, document: &Document, depth: usize) -> Type {
        let names: Vec<&str> = match &schema["type"] {
            Value::String(name) => vec![name],
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            _ => match IMPLIED_TYPES.iter().find(|(keyword, _)| schema.get(keyword).is_some()) {
                Some((_, name)) => vec![name],
                None => return Type::Any,
            },
        };
        Type::union(names.into_iter().map(|name| match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "integer" if allows_large_integers(schema) => Type::LargeInteger,
            "integer" => Type::Integer,
            "number" => Type::Number,
            "string" => Type::String,
            "array" => self.read_array(schema, document, depth),
            "object" => self.read_object(schema, document, depth),
            _ => Type::Any,
        }))
    }

    fn read_array(&mut self, schema: &Value, document: &Document, depth: usize) -> Type {
        // Draft 7 writes a tuple's items in `items`, and later drafts write them in `prefixItems`.
        let (leading, rest) = match (&schema["prefixItems"], &schema["items"]) {
            (Value::Array(leading), rest) => (leading, rest),
            (_, Value::Array(leading)) => (leading, &schema["additionalItems"]),
            (_, items) => return Type::Array(self.read(items, document, depth).into()),
        };
        let mut items = self.read_each(leading, document, depth);
        // zod leaves the bounds out of a tuple's schema.
        let has_all = schema["minItems"].as_u64().is_none_or(|least| least >= items.len() as u64);
        let has_no_more =
            matches!(rest, Value::Null | Value::Bool(false)) || schema["maxItems"] == items.len();
        if has_all && has_no_more {
            return Type::Tuple(items);
        }
        if !has_no_more {
            items.push(self.read(rest, document, depth));
        }
        Type::Array(Type::union(items).into())
    }

    fn read_object(&mut self, schema: &Value, document: &Document, depth: usize) -> Type {
        let mut fields = BTreeMap::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let value = self.read(property, document, depth);
            fields.insert(
                name.clone(),
                Field { value, is_required: false, description: description(property) },
            );
        }
        let patterns = schema["patternProperties"].as_object().into_iter().flatten();
        let others = patterns.map(|(_, other)| other).chain(schema.get("additionalProperties"));
        let others = Vec::from_iter(others.map(|other| self.read(other, document, depth)));
        let other = if others.is_empty() { None } else { Some(Type::union(others)) };

        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let value = other.clone().unwrap_or(Type::Any);
            let undescribed = Field { value, is_required: true, description: None };
            fields.entry(name.into()).or_insert(undescribed).is_required = true;
        }
        if fields.is_empty() {
            return Type::Map(other.unwrap_or(Type::Any).into());
        }
        Type::Object(Object { fields, is_open: other.is_some_and(|other| other != Type::NEVER) })
    }
}

fn description(schema: &Value) -> Option<String> {
    schema["description"].as_str().map(String::from)
}

fn allows_large_integers(schema: &Value) -> bool {
    let is_large = |bound: &str| schema[bound].as_f64().map(|bound| bound.abs() > MAX_SAFE_INTEGER as f64);
    match (is_large("minimum"), is_large("maximum")) {
        (Some(true), _) | (_, Some(true)) => true,
        (Some(false), Some(false)) => false,
        _ => matches!(schema["format"].as_str(), Some("int64" | "uint64" | "int128" | "uint128")),
    }
}

/// Returns the narrowest type that both languages have for the constant `value`.
fn type_of_value(value: &Value) -> Type {
    match value {
        Value::Null => Type::Null,
        Value::Bool(value) => Type::Literal(Literal::Boolean(*value)),
        Value::String(text) => Type::Literal(Literal::String(text.clone())),
        Value::Number(number) => match number.as_i64() {
            Some(integer) if (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).contains(&integer) => {
                Type::Literal(Literal::Integer(integer))
            }
            _ if number.is_f64() => Type::Number,
            _ => Type::LargeInteger,
        },
        Value::Array(_) => Type::Array(Type::Any.into()),
        Value::Object(_) => Type::Map(Type::Any.into()),
    }
}

/// Returns the schema that `reference` points to. A reference to another document has no target.
fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode(reference.strip_prefix('#')?))
}

fn percent_decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend([b'%'].into_iter().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Returns a text that two references share only if they, and all that they refer to, are the same schemas.
fn identity(root: &Value, reference: &str) -> String {
    let mut reached = BTreeMap::new();
    let mut unvisited = Vec::from_iter(resolve(root, reference));
    let start = unvisited.clone();
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Array(items) => unvisited.extend(items),
            Value::Object(keywords) => unvisited.extend(keywords.values()),
            _ => {}
        }
        if let Some(reference) = value["$ref"].as_str()
            && let Some(target) = resolve(root, reference)
            && reached.insert(reference, target).is_none()
        {
            unvisited.push(target);
        }
    }
    serde_json::json!([reference, start, reached]).to_string()
}
