//! The output of `doctor` and `stats`.

use loom_api::operations::{Diagnosis, Finding, List, Remedy, Report, Tally};

use super::{
    format::{duration, timestamp, variant_name},
    printer::{Printer, json_line, warn},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, PLAIN, Table, escape_block, print, shell_quote, truncate},
};

/// The width at which the cause of a finding is cut.
const CAUSE_WIDTH: usize = 300;

impl Printer {
    pub fn diagnosis(&self, diagnosis: &Diagnosis) -> CommandResult {
        for warning in &diagnosis.warnings {
            warn(warning);
        }
        if self.json {
            json_line(diagnosis)
        } else if diagnosis.is_healthy() {
            print("nothing is stuck")
        } else if diagnosis.findings.is_empty() {
            print("the store needs attention; see the warnings")
        } else {
            let paragraphs: Vec<_> =
                diagnosis.findings.iter().map(|finding| self.describe_finding(finding)).collect();
            print(&paragraphs.join("\n\n"))
        }
    }

    fn describe_finding(&self, finding: &Finding) -> String {
        let cause = truncate(finding.why.lines().next().unwrap_or_default(), CAUSE_WIDTH);
        escape_block(&format!(
            "{} of `{}`: {cause}\nsuch as {}, since {}\n{}",
            finding.count,
            finding.flow,
            finding.example,
            timestamp(finding.since),
            self.describe_remedy(finding)
        ))
    }

    fn describe_remedy(&self, finding: &Finding) -> String {
        let filters = filter_options(&finding.filter);
        match finding.remedy {
            Remedy::Retry => format!("once that is mended: {}", self.command_line("retry", &[], &filters)),
            Remedy::Resolve => format!(
                "list the steps: {}\n\
                 ask the service which of them took effect, and settle each with `loom resolve`, \
                 which takes the same filters",
                self.command_line("ls", &[], &filters)
            ),
            Remedy::Show => format!(
                "a step failed after a server may have carried out its request; see what it did: {}",
                self.command_line("show", &[&finding.example.0], "")
            ),
            Remedy::Unpause => format!("to go on: {}", self.command_line("unpause", &[], "")),
            Remedy::Queues => {
                format!("see what waits, and for how long: {}", self.command_line("queues", &[], ""))
            }
            Remedy::Serve => format!("to run them: {}", self.command_line("serve", &[], "")),
        }
    }

    pub fn stats(&self, report: &Report) -> CommandResult {
        if report.truncated {
            warn(
                "some executions were left out, because there are too many or they are damaged; \
                 use --flow or --newer-than to select fewer",
            );
        }
        if self.json {
            return json_line(report);
        }
        let header = ["FLOW, STEP", "COUNT", "FAILED", "RETRIES", "P50", "P95", "IN TOOLS", "TOKENS", "COST"];
        let mut table = Table::new(&header).styled_column(2);
        for flow in &report.flows {
            add_tally(&mut table, &flow.flow, &flow.total);
            for (step, tally) in &flow.steps {
                add_tally(&mut table, &format!("  {step}"), tally);
            }
        }
        print(&table.render())?;
        for denial in &report.denials {
            let text = format!("denied {} times, as in {}: {}", denial.count, denial.example, denial.message);
            print(&escape_block(&text))?;
        }
        Ok(())
    }
}

/// Returns the command-line options that select the same executions as a finding's `filter`.
fn filter_options(filter: &List) -> String {
    let values = [
        ("status", filter.status.map(variant_name)),
        ("parked", filter.reason.map(variant_name)),
        ("flow", filter.flow.clone()),
        ("waiting-on", filter.waiting_on.clone()),
        ("code", filter.code.clone()),
        ("step", filter.step.clone()),
        ("newer-than", filter.newer_than.map(|age| age.to_string())),
    ];
    let mut options = Vec::new();
    for (flag, value) in values {
        if let Some(value) = value {
            options.push(format!("--{flag}={}", shell_quote(&value)));
        }
    }
    options.join(" ")
}

fn add_tally(table: &mut Table, label: &str, tally: &Tally) {
    table.add_row(
        if tally.failed > 0 { BAD } else { PLAIN },
        &[
            label,
            &tally.count.to_string(),
            &tally.failed.to_string(),
            &tally.retries.to_string(),
            &tally.p50_ms.map(duration).unwrap_or_default(),
            &tally.p95_ms.map(duration).unwrap_or_default(),
            &duration(tally.usage.ms),
            &tally.usage.tokens.to_string(),
            &tally.usage.cost_usd.to_string(),
        ],
    );
}
