//! Radix partitioning: turns one large random-access problem into many that fit in cache.
//!
//! A thread appends rows to its own chains, one for each value of some bits of the key's hash.
//! The NULL group has no hash and gets one more partition, after those.

mod chain;
mod format;
mod pages;
mod run;
mod slab;
mod spill;
mod squeeze;
mod tally;

use std::sync::Arc;

use arrow::array::ArrayRef;
use fearless_simd::{Level, dispatch};

pub(crate) use format::{Content, RowSchema};
pub(crate) use run::{Partition, ReadBuffers};
pub(crate) use slab::SlabPool;
pub(crate) use tally::Weights;

use crate::column::for_each_null;
use crate::keys::Keys;
use crate::{Result, Tuning};
use chain::{ChainWriter, OVERRUN};
use format::{Rooms, RowFormat};
use run::Run;
use slab::Slabs;
use spill::RunFile;
use tally::Tally;

/// Each format leaves a slab partly empty in every partition. After this many, rows get all the
/// room that they could need.
const MOST_FORMATS: usize = 5;
/// Keys that count upwards vary in ever more bytes, so they get all of their room sooner.
const SQUEEZED_FORMATS: usize = 3;

/// The bits of a hash that choose its partition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Radix {
    /// How many top bits earlier splits have used.
    pub used: u32,
    pub bits: u32,
}

impl Radix {
    pub fn first(tuning: &Tuning) -> Self {
        Self { used: 0, bits: tuning.partition_bits }
    }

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
    simd: Level,
    /// For each content, a store for each format, from narrowest to widest.
    stores: Vec<Vec<Store>>,
    spare: Slabs,
    file: Option<RunFile>,
    least_spill_bytes: usize,
    spilled_bytes: usize,
    /// For each partition. Absent once a row has gone uncounted.
    tallies: Option<Vec<Tally>>,
    targets: Vec<u16>,
    packed: Vec<u8>,
    bytes: usize,
}

#[derive(Debug)]
struct Store {
    format: Arc<RowFormat>,
    rows: ChainWriter,
    tails: ChainWriter,
    varying: Vec<ChainWriter>,
}

impl Partitioner {
    pub fn new(pool: &Arc<SlabPool>, radix: Radix, tuning: &Tuning) -> Self {
        Self {
            pool: Arc::clone(pool),
            radix,
            simd: tuning.simd,
            stores: Vec::new(),
            spare: Slabs::new(pool),
            file: None,
            least_spill_bytes: tuning.spill_bytes,
            spilled_bytes: 0,
            tallies: Some(vec![Tally::default(); radix.partitions()]),
            targets: Vec::new(),
            packed: Vec::new(),
            bytes: 0,
        }
    }

