//! Nanoseconds a row on one thread, beside one hashbrown map, over batches that are already in
//! memory. Prints CSV. The engine's time includes building its result batches; the map's does not.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, Decimal32Array, Int64Array, LargeStringArray, RecordBatch};
use arrow::datatypes::{Decimal32Type, Int64Type};
use hashbrown::HashMap;
use stook_core::{GroupBy, Step, Tuning};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 50_000_000;
const BATCH_ROWS: usize = 20_000;
const RUNS: usize = 3;

/// Batches whose keys are in random order, and number exactly `groups`.
fn batches(groups: usize, columns: impl Fn(&[u32]) -> Vec<ArrayRef>) -> Vec<RecordBatch> {
    let mut keys: Vec<_> = (0..ROWS).map(|row| (row % groups) as u32).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    let batch =
        |keys| RecordBatch::try_from_iter(columns(keys).into_iter().map(|column| ("", column))).unwrap();
    keys.chunks(BATCH_ROWS).map(batch).collect()
}

/// Names of 4 to 17 bytes, and a DECIMAL(5,2).
fn readings(keys: &[u32]) -> Vec<ArrayRef> {
    let names = keys.iter().map(|&key| format!("{}{key}", &"northfield"[..3 + key as usize % 8]));
    let mut rng = fastrand::Rng::with_seed(keys[0].into());
    let measures = Decimal32Array::from_iter_values(keys.iter().map(|_| rng.i32(-5000..5000)));
    vec![
        Arc::new(LargeStringArray::from_iter_values(names)),
        Arc::new(measures.with_precision_and_scale(5, 2).unwrap()),
    ]
}

/// Spread over all 64 bits, so that no array can index them.
fn ids(keys: &[u32]) -> Vec<ArrayRef> {
    vec![Arc::new(Int64Array::from_iter_values(
        keys.iter().map(|&key| fastrand::Rng::with_seed(key.into()).i64(..)),
    ))]
}

fn engine(batches: &[RecordBatch], aggregates: &[(&str, &[usize])]) -> usize {
    let keyed = GroupBy { input: batches[0].schema(), keys: vec![0], aggregates: vec![] };
    let group_by =
        aggregates.iter().fold(keyed, |group_by, (name, columns)| group_by.aggregate(name, columns).unwrap());
    let aggregation = group_by.start(Step::Single, Tuning::default()).unwrap();
    aggregation.expect_rows(ROWS);
    let mut worker = aggregation.worker().unwrap();
    batches.iter().for_each(|batch| worker.consume(batch).unwrap());
    let reader = aggregation.merge(vec![worker.finish().unwrap()]).unwrap().reader();
    reader.map(|batch| black_box(batch.unwrap()).num_rows()).sum()
}

fn map_of_readings(batches: &[RecordBatch]) -> usize {
    let mut map: HashMap<String, (i32, i32, i64, i64)> = HashMap::new();
    for batch in batches {
        let (names, measures) =
            (batch.column(0).as_string::<i64>(), batch.column(1).as_primitive::<Decimal32Type>());
        for (row, &measure) in measures.values().iter().enumerate() {
            let (low, high, sum, count) =
                map.entry_ref(names.value(row)).or_insert((i32::MAX, i32::MIN, 0, 0));
            (*low, *high, *sum, *count) =
                (measure.min(*low), measure.max(*high), *sum + i64::from(measure), *count + 1);
        }
    }
    black_box(map).len()
}

fn map_of_ids(batches: &[RecordBatch]) -> usize {
    let mut map: HashMap<i64, i64> = HashMap::new();
    for batch in batches {
        batch
            .column(0)
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .for_each(|&id| *map.entry(id).or_default() += 1);
    }
    black_box(map).len()
}

fn report(keys: &str, groups: usize, engine: impl Fn() -> usize, map: impl Fn() -> usize) {
    let best = |work: &dyn Fn() -> usize| {
        let time = |_| {
            let start = Instant::now();
            assert_eq!(work(), groups);
            start.elapsed()
        };
        (0..RUNS).map(time).min().unwrap().as_nanos() as f64 / ROWS as f64
    };
    println!("{keys},{groups},{:.2},{:.2}", best(&engine), best(&map));
}

fn main() {
    println!("keys,groups,stook,hashbrown");
    for groups in [412, 5_000_000] {
        let batches = batches(groups, readings);
        report(
            "text",
            groups,
            || engine(&batches, &[("min", &[1]), ("max", &[1]), ("avg", &[1])]),
            || map_of_readings(&batches),
        );
    }
    let thousands = [1, 10, 30, 100, 300, 1000, 3000, 10_000, 50_000];
    for groups in [10, 100].into_iter().chain(thousands.map(|count| 1000 * count)) {
        let batches = batches(groups, ids);
        report("integer", groups, || engine(&batches, &[("count", &[])]), || map_of_ids(&batches));
    }
}
