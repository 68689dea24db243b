//! The native functions behind `URL` and `URLSearchParams`.

use rquickjs::{Ctx, Object, Result, function::Func};
use url::{Url, form_urlencoded, quirks};

use super::convert::{Text, object};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("parseUrl", Func::from(parse_url))?;
    native.set("setUrlPart", Func::from(set_url_part))?;
    native.set("parseQuery", Func::from(parse_query))?;
    native.set("escapeQuery", Func::from(escape_query))
}

fn parse_url(ctx: Ctx<'_>, Text(text): Text, base: Option<Text>) -> Result<Option<Object<'_>>> {
    let parsed = match base {
        Some(Text(base)) => Url::parse(&base).and_then(|base| base.join(&text)),
        None => Url::parse(&text),
    };
    let Ok(url) = parsed else { return Ok(None) };
    Ok(Some(url_parts(&ctx, &url)?))
}

fn set_url_part(ctx: Ctx<'_>, href: String, part: String, Text(value): Text) -> Result<Object<'_>> {
    let url = &mut Url::parse(&href).expect("`href` comes from a parsed URL");
    // The URL standard says that a setter ignores an invalid value.
    match &*part {
        "protocol" => _ = quirks::set_protocol(url, &value),
        "username" => _ = quirks::set_username(url, &value),
        "password" => _ = quirks::set_password(url, &value),
        "host" => _ = quirks::set_host(url, &value),
        "hostname" => _ = quirks::set_hostname(url, &value),
        "port" => _ = quirks::set_port(url, &value),
        "pathname" => quirks::set_pathname(url, &value),
        "search" => quirks::set_search(url, &value),
        "hash" => quirks::set_hash(url, &value),
        _ => {}
    }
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

fn parse_query(Text(query): Text) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(name, value)| vec![name.into(), value.into()]).collect()
}

fn escape_query(Text(text): Text) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
