//! `approx_count_distinct`, on the HyperLogLog of Apache DataSketches.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::lists::{ASCENDING, sort_keys};
use super::sketched::{self, OfSketches, SketchResult, Sketches};
use super::{Function, for_each_value, stored_type};
use crate::column::real_nulls;
use crate::{Result, comparable};

/// The standard error is 1.04 over the root of the registers: 1.6%.
const LOG_REGISTERS: u8 = 12;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("approx_count_distinct", [argument]) = (name, arguments) else { return None };
    Some(sketched::function(name, stored_type(argument), DataType::Int64, ApproxDistinct))
}

#[derive(Clone)]
struct ApproxDistinct;

impl OfSketches for ApproxDistinct {
    type Sketch = HllUnion;

    fn empty() -> HllUnion {
        HllUnion::new(LOG_REGISTERS).expect("a valid size")
    }

    fn size(sketch: &HllUnion) -> usize {
        sketch.estimated_size()
    }

    fn to_bytes(sketch: &HllUnion) -> Vec<u8> {
        sketch.serialize(HllType::Hll8)
    }

    fn add_bytes(sketch: &mut HllUnion, bytes: &[u8]) -> SketchResult<()> {
        HllSketch::deserialize(bytes).map(|other| sketch.update(&other))
    }

    fn update(column: &ArrayRef, groups: &[u32], sketches: &mut Sketches<Self>) -> Result<()> {
        if matches!(column.data_type().primitive_width(), Some(4 | 8))
            && !matches!(column.data_type(), DataType::Interval(_))
        {
            let mut add = |group, value: u64| sketches.change(group, |sketch| sketch.update_value(value));
            match comparable(column)? {
                narrow if narrow.data_type().primitive_width() == Some(4) => {
                    for_each_value(&narrow, groups, |group, value: u32| add(group, value.into()))
                }
                wide => for_each_value(&wide, groups, add),
            }
            return Ok(());
        }
        let (values, nulls) = (sort_keys(std::slice::from_ref(column), &[ASCENDING])?, real_nulls(column));
        for row in (0..groups.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
            sketches.change(groups[row] as usize, |sketch| sketch.update_value(values.row(row).data()));
        }
        Ok(())
    }

    fn result(&self, sketches: &[Option<HllUnion>]) -> Result<ArrayRef> {
        // The other estimate is a little closer, but depends on the order of the rows.
        let estimate = |sketch: &HllUnion| sketch.composite_estimate().round() as i64;
        Ok(Arc::new(Int64Array::from_iter_values(sketches.iter().map(|it| it.as_ref().map_or(0, estimate)))))
    }
}
