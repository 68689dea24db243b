//! Which of PostgreSQL's errors pass.

use tokio_postgres::{Error, error::SqlState};

use crate::Fault;

/// The beginnings of the SQLSTATEs that tell of the server or the session, and not of one statement's data.
const PASSING: [&str; 13] = [
    "08",    // The connection failed.
    "0A",    // A table has changed under a prepared statement, which a new connection prepares again.
    "25",    // The server is read-only, as during a failover, or it ended an idle transaction.
    "26",    // A pooler has lost a prepared statement.
    "28",    // The role cannot log in.
    "3D",    // The database is not there.
    "40",    // The transaction lost a deadlock or a serialisation conflict.
    "42501", // The role has lost a privilege.
    "53",    // The server is short of disk, memory or connections.
    "55",    // A lock or an object is not available.
    "57",    // An operator or a timeout stopped the statement or the server.
    "58",    // The server's own I/O failed.
    "72",    // The snapshot is too old.
];

/// The fault that a failed statement amounts to. An error that is not the server's is the connection's.
pub(super) fn classify(error: Error) -> Fault {
    let is_permanent = error.as_db_error().is_some_and(|error| {
        // Two nodes have drawn the same key for new executions. The next try draws another.
        let lost_a_key =
            *error.code() == SqlState::UNIQUE_VIOLATION && error.constraint() == Some("executions_pkey");
        !lost_a_key && !PASSING.iter().any(|start| error.code().code().starts_with(start))
    });
    let fault = Fault::from(error);
    if is_permanent { Fault::permanent(fault.message()) } else { fault }
}
