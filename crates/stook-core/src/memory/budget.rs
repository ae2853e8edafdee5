//! One count of memory for everything that runs under a limit.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A memory limit that aggregations and other operators share, and a folder for spill files.
///
/// Rows that wait to be grouped may take half of it. Their memory goes back only when all of them
/// have been read, so the other half must do for tables and for whatever reads the result.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    threads: NonZeroUsize,
    pub(super) folder: PathBuf,
    used: AtomicUsize,
    waiting_rows: AtomicUsize,
}

impl Budget {
    /// A limit of `bytes`, under which `threads` threads will work.
    pub fn new(bytes: usize, threads: NonZeroUsize, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { limit: bytes, threads, folder, used: 0.into(), waiting_rows: 0.into() })
    }

    /// No limit.
    pub fn unlimited() -> Arc<Self> {
        Self::new(usize::MAX, NonZeroUsize::MIN, std::env::temp_dir())
    }

    /// The limit in bytes.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// One thread's part of the limit.
    pub fn share(&self) -> usize {
        self.limit / self.threads
    }

    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads
    }

    /// The bytes of all claims.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// A claim on no bytes yet.
    pub fn claim(self: &Arc<Self>) -> Claim {
        Claim { budget: Arc::clone(self), bytes: 0, is_for_rows: false }
    }

    pub(crate) fn claim_for_rows(self: &Arc<Self>) -> Claim {
        Claim { budget: Arc::clone(self), bytes: 0, is_for_rows: true }
    }

    /// Whether more rows may wait in memory, given bytes that are claimed but free for them.
    pub(crate) fn has_room_for_rows(&self, free: usize) -> bool {
        self.waiting_rows.load(Relaxed).saturating_sub(free) < self.limit / 2
            && self.used().saturating_sub(free) < self.limit
    }
}

/// Bytes that count against a [`Budget`] until it is dropped.
#[derive(Debug)]
pub struct Claim {
    budget: Arc<Budget>,
    bytes: usize,
    is_for_rows: bool,
}

impl Claim {
    /// The bytes claimed.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sets the bytes claimed, even past the limit.
    pub fn resize(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.budget.used.fetch_add(change, Relaxed);
        if self.is_for_rows {
            self.budget.waiting_rows.fetch_add(change, Relaxed);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
    }
}
