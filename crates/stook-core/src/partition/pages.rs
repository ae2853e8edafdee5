//! Gets fresh memory from the system, on whichever size of page is quicker.
//!
//! A huge page is usually ten times cheaper to touch than as much memory in small ones. But the
//! kernel may first have to compact memory for it, and a virtual machine hands free huge pages
//! back to its host; then it is ten times dearer. So the cost of each kind is measured as it goes.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapRaw};

pub(super) const HUGE_PAGE: usize = 2 << 20;
const REGION_BYTES: usize = 16 * HUGE_PAGE;

/// What a huge page's worth of small pages is taken to cost, until it has been measured.
const USUAL_SMALL_COST: Duration = Duration::from_micros(600);
/// Huge pages are cheaper to use and to free, so they may cost this many times more to get.
const HUGE_PAGE_WORTH: u32 = 2;
/// One dear huge page would be much of a small query's time, so this many blocks come before the first.
const FIRST_SMALL_BLOCKS: usize = 4;
/// After this many blocks of small pages, a huge one is tried again.
const RETRY_BLOCKS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Pages {
    regions: Vec<Arc<Region>>,
    /// For small and for huge pages: the region being cut up, and what is left of it.
    uncut: [Option<(Arc<Region>, Range<usize>)>; 2],
    /// What the last block of each kind cost, for each huge page's worth.
    costs: [Option<Duration>; 2],
    small_blocks: usize,
}

/// Zeroed memory that overlaps no other block, and stays mapped until its region is taken.
pub(super) struct Block {
    region: Arc<Region>,
    bytes: Range<usize>,
    is_huge: bool,
}

#[derive(Debug)]
pub(super) struct Region(MmapRaw);

impl Drop for Region {
    fn drop(&mut self) {
        // Unmapping takes a lock on the whole process. This frees the pages first, without one.
        // SAFETY: the region is being dropped, so nothing refers to its bytes.
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

impl Pages {
    /// A block of a multiple of [`HUGE_PAGE`] bytes.
    pub fn cut(&mut self, bytes: usize) -> io::Result<Block> {
        let [small, huge] = self.costs;
        let huge_pays = huge.map_or(self.small_blocks >= FIRST_SMALL_BLOCKS, |huge| {
            huge <= HUGE_PAGE_WORTH * small.unwrap_or(USUAL_SMALL_COST)
        });
        let is_huge = huge_pays || self.small_blocks >= RETRY_BLOCKS;
        self.small_blocks = if is_huge { 0 } else { self.small_blocks + 1 };

        let uncut = &mut self.uncut[usize::from(is_huge)];
        let (region, rest) = match uncut.take().filter(|(_, rest)| rest.len() >= bytes) {
            Some(uncut) => uncut,
            None => {
                let size = bytes.max(REGION_BYTES);
                let region = Arc::new(Region(MmapMut::map_anon(size + HUGE_PAGE)?.into()));
                // Advice that is refused makes the query slower, not wrong.
                #[cfg(target_os = "linux")]
                let _ = region.0.advise(if is_huge {
                    memmap2::Advice::HugePage
                } else {
                    memmap2::Advice::NoHugePage
                });
                let start = region.0.as_ptr().align_offset(HUGE_PAGE);
                self.regions.push(Arc::clone(&region));
                (region, start..start + size)
            }
        };
        *uncut = Some((Arc::clone(&region), rest.start + bytes..rest.end));
        Ok(Block { region, bytes: rest.start..rest.start + bytes, is_huge })
    }

    /// Takes the regions away. No block cut so far may be used again.
    pub fn take_regions(&mut self) -> Vec<Arc<Region>> {
        self.uncut = Default::default();
        std::mem::take(&mut self.regions)
    }

    /// Takes note of what [`Block::touch`] returned.
    pub fn record(&mut self, block: &Block, cost: Duration) {
        self.costs[usize::from(block.is_huge)] = Some(cost / (block.bytes.len() / HUGE_PAGE) as u32);
    }
}

impl Block {
    pub fn start(&self) -> *mut u8 {
        self.region.0.as_mut_ptr().wrapping_add(self.bytes.start)
    }

    /// Faults all of its pages in with one call. Returns how long that took.
    pub fn touch(&self) -> Duration {
        let start = Instant::now();
        #[cfg(target_os = "linux")]
        let _ =
            self.region.0.advise_range(memmap2::Advice::PopulateWrite, self.bytes.start, self.bytes.len());
        start.elapsed()
    }
}
