//! `median`, `quantile_cont` and `quantile_disc`, exactly.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};

use super::extremes::{from_ranks, to_ranks};
use super::fractions::Fractions;
use super::gathered::{self, OfLists};
use super::lists::{ASCENDING, Lists, sort_keys};
use super::{Function, plain_type, stored_type};
use crate::Result;
use crate::column::{from_values, values};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    use DataType::*;
    let (("median", [argument]) | ("quantile_cont" | "quantile_disc", [argument, _])) = (name, arguments)
    else {
        return None;
    };
    let between = match plain_type(argument) {
        _ if name == "quantile_disc" => None,
        number if number.is_numeric() || number.is_null() => Some(Float64),
        Date32 | Date64 => Some(Timestamp(TimeUnit::Microsecond, None)),
        Time32(_) => Some(Time64(TimeUnit::Microsecond)),
        time @ (Timestamp(..) | Time64(_) | Duration(_)) => Some(time.clone()),
        // The median of values that have nothing between them is one of them.
        _ if name == "median" => None,
        _ => return None,
    };
    let item = between.clone().unwrap_or_else(|| plain_type(argument).clone());
    let quantiles =
        Quantiles { fractions: Fractions::new(item, arguments.get(1)), interpolates: between.is_some() };
    let (layout, result) =
        (between.unwrap_or_else(|| stored_type(argument)), quantiles.fractions.result.clone());
    Some(gathered::function(name, vec![layout], result, quantiles))
}

#[derive(Clone)]
struct Quantiles {
    fractions: Fractions,
    interpolates: bool,
}

impl OfLists for Quantiles {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.fractions.configure(&constants[0])
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let groups = lists.ranges().filter(|rows| !rows.is_empty());
        let items = if self.interpolates {
            let column = &lists.columns[0];
            let (mut ranked, mut pairs, mut shares) =
                (values::<i64>(&to_ranks(column)).to_vec(), vec![], vec![]);
            for rows in groups {
                for position in self.positions(rows.len()) {
                    let (_, low, above) = ranked[rows.clone()].select_nth_unstable(position as usize);
                    pairs.extend([*low, above.iter().copied().min().unwrap_or(*low)]);
                    shares.push(position.fract());
                }
            }
            interpolate(&from_ranks(from_values(column.data_type(), pairs, None)?), &shares)?
        } else {
            let sorted = &lists.sorted_rows(&sort_keys(&lists.columns, &[ASCENDING])?);
            lists.pick(
                groups.flat_map(|rows| self.ranks(rows.len()).map(move |it| Some(sorted[rows.start + it]))),
            )?
        };
        self.fractions.arrange(&items, lists.ranges().map(|rows| !rows.is_empty()))
    }
}

impl Quantiles {
    /// Where each continuous quantile lies among `count` sorted values.
    fn positions(&self, count: usize) -> impl Iterator<Item = f64> {
        self.fractions.upwards().map(move |fraction| (count - 1) as f64 * fraction)
    }

    /// Which of `count` sorted values each discrete quantile is.
    fn ranks(&self, count: usize) -> impl Iterator<Item = usize> {
        // In whole numbers, or 0.07 of 100 values would be more than 7.
        const ONE: u128 = 1_000_000_000_000_000;
        self.fractions.signed.iter().map(move |fraction| {
            let rank = (count as u128 * (fraction.abs() * ONE as f64).round() as u128).div_ceil(ONE).max(1);
            if fraction.is_sign_negative() { count - rank as usize } else { rank as usize - 1 }
        })
    }
}

/// The value that lies each share of the way between each two of `pairs`.
fn interpolate(pairs: &ArrayRef, shares: &[f64]) -> Result<ArrayRef> {
    if pairs.data_type().is_floating() {
        let between = |(&[low, high], &share): (&[f64; 2], &f64)| match high - low {
            _ if share == 0.0 || low == high => low,
            gap if gap.is_finite() => low + gap * share,
            _ => low * (1.0 - share) + high * share,
        };
        let items = values(pairs).as_chunks().0.iter().zip(shares).map(between);
        return from_values(pairs.data_type(), items.collect(), None);
    }
    let between = |(&[low, high], &share): (&[i64; 2], &f64)| {
        low.saturating_add_unsigned((high.abs_diff(low) as f64 * share).round() as u64)
    };
    from_values(
        pairs.data_type(),
        values(pairs).as_chunks().0.iter().zip(shares).map(between).collect(),
        None,
    )
}
