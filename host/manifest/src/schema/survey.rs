//! Looks over a schema before it is compiled, as the compiler cannot be stopped once it has begun.
//!
//! The survey estimates the memory that compiling takes, which also bounds its time, and refuses a
//! schema that would take too much. It also sets the [`Prices`] of checking a value.

use std::collections::{BTreeSet, HashMap, HashSet};

use jsonschema::{Draft, Registry, uri};
use referencing::Resolver;
use serde_json::{Map, Value};

use super::{
    meter::{Prices, address},
    patterns::Shape,
};

const MAX_BYTES: u64 = 16 << 20;
/// What each value of a schema counts for, beyond its text.
const VALUE_BYTES: u64 = 64;
/// How many subschemas and references may lie on one path.
const MAX_PATH: usize = 4096;
/// The same, for those that `unevaluatedProperties` or `unevaluatedItems` must look through.
const MAX_IN_PLACE_PATH: usize = 256;
/// A branch such as `false` reads nothing, so the meter cannot see it. This many cost one unit of work.
const BRANCHES_PER_UNIT: u64 = 64;
/// Following a reference may add an entry to the validator's table of results. It also looks for a cycle
/// among the references that led there, so it costs one more unit for each so many in the schema.
const REFERENCE_UNITS: u64 = 8;
const REFERENCES_PER_UNIT: u64 = 256;

const TOO_LARGE: &str = "it is too large or too intricate to compile; \
    give it fewer subschemas, shorter chains of references, or smaller repetitions in its patterns";

/// The prices of checking a value against `schema`, or why it must not be compiled.
pub(super) fn survey(schema: &Value) -> Result<Prices, String> {
    let mut survey = Survey::default();
    let bytes = survey.measure(schema, 0, 0)?;
    if survey.has_inner_ids || survey.has_unevaluated {
        survey.expand(schema)?;
    }
    let child = 1 + survey.branches / BRANCHES_PER_UNIT;
    let reference = REFERENCE_UNITS + survey.references / REFERENCES_PER_UNIT;
    Ok(Prices { child, reference, error_bytes: bytes as usize, ..survey.prices })
}

#[derive(Default)]
struct Survey<'a> {
    total_bytes: u64,
    /// The size of each object, with all that it holds, by its address.
    sizes: HashMap<usize, u64>,
    patterns: HashSet<&'a str>,
    name_patterns: HashSet<&'a str>,
    prices: Prices,
    branches: u64,
    references: u64,
    has_inner_ids: bool,
    has_unevaluated: bool,
}

impl<'a> Survey<'a> {
    fn add(&mut self, bytes: u64) -> Result<(), String> {
        self.total_bytes = self.total_bytes.saturating_add(bytes);
        if self.total_bytes > MAX_BYTES { Err(TOO_LARGE.into()) } else { Ok(()) }
    }

    /// Returns the size of `value`. A reference can make a subschema of any object, so all are treated as such.
    fn measure(&mut self, value: &'a Value, mut pointer_bytes: u64, depth: u64) -> Result<u64, String> {
        // The compiler keeps each subschema's location, and may copy a value once for each level above it.
        let text_bytes = value.as_str().map_or(0, str::len) as u64;
        let mut bytes = VALUE_BYTES + pointer_bytes + text_bytes * (1 + depth / 8);
        self.add(bytes)?;
        match value {
            Value::Array(items) => {
                for item in items {
                    bytes += self.measure(item, pointer_bytes + 4, depth + 1)?;
                }
            }
            Value::Object(keywords) => {
                if let Some(id) = ["$id", "id"].iter().find_map(|keyword| keywords.get(*keyword)?.as_str()) {
                    self.has_inner_ids |= depth > 0;
                    pointer_bytes += id.len() as u64;
                }
                self.has_unevaluated |= has_unevaluated(keywords);
                self.branches += branches(keywords).count() as u64;
                self.references +=
                    u64::from(keywords.contains_key("$ref") || keywords.contains_key("$dynamicRef"));
                self.measure_patterns(keywords)?;
                for (name, member) in keywords {
                    bytes += self.measure(member, pointer_bytes + 1 + name.len() as u64, depth + 1)?;
                }
                self.sizes.insert(address(value), bytes);
            }
            _ => {}
        }
        Ok(bytes)
    }

