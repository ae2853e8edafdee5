//! What the parts of one aggregation need of their surroundings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::Budget;
use crate::{Error, Result};

/// A value is copied while it is built and again when it is written, beside the waiting rows.
const VALUES_IN_LIMIT: usize = 6;
const LEAST_VALUE_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(crate) struct Workspace {
    pub budget: Arc<Budget>,
    /// One thread may work on this many bytes of a group's rows at once.
    pub working_bytes: usize,
    spilled: AtomicUsize,
    is_cancelled: AtomicBool,
}

impl Workspace {
    pub fn new(budget: &Arc<Budget>, working_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            budget: Arc::clone(budget),
            working_bytes,
            spilled: 0.into(),
            is_cancelled: false.into(),
        })
    }

    pub fn count_spilled(&self, bytes: usize) {
        self.spilled.fetch_add(bytes, Relaxed);
    }

    pub fn spilled_bytes(&self) -> usize {
        self.spilled.load(Relaxed)
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// Fails if the aggregation has been cancelled. Every long loop asks.
    pub fn go_on(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Fails if one value of this size cannot be held.
    pub fn check_value(&self, bytes: usize) -> Result<()> {
        let most = (self.budget.limit() / VALUES_IN_LIMIT).max(LEAST_VALUE_BYTES);
        if bytes > most { Err(Error::ValueTooLarge { aggregate: String::new(), most }) } else { Ok(()) }
    }
}
