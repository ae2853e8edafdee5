//! The engine against a plain reference, and its behaviour at the edges.

mod support;

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema};
use fastrand::Rng;
use stook_core::{Budget, Filter, Function, GroupBy, Metrics, Ranking, Result, Step, Tuning, conform};

use support::random::{Source, key_types, number_types};
use support::reference::{self, Call, Value};
use support::{no_memory, run};

fn random_tuning(rng: &mut Rng) -> Tuning {
    Tuning {
        chunk_rows: rng.choice([1, 7, 64, 2048]).unwrap(),
        table_bytes: rng.choice([600, 4000, 40_000, 1 << 24]).unwrap(),
        partition_bits: rng.u32(1..=4),
        slab_bytes: rng.choice([1, 500, 8000]).unwrap(),
        sweep_bytes: rng.choice([1, 20_000, 1 << 30]).unwrap(),
        spill_bytes: rng.choice([1, 3000, 50_000]).unwrap(),
        direct_cells: rng.choice([0, 50, 1 << 20]).unwrap(),
        serial_merge_groups: rng.choice([0, 4096]).unwrap(),
        task_bytes: rng.choice([1, 10_000]).unwrap(),
        hash_mask: rng.choice([u64::MAX, u64::MAX, u64::MAX, 0xf000_0000_0000_0003, 0x0f]).unwrap(),
        simd: rng.choice(support::levels::levels()).unwrap(),
    }
}

fn batch_of(columns: Vec<ArrayRef>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|column| ("", column, true))).unwrap()
}

/// The columns are the keys, two numbers, a value of any type, and a condition.
fn random_query(rng: &mut Rng) -> (GroupBy, Vec<Call>) {
    let keys = rng.choice([0, 1, 1, 1, 2, 2, 3, 5]).unwrap();
    let mut types: Vec<_> = (0..keys).map(|_| rng.choice(key_types()).unwrap()).collect();
    types.extend((0..2).map(|_| rng.choice(number_types()).unwrap()));
    types.extend([
        rng.choice(key_types().into_iter().filter(|it| !it.is_nested()).collect::<Vec<_>>()).unwrap(),
        DataType::Boolean,
    ]);
    let fields: Vec<_> = types.iter().map(|data_type| Field::new("", data_type.clone(), true)).collect();
    let mut group_by =
        GroupBy { input: Arc::new(Schema::new(fields)), keys: (0..keys).collect(), aggregates: vec![] };
    let mut calls = Vec::new();
    for _ in 0..rng.usize(usize::from(keys == 0)..7) {
        let function = rng.choice(["count", "sum", "avg", "min", "max"]).unwrap();
        let function = if rng.u8(..10) == 0 { rng.choice(["median", "mode"]).unwrap() } else { function };
        let argument = keys + rng.usize(..if matches!(function, "sum" | "avg") { 2 } else { 3 });
        let argument = Some(argument).filter(|_| function != "count" || rng.bool());
        let call = Call {
            function,
            argument,
            data_type: types[argument.unwrap_or(0)].clone(),
            filter: (rng.u8(..6) == 0).then_some(keys + 3),
            distinct: argument.is_some() && rng.u8(..12) == 0,
        };
        group_by = group_by.aggregate(function, argument.as_slice()).unwrap();
        let aggregate = group_by.aggregates.last_mut().unwrap();
        if function == "median" {
            let discrete = Function::named("quantile_disc", &[call.data_type.clone(), DataType::Float64]);
            aggregate.function = discrete.unwrap();
        }
        aggregate.filter = call.filter;
        if call.distinct {
            aggregate.function = aggregate.function.clone().distinct();
        }
        calls.push(call);
    }
    (group_by, calls)
}

