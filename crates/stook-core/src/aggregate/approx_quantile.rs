//! `approx_quantile`, on the KLL sketch of Apache DataSketches, whose error in rank is proven.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datasketches::common::SearchCriteria;
use datasketches::kll::KllSketch;

use super::extremes::{from_ranks, to_ranks};
use super::fractions::Fractions;
use super::sketched::{self, OfSketches, Sketches};
use super::{Function, for_each_value, plain_type};
use crate::column::{from_values, narrowest};
use crate::{Error, Result, conform};

/// With 99% confidence, a rank is then off by less than 0.6% of the values.
const SIZE: u16 = 500;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    use DataType::*;
    let ("approx_quantile", [argument, fraction]) = (name, arguments) else { return None };
    let layout = match narrowest(argument) {
        Decimal32(_, scale) | Decimal64(_, scale) => Decimal64(18, scale),
        number if number.is_floating() || number.is_decimal() || number == UInt64 => Float64,
        integer if integer.is_integer() || matches!(integer, Null | Date32 | Time32(_)) => Int64,
        time @ (Date64 | Timestamp(..) | Time64(_) | Duration(_)) => time,
        _ => return None,
    };
    let fractions = Fractions::new(plain_type(argument).clone(), Some(fraction));
    let result = fractions.result.clone();
    Some(sketched::function(name, layout.clone(), result, ApproxQuantile { layout, fractions }))
}

#[derive(Clone)]
struct ApproxQuantile {
    layout: DataType,
    fractions: Fractions,
}

impl OfSketches for ApproxQuantile {
    type Sketch = KllSketch<i64>;

    fn configure(&mut self, constants: &[ArrayRef]) -> Result<()> {
        self.fractions.configure(&constants[0])
    }

    fn empty() -> Self::Sketch {
        KllSketch::new(SIZE).expect("a valid size")
    }

    fn size(sketch: &Self::Sketch) -> usize {
        // Its own estimate walks every level, and its arrays are about half full.
        2 * size_of::<i64>() * sketch.num_retained()
    }

    fn to_bytes(sketch: &Self::Sketch) -> Vec<u8> {
        sketch.serialize()
    }

    fn add_bytes(sketch: &mut Self::Sketch, bytes: &[u8]) -> Result<()> {
        KllSketch::deserialize(bytes)
            .map(|other| sketch.merge(&other))
            .map_err(|error| Error::External(error.into()))
    }

    fn update(column: &ArrayRef, groups: &[u32], sketches: &mut Sketches<Self>) -> Result<()> {
        for_each_value(&to_ranks(column), groups, |group, value| sketches.of(group).update(value));
        Ok(())
    }

    fn result(&self, sketches: &[Option<Self::Sketch>]) -> Result<ArrayRef> {
        let ranks: Vec<_> = self.fractions.upwards().collect();
        let of = |sketch: &Self::Sketch| sketch.quantiles(&ranks, SearchCriteria::Inclusive).ok().flatten();
        let items = sketches.iter().flatten().flat_map(|it| of(it).expect("values and valid ranks"));
        let items = from_ranks(from_values(&self.layout, items.collect::<Vec<i64>>(), None)?);
        // Arrow turns only integers of their own width into dates and times.
        let is_narrow = self.fractions.item().is_temporal() && self.layout == DataType::Int64;
        let items = if is_narrow { conform(&items, &DataType::Int32)? } else { items };
        self.fractions.arrange(&items, sketches.iter().map(Option::is_some))
    }
}
