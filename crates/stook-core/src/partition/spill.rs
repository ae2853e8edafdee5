//! Runs on disk.
//!
//! Each run's chains are followed by a header that points to them, and to the header of the run
//! before it in the same partition. So the memory that finds them does not grow with the file.

use std::sync::Arc;

use super::chain::{Chain, SpilledChain};
use super::format::RowFormat;
use super::run::Run;
use crate::{Budget, Extent, Result, SpillFile};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Header {
    before: Extent,
    format: u32,
    is_null: u32,
}

/// The runs that one thread has written.
#[derive(Debug)]
pub(super) struct RunFile {
    file: Arc<SpillFile>,
    formats: Vec<Arc<RowFormat>>,
    /// For each partition: its last header, and the bytes of its runs.
    ends: Vec<(Extent, usize)>,
}

impl RunFile {
    pub fn new(budget: &Budget, partitions: usize) -> Self {
        Self {
            file: Arc::new(SpillFile::new(budget)),
            formats: Vec::new(),
            ends: vec![Default::default(); partitions],
        }
    }

    pub fn write(&mut self, partition: usize, run: &Run) -> Result<()> {
        let is_same =
            |it: &Arc<RowFormat>| it.schema.content == run.content() && it.rooms == run.format.rooms;
        let format = self.formats.iter().position(is_same).unwrap_or_else(|| {
            self.formats.push(Arc::clone(&run.format));
            self.formats.len() - 1
        });
        let chains: Vec<_> = run.chains().map(|chain| chain.spill(&self.file)).collect::<Result<_>>()?;
        let (last, bytes) = &mut self.ends[partition];
        let header = Header { before: *last, format: format as u32, is_null: run.is_null.into() };
        *last = self.file.push([bytemuck::bytes_of(&header), bytemuck::cast_slice(&chains)])?;
        *bytes += run.bytes();
        Ok(())
    }

    /// The runs of each partition.
    pub fn finish(self) -> impl Iterator<Item = SpilledRuns> {
        let (file, formats) = (self.file, Arc::<[_]>::from(self.formats));
        let runs = move |(last, bytes)| SpilledRuns {
            file: Arc::clone(&file),
            formats: Arc::clone(&formats),
            last,
            bytes,
        };
        self.ends.into_iter().map(runs)
    }
}

/// One partition's runs in one file.
#[derive(Debug)]
pub(super) struct SpilledRuns {
    file: Arc<SpillFile>,
    formats: Arc<[Arc<RowFormat>]>,
    last: Extent,
    pub bytes: usize,
}

impl SpilledRuns {
    /// Takes the last run. There is one while `bytes` is not zero.
    pub fn pop(&mut self) -> Result<Run> {
        let mut block = Vec::new();
        self.file.read(self.last, &mut block)?;
        let (header, chains) = block.split_at(size_of::<Header>());
        let header: Header = bytemuck::pod_read_unaligned(header);
        let chain = |bytes| Chain::on_disk(&self.file, bytemuck::pod_read_unaligned(bytes));
        let mut varying: Vec<_> = chains.chunks(size_of::<SpilledChain>()).map(chain).collect();
        let (rows, tails) = (varying.remove(0), varying.remove(0));
        let format = Arc::clone(&self.formats[header.format as usize]);
        let run = Run { format, rows, tails, varying, is_null: header.is_null == 1 };
        (self.last, self.bytes) = (header.before, self.bytes - run.bytes());
        Ok(run)
    }
}
