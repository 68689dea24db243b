//! The tables of each stored format.

/// The format that this Loom writes.
pub(crate) const FORMAT_VERSION: i64 = loom_journal::FORMAT_VERSION as i64;

/// For each format, the statements that make it from the one before. A released one never changes.
const CHANGES: [&str; FORMAT_VERSION as usize] = [include_str!("schema.sql"), include_str!("format-2.sql")];

/// The statements that bring a store of format `version` up to date. An empty store has format 0.
pub(crate) fn changes_since(version: i64) -> String {
    CHANGES[version.clamp(0, FORMAT_VERSION) as usize..].join("\n")
}

/// The statements that make every table of the current format.
pub(crate) fn schema() -> String {
    changes_since(0)
}
