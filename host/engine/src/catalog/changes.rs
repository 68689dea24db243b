//! Comparing two catalogs, to tell the user what a deployment has changed.

use super::{Catalog, Entries};

loom_journal::documents! {
    derive(Default, PartialEq, serde::Deserialize, schemars::JsonSchema);

    /// What a deployment changed. Each item is a kind and a name, such as `flow order`.
    Changes {
        /// The entries that are new.
        added: Vec<String>,
        /// The entries whose settings or code differ.
        changed: Vec<String>,
        /// The entries that can no longer be started, scheduled or called by new executions.
        removed: Vec<String>
    }
}

impl Changes {
    /// Compares two catalogs, project by project.
    pub(crate) fn between(old: &Catalog, new: &Catalog) -> Self {
        let mut changes = Self::default();
        for project in &new.projects {
            changes.add_differences(&project.entries_among(&old.projects), &project.entries);
        }
        changes.add_differences(&bare_file_entries(old), &bare_file_entries(new));
        changes
    }

    fn add_differences(&mut self, old: &Entries, new: &Entries) {
        let mut old = old.json_by_label();
        for (label, json) in new.json_by_label() {
            match old.remove(&label) {
                None => self.added.push(label),
                Some(old_json) if old_json != json => self.changed.push(label),
                Some(_) => {}
            }
        }
        self.removed.extend(old.into_keys());
    }
}

fn bare_file_entries(catalog: &Catalog) -> Entries {
    Entries { flows: catalog.bare_file_flows.clone(), ..Entries::default() }
}
