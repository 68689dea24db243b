//! The commands that compact, fork, migrate, export and delete logs.

use std::path::PathBuf;

use clap::Subcommand;

use super::filters::Filters;

#[derive(Subcommand)]
pub enum LifecycleCommand {
    /// Move an execution's events to its archive and write a checkpoint. The execution may be running
    Compact {
        /// The execution's id
        id: String,
        /// Leave the domain events of this type in place. You can repeat this option
        #[arg(long, value_name = "TYPE")]
        keep: Vec<String>,
        /// Only rebuild the checkpoint from the archive
        #[arg(long, conflicts_with = "keep")]
        rebuild: bool,
    },
    /// Enqueue a new execution that continues from a point in another execution's log, and print its id
    Fork {
        /// The execution's id
        #[arg(value_name = "ID")]
        from: String,
        /// The last event that the fork inherits. The default is the latest event
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
        /// The fork's id
        #[arg(long, value_name = "NEW")]
        id: Option<String>,
        /// Continue with this module, provided that it can replay the inherited events
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        /// Create a branch with this name that points to the fork
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// List, create, move or delete branches. NAME~ stands for the execution that a branch points to
    Branch {
        /// The branch's name
        #[arg(requires = "change")]
        name: Option<String>,
        /// The execution to point the branch at
        #[arg(group = "change")]
        id: Option<String>,
        /// Move the branch only if it currently points to this execution
        #[arg(long, value_name = "ID", requires = "id")]
        expect: Option<String>,
        /// Delete the branch, but not its execution
        #[arg(long, group = "change", requires = "name")]
        delete: bool,
    },
    /// Point the branch TO at the execution of the branch FROM, if that execution descends from TO's through forks
    Promote {
        /// The branch to promote
        from: String,
        /// The branch to move
        to: String,
        /// Move TO if, and only if, it currently points to this execution
        #[arg(long, value_name = "ID")]
        expect: Option<String>,
    },
    /// Print how two executions differ
    Diff {
        /// The first execution's id
        a: String,
        /// The second execution's id
        b: String,
    },
    /// Move an open execution, or all that match the filters, to a module that can replay its log
    Migrate {
        /// The execution's id
        #[arg(conflicts_with = "Filters")]
        id: Option<String>,
        /// Migrate to this module instead of the deployed module
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
        /// Report which executions would survive the migration, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        filters: Box<Filters>,
    },
    /// Place a legal hold, which keeps an execution's whole family from being compacted or deleted
    Hold {
        /// The execution's id
        id: String,
        /// The reason for the hold
        #[arg(long, default_value = "no reason was given")]
        reason: String,
        /// Lift the hold
        #[arg(long, conflicts_with = "reason")]
        release: bool,
    },
    /// Delete a chain that has ended, with its descendants
    Delete {
        /// The id of any execution in the chain
        id: String,
    },
    /// Apply each flow's retention rules, and remove the modules that nothing pins
    Gc {
        /// Report what the command would do, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print an execution's whole log and its module, for `loom import`
    Export {
        /// The execution's id
        id: String,
        /// Write the export to this file instead. The file must not exist
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Store an export so that you can read and replay it. An imported execution never runs
    Import {
        /// The export file, or - for standard input
        file: PathBuf,
        /// The id to store the execution under
        #[arg(long)]
        id: Option<String>,
    },
}
