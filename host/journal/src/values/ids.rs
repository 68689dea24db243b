//! Identifiers.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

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
    /// An event's place in its log, from 0.
    #[derive(Copy, Default)]
    Sequence(u64)
}
newtype! {
    /// A frame's place in issue order, from 0. It is also the guest's handle.
    #[derive(Copy)]
    FrameNo(u32)
}
newtype! {
    /// Names an execution: `order-7`, its child `order-7/ship`, its successor `order-7~1`. A
    /// tenant's ids begin with its name, as in `acme~~order-7`, so that no two tenants' can meet.
    ExecutionId(Arc<str>)
}
newtype! {
    /// Names a module by its content: `blake3:<hex>`.
    Fingerprint(Arc<str>)
}

impl Sequence {
    /// The place after this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Ends a tenant's name in an id. Nothing else puts two of these together.
const TENANT_END: &str = "~~";

impl ExecutionId {
    /// What `id` means to `tenant`. An id of its own is as it is, and no other's can be written.
    pub fn within(tenant: Option<&str>, id: &str) -> Self {
        match tenant {
            Some(tenant) if Self::from(id).tenant() != Some(tenant) => {
                Self(format!("{tenant}{TENANT_END}{id}").into())
            }
            _ => id.into(),
        }
    }

    /// Whom it runs for.
    pub fn tenant(&self) -> Option<&str> {
        self.0.split_once(TENANT_END).map(|(tenant, _)| tenant)
    }

    /// It without its tenant.
    pub fn local(&self) -> &str {
        self.0.split_once(TENANT_END).map_or(&self.0, |(_, local)| local)
    }

    /// The id of the child that the operation `operation` starts.
    pub fn child(&self, operation: &str) -> Self {
        Self(format!("{self}/{operation}").into())
    }

    /// The id of the execution that this one continues as.
    pub fn successor(&self) -> Self {
        let (chain, generation) = self.split();
        Self(format!("{chain}~{}", generation.unwrap_or(0) + 1).into())
    }

    /// The chain's id, and the generation if this id ends in one.
    pub fn split(&self) -> (&str, Option<u64>) {
        let numbered = self
            .local()
            .rsplit_once('~')
            .and_then(|(_, number)| Some((number.len() + 1, number.parse().ok()?)));
        numbered.map_or((&self.0, None), |(length, generation)| {
            (&self.0[..self.0.len() - length], Some(generation))
        })
    }

    /// It with its generation, so that it reaches this execution and not its chain's latest.
    pub fn exactly(&self) -> String {
        let (chain, generation) = self.split();
        format!("{chain}~{}", generation.unwrap_or(0))
    }

    /// The first execution of this one's chain.
    pub fn chain(&self) -> Self {
        self.split().0.into()
    }

    /// The chosen id that this one descends from.
    pub fn root(&self) -> Self {
        Self::within(self.tenant(), self.local().split(['/', '~']).next().unwrap_or_default())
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

/// 128 bits, written in hex: a request hash, a random seed or an idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, schemars::JsonSchema)]
pub struct Digest(#[schemars(with = "String")] pub u128);

impl Digest {
    /// Hashes `parts`, each with its length, so that no two lists collide by concatenation.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let hash = hasher.finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|i| hash.as_bytes()[i])))
    }

    /// A digest that depends on this one, and on nothing else but `purpose` and `name`.
    pub fn derive(self, purpose: &str, name: &str) -> Self {
        Self::of(&[&self.0.to_be_bytes(), purpose.as_bytes(), name.as_bytes()])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u128::from_str_radix(&<Cow<'_, str>>::deserialize(deserializer)?, 16)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

/// `text` in a form that can be stored and typed as part of an id. A plain name stays as it is.
///
/// Control characters and those in `reserved` are percent-encoded, and so is the start of the host's own
/// prefix `__loom`. Very long text is cut and given its hash. Stored logs depend on these exact results.
pub fn plain_id<'a>(text: &'a str, reserved: &[char]) -> Cow<'a, str> {
    /// The most that `limits.name` may be.
    const LONGEST: usize = 1024;
    const KEPT_OF_LONG: usize = 100;

    let needs_escape = |c: char| c.is_control() || reserved.contains(&c);
    let is_hosts = text.starts_with("__loom");
    if text.is_empty() {
        return "%".into();
    } else if text.len() <= LONGEST && !is_hosts && !text.contains(needs_escape) {
        return text.into();
    }
    let mut id = String::new();
    for (at, c) in text.char_indices().take_while(|(at, _)| *at <= LONGEST) {
        if needs_escape(c) || (at == 0 && is_hosts) {
            id.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            id.push(c);
        }
    }
    if id.len() > LONGEST {
        id.truncate(id.floor_char_boundary(KEPT_OF_LONG));
        id += &format!("%{}", Digest::of(&[text.as_bytes()]));
    }
    id.into()
}
