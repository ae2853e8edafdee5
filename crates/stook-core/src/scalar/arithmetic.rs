//! Exact arithmetic in 64 bits, for values that are much smaller than their types allow.
//!
//! Arrow computes decimals in 128 bits and checks each operation. Here each column's largest value shows
//! beforehand that no result can overflow, and the loops are plain vector ones.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use fearless_simd::{Level, dispatch};

use crate::Result;
use crate::column::{conform, from_values, nulls_in_any, values};

/// An expression over integers, or over the digits of decimals.
#[derive(Clone, Debug)]
pub enum Arithmetic {
    /// The column of this number, read in this layout of 64 bits.
    Column(usize, DataType),
    /// A number.
    Constant(i64),
    /// The sum, which must not be further from zero than the number.
    Add(Box<[Self; 2]>, u64),
    /// The difference, likewise.
    Subtract(Box<[Self; 2]>, u64),
    /// The product, likewise.
    Multiply(Box<[Self; 2]>, u64),
    /// The quotient, cut towards zero, by a number above zero.
    Quotient(Box<Self>, u32),
    /// What that leaves.
    Remainder(Box<Self>, u32),
}

/// A number for each row or one for all, and a bound on their distance from zero.
struct Numbers<'a>(Cow<'a, [i64]>, u64);

impl Arithmetic {
    /// The result in a `layout` of 64 bits, unless a value may be too large. It is NULL where any of `columns` is.
    pub fn evaluate(&self, columns: &[ArrayRef], layout: &DataType) -> Option<Result<ArrayRef>> {
        let mut read = vec![None; columns.len()];
        self.read(columns, &mut read)?;
        let nulls = nulls_in_any(columns);
        Some(from_values(layout, self.numbers(&read, Level::new())?.0.into_owned(), nulls))
    }

    fn read(&self, columns: &[ArrayRef], read: &mut [Option<ArrayRef>]) -> Option<()> {
        match self {
            Self::Column(index, layout) if read[*index].is_none() => {
                read[*index] = Some(conform(&columns[*index], layout).ok()?)
            }
            Self::Column(..) | Self::Constant(_) => {}
            Self::Quotient(dividend, _) | Self::Remainder(dividend, _) => dividend.read(columns, read)?,
            Self::Add(both, _) | Self::Subtract(both, _) | Self::Multiply(both, _) => {
                both.iter().try_for_each(|it| it.read(columns, read))?
            }
        }
        Some(())
    }

    fn numbers<'a>(&self, columns: &'a [Option<ArrayRef>], simd: Level) -> Option<Numbers<'a>> {
        let (both, most) = match self {
            Self::Constant(number) => return Some(Numbers(vec![*number].into(), number.unsigned_abs())),
            Self::Column(index, _) => {
                let numbers = values::<i64>(columns[*index].as_ref()?);
                let bound = dispatch!(simd, _ => numbers.iter().fold(0, |bits, it| bits | it.unsigned_abs()));
                return Some(Numbers(numbers.into(), bound));
            }
            Self::Quotient(dividend, divisor) => {
                let Numbers(numbers, bound) = dividend.numbers(columns, simd)?;
                return Some(Numbers(divided(&numbers, *divisor, |_, quotient| quotient).into(), bound));
            }
            Self::Remainder(dividend, divisor) => {
                let rest = |number: i64, quotient: i64| number - quotient * i64::from(*divisor);
                let numbers = divided(&dividend.numbers(columns, simd)?.0, *divisor, rest);
                return Some(Numbers(numbers.into(), (*divisor).into()));
            }
            Self::Add(both, most) | Self::Subtract(both, most) | Self::Multiply(both, most) => (both, most),
        };
        let (left, right) = (both[0].numbers(columns, simd)?, both[1].numbers(columns, simd)?);
        let bound = if matches!(self, Self::Multiply(..)) {
            left.1.checked_mul(right.1)
        } else {
            left.1.checked_add(right.1)
        };
        let bound = bound.filter(|bound| bound <= most)?;
        let numbers = match self {
            Self::Add(..) => combined(left, right, simd, i64::wrapping_add),
            Self::Subtract(..) => combined(left, right, simd, i64::wrapping_sub),
            _ => combined(left, right, simd, i64::wrapping_mul),
        };
        Some(Numbers(numbers.into(), bound))
    }
}

/// `finish` of each number and its quotient. A product with the rounded-up inverse is exact up to 2^63
/// (Granlund and Montgomery, 1994), and several times quicker than a division.
fn divided(numbers: &[i64], divisor: u32, finish: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let bits = u64::from(divisor).next_power_of_two().ilog2();
    let inverse = (1_u128 << (63 + bits)).div_ceil(divisor.into()) as u64;
    let divide = |&number: &i64| {
        let quotient =
            (((u128::from(number.unsigned_abs()) * u128::from(inverse)) >> 63) as u64 >> bits) as i64;
        let sign = number >> 63;
        finish(number, (quotient ^ sign).wrapping_sub(sign))
    };
    numbers.iter().map(divide).collect()
}

#[inline(always)]
fn combined(left: Numbers, right: Numbers, simd: Level, operation: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let mut results = if left.0.len() == 1 { vec![left.0[0]; right.0.len()] } else { left.0.into_owned() };
    dispatch!(simd, _ => match right.0[..] {
        [one] => results.iter_mut().for_each(|it| *it = operation(*it, one)),
        _ => results.iter_mut().zip(&*right.0).for_each(|(it, &other)| *it = operation(*it, other)),
    });
    results
}
