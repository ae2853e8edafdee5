//! How a key and its columns are stored in a partition.
//!
//! A row has a fixed size: the key's record, then the columns as in [`crate::rows`]. Fresh memory
//! is dear, so both get only the bytes that the values so far have needed. A value of varying size
//! leaves its length in the row and its bytes in a chain of that column. Nothing holds a pointer,
//! so a partition means the same wherever its bytes are put.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use fearless_simd::Level;

use super::chain::{Chain, OVERRUN};
use super::squeeze::{Shuffles, Squeeze};
use crate::column::conform;
use crate::keys::{KeyCodec, Keys};
use crate::rows::{Room, RowLayout, fixed_width};
use crate::{Result, varying};

/// What the columns beside a key are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// The state of the aggregates, for one group.
    State,
    /// For one row of the stream of this number, the arguments of the aggregates that read it.
    Arguments(usize),
}

impl Content {
    /// The rows of the input. The other streams are of distinct values.
    pub const INPUT: Self = Self::Arguments(0);

    pub fn index(self) -> usize {
        match self {
            Self::State => 0,
            Self::Arguments(stream) => 1 + stream,
        }
    }
}

/// What rows hold, whatever their values.
#[derive(Debug)]
pub(crate) struct RowSchema {
    pub(super) content: Content,
    most_words: usize,
    is_text: bool,
    columns: Vec<(DataType, Storage)>,
}

#[derive(Debug)]
enum Storage {
    Fixed,
    Bytes,
    /// Any other type, as the bytes of Arrow's row encoding.
    Encoded(RowConverter),
}

/// The room for each part of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rooms {
    pub record: Squeeze,
    columns: Vec<Room>,
}

impl Rooms {
    pub fn with_whole_records(self) -> Self {
        Self { record: Squeeze::most(self.record.words), ..self }
    }
}

impl RowSchema {
    pub fn new(content: Content, keys: &KeyCodec, types: Vec<DataType>) -> Result<Arc<Self>> {
        let with_storage = |data_type: DataType| {
            let storage = match fixed_width(&data_type) {
                Some(_) => Storage::Fixed,
                None if varying::is_bytes(&data_type) => Storage::Bytes,
                None => Storage::Encoded(RowConverter::new(vec![SortField::new(data_type.clone())])?),
            };
            Ok((data_type, storage))
        };
        let columns = types.into_iter().map(with_storage).collect::<Result<_>>()?;
        Ok(Arc::new(Self { content, most_words: keys.most_words(), is_text: keys.is_text(), columns }))
    }

    /// The least slab size that suits these rows.
    pub fn slab_bytes(self: &Arc<Self>) -> usize {
        8 * RowFormat::new(self, self.most_room(self.most_words)).stride() + OVERRUN
    }

    fn types_in_row(&self) -> impl Iterator<Item = DataType> {
        self.columns.iter().map(|(data_type, storage)| match storage {
            Storage::Fixed => data_type.clone(),
            _ => DataType::Int64,
        })
    }

    pub(super) fn least_room(&self, keys: &Keys) -> Rooms {
        Rooms {
            record: Squeeze::least(keys),
            columns: vec![Room { bytes: 1, nullable: false }; self.columns.len()],
        }
    }

    pub(super) fn most_room(&self, words: usize) -> Rooms {
        let room =
            |data_type| Room { bytes: fixed_width(&data_type).expect("a fixed width"), nullable: true };
        Rooms { record: Squeeze::most(words), columns: self.types_in_row().map(room).collect() }
    }

    /// The least room that is at least `rooms` and holds these rows.
    pub(super) fn room_for(&self, rooms: &Rooms, keys: &Keys, in_row: &[ArrayRef], simd: Level) -> Rooms {
        Rooms {
            record: rooms.record.holding(keys, simd),
            columns: rooms
                .columns
                .iter()
                .zip(in_row)
                .map(|(room, column)| room.holding(column, simd))
                .collect(),
        }
    }

