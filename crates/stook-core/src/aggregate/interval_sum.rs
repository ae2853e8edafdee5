//! `sum` and `avg` of intervals, whose months, days and nanoseconds are totalled apart.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};

use super::totals::Totals;
use super::{Accumulator, Function, creates, plain_type};
use crate::keys::{DAY_NANOSECONDS, MONTH_DAYS};
use crate::{Error, Result};

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("sum" | "avg", [argument]) = (name, arguments) else { return None };
    let state = [(); 3].map(|()| Totals::<i128>::state_types()).concat();
    matches!(plain_type(argument), DataType::Interval(_))
        .then(|| Function::new(name, state, vec![INTERVAL], INTERVAL, creates(IntervalSum::default)))
}

#[derive(Default)]
struct IntervalSum([Totals<i128>; 3]);

impl IntervalSum {
    /// What a division leaves of each part goes to the next smaller one.
    fn divided(&self, group: usize, divisor: i128) -> Option<IntervalMonthDayNano> {
        let [months, days, nanoseconds] = self.0.each_ref().map(|totals| totals.cells()[group].sum);
        let days = days + months % divisor * i128::from(MONTH_DAYS);
        let nanoseconds = nanoseconds + days % divisor * i128::from(DAY_NANOSECONDS);
        Some(IntervalMonthDayNano::new(
            (months / divisor).try_into().ok()?,
            (days / divisor).try_into().ok()?,
            (nanoseconds / divisor).try_into().ok()?,
        ))
    }
}

impl Accumulator for IntervalSum {
    fn resize(&mut self, groups: usize) {
        self.0.iter_mut().for_each(|totals| totals.resize(groups));
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        for (interval, &group) in arguments[0].as_primitive::<IntervalMonthDayNanoType>().iter().zip(groups) {
            let Some(IntervalMonthDayNano { months, days, nanoseconds }) = interval else { continue };
            for (totals, part) in self.0.iter_mut().zip([months.into(), days.into(), nanoseconds.into()]) {
                totals.adder()(group as usize, part, 1);
            }
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let parts = state.chunks(state.len() / self.0.len());
        self.0.iter_mut().zip(parts).for_each(|(totals, state)| totals.merge(state, groups));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.0.iter().map(Totals::state).collect::<Result<Vec<_>>>()?.concat())
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let results = self.0[0].cells().iter().enumerate().map(|(group, cell)| {
            self.divided(group, if function == "avg" { cell.count.max(1).into() } else { 1 })
        });
        let results: Vec<_> = (results.collect::<Option<_>>())
            .ok_or_else(|| Error::Invalid("sum overflow: the total does not fit in an INTERVAL".into()))?;
        Ok(Arc::new(IntervalMonthDayNanoArray::new(results.into(), self.0[0].nulls())))
    }

    fn clear(&mut self) {
        self.0.iter_mut().for_each(Totals::clear);
    }

    fn used_bytes(&self) -> usize {
        self.0.iter().map(Totals::used_bytes).sum()
    }
}
