//! The character set of an HTTP body.

use std::borrow::Cow;

use ByteOrder::{BigEndian, LittleEndian};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Charset {
    #[default]
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
    /// Any other character set that browsers know, such as ISO-8859-1 or Shift_JIS. These encode ASCII as UTF-8 does.
    Legacy(&'static Encoding),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ByteOrder {
    BigEndian,
    LittleEndian,
}

/// A body that has been decoded as text.
pub struct Decoded<'a> {
    /// The text.
    pub text: Cow<'a, str>,
    /// False if some bytes were not valid, and became U+FFFD.
    pub is_exact: bool,
}

impl Charset {
    /// The character set that a `charset` parameter names.
    pub(crate) fn named(label: &str) -> Option<Self> {
        match &*label.to_ascii_lowercase() {
            // Browsers have no UTF-32, so `encoding_rs` has none.
            "utf-32" | "utf-32le" => Some(Self::Utf32(LittleEndian)),
            "utf-32be" => Some(Self::Utf32(BigEndian)),
            label => Encoding::for_label_no_replacement(label.as_bytes()).map(Self::from),
        }
    }

    /// The character set that a byte order mark declares, and the bytes after the mark.
    pub(crate) fn from_byte_order_mark(body: &[u8]) -> Option<(Self, &[u8])> {
        match body {
            [0xff, 0xfe, 0, 0, rest @ ..] => Some((Self::Utf32(LittleEndian), rest)),
            [0, 0, 0xfe, 0xff, rest @ ..] => Some((Self::Utf32(BigEndian), rest)),
            _ => Encoding::for_bom(body).map(|(encoding, length)| (encoding.into(), &body[length..])),
        }
    }

    /// The forms of UTF-16 and UTF-32 that a body may be in, judging by its first two bytes. Text nearly always
    /// starts with a byte order mark or an ASCII character, and in those forms an ASCII character has a zero byte.
    pub(crate) fn suspected(start: &[u8]) -> &'static [Self] {
        match start {
            [0, 0, ..] => &[Self::Utf32(BigEndian)],
            [0xfe, 0xff, ..] | [0, _, ..] => &[Self::Utf16(BigEndian)],
            [0xff, 0xfe, ..] | [_, 0, ..] => &[Self::Utf16(LittleEndian), Self::Utf32(LittleEndian)],
            _ => &[],
        }
    }

    /// The bytes of `text` in this character set.
    pub(crate) fn encode(self, text: &str) -> Cow<'_, [u8]> {
        match self {
            Self::Utf8 => text.as_bytes().into(),
            Self::Utf16(BigEndian) => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16(LittleEndian) => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf32(BigEndian) => text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
            Self::Utf32(LittleEndian) => text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
            Self::Legacy(encoding) => encoding.encode(text).0,
        }
    }

    /// Decodes `bytes`, which have no byte order mark.
    pub(crate) fn decode(self, bytes: &[u8]) -> Decoded<'_> {
        let encoding = match self {
            Self::Utf8 => UTF_8,
            Self::Utf16(BigEndian) => UTF_16BE,
            Self::Utf16(LittleEndian) => UTF_16LE,
            Self::Utf32(BigEndian) => return decode_utf32(bytes, u32::from_be_bytes),
            Self::Utf32(LittleEndian) => return decode_utf32(bytes, u32::from_le_bytes),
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
            Self::Utf16(BigEndian)
        } else if encoding == UTF_16LE {
            Self::Utf16(LittleEndian)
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
