//! Markdown and HTML, in which no value is markup.

use std::io::Write;

use crate::cells::{printable, printable_rows};
use crate::parallel::in_order;
use crate::{Result, Rows, Settings};

pub(crate) fn html_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn markdown_row(cells: &[String]) -> String {
    let escape = |c: char| [r"\`*_[]|~$".contains(c).then_some('\\'), Some(c)].into_iter().flatten();
    let cells: Vec<_> =
        cells.iter().map(|cell| html_text(&cell.chars().flat_map(escape).collect::<String>())).collect();
    format!("| {} |\n", cells.join(" | "))
}

pub(crate) fn write_markdown(rows: Rows, settings: Settings, out: &mut dyn Write) -> Result<()> {
    let names: Vec<_> = rows.schema.fields.iter().map(|field| printable(field.name()).into()).collect();
    let rule: String = rows
        .schema
        .fields
        .iter()
        .map(|it| if it.data_type().is_numeric() { "--:|" } else { "---|" })
        .collect();
    writeln!(out, "{}|{rule}", markdown_row(&names))?;
    let encode = |batch| Ok(printable_rows(&batch)?.iter().map(|row| markdown_row(row)).collect::<String>());
    in_order(rows.batches, settings.threads, encode, |text| Ok(out.write_all(text.as_bytes())?))
}
