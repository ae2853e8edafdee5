//! Reads files into Arrow batches, in pieces that threads can share out.
//!
//! A batch holds each column in whichever layout is cheapest to produce: dictionary codes stay
//! codes, and a small decimal stays small. Casting a column to its type in the table's schema
//! gives the same values.

mod error;
mod files;
mod parquet;
mod schema;

pub use error::{Error, Result};
pub use files::find_files;
pub use parquet::{ColumnStatistics, Morsel, MorselReader, ParquetTable, ReadOptions};
pub use schema::UniqueNames;
