//! The schema of each storage format.

/// The format that this Loom writes.
pub(crate) const FORMAT_VERSION: i64 = loom_journal::FORMAT_VERSION as i64;

/// For each format, the statements that make it from the format before. The statements of a released
/// format never change.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] =
    [include_str!("schema.sql"), include_str!("format-2.sql")];

/// Returns the statements that bring a store of format `version` up to date. An empty store has format 0.
pub(crate) fn migrations_since(version: i64) -> String {
    MIGRATIONS[version.clamp(0, FORMAT_VERSION) as usize..].join("\n")
}

/// Returns the statements that create every table of the current format.
pub(crate) fn schema() -> String {
    migrations_since(0)
}
