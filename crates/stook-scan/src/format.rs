//! What every format offers a table.

use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};

use crate::error::Cause;
use crate::input::Handle;
use crate::table::{Evidence, Reading, table_type};
use crate::{TableOptions, csv, ipc, json, orc, parquet, text};

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Delimited text.
    Csv,
    /// JSON Lines.
    Json,
    /// An Arrow IPC file or stream.
    Arrow,
    /// Apache ORC.
    Orc,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 5] = [Self::Parquet, Self::Csv, Self::Json, Self::Arrow, Self::Orc];

    pub(crate) fn of_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let plain =
            [".gz", ".gzip", ".zst", ".zstd"].iter().fold(&*name, |name, end| name.trim_end_matches(end));
        Some(match plain.rsplit_once('.')?.1 {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "orc" => Self::Orc,
            _ => return None,
        })
    }

    /// A binary format's signature outranks the name, and the name outranks what text looks like.
    pub(crate) fn of_file(name: &str, handle: &Handle) -> Result<Self, Cause> {
        let mut head = Vec::new();
        text::decompressed(handle)?.take(64).read_to_end(&mut head)?;
        Ok(match (&head[..], Self::of_name(name)) {
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) => Self::Parquet,
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..], _) => Self::Arrow,
            ([b'O', b'R', b'C', rest @ ..], None) if rest.contains(&0) => Self::Orc,
            (_, Some(named)) => named,
            (text, _)
                if text.strip_prefix(text::BOM).unwrap_or(text).trim_ascii_start().starts_with(b"{") =>
            {
                Self::Json
            }
            _ => Self::Csv,
        })
    }

    /// Whether a file's types are known only from all of its values.
    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    pub(crate) fn open(self, handle: &Handle, opening: &Opening) -> Result<Arc<dyn OpenFile>, Cause> {
        Ok(match self {
            Self::Parquet => Arc::new(parquet::ParquetFile::open(handle)?),
            Self::Csv => Arc::new(csv::CsvFile::open(handle, opening)?),
            Self::Json => Arc::new(json::JsonFile::open(handle, opening)?),
            Self::Arrow => Arc::new(ipc::IpcFile::open(handle)?),
            Self::Orc => Arc::new(orc::OrcFile::open(handle)?),
        })
    }
}

/// What a table tells a file that it opens.
pub(crate) struct Opening<'a> {
    pub options: &'a Arc<TableOptions>,
    /// Whether the file's first values are to be examined.
    pub is_sample: bool,
    /// How the table's first CSV file begins, which most others repeat.
    pub first_csv: &'a OnceLock<csv::Layout>,
}

pub(crate) type Findings = Vec<(String, Evidence)>;

/// A file whose start, or footer, has been read.
pub(crate) trait OpenFile: Send + Sync {
    fn columns(&self) -> Findings;

    /// Whether [`Self::columns`] is true of the whole file.
    fn is_exact(&self) -> bool {
        true
    }

    /// An estimate.
    fn rows(&self) -> Option<usize>;

    /// The bytes that keeping it open takes.
    fn memory(&self) -> usize {
        0
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause>;
}

/// Some rows of the wanted columns.
pub(crate) struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
}

/// The work that one thread takes at a time.
pub(crate) type Part = Box<dyn Iterator<Item = Result<Batch, Cause>> + Send>;

/// The parts of a file that no thread has taken yet.
pub(crate) trait Parts: Send + Sync {
    fn take(&self) -> Result<Option<Part>, Cause>;
}

/// Parts that are made one after another.
pub(crate) fn in_turn(parts: impl Iterator<Item = Result<Part, Cause>> + Send + 'static) -> Box<dyn Parts> {
    struct InTurn<I>(Mutex<I>);
    impl<I: Iterator<Item = Result<Part, Cause>> + Send> Parts for InTurn<I> {
        fn take(&self) -> Result<Option<Part>, Cause> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()
        }
    }
    Box::new(InTurn(Mutex::new(parts.fuse())))
}

pub(crate) fn typed_columns(schema: &Schema) -> Findings {
    let column = |field: &FieldRef| (field.name().clone(), Evidence::Typed(table_type(field.data_type())));
    schema.fields.iter().map(column).collect()
}

/// Bounds on one column, for each row group of a file. NULL stands for unknown.
#[derive(Clone, Debug)]
pub struct ColumnStatistics {
    /// No value is below this.
    pub min: ArrayRef,
    /// No value is above this.
    pub max: ArrayRef,
    /// The number of NULLs.
    pub nulls: ArrayRef,
}

/// What a file says about its row groups.
pub trait RowGroups {
    /// The rows of each.
    fn rows(&self) -> Vec<u64>;
    /// The statistics that can be relied on, of the scan's column of this position.
    fn statistics(&self, column: usize) -> Option<ColumnStatistics>;
}

/// Says which row groups may hold a wanted row, if it can tell.
pub type Prune = Arc<dyn Fn(&dyn RowGroups) -> Option<Vec<bool>> + Send + Sync>;
