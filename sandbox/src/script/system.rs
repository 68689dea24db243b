//! The native functions that give the SDK the job queue, files, random bytes and parsers.

use std::{fs, io};

use rquickjs::{Ctx, Error, Exception, Object, Result, function::Func};
use wasip2::random::random::get_random_bytes;

use super::convert::{Bytes, Text};
use crate::json;

pub fn register<'js>(native: &Object<'js>) -> Result<()> {
    native.set("runJobs", Func::from(run_jobs))?;
    native.set("parseJson", Func::from(|ctx: Ctx<'js>, Text(text)| json::parse(&ctx, &text)))?;
    native.set("parseDuration", Func::from(parse_duration))?;
    native.set("print", Func::from(|Text(line)| println!("{line}")))?;
    native.set("randomBytes", Func::from(|length: u32| Bytes(get_random_bytes(length.into()))))?;
    native.set("readFile", Func::from(read_file))?;
    native.set("writeFile", Func::from(write_file))?;
    native.set("readDir", Func::from(read_dir))
}

/// Runs jobs until none is left. If a job throws, as a callback of `queueMicrotask` can, so does this.
fn run_jobs(ctx: Ctx<'_>) -> Result<()> {
    match ctx.drain_jobs() {
        Ok(()) => Ok(()),
        Err(error) => Err(ctx.throw(error.into_value(&ctx)?)),
    }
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
