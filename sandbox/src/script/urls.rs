//! The native functions behind `URL` and `URLSearchParams`, and the parsers of `data:` URLs and media types.

use data_url::{DataUrl, mime::Mime};
use rquickjs::{Ctx, Object, Result, function::Func};
use url::{ParseError, Position, Url, form_urlencoded, quirks};

use super::{
    convert::{Bytes, Text, object},
    file_urls::FileUrl,
};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("parseUrl", Func::from(parse_url))?;
    native.set("setUrlPart", Func::from(set_url_part))?;
    native.set("readDataUrl", Func::from(read_data_url))?;
    native.set("parseMediaType", Func::from(parse_media_type))?;
    native.set("parseQuery", Func::from(parse_query))?;
    native.set("escapeQuery", Func::from(escape_query))
}

fn parse_url(ctx: Ctx<'_>, Text(text): Text, base: Option<Text>) -> Result<Option<Object<'_>>> {
    let parsed = match &base {
        Some(Text(base)) => Url::parse(base).and_then(|base| join(&base, &text)),
        None => Url::parse(&text),
    };
    let Ok(url) = parsed else { return Ok(None) };
    if url.scheme() != "file" {
        return url_parts(&ctx, &escape_path(url)).map(Some);
    }
    let base = base.filter(|Text(base)| Url::parse(base).is_ok_and(|base| base.scheme() == "file"));
    let base = base.and_then(|Text(base)| FileUrl::parse(&base, None));
    FileUrl::parse(&text, base.as_ref()).map(|url| url.parts(&ctx)).transpose()
}

/// Resolves `text` against `base`. The standard ignores any slash after the two that introduce a web URL's
/// host, but the `url` crate refuses `///host`.
fn join(base: &Url, text: &str) -> std::result::Result<Url, ParseError> {
    let text = text.trim_start_matches(|character| character <= ' ');
    let rest = text.trim_start_matches(['/', '\\']);
    let slashes = text.len() - rest.len();
    let is_on_web = base.is_special() && base.scheme() != "file";
    base.join(if is_on_web && slashes > 2 { &text[slashes - 2..] } else { text })
}

/// Applies two rules of the standard that are newer than the `url` crate. A `^` in a path is escaped. So is a
/// space at the end of an opaque path, which would be lost if the query and the fragment were removed.
fn escape_path(url: Url) -> Url {
    let path = match url.path().strip_suffix(' ') {
        Some(start) => format!("{start}%20"),
        None if !url.cannot_be_a_base() && url.path().contains('^') => url.path().replace('^', "%5E"),
        None => return url,
    };
    let href = format!("{}{path}{}", &url[..Position::BeforePath], &url[Position::AfterPath..]);
    Url::parse(&href).unwrap_or(url)
}

fn set_url_part(ctx: Ctx<'_>, href: String, part: String, Text(value): Text) -> Result<Object<'_>> {
    if href.starts_with("file:")
        && let Some(url) = FileUrl::parse(&href, None).and_then(|url| url.with_part(&part, &value))
    {
        return url.parts(&ctx);
    }
    let mut parsed = Url::parse(&href).expect("`href` comes from a parsed URL");
    let url = &mut parsed;
    // The URL standard says that a setter ignores an invalid value.
    match &*part {
        "protocol" => _ = quirks::set_protocol(url, &value),
        "username" => _ = quirks::set_username(url, &value),
        "password" => _ = quirks::set_password(url, &value),
        "host" => _ = quirks::set_host(url, &value),
        "hostname" => _ = quirks::set_hostname(url, &value),
        "port" => _ = quirks::set_port(url, &value),
        "pathname" => set_pathname(url, &value),
        "search" => quirks::set_search(url, &value),
        "hash" => quirks::set_hash(url, &value),
        _ => {}
    }
    url_parts(&ctx, &escape_path(parsed))
}

/// If a URL has no host, the standard writes `/.` before a path that starts with `//`. The `url` crate does not,
/// and the path would then be read as a host.
fn set_pathname(url: &mut Url, path: &str) {
    let has_authority = url.has_authority();
    quirks::set_pathname(url, path);
    if !has_authority {
        let prefix = if url.path().starts_with("//") { "/." } else { "" };
        let href = format!("{}:{prefix}{}", url.scheme(), &url[Position::BeforePath..]);
        *url = Url::parse(&href).expect("only a host can be invalid, and this URL has none");
    }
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

fn parse_query(Text(query): Text) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(name, value)| vec![name.into(), value.into()]).collect()
}

fn escape_query(Text(text): Text) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn read_data_url(ctx: Ctx<'_>, Text(href): Text) -> Result<Option<Object<'_>>> {
    let Ok(url) = DataUrl::process(&href) else { return Ok(None) };
    let Ok((bytes, _fragment)) = url.decode_to_vec() else { return Ok(None) };
    Ok(Some(object!(ctx, { "type": url.mime_type().to_string(), "bytes": Bytes(bytes) })))
}

fn parse_media_type(ctx: Ctx<'_>, Text(text): Text) -> Result<Option<Object<'_>>> {
    let Ok(mime) = text.parse::<Mime>() else { return Ok(None) };
    Ok(Some(object!(ctx, {
        "text": mime.to_string(),
        "essence": format!("{}/{}", mime.type_, mime.subtype),
        "boundary": mime.get_parameter("boundary"),
    })))
}
