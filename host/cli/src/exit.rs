//! How a command ends: with an exit code or with an error.

/// The exit codes. `docs/cli.md` says what they mean for each command.
#[derive(Clone, Copy)]
pub enum ExitStatus {
    Success = 0,
    /// The execution failed or was cancelled, or a check found a problem.
    Failed = 1,
    /// Loom refused the command.
    Refused = 2,
    /// The execution or the erasure has to wait.
    Parked = 3,
    /// A signal stopped the command.
    Interrupted = 130,
}

impl ExitStatus {
    /// Returns `Success` if the check passed, and `Failed` if it did not.
    pub fn of_check(passed: bool) -> Self {
        if passed { Self::Success } else { Self::Failed }
    }
}

/// Why a command did nothing, or stopped early.
#[derive(Clone, PartialEq)]
pub enum CommandError {
    /// The process prints this message and exits with [`ExitStatus::Refused`].
    Message(String),
    /// The reader of stdout has closed the pipe. The process exits with [`ExitStatus::Success`].
    StdoutClosed,
}

pub type CommandResult<T = ()> = Result<T, CommandError>;

macro_rules! impl_from_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for CommandError {
            fn from(error: $error) -> Self {
                Self::Message(error.to_string())
            }
        }
    )*};
}

impl_from_errors!(&str, String, loom_engine::Error, loom_api::Error, loom_store::OpenError);
