//! What footers say about the values of each row group.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array, new_null_array};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::RowGroupMetaData;

use super::file::ParquetFile;
use crate::error::{Cause, reading};
use crate::table::{Reading, widen};
use crate::{ColumnStatistics, RowGroups};

pub(super) struct Statistics<'a> {
    pub file: &'a ParquetFile,
    pub reading: &'a Reading,
}

impl RowGroups for Statistics<'_> {
    fn rows(&self) -> Vec<u64> {
        self.file.row_groups().iter().map(|row_group| row_group.num_rows() as u64).collect()
    }

    fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        let (position, column) = &self.reading.wanted[self.reading.wanted_index(column)?];
        // Statistics that cannot be read only cost the chance to skip.
        reading("", || read(self.file, *position, &column.data_type)).ok()
    }
}

fn read(file: &ParquetFile, position: usize, wanted: &DataType) -> Result<ColumnStatistics, Cause> {
    let leaf = file.leaves[position].ok_or("a nested column")?;
    let (field, schema) = (file.metadata.schema().field(position), file.metadata.parquet_schema());
    let converter =
        StatisticsConverter::from_column_index(leaf, field, schema)?.with_missing_null_counts_as_zero(false);
    let groups = || file.row_groups().iter();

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
    Ok(ColumnStatistics { min, max, nulls: std::sync::Arc::new(nulls) })
}
