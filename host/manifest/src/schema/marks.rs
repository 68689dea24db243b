//! Finding the fields that a schema marks with `x-sensitive`.
//!
//! The result is a list of JSON pointers, in which the segment `*` stands for every item or member. When the walk
//! cannot tell exactly what is marked, it marks an enclosing value, so that too much is masked and never too little.

use loom_journal::syntax::pointer::escape_key;
use serde_json::{Map, Value};

/// If the walk visits more subschemas than this, the whole value is marked.
const MAX_VISITS: usize = 2000;
/// If the walk reads more bytes than this, the whole value is marked.
const MAX_BYTES_READ: usize = 1 << 20;
/// If the walk finds more marks than this, the whole value is marked.
const MAX_MARKS: usize = 64;
/// If a field's pointer is longer than this, the field's parent is marked.
const MAX_POINTER_BYTES: usize = 1024;
/// A field that lies under this many subschemas is marked, with all that it holds.
const MAX_DEPTH: usize = 128;
/// A reference that lies under this many other references is not followed, and its field is marked.
const MAX_NESTED_REFERENCES: usize = 16;

/// A walk over a JSON Schema that collects its marks.
pub(super) struct Marks<'a> {
    root: &'a Value,
    pointers: Vec<String>,
    /// The references that the walk followed to reach the current subschema.
    open_references: Vec<&'a str>,
    visits: usize,
    bytes_read: usize,
    depth: usize,
}

/// True if anything in `value` has `"x-sensitive": true`.
fn contains_mark(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(contains_mark),
        Value::Object(members) => value["x-sensitive"] == true || members.values().any(contains_mark),
        _ => false,
    }
}

/// How many bytes of a keyword's value the walk reads, not counting its subschemas.
fn reading_cost(keyword: &str, value: &Value) -> usize {
    match value {
        Value::String(reference) if keyword.starts_with('$') => reference.len(),
        Value::Object(members) if keyword == "properties" => members.keys().map(String::len).sum(),
        _ => 0,
    }
}

impl<'a> Marks<'a> {
    /// Pointers to the fields that `schema` marks, within a value that fits the schema.
    pub(super) fn of(schema: &'a Value) -> Vec<String> {
        if !contains_mark(schema) {
            return Vec::new();
        }
        let mut walk = Self {
            root: schema,
            pointers: Vec::new(),
            open_references: Vec::new(),
            visits: 0,
            bytes_read: 0,
            depth: 0,
        };
        walk.visit(schema, "");
        walk.pointers.sort();
        walk.pointers.dedup();
        if walk.has_given_up() || walk.pointers.len() > MAX_MARKS {
            // The empty pointer refers to the whole value.
            return vec![String::new()];
        }
        walk.pointers
    }

    fn has_given_up(&self) -> bool {
        self.visits > MAX_VISITS || self.bytes_read > MAX_BYTES_READ
    }

    /// Visits a subschema that applies to the field at `pointer`.
    fn visit(&mut self, schema: &'a Value, pointer: &str) {
        self.visits += 1;
        if self.has_given_up() {
            return;
        }
        let Some(keywords) = schema.as_object() else { return };
        if pointer.len() > MAX_POINTER_BYTES {
            let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
            self.pointers.push(parent.into());
        } else if schema["x-sensitive"] == true || self.depth >= MAX_DEPTH {
            self.pointers.push(pointer.into());
        } else {
            self.depth += 1;
            self.visit_keywords(keywords, pointer);
            self.depth -= 1;
        }
    }

    fn visit_all(&mut self, schemas: impl IntoIterator<Item = &'a Value>, pointer: &str) {
        for schema in schemas {
            self.visit(schema, pointer);
        }
    }

    fn visit_keywords(&mut self, keywords: &'a Map<String, Value>, pointer: &str) {
        // References can lead to one subschema many times, so every visit counts all the bytes that it reads.
        for (keyword, value) in keywords {
            self.bytes_read += keyword.len() + reading_cost(keyword, value);
        }
        let any_child = format!("{pointer}/*");
        for (keyword, value) in keywords {
            if self.has_given_up() {
                return;
            }
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    for (name, schema) in properties {
                        self.visit(schema, &format!("{pointer}/{}", escape_key(name)));
                    }
                }
                ("prefixItems" | "items", Value::Array(schemas)) => {
                    for (index, schema) in schemas.iter().enumerate() {
                        self.visit(schema, &format!("{pointer}/{index}"));
                    }
                }
                ("patternProperties", Value::Object(schemas)) => self.visit_all(schemas.values(), &any_child),
                ("items" | "contains" | "additionalItems" | "unevaluatedItems", _) => {
                    self.visit(value, &any_child)
                }
                ("additionalProperties" | "unevaluatedProperties", _) => self.visit(value, &any_child),
                ("dependentSchemas" | "dependencies", Value::Object(schemas)) => {
                    self.visit_all(schemas.values(), pointer)
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => self.visit_all(schemas, pointer),
                ("if" | "then" | "else", _) => self.visit(value, pointer),
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    self.visit_reference(reference, pointer)
                }
                _ => {}
            }
        }
    }

    /// Follows a reference that is a JSON pointer into the schema. If the reference has another form, is recursive
    /// or is nested too deep, the field at `pointer` is marked instead.
    fn visit_reference(&mut self, reference: &'a str, pointer: &str) {
        let target = reference.strip_prefix('#').and_then(|fragment| self.root.pointer(fragment));
        let is_recursive = self.open_references.contains(&reference);
        match target {
            Some(target) if !is_recursive && self.open_references.len() < MAX_NESTED_REFERENCES => {
                self.open_references.push(reference);
                self.visit(target, pointer);
                self.open_references.pop();
            }
            _ => self.pointers.push(pointer.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marks_are_found_through_references_branches_and_recursion() {
        let mark = json!({"x-sensitive": true});
        for (schema, expected) in [
            (
                json!({"properties": {"a/b": mark, "c": {"items": {"anyOf": [{}, mark]}}}}),
                &["/a~1b", "/c/*"][..],
            ),
            (
                json!({"$defs": {"n": {"properties": {"s": mark, "next": {"$ref": "#/$defs/n"}}}}, "$ref": "#/$defs/n"}),
                &["/next", "/s"],
            ),
            (
                json!({"prefixItems": [{}, {"$ref": "#card"}], "$defs": {"c": {"$anchor": "card", "x-sensitive": true}}}),
                &["/1"],
            ),
            (json!({"properties": {"x-sensitive": {}, "next": {"$ref": "#"}}}), &[]),
        ] {
            assert_eq!(Marks::of(&schema), expected);
        }
    }

    #[test]
    fn case_long_names_and_deep_schemas_give_short_marks_that_cover_more() {
        let mark = json!({"x-sensitive": true});
        let long = json!({"properties": {"a": {"properties": {"k".repeat(5000): mark}}}});
        assert_eq!(Marks::of(&long), ["/a"]);
        let deep = (0..200).fold(json!({"items": mark}), |inner, _| json!({"if": inner}));
        assert_eq!(Marks::of(&deep), [""]);
    }
}
