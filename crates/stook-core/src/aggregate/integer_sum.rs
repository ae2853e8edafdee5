//! `sum` and `avg` of integers and decimals.

use std::marker::PhantomData;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType};
use bytemuck::Pod;

use super::exact::Exact;
use super::totals::{Totals, Word};
use super::{Accumulator, Function, creates, for_each_value, integer_layout};
use crate::column::{from_values, narrowest};
use crate::{Error, Result};

const MAX_PRECISION: u8 = Decimal128Type::MAX_PRECISION;

/// The sum of this many 32-bit values fits in `SUM_BITS`, and their count in the bits above.
const PACKED_ROWS: usize = 1 << 15;
const SUM_BITS: u32 = 47;
/// Packed sums must be unpacked after each chunk, which pays only for few groups.
const ROWS_PER_PACKED_GROUP: usize = 16;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    use DataType::*;
    let ("sum" | "avg", [argument]) = (name, arguments) else { return None };
    let (layout, scale) = match narrowest(argument) {
        Decimal256(_, scale) if scale <= MAX_PRECISION as i8 => {
            (Decimal128(MAX_PRECISION, scale), Some(scale))
        }
        decimal @ (Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale)) => {
            (decimal, Some(scale))
        }
        other => (integer_layout(&other)?, None),
    };
    let (state, accumulator) = match layout.primitive_width()? {
        4 => (Totals::<i64>::state_types(), creates(move || Sum::<i32, i64>::new(scale))),
        8 => (Totals::<i64>::state_types(), creates(move || Sum::<i64, i64>::new(scale))),
        _ => (Totals::<i128>::state_types(), creates(move || Sum::<i128, i128>::new(scale))),
    };
    let result = match (name, scale) {
        ("avg", _) => Float64,
        (_, Some(scale)) => Decimal128(MAX_PRECISION, scale),
        (_, None) => Int64,
    };
    Some(Function {
        name: name.into(),
        arguments: vec![layout],
        state,
        result,
        family: Some("sum"),
        grows: false,
        accumulator,
    })
}

/// Sums values of type `T` in words of type `W`.
struct Sum<T, W> {
    totals: Totals<W>,
    /// The scale, if the values are decimals.
    scale: Option<i8>,
    values: PhantomData<T>,
}

impl<T, W: Word> Sum<T, W> {
    fn new(scale: Option<i8>) -> Self {
        Self { totals: Totals::default(), scale, values: PhantomData }
    }

    fn averages(&self) -> Vec<f64> {
        let unit = 10_f64.powi(self.scale.unwrap_or(0).into());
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
        let group_count = self.totals.cells().len();
        let mut add = self.totals.adder();
        if size_of::<T>() == size_of::<i32>()
            && (ROWS_PER_PACKED_GROUP * group_count..=PACKED_ROWS).contains(&groups.len())
        {
            // One write for each row, not two: the count rides in the top bits of the sum.
            let mut packed = vec![0_i64; group_count];
            for_each_value(&arguments[0], groups, |group, value: i32| {
                packed[group] += i64::from(value) + (1 << SUM_BITS)
            });
            for (group, packed) in packed.into_iter().enumerate() {
                let sum = packed << (64 - SUM_BITS) >> (64 - SUM_BITS);
                add(group, sum.into(), (packed - sum) >> SUM_BITS);
            }
            return Ok(());
        }
        for_each_value(&arguments[0], groups, |group, value: T| add(group, value.into(), 1));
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
        match (function, self.scale) {
            ("avg", _) => from_values(&DataType::Float64, self.averages(), nulls),
            (_, None) => {
                let overflow = || Error::Overflow { result: "BIGINT".into(), wider: "DECIMAL(38,0)" };
                let sums = self.sums(|sum| i64::try_from(sum).ok()).ok_or_else(overflow)?;
                from_values(&DataType::Int64, sums, nulls)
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
