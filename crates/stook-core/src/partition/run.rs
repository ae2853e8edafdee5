//! Reads a partition's rows back.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use fearless_simd::Level;

use super::chain::{Chain, OVERRUN};
use super::format::{Content, RowFormat};
use super::sized;
use super::spill::SpilledRuns;
use super::tally::Tally;
use crate::Result;
use crate::keys::{Keys, text};

/// Long rows are read in chunks of about this size.
const CHUNK_BYTES: usize = 1 << 20;

/// The rows of one format that one thread put in one partition.
#[derive(Debug)]
pub(crate) struct Run {
    pub(super) format: Arc<RowFormat>,
    pub(super) rows: Chain,
    pub(super) tails: Chain,
    pub(super) varying: Vec<Chain>,
    pub(super) is_null: bool,
}

/// The rows of some groups, in memory and on disk.
#[derive(Debug, Default)]
pub(crate) struct Partition {
    pub(super) runs: Vec<Run>,
    pub(super) spilled: Vec<SpilledRuns>,
    pub(super) tally: Tally,
}

impl Partition {
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(Run::bytes).chain(self.spilled.iter().map(|runs| runs.bytes)).sum()
    }

    /// No group in it has more rows of the input than this.
    pub fn most_rows(&self) -> u64 {
        self.tally.most_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.spilled.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.spilled.extend(other.spilled);
        self.tally.add(other.tally);
    }

    /// Those in memory come first, which frees it.
    pub fn into_runs(self) -> impl Iterator<Item = Result<Run>> {
        let read = |mut runs: SpilledRuns| std::iter::from_fn(move || (runs.bytes > 0).then(|| runs.pop()));
        self.runs.into_iter().map(Ok).chain(self.spilled.into_iter().flat_map(read))
    }
}

/// Room to read runs into, kept from one chunk to the next.
#[derive(Debug, Default)]
pub(crate) struct ReadBuffers {
    rows: Vec<u64>,
    tails: Vec<u8>,
}

impl Run {
    pub fn content(&self) -> Content {
        self.format.schema.content
    }

    /// The rows not yet read.
    pub fn len(&self) -> usize {
        self.rows.remaining() / self.format.stride()
    }

    /// The bytes not yet read.
    pub fn bytes(&self) -> usize {
        self.chains().map(Chain::remaining).sum()
    }

    pub(super) fn chains(&self) -> impl Iterator<Item = &Chain> {
        [&self.rows, &self.tails].into_iter().chain(&self.varying)
    }

    /// Reads up to `most` rows.
    pub fn read<'a>(
        &mut self,
        most: usize,
        simd: Level,
        buffers: &'a mut ReadBuffers,
    ) -> Result<(Keys<'a>, Vec<ArrayRef>)> {
        let rows = self.len().min(most).min(1 + self.len().saturating_mul(CHUNK_BYTES) / self.bytes());
        let bytes = rows * self.format.stride();
        let packed = sized(&mut buffers.rows, (bytes + OVERRUN).div_ceil(size_of::<u64>()));
        self.rows.read(&mut bytemuck::cast_slice_mut(packed)[..bytes])?;
        let columns = self.format.columns(bytemuck::cast_slice(packed), rows, &mut self.varying)?;
        let words = match self.format.is_record() {
            true => Cow::Borrowed(&packed[..bytes / size_of::<u64>()]),
            false => Cow::Owned(self.format.records(bytemuck::cast_slice(packed), rows, simd)),
        };

        let (width, mut tails) = (self.format.rooms.record.words, Vec::new());
        if self.tails.remaining() > 0 {
            let long = text::long_rows(&words, width);
            let length = |row: u32| text::tail_length(words[row as usize * width]);
            let bytes = sized(&mut buffers.tails, long.iter().map(|&row| length(row)).sum());
            self.tails.read(bytes)?;
            let mut bytes = &*bytes;
            tails.extend(
                long.iter().map(|&row| (row, bytes.split_off(..length(row)).expect("the lengths' sum"))),
            );
        }
        let nulls = self.is_null.then(|| NullBuffer::new_null(rows));
        Ok((Keys { rows, width, words, tails, nulls }, columns))
    }
}
