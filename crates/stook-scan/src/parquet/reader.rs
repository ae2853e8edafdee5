//! Reads a part's columns side by side, each with our decoder or the stock one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::decode::{ChunkDecoder, EXPANDED_BYTES, Next};
use super::file::ParquetFile;
use super::source::Source;
use crate::ReadOptions;
use crate::error::Cause;
use crate::format::Batch;
use crate::table::{Reading, table_type, widen};

/// A batch ends where a page does, which saves a copy, unless it would be smaller than this.
const LEAST_BATCH_ROWS: usize = 512;

/// Yields the batches of some rows of one row group.
pub(super) struct PartReader {
    place: Place,
    columns: Vec<Column>,
}

/// The rows that are still to be read.
struct Place {
    file: Arc<ParquetFile>,
    source: Source,
    row_group: usize,
    rows: Range<usize>,
    options: ReadOptions,
}

struct Column {
    field: FieldRef,
    /// Its position in the file.
    position: usize,
    decoder: Decoder,
}

enum Decoder {
    Ours(Box<ChunkDecoder>),
    /// With what is left of its last batch.
    Stock(ParquetRecordBatchReader, ArrayRef),
}

impl PartReader {
    pub fn open(
        file: Arc<ParquetFile>,
        source: Source,
        row_group: usize,
        rows: Range<usize>,
        reading: &Reading,
    ) -> Result<Self, Cause> {
        let place = Place { file, source, row_group, rows, options: reading.options() };
        let open = |(index, (position, column)): (usize, &(usize, crate::table::Column))| {
            let field = &place.file.metadata.schema().fields[*position];
            let is_unchecked = place.options.unchecked_text == Some(index) && column.data_type.is_string();
            Column::open(&place, field, *position, is_unchecked).map_err(in_column(&place, field))
        };
        let columns = reading.wanted.iter().enumerate().map(open).collect::<Result<_, _>>()?;
        Ok(Self { place, columns })
    }

    fn next_batch(&mut self) -> Result<Batch, Cause> {
        let place = &self.place;
        let mut most = place.rows.len().min(place.options.batch_rows.max(1));
        let mut rows = most;
        for column in &mut self.columns {
            rows = rows
                .min(column.ready_rows(place, place.rows.start).map_err(in_column(place, &column.field))?);
            most = most.min(column.most_rows());
        }
        let rows = rows.max(LEAST_BATCH_ROWS).min(most);
        let read = |column: &mut Column| column.read(place, rows).map_err(in_column(place, &column.field));
        let columns = self.columns.iter_mut().map(read).collect::<Result<_, _>>()?;
        self.place.rows.start += rows;
        Ok(Batch { columns, rows })
    }
}

impl Iterator for PartReader {
    type Item = Result<Batch, Cause>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.place.rows.is_empty()).then(|| self.next_batch())
    }
}

fn in_column(place: &Place, field: &Field) -> impl FnOnce(Cause) -> Cause {
    move |cause| format!("row group {}, column '{}': {cause}", place.row_group, field.name()).into()
}

impl Place {
    fn row_group_rows(&self) -> usize {
        self.file.row_groups()[self.row_group].num_rows() as usize
    }

    /// The stock reader for a column, from `row` on.
    fn stock(&self, position: usize, row: usize) -> Result<Decoder, Cause> {
        if self.file.loses_months(position) {
            return Err("an INTERVAL that is nested, or in a rare encoding, is not supported".into());
        }
        let (metadata, chunks) = (&self.file.metadata, self.file.row_groups()[self.row_group].columns());
        let is_ours = |leaf: &usize| metadata.parquet_schema().get_column_root_idx(*leaf) == position;
        let chunks: Vec<_> = (0..chunks.len()).filter(is_ours).map(|leaf| &chunks[leaf]).collect();
        let bytes = chunks
            .iter()
            .map(|chunk| chunk.uncompressed_size().max(0) as usize)
            .fold(0, usize::saturating_add);
        let rows =
            (EXPANDED_BYTES / (1 + bytes / self.row_group_rows())).clamp(1, self.options.batch_rows.max(1));
        let wanted = match chunks[..] {
            [chunk] if row == 0 => chunk.byte_range(),
            _ => (0, 0),
        };
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.source.for_range(wanted.0..wanted.0 + wanted.1),
            metadata.clone(),
        )
        .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [position]))
        .with_row_groups(vec![self.row_group])
        .with_batch_size(rows);
        let reader = if row > 0 { reader.with_offset(row) } else { reader };
        Ok(Decoder::Stock(reader.build()?, new_null_array(metadata.schema().field(position).data_type(), 0)))
    }
}

