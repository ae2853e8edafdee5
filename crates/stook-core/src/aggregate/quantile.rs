//! `median`, `quantile_cont` and `quantile_disc`, exactly.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};

use super::extremes::{copy_ranks, from_ranks, ranked_layout};
use super::fractions::Fractions;
use super::gathered::{self, OfLists};
use super::in_order::visit_in_order;
use super::lists::{self, ASCENDING, Lists, sort_keys};
use super::select::select;
use super::{Function, plain_type, stored_type};
use crate::column::{from_values, take_all, values};
use crate::{Result, Spool};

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
    let ranked = between.clone().or_else(|| ranked_layout(argument));
    let fractions = Fractions::new(item, arguments.get(1));
    let (layout, result) =
        (ranked.clone().unwrap_or_else(|| stored_type(argument)), fractions.result.clone());
    Some(gathered::function(
        name,
        vec![layout],
        result,
        Quantiles { fractions, interpolates: between.is_some(), ranked },
    ))
}

#[derive(Clone)]
struct Quantiles {
    fractions: Fractions,
    interpolates: bool,
    /// The layout of the values, if they are ordered as 64-bit integers are, and so need no sort.
    ranked: Option<DataType>,
}

impl OfLists for Quantiles {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.fractions.configure(&constants[0])
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let groups = lists.ranges().filter(|rows| !rows.is_empty());
        let items = if let Some(layout) = &self.ranked {
            let (mut ranks, mut pairs, mut shares) = (vec![], vec![], vec![]);
            for rows in groups {
                copy_ranks(&lists.columns[0], rows.clone(), &mut ranks);
                for (position, share) in self.places(rows.len()) {
                    let (_, &mut low, above) = ranks.select_nth_unstable(position);
                    pairs.extend([
                        low,
                        if share > 0.0 { above.iter().copied().min().unwrap_or(low) } else { low },
                    ]);
                    shares.push(share);
                }
            }
            interpolate(&from_ranks(from_values(layout, pairs, None)?), &shares)?
        } else {
            let sorted = &lists.sorted_rows(&sort_keys(&lists.columns, &[ASCENDING])?);
            lists
                .pick(groups.flat_map(|rows| {
                    self.places(rows.len()).map(move |it| Some(sorted[rows.start + it.0]))
                }))?
        };
        self.fractions.arrange(&items, lists.ranges().map(|rows| !rows.is_empty()))
    }

    fn result_of_large(&self, state: &Spool) -> Result<Option<ArrayRef>> {
        let Some(last) = state.items().checked_sub(1) else { return Ok(None) };
        let (positions, shares): (Vec<_>, Vec<_>) = self.places(state.items()).unzip();
        let items = if let Some(layout) = &self.ranked {
            let pairs: Vec<_> = positions.iter().flat_map(|&it| [it, last.min(it + 1)]).collect();
            let mut ascending = pairs.clone();
            ascending.sort_unstable();
            let found = select(state, &ascending)?;
            let pairs = pairs.iter().map(|position| found[ascending.partition_point(|it| it < position)]);
            interpolate(&from_ranks(from_values(layout, pairs.collect(), None)?), &shares)?
        } else {
            let (mut passed, mut found) = (0, vec![Vec::new(); positions.len()]);
            visit_in_order(state, &[ASCENDING], &mut |rows| {
                let here = passed..passed + rows[0].len();
                for (position, found) in positions.iter().zip(&mut found).filter(|it| here.contains(it.0)) {
                    *found = take_all(&rows, &[(position - passed) as u32])?;
                }
                passed = here.end;
                Ok(())
            })?;
            lists::join(&found)?.remove(0)
        };
        self.fractions.arrange(&items, std::iter::once(true)).map(Some)
    }
}

impl Quantiles {
    /// For each quantile of `count` sorted values: a position, and a share of the way to the next.
    fn places(&self, count: usize) -> impl Iterator<Item = (usize, f64)> {
        // In whole numbers, or 0.07 of 100 values would be more than 7.
        const ONE: u128 = 1_000_000_000_000_000;
        self.fractions.signed.iter().zip(self.fractions.upwards()).map(move |(fraction, upwards)| {
            if self.interpolates {
                let position = (count - 1) as f64 * upwards;
                return (position as usize, position - position as usize as f64);
            }
            let rank = (count as u128 * (fraction.abs() * ONE as f64).round() as u128).div_ceil(ONE).max(1);
            (if fraction.is_sign_negative() { count - rank as usize } else { rank as usize - 1 }, 0.0)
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
