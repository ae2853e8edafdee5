pub mod levels;
pub mod random;
pub mod reference;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use stook_core::{Aggregation, Budget, GroupBy, Merge, Metrics, Result, Step, Tuning};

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
    finish(&group_by.start_within(budget, step, tuning.clone())?, threads, batches)
}

pub fn finish(
    aggregation: &Aggregation,
    threads: usize,
    batches: &[RecordBatch],
) -> Result<(Vec<RecordBatch>, Metrics)> {
    let early = Mutex::new(Vec::new());
    let partials = in_parallel(threads, |thread| {
        let mut worker = aggregation.worker()?;
        for batch in batches.iter().skip(thread).step_by(threads) {
            worker.consume(batch)?;
            // Some threads never ask.
            for cold in (thread % 3 < 2).then(|| worker.take_cold()).flatten().iter().flat_map(Merge::reader)
            {
                early.lock().unwrap().push(cold?);
            }
        }
        worker.finish()
    })?;
    let merge = aggregation.merge(partials)?;
    let results = in_parallel(threads, |_| merge.reader().collect::<Result<Vec<_>>>())?;
    Ok(([early.into_inner().unwrap(), results.concat()].concat(), aggregation.metrics()))
}

fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}
