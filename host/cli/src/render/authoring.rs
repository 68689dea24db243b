//! The output of `build` and `test`.

use serde::Serialize;

use super::printer::{Printer, json_line};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, escape_block, escape_line, print},
};

/// A module that `loom build` wrote.
#[derive(Serialize)]
pub struct BuiltModule {
    pub source: String,
    pub output: String,
    pub bytes: usize,
}

/// The result of one scenario in `loom test`.
#[derive(Serialize)]
pub struct ScenarioResult {
    pub file: String,
    pub passed: bool,
    pub problems: Vec<String>,
}

impl Printer {
    pub fn built(&self, modules: &[BuiltModule]) -> CommandResult {
        modules.iter().try_for_each(|module| self.json_or_line(module, &module.output))
    }

    pub fn scenario_result(&self, result: &ScenarioResult) -> CommandResult {
        if self.json {
            return json_line(result);
        }
        let style = if result.passed { GOOD } else { BAD };
        let label = if result.passed { "ok" } else { "FAILED" };
        let mut text = format!("{style}{label:<6}{style:#}  {}", escape_line(&result.file));
        for problem in &result.problems {
            text += &format!("\n  {}", escape_block(problem).replace('\n', "\n  "));
        }
        print(&text)
    }
}
