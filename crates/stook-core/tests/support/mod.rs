pub mod levels;
pub mod random;
pub mod reference;

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;
use stook_core::{Budget, GroupBy, Metrics, Result, Step, Tuning};

/// A budget under which everything spills.
pub fn no_memory() -> Arc<Budget> {
    Budget::new(0, NonZeroUsize::MIN, std::env::temp_dir())
}

/// Runs one step on `threads` threads, which take the batches in turn.
pub fn run(
    group_by: &GroupBy,
    budget: &Arc<Budget>,
    step: Step,
    tuning: &Tuning,
    threads: usize,
    batches: &[RecordBatch],
) -> Result<(Vec<RecordBatch>, Metrics)> {
    let aggregation = group_by.start_within(budget, step, tuning.clone())?;
    let partials = in_parallel(threads, |thread| {
        let mut worker = aggregation.worker()?;
        batches.iter().skip(thread).step_by(threads).try_for_each(|batch| worker.consume(batch))?;
        worker.finish()
    })?;
    let merge = aggregation.merge(partials)?;
    let results = in_parallel(threads, |_| merge.reader().collect::<Result<Vec<_>>>())?;
    Ok((results.concat(), aggregation.metrics()))
}

fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}
