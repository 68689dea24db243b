//! What an error means for a step.

use loom_engine::attempt::Report;
use loom_journal::{Failure, FailureKind, code};
use loom_store::Fault;
use tokio_postgres::Error;

/// The SQLSTATEs that may pass: a lost connection, a conflict, a want of resources, a shutdown, a fault of the
/// server's machine, a lock that is taken, and a session or a transaction that took too long.
const TRANSIENT: [&str; 8] = ["08", "40", "53", "57", "58", "55P03", "25P03", "25P04"];
/// A write in a read-only transaction. A standby gives this, and so does a primary that has been demoted.
const READ_ONLY: &str = "sql.25006";
/// The codes that say that the server has gone or has changed its role, as in a failover.
const FAILOVER: [&str; 4] = [code::NETWORK, "sql.08", "sql.57P", READ_ONLY];

pub(crate) type Ended<T> = Result<T, Report>;

pub(crate) fn refused(code: &str, message: String) -> Report {
    Report::Interrupted(Failure::permanent(code, message))
}

pub(crate) fn failure(error: Error) -> Failure {
    let state = error.code().map(|state| state.code().to_owned());
    let may_pass = state
        .as_ref()
        .map_or(error.is_closed() || is_io(&error), |state| TRANSIENT.iter().any(|it| state.starts_with(it)));
    let code = state
        .map_or(if may_pass { code::NETWORK } else { code::INVALID }.into(), |state| format!("sql.{state}"));
    Failure::new(
        if may_pass { FailureKind::Transient } else { FailureKind::Permanent },
        &code,
        Fault::from(error).message(),
    )
}

fn is_io(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>())
}

/// Before the key is taken, a failure says nothing of earlier attempts.
pub(crate) fn early(error: Error) -> Report {
    Report::Interrupted(failure(error))
}

pub(crate) fn late(error: Error) -> Report {
    Report::Failed(failure(error))
}

/// Whether `report` shows that the other connections to the same server are of no more use. If the step
/// `may_write`, a server that will not let it is on its way out, so the failure becomes transient.
pub(crate) fn note_failover(report: &mut Report, may_write: bool) -> bool {
    let (Report::Failed(failure) | Report::Interrupted(failure)) = report else { return false };
    if failure.code == READ_ONLY && may_write {
        failure.kind = FailureKind::Transient;
    }
    failure.kind == FailureKind::Transient && FAILOVER.iter().any(|code| failure.code.starts_with(code))
}
