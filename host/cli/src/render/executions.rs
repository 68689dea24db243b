//! The output of `ls`, `show`, `surface` and `replay`.

use anstyle::Style;
use loom_api::{
    operations::SurfaceView,
    views::{FrameStatus, FrameView, Replayed, StateView, Summary},
};
use loom_journal::{FrameKind, Json, Usage};

use super::{
    format::{
        CELL_WIDTH, LINE_WIDTH, divergence, duration, failure, minified, preview, status_style, timestamp,
        variant_name,
    },
    printer::{Printer, json_line, json_lines, warn},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, QUIET, Table, WAITING, escape_block, note, print, print_json},
};

impl Printer {
    pub fn executions(&self, executions: &[Summary], note_if_empty: &str) -> CommandResult {
        if self.json {
            return json_lines(executions);
        }
        if executions.is_empty() {
            note("loom", QUIET, note_if_empty);
            return Ok(());
        }
        let header = ["ID", "FLOW", "STATUS", "STARTED", "UPDATED", "WAITING ON", "FAILURE"];
        let mut table = Table::new(&header).styled_column(2);
        for execution in executions {
            let waiting_on = match execution.not_before {
                Some(time) => format!("its start at {}", timestamp(time)),
                None => execution.waiting_on.as_deref().unwrap_or_default().into(),
            };
            table.add_row(
                status_style(execution.status),
                &[
                    &execution.execution_id.0,
                    &execution.workflow_id,
                    &execution.status.to_string(),
                    &timestamp(execution.started_at),
                    &timestamp(execution.updated_at),
                    &waiting_on,
                    execution.code.as_deref().unwrap_or_default(),
                ],
            );
        }
        print(&table.render())
    }

    pub fn state(&self, state: &StateView) -> CommandResult {
        if let Some(warning) = &state.warning {
            warn(warning);
        }
        if self.json {
            return json_line(state);
        }
        let mut paragraphs = vec![state_fields(state).render()];
        if !state.frames.is_empty() {
            paragraphs.push(frame_table(state).render());
        }
        if let Some(error) = &state.error {
            paragraphs.push(escape_block(&failure(error)));
        }
        // An imported execution never runs, so no command could end its waits.
        if state.imported.is_none() {
            paragraphs.extend(state.waiting.iter().map(|wait| escape_block(&self.describe_wait(wait))));
        }
        print(&paragraphs.join("\n\n"))
    }

    pub fn surface(&self, surface: &SurfaceView) -> CommandResult {
        if self.json { json_line(surface) } else { print_json(Json::from(surface.state.clone()).text()) }
    }

    pub fn replayed(&self, replayed: &Replayed) -> CommandResult {
        if self.json {
            return json_line(replayed);
        }
        let id = &replayed.execution_id;
        let text = match &replayed.difference {
            None => format!("{id} replays: all {} calls match its log", replayed.calls),
            Some(difference) => {
                format!("{id} diverges\n{}", divergence(&difference.expected, &difference.actual))
            }
        };
        print(&escape_block(&text))
    }
}

fn state_fields(state: &StateView) -> Table {
    let mut table = Table::without_header();
    table.add_field("execution", &state.execution_id.0);
    table.add_field("flow", &state.workflow_id);
    table.add_field("status", &format!("{}, as of event {}", state.status, state.sequence));
    table.add_field("started", &timestamp(state.started_at));
    table.add_field("updated", &timestamp(state.updated_at));
    table.add_field("module", &state.code_fingerprint.to_string());
    if let Some(parent) = &state.parent {
        table.add_field("parent", &parent.to_string());
    }
    if let Some(successor) = &state.successor {
        table.add_field("successor", &successor.to_string());
    }
    if !state.lineage.is_empty() {
        let points: Vec<_> = state
            .lineage
            .iter()
            .map(|point| format!("{} through event {}", point.execution_id, point.sequence))
            .collect();
        table.add_field("lineage", &points.join(", "));
    }
    if state.imported.is_some() {
        table.add_field("imported", "it never runs; `loom fork` makes a copy that does");
    }
    if state.sealed.is_some() {
        let values =
            if state.erased.is_some() { "erased with its subject" } else { "sealed under its subject's key" };
        table.add_field("values", values);
    }
    if let Some(sequence) = state.compacted_through {
        table.add_field("compacted", &format!("through event {sequence}"));
    }
    if let Some(hold) = &state.hold {
        table.add_field("legal hold", &format!("{}, since {}", hold.reason, timestamp(hold.at)));
    }
    if let Some(reason) = &state.cancel_reason
        && !state.status.is_terminal()
    {
        table.add_field("cancelling", reason);
    }
    if let Some(tenant) = &state.tenant {
        table.add_field("tenant", tenant);
    }
    if let Some(owner) = &state.owner {
        table.add_field("owner", owner);
    }
    for (name, value) in &state.attributes.0 {
        table.add_field("attribute", &format!("{name}={value}"));
    }
    if state.usage != Usage::default() {
        table.add_field("used", &describe_usage(state.usage));
    }
    table.add_field("input", &preview(&state.input, LINE_WIDTH));
    if let Some(output) = &state.output {
        table.add_field("output", &preview(output, LINE_WIDTH));
    }
    table
}

fn describe_usage(Usage { ms, bytes, tokens, cost_usd }: Usage) -> String {
    let mut text = format!("{}, {bytes} bytes", duration(ms));
    if tokens > 0 || cost_usd.0 > 0 {
        text += &format!(", {tokens} tokens, {cost_usd}");
    }
    text
}

fn frame_table(state: &StateView) -> Table {
    let header = ["AT", "KIND", "ID", "STATUS", "TOOK", "RESULT"];
    let mut table = Table::new(&header).styled_column(3).max_cell_width(CELL_WIDTH);
    for frame in &state.frames {
        let offset = format!("+{}", duration(frame.started_at - state.started_at));
        let mut status = variant_name(frame.status);
        if let Some(attempts @ 2..) = frame.attempts {
            status += &format!(" ({attempts} attempts)");
        }
        let took = match frame.completed_at {
            Some(completed_at) => duration(completed_at.saturating_sub(frame.started_at)),
            None => String::new(),
        };
        table.add_row(
            frame_style(frame.status),
            &[&offset, &frame.kind.to_string(), &frame.id, &status, &took, &frame_result(frame)],
        );
    }
    table
}

fn frame_style(status: FrameStatus) -> Style {
    match status {
        FrameStatus::Completed => GOOD,
        FrameStatus::Failed | FrameStatus::Cancelled | FrameStatus::InDoubt => BAD,
        FrameStatus::Pending | FrameStatus::Running => WAITING,
        FrameStatus::Abandoned => QUIET,
    }
}

fn frame_result(frame: &FrameView) -> String {
    if frame.kind == FrameKind::Emit {
        return frame.excerpt.clone();
    }
    match (&frame.output, &frame.error) {
        (_, None) if frame.kind == FrameKind::Handler => String::new(),
        (_, None) if frame.kind == FrameKind::Reply => frame.excerpt.clone(),
        (_, Some(error)) => format!("{}: {}", error.code, error.message.lines().next().unwrap_or_default()),
        (Some(output), None) if frame.kind != FrameKind::Timer => minified(output),
        _ => String::new(),
    }
}
