//! Byte streams that grow a slab at a time, and so never reallocate or copy.

use std::sync::Arc;

use super::slab::{SlabPool, Slabs};
use crate::keys::with_words;
use crate::prefetch::prefetch;
use crate::spans::{BLOCK, Span};
use crate::{Extent, Result, SpillFile};

/// A row is copied as a block of up to this many bytes, whatever its width, since a copy of a
/// constant size is one or two instructions. Slabs end with this much unused room.
pub(super) const OVERRUN: usize = 2 * BLOCK;

const LINE: usize = 64;
/// How far ahead of a write the memory is fetched.
const PREFETCH: usize = 2 * LINE;

/// One open chain for each partition.
#[derive(Debug)]
pub(super) struct ChainWriter {
    heads: Vec<Head>,
    bodies: Bodies,
    /// The size of a row. A slab holds a whole number of them.
    stride: usize,
}

#[derive(Debug)]
struct Bodies {
    chains: Vec<Slabs>,
    /// The bytes that a full slab holds.
    capacity: usize,
}

impl Bodies {
    #[cold]
    fn extend(&mut self, partition: u16, spare: &mut Slabs) -> Result<Head> {
        let next = self.chains[usize::from(partition)].push_from(spare)?;
        // No write comes before the start of a slab to fetch it, so fetch that of the next one.
        if let Some(last) = spare.len().checked_sub(1) {
            spare.bytes(last).iter().take(PREFETCH + 1).step_by(LINE).for_each(|byte| prefetch(byte));
        }
        Ok(Head { next, end: next.wrapping_add(self.capacity) })
    }
}

/// Where a chain goes on. Invariant: `next == end`, or both point into the chain's last slab, a
/// multiple of `stride` apart, with `OVERRUN` more bytes of that slab after `end`.
#[derive(Clone, Copy, Debug)]
struct Head {
    next: *mut u8,
    end: *mut u8,
}

// SAFETY: a head points only into slabs that its writer owns.
unsafe impl Send for Head {}

impl ChainWriter {
    pub fn new(pool: &Arc<SlabPool>, partitions: usize, stride: usize) -> Self {
        let capacity = pool.slab_bytes().saturating_sub(OVERRUN) / stride * stride;
        assert!(capacity > 0, "a slab holds at least one row");
        Self {
            heads: vec![Head { next: std::ptr::null_mut(), end: std::ptr::null_mut() }; partitions],
            bodies: Bodies { chains: (0..partitions).map(|_| Slabs::new(pool)).collect(), capacity },
            stride,
        }
    }

    /// Appends each row to its partition. Unless they are records, `OVERRUN` bytes must follow the last.
    pub fn scatter(&mut self, rows: &[u8], partitions: &[u16], spare: &mut Slabs) -> Result<()> {
        match self.stride {
            stride @ ..=OVERRUN => {
                with_words!(stride.div_ceil(8), N => self.scatter_blocks(rows, partitions, spare, 8 * N))
            }
            ..=96 => self.scatter_blocks(rows, partitions, spare, 96),
            stride => self.scatter_blocks(rows, partitions, spare, stride),
        }
    }

    #[inline(always)]
    fn scatter_blocks(
        &mut self,
        rows: &[u8],
        partitions: &[u16],
        spare: &mut Slabs,
        block: usize,
    ) -> Result<()> {
        let (heads, stride) = (&mut self.heads[..], self.stride);
        let Some(last) = partitions.len().checked_sub(1) else { return Ok(()) };
        assert!(block <= stride + OVERRUN && last * stride + block <= rows.len());
        for (index, &partition) in partitions.iter().enumerate() {
            let head = &mut heads[usize::from(partition)];
            if head.next == head.end {
                *head = self.bodies.extend(partition, spare)?;
            }
            let target = head.next;
            head.next = target.wrapping_add(stride);
            // The processor's own prefetcher cannot follow hundreds of streams.
            prefetch(target.wrapping_add(PREFETCH));
            // SAFETY: the assertion keeps the block inside `rows`. By the invariant of `Head`,
            // `stride + OVERRUN` bytes at `target` are ours.
            unsafe { std::ptr::copy_nonoverlapping(rows.as_ptr().add(index * stride), target, block) };
        }
        Ok(())
    }

    /// Appends a value to a chain of one-byte rows.
    #[inline(always)]
    pub fn append(&mut self, partition: u16, (bytes, start, length): Span, spare: &mut Slabs) -> Result<()> {
        assert_eq!(self.stride, 1);
        let head = &mut self.heads[usize::from(partition)];
        match bytes[start..].first_chunk::<BLOCK>() {
            Some(block) if length <= BLOCK && length < head.room() => {
                // SAFETY: by the invariant of `Head`, `OVERRUN` bytes at `next` are ours, which is more than a block.
                unsafe { head.next.cast::<[u8; BLOCK]>().write(*block) };
                head.next = head.next.wrapping_add(length);
                prefetch(head.next.wrapping_add(PREFETCH));
                Ok(())
            }
            _ => self.append_exactly(partition, &bytes[start..][..length], spare),
        }
    }

