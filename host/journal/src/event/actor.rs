//! Who gave a command.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::payload::Start;

crate::documents! {
    derive(Default, PartialEq, Deserialize, schemars::JsonSchema);

    /// Tells apart callers who have the same name.
    #[schemars(rename = "CallerIdentity")]
    Identity {
        ;
        /// The id of a stored token. A later token with the same name has another id.
        token: Arc<str>,
        /// The issuer of a JWT.
        issuer: Arc<str>,
        /// The subject of a JWT.
        subject: Arc<str>,
        /// What the caller presented, if it was only made with the token or the JWT above.
        via: Delegation,
        /// Who the scoped token or the link was made for.
        #[serde(rename = "for")]
        made_for: Arc<str>
    }
}

/// The giver of a command, on the way to the log. The log keeps the name and the identity in two fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredActor")]
pub struct Actor {
    /// A name for people, such as a token's name or `local:USER`.
    pub name: Arc<str>,
    /// What tells the actor from others with that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Arc<Identity>>,
}

/// Mail that an earlier version of Loom has stored holds only the name.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredActor {
    Name(Arc<str>),
    Whole { name: Arc<str>, identity: Option<Arc<Identity>> },
}

impl From<StoredActor> for Actor {
    fn from(stored: StoredActor) -> Self {
        match stored {
            StoredActor::Name(name) => Self::named(name),
            StoredActor::Whole { name, identity } => Self { name, identity },
        }
    }
}

impl Actor {
    /// Returns an actor who has only a name.
    pub fn named(name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), identity: None }
    }
}

impl Start {
    /// Who started the execution, or who started its first ancestor.
    pub fn owner(&self) -> Option<Actor> {
        Some(Actor { name: self.owner.clone()?, identity: self.owner_identity.clone() })
    }
}

/// A credential that one caller makes for somebody else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delegation {
    /// A token for one execution or entity.
    ScopedToken,
    /// An approval link.
    Link,
}
