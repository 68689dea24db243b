//! What operators read: deployments, tokens, incidents and statistics.

use loom_api::operations::{
    Affected, Deployment, DeploymentSummary, Diagnosis, Finding, Remedy, Report, Tally, TokenView,
};
use loom_journal::Json;

use super::{Printed, Printer, fields, json_lines, name, span, time};
use crate::terminal::{BAD, PLAIN, QUIET, WAITING, block, cut, line, note, print, table, word};

impl Printer<'_> {
    pub fn copied(&self, count: u64) -> Printed {
        self.sentence(
            &count,
            &format!("everything is in the database, and the data folder is retired; executions: {count}"),
        )
    }

    pub fn deployed(&self, deployed: &DeploymentSummary) -> Printed {
        if self.json {
            return json_lines(&[deployed]);
        }
        let schedules = deployed
            .schedules
            .iter()
            .map(|it| ("schedule", format!("{}, next {}", it.name, it.next.map_or("never".into(), time))));
        let rows = [
            ("version", deployed.version.to_string()),
            (if deployed.projects.len() > 1 { "projects" } else { "project" }, deployed.projects.join(", ")),
            ("flows", deployed.flows.join(", ")),
            ("tools", deployed.tools.join(", ")),
            ("webhooks", deployed.webhooks.join(", ")),
        ];
        let changes = deployed.changes.clone().unwrap_or_default();
        for flow in changes.removed.iter().filter_map(|entry| entry.strip_prefix("flow ")) {
            note(
                "note",
                QUIET,
                &format!("any open executions of the flow `{flow}` go on; `loom cancel --flow` stops them"),
            );
        }
        let changes = [("added", changes.added), ("changed", changes.changed), ("removed", changes.removed)]
            .map(|(what, entries)| (what, entries.join(", ")));
        print(&fields(
            rows.into_iter().chain(schedules).chain(changes).filter(|(_, value)| !value.is_empty()),
        ))
    }

    pub fn deployment(&self, deployment: &Deployment) -> Printed {
        if self.json {
            return json_lines(&[deployment]);
        }
        self.deployed(&deployment.registered).and(print(""))?;
        self.reach(&deployment.reach).and(print(""))?;
        self.pauses(&deployment.pauses, false)
    }

    pub fn new_token(&self, token: &TokenView) -> Printed {
        note("created", QUIET, "only its hash is stored, so it cannot be shown again");
        if self.json {
            json_lines(&[token])
        } else {
            print(&line(token.token.as_deref().unwrap_or_default()))
        }
    }

    pub fn tokens(&self, tokens: &[TokenView]) -> Printed {
        if self.json {
            return json_lines(tokens);
        }
        let row = |TokenView { name: token, grant, created_at, .. }: &TokenView| {
            let actions = grant.actions.iter().map(name).collect::<Vec<_>>().join(", ");
            let flows = if grant.flows.is_empty() { "any".into() } else { grant.flows.join(", ") };
            (
                PLAIN,
                vec![
                    token.clone(),
                    actions,
                    flows,
                    grant.tenant.clone().unwrap_or("any".into()),
                    time(*created_at),
                ],
            )
        };
        print(&table(
            &["NAME", "ACTIONS", "FLOWS", "TENANT", "CREATED"],
            tokens.iter().map(row).collect(),
            0,
            usize::MAX,
        ))
    }

    pub fn affected(&self, results: &[Affected]) -> Printed {
        results.iter().flat_map(|it| &it.refusal).for_each(|why| note("refused", BAD, why));
        if self.json {
            return json_lines(results);
        }
        results.iter().filter(|it| it.refusal.is_none()).try_for_each(|it| {
            let words = [&it.execution.execution_id.0].into_iter().chain(&it.steps);
            print(&line(&words.map(|word| &**word).collect::<Vec<_>>().join(" ")))
        })
    }

    fn remedy(&self, Finding { remedy, filter, example, .. }: &Finding) -> String {
        let options = [
            ("status", filter.status.map(name)),
            ("parked", filter.reason.map(name)),
            ("flow", filter.flow.clone()),
            ("waiting-on", filter.waiting_on.clone()),
            ("code", filter.code.clone()),
            ("step", filter.step.clone()),
            ("newer-than", filter.newer_than.map(|it| it.to_string())),
        ];
        let options: Vec<_> = options
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", word(&value?))))
            .collect();
        let options = options.join(" ");
        match remedy {
            Remedy::Retry => format!("once that is mended: {}", self.command("retry", &[], &options)),
            Remedy::Resolve => format!(
                "find out which took effect: {}\nthen settle each with `loom resolve`, which takes the same filters",
                self.command("ls", &[], &options)
            ),
            Remedy::Show => format!(
                "a step failed after a server may have carried out its request; see what it did: {}",
                self.command("show", &[&example.0], "")
            ),
            Remedy::Unpause => format!("to go on: {}", self.command("unpause", &[], "")),
            Remedy::Serve => format!("to run them: {}", self.command("serve", &[], "")),
        }
    }

    pub fn diagnosis(&self, diagnosis: &Diagnosis) -> Printed {
        diagnosis.warnings.iter().for_each(|warning| note("warning", WAITING, warning));
        if self.json {
            return json_lines(&[diagnosis]);
        } else if diagnosis.is_healthy() {
            return print("nothing is stuck");
        } else if diagnosis.findings.is_empty() {
            return print("the store needs attention, as the warnings say");
        }
        let paragraph = |it: &Finding| {
            let why = cut(it.why.lines().next().unwrap_or_default(), 300);
            block(&format!(
                "{} of `{}`: {why}\nsuch as {}, since {}\n{}",
                it.count,
                it.flow,
                it.example,
                time(it.since),
                self.remedy(it)
            ))
        };
        print(&diagnosis.findings.iter().map(paragraph).collect::<Vec<_>>().join("\n\n"))
    }

    pub fn report(&self, report: &Report) -> Printed {
        if report.truncated {
            note(
                "warning",
                WAITING,
                "some executions were left out, as they are too many or are damaged; --flow and --newer-than narrow it",
            );
        }
        if self.json {
            return json_lines(&[report]);
        }
        let row = |label: String, it: &Tally| {
            let (counts, times) =
                ([it.count, it.failed, it.retries].map(|n| n.to_string()), [it.p50_ms, it.p95_ms]);
            let cells =
                [label].into_iter().chain(counts).chain(times.map(|ms| ms.map(span).unwrap_or_default()));
            let used = [span(it.usage.ms), it.usage.tokens.to_string(), it.usage.cost_usd.to_string()];
            (if it.failed > 0 { BAD } else { PLAIN }, cells.chain(used).collect())
        };
        let rows = report.flows.iter().flat_map(|flow| {
            let steps = flow.steps.iter().map(|(step, tally)| row(format!("  {step}"), tally));
            [row(flow.flow.to_string(), &flow.total)].into_iter().chain(steps)
        });
        let header = ["FLOW, STEP", "COUNT", "FAILED", "RETRIES", "P50", "P95", "IN TOOLS", "TOKENS", "COST"];
        print(&table(&header, rows.collect(), 2, usize::MAX))?;
        report.denials.iter().try_for_each(|it| {
            print(&block(&format!("denied {} times, as in {}: {}", it.count, it.example, it.message)))
        })
    }

    pub fn surface(&self, view: &loom_api::operations::SurfaceView) -> Printed {
        if self.json {
            json_lines(&[view])
        } else {
            crate::terminal::print_json(Json::from(view.state.clone()).text())
        }
    }
}
