//! The commands for data subjects, audits and keys.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum ProtectionCommand {
    /// Export or erase everything that is stored about a data subject
    #[command(subcommand)]
    Subject(SubjectCommand),
    /// Check that a log has not changed since it was written
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Create and rotate master keys and signing keys
    #[command(subcommand)]
    Key(KeyCommand),
}

#[derive(clap::Args)]
pub struct SubjectArgs {
    /// The data subject
    pub subject: String,
    /// The tenant that the subject belongs to
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(Subcommand)]
pub enum SubjectCommand {
    /// Print each of the subject's executions, with every event, as a line of JSON
    Export(SubjectArgs),
    /// Report the progress of the subject's erasure, without starting an erasure
    Status(SubjectArgs),
    /// Destroy the subject's key as soon as its executions have ended
    Erase {
        #[command(flatten)]
        subject: SubjectArgs,
        /// Cancel the executions that have not ended
        #[arg(long)]
        cancel: bool,
        /// Cancel the executions that have not ended, with no cleanup
        #[arg(long)]
        force: bool,
    },
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Verify a log, and report the first event that was edited, inserted, moved or dropped
    Verify {
        /// The execution's id
        #[arg(required_unless_present = "file", conflicts_with = "file")]
        id: Option<String>,
        /// Verify this export instead of a stored execution
        #[arg(long)]
        file: Option<PathBuf>,
        /// Require that this public key signed each event. Repeat the option to accept any of several keys
        #[arg(long, value_name = "HEX")]
        key: Vec<String>,
        /// Require that some event has this link, which an earlier check printed
        #[arg(long, value_name = "HEX")]
        link: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Print a new key, for LOOM_MASTER_KEY or LOOM_SIGNING_KEY
    New,
    /// Print the public key of LOOM_SIGNING_KEY
    Public,
    /// Wrap every subject's key with the first key in LOOM_MASTER_KEY
    Rewrap,
    /// Erase every subject whose key is missing. Use this when no backup has the keys
    Abandon,
}