    /// Whether it splits the input, rather than a partition.
    pub fn is_first(&self) -> bool {
        self.radix.used == 0
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The bytes appended so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds rows, and moves all that it holds to disk if the budget has no room for more.
    pub fn append(
        &mut self,
        schema: &Arc<RowSchema>,
        keys: Keys,
        hashes: &[u64],
        columns: &[ArrayRef],
        weights: Weights,
    ) -> Result<()> {
        self.aim(&keys, hashes);
        self.tallies.take_if(|tallies| !Tally::count(tallies, &self.targets, hashes, weights));
        self.scatter(schema, keys, columns)?;
        if self.bytes - self.spilled_bytes < self.least_spill_bytes || self.pool.has_room() {
            return Ok(());
        }
        let (partitions, workspace) = (self.close(), &self.pool.workspace);
        workspace.count_spilled(self.bytes - std::mem::replace(&mut self.spilled_bytes, self.bytes));
        let file = self.file.get_or_insert_with(|| RunFile::new(&workspace.budget, partitions.len()));
        for (index, partition) in partitions.into_iter().enumerate() {
            workspace.go_on()?;
            partition.runs.iter().try_for_each(|run| file.write(index, run))?;
        }
        Ok(())
    }

    fn scatter(&mut self, schema: &Arc<RowSchema>, keys: Keys, columns: &[ArrayRef]) -> Result<()> {
        let (in_row, outside) = schema.split(columns)?;
        self.make_room(schema, &keys, &in_row);
        let store = self.stores[schema.content.index()].last_mut().expect("a store with room");
        self.bytes += keys.rows * store.format.stride();
        for &(row, tail) in &keys.tails {
            self.bytes += tail.len();
            store.tails.append(self.targets[row as usize], (tail, 0, tail.len()), &mut self.spare)?;
        }
        for (values, chains) in outside.iter().zip(&mut store.varying) {
            let (bytes, offsets) = (values.value_data(), values.value_offsets());
            self.bytes += (offsets[offsets.len() - 1] - offsets[0]) as usize;
            for (ends, &target) in offsets.windows(2).zip(&self.targets) {
                chains.append(
                    target,
                    (bytes, ends[0] as usize, (ends[1] - ends[0]) as usize),
                    &mut self.spare,
                )?;
            }
        }
        if store.format.is_record() {
            return store.rows.scatter(bytemuck::cast_slice(&keys.words), &self.targets, &mut self.spare);
        }
        let packed = sized(&mut self.packed, keys.rows * store.format.stride() + OVERRUN);
        store.format.pack(&keys, &in_row, packed, self.simd)?;
        store.rows.scatter(packed, &self.targets, &mut self.spare)
    }

    /// Chooses each row's partition.
    fn aim(&mut self, keys: &Keys, hashes: &[u64]) {
        let Radix { used, bits } = self.radix;
        self.targets.resize(hashes.len(), 0);
        let targets = self.targets.iter_mut().zip(hashes);
        dispatch!(self.simd, _ => targets.for_each(|(target, hash)| *target = (hash << used >> (64 - bits)) as u16));
        if let Some(nulls) = &keys.nulls {
            for_each_null(nulls, |row| self.targets[row] = 1 << bits);
        }
    }

    /// Opens a store of a wider format if the last one cannot hold these rows.
    fn make_room(&mut self, schema: &Arc<RowSchema>, keys: &Keys, in_row: &[ArrayRef]) {
        self.stores.resize_with(self.stores.len().max(schema.content.index() + 1), Vec::new);
        let stores = &mut self.stores[schema.content.index()];
        let current = stores.last().map(|store| &store.format.rooms);
        let room_for = |rooms: &Rooms| schema.room_for(rooms, keys, in_row, self.simd);
        let rooms = current.map_or_else(|| room_for(&schema.least_room(keys)), room_for);
        if current == Some(&rooms) {
            return;
        }
        let rooms = match stores.len() {
            ..SQUEEZED_FORMATS => rooms,
            SQUEEZED_FORMATS..MOST_FORMATS => rooms.with_whole_records(),
            _ => schema.most_room(keys.width),
        };
        let format = RowFormat::new(schema, rooms);
        let writer = |stride| ChainWriter::new(&self.pool, self.radix.partitions(), stride);
        let varying = (0..schema.varying_columns()).map(|_| writer(1)).collect();
        stores.push(Store {
            rows: writer(format.stride()),
            tails: writer(1),
            varying,
            format: Arc::new(format),
        });
    }

    pub fn finish(mut self) -> Vec<Partition> {
        let mut partitions = self.close();
        // The NULL group's hashes are those of whatever lay under its NULLs.
        let tallies = self.tallies.iter().flatten().take(partitions.len() - 1).copied();
        for (partition, tally) in partitions.iter_mut().zip(tallies.chain(std::iter::repeat(Tally::UNKNOWN)))
        {
            partition.tally = tally;
        }
        for (partition, runs) in partitions.iter_mut().zip(self.file.into_iter().flat_map(RunFile::finish)) {
            partition.spilled.extend(Some(runs).filter(|runs| runs.bytes > 0));
        }
        partitions
    }

    /// Takes the rows that are in memory.
    fn close(&mut self) -> Vec<Partition> {
        let count = self.radix.partitions();
        let mut partitions: Vec<_> = (0..count).map(|_| Partition::default()).collect();
        for Store { format, rows, tails, varying } in self.stores.drain(..).flatten() {
            let mut varying: Vec<_> = varying.into_iter().map(ChainWriter::finish).collect();
            for (index, (rows, tails)) in rows.finish().zip(tails.finish()).enumerate() {
                let varying = varying.iter_mut().flat_map(Iterator::next).collect();
                if rows.remaining() > 0 {
                    let is_null = index == count - 1;
                    partitions[index].runs.push(Run {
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

/// The first `len` items of a buffer that only ever grows.
fn sized<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
