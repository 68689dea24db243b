//! The counts and sums that a projection keeps as its rows change, so that the commonest totals need no scan.

use serde::{Deserialize, Serialize};

use crate::traits::{Fault, FieldTest, Groups, IndexValue, Result, RowFilter, Totals, WantedTotals};

/// The totals by a field are given up once the field has had more values than this.
const MAX_KEPT_GROUPS: usize = 256;

/// The totals of one field's values, in the order of those values.
type KeptGroups = Vec<(IndexValue, Totals)>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeptTotals {
    pub(super) all: Totals,
    by_field: Vec<Option<KeptGroups>>,
}

impl KeptTotals {
    pub(super) fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|_| Fault::permanent("a projection's totals are damaged; run `loom projection rebuild`"))
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the totals have no map")
    }

    /// Adds a row that has `values` this many `times`. A negative number of times removes it.
    pub(super) fn add(&mut self, values: &[IndexValue], times: i64) {
        let mut change = Totals::default();
        change.add(values, times);
        self.all.merge(&change);
        self.by_field.resize(values.len(), Some(Vec::new()));
        for (kept, value) in self.by_field.iter_mut().zip(values) {
            let Some(groups) = kept else { continue };
            match groups.binary_search_by(|(other, _)| other.cmp(value)) {
                Ok(index) if groups[index].1.count + times == 0 => drop(groups.remove(index)),
                Ok(index) => groups[index].1.merge(&change),
                Err(_) if groups.len() == MAX_KEPT_GROUPS => *kept = None,
                Err(index) => groups.insert(index, (value.clone(), change.clone())),
            }
        }
    }

    /// Returns the wanted totals, if they can be had without reading rows.
    pub(super) fn answer(&self, filter: &RowFilter, wanted: &WantedTotals) -> Option<Groups> {
        if filter.tenant.is_some() || !filter.flows.is_empty() || filter.chain.is_some() {
            return None;
        }
        let mut groups = Groups::new();
        let mut add = |key: &IndexValue, totals: &Totals| {
            let sums = wanted.sum.iter().map(|field| totals.sums.get(*field).copied().unwrap_or_default());
            let key = if wanted.group_by.is_some() { key.clone() } else { IndexValue(Vec::new()) };
            groups.entry(key).or_default().merge(&Totals { count: totals.count, sums: sums.collect() });
        };
        // The totals are kept by one field at a time.
        let mut fields = wanted.group_by.into_iter().chain(filter.fields.iter().map(|(field, _)| *field));
        match fields.next() {
            None => add(&IndexValue(Vec::new()), &self.all),
            Some(field) if fields.all(|other| other == field) => {
                for (value, totals) in self.by_field.get(field)?.as_ref()? {
                    if filter.fields.iter().all(|(_, test)| passes(value, test)) {
                        add(value, totals);
                    }
                }
            }
            Some(_) => return None,
        }
        Some(groups)
    }
}

fn passes(value: &IndexValue, test: &FieldTest) -> bool {
    match test {
        FieldTest::OneOf(values) => values.contains(value),
        FieldTest::NoneOf(values) => !values.contains(value),
        FieldTest::Within(range) => range.contains(value),
    }
}
