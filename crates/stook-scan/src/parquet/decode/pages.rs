//! The pages of one column chunk, from any row on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::Compression;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::error::Cause;
use crate::parquet::source::Source;

/// The first row and the offset of some pages of a file, by the offset of their chunk.
///
/// A page is found only by reading every header before it. Each part of a large row group notes
/// where it started, so that the next goes on from there.
#[derive(Debug, Default)]
pub(crate) struct Landmarks(Mutex<BTreeMap<(u64, usize), u64>>);

/// Yields the dictionary page, if there is one, and then data pages. Snappy's are left compressed.
pub(super) struct Pages {
    dictionary: Option<Page>,
    reader: SerializedPageReader<Source>,
}

impl Pages {
    /// Also returns how many rows of the first data page come before `first_row`.
    pub fn open(
        source: &Source,
        chunk: &ColumnChunkMetaData,
        landmarks: &Landmarks,
        first_row: usize,
    ) -> Result<(Self, usize), Cause> {
        if [chunk.data_page_offset(), chunk.dictionary_page_offset().unwrap_or(0), chunk.compressed_size()]
            .iter()
            .any(|&it| it < 0)
        {
            return Err("its offset or size is negative".into());
        }
        let (start, length) = chunk.byte_range();
        let end = start + length;
        let source = source.for_range(start..end);
        let reader_at = |offset: u64| {
            let codec = Some(chunk.compression()).filter(|&codec| codec != Compression::SNAPPY);
            let rest = (chunk.clone().into_builder())
                .set_compression(codec.unwrap_or(Compression::UNCOMPRESSED))
                .set_dictionary_page_offset(None)
                .set_data_page_offset(offset as i64)
                .set_total_compressed_size(end.saturating_sub(offset) as i64);
            SerializedPageReader::new(Arc::new(source.clone()), &rest.build()?, 0, None)
        };
        let mut reader = reader_at(start)?;
        if first_row == 0 {
            return Ok((Self { dictionary: None, reader }, 0));
        }
        let has_dictionary = reader.peek_next_page()?.is_some_and(|header| header.is_dict);
        let dictionary = if has_dictionary { reader.get_next_page()? } else { None };

        let known = || landmarks.0.lock().unwrap_or_else(PoisonError::into_inner);
        let nearest = known()
            .range((start, 0)..=(start, first_row))
            .next_back()
            .map(|(&(_, row), &offset)| (row, offset));
        let (mut row, offset) = nearest.unwrap_or((0, start));
        reader = reader_at(offset)?;
        loop {
            let header = reader.peek_next_page()?.ok_or_else(|| format!("its pages end after {row} rows"))?;
            let rows = header.num_levels.unwrap_or(0);
            if row + rows > first_row {
                break;
            }
            reader.skip_next_page()?;
            row += rows;
        }
        known().insert((start, row), source.last_header());
        Ok((Self { dictionary, reader }, first_row - row))
    }

    pub fn next(&mut self) -> Result<Option<Page>, Cause> {
        match self.dictionary.take() {
            None => Ok(self.reader.get_next_page()?),
            dictionary => Ok(dictionary),
        }
    }
}
