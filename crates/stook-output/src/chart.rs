//! A result of labels and numbers as bars.

use std::io::Write;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use unicode_width::UnicodeWidthStr;

use crate::cells::printable_rows;
use crate::preview::cut;
use crate::table::{GAP, Layout};
use crate::{Error, Result, Rows};

const MOST_BARS: usize = 1000;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// Draws the last column as bars, within `width` characters. Those of negative numbers go left.
pub fn write_chart(rows: Rows, width: usize, out: &mut dyn Write) -> Result<()> {
    let columns = rows.schema.fields.len();
    if columns < 2 || !rows.schema.field(columns - 1).data_type().is_numeric() {
        return Err(Error::other("a chart needs one or more columns of labels, and then one of numbers"));
    }
    let (mut cells, mut values) = (Vec::new(), Vec::new());
    for batch in rows.batches {
        let batch = batch?;
        if cells.len() + batch.num_rows() > MOST_BARS {
            return Err(Error::other(format!(
                "a chart has at most {MOST_BARS} bars; add ORDER BY and LIMIT"
            )));
        }
        let numbers = arrow::compute::cast(batch.column(columns - 1), &DataType::Float64)?;
        values.extend(
            numbers
                .as_primitive::<Float64Type>()
                .iter()
                .map(|it| it.filter(|it| it.is_finite()).unwrap_or(0.0)),
        );
        cells.extend(printable_rows(&batch)?);
    }
    let label_width = (width / 3 / (columns - 1)).max(4);
    cells
        .iter_mut()
        .flat_map(|row| &mut row[..columns - 1])
        .for_each(|label| *label = cut(label, label_width));
    let mut layout = Layout::new(&rows.schema, &cells);
    layout.names = layout.names.iter().map(|name| cut(name, label_width)).collect();
    let width_of =
        |column: usize| cells.iter().chain([&layout.names]).map(|row| row[column].width()).max().unwrap_or(0);
    layout.widths = (0..columns).map(width_of).collect();

    let room = width.saturating_sub(layout.widths.iter().map(|it| it + GAP.len()).sum::<usize>() + 1).max(4);
    // Halved, so that their difference is finite.
    let (low, high) = values
        .iter()
        .fold((0.0, 0.0), |(low, high), value| (f64::min(low, value / 2.0), f64::max(high, value / 2.0)));
    let length = |half: f64| half.abs() / (high - low) * room as f64;
    let axis = length(low).round() as usize;
    out.write_all(layout.header().as_bytes())?;
    for (row, value) in cells.iter().zip(values) {
        let eighths = (8.0 * length(value / 2.0)).round() as usize;
        let bar = match value < 0.0 {
            true => format!("{:>axis$}", "█".repeat(length(value / 2.0).round() as usize)),
            false => format!("{:axis$}{}{}", "", "█".repeat(eighths / 8), EIGHTHS[eighths % 8]),
        };
        writeln!(out, "{}", format!("{}{GAP}{bar}", layout.line(row).trim_end()).trim_end())?;
    }
    Ok(out.flush()?)
}
