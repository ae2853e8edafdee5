//! Writes Arrow batches for people and for programs. In every format, a value stays a value.

mod cells;
mod chart;
mod csv;
mod files;
mod json;
mod markup;
mod numbers;
mod parallel;
mod parquet;
mod preview;
mod table;
mod xlsx;

use std::io::{self, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};

pub use cells::printable;
pub use chart::write_chart;
pub use files::{write_file, write_partitions};
pub use preview::Preview;

/// The result of writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a result was not written whole.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The batches themselves failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The destination failed, or its format cannot hold a value.
    #[error("cannot write the result: {0}")]
    Write(#[from] io::Error),
}

impl Error {
    fn other(cause: impl ToString) -> Self {
        Self::Write(io::Error::other(cause.to_string()))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        if let ArrowError::IoError(_, error) = error { Self::Write(error) } else { Self::other(error) }
    }
}

/// A way to write rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns.
    Table,
    /// Comma-separated values with a header.
    Csv,
    /// The same, with tabs.
    Tsv,
    /// An array of objects.
    Json,
    /// An object on each line.
    JsonLines,
    /// A table of GitHub's Markdown.
    Markdown,
    /// An Arrow IPC stream.
    Arrow,
    /// An Arrow IPC file.
    Feather,
    /// Apache Parquet.
    Parquet,
    /// An Excel workbook.
    Xlsx,
}

impl Format {
    /// Each format's name, and its other extensions.
    pub const NAMES: &[(Self, &[&str])] = &[
        (Self::Table, &["table", "txt"]),
        (Self::Csv, &["csv"]),
        (Self::Tsv, &["tsv", "tab"]),
        (Self::Json, &["json"]),
        (Self::JsonLines, &["jsonl", "ndjson"]),
        (Self::Markdown, &["markdown", "md"]),
        (Self::Arrow, &["arrow", "arrows"]),
        (Self::Feather, &["feather", "ipc"]),
        (Self::Parquet, &["parquet", "pq"]),
        (Self::Xlsx, &["xlsx"]),
    ];

    /// The format of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, names)| names.contains(&&*name.to_lowercase())).map(|it| it.0)
    }

    /// The format that a file's extension asks for. By Arrow's convention, `.arrow` is its file format.
    pub fn of_path(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_lowercase() {
            // Readers look for these formats' contents at the end of the file.
            "gz" | "zst" => Self::of_path(&path.with_extension(""))
                .filter(|it| !matches!(it, Self::Parquet | Self::Feather | Self::Xlsx)),
            "arrow" => Some(Self::Feather),
            extension => Self::named(extension),
        }
    }

    /// The same, or an error that says what to write.
    pub fn required_by(path: &Path) -> Result<Self> {
        let unknown = || {
            format!("the extension of '{}' names no format; use one such as .csv or .parquet", path.display())
        };
        Self::of_path(path).ok_or_else(|| Error::other(unknown()))
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Arrow | Self::Feather | Self::Parquet | Self::Xlsx)
    }
}

/// How to write.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The format.
    pub format: Format,
    /// The threads that may encode at once.
    pub threads: usize,
    /// Whether the destination is a terminal, which must get no control characters.
    pub is_terminal: bool,
}

/// Rows on their way to be written.
pub struct Rows<'a> {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
}

impl<'a> Rows<'a> {
    /// Waits for the first batch, so that a source which fails before it leaves nothing written.
    pub fn new<E: std::error::Error + Send + Sync + 'static>(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch, E>> + 'a,
    ) -> Result<Self> {
        let mut batches = batches.map(|batch| batch.map_err(|error| Error::Source(error.into()))).peekable();
        batches.next_if(Result::is_err).transpose()?;
        Ok(Self { schema, batches: Box::new(batches) })
    }

    /// Whether they have no columns, as the result of a statement that is no query.
    pub fn are_none(&self) -> bool {
        self.schema.fields.is_empty()
    }
}

/// Writes all rows.
pub fn write(rows: Rows, settings: Settings, mut out: &mut (dyn Write + Send)) -> Result<()> {
    if settings.is_terminal && settings.format.is_binary() {
        return Err(Error::other("this format is binary; send it to a file or a pipe"));
    }
    match settings.format {
        Format::Table => table::write(rows, out)?,
        Format::Csv => csv::write(rows, b',', settings, out)?,
        Format::Tsv => csv::write(rows, b'\t', settings, out)?,
        Format::Json | Format::JsonLines => json::write(rows, settings, out)?,
        Format::Markdown => markup::write_markdown(rows, settings, out)?,
        Format::Arrow => {
            let mut writer = StreamWriter::try_new(&mut out, &rows.schema)?;
            for batch in rows.batches {
                // A stream that just stops would look whole, so a failed one ends in half a message.
                let batch =
                    batch.inspect_err(|_| drop(writer.get_mut().write_all(b"\xff\xff\xff\xff\x08\0\0\0")))?;
                writer.write(&batch)?;
            }
            writer.finish()?;
        }
        Format::Feather => {
            let mut writer = FileWriter::try_new(&mut out, &rows.schema)?;
            for batch in rows.batches {
                writer.write(&batch?)?;
            }
            writer.finish()?;
        }
        Format::Parquet => parquet::write(rows, settings, out)?,
        Format::Xlsx => xlsx::write(rows, out)?,
    }
    Ok(out.flush()?)
}
