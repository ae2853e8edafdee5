//! The core's accumulators for a single group, as window frames need them.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, ArrayRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use stook_core::{Function, conform};

use crate::error::external;

/// A frame that only grows.
pub(super) struct OneGroup {
    function: Function,
    /// Never locked; DataFusion only asks that accumulators be `Sync`.
    inner: Mutex<Box<dyn stook_core::Accumulator>>,
}

impl OneGroup {
    pub fn new(function: Function) -> Result<Self> {
        let mut inner = (function.accumulator)().map_err(external)?;
        inner.resize(1);
        Ok(Self { function, inner: Mutex::new(inner) })
    }

    fn inner(&mut self) -> &mut dyn stook_core::Accumulator {
        self.inner.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut()
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.function.fmt(f)
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // Any constants come last.
        let arguments =
            values.iter().zip(&self.function.arguments).map(|(column, layout)| conform(column, layout));
        let arguments = arguments.collect::<Result<Vec<_>, _>>().map_err(external)?;
        self.inner().update(&arguments, &vec![0; values[0].len()]).map_err(external)
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        self.inner().merge(state, &vec![0; state[0].len()]).map_err(external)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner()
            .state()
            .map_err(external)?
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let name = self.function.name.clone();
        ScalarValue::try_from_array(&self.inner().result(&name).map_err(external)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.inner.lock().map_or(0, |inner| inner.used_bytes())
    }
}

/// A frame that also loses rows at its start.
///
/// No value can be taken out of a minimum, so the frame is kept, in blocks of about the square
/// root of its length. A result merges the state of whole blocks and reads only the two at its ends.
#[derive(Debug)]
pub(super) struct Sliding {
    function: Function,
    blocks: VecDeque<Block>,
    rows: usize,
}

#[derive(Debug)]
struct Block {
    columns: Vec<ArrayRef>,
    /// Present while the block is closed and whole.
    state: Option<Vec<ArrayRef>>,
    is_closed: bool,
}

/// Merging a block's state costs about as much as reading this many rows.
const ROWS_PER_MERGE: usize = 256;

impl Sliding {
    pub fn new(function: Function) -> Self {
        Self { function, blocks: VecDeque::new(), rows: 0 }
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows += values[0].len();
        let block_rows = (ROWS_PER_MERGE * self.rows).isqrt();
        for start in (0..values[0].len()).step_by(block_rows.max(1)) {
            let mut columns: Vec<_> =
                values.iter().map(|it| it.slice(start, block_rows.min(it.len() - start))).collect();
            if let Some(open) = self.blocks.pop_back_if(|block| !block.is_closed) {
                let joined =
                    open.columns.iter().zip(&columns).map(|(old, new)| arrow::compute::concat(&[old, new]));
                columns = joined.collect::<Result<_, _>>()?;
            }
            let is_closed = columns[0].len() >= block_rows;
            let state = is_closed.then(|| {
                let mut block = OneGroup::new(self.function.clone())?;
                block.update_batch(&columns)?;
                block.inner().state().map_err(external)
            });
            self.blocks.push_back(Block { state: state.transpose()?, columns, is_closed });
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut rows = values[0].len();
        self.rows -= rows;
        while let Some(block) = self.blocks.pop_front_if(|block| block.columns[0].len() <= rows) {
            rows -= block.columns[0].len();
        }
        if let Some(block) = self.blocks.front_mut().filter(|_| rows > 0) {
            block.columns.iter_mut().for_each(|column| *column = column.slice(rows, column.len() - rows));
            block.state = None;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut frame = OneGroup::new(self.function.clone())?;
        for block in &self.blocks {
            match &block.state {
                Some(state) => frame.merge_batch(state)?,
                None => frame.update_batch(&block.columns)?,
            }
        }
        frame.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame has no partial state")
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self
                .blocks
                .iter()
                .flat_map(|block| &block.columns)
                .map(|it| it.get_array_memory_size())
                .sum::<usize>()
    }
}
