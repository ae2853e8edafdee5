//! Aligned columns, for people.

use std::io::{self, Write};

use stook::QueryResult;
use unicode_width::UnicodeWidthStr;

use super::text::{Cells, printable};
use crate::Failure;

/// Widths are taken from this many rows; later ones are written as they come.
const MEASURED_ROWS: usize = 10_000;
/// A longer value sticks out of its column instead of padding every other row.
const MAX_WIDTH: usize = 120;

type Row = Vec<String>;

pub fn write(mut result: QueryResult, out: &mut impl Write) -> Result<(), Failure> {
    let schema = result.schema();
    if schema.fields.is_empty() {
        return Ok(result.try_for_each(|batch| batch.map(drop))?);
    }
    if schema.fields.iter().map(|field| field.name()).eq(["plan_type", "plan"]) {
        return write_plan(result, out);
    }
    let mut waiting: Vec<Row> =
        vec![schema.fields.iter().map(|field| printable(field.name()).into()).collect()];
    let mut table = Table {
        widths: Vec::new(),
        is_number: schema.fields.iter().map(|field| field.data_type().is_numeric()).collect(),
    };
    let (mut buffer, mut count) = (String::new(), 0);
    for batch in result {
        let batch = batch?;
        let columns = Cells::of(&batch)?;
        for row in 0..batch.num_rows() {
            let cell = |cells: &Cells| Ok(printable(cells.get(row, &mut buffer)?.unwrap_or("NULL")).into());
            waiting.push(columns.iter().map(cell).collect::<Result<_, Failure>>()?);
            if waiting.len() > MEASURED_ROWS {
                table.write(&std::mem::take(&mut waiting), out)?;
            }
        }
        count += batch.num_rows();
    }
    table.write(&waiting, out)?;
    Ok(writeln!(out, "({count} {})", if count == 1 { "row" } else { "rows" })?)
}

/// The result of `EXPLAIN` is lines of text.
fn write_plan(result: QueryResult, out: &mut impl Write) -> Result<(), Failure> {
    let mut buffer = String::new();
    for batch in result {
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

struct Table {
    /// Empty until the header has been written.
    widths: Vec<usize>,
    is_number: Vec<bool>,
}

impl Table {
    fn write(&mut self, mut rows: &[Row], out: &mut impl Write) -> io::Result<()> {
        if self.widths.is_empty() {
            let width =
                |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(MAX_WIDTH);
            self.widths = (0..self.is_number.len()).map(width).collect();
            self.write_row(&rows[0], out)?;
            self.write_row(&self.widths.iter().map(|&width| "-".repeat(width)).collect(), out)?;
            rows = &rows[1..];
        }
        rows.iter().try_for_each(|row| self.write_row(row, out))
    }

    fn write_row(&self, row: &Row, out: &mut impl Write) -> io::Result<()> {
        for (column, cell) in row.iter().enumerate() {
            let (padding, is_last) =
                (self.widths[column].saturating_sub(cell.width()), column + 1 == row.len());
            let (before, after) = if self.is_number[column] { (padding, 0) } else { (0, padding) };
            if is_last {
                writeln!(out, "{:before$}{cell}", "")?;
            } else {
                write!(out, "{:before$}{cell}{:after$}  ", "", "")?;
            }
        }
        Ok(())
    }
}
