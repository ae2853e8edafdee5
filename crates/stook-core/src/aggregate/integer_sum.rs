//! `sum` and `avg` of integers, decimals and times.

use std::marker::PhantomData;

use arrow::array::ArrayRef;
use arrow::datatypes::TimeUnit::Microsecond;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, i256};
use bytemuck::Pod;

use super::exact::Exact;
use super::totals::{Cell, Totals, Word};
use super::{Accumulator, Function, creates, for_each_value, integer_layout};
use crate::column::{from_values, narrowest};
use crate::{Error, Result};

const MAX_PRECISION: u8 = Decimal128Type::MAX_PRECISION;

pub(super) const FAMILY: &str = "integer sum";

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("sum" | "avg", [argument]) = (name, arguments) else { return None };
    let layout = match narrowest(argument) {
        DataType::Decimal256(_, scale) if scale <= MAX_PRECISION as i8 => {
            DataType::Decimal128(MAX_PRECISION, scale)
        }
        duration @ DataType::Duration(_) => duration,
        moment @ (DataType::Timestamp(..) | DataType::Time64(_)) if name == "avg" => moment,
        DataType::Date32 | DataType::Date64 if name == "avg" => DataType::Timestamp(Microsecond, None),
        DataType::Time32(_) if name == "avg" => DataType::Time64(Microsecond),
        other => integer_layout(&other)?,
    };
    // The widest unsigned integers are read as decimals, but sum as integers do.
    let meaning = if narrowest(argument) == DataType::UInt64 { DataType::Int64 } else { layout.clone() };
    let result = match (name, scale_of(&meaning)) {
        _ if layout.is_temporal() => layout.clone(),
        ("avg", _) => DataType::Float64,
        (_, Some(scale)) => DataType::Decimal128(MAX_PRECISION, scale),
        (_, None) => DataType::Int64,
    };
    let (state, accumulator) = match layout.primitive_width()? {
        4 => (Totals::<i64>::state_types(), creates(move || Sum::<i32, i64>::new(&meaning))),
        8 => (Totals::<i64>::state_types(), creates(move || Sum::<i64, i64>::new(&meaning))),
        _ => (Totals::<i128>::state_types(), creates(move || Sum::<i128, i128>::new(&meaning))),
    };
    let arguments = vec![layout];
    Some(Function {
        family: Some(FAMILY),
        reads_dictionaries: true,
        ..Function::new(name, state, arguments, result, accumulator)
    })
}

fn scale_of(data_type: &DataType) -> Option<i8> {
    match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            Some(scale)
        }
        _ => None,
    }
}

/// One chunk's sums of 32-bit values, each with its count in the top bits. A row then costs one
/// write, not two.
pub(super) struct PackedSums(pub Vec<i64>);

impl PackedSums {
    /// The sum of this many values fits in `SUM_BITS`, and their count in the bits above.
    const MOST_ROWS: usize = 1 << 15;
    const SUM_BITS: u32 = 47;
    /// Each group must be unpacked again, which pays only if it has several rows.
    const LEAST_ROWS_PER_GROUP: usize = 16;

    #[inline(always)]
    pub fn addend(value: i32) -> i64 {
        i64::from(value) + (1 << Self::SUM_BITS)
    }
}

/// Sums values of type `T` in words of type `W`.
pub(super) struct Sum<T, W> {
    totals: Totals<W>,
    data_type: DataType,
    values: PhantomData<T>,
}

impl<T, W: Word> Sum<T, W> {
    pub fn new(data_type: &DataType) -> Self {
        Self { totals: Totals::default(), data_type: data_type.clone(), values: PhantomData }
    }

    /// Empty packed sums, if they suit a chunk of this many rows.
    pub fn packed_for(&self, rows: usize) -> Option<PackedSums> {
        let groups = self.totals.cells().len();
        let suits = (PackedSums::LEAST_ROWS_PER_GROUP * groups..=PackedSums::MOST_ROWS).contains(&rows);
        (suits && size_of::<T>() == size_of::<i32>()).then(|| PackedSums(vec![0; groups]))
    }

