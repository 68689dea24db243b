//! The native functions behind `TextEncoder` and `TextDecoder`.

use std::{borrow::Cow, cell::RefCell};

use encoding_rs::{DecoderResult, Encoding};
use rquickjs::{Ctx, Function, Object, Result, function::Func};

use super::convert::{Bytes, Text, object};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("encodeText", Func::from(|Text(text)| Bytes(text.into())))?;
    native.set("decodeText", Func::from(decode_text))?;
    native.set("encodingName", Func::from(|Text(label)| encoding(&label).map(Encoding::name)))?;
    native.set("newTextDecoder", Func::from(new_text_decoder))
}

fn encoding(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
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

/// Returns a function that decodes one stream, a chunk at a time. If `is_fatal` is set, that function returns
/// `None` for bytes that are not valid.
fn new_text_decoder(ctx: Ctx<'_>, Text(name): Text, is_fatal: bool, keeps_bom: bool) -> Result<Function<'_>> {
    let encoding = encoding(&name).expect("the name comes from `encodingName`");
    let new_decoder = move || {
        if keeps_bom {
            encoding.new_decoder_without_bom_handling()
        } else {
            encoding.new_decoder_with_bom_removal()
        }
    };
    let decoder = RefCell::new(new_decoder());
    Function::new(ctx, move |Bytes(bytes): Bytes, is_last: bool| {
        let mut decoder = decoder.borrow_mut();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        let is_valid = if is_fatal {
            let (result, _) = decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last);
            result == DecoderResult::InputEmpty
        } else {
            _ = decoder.decode_to_string(&bytes, &mut text, is_last);
            true
        };
        // A decoder panics if it is used after the end of its stream.
        if is_last {
            *decoder = new_decoder();
        }
        is_valid.then_some(text)
    })
}
