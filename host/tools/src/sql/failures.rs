//! What an error of the database means for a step.

use loom_engine::attempt::Report;
use loom_journal::{Failure, FailureKind, code};
use loom_store::Fault;
use tokio_postgres::Error;

/// A SQLSTATE that starts with one of these may pass by itself.
const TRANSIENT_STATES: [&str; 8] = [
    "08",    // The connection was lost.
    "40",    // The transaction conflicted with another.
    "53",    // The server is short of resources.
    "57",    // The server is shutting down, or cancelled the statement.
    "58",    // The server's machine has a fault.
    "55P03", // A lock was not available.
    "25P03", // The session was idle for too long.
    "25P04", // The transaction took too long.
];
/// The code for a write in a read-only transaction. A standby gives it, and so does a primary that has been demoted.
const READ_ONLY: &str = "sql.25006";
/// A code that starts with one of these says that the server has gone or has changed its role, as in a failover.
const FAILOVER_CODES: [&str; 4] = [code::NETWORK, "sql.08", "sql.57P", READ_ONLY];

pub(super) fn to_failure(error: Error) -> Failure {
    let (kind, code) = match error.code().map(|state| state.code()) {
        Some(state) if TRANSIENT_STATES.iter().any(|prefix| state.starts_with(prefix)) => {
            (FailureKind::Transient, format!("sql.{state}"))
        }
        Some(state) => (FailureKind::Permanent, format!("sql.{state}")),
        None if error.is_closed() || is_io(&error) => (FailureKind::Transient, code::NETWORK.into()),
        None => (FailureKind::Permanent, code::INVALID.into()),
    };
    Failure::new(kind, &code, Fault::from(error).message())
}

fn is_io(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>())
}

/// The report for a step that Loom itself refuses.
pub(super) fn refused(code: &str, message: String) -> Report {
    Report::Interrupted(Failure::permanent(code, message))
}

/// The report for an error before the step's key has been claimed. It says nothing of what earlier attempts did.
pub(super) fn failed_before_claim(error: Error) -> Report {
    Report::Interrupted(to_failure(error))
}

/// The report for an error after the step's key has been claimed. No earlier attempt can have been committed.
pub(super) fn failed_after_claim(error: Error) -> Report {
    Report::Failed(to_failure(error))
}

/// Returns true if `report` shows a failover, after which the other connections to the server are stale too.
///
/// A server that is read-only for a step that `may_write` has been demoted. This makes that failure transient.
pub(super) fn detect_failover(report: &mut Report, may_write: bool) -> bool {
    let (Report::Failed(failure) | Report::Interrupted(failure)) = report else { return false };
    if failure.code == READ_ONLY && may_write {
        failure.kind = FailureKind::Transient;
    }
    failure.kind == FailureKind::Transient && FAILOVER_CODES.iter().any(|code| failure.code.starts_with(code))
}
