//! The arguments of `link`.

use clap::Subcommand;
use loom_manifest::Span;

use super::parsers::api_value;

#[derive(Subcommand)]
pub enum LinkCommand {
    /// Make a link with which somebody who has no token can answer an open gate
    Link {
        /// The execution's id
        id: String,
        /// The gate's name, or its id, such as approval#1
        gate: String,
        /// Who the link is for. The log records this with the answer
        #[arg(long = "for", value_name = "WHO")]
        recipient: Option<String>,
        /// How long the link lasts [default: until the gate times out, or 7d if it has no timeout]
        #[arg(long, value_parser = api_value::<Span>, value_name = "TIME")]
        expires: Option<Span>,
    },
}
