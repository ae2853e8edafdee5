//! Writes a result to standard output.

mod csv;
mod table;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::iter::Peekable;
use std::os::fd::AsFd;

use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use stook::QueryResult;

pub use text::printable;

use crate::Failure;
use crate::arguments::Format;

const BUFFER_BYTES: usize = 1 << 16;

pub fn write(result: QueryResult, format: Option<Format>) -> Result<(), Failure> {
    // Not through `Stdout`, which searches everything written for line ends.
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let is_terminal = file.is_terminal();
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    match format.unwrap_or(if is_terminal { Format::Table } else { Format::Csv }) {
        Format::Table => table::write(result, &mut out)?,
        Format::Csv => csv::write(result, is_terminal, &mut out)?,
        Format::Arrow if is_terminal => {
            return Err(io::Error::other("Arrow is binary; send it to a file or a pipe").into());
        }
        Format::Arrow => write_arrow(result, &mut out)?,
    }
    Ok(out.flush()?)
}

/// Waits for the first batch, so that a query which fails before it writes nothing.
fn started(result: QueryResult) -> Result<Peekable<QueryResult>, Failure> {
    let mut batches = result.peekable();
    batches.next_if(Result::is_err).transpose()?;
    Ok(batches)
}

fn write_arrow(result: QueryResult, out: &mut impl Write) -> Result<(), Failure> {
    let schema = result.schema();
    let batches = started(result)?;
    let mut writer = StreamWriter::try_new(out, &schema)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Output(match error {
            ArrowError::IoError(_, error) => error,
            other => io::Error::other(other),
        })
    }
}
