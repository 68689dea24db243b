//! Estimating the cost of a schema before it is compiled, because the compiler cannot be stopped once it has begun.
//!
//! The estimate is of the memory that compiling takes, which also bounds the time. A schema that would take too
//! much is refused. The same pass works out the [`Surcharges`] for checking a value against the schema.

use std::collections::{BTreeSet, HashMap, HashSet};

use jsonschema::{Draft, Registry, uri};
use referencing::Resolver;
use serde_json::{Map, Value};

use super::{
    meter::{Surcharges, address},
    pattern_cost::{MatchCost, ParsedPattern},
};

/// The most memory that compiling one schema may take.
const MAX_COMPILED_BYTES: u64 = 16 << 20;
/// The bytes that are counted for each JSON value in a schema, in addition to its text.
const VALUE_BYTES: u64 = 64;
/// The most subschemas and references that may lie on one path through a schema.
const MAX_PATH_LENGTH: usize = 4096;
/// The same limit, for a path that `unevaluatedProperties` or `unevaluatedItems` must look along.
const MAX_IN_PLACE_PATH_LENGTH: usize = 256;
/// This many branches cost one unit of work. A branch such as `false` reads nothing, so the meter cannot see it.
const BRANCHES_PER_UNIT: u64 = 64;
/// The base cost of following a reference, which may add an entry to the validator's table of results.
const REFERENCE_UNITS: u64 = 8;
/// Following a reference costs an extra unit per this many references in the schema, because the validator
/// looks for a cycle among the references that led to the current one.
const REFERENCES_PER_UNIT: u64 = 256;

const TOO_LARGE: &str = "it is too large or too intricate to compile; \
    give it fewer subschemas, shorter chains of references, or smaller repetitions in its patterns";

/// Returns the surcharges for checking a value against `schema`. Fails if the schema must not be compiled.
pub(super) fn estimate(schema: &Value) -> Result<Surcharges, String> {
    let mut estimator = Estimator::default();
    let schema_bytes = estimator.measure(schema, 0, 0)?;
    if estimator.has_inner_ids || estimator.has_unevaluated {
        estimator.follow_references(schema)?;
    }
    Ok(Surcharges {
        per_child: 1 + estimator.branches / BRANCHES_PER_UNIT,
        per_reference: REFERENCE_UNITS + estimator.references / REFERENCES_PER_UNIT,
        per_name: estimator.name_cost,
        bytes_per_error: schema_bytes as usize,
    })
}

/// The running totals of one pass over a schema.
#[derive(Default)]
struct Estimator<'a> {
    total_bytes: u64,
    /// The size of each object with all of its contents, by the object's address.
    sizes: HashMap<usize, u64>,
    /// The values of `pattern` that have been counted.
    patterns: HashSet<&'a str>,
    /// The keys of `patternProperties` that have been counted.
    name_patterns: HashSet<&'a str>,
    /// The cost of matching one name against all of `name_patterns`.
    name_cost: MatchCost,
    branches: u64,
    references: u64,
    /// True if some object below the root has an id.
    has_inner_ids: bool,
    has_unevaluated: bool,
}

impl<'a> Estimator<'a> {
    /// Adds `bytes` to the estimate, and fails if the total is over the limit.
    fn add(&mut self, bytes: u64) -> Result<(), String> {
        self.total_bytes = self.total_bytes.saturating_add(bytes);
        if self.total_bytes > MAX_COMPILED_BYTES { Err(TOO_LARGE.into()) } else { Ok(()) }
    }

    /// Adds `value` to the estimate, and returns its size. `pointer_bytes` is the length of its location.
    ///
    /// A reference can turn any object into a subschema, so every object is treated as a subschema.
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
                let Some(parsed) = self.measure_pattern(pattern)? else {
                    return Err(format!("{pattern:?} is not a usable regular expression"));
                };
                self.name_cost = self.name_cost.plus(parsed.name_cost());
            }
        }
        Ok(())
    }

    /// Adds one pattern to the estimate. Returns `None` if the pattern is invalid.
    fn measure_pattern(&mut self, pattern: &str) -> Result<Option<ParsedPattern>, String> {
        self.add(VALUE_BYTES * pattern.len() as u64)?;
        let Some(parsed) = ParsedPattern::parse(pattern) else { return Ok(None) };
        self.add(parsed.compiled_bytes)?;
        Ok(Some(parsed))
    }

    /// Adds the copies that the compiler makes as it follows references.
    fn follow_references(&mut self, schema: &'a Value) -> Result<(), String> {
        const BASE: &str = "json-schema:///";
        let draft = match Draft::default().detect(schema) {
            Draft::Unknown => Draft::default(),
            known => known,
        };
        let to_message = |error: referencing::Error| error.to_string();
        let builder =
            Registry::new().draft(draft).add(BASE, draft.create_resource_ref(schema)).map_err(to_message)?;
        let registry = builder.skip_ignored_conditionals().prepare().map_err(to_message)?;
        let resolver = registry.resolver(uri::from_str(BASE).map_err(to_message)?);
        let document = Subschema { value: schema, resolver, draft };
        let Some(root) = document.child(schema) else { return Ok(()) };
        let mut walk = ReferenceWalk { estimator: self, seen: HashSet::new(), path: HashSet::new() };
        walk.visit(&root, &BTreeSet::new())
    }
}

fn has_unevaluated(keywords: &Map<String, Value>) -> bool {
    keywords.contains_key("unevaluatedProperties") || keywords.contains_key("unevaluatedItems")
}

