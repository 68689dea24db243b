//! Accepting the JWTs of an OpenID Connect provider.
//!
//! | File | Owns |
//! |---|---|
//! | `config` | the file that names the provider |
//! | `rules` | turning a JWT's claims into a grant |
//! | `discovery` | fetching the provider's endpoints and keys |
//! | `key_set` | checking a JWT against those keys |
//! | `provider` | keeping the keys fresh |
//!
//! Invariants:
//!
//! - A JWT never chooses an address, a key or a kind of algorithm. Its header only selects among the configured
//!   provider's public keys.
//! - One loop makes every request to the provider, and pauses between them. A caller can only wake that loop.
//! - A JWT that matches no rule allows nothing.

mod config;
mod discovery;
mod key_set;
mod provider;
mod rules;

pub use config::OidcConfig;
pub(crate) use provider::{Provider, SignIn};
