//! Reads a JSON argument, which is the JSON text itself, `@file`, or `-` for standard input.

use std::{
    fs::File,
    io::{self, Read},
};

use loom_journal::{Json, excerpt};
use loom_manifest::Limits;

use super::text::{read_error, strip_byte_order_mark};

/// The bytes allowed beyond the payload limit, for a byte-order mark and line breaks around the value.
const PADDING: u64 = 1024;

/// Returns the value of `argument`. Errors refer to the argument as `flag`.
pub async fn read_json(flag: &'static str, argument: &str, limits: &Limits) -> Result<Json, String> {
    let argument = argument.to_owned();
    let limits = *limits;
    // Another thread reads, so that a signal can interrupt a wait for standard input.
    let read = tokio::task::spawn_blocking(move || read_json_blocking(flag, &argument, &limits));
    read.await.expect("a panic aborts the process")
}

fn read_json_blocking(flag: &str, argument: &str, limits: &Limits) -> Result<Json, String> {
    let (name, text) = match argument.strip_prefix('@') {
        Some(path) => (path, read_file(path, limits)?),
        None if argument == "-" => ("standard input", read_limited("standard input", io::stdin(), limits)?),
        None => (flag, argument.into()),
    };
    let text = strip_byte_order_mark(&text);
    // The first parse sees the surrounding whitespace, so that an error's line and column match the user's
    // text. The second parse leaves that whitespace out.
    match Json::parse(text).and_then(|json| Json::parse(json.raw().get())) {
        Ok(json) => Ok(json),
        Err(error) if name == flag => Err(format!(
            "{flag} is not JSON ({error}): {}\n  keys and strings need double quotes, as in '{{\"name\": \"Ada\"}}'; \
             a file is given as @FILE",
            excerpt(text)
        )),
        Err(error) => Err(format!("{name} is not JSON ({error}); {flag} takes exactly one JSON value")),
    }
}

fn max_bytes(limits: &Limits) -> u64 {
    limits.payload.0.saturating_add(PADDING)
}

fn read_file(path: &str, limits: &Limits) -> Result<String, String> {
    let file = File::open(path).map_err(|error| read_error(path, error))?;
    if let Ok(metadata) = file.metadata()
        && metadata.len() >= max_bytes(limits)
    {
        limits.check_bytes(path, metadata.len())?;
    }
    read_limited(path, file, limits)
}

/// Reads `source` to its end, and fails as soon as it exceeds the payload limit.
fn read_limited(name: &str, source: impl Read, limits: &Limits) -> Result<String, String> {
    let max_bytes = max_bytes(limits);
    let mut bytes = Vec::new();
    let length = source.take(max_bytes).read_to_end(&mut bytes).map_err(|error| read_error(name, error))?;
    if length as u64 == max_bytes {
        limits.check_bytes(&format!("the start of {name}"), max_bytes)?;
    }
    io::read_to_string(&*bytes).map_err(|error| read_error(name, error))
}
