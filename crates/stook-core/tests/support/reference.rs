//! GROUP BY the plain way: a sorted map of rows.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

/// Ordered and equal as SQL says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    /// Without its scale.
    Exact(i128),
    /// Its bits, arranged to sort.
    Float(i64),
    Bytes(Vec<u8>),
}

fn sortable(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn float(value: f64) -> Value {
    Value::Float(sortable(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64))
}

pub fn values(column: &ArrayRef) -> Vec<Value> {
    let nulls = column.logical_nulls();
    let as_type = |data_type| cast(column, &data_type).unwrap();
    let values: Vec<_> = match column.data_type() {
        DataType::Dictionary(_, plain) => return values(&as_type(*plain.clone())),
        DataType::Boolean | DataType::Date32 => return values(&as_type(DataType::Int32)),
        it if it.is_floating() => as_type(DataType::Float64)
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .map(|&it| float(it))
            .collect(),
        it if it.is_numeric() => {
            let exact = as_type(DataType::Decimal128(38, scale(it)));
            exact.as_primitive::<Decimal128Type>().values().iter().map(|&it| Value::Exact(it)).collect()
        }
        it if it.is_string() || it.is_binary() => {
            let bytes = as_type(DataType::LargeBinary);
            bytes.as_binary::<i64>().iter().map(|it| Value::Bytes(it.unwrap_or_default().into())).collect()
        }
        _ => {
            let text = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap();
            (0..column.len())
                .map(|row| Value::Bytes(text.value(row).to_string().replace("-0.0", "0.0").into()))
                .collect()
        }
    };
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    values
        .into_iter()
        .enumerate()
        .map(|(row, value)| if is_null(row) { Value::Null } else { value })
        .collect()
}

fn scale(data_type: &DataType) -> i8 {
    match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            scale
        }
        _ => 0,
    }
}

pub fn rows(batches: &[RecordBatch]) -> Vec<Vec<Value>> {
    let rows_of = |batch: &RecordBatch| {
        let columns: Vec<_> = batch.columns().iter().map(values).collect();
        (0..batch.num_rows())
            .map(|row| columns.iter().map(|column| column[row].clone()).collect())
            .collect::<Vec<_>>()
    };
    batches.iter().flat_map(rows_of).collect()
}

#[derive(Debug)]
pub struct Call {
    pub function: &'static str,
    pub argument: Option<usize>,
    pub data_type: DataType,
    pub filter: Option<usize>,
    pub distinct: bool,
}

pub fn group_by(rows: &[Vec<Value>], keys: usize, calls: &[Call]) -> Vec<Vec<Value>> {
    let mut groups: BTreeMap<&[Value], Vec<&[Value]>> = BTreeMap::new();
    if keys == 0 {
        groups.insert(&[], Vec::new());
    }
    rows.iter().for_each(|row| groups.entry(&row[..keys]).or_default().push(row));
    let group = |(key, rows): (&[Value], Vec<_>)| {
        key.iter().cloned().chain(calls.iter().map(|call| aggregate(call, &rows))).collect()
    };
    groups.into_iter().map(group).collect()
}

fn aggregate(call: &Call, rows: &[&[Value]]) -> Value {
    let rows = rows.iter().filter(|row| call.filter.is_none_or(|filter| row[filter] == Value::Exact(1)));
    let Some(argument) = call.argument else { return Value::Exact(rows.count() as i128) };
    let mut values: Vec<_> =
        rows.map(|row| row[argument].clone()).filter(|value| *value != Value::Null).collect();
    if call.distinct {
        values = values.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    }
    let count = values.len();
    let exact =
        || values.iter().map(|value| if let Value::Exact(it) = value { *it } else { 0 }).sum::<i128>();
    let floats = || {
        fsum(values.iter().map(|value| {
            if let Value::Float(it) = value { f64::from_bits(sortable(*it) as u64) } else { 0.0 }
        }))
    };
    match (call.function, call.data_type.is_floating()) {
        ("count", _) => Value::Exact(count as i128),
        _ if count == 0 => Value::Null,
        ("min", _) => values.iter().min().unwrap().clone(),
        ("max", _) => values.iter().max().unwrap().clone(),
        ("mode", _) => {
            values.sort();
            values.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len()).unwrap()[0].clone()
        }
        // As quantile_disc(x, 0.5) has it.
        ("median", _) => {
            values.sort();
            values[(count - 1) / 2].clone()
        }
        ("sum", true) => float(floats()),
        ("avg", true) => float(floats() / count as f64),
        ("sum", false) => Value::Exact(exact()),
        _ => float(exact() as f64 / (count as f64 * 10_f64.powi(scale(&call.data_type).into()))),
    }
}

/// Shewchuk's exact summation, which has nothing in common with the engine's.
fn fsum(values: impl Iterator<Item = f64>) -> f64 {
    let (mut partials, mut special) = (Vec::<f64>::new(), 0.0);
    for mut value in values {
        if !value.is_finite() {
            special += value;
            continue;
        }
        partials.retain_mut(|partial| {
            let (big, small) =
                if value.abs() < partial.abs() { (*partial, value) } else { (value, *partial) };
            value = big + small;
            *partial = small - (value - big);
            *partial != 0.0
        });
        partials.push(value);
    }
    let (mut total, mut error) = (0.0, 0.0);
    while error == 0.0
        && let Some(partial) = partials.pop()
    {
        let before = total;
        total += partial;
        error = partial - (total - before);
    }
    // A tie that the remaining partials break.
    if partials.last().is_some_and(|rest| rest.signum() == error.signum())
        && (total + 2.0 * error) - total == 2.0 * error
    {
        total += 2.0 * error;
    }
    total + special
}