    fn measure_patterns(&mut self, keywords: &'a Map<String, Value>) -> Result<(), String> {
        if let Some(Value::String(pattern)) = keywords.get("pattern")
            && self.patterns.insert(pattern)
        {
            self.measure_pattern(pattern)?;
        }
        for (pattern, _) in members(keywords, "patternProperties") {
            if self.name_patterns.insert(pattern) {
                let shape = self.measure_pattern(pattern)?;
                let shape = shape.ok_or_else(|| format!("{pattern:?} is not a usable regular expression"))?;
                self.prices.name = self.prices.name.plus(shape.name_cost());
            }
        }
        Ok(())
    }

    fn measure_pattern(&mut self, pattern: &str) -> Result<Option<Shape>, String> {
        self.add(VALUE_BYTES * pattern.len() as u64)?;
        let shape = Shape::of(pattern);
        self.add(shape.as_ref().map_or(0, |shape| shape.compiled_bytes))?;
        Ok(shape)
    }

    /// Adds what the compiler copies as it follows references.
    fn expand(&mut self, schema: &'a Value) -> Result<(), String> {
        const BASE: &str = "json-schema:///";
        let draft = match Draft::default().detect(schema) {
            Draft::Unknown => Draft::default(),
            known => known,
        };
        let unusable = |error: referencing::Error| error.to_string();
        let registry = Registry::new().draft(draft).add(BASE, draft.create_resource_ref(schema));
        let registry = registry.and_then(|it| it.skip_ignored_conditionals().prepare()).map_err(unusable)?;
        let resolver = registry.resolver(uri::from_str(BASE).map_err(unusable)?);
        let root = Subschema { value: schema, resolver, draft }.child(schema);
        let mut expansion = Expansion { survey: self, seen: HashSet::new(), path: HashSet::new() };
        root.map_or(Ok(()), |root| expansion.visit(&root, &BTreeSet::new()))
    }
}

fn has_unevaluated(keywords: &Map<String, Value>) -> bool {
    keywords.contains_key("unevaluatedProperties") || keywords.contains_key("unevaluatedItems")
}

fn members<'a>(
    keywords: &'a Map<String, Value>,
    keyword: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    keywords.get(keyword).and_then(Value::as_object).into_iter().flatten()
}

/// The subschemas that apply to the same value as `keywords` does.
fn branches(keywords: &Map<String, Value>) -> impl Iterator<Item = &Value> {
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| keywords.get(it)?.as_array());
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|it| keywords.get(it));
    let dependent = ["dependentSchemas", "dependencies"].into_iter().flat_map(|it| members(keywords, it));
    lists.flatten().chain(single).chain(dependent.map(|(_, schema)| schema))
}

/// A subschema, with what is needed to resolve its references.
struct Subschema<'r> {
    value: &'r Value,
    resolver: Resolver<'r>,
    draft: Draft,
}

impl<'r> Subschema<'r> {
    fn child(&self, value: &'r Value) -> Option<Self> {
        let draft = self.resolver.detect_draft(self.draft, value);
        let resolver = self.resolver.in_subresource(draft.create_resource_ref(value)).ok()?;
        Some(Self { value, resolver, draft })
    }

    /// What its references lead to. The compiler reports those that lead nowhere.
    fn targets(&self) -> Vec<Self> {
        let resolver = &self.resolver;
        let found = [
            self.value["$ref"].as_str().map(|reference| resolver.lookup(reference)),
            self.value["$dynamicRef"].as_str().map(|reference| resolver.lookup_dynamic_ref(reference)),
            self.value["$recursiveRef"].as_str().map(|_| resolver.lookup_recursive_ref()),
        ];
        let mut targets = Vec::new();
        for resolved in found.into_iter().flatten().flatten() {
            let (value, resolver, draft) = resolved.into_inner();
            targets.push(Self { value, resolver, draft });
        }
        targets
    }
}

