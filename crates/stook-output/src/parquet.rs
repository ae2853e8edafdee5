//! Parquet, a row group on each thread.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, IntervalUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::parallel::in_order;
use crate::{Error, Result, Rows, Settings};

/// A row group ends with the batch that takes it to either of these. Each thread holds one.
const GROUP_ROWS: usize = 1 << 18;
const GROUP_BYTES: usize = 8 << 20;
/// A larger dictionary would save little in so small a row group, and is slow to fill.
const DICTIONARY_BYTES: usize = 128 << 10;

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(Self::other, |cause| Self::Write(*cause))
            }
            other => Self::other(other),
        }
    }
}

pub(crate) fn write(
    Rows { schema, mut batches }: Rows,
    settings: Settings,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    if let Some(field) = schema.flattened_fields().iter().find(|it| {
        matches!(it.data_type(), DataType::Union(..) | DataType::Interval(IntervalUnit::MonthDayNano))
    }) {
        return Err(Error::other(format!(
            "'{}' is an INTERVAL or a UNION, which cannot go to Parquet; cast it, or write .arrow",
            field.name()
        )));
    }
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .build();
    let (mut file, factory) =
        ArrowWriter::try_new(out, schema.clone(), Some(properties))?.into_serialized_writer()?;
    let mut next_group = || {
        let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < GROUP_ROWS
            && bytes < GROUP_BYTES
            && let Some(batch) = batches.next().transpose()?
        {
            rows += batch.num_rows();
            bytes += batch
                .columns()
                .iter()
                .map(|it| it.to_data().get_slice_memory_size().unwrap_or(0))
                .sum::<usize>();
            group.push(batch);
        }
        Ok((rows > 0).then_some(group))
    };
    let encode = |group: Vec<RecordBatch>| {
        // The row group's number matters only to encryption.
        let mut writers = factory.create_column_writers(0)?;
        for batch in group {
            let mut writers = writers.iter_mut();
            for (field, column) in schema.fields.iter().zip(batch.columns()) {
                compute_leaves(field, column)?
                    .iter()
                    .zip(&mut writers)
                    .try_for_each(|(leaf, writer)| writer.write(leaf))?;
            }
        }
        Ok(writers.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>, _>>()?)
    };
    let append = |chunks: Vec<ArrowColumnChunk>| {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        Ok(group.close().map(drop)?)
    };
    in_order(std::iter::from_fn(|| next_group().transpose()), settings.threads, encode, append)?;
    Ok(file.close().map(drop)?)
}
