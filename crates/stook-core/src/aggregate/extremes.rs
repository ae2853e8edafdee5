//! `min` and `max` of anything that is ordered as an integer is.
//!
//! The two are kept together. It saves a pass when both are asked for, and a group with no value
//! needs no flag: it is one whose minimum is above its maximum.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use bytemuck::Pod;

use super::{Accumulator, Function, creates, for_each_value, integer_layout};
use crate::Result;
use crate::column::{conform, from_values, narrowest, nulls_where, values};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("min" | "max", [argument]) = (name, arguments) else { return None };
    let layout = match narrowest(argument) {
        DataType::Null | DataType::Interval(_) => return None,
        float if float.is_floating() => DataType::Float64,
        time if time.is_temporal() => time,
        other => integer_layout(&other)?,
    };
    let result = match argument {
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        other => other.clone(),
    };
    let types = Types { layout: layout.clone(), result: result.clone() };
    let accumulator = match layout.primitive_width()? {
        4 => creates(move || Extremes::<i32>::new(&types)),
        8 => creates(move || Extremes::<i64>::new(&types)),
        _ => creates(move || Extremes::<i128>::new(&types)),
    };
    let state = vec![layout.clone(); 2];
    Some(Function {
        name: name.into(),
        arguments: vec![layout],
        state,
        result,
        family: Some("extremes"),
        grows: false,
        accumulator,
    })
}

/// After this many rows for each group, few values are a new extreme, and it is quicker to test
/// for one than to write every time.
const SETTLED_ROWS_PER_GROUP: usize = 128;

#[derive(Clone)]
struct Types {
    layout: DataType,
    result: DataType,
}

struct Extremes<T> {
    types: Types,
    /// Each group's minimum and maximum. Those of floats are kept as their [`rank`].
    bounds: Vec<[T; 2]>,
    rows: usize,
}

impl<T: ArrowNativeTypeOp + Pod + Ord> Extremes<T> {
    fn new(types: &Types) -> Self {
        Self { types: types.clone(), bounds: Vec::new(), rows: 0 }
    }

    fn side(&self, side: usize) -> Vec<T> {
        self.bounds.iter().map(|bounds| bounds[side]).collect()
    }
}

#[inline(always)]
fn widen<T: Copy + Ord>([low, high]: &mut [T; 2], value: T) {
    (*low, *high) = (value.min(*low), value.max(*high));
}

/// Maps a float's bits to an integer of the same order, and back.
fn rank(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl<T: ArrowNativeTypeOp + Pod + Ord> Accumulator for Extremes<T> {
    fn resize(&mut self, groups: usize) {
        self.bounds.resize(groups, [T::MAX_TOTAL_ORDER, T::MIN_TOTAL_ORDER]);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let mut column = Arc::clone(&arguments[0]);
        if let Some(floats) = column.as_primitive_opt::<Float64Type>() {
            // A NaN of either sign is greater than every number.
            let positive_nan = |value: f64| if value.is_nan() { f64::NAN } else { value };
            column =
                Arc::new(floats.unary::<_, Int64Type>(|value| rank(positive_nan(value).to_bits() as i64)));
        }
        let is_settled = self.rows >= SETTLED_ROWS_PER_GROUP * self.bounds.len();
        self.rows += groups.len();
        let bounds = &mut self.bounds[..];
        if !is_settled {
            for_each_value(&column, groups, |group, value| widen(&mut bounds[group], value));
            return Ok(());
        }
        for_each_value(&column, groups, |group, value: T| {
            let bounds = &mut bounds[group];
            if value < bounds[0] || value > bounds[1] {
                std::hint::cold_path();
                widen(bounds, value);
            }
        });
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (lows, highs) = (values::<T>(&state[0]), values::<T>(&state[1]));
        for ((&group, &other_low), &other_high) in groups.iter().zip(lows).zip(highs) {
            let [low, high] = &mut self.bounds[group as usize];
            (*low, *high) = (other_low.min(*low), other_high.max(*high));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        (0..2).map(|side| from_values(&self.types.layout, self.side(side), None)).collect()
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let nulls = nulls_where(&self.bounds, |[low, high]| low <= high);
        let mut column = from_values(&self.types.layout, self.side(usize::from(function == "max")), nulls)?;
        if let Some(ranks) = column.as_primitive_opt::<Float64Type>() {
            let float = |bits: f64| f64::from_bits(rank(bits.to_bits() as i64) as u64);
            column = Arc::new(ranks.unary::<_, Float64Type>(float));
        }
        conform(&column, &self.types.result)
    }

    fn clear(&mut self) {
        self.bounds.clear();
        self.rows = 0;
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.bounds[..])
    }
}
