//! What the web's globals need from WASI and from libraries.

use std::{collections::BTreeMap, fs, io};

use hmac::{
    Mac, SimpleHmac,
    digest::{Digest, core_api::BlockSizeUser},
};
use rquickjs::{Ctx, Error, Exception, Object, Result, Value, function::Func};
use url::{Url, form_urlencoded, quirks};
use wasip2::random::random::get_random_bytes;

use super::{Bytes, Text, object};
use crate::json;

pub fn add<'js>(native: &Object<'js>) -> Result<()> {
    native.set("runJobs", Func::from(|ctx: Ctx<'js>| ctx.drain_jobs().map_err(|_| Error::Exception)))?;
    native.set("parseJson", Func::from(|ctx: Ctx<'js>, Text(text)| json::parse(&ctx, &text)))?;
    native.set("parseDuration", Func::from(parse_duration))?;
    native.set("print", Func::from(|Text(line)| println!("{line}")))?;
    native.set("environment", Func::from(|| std::env::vars().collect::<BTreeMap<_, _>>()))?;
    native.set("randomBytes", Func::from(|length: u32| Bytes(get_random_bytes(length.into()))))?;
    native.set("encodeText", Func::from(|Text(text)| Bytes(text.into())))?;
    native.set("decodeText", Func::from(decode_text))?;
    native.set("hash", Func::from(hash))?;
    native.set("parseUrl", Func::from(parse_url))?;
    native.set("changeUrl", Func::from(change_url))?;
    native.set("parseQuery", Func::from(parse_query))?;
    native.set(
        "escapeQuery",
        Func::from(|Text(it)| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>()),
    )?;
    add_files(native)
}

fn add_files<'js>(native: &Object<'js>) -> Result<()> {
    fn checked<T>(ctx: &Ctx<'_>, verb: &str, path: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| {
            Exception::throw_message(
                ctx,
                &format!("cannot {verb} {path}: {error}; a tool sees only its `dirs`"),
            )
        })
    }
    let read = |ctx: Ctx<'js>, Text(path)| checked(&ctx, "read", &path, fs::read(&path).map(Bytes));
    let write =
        |ctx: Ctx<'js>, Text(path), Bytes(bytes)| checked(&ctx, "write", &path, fs::write(&path, bytes));
    let list = |ctx: Ctx<'js>, Text(path)| {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        checked::<Vec<_>>(&ctx, "list", &path, fs::read_dir(&path).and_then(|it| it.map(name).collect()))
    };
    native.set("readFile", Func::from(read))?;
    native.set("writeFile", Func::from(write))?;
    native.set("readDir", Func::from(list))
}

fn parse_duration(Text(text): Text) -> Option<f64> {
    humantime::parse_duration(&text).ok().map(|span| span.as_nanos().div_ceil(1_000_000) as f64)
}

/// The text, whether any of it was invalid, and how many bytes at the end begin a further character.
fn decode_text(ctx: Ctx<'_>, Bytes(bytes): Bytes, has_more: bool) -> Result<Object<'_>> {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_cut = has_more && str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    let left = if is_cut { last.len() } else { 0 };
    let text = String::from_utf8_lossy(&bytes[..bytes.len() - left]);
    Ok(
        object!(ctx, { "text": &*text, "isValid": matches!(text, std::borrow::Cow::Borrowed(_)), "left": left }),
    )
}

/// A digest, or with a key an HMAC.
fn hash(name: String, Bytes(data): Bytes, key: Option<Bytes>) -> Option<Bytes> {
    fn with<D: Digest + BlockSizeUser>(data: &[u8], key: Option<Bytes>) -> Bytes {
        let Some(Bytes(key)) = key else { return Bytes(D::digest(data).to_vec()) };
        let mac = SimpleHmac::<D>::new_from_slice(&key).expect("any length will do");
        Bytes(mac.chain_update(data).finalize().into_bytes().to_vec())
    }
    match &*name {
        "SHA-256" => Some(with::<sha2::Sha256>(&data, key)),
        "SHA-384" => Some(with::<sha2::Sha384>(&data, key)),
        "SHA-512" => Some(with::<sha2::Sha512>(&data, key)),
        _ => None,
    }
}

fn parse_url<'js>(ctx: Ctx<'js>, Text(text): Text, base: Option<Text>) -> Result<Option<Object<'js>>> {
    let url = base.map_or_else(|| Url::parse(&text), |base| Url::parse(&base.0)?.join(&text));
    url.ok().map(|url| url_parts(&ctx, &url)).transpose()
}

fn change_url(ctx: Ctx<'_>, href: String, part: String, Text(value): Text) -> Result<Object<'_>> {
    let url = &mut Url::parse(&href).expect("it was parsed before");
    // The standard has a setter ignore a value that does not fit.
    let _ = match &*part {
        "protocol" => quirks::set_protocol(url, &value),
        "username" => quirks::set_username(url, &value),
        "password" => quirks::set_password(url, &value),
        "host" => quirks::set_host(url, &value),
        "hostname" => quirks::set_hostname(url, &value),
        "port" => quirks::set_port(url, &value),
        "pathname" | "search" | "hash" => {
            let set = match &*part {
                "pathname" => quirks::set_pathname,
                "search" => quirks::set_search,
                _ => quirks::set_hash,
            };
            set(url, &value);
            Ok(())
        }
        _ => Err(()),
    };
    url_parts(&ctx, url)
}

fn url_parts<'js>(ctx: &Ctx<'js>, url: &Url) -> Result<Object<'js>> {
    Ok(object!(ctx, {
        "href": quirks::href(url),
        "origin": quirks::origin(url),
        "protocol": quirks::protocol(url),
        "username": quirks::username(url),
        "password": quirks::password(url),
        "host": quirks::host(url),
        "hostname": quirks::hostname(url),
        "port": quirks::port(url),
        "pathname": quirks::pathname(url),
        "search": quirks::search(url),
        "hash": quirks::hash(url),
    }))
}

fn parse_query(query: Value<'_>) -> Result<Vec<Vec<String>>> {
    let query = json::text(query)?;
    Ok(form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| vec![name.into(), value.into()])
        .collect())
}
