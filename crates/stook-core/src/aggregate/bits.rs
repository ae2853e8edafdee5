//! `bit_and`, `bit_or` and `bit_xor` of integers, and `bool_and`, `bool_or` and `count_if`.

use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::{Pod, Zeroable};

use super::cells::{self, Cell};
use super::{Function, plain_type};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    use DataType::*;
    let [argument] = arguments else { return None };
    Some(match (name, plain_type(argument)) {
        ("bit_and" | "bit_or" | "bit_xor", UInt64) => cells::function::<Bits<u64>>(name, 1, UInt64),
        ("bit_and" | "bit_or" | "bit_xor", Null) => cells::function::<Bits<i64>>(name, 1, Int64),
        ("bit_and" | "bit_or" | "bit_xor", integer) if integer.is_integer() => {
            cells::function::<Bits<i64>>(name, 1, integer.clone())
        }
        ("bool_and" | "bool_or", Boolean | Null) => cells::function::<Truths>(name, 1, Boolean),
        ("count_if", it) if it.is_integer() || matches!(it, Boolean | Null) => {
            cells::function::<Truths>(name, 1, Int64)
        }
        _ => return None,
    })
}

trait Integer: ArrowNativeType + Pod {
    const DATA_TYPE: DataType;
}

impl Integer for i64 {
    const DATA_TYPE: DataType = DataType::Int64;
}

impl Integer for u64 {
    const DATA_TYPE: DataType = DataType::UInt64;
}

/// The bits that have been set, those that have been clear, and those set an odd number of times.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Bits<T>([T; 3]);

impl<T: Integer> Cell for Bits<T> {
    type Value = T;
    const VALUE_TYPE: DataType = T::DATA_TYPE;

    fn add(&mut self, value: T, _: T) {
        let bits: u64 = bytemuck::cast(value);
        self.merge(&bytemuck::cast([bits, !bits, bits]));
    }

    fn merge(&mut self, other: &Self) {
        let ([set, clear, odd], other): ([u64; 3], [u64; 3]) =
            (bytemuck::cast(*self), bytemuck::cast(*other));
        *self = bytemuck::cast([set | other[0], clear | other[1], odd ^ other[2]]);
    }

    fn result(&self, function: &str) -> Option<T> {
        let [set, clear, odd]: [u64; 3] = bytemuck::cast(*self);
        (set | clear != 0).then_some(bytemuck::cast(match function {
            "bit_and" => !clear,
            "bit_or" => set,
            _ => odd,
        }))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Truths {
    rows: i64,
    trues: i64,
}

impl Cell for Truths {
    type Value = i64;
    const VALUE_TYPE: DataType = DataType::Int64;

    fn add(&mut self, value: i64, _: i64) {
        self.merge(&Self { rows: 1, trues: (value != 0).into() });
    }

    fn merge(&mut self, other: &Self) {
        *self = Self { rows: self.rows + other.rows, trues: self.trues + other.trues };
    }

    fn result(&self, function: &str) -> Option<i64> {
        match function {
            "count_if" => Some(self.trues),
            "bool_and" => (self.rows > 0).then_some((self.trues == self.rows).into()),
            _ => (self.rows > 0).then_some((self.trues > 0).into()),
        }
    }
}
