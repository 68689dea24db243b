//! The character set of an HTTP body.

use std::borrow::Cow;

use ByteOrder::{Big, Little};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A way to write text as bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Charset {
    /// UTF-8.
    #[default]
    Utf8,
    /// UTF-16.
    Utf16(ByteOrder),
    /// UTF-32.
    Utf32(ByteOrder),
    /// Any other that browsers know, such as ISO-8859-1 or Shift_JIS. These write ASCII as UTF-8 does.
    Legacy(&'static Encoding),
}

/// Which end of a wide character is written first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ByteOrder {
    /// The most significant byte.
    Big,
    /// The least significant byte.
    Little,
}

/// Decoded text.
pub struct Decoded<'a> {
    /// The text.
    pub text: Cow<'a, str>,
    /// False if some bytes were not valid, and became U+FFFD.
    pub is_exact: bool,
}

impl Charset {
    /// The character set that a `charset` parameter names.
    pub fn named(label: &str) -> Option<Self> {
        match &*label.to_ascii_lowercase() {
            // Browsers have no UTF-32, so `encoding_rs` has none.
            "utf-32" | "utf-32le" => Some(Self::Utf32(Little)),
            "utf-32be" => Some(Self::Utf32(Big)),
            label => Encoding::for_label_no_replacement(label.as_bytes()).map(Self::from),
        }
    }

    /// The character set that a byte order mark declares, and the bytes after the mark.
    pub fn marked(body: &[u8]) -> Option<(Self, &[u8])> {
        match body {
            [0xff, 0xfe, 0, 0, rest @ ..] => Some((Self::Utf32(Little), rest)),
            [0, 0, 0xfe, 0xff, rest @ ..] => Some((Self::Utf32(Big), rest)),
            _ => Encoding::for_bom(body).map(|(encoding, length)| (encoding.into(), &body[length..])),
        }
    }

    /// The wide character sets that a body may be in, judging by its first two bytes. Text nearly
    /// always starts with a byte order mark or with ASCII, which has a zero byte in those sets.
    pub fn suspected(start: &[u8]) -> &'static [Self] {
        match start {
            [0, 0, ..] => &[Self::Utf32(Big)],
            [0xfe, 0xff, ..] | [0, _, ..] => &[Self::Utf16(Big)],
            [0xff, 0xfe, ..] | [_, 0, ..] => &[Self::Utf16(Little), Self::Utf32(Little)],
            _ => &[],
        }
    }

    /// The bytes of `text` in this character set.
    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        match self {
            Self::Utf8 => text.as_bytes().into(),
            Self::Utf16(Big) => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16(Little) => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf32(Big) => text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
            Self::Utf32(Little) => text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
            Self::Legacy(encoding) => encoding.encode(text).0,
        }
    }

    /// Reads `bytes`, which have no byte order mark.
    pub fn decode(self, bytes: &[u8]) -> Decoded<'_> {
        let encoding = match self {
            Self::Utf8 => UTF_8,
            Self::Utf16(Big) => UTF_16BE,
            Self::Utf16(Little) => UTF_16LE,
            Self::Utf32(Big) => return decode_utf32(bytes, u32::from_be_bytes),
            Self::Utf32(Little) => return decode_utf32(bytes, u32::from_le_bytes),
            Self::Legacy(encoding) => encoding,
        };
        let (text, has_errors) = encoding.decode_without_bom_handling(bytes);
        Decoded { text, is_exact: !has_errors }
    }
}

impl From<&'static Encoding> for Charset {
    fn from(encoding: &'static Encoding) -> Self {
        if encoding == UTF_8 {
            Self::Utf8
        } else if encoding == UTF_16BE {
            Self::Utf16(Big)
        } else if encoding == UTF_16LE {
            Self::Utf16(Little)
        } else {
            Self::Legacy(encoding)
        }
    }
}

fn decode_utf32(bytes: &[u8], number: fn([u8; 4]) -> u32) -> Decoded<'static> {
    let chars = bytes.chunks(4).map(|unit| char::from_u32(number(unit.try_into().ok()?)));
    let is_exact = chars.clone().all(|c| c.is_some());
    Decoded { text: chars.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect(), is_exact }
}
