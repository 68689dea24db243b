//! How the ids of executions and frames are put together.
//!
//! | Id | Names |
//! |---|---|
//! | `order-7` | an execution whose id a client chose |
//! | `order-7/ship` | the child that `order-7` spawned with the operation id `ship` |
//! | `order-7~1` | the successor that `order-7` continued as. The number is its *generation* |
//! | `acme~~order-7` | the execution `order-7` of the tenant `acme` |
//! | `charge`, `charge#1` | the first and the second frame of one kind that are named `charge` |

use std::borrow::Cow;

/// Follows a tenant's name. No other part of an id has two `~` in a row.
pub const TENANT_SEPARATOR: &str = "~~";
/// Separates a parent's id from the id of the operation that spawned the child.
pub const CHILD_SEPARATOR: char = '/';
/// Separates a chain's id from a generation.
pub const GENERATION_SEPARATOR: char = '~';
/// Separates a frame's name from its repeat number.
pub const REPEAT_SEPARATOR: char = '#';
/// A name that becomes part of an execution's id may not contain these characters.
pub const RESERVED_CHARS: [char; 3] = [REPEAT_SEPARATOR, CHILD_SEPARATOR, GENERATION_SEPARATOR];

/// Splits an execution's id into its tenant, if it has one, and the rest.
pub fn parse_tenant(id: &str) -> (Option<&str>, &str) {
    // Most ids have no `~`, and a search for one character is much quicker than a search for two.
    if !id.contains(GENERATION_SEPARATOR) {
        return (None, id);
    }
    match id.split_once(TENANT_SEPARATOR) {
        Some((tenant, rest)) => (Some(tenant), rest),
        None => (None, id),
    }
}

/// Splits an execution's id into its chain's id and its generation, if it ends in one.
pub fn parse_generation(id: &str) -> (&str, Option<u64>) {
    // The tenant is removed first, so that `acme~~1` is not read as a generation.
    let (_, rest) = parse_tenant(id);
    if let Some((_, digits)) = rest.rsplit_once(GENERATION_SEPARATOR)
        && let Ok(generation) = digits.parse()
    {
        let chain_length = id.len() - digits.len() - GENERATION_SEPARATOR.len_utf8();
        return (&id[..chain_length], Some(generation));
    }
    (id, None)
}

/// Returns the id of a frame. `earlier_uses` counts the earlier frames that have the same kind and name.
pub fn frame_id(name: &str, earlier_uses: u32) -> Cow<'_, str> {
    match earlier_uses {
        0 => name.into(),
        _ => format!("{name}{REPEAT_SEPARATOR}{earlier_uses}").into(),
    }
}

/// Returns a frame's id without its repeat number.
pub fn frame_name(id: &str) -> &str {
    id.split_once(REPEAT_SEPARATOR).map_or(id, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_after_a_single_tilde_is_a_generation() {
        assert_eq!(parse_generation("order~12"), ("order", Some(12)));
        assert_eq!(parse_generation("acme~~7~1"), ("acme~~7", Some(1)));
        for id in ["order", "order~", "acme~~7", "order~1/ship"] {
            assert_eq!(parse_generation(id), (id, None));
        }
    }

    #[test]
    fn only_a_repeated_frame_has_a_number() {
        for (earlier_uses, id) in [(0, "charge"), (2, "charge#2")] {
            assert_eq!(frame_id("charge", earlier_uses), id);
            assert_eq!(frame_name(id), "charge");
        }
    }
}
