//! The options that say how much of its machine a node may use.

use clap::value_parser;
use loom_manifest::Size;

use super::parsers::memory;

#[derive(clap::Args)]
#[group(skip)]
pub struct ResourceArgs {
    /// The memory that running attempts may use. The default is half of the machine's or its cgroup's
    #[arg(long, global = true, env = "LOOM_TOOL_MEMORY", value_name = "SIZE", value_parser = memory)]
    #[arg(hide_short_help = true, display_order = 103)]
    pub tool_memory: Option<Size>,
    /// The file descriptors that running attempts may use. The default is three quarters of `ulimit -Hn`
    #[arg(long, global = true, env = "LOOM_TOOL_DESCRIPTORS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..), hide_short_help = true, display_order = 103)]
    pub tool_descriptors: Option<u32>,
    /// The CPUs that attempts may keep busy. The default is all of the machine's or its cgroup's
    #[arg(long, global = true, env = "LOOM_TOOL_CPUS", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..), hide_short_help = true, display_order = 103)]
    pub tool_cpus: Option<u32>,
    /// The memory that waiting flows may keep, to save their replay. The default is an eighth of the machine's or
    /// its cgroup's, up to 1GiB
    #[arg(long, global = true, env = "LOOM_FLOW_MEMORY", value_name = "SIZE", value_parser = memory)]
    #[arg(hide_short_help = true, display_order = 103)]
    pub flow_memory: Option<Size>,
}
