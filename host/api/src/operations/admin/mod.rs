//! What only an operator may do.

mod audit;
mod deployment;
mod doctor;
mod exports;
mod forks;
mod keys;
mod migration;
mod retention;
mod subjects;
mod tokens;

pub use audit::*;
pub use deployment::*;
pub use doctor::*;
pub use exports::*;
pub use forks::*;
pub use keys::*;
pub use migration::*;
pub use retention::*;
pub use subjects::*;
pub use tokens::*;
