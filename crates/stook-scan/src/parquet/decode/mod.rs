//! Our decoder for flat columns whose pages are plain, dictionary codes or deltas.
//!
//! It differs from the stock reader in what it does not do: codes are not replaced by their
//! values, and small decimals are not widened.

mod delta;
mod hybrid;
mod pages;
mod plain;
mod unpack;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, new_null_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use fearless_simd::Level;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::source::Source;
use crate::codecs::snappy;
use crate::codecs::spread::spread;
use crate::error::Cause;
use delta::Delta;
use hybrid::Hybrid;
pub(super) use pages::Landmarks;
use pages::Pages;
use plain::Plain;

/// Rows are skipped this many at a time, to bound the memory that it takes.
const SKIP_ROWS: usize = 1 << 14;

/// A column of a batch should take no more than this, even once its codes are replaced by values.
pub(super) const EXPANDED_BYTES: usize = 4 << 20;

fn cut_short() -> Cause {
    "a page ends before its values do".into()
}

/// Decodes one column of one row group.
pub(super) struct ChunkDecoder {
    pages: Pages,
    /// Whether pages arrive still compressed, for our own Snappy decoder.
    is_snappy: bool,
    decompressed: Bytes,
    /// The last batch's, whose room is mostly free again by the next, and needs no clearing.
    codes: Buffer,
    plain: Plain,
    optional: bool,
    simd: Level,
    dictionary: Option<ArrayRef>,
    /// So many rows of the dictionary's longest entry take `EXPANDED_BYTES`.
    most_rows: usize,
    page: Option<DataPage>,
    /// Rows to pass over before the first that is wanted.
    skip: usize,
}

struct DataPage {
    rows: usize,
    /// One bit for each row of an optional column: whether it has a value.
    levels: Option<Hybrid>,
    values: Values,
}

enum Values {
    Plain(Bytes),
    Codes(Hybrid),
    Deltas(Delta),
}

pub(super) enum Next {
    /// This many rows can be read from the page. Zero at the end of the chunk.
    Rows(usize),
    /// The stock reader must take over.
    OtherEncoding,
}

impl ChunkDecoder {
    /// A decoder that starts at `first_row`, if the column's type is one of ours.
    pub fn open(
        source: &Source,
        chunk: &ColumnChunkMetaData,
        landmarks: &Landmarks,
        data_type: &DataType,
        first_row: usize,
        simd: Level,
    ) -> Result<Option<Self>, Cause> {
        let Some(plain) = Plain::of(chunk.column_descr(), data_type) else { return Ok(None) };
        let (pages, skip) = Pages::open(source, chunk, landmarks, first_row)?;
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let optional = chunk.column_descr().max_def_level() > 0;
        Ok(Some(Self {
            pages,
            is_snappy,
            decompressed: Bytes::new(),
            codes: Buffer::default(),
            plain,
            optional,
            simd,
            dictionary: None,
            most_rows: usize::MAX,
            page: None,
            skip,
        }))
    }

    /// The most rows that a batch should have, by the sizes of the values in reach.
    pub fn most_rows(&self) -> usize {
        match &self.page {
            Some(DataPage { rows, values: Values::Plain(bytes), .. }) => {
                1 + EXPANDED_BYTES / (1 + bytes.len() / rows.max(&1))
            }
            _ => self.most_rows,
        }
    }

