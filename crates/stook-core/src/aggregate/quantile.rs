//! `median`, `quantile_cont` and `quantile_disc`, exactly.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use super::gathered::{self, OfLists};
use super::lists::{ASCENDING, Lists, list_column, sort_keys};
use super::{Function, plain_type, stored_type};
use crate::column::{from_values, values};
use crate::{Error, Result, conform, unify_floats};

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
        time @ (Timestamp(..) | Time64(_) | Duration(_)) => Some(time.clone()),
        // The median of values that have nothing between them is one of them.
        _ if name == "median" => None,
        _ => return None,
    };
    let item = between.clone().unwrap_or_else(|| plain_type(argument).clone());
    let is_list = arguments.get(1).is_some_and(DataType::is_nested);
    let result = if is_list { DataType::new_list(item, true) } else { item };
    let quantiles =
        Quantiles { fractions: vec![0.5], interpolates: between.is_some(), is_list, result: result.clone() };
    Some(gathered::function(name, vec![between.unwrap_or_else(|| stored_type(argument))], result, quantiles))
}

#[derive(Clone)]
struct Quantiles {
    /// A negative one counts from the greatest value.
    fractions: Vec<f64>,
    interpolates: bool,
    is_list: bool,
    result: DataType,
}

impl OfLists for Quantiles {
    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        let fractions = constants[0].as_list_opt::<i32>().map_or(constants[0].clone(), |list| list.value(0));
        let fractions = conform(&fractions, &DataType::Float64)?;
        self.fractions = fractions.as_primitive::<Float64Type>().values().to_vec();
        if fractions.is_empty()
            || fractions.null_count() > 0
            || !self.fractions.iter().all(|it| it.abs() <= 1.0)
        {
            return Err(Error::Invalid("a quantile must be a number from 0 to 1, or a list of them".into()));
        }
        Ok(())
    }

    fn result(&self, lists: &Lists) -> Result<ArrayRef> {
        let column = unify_floats(&lists.columns[0])?;
        let items = match column.data_type() {
            _ if !self.interpolates => self.discrete(lists)?,
            DataType::Float64 => {
                let between = |low: f64, high: f64, share| match high - low {
                    _ if share == 0.0 || low == high => low,
                    gap if gap.is_finite() => low + gap * share,
                    _ => low * (1.0 - share) + high * share,
                };
                from_values(
                    column.data_type(),
                    self.continuous(lists, values(&column), f64::total_cmp, between),
                    None,
                )?
            }
            time => {
                let between = |low: i64, high: i64, share: f64| {
                    low.saturating_add_unsigned((high.abs_diff(low) as f64 * share).round() as u64)
                };
                from_values(time, self.continuous(lists, values(&column), i64::cmp, between), None)?
            }
        };
        // So far only the groups that have values have items.
        if self.is_list {
            let lengths: Vec<_> =
                lists.ranges().map(|rows| rows.len().min(1) * self.fractions.len()).collect();
            return list_column(&items, &lengths, &self.result);
        }
        let mut next = 0..;
        let places: UInt32Array =
            lists.ranges().map(|rows| if rows.is_empty() { None } else { next.next() }).collect();
        conform(&arrow::compute::take(&items, &places, None)?, &self.result)
    }
}

impl Quantiles {
    fn continuous<T: Copy>(
        &self,
        lists: &Lists,
        values: &[T],
        compare: impl Fn(&T, &T) -> std::cmp::Ordering + Copy,
        between: impl Fn(T, T, f64) -> T,
    ) -> Vec<T> {
        let (mut values, mut items) = (values.to_vec(), Vec::new());
        for rows in lists.ranges().filter(|rows| !rows.is_empty()) {
            for fraction in &self.fractions {
                let position = (rows.len() - 1) as f64
                    * if fraction.is_sign_negative() { 1.0 + fraction } else { *fraction };
                let (_, low, above) = values[rows.clone()].select_nth_unstable_by(position as usize, compare);
                items.push(between(
                    *low,
                    above.iter().copied().min_by(compare).unwrap_or(*low),
                    position.fract(),
                ));
            }
        }
        items
    }

    fn discrete(&self, lists: &Lists) -> Result<ArrayRef> {
        // In whole numbers, or 0.07 of 100 values would be more than 7.
        const ONE: u128 = 1_000_000_000_000_000;
        let sorted = lists.sorted_rows(&sort_keys(&lists.columns, &[ASCENDING])?);
        let row = |rows: &[u32], fraction: &f64| {
            let rank = (rows.len() as u128 * (fraction.abs() * ONE as f64).round() as u128)
                .div_ceil(ONE)
                .max(1) as usize;
            Some(rows[if fraction.is_sign_negative() { rows.len() - rank } else { rank - 1 }])
        };
        let groups = lists.ranges().map(|rows| &sorted[rows]).filter(|rows| !rows.is_empty());
        lists.pick(groups.flat_map(|rows| self.fractions.iter().map(move |fraction| row(rows, fraction))))
    }
}
