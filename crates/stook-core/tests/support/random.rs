//! Random columns, in every layout that the engine accepts.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType, Float64Type, UInt32Type};
use fastrand::Rng;

pub fn key_types() -> Vec<DataType> {
    use DataType::*;
    let list = DataType::new_list(Float64, true);
    [number_types(), vec![Boolean, Date32, UInt64, Utf8, Utf8, LargeUtf8, Utf8View, Binary, list]].concat()
}

pub fn number_types() -> Vec<DataType> {
    use DataType::*;
    vec![
        Int8,
        UInt16,
        Int32,
        UInt32,
        Int64,
        Float32,
        Float64,
        Float64,
        Decimal128(5, 2),
        Decimal128(15, 3),
        Decimal128(30, 1),
    ]
}

/// `count` values of a type, which need not differ.
pub fn entries(rng: &mut Rng, data_type: &DataType, count: usize) -> ArrayRef {
    let (style, usual_length) = (rng.u8(..3), rng.usize(..70));
    let wide: ArrayRef = match *data_type {
        DataType::List(_) => {
            let lists = (0..count).map(|_| {
                Some((0..rng.usize(..4)).map(|_| rng.bool().then(|| float(rng, 2))).collect::<Vec<_>>())
            });
            Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
        }
        ref it if it.is_floating() => {
            Arc::new(Float64Array::from_iter_values((0..count).map(|_| float(rng, style))))
        }
        ref it if it.is_string() || it.is_binary() => {
            Arc::new(StringArray::from_iter_values((0..count).map(|_| text(rng, style, usual_length))))
        }
        DataType::Decimal128(precision, scale) => {
            let most = 10_i128.pow(rng.u32(1..=precision.into())) - 1;
            let values = Decimal128Array::from_iter_values((0..count).map(|_| rng.i128(-most..=most)));
            Arc::new(values.with_precision_and_scale(precision, scale).unwrap())
        }
        DataType::Boolean => Arc::new((0..count).map(|_| Some(rng.bool())).collect::<BooleanArray>()),
        ref it => {
            let bits = rng.u32(1..(8 * it.primitive_width().unwrap() as u32).min(48));
            let least = if it.is_unsigned_integer() { 0 } else { -(1 << bits) };
            Arc::new(Int64Array::from_iter_values((0..count).map(|_| rng.i64(least..1 << bits))))
        }
    };
    cast(&wide, data_type).unwrap()
}

fn float(rng: &mut Rng, style: u8) -> f64 {
    match style {
        0 => (rng.f64() * 2000.0 - 1000.0).round() / 10.0,
        1 => (rng.f64() - 0.5) * 2_f64.powi(rng.i32(-1070..1000) / rng.i32(1..30)),
        _ => rng
            .choice([0.0, -0.0, 2.5, 1e17, -1e17, 3.0, f64::NAN, -f64::NAN, f64::INFINITY, 5e-324])
            .unwrap(),
    }
}

fn text(rng: &mut Rng, style: u8, usual_length: usize) -> String {
    let shared = match style {
        0 => 0,
        1 => usual_length + rng.usize(..12),
        _ if rng.u8(..50) == 0 => rng.usize(..3000),
        _ => usual_length,
    };
    "p".repeat(shared)
        + &(0..rng.usize(..5)).map(|_| rng.choice(['a', 'b', '\0', 'é', 'z']).unwrap()).collect::<String>()
}

/// Makes batches of one column from a fixed stock of values.
pub struct Source {
    entries: ArrayRef,
    /// The entries that the current batches use; changing it changes the number of groups.
    window: usize,
    null_share: f32,
    is_skewed: bool,
    is_dictionary: bool,
}

impl Source {
    pub fn new(rng: &mut Rng, data_type: &DataType) -> Self {
        let window = rng.choice([1, 3, 20, 300, 3000]).unwrap();
        Self {
            entries: entries(rng, data_type, window),
            window,
            null_share: rng.choice([0.0, 0.0, 0.02, 0.6]).unwrap(),
            is_skewed: rng.bool(),
            is_dictionary: rng.bool(),
        }
    }

    pub fn column(&mut self, rng: &mut Rng, rows: usize) -> ArrayRef {
        let all = self.entries.len();
        if rng.u8(..6) == 0 {
            // Another dictionary, in which the codes mean something else.
            let order = UInt32Array::from_iter_values((0..all as u32).rev());
            self.entries = take(&self.entries, &order, None).unwrap();
            self.window = rng.choice([all, all, all.min(2)]).unwrap();
            self.is_dictionary ^= rng.u8(..3) == 0;
        }
        let pick = |rng: &mut Rng| match self.is_skewed {
            true => (self.window as f64).powf(rng.f64()) as u32 - 1,
            false => rng.u32(..self.window as u32),
        };
        // Three rows more, so that the slice has an offset.
        let codes = UInt32Array::from_iter_values((0..rows + 3).map(|_| pick(rng)));
        let is_null: BooleanArray = (0..rows + 3).map(|_| Some(rng.f32() < self.null_share)).collect();
        let column = match self.is_dictionary {
            true => Arc::new(DictionaryArray::<UInt32Type>::new(codes, self.entries.clone())),
            false => take(&self.entries, &codes, None).unwrap(),
        };
        // The values stay under the NULLs.
        let column = if self.null_share > 0.0 { nullif(&column, &is_null).unwrap() } else { column };
        column.slice(3, rows)
    }
}