/// Returns what the engine did.
fn check_seed(seed: u64) -> Metrics {
    let rng = &mut Rng::with_seed(seed);
    let ((group_by, calls), tuning, threads) = (random_query(rng), random_tuning(rng), rng.usize(1..=16));
    let threads = rng.choice([1, 2, threads]).unwrap();
    let mut sources: Vec<_> =
        group_by.input.fields.iter().map(|field| Source::new(rng, field.data_type())).collect();
    let most_rows = if tuning.hash_mask == u64::MAX && tuning.chunk_rows > 1 { 1200 } else { 100 };
    let batches: Vec<_> = (0..rng.usize(..24))
        .map(|_| {
            let rows = rng.usize(..most_rows);
            batch_of(sources.iter_mut().map(|source| source.column(rng, rows)).collect())
        })
        .collect();

    let budget = if rng.bool() { Budget::unlimited() } else { no_memory() };
    let run = |group_by, step, tuning, threads, batches: &[_]| {
        run(group_by, &budget, step, tuning, threads, batches)
    };
    let (results, metrics) = if rng.u8(..4) > 0 {
        run(&group_by, Step::Single, &tuning, threads, &batches).unwrap()
    } else {
        let partial = |batches: &[_]| run(&group_by, Step::Partial, &tuning, threads, batches).unwrap().0;
        let (first, second) = batches.split_at(batches.len() / 2);
        run(&group_by, Step::Final, &tuning, threads, &[partial(first), partial(second)].concat()).unwrap()
    };
    assert_eq!(budget.used(), 0, "seed {seed}");
    let mut ours = reference::rows(&results);
    ours.sort();
    let expected = reference::group_by(&reference::rows(&batches), group_by.keys.len(), &calls);
    let context = format!("seed {seed}: {:?} {calls:?} {tuning:?}", group_by.input.fields);
    assert_eq!(ours.iter().zip(&expected).find(|(ours, expected)| ours != expected), None, "{context}");
    assert_eq!((ours.len(), metrics.groups), (expected.len(), expected.len()), "{context}");
    metrics
}

#[test]
fn random_queries_match_the_reference_on_every_path() {
    let seeds = std::env::var("STOOK_SEEDS").map_or(600, |seeds| seeds.parse().unwrap());
    let mut all = Metrics::default();
    (0..seeds).for_each(|seed| all += check_seed(seed));
    let paths = [
        all.direct_rows,
        all.bypassed_rows,
        all.flushes,
        all.resumes,
        all.swept_partitions,
        all.splits,
        all.giants,
        all.spilled_bytes,
    ];
    assert!(paths.iter().all(|&count| count > 20), "{all:?}");
}

#[test]
fn the_most_frequent_groups_survive_the_skipping_of_partitions() {
    let mut skipped = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let tuning = Tuning { chunk_rows: 64, hash_mask: u64::MAX, ..random_tuning(rng) };
        let types = [rng.choice([DataType::Int64, DataType::Utf8]).unwrap(), DataType::Int32];
        let mut sources = types.each_ref().map(|data_type| Source::new(rng, data_type));
        let batches: Vec<_> =
            (0..8).map(|_| batch_of(sources.iter_mut().map(|it| it.column(rng, 500)).collect())).collect();
        let fields: Vec<_> = types.iter().map(|data_type| Field::new("", data_type.clone(), true)).collect();
        let group_by = GroupBy { input: Arc::new(Schema::new(fields)), keys: vec![0], aggregates: vec![] };
        let mut group_by = group_by.aggregate("min", &[1]).unwrap().aggregate("count", &[1]).unwrap();
        if rng.u8(..4) == 0 {
            group_by.aggregates[1].function = group_by.aggregates[1].function.clone().distinct();
        }
        let budget = if rng.bool() { Budget::unlimited() } else { no_memory() };
        let all = run(&group_by, &budget, Step::Single, &tuning, 1, &batches).unwrap().0;
        let (step, batches) = match rng.bool() {
            true => (Step::Single, batches),
            false => (Step::Final, run(&group_by, &budget, Step::Partial, &tuning, 3, &batches).unwrap().0),
        };
        let (aggregation, count) = (group_by.start_within(&budget, step, tuning).unwrap(), rng.usize(1..5));
        aggregation.rank_by(Ranking { aggregate: 1, descending: true, count });
        let (some, metrics) = support::finish(&aggregation, rng.usize(1..4), &batches).unwrap();
        let first = |batches: &[RecordBatch]| {
            let mut rows = reference::rows(batches);
            rows.sort_by(|a, b| (&b[2], b).cmp(&(&a[2], a)));
            rows.truncate(count);
            rows
        };
        assert_eq!(first(&some), first(&all), "seed {seed}");
        skipped += metrics.skipped_partitions;
    }
    assert!(skipped > 100, "{skipped}");
}

