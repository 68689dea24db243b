//! `file:` URLs, for which the `url` crate follows an old edition of the URL standard. It drops the empty
//! segments at the start of a path, and the host before a Windows drive letter.
//!
//! This module only splits a URL and finds its drive letter. The crate still parses the host. It also parses all
//! that follows the drive letter, as a part of a `ws:` URL, for which the standard has the same rules.

use rquickjs::{Ctx, Object, Result};
use url::{Position, Url, quirks};

use super::convert::object;

pub struct FileUrl {
    /// A `file:` URL that holds only the host.
    root: Url,
    path: String,
    /// A URL that holds the query and the fragment.
    tail: Url,
}

impl FileUrl {
    /// Parses `text`, which the `url` crate has resolved to a `file:` URL.
    pub fn parse(text: &str, base: Option<&Self>) -> Option<Self> {
        let text = text.trim_matches(|character| character <= ' ').replace(['\t', '\n', '\r'], "");
        let has_scheme = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
        let text = if has_scheme { &text[5..] } else { &text };
        let (path, suffix) = text.split_at(text.find(['?', '#']).unwrap_or(text.len()));
        let path = path.replace('\\', "/");

        if let Some(rest) = path.strip_prefix("//") {
            let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            return match drive_letter(rest) {
                Some(_) => Self::new("", rest, suffix),
                None => Self::new(host, path.strip_prefix('/').unwrap_or(path), suffix),
            };
        }
        let Some(base) = base else { return Self::new("", path.strip_prefix('/').unwrap_or(&path), suffix) };
        let host = quirks::host(&base.root);
        let base_path = &base.path[1..];
        if path.is_empty() {
            let query = if suffix.starts_with('?') {
                ""
            } else {
                &base.tail[Position::AfterPath..Position::AfterQuery]
            };
            return Self::new(host, base_path, &format!("{query}{suffix}"));
        }
        let relative = path.strip_prefix('/').unwrap_or(&path);
        let base_drive = drive_letter(base_path).map(|letter| format!("{letter}:/")).unwrap_or_default();
        let folder = match base_path.rfind('/') {
            _ if drive_letter(relative).is_some() => "",
            Some(slash) if !path.starts_with('/') => &base_path[..=slash],
            _ => &base_drive,
        };
        Self::new(host, &format!("{folder}{relative}"), suffix)
    }

    /// `path` lacks its first slash. `suffix` is the query and the fragment.
    fn new(host: &str, path: &str, suffix: &str) -> Option<Self> {
        let root = Url::parse(&format!("file://{host}/")).ok()?;
        // The drive letter stays out of the parser, because `..` does not remove it.
        let (drive, rest) = match drive_letter(path) {
            Some(letter) => (format!("/{letter}:"), path[2..].to_owned()),
            None => (String::new(), format!("/{path}")),
        };
        let tail = Url::parse(&format!("ws://host{rest}{suffix}")).ok()?;
        let path = if rest.is_empty() { drive } else { drive + &tail.path().replace('^', "%5E") };
        Some(Self { root, path, tail })
    }

    /// Sets one part. Returns `None` if the part is `protocol`, so the URL may stop being a `file:` URL.
    pub fn with_part(mut self, part: &str, value: &str) -> Option<Self> {
        match part {
            "host" => _ = quirks::set_host(&mut self.root, value),
            "hostname" => _ = quirks::set_hostname(&mut self.root, value),
            "search" => quirks::set_search(&mut self.tail, value),
            "hash" => quirks::set_hash(&mut self.tail, value),
            "pathname" => {
                // The fragment keeps the parser from trimming the path.
                let path = value.replace('?', "%3F").replace('#', "%23").replace('\\', "/");
                self.path = Self::new("", path.strip_prefix('/').unwrap_or(&path), "#")?.path;
            }
            "protocol" => return None,
            _ => {}
        }
        Some(self)
    }

    /// Returns the SDK's `UrlParts`.
    pub fn parts<'js>(&self, ctx: &Ctx<'js>) -> Result<Object<'js>> {
        let host = quirks::host(&self.root);
        Ok(object!(ctx, {
            "href": format!("file://{host}{}{}", self.path, &self.tail[Position::AfterPath..]),
            "origin": "null",
            "protocol": "file:",
            "username": "",
            "password": "",
            "host": host,
            "hostname": host,
            "port": "",
            "pathname": &*self.path,
            "search": quirks::search(&self.tail),
            "hash": quirks::hash(&self.tail),
        }))
    }
}

/// Returns the drive letter if the first segment of `path` is one, such as `C:` or `C|`.
fn drive_letter(path: &str) -> Option<char> {
    match path.as_bytes() {
        [letter, b':' | b'|'] | [letter, b':' | b'|', b'/', ..] if letter.is_ascii_alphabetic() => {
            Some(char::from(*letter))
        }
        _ => None,
    }
}
