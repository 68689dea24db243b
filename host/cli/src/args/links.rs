//! The arguments.

use clap::Subcommand;

#[derive(Subcommand)]
pub enum LinkCommand {}
