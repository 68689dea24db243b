//! Hashing and comparing the items of an array for the keyword `uniqueItems`.

use std::hash::{Hash, Hasher};

use jsonschema::json;
use serde_json::Value;

/// An array's item, which is compared by the rules of JSON Schema.
///
/// The validator's own hash ignores how arrays nest. With that hash, items that differ only in their nesting would
/// take quadratic time to tell apart.
pub(super) struct UniqueItem<'a>(pub(super) &'a Value);

impl PartialEq for UniqueItem<'_> {
    fn eq(&self, other: &Self) -> bool {
        json::cmp::equal(self.0, other.0)
    }
}

impl Eq for UniqueItem<'_> {}

impl Hash for UniqueItem<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::mem::discriminant(self.0).hash(hasher);
        match self.0 {
            // 1 and 1.0 are equal, so they must have the same hash.
            Value::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or_default()) {
                (Some(integer), _) => integer.hash(hasher),
                (None, float) if float.fract() == 0.0 && float.abs() < 1e30 => (float as i128).hash(hasher),
                (None, float) => float.to_bits().hash(hasher),
            },
            Value::Array(items) => {
                items.len().hash(hasher);
                items.iter().for_each(|item| UniqueItem(item).hash(hasher));
            }
            Value::Object(members) => {
                let mut sorted =
                    Vec::from_iter(members.iter().map(|(name, value)| (name, UniqueItem(value))));
                sorted.sort_by_key(|(name, _)| *name);
                sorted.hash(hasher);
            }
            scalar => scalar.hash(hasher),
        }
    }
}
