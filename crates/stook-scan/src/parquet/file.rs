//! One file's footer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::Length;

use super::source::Source;
use crate::error::Cause;
use crate::schema::table_type;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct ParquetFile {
    pub path: PathBuf,
    pub len: u64,
    pub metadata: ArrowReaderMetadata,
    /// For each column that is neither nested nor repeated, its index among the file's leaves.
    pub leaves: Vec<Option<usize>>,
}

/// Runs code that reads `path`, and names the file if it fails. The Parquet crate meets some kinds
/// of damage with a panic, which is an error like the others.
pub(super) fn reading<T>(path: &Path, read: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("the file is damaged".into()));
    result.map_err(|cause| {
        Error::unreadable(
            path,
            cause.to_string().replace("Parquet argument error: ", "").replace("Parquet error: ", ""),
        )
    })
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        reading(path, || {
            let source = Source::open(path)?;
            let metadata = ArrowReaderMetadata::load(&source, ArrowReaderOptions::new())
                .map_err(|error| format!("it is not a whole Parquet file ({error})"))?;
            let leaves = flat_leaves(&metadata);
            let file = Self {
                path: path.to_owned(),
                len: source.len(),
                metadata: with_table_types(metadata, &leaves)?,
                leaves,
            };
            if file.row_groups().iter().any(|row_group| row_group.num_rows() < 0) {
                return Err("a row group has a negative number of rows".into());
            }
            Ok(file)
        })
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }
}

fn flat_leaves(metadata: &ArrowReaderMetadata) -> Vec<Option<usize>> {
    let schema = metadata.parquet_schema();
    let mut leaves = vec![None; schema.root_schema().get_fields().len()];
    for (leaf, column) in schema.columns().iter().enumerate() {
        if schema.get_column_root(leaf).is_primitive() && column.max_rep_level() == 0 {
            leaves[schema.get_column_root_idx(leaf)] = Some(leaf);
        }
    }
    leaves
}

/// Tells the stock reader to produce the table's layouts, where a later cast could not.
fn with_table_types(
    metadata: ArrowReaderMetadata,
    leaves: &[Option<usize>],
) -> Result<ArrowReaderMetadata, Cause> {
    if metadata.schema().fields.len() != leaves.len() {
        return Err("a group in its schema has no columns".into());
    }
    let fields = metadata.schema().fields.iter().zip(leaves).map(|(field, leaf)| {
        let physical = leaf.map(|leaf| metadata.parquet_schema().column(leaf).physical_type());
        let data_type = match (physical, table_type(field.data_type())) {
            // Hive and Spark write dates such as 9999-12-31, which nanoseconds cannot hold.
            (Some(PhysicalType::INT96), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone)
            }
            (Some(PhysicalType::BYTE_ARRAY), bytes @ (DataType::LargeUtf8 | DataType::LargeBinary)) => bytes,
            _ => field.data_type().clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
    Ok(ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)?)
}
