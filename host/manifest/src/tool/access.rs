//! What a tool may touch: folders, origins and secrets.

use std::{num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::Size;

/// All that a tool is granted outside its own memory. The default grants nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Access {
    /// The folders that the tool sees.
    pub dirs: Vec<Dir>,
    /// The origins that the tool may reach.
    pub egress: Vec<String>,
    /// The private address ranges that those origins may resolve to.
    pub private_networks: Vec<String>,
    /// The secrets that the tool sees only as placeholders.
    pub secrets: Vec<SecretSpec>,
    /// The secrets whose values the tool sees.
    pub plain_secrets: Vec<String>,
    /// The HTTP proxy that the tool's connections tunnel through.
    pub proxy: Option<String>,
    /// A PEM file of further certificate authorities to trust.
    pub ca: Option<PathBuf>,
    /// A PEM file with the certificate chain that the tool presents.
    pub client_cert: Option<PathBuf>,
    /// A PEM file with that certificate's key.
    pub client_key: Option<PathBuf>,
    /// The largest body that the tool may send or receive.
    pub max_body: Option<Size>,
    /// How many requests one attempt may have open.
    pub max_requests: Option<NonZeroU32>,
}

impl Access {
    /// True if the tool may write to some folder.
    pub fn has_writable_dir(&self) -> bool {
        self.dirs.iter().any(|dir| dir.writable)
    }
}

/// One of a tool's `secrets`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a secret is written \"NAME\", or { name = \"NAME\", hosts = [\"api.example.com\"], body = true }"
)]
pub enum SecretSpec {
    /// A secret that is given by its name alone. It is sent to the tool's only origin.
    Name(String),
    /// A secret that has settings of its own.
    Bound {
        /// The secret's name.
        name: String,
        /// The origins that the secret is sent to. The default is the tool's only origin.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hosts: Option<Vec<String>>,
        /// True if the secret also replaces its placeholder in the body of a request.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        body: bool,
    },
}

impl SecretSpec {
    /// The secret's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Name(name) | Self::Bound { name, .. } => name,
        }
    }

    /// The origins that the secret is sent to, if its entry names any.
    pub fn hosts(&self) -> Option<&[String]> {
        match self {
            Self::Name(_) => None,
            Self::Bound { hosts, .. } => hosts.as_deref(),
        }
    }

    /// True if the secret also replaces its placeholder in the body of a request.
    pub fn may_be_in_body(&self) -> bool {
        matches!(self, Self::Bound { body: true, .. })
    }
}

/// A folder that is granted to a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dir {
    /// The folder's path on the host.
    pub host: PathBuf,
    /// The path under which the tool sees the folder.
    pub guest: String,
    /// True if the tool may change what is in the folder.
    #[serde(default)]
    pub writable: bool,
}
