//! Protects stored events against disclosure and tampering.
//!
//! A [`RecordEncoder`] turns an event into its stored record in three steps:
//!
//! 1. A large payload is split into [chunks](Chunk), which are stored apart from the event.
//! 2. If the execution has a data subject, the payload is *sealed*: encrypted and authenticated with a
//!    [`Key`].
//! 3. The record is [linked](Link) to the previous record by a hash, and is signed if there is a [`Signer`].
//!
//! A stored payload has one of three forms. They cannot be confused, because JSON never begins with `~`.
//!
//! - The JSON itself.
//! - `~c`, followed by the [addresses of the payload's chunks](ChunkRef).
//! - `~s`, followed by one of the first two forms sealed, a space, and the payload's
//!   [shape](crate::Body::shape) in the clear.
//!
//! This folder also masks sensitive fields when a record is read. It does not fetch keys or chunks, and knows
//! nothing of the state. All of the cryptography comes from AWS-LC and BLAKE3.

mod chain;
mod chunks;
mod encoder;
mod key;
mod mask;
mod shape;

pub use chain::{BrokenEvent, Link, PublicKey, Signer, Verifier};
pub use chunks::{Chunk, ChunkAddress, ChunkRef};
pub use encoder::RecordEncoder;
pub use key::Key;
pub(crate) use key::{open_if_keyed, seal_if_keyed};
pub use shape::ERASED;
