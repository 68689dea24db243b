//! Finding the fields that a schema marks with `x-sensitive`.

use serde_json::{Map, Value};

/// A schema that is more intricate than this has all of its value masked.
const MAX_NODES: usize = 2000;
const MAX_BYTES: usize = 1 << 20;
const MAX_MARKS: usize = 64;
/// A place with a longer pointer, or with more subschemas above it, is masked with all that it holds.
const MAX_POINTER_BYTES: usize = 1024;
const MAX_DEPTH: usize = 128;

/// A walk over a JSON Schema. Where it cannot tell, it marks too much.
pub(crate) struct Marks<'a> {
    root: &'a Value,
    found: Vec<String>,
    /// The references that are being followed.
    following: Vec<&'a str>,
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// How many bytes of a keyword's value the walk reads, apart from its subschemas.
fn reading_cost(keyword: &str, value: &Value) -> usize {
    match value {
        Value::String(reference) if keyword.starts_with('$') => reference.len(),
        Value::Object(members) if keyword == "properties" => members.keys().map(String::len).sum(),
        _ => 0,
    }
}

impl<'a> Marks<'a> {
    /// Pointers to what `schema` marks, within a value that fits it.
    pub(crate) fn of(schema: &'a Value) -> Vec<String> {
        fn has_mark(value: &Value) -> bool {
            let inside = value
                .as_array()
                .into_iter()
                .flatten()
                .chain(value.as_object().into_iter().flat_map(|it| it.values()));
            value["x-sensitive"] == true || { inside }.any(has_mark)
        }
        let mut marks =
            Self { root: schema, found: Vec::new(), following: Vec::new(), nodes: 0, bytes: 0, depth: 0 };
        if has_mark(schema) {
            marks.visit(schema, "");
        }
        marks.found.sort();
        marks.found.dedup();
        if marks.nodes > MAX_NODES || marks.found.len() > MAX_MARKS {
            vec![String::new()]
        } else {
            marks.found
        }
    }

    fn visit(&mut self, schema: &'a Value, at: &str) {
        self.nodes += 1;
        let Some(keywords) = schema.as_object().filter(|_| self.nodes <= MAX_NODES) else { return };
        if at.len() > MAX_POINTER_BYTES {
            let parent = at.rsplit_once('/').map_or("", |(parent, _)| parent);
            return self.found.push(parent.into());
        }
        if schema["x-sensitive"] == true || self.depth >= MAX_DEPTH {
            return self.found.push(at.into());
        }
        self.depth += 1;
        self.visit_keywords(keywords, at);
        self.depth -= 1;
    }

    fn visit_keywords(&mut self, keywords: &'a Map<String, Value>, at: &str) {
        let any = format!("{at}/*");
        let key = |key: &str| format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
        // A reference can lead here many times, so each visit pays for all that it reads.
        for (keyword, value) in keywords {
            self.bytes += keyword.len() + reading_cost(keyword, value);
        }
        if self.bytes > MAX_BYTES {
            self.nodes = MAX_NODES + 1;
            return;
        }
        for (keyword, value) in keywords {
            match (&**keyword, value) {
                _ if self.nodes > MAX_NODES => return,
                ("properties", Value::Object(all)) => {
                    all.iter().for_each(|(name, it)| self.visit(it, &key(name)))
                }
                ("patternProperties", Value::Object(all)) => all.values().for_each(|it| self.visit(it, &any)),
                ("dependentSchemas" | "dependencies", Value::Object(all)) => {
                    all.values().for_each(|it| self.visit(it, at))
                }
                ("prefixItems" | "items", Value::Array(all)) => {
                    (0..).zip(all).for_each(|(no, it): (u32, _)| self.visit(it, &key(&no.to_string())))
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                    all.iter().for_each(|it| self.visit(it, at))
                }
                ("if" | "then" | "else", _) => self.visit(value, at),
                (
                    "items"
                    | "contains"
                    | "additionalItems"
                    | "additionalProperties"
                    | "unevaluatedItems"
                    | "unevaluatedProperties",
                    _,
                ) => {
                    self.visit(value, &any);
                }
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(to)) => {
                    let target = to.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
                    let Some(target) =
                        target.filter(|_| !self.following.contains(&&**to) && self.following.len() < 16)
                    else {
                        self.found.push(at.into());
                        continue;
                    };
                    self.following.push(to);
                    self.visit(target, at);
                    self.following.pop();
                }
                _ => {}
            }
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
