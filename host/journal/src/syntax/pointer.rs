//! Pointers to sensitive fields.
//!
//! A pointer is a JSON Pointer (RFC 6901) with one addition: the segment `*` matches every key of an object
//! and every index of an array. The empty pointer selects the whole value.

use std::borrow::Cow;

/// The text that replaces a sensitive value.
pub const MASKED: &str = "[masked]";

const WILDCARD: &str = "*";

/// Writes an object's key as a segment of a pointer.
pub fn escape_key(key: &str) -> Cow<'_, str> {
    if key.contains(['~', '/']) { key.replace('~', "~0").replace('/', "~1").into() } else { key.into() }
}

/// Follows `pointer` into the member `key` of an object or an array, and returns the rest of the pointer.
///
/// Returns `None` if the pointer has no first segment, or if that segment does not match `key`.
pub fn descend<'a>(pointer: &'a str, key: &str) -> Option<&'a str> {
    let segments = pointer.strip_prefix('/')?;
    let (first, rest) = segments.split_at(segments.find('/').unwrap_or(segments.len()));
    (first == WILDCARD || first == escape_key(key)).then_some(rest)
}

/// Returns true if masking `pointer` would hide all or part of the value at `path`, which is a list of keys.
pub fn overlaps<'a>(pointer: &str, path: impl IntoIterator<Item = &'a str>) -> bool {
    let mut remaining = pointer;
    for key in path {
        if remaining.is_empty() {
            break;
        }
        match descend(remaining, key) {
            Some(rest) => remaining = rest,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_overlaps_the_values_above_and_below_it() {
        for pointer in ["", "/a~1b", "/a~1b/id", "/*/id", "/a~1b/id/digits"] {
            assert!(overlaps(pointer, ["a/b", "id"]), "{pointer}");
        }
        for pointer in ["/a", "/a/b", "/a~1b/name", "/*/name"] {
            assert!(!overlaps(pointer, ["a/b", "id"]), "{pointer}");
        }
    }
}
