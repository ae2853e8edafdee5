//! CSV in which NULL is an empty field and empty text is `""`. Arrow's writer cannot tell them apart.

use std::io::Write;

use arrow::array::RecordBatch;

use crate::cells::{Cells, printable};
use crate::parallel::in_order;
use crate::{Result, Rows, Settings};

pub(crate) fn write(rows: Rows, delimiter: u8, settings: Settings, out: &mut dyn Write) -> Result<()> {
    let columns = rows.schema.fields.len();
    let mut needs_quotes = [false; 256];
    for byte in [delimiter, b'"', b'\n', b'\r'] {
        needs_quotes[usize::from(byte)] = true;
    }
    let end = |column: usize| if column + 1 == columns { b'\n' } else { delimiter };
    let add = |bytes: &mut Vec<u8>, column: usize, text: Option<&str>| {
        match text.map(|text| if settings.is_terminal { printable(text) } else { text.into() }) {
            Some(text)
                if text.is_empty()
                    || text.bytes().fold(false, |any, byte| any | needs_quotes[usize::from(byte)]) =>
            {
                bytes.extend_from_slice(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
            }
            Some(text) => bytes.extend_from_slice(text.as_bytes()),
            None => {}
        }
        bytes.push(end(column));
    };
    let mut header = Vec::new();
    (0..columns).for_each(|column| add(&mut header, column, Some(rows.schema.field(column).name())));
    out.write_all(&header)?;
    let encode = |batch: RecordBatch| {
        let (columns, mut buffer, mut bytes) = (Cells::of(&batch)?, String::new(), Vec::new());
        for row in 0..batch.num_rows() {
            for (column, cells) in columns.iter().enumerate() {
                match cells.write_number(row, &mut bytes) {
                    true => bytes.push(end(column)),
                    false => add(&mut bytes, column, cells.get(row, &mut buffer)?),
                }
            }
        }
        Ok(bytes)
    };
    in_order(rows.batches, settings.threads, encode, |bytes| Ok(out.write_all(&bytes)?))
}
