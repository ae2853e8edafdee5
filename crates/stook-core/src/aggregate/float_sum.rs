//! `sum` and `avg` of floats, from the exact total, so that row order cannot change their bits.
//!
//! The values of a column mostly lie within a few dozen powers of two of each other. Those inside
//! such a window are whole multiples of its unit, and are summed as 128-bit integers. Any other
//! value goes to a slow [`Exact`] sum, which a group gets only if it needs one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::{DataType, Float64Type, UInt32Type, i256};
use fearless_simd::{Level, SimdBase, dispatch, u64x4};

use super::exact::{Exact, decompose, power_of_two};
use super::totals::{Totals, unwrapped};
use super::{Accumulator, BLOCK_ROWS, Function, creates, for_each_pair};
use crate::Result;
use crate::column::{expand, from_values, narrowest, real_nulls, values};

/// A mantissa is shifted left by less than this.
const WINDOW: i64 = 64;
/// How far the usual value is shifted, at least. Columns reach further down than up.
const USUAL_SHIFT: i64 = 32;
/// Windows start at multiples of this, so that threads mostly choose the same one.
const WINDOW_STEP: i64 = 8;
/// Between these, a 128-bit sum times the unit is zero or a normal double.
const UNITS: (i64, i64) = (-1022, 1023 - 128);
pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("sum" | "avg", [argument]) = (name, arguments) else { return None };
    let state = [Totals::<i128>::state_types(), vec![DataType::Int16, DataType::LargeBinary]].concat();
    let function =
        Function::new(name, state, vec![DataType::Float64], DataType::Float64, creates(FloatSum::default));
    narrowest(argument).is_floating().then(|| Function {
        family: Some("float sum"),
        reads_dictionaries: true,
        ..function
    })
}

#[derive(Default)]
struct FloatSum {
    totals: Totals<i128>,
    /// The exponent of the totals' unit. It is chosen before the first total that is not zero.
    unit: Option<i16>,
    outliers: Outliers,
}

/// Each group's sum of values outside the window. Ends at the last group that has one.
#[derive(Default)]
struct Outliers {
    sums: Vec<Option<Box<Exact>>>,
    count: usize,
}

impl Outliers {
    fn of(&mut self, group: usize) -> &mut Exact {
        if self.sums.len() <= group {
            self.sums.resize(group + 1, None);
        }
        self.count += usize::from(self.sums[group].is_none());
        self.sums[group].get_or_insert_default()
    }
}

/// The unit for a column that starts with these values, from their median exponent.
fn choose_unit(values: impl Iterator<Item = f64>) -> Option<i16> {
    let mut exponents: Vec<_> =
        values.filter(|value| value.is_normal()).take(63).map(|value| decompose(value).1).collect();
    exponents.sort_unstable();
    let unit = (exponents.get(exponents.len() / 2)? - USUAL_SHIFT).div_euclid(WINDOW_STEP) * WINDOW_STEP;
    Some(unit.clamp(UNITS.0, UNITS.1) as i16)
}

/// The value in units, or zero and true if it is outside the window.
#[inline(always)]
fn to_fixed(value: f64, unit: i64) -> ([i64; 2], bool) {
    let (mantissa, exponent) = decompose(value);
    let shift = exponent - unit;
    let inside = (shift as u64) < WINDOW as u64;
    let (kept, shift) = (if inside { mantissa } else { 0 }, shift & (WINDOW - 1));
    ([kept << shift, kept >> 1 >> (63 - shift)], kept != mantissa)
}

/// One chunk's sums of values in units, for few groups. Each quarter of a value is summed on its own, in
/// 64 bits, and the count lies above the last. A row then costs one addition of vectors, with no carry.
struct Limbs {
    sums: Vec<Quarters>,
    /// How many sums each group has.
    copies: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Quarters([u64; 4]);

impl Limbs {
    const MOST_ROWS: usize = 1 << 15;
    const LEAST_ROWS_PER_GROUP: usize = 16;
    /// The last quarter, with its sign bit flipped, is this much too large.
    const BIAS: u32 = 1 << 31;
    const COUNT_SHIFT: u32 = 47;
    /// With so few groups a row would often wait for the sum of the row before, so rows take turns with copies.
    const FEW_GROUPS: usize = 8;
    const COPIES: usize = 4;

    fn new(groups: usize, rows: usize) -> Option<Self> {
        let copies = if groups <= Self::FEW_GROUPS { Self::COPIES } else { 1 };
        (Self::LEAST_ROWS_PER_GROUP * groups..=Self::MOST_ROWS)
            .contains(&rows)
            .then(|| Self { sums: vec![Quarters::default(); groups * copies], copies })
    }

