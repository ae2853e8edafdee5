//! Aggregate functions. They see only group numbers and values, never keys.

mod approx_distinct;
mod approx_quantile;
mod bits;
mod byte_extreme;
mod cells;
mod choice;
mod count;
mod distinct;
mod exact;
mod extremes;
mod float_sum;
mod fractions;
mod gathered;
mod in_order;
mod integer_sum;
mod interval_sum;
mod leaders;
mod list;
mod lists;
mod mode;
mod moments;
mod ordered;
mod quantile;
mod screened;
mod select;
mod set;
mod sketched;
mod summary;
mod top;
mod totals;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt32Type};
use bytemuck::Pod;

pub(crate) use extremes::to_ranks;
pub(crate) use set::{AccumulatorSet, Accumulators, position_or_push};

use crate::column::{narrowest, real_nulls, values};
use crate::prefetch::read_ahead;
use crate::{Result, Spool};

/// So many values are converted at a time, and stay in the L1 cache until they are added.
const BLOCK_ROWS: usize = 512;

/// Makes the function of a name, if the file offers it for these argument types.
type Constructor = fn(&str, &[DataType]) -> Option<Function>;

/// The first that offers a function is taken.
const BUILT_IN: &[Constructor] = &[
    count::function,
    extremes::function,
    byte_extreme::function,
    float_sum::function,
    integer_sum::function,
    interval_sum::function,
    approx_distinct::function,
    approx_quantile::function,
    bits::function,
    choice::function,
    list::function,
    mode::function,
    moments::function,
    quantile::function,
    top::function,
];

/// The state of one aggregate for every group of a table.
///
/// Flushing, partitioning and the step from Partial to Final all move state as Arrow columns,
/// through [`state`](Self::state) and [`merge`](Self::merge), so state may be of any size.
/// Reading state or results leaves a built-in accumulator as it was; others may give theirs up.
pub trait Accumulator: Send {
    /// Takes the arguments that are constants, each as a column of one row, before any other call.
    fn configure(&mut self, _constants: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    /// Adds empty groups until there are `groups`.
    fn resize(&mut self, groups: usize);

    /// Adds each row of `arguments` to its group.
    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()>;

    /// Adds each row of a [`state`](Self::state) to its group.
    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()>;

    /// Makes an empty accumulator hold one group, whose state comes in pieces of one row and may be
    /// larger than memory. Only [`result`](Self::result) may follow.
    fn merge_pieces(&mut self, state: &Spool) -> Result<()> {
        merge_each(self, state)
    }

    /// The state of every group. Only [`clear`](Self::clear) may follow.
    fn state(&mut self) -> Result<Vec<ArrayRef>>;

    /// The result of the named function for every group. Only the results of the other functions
    /// of its [`family`](Function::family), or [`clear`](Self::clear), may follow.
    fn result(&mut self, function: &str) -> Result<ArrayRef>;

    /// Removes every group.
    fn clear(&mut self);

    /// The bytes that the groups' state takes.
    fn used_bytes(&self) -> usize;
}

fn merge_each(accumulator: &mut (impl Accumulator + ?Sized), state: &Spool) -> Result<()> {
    accumulator.resize(1);
    state.pieces().try_for_each(|piece| {
        accumulator.merge(&piece?, &[0])?;
        state.workspace.check_value(accumulator.used_bytes())
    })
}

/// Makes an empty accumulator.
pub type NewAccumulator = Arc<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>;

/// An aggregate function, bound to the types of its arguments.
#[derive(Clone)]
pub struct Function {
    /// Its name in SQL.
    pub name: String,
    /// The layouts in which its accumulator reads the arguments that are not constants. The
    /// engine converts them.
    pub arguments: Vec<DataType>,
    /// The types of its state's columns.
    pub state: Vec<DataType>,
    /// The type of its result.
    pub result: DataType,
    /// Functions of one family share an accumulator when their arguments are the same.
    pub family: Option<&'static str>,
    /// Whether its state grows with the rows, as that of a median does.
    pub grows: bool,
    /// Makes its accumulator.
    pub accumulator: NewAccumulator,
    pub(crate) of_distinct: Option<Arc<OfDistinct>>,
    /// Whether its accumulator takes dictionaries too, which saves copying each row's value. Those of numbers
    /// have no NULL among their entries.
    pub(crate) reads_dictionaries: bool,
    /// Whether its result, and its state, is a number of its rows.
    pub(crate) counts_rows: bool,
}

/// A function that gives the same result from each group's distinct arguments.
#[derive(Debug)]
pub(crate) struct OfDistinct {
    pub function: Function,
    /// Whether its one argument is followed by how often that came, and by itself again.
    pub counts: bool,
}

impl Function {
    /// The built-in function of this name, if there is one for these argument types.
    pub fn named(name: &str, arguments: &[DataType]) -> Option<Self> {
        BUILT_IN.iter().find_map(|constructor| constructor(name, arguments))
    }

