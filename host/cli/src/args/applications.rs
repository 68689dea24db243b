//! The options of the commands that support an application's own code: `client` and `test-server`.

use std::path::PathBuf;

use clap::ValueEnum;
use loom_api::views::Time;

use super::parsers::api_value;
use crate::input::MANIFEST_FILE;

#[derive(clap::Args)]
pub struct ClientArgs {
    /// A manifest, its folder, or a module. The default is ./loom.toml if it exists, or else what is deployed
    pub path: Option<PathBuf>,
    /// The client's language
    #[arg(long)]
    pub lang: ClientLanguage,
    /// Describe what is deployed, even if ./loom.toml exists
    #[arg(long, conflicts_with = "path")]
    pub deployed: bool,
    /// Write the client to this file, and replace the file if it exists
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ClientLanguage {
    Ts,
    Python,
}

#[derive(clap::Args)]
pub struct TestServerArgs {
    /// A manifest, its folder, or a module
    #[arg(default_value = MANIFEST_FILE)]
    pub path: PathBuf,
    /// Also mock this tool, although it has no effects or has its own workers. You can repeat this option
    #[arg(long, value_name = "TOOL")]
    pub mock: Vec<String>,
    /// Start the clock at this time, such as 2030-01-31T09:00:00Z. The default is now
    #[arg(long, value_name = "TIME", value_parser = api_value::<Time>)]
    pub start_time: Option<Time>,
}
