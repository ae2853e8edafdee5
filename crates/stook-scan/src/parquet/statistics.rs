//! What footers say about the values of each row group.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array, new_null_array};
use arrow::compute::{concat, nullif};
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::RowGroupMetaData;

use super::ParquetTable;
use super::file::{ParquetFile, reading};
use crate::error::Cause;
use crate::schema::widen;

/// Bounds on one column, for each of a table's [`row_groups`](ParquetTable::row_groups). NULL
/// stands for unknown.
#[derive(Clone, Debug)]
pub struct ColumnStatistics {
    /// No value is below this.
    pub min: ArrayRef,
    /// No value is above this.
    pub max: ArrayRef,
    /// The number of NULLs.
    pub nulls: ArrayRef,
}

impl ParquetTable {
    /// The statistics of a column that can be relied on.
    pub fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        if self.conflicts[column].is_some() {
            return None;
        }
        let data_type = self.schema.field(column).data_type();
        let of_file = |(file, positions): (&std::sync::Arc<ParquetFile>, &Vec<Option<usize>>)| {
            let row_groups: Vec<_> =
                file.row_groups().iter().filter(|row_group| row_group.num_rows() > 0).collect();
            // Statistics that cannot be read only cost the chance to skip.
            let known = positions[column].and_then(|position| {
                reading(&file.path, || read(file, position, &row_groups, data_type)).ok()
            });
            known.unwrap_or_else(|| {
                let unknown = new_null_array(data_type, row_groups.len());
                [unknown.clone(), unknown, new_null_array(&DataType::UInt64, row_groups.len())]
            })
        };
        let files: Vec<_> = self.files.iter().zip(&self.positions).map(of_file).collect();
        let join =
            |part: usize| concat(&files.iter().map(|parts| parts[part].as_ref()).collect::<Vec<_>>()).ok();
        Some(ColumnStatistics { min: join(0)?, max: join(1)?, nulls: join(2)? })
    }
}

fn read(
    file: &ParquetFile,
    position: usize,
    row_groups: &[&RowGroupMetaData],
    wanted: &DataType,
) -> Result<[ArrayRef; 3], Cause> {
    let leaf = file.leaves[position].ok_or("a nested column")?;
    let (field, schema) = (file.metadata.schema().field(position), file.metadata.parquet_schema());
    let converter =
        StatisticsConverter::from_column_index(leaf, field, schema)?.with_missing_null_counts_as_zero(false);
    let groups = || row_groups.iter().copied();

    // Old writers compared everything as signed bytes or signed numbers.
    let column = schema.column(leaf);
    let is_bytes =
        matches!(column.physical_type(), PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY);
    let misordered = |row_group: &RowGroupMetaData| {
        let is_old = row_group.column(leaf).statistics().is_some_and(|it| it.is_min_max_deprecated());
        column.sort_order() == SortOrder::UNDEFINED
            || is_old && (is_bytes || column.sort_order() != SortOrder::SIGNED)
    };
    let misordered: BooleanArray = groups().map(misordered).collect();
    let bound = |values: ArrayRef| widen(&nullif(&values, &misordered)?, wanted);
    let (mut min, mut max) =
        (bound(converter.row_group_mins(groups())?)?, bound(converter.row_group_maxes(groups())?)?);
    if field.data_type().is_floating() {
        // Writers leave NaN out, and it is greater than every number. Old ones let it be the minimum.
        max = new_null_array(wanted, max.len());
        let floats = arrow::compute::cast(&min, &DataType::Float64)?;
        let floats = arrow::array::AsArray::as_primitive::<arrow::datatypes::Float64Type>(&floats);
        min = nullif(&min, &BooleanArray::from_unary(floats, f64::is_nan))?;
    }
    let nulls: UInt64Array = converter.row_group_null_counts(groups())?;
    Ok([min, max, std::sync::Arc::new(nulls)])
}
