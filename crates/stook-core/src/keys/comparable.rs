//! Gives equal values equal bits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, make_array};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit,
};

use crate::{Error, Result};

pub(crate) const DAY_NANOSECONDS: i64 = 86_400_000_000_000;
pub(crate) const MONTH_DAYS: i64 = 30;

/// The column with bits that compare as SQL says its values do, at any depth of nesting: `-0.0` is
/// `0.0`, every NaN is one positive NaN, and 24 hours of an interval are a day and 30 days a month.
pub fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float16 => unify::<Float16Type>(column, <Float16Type as ArrowPrimitiveType>::Native::NAN),
        DataType::Float32 => unify::<Float32Type>(column, f32::NAN),
        DataType::Float64 => unify::<Float64Type>(column, f64::NAN),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, _>(carry)?)
        }
        nested if has_synonyms(nested) => {
            let data = column.to_data();
            let children = data.child_data().iter();
            let children = children.map(|child| Ok(comparable(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(column),
    })
}

fn unify<T: ArrowPrimitiveType>(column: &ArrayRef, nan: T::Native) -> ArrayRef {
    // Adding zero changes nothing but the sign of a negative zero.
    let unified = |value: T::Native| match value.partial_cmp(&value) {
        Some(_) => value.add_wrapping(T::Native::ZERO),
        None => nan,
    };
    Arc::new(column.as_primitive::<T>().unary::<_, T>(unified))
}

fn carry(interval: IntervalMonthDayNano) -> Result<IntervalMonthDayNano> {
    let days = i64::from(interval.days) + interval.nanoseconds.div_euclid(DAY_NANOSECONDS);
    let months = i32::try_from(i64::from(interval.months) + days.div_euclid(MONTH_DAYS))
        .map_err(|_| Error::Invalid("overflow: an interval is longer than 2^31 months".into()))?;
    let nanoseconds = interval.nanoseconds.rem_euclid(DAY_NANOSECONDS);
    Ok(IntervalMonthDayNano::new(months, days.rem_euclid(MONTH_DAYS) as i32, nanoseconds))
}

/// Whether [`comparable`] may change a column of this type.
pub fn has_synonyms(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => has_synonyms(item.data_type()),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => has_synonyms(item.data_type()),
        Struct(fields) => fields.iter().any(|field| has_synonyms(field.data_type())),
        Union(fields, _) => fields.iter().any(|(_, field)| has_synonyms(field.data_type())),
        Dictionary(_, values) => has_synonyms(values),
        Interval(unit) => *unit == IntervalUnit::MonthDayNano,
        other => other.is_floating(),
    }
}
