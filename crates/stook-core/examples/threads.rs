//! Groups Arrow batches on two threads, with no SQL: `cargo run --release --example threads`.

use std::sync::Arc;
use std::thread;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::util::pretty::print_batches;
use stook_core::{GroupBy, Result, Step, Tuning};

fn main() -> Result<()> {
    let column =
        |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..1000).map(value))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("key", column(|row| row % 3)), ("value", column(|row| row))])?;
    let group_by =
        GroupBy { input: batch.schema(), keys: vec![0], aggregates: vec![] }.aggregate("median", &[1])?;
    let aggregation = group_by.start(Step::Single, Tuning::default())?;

    let consume = |half: RecordBatch| {
        let mut worker = aggregation.worker()?;
        worker.consume(&half)?;
        worker.finish()
    };
    let partials = thread::scope(|scope| {
        let threads = [batch.slice(0, 500), batch.slice(500, 500)].map(|half| scope.spawn(|| consume(half)));
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect::<Result<_>>()
    })?;
    // More readers, on more threads, would share the groups out.
    let groups: Vec<_> = aggregation.merge(partials)?.reader().collect::<Result<_>>()?;
    Ok(print_batches(&groups)?)
}
