//! A group whose state alone fills a table, so that no split can make it fit.
//!
//! Each time that the table is full, the giant's state goes to a spool and the other groups go to
//! partitions. Its result is then made from the pieces.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::plan::Shared;
use crate::aggregate::Accumulators;
use crate::column::{list_items, slice_all, take_all};
use crate::keys::Keys;
use crate::table::KeyTable;
use crate::{Result, Spool};

pub(super) struct Giant {
    /// Holds its key alone.
    key: KeyTable,
    /// The state of each accumulator.
    spools: Vec<Spool>,
}

impl Giant {
    /// The group that holds at least half of the table's state, if there is one.
    pub fn find(shared: &Arc<Shared>, table: &KeyTable, state: &[ArrayRef]) -> Option<Self> {
        let items = |group: &u32| state.iter().map(|it| list_items(it, *group as usize)).sum::<usize>();
        let (largest, total) =
            (table.groups().max_by_key(items)?, table.groups().map(|it| items(&it)).sum::<usize>());
        (table.groups().len() == 1 || 2 * items(&largest) >= total.max(1)).then(|| {
            let mut key = KeyTable::default();
            key.lookup(&table.keys_of(&[largest]), &shared.hasher, &mut [0]);
            Self {
                key,
                spools: shared.set.split_state(state).map(|_| Spool::new(&shared.pool.workspace)).collect(),
            }
        })
    }

    pub fn key(&self) -> Keys<'_> {
        self.key.keys_in(self.key.groups())
    }

    /// Keeps row `group` of a table's state. If it `is_alone`, there is nothing to part it from.
    pub fn add(&mut self, shared: &Shared, state: &[ArrayRef], group: u32, is_alone: bool) -> Result<()> {
        let own = if is_alone { slice_all(state, group as usize, 1) } else { take_all(state, &[group])? };
        self.spools
            .iter_mut()
            .zip(shared.set.split_state(&own))
            .try_for_each(|(spool, piece)| spool.push(piece.into()))
    }

    /// Its keys and its results, as columns of one row.
    pub fn finish(self, shared: &Shared) -> Result<Vec<ArrayRef>> {
        let (keys, mut accumulators) = (shared.codec.decode(&self.key())?, Accumulators::new(&shared.set)?);
        accumulators.merge_pieces(&shared.set, self.spools)?;
        Ok([keys, accumulators.take_results(&shared.set)?].concat())
    }
}
