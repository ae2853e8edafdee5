//! `min` and `max` of anything that is ordered as an integer is.
//!
//! The two are kept together. It saves a pass when both are asked for, and a group with no value
//! needs no flag: it is one whose minimum is above its maximum.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type, UInt32Type};
use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

use super::{
    Accumulator, BLOCK_ROWS, Function, creates, for_each_pair, for_each_value, integer_layout, plain_type,
};
use crate::Result;
use crate::column::{conform, from_values, narrowest, nulls_where, values};

pub(super) const FAMILY: &str = "extremes";

/// After this many rows for each group, few values are a new extreme, and it is quicker to test
/// for one than to write every time.
const SETTLED_ROWS_PER_GROUP: usize = 64;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("min" | "max", [argument]) = (name, arguments) else { return None };
    let layout = match narrowest(argument) {
        DataType::Null | DataType::Interval(_) => return None,
        float if float.is_floating() => DataType::Float64,
        time if time.is_temporal() => time,
        other => integer_layout(&other)?,
    };
    let result = plain_type(argument).clone();
    let types = (layout.clone(), result.clone());
    let accumulator = match layout.primitive_width()? {
        4 => creates(move || Extremes::<i32>::new(&types.0, &types.1)),
        8 => creates(move || Extremes::<i64>::new(&types.0, &types.1)),
        _ => creates(move || Extremes::<i128>::new(&types.0, &types.1)),
    };
    let (state, arguments) = (vec![layout.clone(); 2], vec![layout]);
    Some(Function {
        family: Some(FAMILY),
        reads_dictionaries: true,
        ..Function::new(name, state, arguments, result, accumulator)
    })
}

pub(super) struct Extremes<T> {
    layout: DataType,
    result: DataType,
    /// Each group's minimum and maximum. Those of floats are kept as their [`rank`].
    bounds: Vec<[T; 2]>,
    rows: usize,
}

impl<T: ArrowNativeTypeOp + Pod + Ord> Extremes<T> {
    pub fn new(layout: &DataType, result: &DataType) -> Self {
        Self { layout: layout.clone(), result: result.clone(), bounds: Vec::new(), rows: 0 }
    }

    /// The bounds, if they have had so many rows that few more will change them.
    pub fn settled_bounds(&mut self) -> Option<&mut [[T; 2]]> {
        (self.rows >= SETTLED_ROWS_PER_GROUP * self.bounds.len()).then_some(&mut self.bounds)
    }

    fn side(&self, side: usize) -> Vec<T> {
        self.bounds.iter().map(|bounds| bounds[side]).collect()
    }
}

#[inline(always)]
fn widen<T: Copy + Ord>([low, high]: &mut [T; 2], value: T) {
    (*low, *high) = (value.min(*low), value.max(*high));
}

#[inline(always)]
pub(super) fn widen_if_needed<T: Copy + Ord>(bounds: &mut [T; 2], value: T) {
    if value < bounds[0] {
        std::hint::cold_path();
        bounds[0] = value;
    }
    if value > bounds[1] {
        std::hint::cold_path();
        bounds[1] = value;
    }
}

/// Ranks the values a block at a time, which stays in the L1 cache.
fn widen_by_floats(bounds: &mut [[i64; 2]], floats: &[f64], groups: &[u32]) {
    let (mut ranks, simd) = ([0; BLOCK_ROWS], Level::new());
    for (floats, groups) in floats.chunks(BLOCK_ROWS).zip(groups.chunks(BLOCK_ROWS)) {
        dispatch!(simd, _ => ranks.iter_mut().zip(floats).for_each(|(ranked, &value)| *ranked = rank_of(value)));
        for_each_pair(groups, &ranks[..floats.len()], |group, ranked| {
            widen_if_needed(&mut bounds[group], ranked)
        });
    }
}

#[inline(always)]
fn rank_of(value: f64) -> i64 {
    rank(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

/// Maps a float's bits to an integer of the same order, and back.
fn rank(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The column as integers of the same order, if it is of doubles. A NaN of either sign is greatest.
pub(crate) fn to_ranks(column: &ArrayRef) -> ArrayRef {
    if let Some(dictionary) = column.as_dictionary_opt::<UInt32Type>() {
        return Arc::new(dictionary.with_values(to_ranks(dictionary.values())));
    }
    let Some(floats) = column.as_primitive_opt::<Float64Type>() else { return Arc::clone(column) };
    let mut ranks = Vec::new();
    copy_ranks(column, 0..floats.len(), &mut ranks);
    Arc::new(Int64Array::new(ranks.into(), floats.nulls().cloned()))
}

/// Replaces `ranks` by those of some rows of a column in a [`ranked_layout`].
pub(super) fn copy_ranks(column: &ArrayRef, rows: Range<usize>, ranks: &mut Vec<i64>) {
    if !column.data_type().is_floating() {
        return values::<i64>(column)[rows].clone_into(ranks);
    }
    ranks.resize(rows.len(), 0);
    let pairs = ranks.iter_mut().zip(&values::<f64>(column)[rows]);
    dispatch!(Level::new(), _ => pairs.for_each(|(ranked, &value)| *ranked = rank_of(value)));
}

/// A layout of 64 bits that holds a type's values, and whose [`to_ranks`] are in their order.
pub(super) fn ranked_layout(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match narrowest(data_type) {
        float if float.is_floating() => Some(Float64),
        integer if integer.is_integer() && integer != UInt64 => Some(Int64),
        Decimal32(_, scale) | Decimal64(_, scale) => Some(Decimal64(18, scale)),
        time @ (Timestamp(..) | Time64(_) | Duration(_)) => Some(time),
        _ => None,
    }
}

/// The inverse of [`to_ranks`], for ranks that are labelled with the type that they came from.
pub(super) fn from_ranks(column: ArrayRef) -> ArrayRef {
    let Some(ranks) = column.as_primitive_opt::<Float64Type>() else { return column };
    Arc::new(ranks.unary::<_, Float64Type>(|bits| f64::from_bits(rank(bits.to_bits() as i64) as u64)))
}

impl<T: ArrowNativeTypeOp + Pod + Ord> Accumulator for Extremes<T> {
    fn resize(&mut self, groups: usize) {
        self.bounds.resize(groups, [T::MAX_TOTAL_ORDER, T::MIN_TOTAL_ORDER]);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let column = &arguments[0];
        match self.settled_bounds() {
            Some(bounds) if column.data_type().is_floating() && column.null_count() == 0 => {
                widen_by_floats(bytemuck::cast_slice_mut(bounds), values(column), groups);
            }
            Some(bounds) => for_each_value(&to_ranks(column), groups, |group, value| {
                widen_if_needed(&mut bounds[group], value)
            }),
            None => {
                let bounds = &mut self.bounds[..];
                for_each_value(&to_ranks(column), groups, |group, value| widen(&mut bounds[group], value));
            }
        }
        self.rows += groups.len();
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
        (0..2).map(|side| from_values(&self.layout, self.side(side), None)).collect()
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let nulls = nulls_where(&self.bounds, |[low, high]| low <= high);
        let ranks = from_values(&self.layout, self.side(usize::from(function == "max")), nulls)?;
        conform(&from_ranks(ranks), &self.result)
    }

    fn clear(&mut self) {
        self.bounds.clear();
        self.rows = 0;
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.bounds[..])
    }
}
