//! What a running query shows, and what ends it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use datafusion::error::Result;
use stook_core::Aggregation;

use crate::error::external;

/// How far a query has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The rows read from its tables so far.
    pub rows: usize,
    /// An estimate of all that it will read, if every table has one.
    pub expected_rows: Option<usize>,
}

/// Operators find it in the session's configuration.
#[derive(Debug, Default)]
pub(crate) struct Control {
    pub is_cancelled: AtomicBool,
    aggregations: Mutex<Vec<Aggregation>>,
    rows: AtomicUsize,
    expected_rows: AtomicUsize,
    has_unknown_size: AtomicBool,
}

impl Control {
    pub fn add(&self, aggregation: &Aggregation) {
        self.aggregations.lock().unwrap_or_else(PoisonError::into_inner).push(aggregation.clone());
        if self.is_cancelled.load(Relaxed) {
            aggregation.cancel();
        }
    }

    /// Ends the work of the present plan, and counts anew.
    pub fn drop_plan(&self) {
        let aggregations =
            std::mem::take(&mut *self.aggregations.lock().unwrap_or_else(PoisonError::into_inner));
        aggregations.iter().for_each(Aggregation::cancel);
        self.rows.store(0, Relaxed);
        self.expected_rows.store(0, Relaxed);
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        self.drop_plan();
    }

    pub fn expect_rows(&self, rows: Option<usize>) {
        self.has_unknown_size.fetch_or(rows.is_none(), Relaxed);
        self.expected_rows.fetch_add(rows.unwrap_or(0), Relaxed);
    }

    /// Fails if the query has been cancelled.
    pub fn count_rows(&self, rows: usize) -> Result<()> {
        self.rows.fetch_add(rows, Relaxed);
        if self.is_cancelled.load(Relaxed) { Err(external(stook_core::Error::Cancelled)) } else { Ok(()) }
    }

    pub fn progress(&self) -> Progress {
        let expected_rows = Some(self.expected_rows.load(Relaxed))
            .filter(|&rows| rows > 0 && !self.has_unknown_size.load(Relaxed));
        Progress { rows: self.rows.load(Relaxed), expected_rows }
    }
}
