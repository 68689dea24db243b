//! Finds a module among the files of one entry of `sys.path`, as Python's import system would.

use std::{collections::BTreeMap, ops::Bound};

/// Files by their relative paths, which have `/` between their parts.
pub(super) type Files<T> = BTreeMap<String, T>;

/// Returns the path of the source of `module`, or else the path of its native library.
pub(super) fn find<'a, T>(files: &'a Files<T>, module: &str) -> Option<&'a str> {
    let stem = module.replace('.', "/");
    for source in [format!("{stem}/__init__.py"), format!("{stem}.py")] {
        if let Some((path, _)) = files.get_key_value(&source) {
            return Some(path);
        }
    }
    starting_with(files, format!("{stem}."))
        .find(|path| native_module(path).is_some_and(|name| name == module))
}

/// Lists the paths that start with `prefix`.
pub(super) fn starting_with<T>(files: &Files<T>, prefix: String) -> impl Iterator<Item = &str> {
    let from_prefix = files.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
    from_prefix.map(|(path, _)| path.as_str()).take_while(move |path| path.starts_with(&prefix))
}

/// Returns the name of the module, if `path` is a native extension.
pub(super) fn native_module(path: &str) -> Option<String> {
    let stem = path.strip_suffix(".so")?;
    let (module, tag) = stem.split_once('.').unwrap_or((stem, ""));
    (!tag.contains('/')).then(|| module.replace('/', "."))
}
