//! Draws a view in the terminal. Every text of a view may come from a user or a model, so each one is escaped.

use anstyle::{AnsiColor, Style};
use loom_api::operations::ViewFrame;
use loom_manifest::view::{Drawn, DrawnComponent, DrawnField, FieldKind, TextStyle, TimelineItem, Tone};
use unicode_width::UnicodeWidthStr;

use super::{
    format::timestamp,
    printer::{Printer, json_line},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, PLAIN, QUIET, Table, WAITING, escape_line, print, truncate},
};

/// A row that would be wider than this is drawn as a column.
const MAX_ROW_WIDTH: usize = 100;
const ROW_GAP: usize = 3;
const MAX_CELL_WIDTH: usize = 60;
const BAR_WIDTH: usize = 20;
const BOLD: Style = Style::new().bold();

/// Lines that have been escaped and styled.
type Block = Vec<String>;

impl Printer {
    pub fn view(&self, frame: &ViewFrame) -> CommandResult {
        if self.json { json_line(frame) } else { block(&frame.root).iter().try_for_each(|line| print(line)) }
    }
}

fn block(drawn: &Drawn) -> Block {
    match &drawn.component {
        DrawnComponent::Column { children } => children.iter().flat_map(block).collect(),
        DrawnComponent::Row { children } => side_by_side(children.iter().map(block).collect()),
        DrawnComponent::Text { text, style } => paragraph(text, text_style(*style)),
        DrawnComponent::Stream { text, .. } => paragraph(text, PLAIN),
        DrawnComponent::Badge { text, .. } if text.is_empty() => Block::new(),
        DrawnComponent::Badge { text, tone } => vec![styled(&format!("({text})"), tone_style(*tone))],
        DrawnComponent::Metric { label, value, unit } => {
            let figure = unit.as_ref().map_or_else(|| value.clone(), |unit| format!("{value} {unit}"));
            vec![styled(label, QUIET), styled(&figure, BOLD)]
        }
        DrawnComponent::Progress { label, value, max } => {
            let filled = ((value / max * BAR_WIDTH as f64) as usize).min(BAR_WIDTH);
            let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled);
            vec![styled(format!("{label} {bar} {value}/{max}").trim_start(), PLAIN)]
        }
        DrawnComponent::Table { columns, rows, omitted } => table(columns, rows, *omitted),
        DrawnComponent::Timeline { items, omitted } => timeline(items, *omitted),
        DrawnComponent::Button { label, tone, enabled } => vec![button(label, *tone, *enabled)],
        DrawnComponent::Form { fields, submit, enabled } => {
            let mut lines: Block = fields.iter().map(field).collect();
            lines.push(button(submit, Tone::Neutral, *enabled));
            lines
        }
    }
}

fn styled(text: &str, style: Style) -> String {
    format!("{style}{}{style:#}", escape_line(text))
}

fn paragraph(text: &str, style: Style) -> Block {
    text.lines().map(|line| styled(line, style)).collect()
}

fn text_style(style: TextStyle) -> Style {
    match style {
        TextStyle::Heading => BOLD,
        TextStyle::Body => PLAIN,
        TextStyle::Caption => QUIET,
    }
}

fn tone_style(tone: Tone) -> Style {
    match tone {
        Tone::Neutral => PLAIN,
        Tone::Info => AnsiColor::Cyan.on_default(),
        Tone::Success => GOOD,
        Tone::Warning => WAITING,
        Tone::Danger => BAD,
    }
}

fn width(line: &str) -> usize {
    anstream::adapter::strip_str(line).map(UnicodeWidthStr::width).sum()
}

fn side_by_side(mut blocks: Vec<Block>) -> Block {
    blocks.retain(|block| !block.is_empty());
    let widest = |block: &Block| block.iter().map(|line| width(line)).max().unwrap_or(0);
    let widths: Vec<_> = blocks.iter().map(|block| widest(block) + ROW_GAP).collect();
    if widths.iter().sum::<usize>() > MAX_ROW_WIDTH + ROW_GAP {
        return blocks.concat();
    }
    let mut lines = vec![String::new(); blocks.iter().map(Vec::len).max().unwrap_or(0)];
    for (index, line) in lines.iter_mut().enumerate() {
        for (block, block_width) in blocks.iter().zip(&widths) {
            let part = block.get(index).map_or("", String::as_str);
            *line += part;
            *line += &" ".repeat(block_width - width(part));
        }
        line.truncate(line.trim_end().len());
    }
    lines
}

fn table(columns: &[String], rows: &[Vec<String>], omitted: usize) -> Block {
    let labels: Vec<_> = columns.iter().map(|label| truncate(label, MAX_CELL_WIDTH)).collect();
    let mut table = Table::new(&as_strs(&labels)).max_cell_width(MAX_CELL_WIDTH);
    for row in rows {
        table.add_row(PLAIN, &as_strs(row));
    }
    let mut lines: Block = table.render().lines().map(String::from).collect();
    if omitted > 0 {
        lines.push(styled(&format!("{omitted} more"), QUIET));
    }
    lines
}

fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

fn timeline(items: &[TimelineItem], omitted: usize) -> Block {
    let mut lines = Block::new();
    if omitted > 0 {
        lines.push(styled(&format!("{omitted} earlier not shown"), QUIET));
    }
    for TimelineItem { text, at, tone } in items {
        let at = at.and_then(|at| at.try_into().ok());
        let time = at.map(|at| styled(&timestamp(at), QUIET) + " ").unwrap_or_default();
        lines.push(format!("{} {time}{}", styled("•", tone_style(*tone)), escape_line(text)));
    }
    lines
}

/// A pipe has no colours, so a control that cannot be used says so.
fn button(label: &str, tone: Tone, is_enabled: bool) -> String {
    if is_enabled {
        styled(&format!("[ {label} ]"), tone_style(tone).bold())
    } else {
        styled(&format!("[ {label} ] (unavailable)"), QUIET)
    }
}

fn field(field: &DrawnField) -> String {
    let value = field.value.as_deref();
    let mut input = match field.kind {
        FieldKind::Checkbox if value == Some("true") => "[x]".into(),
        FieldKind::Checkbox => "[ ]".into(),
        _ => value.unwrap_or("________").to_owned(),
    };
    if let Some(options) = &field.options {
        input += &format!(" ({})", options.join(" | "));
    }
    let mark = if field.required { "*" } else { "" };
    styled(&format!("{}{mark}: {input}", field.label), PLAIN)
}
