//! Drops the rows that cannot be chosen, before a choice by one number or time keeps any.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::extremes::{ranked_layout, to_ranks};
use super::{Accumulator, Function};
use crate::column::{conform, from_values, nulls_in_any, take_all, values};
use crate::{Result, Spool};

/// `choice` with a screen, if its last argument has ranks or is not ordered at all. It must choose the first row
/// in which that is greatest or least, among those with no NULL. What it makes of other rows is its own affair.
pub(super) fn screened(choice: Function, descending: Option<bool>) -> Function {
    let ranked = descending.and(choice.arguments.last()).and_then(ranked_layout);
    if descending.is_some() && ranked.is_none() {
        return choice;
    }
    let (inner, layouts) = (choice.accumulator, choice.arguments.clone());
    let accumulator = std::sync::Arc::new(move || {
        let (layouts, ranked, flip) =
            (layouts.clone(), ranked.clone(), if descending == Some(false) { !0 } else { 0 });
        Ok(Box::new(Screened { inner: inner()?, layouts, ranked, flip, best: Vec::new() }) as _)
    });
    Function { accumulator, reads_dictionaries: true, ..choice }
}

struct Screened {
    inner: Box<dyn Accumulator>,
    layouts: Vec<DataType>,
    /// The layout of the last argument. Without one, all rows tie.
    ranked: Option<DataType>,
    flip: i64,
    /// The highest rank that each group has been given, though it may have merged a higher one.
    best: Vec<i64>,
}

impl Accumulator for Screened {
    fn resize(&mut self, groups: usize) {
        self.inner.resize(groups);
        self.best.resize(groups, i64::MIN);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        // As in the choice itself, -0.0 is 0.0.
        let keys = match &self.ranked {
            Some(ranked) => to_ranks(&crate::comparable(&conform(&arguments[arguments.len() - 1], ranked)?)?),
            None => from_values(&DataType::Int64, vec![0_i64; groups.len()], None)?,
        };
        let nulls = nulls_in_any(arguments);
        let mut rows = Vec::new();
        for (row, (&group, &key)) in groups.iter().zip(values::<i64>(&keys)).enumerate() {
            let (best, rank) = (&mut self.best[group as usize], key ^ self.flip);
            let has_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            if rank > *best || *best == i64::MIN || has_null {
                *best = if has_null { *best } else { rank };
                rows.push(row as u32);
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        let kept = take_all(arguments, &rows)?;
        let kept = kept.iter().zip(&self.layouts).map(|(column, layout)| conform(column, layout));
        self.inner.update(
            &kept.collect::<Result<Vec<_>>>()?,
            &rows.iter().map(|&row| groups[row as usize]).collect::<Vec<_>>(),
        )
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.inner.merge(state, groups)
    }

    fn merge_pieces(&mut self, state: &Spool) -> Result<()> {
        self.inner.merge_pieces(state)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        self.inner.state()
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        self.inner.result(function)
    }

    fn clear(&mut self) {
        self.inner.clear();
        self.best.clear();
    }

    fn used_bytes(&self) -> usize {
        self.inner.used_bytes() + size_of_val(&self.best[..])
    }
}
