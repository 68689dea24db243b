//! The limits on an approval link that a manifest, a flow and a caller all have to keep.

const MAX_RECIPIENT_BYTES: usize = 256;

/// Checks the `for` of a link. The error does not quote it, because it may be sensitive.
pub fn check_recipient(text: &str) -> Result<(), String> {
    if text.is_empty() || text.len() > MAX_RECIPIENT_BYTES || text.contains(char::is_control) {
        return Err(format!("`for` must have 1 to {MAX_RECIPIENT_BYTES} bytes, and no control character"));
    }
    Ok(())
}
