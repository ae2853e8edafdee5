//! One file's footer.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::decode::Landmarks;
use super::source::Source;
use crate::error::Cause;
use crate::input::Handle;
use crate::table::table_type;

#[derive(Debug)]
pub(crate) struct ParquetFile {
    pub(super) metadata: ArrowReaderMetadata,
    /// For each column that is neither nested nor repeated, its index among the file's leaves.
    pub(super) leaves: Vec<Option<usize>>,
    pub(super) landmarks: Landmarks,
}

impl ParquetFile {
    pub fn open(handle: &Handle) -> Result<Self, Cause> {
        let footer =
            ParquetMetaDataReader::new().parse_and_finish(&Source::for_footer(handle)?).map_err(|error| {
                match error {
                    ParquetError::External(cause) => cause,
                    error => format!("it is not a whole Parquet file ({error})").into(),
                }
            })?;
        let metadata = with_table_types(Arc::new(without_false_dictionaries(footer)?))?;
        let file = Self { leaves: flat_leaves(&metadata), landmarks: Landmarks::default(), metadata };
        if file.metadata.schema().fields.len() != file.leaves.len() {
            return Err("a group in its schema has no columns".into());
        }
        // `count(*)` reads nothing else, so nothing else would notice.
        let flat = file.leaves.iter().flatten().next();
        let is_wrong = |it: &RowGroupMetaData| {
            it.num_rows() < 0 || flat.is_some_and(|&leaf| it.column(leaf).num_values() != it.num_rows())
        };
        if file.row_groups().iter().any(is_wrong) {
            return Err("its footer disagrees with itself about the rows of a row group".into());
        }
        Ok(file)
    }

    /// Whether the column holds an INTERVAL whose months the Parquet crate would drop. Arrow's
    /// writers store none.
    pub fn loses_months(&self, position: usize) -> bool {
        let (footer, schema) = (self.metadata.metadata().file_metadata(), self.metadata.parquet_schema());
        let is_interval = |leaf| {
            schema.column(leaf).converted_type() == ConvertedType::INTERVAL
                && schema.get_column_root_idx(leaf) == position
        };
        (0..schema.num_columns()).any(is_interval)
            && !footer.key_value_metadata().into_iter().flatten().any(|it| it.key == ARROW_SCHEMA_META_KEY)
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

/// Some writers give a chunk with no dictionary the dictionary offset 0, where no page can be.
fn without_false_dictionaries(footer: ParquetMetaData) -> Result<ParquetMetaData, Cause> {
    let mut builder = footer.into_builder();
    let mut row_groups = builder.take_row_groups();
    for chunk in row_groups
        .iter_mut()
        .flat_map(RowGroupMetaData::columns_mut)
        .filter(|it| it.dictionary_page_offset() == Some(0))
    {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(builder.set_row_groups(row_groups).build())
}

/// Tells the stock reader to produce the table's layouts, where a later cast could not.
fn with_table_types(footer: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata, Cause> {
    let inferred = ArrowReaderMetadata::try_new(Arc::clone(&footer), ArrowReaderOptions::new())?;
    let mut leaves = inferred.parquet_schema().columns().iter().map(|column| column.physical_type());
    let fields: Vec<_> = inferred.schema().fields.iter().map(|field| retyped(field, &mut leaves)).collect();
    Ok(ArrowReaderMetadata::try_new(
        footer,
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))),
    )?)
}

/// `leaves` yields the physical type of each leaf in turn.
fn retyped(field: &FieldRef, leaves: &mut dyn Iterator<Item = PhysicalType>) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => List(retyped(item, leaves)),
        FixedSizeList(item, size) => FixedSizeList(retyped(item, leaves), *size),
        Map(entries, sorted) => Map(retyped(entries, leaves), *sorted),
        Struct(fields) => Struct(fields.iter().map(|field| retyped(field, leaves)).collect()),
        leaf => match (leaves.next(), table_type(leaf), leaf) {
            // Hive and Spark write dates such as 9999-12-31, which nanoseconds cannot hold.
            (Some(PhysicalType::INT96), Timestamp(_, zone), _) => Timestamp(TimeUnit::Microsecond, zone),
            (Some(PhysicalType::BYTE_ARRAY), bytes @ (LargeUtf8 | LargeBinary), _) => bytes,
            (_, _, Dictionary(_, values)) => values.as_ref().clone(),
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
