//! The log of one execution, and the state that is computed from it.
//!
//! An execution's log is an append-only list of [`Event`]s. A store keeps each event as a [`Record`].
//! Applying the events in order gives a [`State`]. That computation is called the *fold*.
//!
//! Each syscall that the flow makes adds a [`Frame`] to the state. [`State::interactions`] lists, in order,
//! when the flow made each call and when it received each outcome. A replay reads only the state, so a
//! checkpoint of the state can replace the events that produced it.
//!
//! The fold makes no decisions and reads no clock. This crate does no I/O and has no async code. Serde names,
//! hashes and the texts that the fold puts in a state are all stored formats, and must not change.
//!
//! Each module uses only the modules above it in this table.
//!
//! | Module | Owns |
//! |---|---|
//! | [`syntax`] | the syntax of ids and of pointers to sensitive fields |
//! | `values` | ids, JSON text, failures, usage and surfaces |
//! | `event` | the types of events, their payloads and their text form |
//! | `state` | the state and the fold |
//! | `protect` | chunking, encryption, the hash chain and masking |
//! | `packed` | checkpoints and archive segments |

mod event;
mod packed;
mod protect;
mod state;
pub mod syntax;
mod values;

pub use event::{
    Actor, Body, DamagedEvent, Delegation, Envelope, Event, FrameKind, Identity, Meta, Proof, Record, payload,
};
pub use packed::{FORMAT_VERSION, Packed, UnpackError};
pub use protect::{
    BrokenEvent, Chunk, ChunkAddress, ChunkRef, ERASED, Key, Link, PublicKey, RecordEncoder, Signer, Verifier,
};
pub use state::{
    AdmissionState, CancelState, Frame, Interaction, LogOrigin, Phase, RunningRequest, Settled, State,
    Status, Step, Work, entity_input, state_in_entity_input,
};
pub use syntax::pointer::MASKED;
pub use values::{
    Attributes, Digest, Dollars, ExecutionId, Failure, FailureKind, Fingerprint, FrameNo, Json, Millis,
    Outcome, SET_ATTRIBUTES, SURFACE_PATCH, Sequence, Surfaces, Usage, code, escape_id, excerpt, present,
};
