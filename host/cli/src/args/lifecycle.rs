//! The commands that shrink, branch, move and remove logs.

use std::path::PathBuf;

use clap::Subcommand;

use super::Filters;

#[derive(Subcommand)]
pub enum Lifecycle {
    /// Move an execution's events to its archive, behind a checkpoint. It may be running
    Compact {
        /// The execution
        id: String,
        /// Leave the domain events of this type in place. It may be repeated
        #[arg(long, value_name = "TYPE")]
        keep: Vec<String>,
        /// Only write the checkpoint again, from the archive
        #[arg(long, conflicts_with = "keep")]
        rebuild: bool,
    },
    /// Enqueue a new execution that goes on from a point in another's log, and print its id
    Fork {
        /// The execution
        #[arg(value_name = "ID")]
        from: String,
        /// The last event to take over. The default is its latest
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
        /// The fork's id
        #[arg(long, value_name = "NEW")]
        id: Option<String>,
        /// Go on with this module, if it replays that much of the log
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        /// Name it with a new branch
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// List the branches, or make, move or delete one. NAME~ then stands for its execution
    Branch {
        /// The branch
        #[arg(requires = "change")]
        name: Option<String>,
        /// The execution that it is to name
        #[arg(group = "change")]
        id: Option<String>,
        /// Move it only if it names this execution now
        #[arg(long, value_name = "ID", requires = "id")]
        expect: Option<String>,
        /// Delete the branch, and not what it names
        #[arg(long, group = "change", requires = "name")]
        delete: bool,
    },
    /// Point one branch at what another names, if that was forked from it
    Promote {
        /// The branch that has won
        from: String,
        /// The branch to move
        to: String,
        /// Move it if, and only if, it names this execution now
        #[arg(long, value_name = "ID")]
        expect: Option<String>,
    },
    /// Print how two executions differ
    Diff {
        /// The first
        a: String,
        /// The second
        b: String,
    },
    /// Move an open execution, or all that match, to a module that replays its log
    Migrate {
        /// The execution
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// This module, in place of the one that is deployed
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        /// Only replay, and say which would survive
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        filters: Filters,
    },
    /// Keep an execution's whole family from being compacted or deleted
    Hold {
        /// The execution
        id: String,
        /// Why
        #[arg(long, default_value = "no reason was given")]
        reason: String,
        /// Lift the hold
        #[arg(long, conflicts_with = "reason")]
        release: bool,
    },
    /// Delete a chain that has ended, with its descendants
    Delete {
        /// An execution of the chain
        id: String,
    },
    /// Apply each flow's retention, and remove the modules that nothing pins
    Gc {
        /// Only say what it would do
        #[arg(long)]
        dry_run: bool,
    },
    /// Print an execution's whole log and its module, for `loom import`
    Export {
        /// The execution
        id: String,
        /// Write this new file instead
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Store an export, to be read and replayed. It never runs
    Import {
        /// The export, or - for standard input
        file: PathBuf,
        /// Its id here
        #[arg(long)]
        id: Option<String>,
    },
}
