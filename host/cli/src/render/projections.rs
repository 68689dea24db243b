//! The output of `query` and `projection`.

use loom_api::operations::{
    ProjectedState, ProjectionStatus, ProjectionView, Query, QueryResult, TotalsView,
};

use super::{
    format::{LINE_WIDTH, minified, variant_name},
    printer::{Printer, json_line, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, PLAIN, QUIET, Table, WAITING, note, print},
};

impl Printer {
    pub fn projections(&self, projections: &[ProjectionView]) -> CommandResult {
        if self.json {
            return json_lines(projections);
        }
        if projections.is_empty() {
            note("loom", QUIET, "no projections");
            return Ok(());
        }
        let mut table = Table::new(&["NAME", "STATUS", "ROWS", "VERSION", "FLOWS", "INDEX"]).styled_column(1);
        for ProjectionView { name, flows, index, status, version, rows, .. } in projections {
            let style = match status {
                ProjectionStatus::Live => GOOD,
                ProjectionStatus::Rebuilding => WAITING,
                ProjectionStatus::SetAside => BAD,
            };
            let rows = rows.map(|rows| rows.to_string()).unwrap_or_default();
            let version = version.as_deref().unwrap_or_default();
            table.add_row(
                style,
                &[name, &variant_name(status), &rows, version, &flows.join(", "), &index.join(", ")],
            );
        }
        print(&table.render())?;
        for ProjectionView { name, error, .. } in projections {
            if let Some(error) = error {
                note("error", BAD, &format!("`{name}` failed {error}"));
            }
        }
        Ok(())
    }

    pub fn query_result(&self, query: &Query, result: &QueryResult) -> CommandResult {
        match &result.total {
            _ if self.json => json_line(result),
            Some(total) => print_totals(query, result, total),
            None => print_rows(result),
        }
    }
}

fn print_rows(result: &QueryResult) -> CommandResult {
    let rows = result.rows.as_deref().unwrap_or_default();
    if rows.is_empty() {
        note("loom", QUIET, "no rows");
    } else {
        let mut table = Table::new(&["EXECUTION", "FLOW", "STATE"]).max_cell_width(LINE_WIDTH);
        for ProjectedState { execution_id, flow, state } in rows {
            table.add_row(PLAIN, &[&execution_id.0, flow, &minified(state)]);
        }
        print(&table.render())?;
    }
    if let Some(next) = &result.next {
        note("more", QUIET, &format!("for the next page, add --cursor {next}"));
    }
    Ok(())
}

fn print_totals(query: &Query, result: &QueryResult, total: &TotalsView) -> CommandResult {
    let names = query
        .group_by
        .iter()
        .map(String::as_str)
        .chain(["count"])
        .chain(total.sums.keys().map(String::as_str));
    let header = Vec::from_iter(names.map(str::to_uppercase));
    let mut table = Table::new(&Vec::from_iter(header.iter().map(String::as_str)));
    let groups = result.groups.iter().flatten().map(|group| (minified(&group.key), group.count, &group.sums));
    for (key, count, sums) in groups.chain([("total".into(), total.count, &total.sums)]) {
        let count = count.to_string();
        let key = query.group_by.as_ref().map(|_| key.as_str());
        let cells = key.into_iter().chain([count.as_str()]).chain(sums.values().map(|sum| sum.get()));
        table.add_row(PLAIN, &Vec::from_iter(cells));
    }
    print(&table.render())
}