    /// The number of chains that each partition is likely to fill.
    pub fn chains(&self) -> usize {
        1 + usize::from(self.is_text) + self.varying_columns()
    }

    pub(super) fn varying_columns(&self) -> usize {
        self.columns.iter().filter(|(_, storage)| !matches!(storage, Storage::Fixed)).count()
    }

    /// Splits columns into what goes in the rows, and the values of varying size.
    pub(super) fn split(&self, columns: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Vec<LargeBinaryArray>)> {
        let (mut in_row, mut outside) = (Vec::new(), Vec::new());
        for (column, (data_type, storage)) in columns.iter().zip(&self.columns) {
            let bytes = match storage {
                Storage::Fixed => {
                    in_row.push(conform(column, data_type)?);
                    continue;
                }
                Storage::Bytes => varying::to_binary(column)?,
                Storage::Encoded(converter) => varying::encode_rows(converter, std::slice::from_ref(column))?,
            };
            // A NULL is stored with no length, so the bytes under it must go.
            let bytes = match bytes
                .nulls()
                .is_some_and(|it| (!it.inner()).set_indices().any(|row| bytes.value_length(row) > 0))
            {
                true => bytes.iter().collect(),
                false => bytes,
            };
            let lengths = bytes.offsets().lengths().map(|length| length as i64).collect();
            in_row.push(Arc::new(Int64Array::new(lengths, bytes.nulls().cloned())));
            outside.push(bytes);
        }
        Ok((in_row, outside))
    }

    /// The inverse of [`Self::split`]. The values of varying size come next in `chains`.
    fn join(&self, mut columns: Vec<ArrayRef>, chains: &mut [Chain]) -> Result<Vec<ArrayRef>> {
        let varying = columns
            .iter_mut()
            .zip(&self.columns)
            .filter(|(_, (_, storage))| !matches!(storage, Storage::Fixed));
        for ((column, (data_type, storage)), chain) in varying.zip(chains) {
            let lengths = column.as_primitive::<Int64Type>();
            let offsets =
                OffsetBuffer::<i64>::from_lengths(lengths.values().iter().map(|&length| length as usize));
            let mut bytes = vec![0; offsets[lengths.len()] as usize];
            chain.read(&mut bytes)?;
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

/// Rows of one schema and one size.
#[derive(Debug)]
pub(super) struct RowFormat {
    pub schema: Arc<RowSchema>,
    pub rooms: Rooms,
    shuffles: Shuffles,
    layout: RowLayout,
}

impl RowFormat {
    pub fn new(schema: &Arc<RowSchema>, rooms: Rooms) -> Self {
        let layout =
            RowLayout::new(rooms.record.bytes(), schema.types_in_row().zip(rooms.columns.iter().copied()));
        Self { schema: Arc::clone(schema), shuffles: rooms.record.shuffles(), rooms, layout }
    }

    pub fn stride(&self) -> usize {
        self.layout.width()
    }

    /// Whether a row is a whole record and nothing else.
    pub fn is_record(&self) -> bool {
        self.schema.columns.is_empty() && self.rooms.record.keeps_all()
    }

    /// Writes rows to `packed`, which has [`OVERRUN`] more bytes than they take.
    pub fn pack(&self, keys: &Keys, in_row: &[ArrayRef], packed: &mut [u8], simd: Level) -> Result<()> {
        self.shuffles.pack(&keys.words, packed, self.stride(), simd);
        self.layout.pack(in_row, &mut packed[..keys.rows * self.stride()], self.stride())
    }

    /// The records of `rows` rows, after which `packed` has [`OVERRUN`] more bytes.
    pub fn records(&self, packed: &[u8], rows: usize, simd: Level) -> Vec<u64> {
        self.shuffles.unpack(packed, self.stride(), rows, simd)
    }

    pub fn columns(&self, packed: &[u8], rows: usize, chains: &mut [Chain]) -> Result<Vec<ArrayRef>> {
        self.schema.join(self.layout.unpack(&packed[..rows * self.stride()], self.stride())?, chains)
    }
}
