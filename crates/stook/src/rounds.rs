//! DataFusion may execute an operator again, as a join does that has run out of memory.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use datafusion::error::Result;

/// What the partitions of an operator share in each execution.
#[derive(Debug)]
pub(crate) struct Rounds<T>(Mutex<(Vec<usize>, HashMap<usize, T>)>);

impl<T: Clone> Rounds<T> {
    pub fn new(partitions: usize) -> Self {
        Self(Mutex::new((vec![0; partitions], HashMap::new())))
    }

    /// What this partition's next execution shares. The first to ask makes it, given the round's number.
    pub fn join(&self, partition: usize, start: impl FnOnce(usize) -> Result<T>) -> Result<T> {
        let (executions, open) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let round = executions[partition];
        let shared = open.remove(&round).map_or_else(|| start(round), Ok)?;
        executions[partition] += 1;
        if executions.iter().any(|&count| count <= round) {
            open.insert(round, shared.clone());
        }
        Ok(shared)
    }
}