/// The sorted result rows. The first `keys` columns are the keys; `functions` read the last.
fn query(
    batches: &[RecordBatch],
    keys: usize,
    functions: &[&str],
    tuning: Tuning,
) -> Result<(Vec<Vec<Value>>, Metrics)> {
    let mut group_by = GroupBy { input: batches[0].schema(), keys: (0..keys).collect(), aggregates: vec![] };
    for function in functions {
        group_by = group_by.aggregate(function, &[batches[0].num_columns() - 1])?;
    }
    let (results, metrics) = run(&group_by, &Budget::unlimited(), Step::Single, &tuning, 1, batches)?;
    let mut rows = reference::rows(&results);
    rows.sort();
    Ok((rows, metrics))
}

fn total(function: &str, values: impl Array + 'static) -> Result<Value> {
    Ok(query(&[batch_of(vec![Arc::new(values)])], 0, &[function], Tuning::default())?.0[0][0].clone())
}

fn float(value: f64) -> Value {
    reference::values(&(Arc::new(Float64Array::from(vec![value])) as ArrayRef)).remove(0)
}

fn integers(values: impl Iterator<Item = i64>) -> RecordBatch {
    // Spread out, so that no array can index them.
    batch_of(vec![Arc::new(Int64Array::from_iter_values(values.map(|value| value * 1_000_003)))])
}

fn small_table() -> Tuning {
    Tuning { chunk_rows: 64, table_bytes: 32_000, task_bytes: 1, ..Tuning::default() }
}

#[test]
fn a_total_may_leave_the_range_and_come_back() {
    let values = Int64Array::from(vec![i64::MAX, i64::MAX, i64::MAX, -i64::MAX, -i64::MAX, -7]);
    assert_eq!(total("sum", values).unwrap(), Value::Exact((i64::MAX - 7).into()));
    let nines = 9 * 10_i128.pow(37);
    let decimals = |values: Vec<i128>| Decimal128Array::from(values).with_precision_and_scale(38, 0).unwrap();
    assert_eq!(
        total("sum", decimals(vec![nines, nines, nines, -nines, -nines])).unwrap(),
        Value::Exact(nines)
    );
    assert_eq!(total("avg", decimals(vec![nines; 4])).unwrap(), float(9e37));
    for count in [2, 4] {
        assert!(total("sum", decimals(vec![nines; count])).unwrap_err().to_string().contains("overflow"));
    }
    assert!(
        total("sum", UInt64Array::from(vec![u64::MAX])).unwrap_err().to_string().contains("DECIMAL(38,0)")
    );
}

#[test]
fn packed_sums_hold_the_widest_values() {
    for value in [i32::MIN, i32::MAX] {
        assert_eq!(
            total("sum", Int32Array::from(vec![value; 70_000])).unwrap(),
            Value::Exact(70_000 * i128::from(value))
        );
    }
}

#[test]
fn float_totals_are_exact_at_both_ends_of_the_range() {
    let of = |function, values: &[f64]| total(function, Float64Array::from(values.to_vec())).unwrap();
    assert_eq!(of("sum", &[f64::MAX, f64::MAX, -f64::MAX, 1.0]), float(f64::MAX));
    assert_eq!(of("sum", &[f64::MAX, f64::MAX]), float(f64::INFINITY));
    assert_eq!(of("avg", &[f64::MAX, f64::MAX]), float(f64::MAX));
    assert_eq!(of("sum", &[5e-324, 1e300, 5e-324, -1e300]), float(1e-323));
    assert_eq!(of("sum", &[f64::INFINITY, f64::NEG_INFINITY]), float(f64::NAN));
    // Exactly between two doubles, but for a speck.
    assert_eq!(of("sum", &[1.0, f64::EPSILON / 2.0, 1e-300]), float(1.0 + f64::EPSILON));
    // Enough at the top of the window for the 128-bit total to wrap.
    let wrapping = [vec![1.0; 63], vec![2_f64.powi(23); 1 << 21]].concat();
    assert_eq!(of("sum", &wrapping), float(63.0 + 2_f64.powi(44)));
}

#[test]
fn huge_keys_that_differ_in_their_last_bytes_are_apart() {
    let start = "k".repeat(1 << 20);
    let batch = batch_of(vec![Arc::new(LargeStringArray::from_iter_values(
        (0..90).map(|key| format!("{start}{key:02}")),
    ))]);
    let tuning = Tuning { hash_mask: 1 << 63, ..Tuning::default() };
    let (rows, _) = query(&[batch.clone(), batch], 1, &["count"], tuning).unwrap();
    assert_eq!(rows.iter().map(|row| &row[1]).collect::<Vec<_>>(), [&Value::Exact(2); 90]);
}

