//! One allocator of equal slabs for a whole query.
//!
//! Touching fresh memory costs more than partitioning into it, so slabs are reused.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::pages::{HUGE_PAGE, Pages, Region};
use crate::memory::{Claim, Workspace};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct SlabPool {
    pub workspace: Arc<Workspace>,
    slab_bytes: usize,
    stock: Mutex<Stock>,
    /// The length of the free list, to be read without the lock.
    free_slabs: AtomicUsize,
}

#[derive(Debug)]
struct Stock {
    claim: Claim,
    /// Regions with no slab left, waiting to be unmapped.
    retired: Vec<Arc<Region>>,
    pages: Pages,
    free: Vec<Address>,
    /// The slabs that exist, free or in use.
    slabs: usize,
    cut_bytes: usize,
}

/// The start of a slab. Invariant: it points to `slab_bytes` initialised bytes of one of the
/// pool's blocks, and no other `Address` overlaps them.
#[derive(Debug)]
struct Address(NonNull<u8>);

// SAFETY: an `Address` is the sole owner of its bytes, as a `Box<[u8]>` is.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl SlabPool {
    pub fn new(slab_bytes: usize, workspace: Arc<Workspace>) -> Arc<Self> {
        let stock = Stock {
            claim: workspace.budget.claim_for_rows(),
            retired: Vec::new(),
            pages: Pages::default(),
            free: Vec::new(),
            slabs: 0,
            cut_bytes: 0,
        };
        Arc::new(Self { workspace, slab_bytes, stock: Mutex::new(stock), free_slabs: 0.into() })
    }

    /// Whether the budget allows more slabs to be in use.
    pub fn has_room(&self) -> bool {
        self.workspace.budget.has_room_for_rows(self.free_slabs.load(Relaxed) * self.slab_bytes)
    }

    pub fn slab_bytes(&self) -> usize {
        self.slab_bytes
    }

    /// The bytes of all slabs made so far.
    pub fn memory(&self) -> usize {
        self.stock().cut_bytes
    }

    /// Gives the memory back to the system if no slab is in use. Threads that call this together
    /// share the work, which for small pages is a twentieth of a whole query's.
    pub fn release(&self) {
        loop {
            let mut stock = self.stock();
            if stock.free.len() == stock.slabs {
                (stock.free, stock.slabs) = (Vec::new(), 0);
                self.free_slabs.store(0, Relaxed);
                stock.claim.resize(0);
                let regions = stock.pages.take_regions();
                stock.retired.extend(regions);
            }
            let Some(region) = stock.retired.pop() else { return };
            drop(stock);
            drop(region);
        }
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A huge page's worth of slabs, so that threads seldom meet at the lock or share a page.
    fn take_some(&self) -> Result<Vec<Address>> {
        let block = self.slab_bytes.next_multiple_of(HUGE_PAGE);
        let count = block / self.slab_bytes;
        let mut stock = self.stock();
        if !stock.free.is_empty() {
            let keep = stock.free.len().saturating_sub(count);
            self.free_slabs.store(keep, Relaxed);
            return Ok(stock.free.split_off(keep));
        }
        let fresh = stock.pages.cut(block).map_err(Error::Memory)?;
        stock.slabs += count;
        stock.cut_bytes += block;
        let claimed = stock.claim.bytes();
        stock.claim.resize(claimed + block);
        drop(stock);
        let (first, cost) = (fresh.start(), fresh.touch());
        self.stock().pages.record(&fresh, cost);
        let slab = |index| NonNull::new(first.wrapping_add(index * self.slab_bytes)).expect("mapped memory");
        Ok((0..count).rev().map(slab).map(Address).collect())
    }
}

/// Slabs that go back to their pool when dropped.
#[derive(Debug)]
pub(super) struct Slabs {
    pool: Arc<SlabPool>,
    addresses: Vec<Address>,
}

impl Slabs {
    pub fn new(pool: &Arc<SlabPool>) -> Self {
        Self { pool: Arc::clone(pool), addresses: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    /// Moves a slab here from `spare`, which is refilled as needed. Returns the slab's start; its
    /// bytes may be written while `self` lives and [`Self::bytes`] has not lent them.
    pub fn push_from(&mut self, spare: &mut Self) -> Result<*mut u8> {
        assert!(Arc::ptr_eq(&self.pool, &spare.pool));
        if spare.addresses.is_empty() {
            spare.addresses = self.pool.take_some()?;
        }
        let address = spare.addresses.pop().expect("the pool gives at least one slab");
        let start = address.0.as_ptr();
        self.addresses.push(address);
        Ok(start)
    }

    pub fn bytes(&self, index: usize) -> &[u8] {
        // SAFETY: the invariant of `Address`; `self.pool` keeps the block mapped.
        unsafe { std::slice::from_raw_parts(self.addresses[index].0.as_ptr(), self.pool.slab_bytes) }
    }
}

impl Drop for Slabs {
    fn drop(&mut self) {
        if !self.addresses.is_empty() {
            let mut stock = self.pool.stock();
            stock.free.append(&mut self.addresses);
            self.pool.free_slabs.store(stock.free.len(), Relaxed);
        }
    }
}