    fn append_exactly(&mut self, partition: u16, mut bytes: &[u8], spare: &mut Slabs) -> Result<()> {
        let head = &mut self.heads[usize::from(partition)];
        while !bytes.is_empty() {
            if head.next == head.end {
                *head = self.bodies.extend(partition, spare)?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(head.room()));
            // SAFETY: by the invariant of `Head`, the bytes from `next` to `end` are ours.
            unsafe { std::ptr::copy_nonoverlapping(now.as_ptr(), head.next, now.len()) };
            head.next = head.next.wrapping_add(now.len());
            prefetch(head.next.wrapping_add(PREFETCH));
            bytes = later;
        }
        Ok(())
    }

    /// Closes the chains, in order of partition.
    pub fn finish(self) -> impl Iterator<Item = Chain> {
        let Bodies { chains, capacity, .. } = self.bodies;
        chains.into_iter().zip(self.heads).map(move |(slabs, head)| {
            let len = slabs.len() * capacity - head.room();
            Chain { blocks: Blocks::Memory(slabs), capacity, position: 0, len }
        })
    }
}

impl Head {
    fn room(self) -> usize {
        self.end.addr() - self.next.addr()
    }
}

/// So many slabs make one block of a spill file.
const SLABS_PER_BLOCK: usize = 32;

/// A closed chain, read once from its start.
#[derive(Debug)]
pub(super) struct Chain {
    blocks: Blocks,
    /// The bytes in each block but the last.
    capacity: usize,
    position: usize,
    len: usize,
}

#[derive(Debug)]
enum Blocks {
    Memory(Slabs),
    Disk { file: Arc<SpillFile>, next: Extent, block: Vec<u8> },
}

/// Where a chain lies in a spill file.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct SpilledChain {
    first: Extent,
    len: u64,
}

impl Chain {
    pub fn on_disk(file: &Arc<SpillFile>, SpilledChain { first, len }: SpilledChain) -> Self {
        let blocks = Blocks::Disk { file: Arc::clone(file), next: first, block: Vec::new() };
        Self { blocks, capacity: first.len(), position: 0, len: len as usize }
    }

    /// Writes a chain of slabs that has not been read. No other thread may write to `file` meanwhile.
    pub fn spill(&self, file: &SpillFile) -> Result<SpilledChain> {
        let Blocks::Memory(slabs) = &self.blocks else { unreachable!("a chain is spilled once") };
        let slab = |index| &slabs.bytes(index)[..self.capacity.min(self.len - index * self.capacity)];
        let mut first = None;
        for start in (0..slabs.len()).step_by(SLABS_PER_BLOCK) {
            first.get_or_insert(file.push((start..slabs.len()).take(SLABS_PER_BLOCK).map(slab))?);
        }
        Ok(SpilledChain { first: first.unwrap_or_default(), len: self.len as u64 })
    }

    pub fn remaining(&self) -> usize {
        self.len - self.position
    }

    /// Fills `out` with the next bytes.
    pub fn read(&mut self, mut out: &mut [u8]) -> Result<()> {
        assert!(out.len() <= self.remaining());
        while !out.is_empty() {
            let (index, offset) = (self.position / self.capacity, self.position % self.capacity);
            let now;
            (now, out) = out.split_at_mut(out.len().min(self.capacity - offset));
            match &mut self.blocks {
                Blocks::Memory(slabs) => copy_from_slab(slabs, index, offset, now),
                Blocks::Disk { file, next, block } => {
                    if offset == 0 {
                        file.read(*next, block)?;
                        *next = next.next(self.capacity.min(self.len - self.position - block.len()));
                    }
                    now.copy_from_slice(&block[offset..][..now.len()]);
                }
            }
            self.position += now.len();
        }
        Ok(())
    }
}

fn copy_from_slab(slabs: &Slabs, index: usize, offset: usize, out: &mut [u8]) {
    if offset == 0 {
        // Finding a page takes longer than fetching a line, so that starts earlier still.
        slabs.bytes((index + 4).min(slabs.len() - 1)).iter().step_by(4096).for_each(|byte| prefetch(byte));
    }
    // The processor cannot foresee where the next slab is, so it is fetched alongside.
    let next = slabs.bytes((index + 1).min(slabs.len() - 1))[offset..].as_ptr();
    let (from_lines, from_rest) = slabs.bytes(index)[offset..][..out.len()].as_chunks();
    let (lines, rest) = out.as_chunks_mut::<LINE>();
    for (index, (line, from)) in lines.iter_mut().zip(from_lines).enumerate() {
        prefetch(next.wrapping_add(index * LINE));
        // Or the compiler would part the loop into a burst of prefetches and a copy.
        *line = *std::hint::black_box(from);
    }
    rest.copy_from_slice(from_rest);
}
