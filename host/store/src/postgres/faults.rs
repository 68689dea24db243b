//! Which of PostgreSQL's errors pass.

use tokio_postgres::{Error, error::SqlState};

use crate::Fault;

/// The beginnings of the SQLSTATEs that tell of one statement or its data. Any other tells of the server or
/// the session, and may pass: poolers and hosted services report their own trouble with all sorts of states.
const PERMANENT: [&str; 8] = [
    "21",    // A query found more rows than there can be.
    "22",    // A value is not valid.
    "23",    // A constraint is violated.
    "42",    // A table or a column is not as it should be.
    "54",    // A value is past one of the server's limits.
    "P0",    // A trigger refused the row.
    "XX001", // A table is corrupt.
    "XX002", // An index is corrupt.
];

/// The states among those that pass all the same.
const EXCEPTIONS: [SqlState; 2] = [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::DUPLICATE_PSTATEMENT];

/// The fault that a failed statement amounts to. An error that is not the server's is the connection's.
pub(super) fn classify(error: Error) -> Fault {
    let is_permanent = error.as_db_error().is_some_and(|error| {
        // Two nodes have drawn the same key for new executions. The next try draws another.
        let lost_a_key =
            *error.code() == SqlState::UNIQUE_VIOLATION && error.constraint() == Some("executions_pkey");
        let is_listed = PERMANENT.iter().any(|start| error.code().code().starts_with(start));
        is_listed && !lost_a_key && !EXCEPTIONS.contains(error.code())
    });
    let fault = Fault::from(error);
    if is_permanent { Fault::permanent(fault.message()) } else { fault }
}
