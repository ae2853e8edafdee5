//! Reads files into Arrow batches, in pieces that threads can share out.
//!
//! A batch holds each column in whichever layout is cheapest to produce: dictionary codes stay
//! codes, and a small decimal stays small. Casting a column to its type in the table's schema
//! gives the same values.
//!
//! A [`Table`] learns its columns from a sample. A [`Scan`] that meets a value or a file which does
//! not fit them teaches the table and fails with [`Error::Widened`]; a new scan then gets further.

mod codecs;
mod csv;
mod error;
mod format;
mod input;
mod ipc;
mod json;
mod options;
mod orc;
mod parquet;
mod table;
mod text;

pub use error::{Error, Result};
pub use format::{ColumnStatistics, Format, Prune, RowGroups};
pub use input::{Surroundings, is_url, without_secrets};
pub use options::{CsvOptions, ReadOptions, TableOptions};
pub use table::{Columns, Progress, Scan, Table, UniqueNames, table_type};
