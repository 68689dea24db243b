//! Lays text out in aligned columns.

use std::fmt::Write;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{
    escape::truncate,
    style::{PLAIN, QUIET},
};

/// The number of spaces between two columns.
const COLUMN_GAP: usize = 2;

/// A table whose rows all have the same number of cells. It escapes every cell.
pub struct Table {
    rows: Vec<Row>,
    styled_column: usize,
    max_cell_width: usize,
}

struct Row {
    style: Style,
    cells: Vec<String>,
    /// A header's style applies to all of its cells.
    is_header: bool,
}

impl Table {
    pub fn new(header: &[&str]) -> Self {
        let cells = header.iter().map(|&title| title.into()).collect();
        Self { rows: vec![Row { style: QUIET, cells, is_header: true }], ..Self::without_header() }
    }

    pub fn without_header() -> Self {
        Self { rows: Vec::new(), styled_column: 0, max_cell_width: usize::MAX }
    }

    /// Sets the column that a row's style applies to. The default is the first column.
    pub fn styled_column(self, styled_column: usize) -> Self {
        Self { styled_column, ..self }
    }

    /// Sets the width at which the cells of later rows are cut.
    pub fn max_cell_width(self, max_cell_width: usize) -> Self {
        Self { max_cell_width, ..self }
    }

    pub fn add_row(&mut self, style: Style, cells: &[&str]) {
        let cells = cells.iter().map(|cell| truncate(cell, self.max_cell_width)).collect();
        self.rows.push(Row { style, cells, is_header: false });
    }

    /// Adds a row to a two-column list of labels and values.
    pub fn add_field(&mut self, label: &str, value: &str) {
        self.add_row(QUIET, &[label, value]);
    }

    pub fn render(&self) -> String {
        let column_count = self.rows.first().map_or(0, |row| row.cells.len());
        let mut widths = vec![0; column_count];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell.width().max(*width);
            }
        }
        let lines: Vec<_> = self.rows.iter().map(|row| self.render_row(row, &widths)).collect();
        lines.join("\n")
    }

    fn render_row(&self, row: &Row, widths: &[usize]) -> String {
        // Empty cells at the end are left out, so that the line has no trailing spaces.
        let last = row.cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        let mut line = String::new();
        for (column, cell) in row.cells[..=last].iter().enumerate() {
            let style = if row.is_header || column == self.styled_column { row.style } else { PLAIN };
            let padding = if column == last { 0 } else { widths[column] - cell.width() + COLUMN_GAP };
            let _ = write!(line, "{style}{cell}{style:#}{:padding$}", "");
        }
        line
    }
}
