//! The output of `link`.

use loom_api::operations::NewLink;

use super::{format::timestamp, printer::Printer};
use crate::{
    exit::CommandResult,
    terminal::{QUIET, note},
};

impl Printer {
    pub fn new_link(&self, link: &NewLink) -> CommandResult {
        let until = timestamp(link.expires_at);
        note("created", QUIET, &format!("anybody who has this link can answer the gate, until {until}"));
        self.json_or_line(link, &link.url)
    }
}
