//! Turns PostgreSQL's errors into faults, and decides which are permanent.

use tokio_postgres::{Error, error::SqlState};

use crate::traits::Fault;

/// The prefixes of the SQLSTATEs that blame one statement or its data. Every other state counts as passing,
/// because poolers and hosted services report their own trouble with all sorts of states.
const PERMANENT: [&str; 8] = [
    "21",    // A query found more rows than there can be.
    "22",    // A value is not valid.
    "23",    // A constraint is violated.
    "42",    // A table or a column is not as it should be.
    "54",    // A value exceeds one of the server's limits.
    "P0",    // A trigger refused the row.
    "XX001", // A table is corrupt.
    "XX002", // An index is corrupt.
];

/// These states match a prefix in [`PERMANENT`], but count as passing.
const EXCEPTIONS: [SqlState; 2] = [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::DUPLICATE_PSTATEMENT];

/// Always makes a passing fault. Use [`classify`] for the error of a statement.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if let Some(error) = error.as_db_error() {
            // The fault omits the server's detail, which may quote a row.
            return Self::passing(error.message());
        }
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::passing(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
    }
}

/// Returns the fault for a failed statement.
pub(super) fn classify(error: Error) -> Fault {
    let is_permanent = is_permanent(&error);
    let fault = Fault::from(error);
    if is_permanent { Fault::permanent(fault.message()) } else { fault }
}

fn is_permanent(error: &Error) -> bool {
    // An error that the server did not send is a failure of the connection.
    let Some(error) = error.as_db_error() else { return false };
    let state = error.code();
    // Two nodes chose the same key for new executions. The next try chooses another key.
    let is_key_collision =
        *state == SqlState::UNIQUE_VIOLATION && error.constraint() == Some("executions_pkey");
    let is_listed = PERMANENT.iter().any(|prefix| state.code().starts_with(prefix));
    is_listed && !is_key_collision && !EXCEPTIONS.contains(state)
}

/// Returns the fault for a call whose thread ended without an answer.
pub(super) fn thread_stopped<E>(_: E) -> Fault {
    Fault::passing("a database thread has stopped")
}
