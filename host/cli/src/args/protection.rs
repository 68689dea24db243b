//! The commands about subjects, audits and keys.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Protection {
    /// Hand over or erase all that is stored about a subject
    #[command(subcommand)]
    Subject(Subject),
    /// Check that a log is as it was written
    #[command(subcommand)]
    Audit(Audit),
    /// Make and rotate master and signing keys
    #[command(subcommand)]
    Key(Key),
}

#[derive(clap::Args)]
pub struct Who {
    /// The subject
    pub subject: String,
    /// Whose it is
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(Subcommand)]
pub enum Subject {
    /// Print each of its executions, with every event, as a line of JSON
    Export(Who),
    /// Say how far its erasure has got, and begin none
    Status(Who),
    /// Destroy its key, once its executions have ended
    Erase {
        #[command(flatten)]
        who: Who,
        /// Cancel those that have not
        #[arg(long)]
        cancel: bool,
        /// Cancel them with no cleanup
        #[arg(long)]
        force: bool,
    },
}

#[derive(Subcommand)]
pub enum Audit {
    /// Name the first event that was edited, inserted, moved or dropped
    Verify {
        /// The execution
        #[arg(required_unless_present = "file", conflicts_with = "file")]
        id: Option<String>,
        /// An export, in place of an execution
        #[arg(long)]
        file: Option<PathBuf>,
        /// Each event must be signed by this public key, or by another that is given
        #[arg(long, value_name = "HEX")]
        key: Vec<String>,
        /// Some event must have this link, which an earlier check printed
        #[arg(long, value_name = "HEX")]
        link: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Key {
    /// Print a new key, for LOOM_MASTER_KEY or LOOM_SIGNING_KEY
    New,
    /// Print the public key of LOOM_SIGNING_KEY
    Public,
    /// Wrap every subject's key by the first key in LOOM_MASTER_KEY
    Rewrap,
    /// Erase every subject whose key is missing, when no backup has it
    Abandon,
}