    pub fn add_packed(&mut self, packed: PackedSums) {
        const COUNT_BITS: u32 = 64 - PackedSums::SUM_BITS;
        let mut add = self.totals.adder();
        for (group, packed) in packed.0.into_iter().enumerate() {
            let sum = packed << COUNT_BITS >> COUNT_BITS;
            add(group, sum.into(), (packed - sum) >> PackedSums::SUM_BITS);
        }
    }

    fn averages(&self) -> Vec<f64> {
        let unit = 10_f64.powi(scale_of(&self.data_type).unwrap_or(0).into());
        let cells = self.totals.cells();
        let mut averages: Vec<_> =
            cells.iter().map(|cell| cell.sum.to_f64() / (cell.count as f64 * unit)).collect();
        for (group, total) in self.totals.wrapped() {
            averages[group] = Exact::of(total, 0).rounded(0) / (cells[group].count as f64 * unit);
        }
        averages
    }

    /// Each group's total, or nothing if one does not fit.
    fn sums<R: Default>(&self, fit: impl Fn(i128) -> Option<R>) -> Option<Vec<R>> {
        let mut all_fit = true;
        let mut sums: Vec<_> = (self.totals.cells().iter())
            .map(|cell| {
                let sum = fit({ cell.sum }.into());
                all_fit &= sum.is_some();
                sum.unwrap_or_default()
            })
            .collect();
        for (group, total) in self.totals.wrapped() {
            sums[group] = fit(total.to_i128()?)?;
        }
        // Only a cell of 128 bits can fail to fit, and if that one wrapped we have returned.
        all_fit.then_some(sums)
    }
}

impl<T: Pod + Send + Into<W>, W: Word> Accumulator for Sum<T, W> {
    fn resize(&mut self, groups: usize) {
        self.totals.resize(groups);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        if let Some(mut packed) = self.packed_for(groups.len()) {
            let sums = &mut packed.0[..];
            for_each_value(&arguments[0], groups, |group, value| sums[group] += PackedSums::addend(value));
            self.add_packed(packed);
        } else {
            let mut add = self.totals.adder();
            for_each_value(&arguments[0], groups, |group, value: T| add(group, value.into(), 1));
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.totals.merge(state, groups);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        self.totals.state()
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let nulls = self.totals.nulls();
        let is_time = self.data_type.is_temporal();
        match (function, scale_of(&self.data_type)) {
            ("avg", _) if is_time => {
                let mean = |(group, cell): (usize, &Cell<W>)| {
                    let (total, count) = (self.totals.total(group), i256::from(cell.count.max(1)));
                    // To the nearest, and a half away from zero.
                    ((total + total + total.signum() * count) / (count + count)).as_i128() as i64
                };
                from_values(
                    &self.data_type,
                    self.totals.cells().iter().enumerate().map(mean).collect(),
                    nulls,
                )
            }
            ("avg", _) => from_values(&DataType::Float64, self.averages(), nulls),
            (_, None) => {
                let overflow = || Error::Overflow { result: "BIGINT".into(), wider: "DECIMAL(38,0)" };
                let sums = self.sums(|sum| i64::try_from(sum).ok()).ok_or_else(overflow)?;
                from_values(if is_time { &self.data_type } else { &DataType::Int64 }, sums, nulls)
            }
            (_, Some(scale)) => {
                let overflow = || Error::Overflow { result: format!("DECIMAL(38,{scale})"), wider: "DOUBLE" };
                let fit = |sum| Decimal128Type::is_valid_decimal_precision(sum, MAX_PRECISION).then_some(sum);
                from_values(
                    &DataType::Decimal128(MAX_PRECISION, scale),
                    self.sums(fit).ok_or_else(overflow)?,
                    nulls,
                )
            }
        }
    }

    fn clear(&mut self) {
        self.totals.clear();
    }

    fn used_bytes(&self) -> usize {
        self.totals.used_bytes()
    }
}
