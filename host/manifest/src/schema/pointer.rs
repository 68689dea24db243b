//! Writing JSON pointers.

/// Escapes an object's key for use as one segment of a JSON pointer, as RFC 6901 requires.
pub(super) fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
