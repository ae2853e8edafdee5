//! Aligned columns, for people.

use std::io::Write;

use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use crate::cells::{Cells, printable, printable_rows};
use crate::{Result, Rows};

/// Widths are taken from this many rows; later ones are written as they come.
const MEASURED_ROWS: usize = 10_000;
/// A longer value sticks out of its column instead of padding every other row.
const MAX_WIDTH: usize = 120;
pub(crate) const GAP: &str = "  ";

pub(crate) fn write(mut rows: Rows, out: &mut dyn Write) -> Result<()> {
    if rows.is_plan() {
        return write_plan(rows, out);
    }
    let mut first = Vec::new();
    while first.len() < MEASURED_ROWS
        && let Some(batch) = rows.batches.next()
    {
        first.extend(printable_rows(&batch?)?);
    }
    let mut layout = Layout::new(&rows.schema, &first);
    layout.widths.iter_mut().for_each(|width| *width = MAX_WIDTH.min(*width));
    out.write_all(layout.header().as_bytes())?;
    let mut count = 0;
    for batch in
        std::iter::once(Ok(first)).chain(rows.batches.map(|batch| Result::<_>::Ok(printable_rows(&batch?)?)))
    {
        for row in batch? {
            out.write_all(layout.line(&row).as_bytes())?;
            count += 1;
        }
    }
    Ok(writeln!(out, "({})", counted(count, "row"))?)
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Rows<'_> {
    /// Whether they are the result of `EXPLAIN`, which is lines of text.
    pub fn is_plan(&self) -> bool {
        self.schema.fields.iter().map(|field| field.name()).eq(["plan_type", "plan"])
    }
}

fn write_plan(rows: Rows, out: &mut dyn Write) -> Result<()> {
    let mut buffer = String::new();
    for batch in rows.batches {
        let batch = batch?;
        let columns = Cells::of(&batch)?;
        for row in 0..batch.num_rows() {
            for cells in &columns {
                let text = cells.get(row, &mut buffer)?.unwrap_or_default();
                text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
            }
        }
    }
    Ok(())
}

pub(crate) struct Layout {
    pub names: Vec<String>,
    pub widths: Vec<usize>,
    pub is_number: Vec<bool>,
}

impl Layout {
    pub fn new(schema: &Schema, rows: &[Vec<String>]) -> Self {
        let names: Vec<String> = schema.fields.iter().map(|field| printable(field.name()).into()).collect();
        let width =
            |column: usize| rows.iter().chain([&names]).map(|row| row[column].width()).max().unwrap_or(0);
        let is_number = schema.fields.iter().map(|field| field.data_type().is_numeric()).collect();
        Self { widths: (0..names.len()).map(width).collect(), names, is_number }
    }

    pub fn header(&self) -> String {
        self.line(&self.names)
            + &self.line(&self.widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>())
    }

    pub fn line(&self, row: &[String]) -> String {
        let padded = |(column, cell): (usize, &String)| {
            let padding = " ".repeat(self.widths[column].saturating_sub(cell.width()));
            match self.is_number[column] {
                true => padding + cell,
                false if column + 1 == row.len() => cell.clone(),
                false => format!("{cell}{padding}"),
            }
        };
        row.iter().enumerate().map(padded).collect::<Vec<_>>().join(GAP) + "\n"
    }
}
