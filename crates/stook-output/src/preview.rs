//! The first and the last rows of a result, for a terminal or a notebook.

use std::collections::VecDeque;

use arrow::datatypes::SchemaRef;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cells::printable_rows;
use crate::markup::html_text;
use crate::table::{GAP, Layout, counted};
use crate::{Result, Rows};

/// So many rows are shown of each end.
const END_ROWS: usize = 20;
/// A column is left out before it is made narrower than this.
const LEAST_WIDTH: usize = 12;
const ELLIPSIS: &str = "…";

/// What is shown of a result, and the number of all its rows.
#[derive(Debug)]
pub struct Preview {
    schema: SchemaRef,
    shown: Vec<Vec<String>>,
    count: usize,
}

impl Preview {
    /// Reads all rows, and keeps those at the ends.
    pub fn of(rows: Rows) -> Result<Self> {
        let (mut shown, mut last, mut count) = (Vec::new(), VecDeque::new(), 0);
        for batch in rows.batches {
            let batch = batch?;
            let first = batch.num_rows().min(END_ROWS - shown.len());
            let rest = END_ROWS.min(batch.num_rows() - first);
            shown.extend(printable_rows(&batch.slice(0, first))?);
            last.extend(printable_rows(&batch.slice(batch.num_rows() - rest, rest))?);
            last.drain(..last.len().saturating_sub(END_ROWS));
            count += batch.num_rows();
        }
        if count > 2 * END_ROWS {
            shown.push(vec![ELLIPSIS.into(); rows.schema.fields.len()]);
        }
        shown.extend(last);
        Ok(Self { schema: rows.schema, shown, count })
    }

    fn summary(&self, columns: usize) -> String {
        let (rows, all) = (counted(self.count, "row"), self.schema.fields.len());
        let rows = if self.count > 2 * END_ROWS { format!("{rows}, {} shown", 2 * END_ROWS) } else { rows };
        if columns < all { format!("({rows}; {columns} of {all} columns)") } else { format!("({rows})") }
    }

    /// A table no wider than `width`. Long text is cut first, and then the last columns are left out.
    pub fn text(&self, width: usize) -> String {
        let mut layout = Layout::new(&self.schema, &self.shown);
        // A number that is cut would be another number.
        let least = |column: usize| match layout.is_number[column] {
            true => self.shown.iter().map(|row| row[column].width()).fold(LEAST_WIDTH, usize::max),
            false => LEAST_WIDTH,
        };
        let least: Vec<_> = (0..layout.widths.len()).map(least).collect();
        let within = |most: usize, columns: usize| {
            (0..columns).map(|it| layout.widths[it].min(most.max(least[it]))).collect::<Vec<_>>()
        };
        let fits = |widths: &Vec<usize>| {
            widths.iter().map(|it| it + GAP.len()).sum::<usize>() <= width.saturating_add(GAP.len())
        };
        let columns =
            (1..=least.len()).rfind(|&columns| fits(&within(0, columns))).unwrap_or(least.len().min(1));
        let widest = layout.widths.iter().copied().max().unwrap_or(0).min(width);
        layout.widths =
            (0..=widest).rev().map(|most| within(most, columns)).find(fits).unwrap_or(within(0, columns));

        let fitted = |row: &[String], widths: &[usize]| {
            row.iter().zip(widths).map(|(cell, &width)| cut(cell, width)).collect::<Vec<_>>()
        };
        layout.names = fitted(&layout.names, &layout.widths);
        let lines: String = self.shown.iter().map(|row| layout.line(&fitted(row, &layout.widths))).collect();
        format!("{}{lines}{}", layout.header(), self.summary(columns))
    }

    /// A table for a notebook.
    pub fn html(&self) -> String {
        let Layout { names, is_number, .. } = Layout::new(&self.schema, &[]);
        let row = |cells: &Vec<String>, tag: &str| {
            let cell = |(text, &is_number): (&String, _)| {
                format!(
                    "<{tag} style=\"text-align: {}\">{}</{tag}>",
                    if is_number { "right" } else { "left" },
                    html_text(&cut(text, 200))
                )
            };
            format!("<tr>{}</tr>", cells.iter().zip(&is_number).map(cell).collect::<String>())
        };
        let body: String = self.shown.iter().map(|cells| row(cells, "td")).collect();
        // The classes keep a notebook from reading dollar signs as mathematics.
        let start = "<table class=\"tex2jax_ignore mathjax_ignore\">";
        format!(
            "{start}<thead>{}</thead><tbody>{body}</tbody></table><small>{}</small>",
            row(&names, "th"),
            self.summary(names.len())
        )
    }
}

pub(crate) fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).collect::<String>() + ELLIPSIS
}
