//! The credential that a caller's authority comes from.

use std::sync::Arc;

use loom_journal::{Digest, Identity};
use serde::{Deserialize, Serialize};

/// Whoever made a scoped token or a link. What they made is valid only while
/// [`TokenStore::is_live`](super::TokenStore::is_live) is true of them.
///
/// Store it only in encrypted form, because it may hold a hash of `LOOM_TOKEN`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Maker {
    pub(super) name: Arc<str>,
    pub(super) credential: Credential,
}

impl Maker {
    /// The maker's name, as the log records it.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// How a caller has proved who they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Credential {
    /// The caller has opened the store, or is part of the host. This cannot be revoked.
    Local,
    /// The stored token with this id.
    Token(Arc<str>),
    /// The server's `LOOM_TOKEN`, which had this hash.
    Configured(Digest),
    /// A JWT from an identity provider.
    Jwt { issuer: Arc<str>, subject: Arc<str> },
}

impl Credential {
    /// What the log records of the credential.
    pub(super) fn identity(&self) -> Identity {
        match self.clone() {
            Self::Local | Self::Configured(_) => Identity::default(),
            Self::Token(id) => Identity { token: Some(id), ..Identity::default() },
            Self::Jwt { issuer, subject } => {
                Identity { issuer: Some(issuer), subject: Some(subject), ..Identity::default() }
            }
        }
    }
}
