//! CSV in which NULL is an empty field and empty text is `""`. Arrow's writer cannot tell them apart.

use std::io::{self, Write};

use stook::QueryResult;

use super::text::{Cells, printable};
use crate::Failure;

pub fn write(result: QueryResult, is_terminal: bool, out: &mut impl Write) -> Result<(), Failure> {
    let schema = result.schema();
    let mut write_field = |column: usize, text: Option<&str>| -> io::Result<()> {
        match text {
            Some(text) if is_terminal => write_text(&printable(text), out)?,
            Some(text) => write_text(text, out)?,
            None => {}
        }
        out.write_all(if column + 1 == schema.fields.len() { b"\n" } else { b"," })
    };
    let batches = super::started(result)?;
    for (column, field) in schema.fields.iter().enumerate() {
        write_field(column, Some(field.name()))?;
    }
    let mut buffer = String::new();
    for batch in batches {
        let batch = batch?;
        let columns = Cells::of(&batch)?;
        for row in 0..batch.num_rows() {
            for (column, cells) in columns.iter().enumerate() {
                write_field(column, cells.get(row, &mut buffer)?)?;
            }
        }
    }
    Ok(())
}

fn write_text(text: &str, out: &mut impl Write) -> io::Result<()> {
    if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        write!(out, "\"{}\"", text.replace('"', "\"\""))
    } else {
        out.write_all(text.as_bytes())
    }
}