    /// Moves to a page that has rows left.
    pub fn next(&mut self) -> Result<Next, Cause> {
        loop {
            match (self.page.as_ref().map_or(0, |page| page.rows), self.skip) {
                (0, _) => {}
                (rows, 0) => return Ok(Next::Rows(rows.min(self.most_rows()))),
                (rows, skip) => {
                    self.skip -= self.read(rows.min(skip).min(SKIP_ROWS))?.len();
                    continue;
                }
            }
            self.page = None;
            match self.pages.next()? {
                None => return Ok(Next::Rows(0)),
                Some(Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                    ..
                }) => {
                    let (entries, mut bytes) = (num_values as usize, self.decompress(buf)?);
                    let dictionary = self.plain.read(&mut bytes, entries, entries, None)?;
                    let offsets = (dictionary.as_string_opt::<i64>().map(|it| it.offsets()))
                        .or(dictionary.as_binary_opt::<i64>().map(|it| it.offsets()));
                    let longest = offsets.and_then(|offsets| offsets.lengths().max()).unwrap_or(0);
                    self.most_rows = (EXPANDED_BYTES / longest.max(1)).max(1);
                    self.dictionary = Some(dictionary);
                }
                Some(page) => match self.start(page)? {
                    None => return Ok(Next::OtherEncoding),
                    page => self.page = page,
                },
            }
        }
    }

    fn decompress(&mut self, bytes: Bytes) -> Result<Bytes, Cause> {
        if !self.is_snappy || bytes.is_empty() {
            return Ok(bytes);
        }
        // The last page's buffer is mostly free by now, is in cache, and needs no clearing.
        let mut output = std::mem::take(&mut self.decompressed).try_into_mut().map_or(Vec::new(), Vec::from);
        snappy::decompress(&bytes, &mut output, self.simd).ok_or("a page's Snappy data is damaged")?;
        self.decompressed = output.into();
        Ok(self.decompressed.clone())
    }

    fn start(&mut self, page: Page) -> Result<Option<DataPage>, Cause> {
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        let take = |bytes: &mut Bytes, length: u32| match length as usize {
            length if length <= bytes.len() => Ok(bytes.split_to(length)),
            _ => Err(cut_short()),
        };
        let (levels, bytes) = match page {
            Page::DataPage { buf, .. } if !self.optional => (Bytes::new(), self.decompress(buf)?),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let mut bytes = self.decompress(buf)?;
                let length = u32::from_le_bytes(take(&mut bytes, 4)?[..].try_into()?);
                (take(&mut bytes, length)?, bytes)
            }
            // The levels of a V2 page are never compressed.
            Page::DataPageV2 { mut buf, rep_levels_byte_len, def_levels_byte_len, is_compressed, .. } => {
                take(&mut buf, rep_levels_byte_len)?;
                (
                    take(&mut buf, def_levels_byte_len)?,
                    if is_compressed { self.decompress(buf)? } else { buf },
                )
            }
            _ => return Ok(None),
        };
        let values = match encoding {
            Encoding::PLAIN => Values::Plain(bytes),
            Encoding::DELTA_BINARY_PACKED if self.plain.little_endian_size().is_some() => {
                match Delta::new(bytes) {
                    Some(delta) => Values::Deltas(delta),
                    // Right for a page of NULLs alone; any other then ends before its values do.
                    None => Values::Plain(Bytes::new()),
                }
            }
            Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY
                if self.plain.data_type().primitive_width().is_none() =>
            {
                match delta::strings_as_plain(bytes, rows, encoding == Encoding::DELTA_BYTE_ARRAY) {
                    Some(plain) => Values::Plain(plain),
                    None => return Ok(None),
                }
            }
            // A page of NULLs may lack even the byte that holds the codes' width.
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => match bytes.first() {
                Some(&width) => Values::Codes(Hybrid::new(bytes.slice(1..), width)?),
                None => Values::Codes(Hybrid::new(bytes, 0)?),
            },
            _ => return Ok(None),
        };
        let levels = self.optional.then(|| Hybrid::new(levels, 1)).transpose()?;
        Ok(Some(DataPage { rows, levels, values }))
    }

    /// Reads at most the rows that [`Self::next`] announced.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef, Cause> {
        let page = self.page.as_mut().expect("a page with rows");
        let rows_left = page.rows;
        page.rows -= rows;
        let nulls = page.levels.as_mut().map(|levels| levels.read_nulls(rows)).transpose()?.flatten();
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        if count == 0 {
            return Ok(new_null_array(self.plain.data_type(), rows));
        }
        match &mut page.values {
            Values::Plain(bytes) => self.plain.read(bytes, count, rows_left, nulls),
            Values::Deltas(delta) => {
                let bytes = self.plain.little_endian_size().and_then(|size| delta.read(count, size));
                self.plain.read(&mut bytes.ok_or_else(cut_short)?, count, rows_left, nulls)
            }
            Values::Codes(hybrid) => {
                let dictionary =
                    self.dictionary.clone().ok_or("a page has codes but there is no dictionary")?;
                let mut codes = std::mem::take(&mut self.codes).into_vec().unwrap_or_default();
                let highest = hybrid.read(count, &mut codes, self.simd)?;
                if highest as usize >= dictionary.len() {
                    return Err(format!(
                        "code {highest} is outside a dictionary of {} entries",
                        dictionary.len()
                    )
                    .into());
                }
                let codes = UInt32Array::new(spread(codes, nulls.as_ref()).into(), nulls);
                self.codes = codes.values().inner().clone();
                // SAFETY: every code is below the dictionary's length, as was just checked.
                Ok(Arc::new(unsafe { DictionaryArray::new_unchecked(codes, dictionary) }))
            }
        }
    }
}
