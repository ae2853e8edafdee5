//! How a key and its columns are stored in a partition.
//!
//! A row has a fixed size: the key's record, then the columns as in [`crate::rows`]. A value of
//! varying size leaves its length in the row and its bytes in a chain of that column. Nothing
//! holds a pointer, so a partition means the same wherever its bytes are put.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, UInt64Type};
use arrow::row::{RowConverter, SortField};

use super::chain::Chain;
use crate::column::conform;
use crate::rows::{RowLayout, fixed_width};
use crate::{Result, varying};

/// What the columns beside a key are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// The arguments of the aggregates, for one input row.
    Arguments,
    /// The state of the aggregates, for one group.
    State,
}

#[derive(Debug)]
pub(crate) struct RowFormat {
    pub(super) content: Content,
    pub(super) record_words: usize,
    pub(super) layout: RowLayout,
    columns: Vec<(DataType, Storage)>,
}

#[derive(Debug)]
enum Storage {
    Fixed,
    Bytes,
    /// Any other type, as the bytes of Arrow's row encoding.
    Encoded(RowConverter),
}

impl RowFormat {
    pub fn new(
        content: Content,
        record_words: usize,
        types: &[DataType],
        nullable: bool,
    ) -> Result<Arc<Self>> {
        let mut columns = Vec::new();
        let mut in_row = Vec::new();
        for data_type in types {
            let (storage, stored) = match fixed_width(data_type) {
                Some(_) => (Storage::Fixed, data_type.clone()),
                None if varying::is_bytes(data_type) => (Storage::Bytes, DataType::UInt64),
                None => {
                    let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
                    (Storage::Encoded(converter), DataType::UInt64)
                }
            };
            columns.push((data_type.clone(), storage));
            in_row.push((stored, nullable));
        }
        let layout = RowLayout::new(record_words * size_of::<u64>(), in_row);
        Ok(Arc::new(Self { content, record_words, layout, columns }))
    }

    pub fn stride(&self) -> usize {
        self.layout.width()
    }

    pub(super) fn varying_columns(&self) -> usize {
        self.columns.iter().filter(|(_, storage)| !matches!(storage, Storage::Fixed)).count()
    }

    /// Splits columns into what goes in the rows, and the values of varying size.
    pub(super) fn split(&self, columns: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Vec<LargeBinaryArray>)> {
        let (mut in_row, mut outside) = (Vec::new(), Vec::new());
        for (column, (_, storage)) in columns.iter().zip(&self.columns) {
            let bytes = match storage {
                Storage::Fixed => {
                    in_row.push(Arc::clone(column));
                    continue;
                }
                Storage::Bytes => varying::to_binary(column)?,
                Storage::Encoded(converter) => LargeBinaryArray::from_iter_values(
                    converter.convert_columns(&[Arc::clone(column)])?.iter(),
                ),
            };
            let lengths = bytes.offsets().lengths().map(|length| length as u64).collect();
            in_row.push(Arc::new(UInt64Array::new(lengths, bytes.nulls().cloned())));
            outside.push(bytes);
        }
        Ok((in_row, outside))
    }

    /// The columns of `rows`, whose values of varying size come next in `chains`.
    pub(super) fn join(&self, rows: &[u8], chains: &mut [Chain]) -> Result<Vec<ArrayRef>> {
        let mut columns = self.layout.unpack(rows, self.stride())?;
        let varying = columns
            .iter_mut()
            .zip(&self.columns)
            .filter(|(_, (_, storage))| !matches!(storage, Storage::Fixed));
        for ((column, (data_type, storage)), chain) in varying.zip(chains) {
            let lengths = column.as_primitive::<UInt64Type>();
            let offsets =
                OffsetBuffer::<i64>::from_lengths(lengths.values().iter().map(|&length| length as usize));
            let mut bytes = vec![0; offsets[lengths.len()] as usize];
            chain.read(&mut bytes);
            let values = LargeBinaryArray::new(offsets, bytes.into(), lengths.nulls().cloned());
            *column = match storage {
                Storage::Encoded(converter) => {
                    let parser = converter.parser();
                    let decoded =
                        converter.convert_rows(values.iter().flatten().map(|row| parser.parse(row)))?;
                    conform(&decoded[0], data_type)?
                }
                _ => varying::from_binary(values, data_type)?,
            };
        }
        Ok(columns)
    }
}
