//! The native functions that give the SDK the job queue, files, random bytes, text encoding and parsers.

use std::{borrow::Cow, fs, io};

use rquickjs::{Ctx, Error, Exception, Object, Result, function::Func};
use wasip2::random::random::get_random_bytes;

use super::convert::{Bytes, Text, object};
use crate::json;

pub fn register<'js>(native: &Object<'js>) -> Result<()> {
    native.set("runJobs", Func::from(|ctx: Ctx<'js>| ctx.drain_jobs().map_err(|_| Error::Exception)))?;
    native.set("parseJson", Func::from(|ctx: Ctx<'js>, Text(text)| json::parse(&ctx, &text)))?;
    native.set("parseDuration", Func::from(parse_duration))?;
    native.set("print", Func::from(|Text(line)| println!("{line}")))?;
    native.set("randomBytes", Func::from(|length: u32| Bytes(get_random_bytes(length.into()))))?;
    native.set("encodeText", Func::from(|Text(text)| Bytes(text.into())))?;
    native.set("decodeText", Func::from(decode_text))?;
    native.set("readFile", Func::from(read_file))?;
    native.set("writeFile", Func::from(write_file))?;
    native.set("readDir", Func::from(read_dir))
}

fn read_file(ctx: Ctx<'_>, Text(path): Text) -> Result<Bytes> {
    fs::read(&path).map(Bytes).map_err(|error| throw_file_error(&ctx, "read", &path, &error))
}

fn write_file(ctx: Ctx<'_>, Text(path): Text, Bytes(bytes): Bytes) -> Result<()> {
    fs::write(&path, bytes).map_err(|error| throw_file_error(&ctx, "write", &path, &error))
}

fn read_dir(ctx: Ctx<'_>, Text(path): Text) -> Result<Vec<String>> {
    let throw = |error| throw_file_error(&ctx, "list", &path, &error);
    let mut names = Vec::new();
    for entry in fs::read_dir(&path).map_err(throw)? {
        names.push(entry.map_err(throw)?.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}

fn throw_file_error(ctx: &Ctx<'_>, verb: &str, path: &str, error: &io::Error) -> Error {
    Exception::throw_message(ctx, &format!("cannot {verb} {path}: {error}; a tool sees only its `dirs`"))
}

/// Returns the duration in milliseconds, rounded up.
fn parse_duration(Text(text): Text) -> Option<f64> {
    let duration = humantime::parse_duration(&text).ok()?;
    Some(duration.as_nanos().div_ceil(1_000_000) as f64)
}

/// Decodes UTF-8. If `has_more` is set and the bytes end in the middle of a character, that character is
/// left for the next call, and `incompleteBytes` counts its bytes.
fn decode_text(ctx: Ctx<'_>, Bytes(bytes): Bytes, has_more: bool) -> Result<Object<'_>> {
    let invalid_end = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_incomplete =
        has_more && str::from_utf8(invalid_end).is_err_and(|error| error.error_len().is_none());
    let incomplete_bytes = if is_incomplete { invalid_end.len() } else { 0 };
    let text = String::from_utf8_lossy(&bytes[..bytes.len() - incomplete_bytes]);
    let is_valid = matches!(text, Cow::Borrowed(_));
    Ok(object!(ctx, { "text": &*text, "isValid": is_valid, "incompleteBytes": incomplete_bytes }))
}