/// A walk that follows references as the compiler does.
struct Expansion<'s, 'a> {
    survey: &'s mut Survey<'a>,
    /// A subschema is compiled once for each sequence of `$id`s through which it is reached.
    seen: HashSet<(usize, Vec<String>)>,
    /// A cycle ends where it meets the same subschema with as many dynamic anchors bound.
    path: HashSet<(usize, usize)>,
}

impl Expansion<'_, '_> {
    fn size(&self, value: &Value) -> u64 {
        self.survey.sizes.get(&address(value)).copied().unwrap_or(0)
    }

    /// The size of `schema` without its subschemas.
    fn own_size(&self, schema: &Subschema<'_>) -> u64 {
        let inner: u64 = schema.draft.subresources_of(schema.value).map(|it| self.size(it)).sum();
        self.size(schema.value).saturating_sub(inner) + VALUE_BYTES
    }

    fn visit<'r>(&mut self, schema: &Subschema<'r>, anchors: &BTreeSet<&'r str>) -> Result<(), String> {
        let Some(keywords) = schema.value.as_object() else { return Ok(()) };
        let mut anchors = anchors.clone();
        schema.resolver.for_each_dynamic_anchor(&schema.resolver.base_uri(), |name| _ = anchors.insert(name));
        let scope = Vec::from_iter(schema.resolver.dynamic_scope().iter().map(ToString::to_string));
        let scope_bytes = scope.iter().map(String::len).sum::<usize>() + 8 * anchors.len();
        self.survey.add(scope_bytes as u64)?;
        let step = (address(schema.value), anchors.len());
        if self.path.contains(&step) || !self.seen.insert((address(schema.value), scope)) {
            return Ok(());
        }
        if self.path.len() >= MAX_PATH {
            return Err(TOO_LARGE.into());
        }
        self.survey.add(self.own_size(schema))?;
        if has_unevaluated(keywords) {
            self.visit_in_place(schema, &mut Vec::new())?;
        }

        // A definition is compiled only where a reference leads to it.
        let definitions = ["$defs", "definitions"].into_iter().flat_map(|it| members(keywords, it));
        let definitions = HashSet::<usize>::from_iter(definitions.map(|(_, it)| address(it)));
        let applied = schema.draft.subresources_of(schema.value);
        let applied = applied.filter(|it| !definitions.contains(&address(*it)));
        self.path.insert(step);
        for next in applied.filter_map(|it| schema.child(it)).chain(schema.targets()) {
            self.visit(&next, &anchors)?;
        }
        self.path.remove(&step);
        Ok(())
    }

    /// An `unevaluated` keyword gathers the names and patterns on every path that stays on its value.
    fn visit_in_place(&mut self, schema: &Subschema<'_>, path: &mut Vec<usize>) -> Result<(), String> {
        let Some(keywords) = schema.value.as_object() else { return Ok(()) };
        let gathered = ["properties", "patternProperties"].into_iter().flat_map(|it| members(keywords, it));
        let gathered_bytes: u64 = gathered.map(|(name, _)| VALUE_BYTES + name.len() as u64).sum();
        self.survey.add(self.own_size(schema) + gathered_bytes)?;
        if path.contains(&address(schema.value)) {
            return Ok(());
        }
        if path.len() >= MAX_IN_PLACE_PATH {
            return Err(TOO_LARGE.into());
        }
        path.push(address(schema.value));
        for next in branches(keywords).filter_map(|it| schema.child(it)).chain(schema.targets()) {
            self.visit_in_place(&next, path)?;
        }
        path.pop();
        Ok(())
    }
}
