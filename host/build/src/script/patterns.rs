//! Lists the files that a specifier with a variable part may name, such as `./locales/${name}.js`.

use std::{collections::BTreeSet, fs, path::Path};

use super::imports::Import;

const SCRIPT_EXTENSIONS: [&str; 7] = ["js", "mjs", "cjs", "ts", "mts", "cts", "json"];

/// Replaces each import that has a variable part with one import for each file that fits it.
pub(super) fn expand(importer: &Path, imports: Vec<Import>) -> Vec<Import> {
    let mut expanded = Vec::new();
    for import in imports {
        let Some(suffix) = &import.pattern_suffix else {
            expanded.push(import);
            continue;
        };
        for specifier in fitting_specifiers(importer, &import.specifier, suffix) {
            expanded.push(Import {
                is_guess: true,
                needs_require_defined: import.needs_require_defined,
                ..Import::new(import.kind, specifier, import.offset)
            });
        }
    }
    expanded
}

/// The variable part stands for some or all of one name in one folder.
fn fitting_specifiers(importer: &Path, prefix: &str, suffix: &str) -> BTreeSet<String> {
    let mut specifiers = BTreeSet::new();
    let is_relative = prefix.starts_with("./") || prefix.starts_with("../");
    // `./${name}` fits everything beside the importer, which may include files that must not be deployed.
    if !is_relative || prefix.trim_start_matches(['.', '/']).is_empty() {
        return specifiers;
    }
    let (folder, name_start) = prefix.rsplit_once('/').expect("a relative specifier has a slash");
    let (name_end, rest) = suffix.split_at(suffix.find('/').unwrap_or(suffix.len()));
    let Ok(entries) = fs::read_dir(importer.with_file_name(folder)) else { return specifiers };
    for entry in entries.flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        if name.starts_with('.') {
            continue;
        }
        let spellings = match name.rsplit_once('.') {
            _ if entry.path().is_dir() => vec![name.as_str()],
            Some((stem, extension)) if SCRIPT_EXTENSIONS.contains(&extension) && !stem.ends_with(".d") => {
                vec![name.as_str(), stem]
            }
            _ => continue,
        };
        for spelling in spellings {
            if spelling.strip_prefix(name_start).is_some_and(|after| after.ends_with(name_end)) {
                specifiers.insert(format!("{folder}/{spelling}{rest}"));
            }
        }
    }
    specifiers
}
