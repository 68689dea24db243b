//! The types that identify executions, events, frames and modules.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use crate::syntax::id::{
    CHILD_SEPARATOR, GENERATION_SEPARATOR, TENANT_SEPARATOR, parse_generation, parse_tenant,
};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

macro_rules! newtype {
    ($(#[$attribute:meta])* $name:ident($inner:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

newtype! {
    /// An event's position in its log, counted from 0.
    #[derive(Copy, Default)]
    Sequence(u64)
}
newtype! {
    /// A frame's position among the flow's calls, counted from 0. The flow uses it as the call's handle.
    #[derive(Copy)]
    FrameNo(u32)
}
newtype! {
    /// An execution's id, such as `order-7`. A child of that execution is `order-7/ship`, and its successor
    /// is `order-7~1`. A tenant's ids begin with its name, as in `acme~~order-7`, so two tenants never share
    /// an id.
    ExecutionId(Arc<str>)
}
newtype! {
    /// Identifies a module by the hash of its content. It is written `blake3:<hex>`.
    Fingerprint(Arc<str>)
}

impl Sequence {
    /// Returns the position after this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl ExecutionId {
    /// Resolves an id that `tenant` gave. The tenant's prefix is added unless `id` already has that prefix,
    /// so a tenant cannot name another tenant's execution.
    pub fn for_tenant(tenant: Option<&str>, id: &str) -> Self {
        let (given_tenant, _) = parse_tenant(id);
        match tenant {
            Some(tenant) if given_tenant != Some(tenant) => {
                Self(format!("{tenant}{TENANT_SEPARATOR}{id}").into())
            }
            _ => id.into(),
        }
    }

    /// Returns the tenant that the execution runs for.
    pub fn tenant(&self) -> Option<&str> {
        parse_tenant(&self.0).0
    }

    /// Returns the id without its tenant's prefix.
    pub fn without_tenant(&self) -> &str {
        parse_tenant(&self.0).1
    }

    /// Returns the id of the child that this execution spawns with the operation id `operation`.
    pub fn child(&self, operation: &str) -> Self {
        Self(format!("{self}{CHILD_SEPARATOR}{operation}").into())
    }

    /// Returns the id of the execution that this execution continues as.
    pub fn successor(&self) -> Self {
        let (chain, generation) = self.split_generation();
        Self(format!("{chain}{GENERATION_SEPARATOR}{}", generation.unwrap_or(0) + 1).into())
    }

    /// Returns the chain's id, and the generation if this id ends in one.
    pub fn split_generation(&self) -> (&str, Option<u64>) {
        parse_generation(&self.0)
    }

    /// Returns the execution's place in its chain, from 0.
    pub fn generation(&self) -> u64 {
        self.split_generation().1.unwrap_or(0)
    }

    /// Returns the id with an explicit generation, such as `order-7~0`. A lookup of that text finds this
    /// execution, whereas an id with no generation finds the latest execution of the chain.
    pub fn with_generation(&self) -> String {
        let (chain, generation) = self.split_generation();
        format!("{chain}{GENERATION_SEPARATOR}{}", generation.unwrap_or(0))
    }

    /// Returns the id of the first execution of the chain. A chain is an execution and its successors.
    pub fn chain(&self) -> Self {
        self.split_generation().0.into()
    }

    /// If this execution belongs to `chain` or descends from it, returns the generation of the execution of
    /// `chain` that it is or descends from.
    pub fn generation_within(&self, chain: &Self) -> Option<u64> {
        let rest = self.0.strip_prefix(&*chain.0)?;
        let suffix = rest.split(CHILD_SEPARATOR).next().unwrap_or_default();
        let (ancestor, generation) = parse_generation(&self.0[..chain.0.len() + suffix.len()]);
        (ancestor == &*chain.0).then_some(generation.unwrap_or(0))
    }

    /// Returns the id that a client chose, from which this id descends through children and successors.
    pub fn root(&self) -> Self {
        let mut parts = self.without_tenant().split([CHILD_SEPARATOR, GENERATION_SEPARATOR]);
        Self::for_tenant(self.tenant(), parts.next().unwrap_or_default())
    }
}

impl From<&str> for ExecutionId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl Fingerprint {
    /// Hashes a `.wasm` file.
    pub fn of(module: &[u8]) -> Self {
        Self(format!("blake3:{}", blake3::hash(module)).into())
    }
}

/// Turns any text into a name that can be stored and typed as part of an id. An ordinary name is unchanged.
///
/// Control characters and the characters in `reserved` are percent-encoded. So is the first character of the
/// host's own prefix `__loom`. Empty text becomes `%`. Very long text is truncated, and its hash is appended.
/// Stored logs depend on these exact results.
pub fn escape_id<'a>(text: &'a str, reserved: &[char]) -> Cow<'a, str> {
    /// The largest value that `limits.name` may have.
    const MAX_BYTES: usize = 1024;
    const TRUNCATED_BYTES: usize = 100;

    if text.is_empty() {
        return "%".into();
    }
    let needs_escape = |c: char| c.is_control() || reserved.contains(&c);
    let has_host_prefix = text.starts_with("__loom");
    if text.len() <= MAX_BYTES && !has_host_prefix && !text.contains(needs_escape) {
        return text.into();
    }
    let mut id = String::new();
    for (offset, c) in text.char_indices().take_while(|(offset, _)| *offset <= MAX_BYTES) {
        if needs_escape(c) || (offset == 0 && has_host_prefix) {
            id.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            id.push(c);
        }
    }
    if id.len() > MAX_BYTES {
        id.truncate(id.floor_char_boundary(TRUNCATED_BYTES));
        id += &format!("%{}", Digest::of(&[text.as_bytes()]));
    }
    id.into()
}
