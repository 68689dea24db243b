//! What an error means for a step.

use loom_engine::Report;
use loom_journal::{Failure, FailureKind, code};
use loom_store::Fault;
use tokio_postgres::Error;

/// The SQLSTATEs that may pass: a lost connection, a conflict, a want of resources, a shutdown, a lock
/// that is taken, and a session that was idle for too long.
const TRANSIENT: [&str; 6] = ["08", "40", "53", "57", "55P03", "25P03"];

pub(crate) type Ended<T> = Result<T, Report>;

pub(crate) fn refused(code: &str, message: String) -> Report {
    Report::BrokeOff(Failure::permanent(code, message))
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
        Fault::from(error).0,
    )
}

fn is_io(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<std::io::Error>())
}

/// Before the key is taken, a failure says nothing of earlier attempts.
pub(crate) fn early(error: Error) -> Report {
    Report::BrokeOff(failure(error))
}

pub(crate) fn late(error: Error) -> Report {
    Report::Failed(failure(error))
}
