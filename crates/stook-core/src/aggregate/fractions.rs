//! The fractions that a quantile function is asked for, and the shape of its result.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::{DataType, Float64Type};

use super::lists::list_column;
use crate::{Error, Result, conform};

#[derive(Clone)]
pub(super) struct Fractions {
    /// A negative one counts from the greatest value.
    pub signed: Vec<f64>,
    item: DataType,
    pub result: DataType,
}

impl Fractions {
    /// One half, until it is configured. `argument` is the type of the constant, if there is one.
    pub fn new(item: DataType, argument: Option<&DataType>) -> Self {
        let is_list = argument.is_some_and(DataType::is_nested);
        let result = if is_list { DataType::new_list(item.clone(), true) } else { item.clone() };
        Self { signed: vec![0.5], item, result }
    }

    pub fn item(&self) -> &DataType {
        &self.item
    }

    pub fn configure(&mut self, constant: &ArrayRef) -> Result<()> {
        let fractions = constant.as_list_opt::<i32>().map_or(constant.clone(), |list| list.value(0));
        let fractions = conform(&fractions, &DataType::Float64)?;
        self.signed = fractions.as_primitive::<Float64Type>().values().to_vec();
        if fractions.is_empty() || fractions.null_count() > 0 || !self.signed.iter().all(|it| it.abs() <= 1.0)
        {
            return Err(Error::Invalid("a quantile must be a number from 0 to 1, or a list of them".into()));
        }
        Ok(())
    }

    /// Each fraction as counted from the least value.
    pub fn upwards(&self) -> impl Iterator<Item = f64> {
        self.signed
            .iter()
            .map(|&fraction| if fraction.is_sign_negative() { 1.0 + fraction } else { fraction })
    }

    /// A result for each group, from an item for each fraction of each group that has values.
    pub fn arrange(&self, items: &ArrayRef, has_values: impl Iterator<Item = bool>) -> Result<ArrayRef> {
        if self.result != self.item {
            let lengths: Vec<_> = has_values.map(|has| usize::from(has) * self.signed.len()).collect();
            return list_column(items, &lengths, &self.result);
        }
        let mut next = 0..;
        let places: UInt32Array = has_values.map(|has| if has { next.next() } else { None }).collect();
        conform(&arrow::compute::take(items, &places, None)?, &self.result)
    }
}
