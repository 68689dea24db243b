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

impl Start {
    /// Who started the execution, or who started its first ancestor.
    pub fn owner(&self) -> Option<Arc<str>> {
        self.owner.clone()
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
