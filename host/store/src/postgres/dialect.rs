//! Translates the SQL and the text of [`crate::sql`] into what PostgreSQL accepts.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Removes `INDEXED BY` clauses, uncomments `/*pg … */`, and turns each `?` parameter into a `$` parameter.
pub(super) fn translate(sql: &str) -> String {
    static MARKERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"INDEXED BY \w+|/\*pg|\*/|\?(\d*)").expect("the pattern is valid"));
    let mut unnumbered = 0;
    let replace = |marker: &Captures<'_>| match marker.get(1).map(|number| number.as_str()) {
        None => String::new(),
        Some("") => {
            unnumbered += 1;
            format!("${unnumbered}")
        }
        Some(number) => format!("${number}"),
    };
    MARKERS.replace_all(sql, replace).into()
}

/// Translates statements that define tables. It removes comments and SQLite's table options, and maps the
/// column types. Text columns are ordered by their bytes, as in SQLite.
pub(super) fn translate_schema(statements: &str) -> String {
    let words =
        Regex::new(r"--.*|\b(INTEGER|TEXT|BLOB|STRICT(, WITHOUT ROWID)?)\b").expect("the pattern is valid");
    let replace = |word: &Captures<'_>| match &word[0] {
        "INTEGER" => "BIGINT",
        "TEXT" => "TEXT COLLATE \"C\"",
        "BLOB" => "BYTEA",
        _ => "",
    };
    translate(&words.replace_all(statements, replace))
}

/// Replaces each NUL, because PostgreSQL's text cannot hold one. Payloads escape NUL and names never
/// contain it, so at worst a search finds nothing.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