    fn add<T: Copy>(&mut self, groups: &[u32], items: &[T], quarters: impl Fn(T) -> [u32; 4], simd: Level) {
        let sums = &mut self.sums[..];
        dispatch!(simd, simd => {
            let flip = u64x4::load_array(simd, [0, 0, 0, u64::from(Self::BIAS) | 1 << Self::COUNT_SHIFT]);
            macro_rules! add {
                ($copies:expr) => {{
                    let mut turn = 0;
                    for_each_pair(groups, items, #[inline(always)] |group, item| {
                        turn = (turn + 1) & ($copies - 1);
                        let sum = &mut sums[group * $copies + turn].0;
                        let addend = u64x4::load_array(simd, quarters(item).map(u64::from)) ^ flip;
                        (u64x4::load_array_ref(simd, sum) + addend).store_array(sum);
                    })
                }};
            }
            if self.copies == 1 { add!(1) } else { add!(Self::COPIES) }
        });
    }

    /// Each group's sums of low and of high words, and its count.
    fn totals(&self) -> impl Iterator<Item = (i128, i128, i64)> {
        self.sums.chunks(self.copies).map(|copies| {
            let [first, second, third, last] =
                std::array::from_fn(|at| copies.iter().map(|it| it.0[at]).sum::<u64>());
            let count = (last >> Self::COUNT_SHIFT) as i64;
            let top = (last % (1 << Self::COUNT_SHIFT)) as i64 - count * i64::from(Self::BIAS);
            (
                i128::from(first) + (i128::from(second) << 32),
                i128::from(third) + (i128::from(top) << 32),
                count,
            )
        })
    }
}

/// Fills `fixed` with the values in units. Returns whether any is outside the window.
fn all_to_fixed(floats: &[f64], unit: i64, fixed: &mut [[i64; 2]]) -> bool {
    dispatch!(Level::new(), _ => {
        fixed.iter_mut().zip(floats).fold(false, |any, (fixed, &value)| {
            let outside;
            (*fixed, outside) = to_fixed(value, unit);
            any | outside
        })
    })
}

impl FloatSum {
    /// Converts each entry of a dictionary once. Returns false, and adds nothing, unless all are in the window.
    fn add_codes(&self, column: &ArrayRef, groups: &[u32], limbs: &mut Limbs) -> bool {
        let (Some(dictionary), Some(unit)) = (column.as_dictionary_opt::<UInt32Type>(), self.unit) else {
            return false;
        };
        let mut entries = vec![[0; 2]; dictionary.values().len()];
        let is_inside = !all_to_fixed(values(dictionary.values()), unit.into(), &mut entries);
        if is_inside {
            let entries = bytemuck::cast_slice::<_, [u32; 4]>(&entries);
            limbs.add(groups, dictionary.keys().values(), |code| entries[code as usize], Level::new());
        }
        is_inside
    }

    fn add_floats(&mut self, column: &ArrayRef, groups: &[u32], mut limbs: Option<&mut Limbs>) {
        if self.unit.is_none() {
            self.unit = choose_unit(column.as_primitive::<Float64Type>().iter().flatten());
        }
        // With no unit yet there is no normal value, and any window leaves the totals at zero.
        let (unit, nulls, mut fixed) =
            (i64::from(self.unit.unwrap_or(0)), real_nulls(column), [[0; 2]; BLOCK_ROWS]);
        for (block, (floats, groups)) in
            values::<f64>(column).chunks(BLOCK_ROWS).zip(groups.chunks(BLOCK_ROWS)).enumerate()
        {
            let nulls = nulls.as_ref().map(|nulls| nulls.inner().slice(block * BLOCK_ROWS, floats.len()));
            if all_to_fixed(floats, unit, &mut fixed) {
                let is_outlier = |&row: &usize| {
                    to_fixed(floats[row], unit).1 && nulls.as_ref().is_none_or(|it| it.value(row))
                };
                (0..floats.len())
                    .filter(is_outlier)
                    .for_each(|row| self.outliers.of(groups[row] as usize).add_float(floats[row]));
            }
            let fixed = &fixed[..floats.len()];
            if let Some(limbs) = &mut limbs {
                limbs.add(groups, bytemuck::cast_slice(fixed), |quarters| quarters, Level::new());
                continue;
            }
            let mut add = self.totals.adder();
            let mut add =
                |group, [low, high]: [i64; 2]| add(group, i128::from(high) << 64 | i128::from(low as u64), 1);
            match nulls {
                None => for_each_pair(groups, fixed, add),
                Some(nulls) => nulls.set_indices().for_each(|row| add(groups[row] as usize, fixed[row])),
            }
        }
    }