#[test]
fn a_dictionary_that_lasts_is_aggregated_by_code() {
    let batch = |names: [&str; 2]| {
        let codes = UInt32Array::from_iter_values((0..100_000).map(|row| u32::from(row % 4 == 0)));
        let keys = DictionaryArray::new(codes, Arc::new(StringArray::from(names.to_vec())));
        batch_of(vec![Arc::new(keys), Arc::new(Int32Array::from_iter_values(0..100_000))])
    };
    let batches = [batch(["oak", "elm"]), batch(["fir", "oak"])];
    let calls = ["count", "sum", "min", "max"];
    let (rows, metrics) = query(&batches, 1, &calls, Tuning::default()).unwrap();
    let calls = calls.map(|function| Call {
        function,
        argument: Some(1),
        data_type: DataType::Int32,
        filter: None,
        distinct: false,
    });
    assert_eq!(rows, reference::group_by(&reference::rows(&batches), 1, &calls));
    assert_eq!(metrics.direct_rows, 200_000);
}

#[test]
fn hot_groups_stay_through_flushes() {
    // One row in ten has a key of its own.
    let keys = (0..200_000).map(|row| if row % 10 == 0 { row + 100 } else { row % 100 });
    let (rows, metrics) = query(&[integers(keys)], 1, &["count"], small_table()).unwrap();
    assert_eq!(rows.len(), 20_090);
    assert!(metrics.flushes > 10 && metrics.bypassed_rows == 0, "{metrics:?}");
}

#[test]
fn the_table_is_left_when_it_does_not_pay_and_taken_up_when_it_does() {
    let (unique, few) = (|from| integers(from..from + 50_000), integers((0..500_000).map(|row| row % 50)));
    let (rows, metrics) = query(&[unique(0), few, unique(50_000)], 1, &["count"], small_table()).unwrap();
    assert_eq!((rows.len(), metrics.resumes), (100_000, 1));
    assert!((90_000..120_000).contains(&metrics.bypassed_rows), "{metrics:?}");
}

#[test]
fn sweeps_keep_memory_from_growing_with_the_rows() {
    let batches = vec![integers(0..20_000); 300];
    let memory = |sweep_bytes| {
        let tuning = Tuning { sweep_bytes, partition_bits: 4, table_bytes: 100_000, ..Tuning::default() };
        let (rows, metrics) = query(&batches, 1, &["count"], tuning).unwrap();
        assert!(rows.len() == 20_000 && rows.iter().all(|row| row[1] == Value::Exact(300)));
        metrics.memory
    };
    assert!(4 * memory(1 << 20) < memory(1 << 40));
}

#[test]
fn a_filter_keeps_what_arrows_does() {
    let rng = &mut Rng::with_seed(1);
    for data_type in key_types().iter().cycle().take(300) {
        let (rows, share) = (rng.usize(..400), rng.choice([0.0, 0.03, 0.5, 0.97, 1.0]).unwrap());
        let column = Source::new(rng, data_type).column(rng, rows);
        let keep: BooleanArray =
            (0..rows + 5).map(|_| (rng.u8(..99) > 0).then(|| rng.f32() < share)).collect();
        let keep = keep.slice(5, rows);
        let plain =
            |column: ArrayRef| reference::rows(&[batch_of(vec![conform(&column, data_type).unwrap()])]);
        assert_eq!(
            plain(Filter::new(&keep).apply(&column).unwrap()),
            plain(arrow::compute::filter(&column, &keep).unwrap())
        );
    }
}

#[test]
fn a_few_huge_values_among_short_ones_do_not_gather_outside_the_table() {
    let batch = |index: usize| {
        let keys = [index.to_string().repeat(20_000)].into_iter().chain(vec!["a".into(); 499]);
        batch_of(vec![Arc::new(StringArray::from_iter_values(keys))])
    };
    let group_by = GroupBy { input: batch(0).schema(), keys: vec![0], aggregates: vec![] };
    let (batches, tuning): (Vec<_>, _) =
        ((100..900).map(batch).collect(), Tuning { spill_bytes: 1, ..Tuning::default() });
    let (_, metrics) = run(&group_by, &no_memory(), Step::Single, &tuning, 1, &batches).unwrap();
    assert!(metrics.groups == 801 && metrics.memory < 30 << 20, "{metrics:?}");
}