    /// A function that shares no state, and whose state does not grow.
    pub fn new(
        name: &str,
        state: Vec<DataType>,
        arguments: Vec<DataType>,
        result: DataType,
        accumulator: NewAccumulator,
    ) -> Self {
        Self {
            name: name.into(),
            arguments,
            state,
            result,
            family: None,
            grows: false,
            accumulator,
            of_distinct: None,
            reads_dictionaries: false,
            counts_rows: false,
        }
    }

    /// Gives the arguments after those of [`arguments`](Self::arguments), such as a quantile's
    /// fraction, each as a column of one row.
    pub fn with_constants(self, constants: Vec<ArrayRef>) -> Result<Self> {
        let quicker = leaders::with_count(&self, &constants);
        let unconfigured = self.accumulator;
        let accumulator: NewAccumulator = Arc::new(move || {
            let mut accumulator = unconfigured()?;
            accumulator.configure(&constants).map(|()| accumulator)
        });
        accumulator()?;
        Ok(quicker.unwrap_or(Self { accumulator, family: None, of_distinct: None, ..self }))
    }

    /// The result for each of `groups` groups, from all their rows at once.
    fn of_rows(&self, arguments: &[ArrayRef], row_groups: &[u32], groups: usize) -> Result<ArrayRef> {
        let mut accumulator = (self.accumulator)()?;
        accumulator.resize(groups);
        accumulator.update(arguments, row_groups)?;
        accumulator.result(&self.name)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.arguments)
    }
}

fn creates<A: Accumulator + 'static>(new: impl Fn() -> A + Send + Sync + 'static) -> NewAccumulator {
    Arc::new(move || Ok(Box::new(new())))
}

/// The type of a column's values, without any dictionary.
fn plain_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The layout in which a function keeps values of any type.
fn stored_type(data_type: &DataType) -> DataType {
    crate::varying::widest(&narrowest(data_type))
}

/// The layout, of signed integers of 4, 8 or 16 bytes, in which kernels read exact numbers.
fn integer_layout(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match narrowest(data_type) {
        Null | Boolean | Int8 | Int16 | Int32 | UInt8 | UInt16 => Some(Int32),
        UInt32 | Int64 => Some(Int64),
        UInt64 => Some(Decimal128(20, 0)),
        decimal @ (Decimal32(..) | Decimal64(..) | Decimal128(..)) => Some(decimal),
        _ => None,
    }
}

/// Calls `visit` with the group and the value of each row that is not NULL.
#[inline(always)]
fn for_each_value<T: Pod>(column: &dyn Array, groups: &[u32], mut visit: impl FnMut(usize, T)) {
    let Some(dictionary) = column.as_dictionary_opt::<UInt32Type>() else {
        return for_each_valid(column, groups, visit);
    };
    let entries = values::<T>(dictionary.values());
    for_each_valid(dictionary.keys(), groups, |group, code: u32| visit(group, entries[code as usize]));
}

#[inline(always)]
fn for_each_valid<T: Pod>(column: &dyn Array, groups: &[u32], mut visit: impl FnMut(usize, T)) {
    let values = values::<T>(column);
    match real_nulls(column) {
        None => for_each_pair(groups, values, visit),
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(groups[row] as usize, values[row])),
    }
}

#[inline(always)]
fn for_each_pair<T: Copy>(groups: &[u32], values: &[T], mut visit: impl FnMut(usize, T)) {
    let ((group_blocks, groups), (value_blocks, values)) = (groups.as_chunks::<4>(), values.as_chunks::<4>());
    for (groups, values) in group_blocks.iter().zip(value_blocks) {
        read_ahead(values);
        for index in 0..4 {
            visit(groups[index] as usize, values[index]);
        }
    }
    for (&group, &value) in groups.iter().zip(values) {
        visit(group as usize, value);
    }
}
