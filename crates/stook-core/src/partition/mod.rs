//! Radix partitioning: turns one large random-access problem into many that fit in cache.
//!
//! A thread appends rows to its own chains, one for each value of some bits of the key's hash.
//! The NULL group has no hash and gets one more partition, after those.

mod chain;
mod format;
mod slab;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;

pub(crate) use format::{Content, RowFormat};
pub(crate) use slab::SlabPool;

use crate::Result;
use crate::column::for_each_null;
use crate::keys::{Keys, text, with_words};
use crate::rows::{collect, spread};
use chain::{Chain, ChainWriter, OVERRUN};

/// The least slab size that suits rows of this format.
pub(crate) fn slab_bytes_for(format: &RowFormat) -> usize {
    8 * format.stride() + OVERRUN
}

/// The bits of a hash that choose its partition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Radix {
    /// How many top bits earlier splits have used.
    pub used: u32,
    pub bits: u32,
}

impl Radix {
    /// The number of partitions, with the NULL group's.
    pub fn partitions(self) -> usize {
        (1 << self.bits) + 1
    }
}

/// One thread's open partitions.
#[derive(Debug)]
pub(crate) struct Partitioner {
    pool: Arc<SlabPool>,
    radix: Radix,
    /// One for each format that has been met.
    stores: Vec<Store>,
    targets: Vec<u16>,
    packed: Vec<u8>,
}

#[derive(Debug)]
struct Store {
    format: Arc<RowFormat>,
    rows: ChainWriter,
    tails: ChainWriter,
    varying: Vec<ChainWriter>,
}

impl Partitioner {
    pub fn new(pool: &Arc<SlabPool>, radix: Radix) -> Self {
        Self { pool: Arc::clone(pool), radix, stores: Vec::new(), targets: Vec::new(), packed: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.stores.is_empty()
    }

    pub fn append(
        &mut self,
        format: &Arc<RowFormat>,
        keys: &Keys,
        hashes: &[u64],
        columns: &[ArrayRef],
    ) -> Result<()> {
        let Radix { used, bits } = self.radix;
        self.targets.clear();
        self.targets.extend(hashes.iter().map(|hash| (hash << used >> (64 - bits)) as u16));
        if let Some(nulls) = &keys.nulls {
            for_each_null(nulls, |row| self.targets[row] = 1 << bits);
        }
        let index = self.store_for(format);
        let store = &mut self.stores[index];
        for &(row, tail) in &keys.tails {
            store.tails.append(self.targets[row as usize], tail)?;
        }
        let records: &[u8] = bytemuck::cast_slice(&keys.words);
        if columns.is_empty() {
            return store.rows.scatter(records, &self.targets);
        }

        let (in_row, outside) = format.split(columns)?;
        for (values, chains) in outside.iter().zip(&mut store.varying) {
            for (value, &target) in values.iter().zip(&self.targets) {
                chains.append(target, value.unwrap_or_default())?;
            }
        }
        let stride = format.stride();
        self.packed.clear();
        self.packed.resize(keys.rows * stride + OVERRUN, 0);
        spread(records, format.record_words * size_of::<u64>(), &mut self.packed, stride, 0);
        format.layout.pack(&in_row, &mut self.packed, stride)?;
        store.rows.scatter(&self.packed, &self.targets)
    }

    fn store_for(&mut self, format: &Arc<RowFormat>) -> usize {
        let known = self.stores.iter().position(|store| Arc::ptr_eq(&store.format, format));
        known.unwrap_or_else(|| {
            let writer = |stride| ChainWriter::new(&self.pool, self.radix.partitions(), stride);
            self.stores.push(Store {
                format: Arc::clone(format),
                rows: writer(format.stride()),
                tails: writer(1),
                varying: (0..format.varying_columns()).map(|_| writer(1)).collect(),
            });
            self.stores.len() - 1
        })
    }

    /// Closes the partitions and returns the runs of each.
    pub fn finish(self) -> Vec<Vec<Run>> {
        let count = self.radix.partitions();
        let mut partitions: Vec<Vec<Run>> = (0..count).map(|_| Vec::new()).collect();
        for Store { format, rows, tails, varying } in self.stores {
            let mut varying: Vec<_> = varying.into_iter().map(ChainWriter::finish).collect();
            for (index, (rows, tails)) in rows.finish().zip(tails.finish()).enumerate() {
                let varying = varying.iter_mut().flat_map(Iterator::next).collect();
                if rows.remaining() > 0 {
                    let is_null = index == count - 1;
                    partitions[index].push(Run {
                        format: Arc::clone(&format),
                        rows,
                        tails,
                        varying,
                        is_null,
                    });
                }
            }
        }
        partitions
    }
}

/// The rows of one format that one thread put in one partition.
#[derive(Debug)]
pub(crate) struct Run {
    format: Arc<RowFormat>,
    rows: Chain,
    tails: Chain,
    varying: Vec<Chain>,
    is_null: bool,
}

/// Room to read runs into, kept from one chunk to the next.
#[derive(Debug, Default)]
pub(crate) struct ReadBuffers {
    rows: Vec<u64>,
    tails: Vec<u8>,
}

impl Run {
    pub fn content(&self) -> Content {
        self.format.content
    }

    /// The rows not yet read.
    pub fn len(&self) -> usize {
        self.rows.remaining() / self.format.stride()
    }

    /// Reads up to `most` rows.
    pub fn read<'a>(
        &mut self,
        most: usize,
        buffers: &'a mut ReadBuffers,
    ) -> Result<(Keys<'a>, Vec<ArrayRef>)> {
        let (rows, stride, record_words) =
            (self.len().min(most), self.format.stride(), self.format.record_words);
        let packed = sized(&mut buffers.rows, (rows * stride).div_ceil(size_of::<u64>()));
        self.rows.read(&mut bytemuck::cast_slice_mut(packed)[..rows * stride]);
        let packed = &*packed;
        let bytes = &bytemuck::cast_slice(packed)[..rows * stride];
        let columns = self.format.join(bytes, &mut self.varying)?;
        let words: std::borrow::Cow<[u64]> = if columns.is_empty() {
            packed.into()
        } else {
            with_words!(record_words, N => {
                let records = collect::<{ N * 8 }>(bytes, stride, 0).map(bytemuck::cast::<_, [u64; N]>);
                records.collect::<Vec<_>>().into_flattened().into()
            })
        };

        let mut tails = Vec::new();
        if self.tails.remaining() > 0 {
            let long = text::long_rows(words.as_chunks().0.iter().map(text::tail_length));
            let length = |row: u32| text::tail_length(&words.as_chunks().0[row as usize]);
            let bytes = sized(&mut buffers.tails, long.iter().map(|&row| length(row)).sum());
            self.tails.read(bytes);
            let mut bytes = &*bytes;
            tails.extend(
                long.iter().map(|&row| (row, bytes.split_off(..length(row)).expect("the lengths' sum"))),
            );
        }
        let nulls = self.is_null.then(|| NullBuffer::new_null(rows));
        Ok((Keys { rows, words, tails, nulls }, columns))
    }
}

/// The first `len` items of a buffer that only ever grows.
fn sized<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