/// The members of the object that is the value of `keyword`.
fn members<'a>(
    keywords: &'a Map<String, Value>,
    keyword: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    keywords.get(keyword).and_then(Value::as_object).into_iter().flatten()
}

/// The subschemas that apply to the same value as `keywords` does.
fn branches(keywords: &Map<String, Value>) -> impl Iterator<Item = &Value> {
    let lists =
        ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| keywords.get(keyword)?.as_array());
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|keyword| keywords.get(keyword));
    let dependent =
        ["dependentSchemas", "dependencies"].into_iter().flat_map(|keyword| members(keywords, keyword));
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

    /// The subschemas that this subschema's references lead to. A broken reference is left for the compiler to report.
    fn targets(&self) -> Vec<Self> {
        let resolver = &self.resolver;
        let lookups = [
            self.value["$ref"].as_str().map(|reference| resolver.lookup(reference)),
            self.value["$dynamicRef"].as_str().map(|reference| resolver.lookup_dynamic_ref(reference)),
            self.value["$recursiveRef"].as_str().map(|_| resolver.lookup_recursive_ref()),
        ];
        let mut targets = Vec::new();
        for lookup in lookups {
            let Some(Ok(resolved)) = lookup else { continue };
            let (value, resolver, draft) = resolved.into_inner();
            targets.push(Self { value, resolver, draft });
        }
        targets
    }
}

/// A walk that follows references as the compiler does.
struct ReferenceWalk<'s, 'a> {
    estimator: &'s mut Estimator<'a>,
    /// The subschemas that have been counted, by address and dynamic scope. A subschema is compiled once for each
    /// sequence of `$id`s through which it is reached.
    seen: HashSet<(usize, Vec<String>)>,
    /// The subschemas on the current path, by address and number of bound dynamic anchors. A cycle ends when it
    /// returns to a subschema with the same number of anchors bound.
    path: HashSet<(usize, usize)>,
}

impl ReferenceWalk<'_, '_> {
    fn size(&self, value: &Value) -> u64 {
        self.estimator.sizes.get(&address(value)).copied().unwrap_or(0)
    }

    /// The size of `schema` without its subschemas.
    fn own_size(&self, schema: &Subschema<'_>) -> u64 {
        let inner_bytes: u64 = schema.draft.subresources_of(schema.value).map(|inner| self.size(inner)).sum();
        self.size(schema.value).saturating_sub(inner_bytes) + VALUE_BYTES
    }

    /// Adds `schema` and everything that it leads to. `anchors` has the dynamic anchors that are bound so far.
    fn visit<'r>(&mut self, schema: &Subschema<'r>, anchors: &BTreeSet<&'r str>) -> Result<(), String> {
        let Some(keywords) = schema.value.as_object() else { return Ok(()) };
        let mut anchors = anchors.clone();
        schema.resolver.for_each_dynamic_anchor(&schema.resolver.base_uri(), |name| _ = anchors.insert(name));
        let scope = Vec::from_iter(schema.resolver.dynamic_scope().iter().map(ToString::to_string));
        let scope_bytes = scope.iter().map(String::len).sum::<usize>() + 8 * anchors.len();
        self.estimator.add(scope_bytes as u64)?;
        let path_entry = (address(schema.value), anchors.len());
        if self.path.contains(&path_entry) || !self.seen.insert((address(schema.value), scope)) {
            return Ok(());
        }
        if self.path.len() >= MAX_PATH_LENGTH {
            return Err(TOO_LARGE.into());
        }
        self.estimator.add(self.own_size(schema))?;
        if has_unevaluated(keywords) {
            self.visit_in_place(schema, &mut Vec::new())?;
        }

        // A definition is compiled only when a reference leads to it.
        let definitions = ["$defs", "definitions"].into_iter().flat_map(|keyword| members(keywords, keyword));
        let definitions = HashSet::<usize>::from_iter(definitions.map(|(_, definition)| address(definition)));
        let applied = schema.draft.subresources_of(schema.value);
        let applied = applied.filter(|inner| !definitions.contains(&address(*inner)));
        self.path.insert(path_entry);
        for next in applied.filter_map(|inner| schema.child(inner)).chain(schema.targets()) {
            self.visit(&next, &anchors)?;
        }
        self.path.remove(&path_entry);
        Ok(())
    }

    /// Adds what an `unevaluated` keyword in `schema` gathers: the names and patterns on every path of subschemas
    /// that apply to the same value.
    fn visit_in_place(&mut self, schema: &Subschema<'_>, path: &mut Vec<usize>) -> Result<(), String> {
        let Some(keywords) = schema.value.as_object() else { return Ok(()) };
        let gathered =
            ["properties", "patternProperties"].into_iter().flat_map(|keyword| members(keywords, keyword));
        let gathered_bytes: u64 = gathered.map(|(name, _)| VALUE_BYTES + name.len() as u64).sum();
        self.estimator.add(self.own_size(schema) + gathered_bytes)?;
        if path.contains(&address(schema.value)) {
            return Ok(());
        }
        if path.len() >= MAX_IN_PLACE_PATH_LENGTH {
            return Err(TOO_LARGE.into());
        }
        path.push(address(schema.value));
        for next in branches(keywords).filter_map(|inner| schema.child(inner)).chain(schema.targets()) {
            self.visit_in_place(&next, path)?;
        }
        path.pop();
        Ok(())
    }
}
