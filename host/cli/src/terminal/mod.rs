//! The standard streams and the process's signals.
//!
//! Text from users and guests is untrusted. It must never reach a terminal as a control sequence, so it is
//! escaped first. Every function here that writes text escapes it for a terminal, except for [`print()`].
//!
//! This folder knows nothing about commands or the API.

mod escape;
mod signals;
mod stderr;
mod stdin;
mod stdout;
mod style;
mod table;

pub use escape::{escape_block, escape_line, shell_quote, truncate};
pub use signals::ShutdownSignals;
pub use stderr::{hide_guest_output, init_logging, note};
pub use stdin::prompt_line;
pub use stdout::{check_stdout_open, print, print_exactly, print_fragment, print_json};
pub use style::{BAD, GOOD, PLAIN, QUIET, WAITING};
pub use table::Table;
