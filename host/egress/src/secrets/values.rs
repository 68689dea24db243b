//! Where the value of a secret comes from: `LOOM_SECRET_<NAME>`, or the file that `LOOM_SECRET_<NAME>_FILE` names.

use std::{env, fs, path::PathBuf, sync::LazyLock};

/// A shorter value would often be scrubbed from unrelated text.
const MIN_BYTES: usize = 4;
const MAX_BYTES: usize = 65536;

/// Checks that `name` can be the name of a secret. The error does not quote it, as it may be a value by mistake.
pub fn check_name(name: &str) -> Result<(), String> {
    let has_valid_characters =
        name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    if name.is_empty() || !has_valid_characters || name.ends_with("_FILE") {
        return Err("a secret's name is capitals, digits and `_`, not ending in _FILE; \
            its value goes in LOOM_SECRET_<NAME>"
            .into());
    }
    Ok(())
}

/// Reads the value of a secret, without any byte order mark or surrounding white space.
pub fn read(name: &str) -> Result<String, String> {
    let variable = format!("LOOM_SECRET_{name}");
    let file_variable = format!("LOOM_SECRET_{name}_FILE");
    let value = match (env::var_os(&variable), env::var_os(&file_variable)) {
        (Some(value), None) => value.into_string().map_err(|_| format!("{variable} is not UTF-8"))?,
        (None, Some(path)) => {
            fs::read_to_string(path).map_err(|error| format!("cannot read {file_variable}: {error}"))?
        }
        (None, None) => {
            return Err(format!("the secret {name} has no value; set {variable} or {file_variable}"));
        }
        (Some(_), Some(_)) => return Err(format!("both {variable} and {file_variable} are set; unset one")),
    };
    let value = value.trim_start_matches('\u{feff}').trim();
    if !(MIN_BYTES..=MAX_BYTES).contains(&value.len()) {
        return Err(format!("the secret {name} must be from {MIN_BYTES} to {MAX_BYTES} bytes long"));
    }
    Ok(value.into())
}

/// The files that this host's secrets are read from.
pub fn files() -> &'static [PathBuf] {
    static FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let names_a_file = |name: &str| name.starts_with("LOOM_SECRET_") && name.ends_with("_FILE");
        env::vars_os()
            .filter(|(name, _)| name.to_str().is_some_and(names_a_file))
            .map(|(_, path)| path.into())
            .collect()
    });
    &FILES
}
