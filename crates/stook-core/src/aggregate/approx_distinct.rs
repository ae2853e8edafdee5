//! `approx_count_distinct`, by HyperLogLog with the estimator of Ertl (2017), which needs no table of biases.
//!
//! A library's sketch also keeps a running estimate, and takes ten times as long for each row.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use foldhash::quality::FixedState;

use super::lists::{ASCENDING, sort_keys};
use super::sketched::{self, OfSketches, Sketches};
use super::{Function, for_each_value, stored_type};
use crate::column::real_nulls;
use crate::spans::with_spans;
use crate::{Result, comparable};

/// The standard error is 1.04 over the root of this: 1.6%.
const REGISTERS: usize = 1 << 12;
const MOST_MARKS: usize = 256;
const RANK_BITS: u32 = 6;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("approx_count_distinct", [argument]) = (name, arguments) else { return None };
    Some(sketched::function(name, stored_type(argument), DataType::Int64, ApproxDistinct))
}

/// What is kept of a value: 26 bits of its hash, above one more than the trailing zeros of the others.
#[inline(always)]
fn mark(value: impl std::hash::Hash) -> u32 {
    let hash = FixedState::default().hash_one(value);
    (hash >> 38 << RANK_BITS) as u32 | ((hash | 1 << 38).trailing_zeros() + 1)
}

enum Sketch {
    /// The marks themselves, in order, which count few values all but exactly.
    Marks(Vec<u32>),
    /// The highest rank for each value of a mark's next bits.
    Registers(Box<[u8; REGISTERS]>),
}

impl Sketch {
    #[inline(always)]
    fn add(&mut self, mark: u32) {
        match self {
            Self::Registers(registers) => raise(registers, mark),
            Self::Marks(marks) => {
                let Err(place) = marks.binary_search(&mark) else { return };
                marks.insert(place, mark);
                if marks.len() > MOST_MARKS {
                    self.registers();
                }
            }
        }
    }

    #[cold]
    fn registers(&mut self) -> &mut [u8; REGISTERS] {
        match self {
            Self::Registers(registers) => registers,
            Self::Marks(marks) => {
                let mut registers = Box::new([0; REGISTERS]);
                marks.iter().for_each(|&mark| raise(&mut registers, mark));
                *self = Self::Registers(registers);
                self.registers()
            }
        }
    }

    fn estimate(&self) -> i64 {
        let registers = match self {
            Self::Marks(marks) => return marks.len() as i64,
            Self::Registers(registers) => registers,
        };
        let (all, mut counts) = (REGISTERS as f64, [0.0; 256]);
        registers.iter().for_each(|&rank| counts[usize::from(rank)] += 1.0);
        let of_filled = counts[1..].iter().rfold(0.0, |sum, count| (sum + count) / 2.0);
        let (mut power, mut of_empty) = (counts[0] / all, counts[0] / all);
        for step in 0..32 {
            power *= power;
            of_empty += power * f64::from(1_u32 << step);
        }
        (all * all / (2.0 * std::f64::consts::LN_2) / (of_filled + all * of_empty)).round() as i64
    }
}

#[inline(always)]
fn raise(registers: &mut [u8; REGISTERS], mark: u32) {
    let register = &mut registers[(mark >> RANK_BITS) as usize % REGISTERS];
    *register = (*register).max((mark % (1 << RANK_BITS)) as u8);
}

#[derive(Clone)]
struct ApproxDistinct;

impl OfSketches for ApproxDistinct {
    type Sketch = Sketch;

    fn empty() -> Sketch {
        Sketch::Marks(Vec::new())
    }

    fn size(sketch: &Sketch) -> usize {
        if let Sketch::Marks(marks) = sketch { marks.capacity() * size_of::<u32>() } else { REGISTERS }
    }

    fn to_bytes(sketch: &Sketch) -> Vec<u8> {
        match sketch {
            Sketch::Marks(marks) => bytemuck::cast_slice(marks).into(),
            Sketch::Registers(registers) => registers.to_vec(),
        }
    }

    fn add_bytes(sketch: &mut Sketch, bytes: &[u8]) -> Result<()> {
        match bytes.len() {
            REGISTERS => {
                sketch.registers().iter_mut().zip(bytes).for_each(|(ours, &rank)| *ours = rank.max(*ours))
            }
            _ => bytes.as_chunks().0.iter().for_each(|&mark| sketch.add(u32::from_le_bytes(mark))),
        }
        Ok(())
    }

    fn update(column: &ArrayRef, groups: &[u32], sketches: &mut Sketches<Self>) -> Result<()> {
        let (column, nulls) = (comparable(column)?, real_nulls(column));
        let rows = || (0..groups.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let mut add = |group: usize, mark: u32| sketches.of(group).add(mark);
        match column
            .data_type()
            .primitive_width()
            .filter(|_| !matches!(column.data_type(), DataType::Interval(_)))
        {
            Some(4) => for_each_value(&column, groups, |group, value: u32| add(group, mark(value))),
            Some(8) => for_each_value(&column, groups, |group, value: u64| add(group, mark(value))),
            _ => {
                let of_bytes = with_spans!(column.to_data(), span => for row in rows() {
                    let (bytes, start, length) = span(row);
                    add(groups[row] as usize, mark(&bytes[start..][..length]));
                });
                if of_bytes.is_none() {
                    let values = sort_keys(&[column], &[ASCENDING])?;
                    rows().for_each(|row| add(groups[row] as usize, mark(values.row(row).data())));
                }
            }
        }
        Ok(())
    }

    fn result(&self, sketches: &[Option<Sketch>]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(
            sketches.iter().map(|it| it.as_ref().map_or(0, Sketch::estimate)),
        )))
    }
}