    fn exact_total(&self, group: usize) -> Exact {
        let outliers = self.outliers.sums.get(group).and_then(Option::as_deref);
        let mut exact = outliers.cloned().unwrap_or_default();
        exact.add_scaled(self.totals.total(group), self.unit.unwrap_or(0).into());
        exact
    }

    /// Adds a total that is counted in another unit.
    fn add_foreign(&mut self, group: usize, total: i256, unit: i16, count: i64) {
        let shift = i32::from(unit) - i32::from(self.unit.unwrap_or(unit));
        let rescaled = total.to_i128().and_then(|total| {
            let distance = shift.unsigned_abs();
            let (moved, back) = match shift {
                0.. => total.checked_shl(distance).map(|moved| (moved, moved >> distance))?,
                _ => total.checked_shr(distance).map(|moved| (moved, moved << distance))?,
            };
            (back == total).then_some(moved)
        });
        if rescaled.is_none() && total != i256::ZERO {
            self.outliers.of(group).add_scaled(total, unit.into());
        }
        self.totals.adder()(group, rescaled.unwrap_or(0), count);
    }
}

impl Accumulator for FloatSum {
    fn resize(&mut self, groups: usize) {
        self.totals.resize(groups);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let column = &arguments[0];
        let mut limbs =
            Limbs::new(self.totals.cells().len(), groups.len()).filter(|_| column.null_count() == 0);
        if !limbs.as_mut().is_some_and(|limbs| self.add_codes(column, groups, limbs)) {
            self.add_floats(&expand(column)?, groups, limbs.as_mut());
        }
        for (group, (low, high, count)) in limbs.iter().flat_map(Limbs::totals).enumerate() {
            match high.checked_mul(1 << 64).and_then(|high| high.checked_add(low)) {
                Some(total) => self.totals.adder()(group, total, count),
                None => self.add_foreign(
                    group,
                    (i256::from(high) << 64) + i256::from(low),
                    self.unit.unwrap_or(0),
                    count,
                ),
            }
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (sums, wraps, units) =
            (values::<i128>(&state[0]), values::<i64>(&state[2]), values::<i16>(&state[3]));
        if self.unit.is_none() {
            self.unit =
                (0..groups.len()).find(|&row| sums[row] != 0 || wraps[row] != 0).map(|row| units[row]);
        }
        if units.iter().all(|&unit| self.unit.is_none_or(|ours| ours == unit)) {
            self.totals.merge(state, groups);
        } else {
            for (row, (&group, &count)) in groups.iter().zip(values::<i64>(&state[1])).enumerate() {
                self.add_foreign(group as usize, unwrapped(sums[row], wraps[row]), units[row], count);
            }
        }
        for (&group, bytes) in groups.iter().zip(state[4].as_binary::<i64>()) {
            if let Some(bytes @ [_, ..]) = bytes {
                self.outliers.of(group as usize).add_bytes(bytes);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let groups = self.totals.cells().len();
        let outliers = |group| {
            self.outliers.sums.get(group).and_then(Option::as_deref).map_or(Vec::new(), Exact::to_bytes)
        };
        let mut state = self.totals.state()?;
        state.push(from_values(&DataType::Int16, vec![self.unit.unwrap_or(0); groups], None)?);
        state.push(Arc::new(LargeBinaryArray::from_iter_values((0..groups).map(outliers))));
        Ok(state)
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let cells = self.totals.cells();
        let divisor = |group: usize| if function == "avg" { cells[group].count as f64 } else { 1.0 };
        let unit = power_of_two(self.unit.unwrap_or(0).into());
        // The cast rounds to nearest, and the product is exact.
        let mut results: Vec<_> =
            (0..cells.len()).map(|group| cells[group].sum as f64 * unit / divisor(group)).collect();
        let with_outliers =
            (0..self.outliers.sums.len()).filter(|&group| self.outliers.sums[group].is_some());
        for group in with_outliers.chain(self.totals.wrapped().map(|(group, _)| group)) {
            let exact = self.exact_total(group);
            results[group] = match exact.rounded(0) {
                // An average may be finite where the total is not.
                total if total.is_infinite() => exact.rounded(-64) / divisor(group) * power_of_two(64),
                total => total / divisor(group),
            };
        }
        from_values(&DataType::Float64, results, self.totals.nulls())
    }

    fn clear(&mut self) {
        self.totals.clear();
        self.unit = None;
        self.outliers = Outliers::default();
    }

    fn used_bytes(&self) -> usize {
        self.totals.used_bytes()
            + size_of_val(&self.outliers.sums[..])
            + self.outliers.count * size_of::<Exact>()
    }
}
