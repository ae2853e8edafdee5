//! Gives equal floats equal bits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, make_array};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};

use crate::Result;

/// Turns `-0.0` into `0.0` and every NaN into one positive NaN, at any depth of nesting.
pub fn unify_floats(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float16 => unify::<Float16Type>(column, <Float16Type as ArrowPrimitiveType>::Native::NAN),
        DataType::Float32 => unify::<Float32Type>(column, f32::NAN),
        DataType::Float64 => unify::<Float64Type>(column, f64::NAN),
        nested if holds_floats(nested) => {
            let data = column.to_data();
            let children = data.child_data().iter();
            let children = children.map(|child| Ok(unify_floats(&make_array(child.clone()))?.to_data()));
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

fn holds_floats(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => holds_floats(item.data_type()),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => holds_floats(item.data_type()),
        Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        Union(fields, _) => fields.iter().any(|(_, field)| holds_floats(field.data_type())),
        Dictionary(_, values) => holds_floats(values),
        other => other.is_floating(),
    }
}