impl Column {
    fn open(place: &Place, field: &FieldRef, position: usize, is_unchecked: bool) -> Result<Self, Cause> {
        let field = Arc::clone(field);
        let file_type = place.file.metadata.schema().field(position).data_type();
        let layout = match table_type(file_type) {
            DataType::LargeUtf8 if is_unchecked => DataType::LargeBinary,
            other => other,
        };
        // Arrow's writers give the parts of an interval a sign, which only the stock reader knows.
        let is_arrows = matches!(layout, DataType::Interval(_)) && !place.file.loses_months(position);
        let ours = match place.file.leaves[position].filter(|_| !is_arrows) {
            Some(leaf) => {
                let chunk = place.file.row_groups()[place.row_group].column(leaf);
                ChunkDecoder::open(
                    &place.source,
                    chunk,
                    &place.file.landmarks,
                    &layout,
                    place.rows.start,
                    place.options.simd,
                )?
            }
            None => None,
        };
        let decoder = match ours {
            Some(decoder) => Decoder::Ours(Box::new(decoder)),
            None => place.stock(position, place.rows.start)?,
        };
        Ok(Self { field, position, decoder })
    }

    /// The most rows that a batch should have, once [`Self::ready_rows`] has been asked.
    fn most_rows(&self) -> usize {
        match &self.decoder {
            Decoder::Ours(decoder) => decoder.most_rows(),
            Decoder::Stock(_, rest) if rest.get_buffer_memory_size() > EXPANDED_BYTES / 2 => {
                rest.len().max(1)
            }
            Decoder::Stock(..) => usize::MAX,
        }
    }

    /// How many rows from `row` on can be had in one piece. Zero at the end of the chunk.
    fn ready_rows(&mut self, place: &Place, row: usize) -> Result<usize, Cause> {
        match &mut self.decoder {
            Decoder::Ours(decoder) => match decoder.next()? {
                Next::Rows(rows) => Ok(rows),
                Next::OtherEncoding => {
                    self.decoder = place.stock(self.position, row)?;
                    self.ready_rows(place, row)
                }
            },
            Decoder::Stock(reader, rest) => {
                if rest.is_empty()
                    && let Some(batch) = reader.next()
                {
                    *rest = Arc::clone(batch?.column(0));
                }
                Ok(rest.len())
            }
        }
    }

    fn read(&mut self, place: &Place, rows: usize) -> Result<ArrayRef, Cause> {
        let (mut row, end) = (place.rows.start, place.rows.start + rows);
        let mut pieces = Vec::new();
        while row < end {
            let rows = self.ready_rows(place, row)?.min(end - row);
            if rows == 0 {
                return Err(format!("its pages end after {row} of {} rows", place.row_group_rows()).into());
            }
            pieces.push(match &mut self.decoder {
                Decoder::Ours(decoder) => decoder.read(rows)?,
                Decoder::Stock(_, rest) => {
                    std::mem::replace(rest, rest.slice(rows, rest.len() - rows)).slice(0, rows)
                }
            });
            row += rows;
        }
        if end == place.row_group_rows() && self.ready_rows(place, end)? > 0 {
            return Err(format!("its pages hold more than the {end} rows that the footer states").into());
        }
        self.join(pieces)
    }

    fn join(&self, mut pieces: Vec<ArrayRef>) -> Result<ArrayRef, Cause> {
        let concat = |pieces: Vec<&dyn Array>| arrow::compute::concat(&pieces);
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        let dictionaries: Option<Vec<_>> = pieces.iter().map(|piece| piece.as_any_dictionary_opt()).collect();
        match dictionaries {
            Some(all) if all.iter().all(|it| Arc::ptr_eq(it.values(), all[0].values())) => {
                let codes = concat(all.iter().map(|it| it.keys()).collect())?.into_data().into_builder();
                let joined =
                    codes.data_type(pieces[0].data_type().clone()).add_child_data(all[0].values().to_data());
                Ok(arrow::array::make_array(joined.build()?))
            }
            _ => {
                let plain: Vec<_> = pieces
                    .iter()
                    .map(|piece| widen(piece, &table_type(self.field.data_type())))
                    .collect::<Result<_, _>>()?;
                Ok(concat(plain.iter().map(AsRef::as_ref).collect())?)
            }
        }
    }
}
