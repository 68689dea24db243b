//! The options of the commands that start an execution.

use clap::ValueHint;

#[derive(clap::Args)]
#[group(skip)]
pub struct StartArgs {
    /// The flow's input
    #[arg(long, value_name = "JSON", default_value = "null", allow_hyphen_values = true)]
    pub input: String,
    #[command(flatten)]
    pub identity: IdentityArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct IdentityArgs {
    /// The execution's id. If an execution with the same id, flow and input exists, the command joins it
    #[arg(long)]
    pub id: Option<String>,
    /// The tenant to run the execution for. The execution's id is then TENANT~~ID
    #[arg(long)]
    pub tenant: Option<String>,
    /// The subject whose data the execution holds. Loom seals its values under that subject's key, so they can be
    /// erased
    #[arg(long)]
    pub subject: Option<String>,
}

#[derive(clap::Args)]
pub struct ChatArgs {
    /// A flow that is in ./loom.toml or already deployed, or the path of a manifest or its folder
    #[arg(value_name = "FLOW|FILE", value_hint = ValueHint::AnyPath)]
    pub target: String,
    /// The flow to run, if the file has several
    #[arg(long)]
    pub flow: Option<String>,
    #[command(flatten)]
    pub identity: IdentityArgs,
}
