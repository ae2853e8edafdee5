//! A table of groups that, when full, overflows into partitions.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::Metrics;
use super::plan::Shared;
use super::policy::{Sample, TableUse};
use crate::Result;
use crate::aggregate::Accumulators;
use crate::column::{slice_all, take_all};
use crate::keys::{DirectIndex, Keys};
use crate::partition::{Content, Partitioner, Radix, ReadBuffers, Run};
use crate::table::KeyTable;

/// Splitting cannot make the state of so few groups smaller.
const MIN_GROUPS_TO_SPLIT: usize = 8;

pub(super) struct Grouper {
    shared: Arc<Shared>,
    table: KeyTable,
    direct: DirectIndex,
    accumulators: Accumulators,
    /// State for each entry of the current dictionary, whose codes then need no look-up at all.
    by_code: Option<Accumulators>,
    /// Absent once the hash has no bits left to split on; the table then grows without limit.
    partitioner: Option<Partitioner>,
    table_use: TableUse,
    /// Present while rows bypass the table, which is then empty.
    bypass: Option<Sample>,
    groups: Vec<u32>,
    hashes: Vec<u64>,
    buffers: ReadBuffers,
    pub metrics: Metrics,
}

impl Grouper {
    pub fn new(shared: &Arc<Shared>, radix: Option<Radix>) -> Result<Self> {
        let mut grouper = Self {
            shared: Arc::clone(shared),
            table: KeyTable::new(shared.codec.words()),
            direct: DirectIndex::new(&shared.tuning),
            accumulators: Accumulators::new(&shared.set)?,
            by_code: None,
            partitioner: None,
            table_use: TableUse::default(),
            bypass: None,
            groups: Vec::new(),
            hashes: Vec::new(),
            buffers: ReadBuffers::default(),
            metrics: Metrics::default(),
        };
        grouper.restart(radix);
        Ok(grouper)
    }

    /// Starts on other rows, once the accumulators and partitions have been taken. Returns the
    /// bypass that this ends, if any.
    pub fn restart(&mut self, radix: Option<Radix>) -> Option<Sample> {
        self.clear_table();
        self.partitioner =
            radix.map(|radix| Partitioner::new(&self.shared.pool, radix, self.shared.tuning.simd));
        self.bypass.take()
    }

    /// Takes up the bypass that [`Self::restart`] ended. The table must be empty.
    pub fn resume(&mut self, bypass: Option<Sample>) {
        self.bypass = bypass;
    }

    fn clear_table(&mut self) {
        self.table.clear();
        self.direct.clear();
        self.table_use.restart(0);
    }

    pub fn table(&self) -> &KeyTable {
        &self.table
    }

    pub fn add_null_group(&mut self) {
        self.table.add_null();
    }

    pub fn has_partitioned(&self) -> bool {
        self.partitioner.as_ref().is_some_and(|partitioner| !partitioner.is_empty())
    }

    /// Adds rows whose keys are still columns. [`Self::settle`] must follow the last of them.
    pub fn add_columns(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
        content: Content,
        values: &[ArrayRef],
    ) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        if let Some(codes) = self.direct.settled_codes(keys).filter(|_| !shared.set.grows()) {
            self.metrics.direct_rows += rows;
            let by_code = match &mut self.by_code {
                Some(by_code) => by_code,
                none => none.insert(Accumulators::new(&shared.set)?),
            };
            by_code.resize(self.direct.groups_of_codes().len());
            return by_code.add(&shared.set, content, values, codes);
        }
        self.settle()?;
        self.groups.resize(rows, 0);
        if keys.is_empty() {
            self.table.add_null();
            return self.accumulate(content, values);
        }
        let lookup = |keys: &[ArrayRef], groups: &mut [u32]| {
            shared.codec.encode(keys, groups.len(), &shared.hasher, |keys| {
                self.table.lookup(&keys, &shared.hasher, groups);
                Ok(())
            })
        };
        if self.bypass.is_none() && self.direct.resolve(keys, &mut self.groups, lookup)? {
            self.metrics.direct_rows += rows;
            return self.accumulate(content, values);
        }
        for start in (0..rows).step_by(shared.tuning.chunk_rows) {
            let rows = shared.tuning.chunk_rows.min(rows - start);
            let (keys, values) = (slice_all(keys, start, rows), slice_all(values, start, rows));
            shared.codec.encode(&keys, rows, &shared.hasher, |keys| self.add(keys, content, &values))?;
        }
        Ok(())
    }

    /// Moves what was aggregated by dictionary code to the groups of those codes.
    pub fn settle(&mut self) -> Result<()> {
        let Some(mut by_code) = self.by_code.take() else { return Ok(()) };
        self.accumulators.add(
            &self.shared.set,
            Content::State,
            &by_code.take_state()?,
            self.direct.groups_of_codes(),
        )
    }

    /// Adds a chunk of rows.
    pub fn add(&mut self, keys: Keys, content: Content, values: &[ArrayRef]) -> Result<()> {
        if self.bypass.is_none() {
            self.groups.resize(keys.rows, 0);
            self.table.lookup(&keys, &self.shared.hasher, &mut self.groups);
            return self.accumulate(content, values);
        }
        self.metrics.bypassed_rows += keys.rows;
        self.partition(keys, content, values)?;
        if self.bypass.take_if(|sample| sample.table_would_pay(&self.hashes)).is_some() {
            self.metrics.resumes += 1;
        }
        Ok(())
    }

    /// Adds values to the groups just looked up, and makes room if the table is full.
    fn accumulate(&mut self, content: Content, values: &[ArrayRef]) -> Result<()> {
        self.accumulators.resize(self.table.len());
        self.accumulators.add(&self.shared.set, content, values, &self.groups)?;
        let state_bytes = self.accumulators.used_bytes();
        self.metrics.memory =
            self.metrics.memory.max(self.table.memory() + self.direct.memory() + state_bytes);
        let (used, limit) = (self.table.used_bytes() + state_bytes, self.shared.tuning.table_bytes);
        self.table_use.record(&self.groups, self.table.len(), 2 * used > limit);
        let groups = self.table.len();
        let Some(partitioner) = self.partitioner.as_ref().filter(|_| groups > MIN_GROUPS_TO_SPLIT) else {
            return Ok(());
        };
        let (is_full, capacity) = (used > limit, (groups.saturating_mul(limit) / used).max(groups));
        if is_full && self.shared.set.grows() && self.table_use.keeps_rows(state_bytes) {
            return self.start_bypass(usize::MAX);
        }
        // The rows of a partition may end at any time, so there a forecast would only add splits.
        if is_full && !self.table_use.paid(groups)
            || partitioner.is_first() && self.table_use.is_hopeless(groups, capacity)
        {
            return self.start_bypass(capacity);
        }
        if is_full { self.make_room() } else { Ok(()) }
    }

    /// Empties the table, and sends rows past it until a sample shows that it would pay.
    fn start_bypass(&mut self, capacity: usize) -> Result<()> {
        self.metrics.flushes += 1;
        self.bypass = Some(Sample::new(capacity, self.shared.tuning.simd));
        self.flush_all()
    }

    fn make_room(&mut self) -> Result<()> {
        self.metrics.flushes += 1;
        if !self.shared.set.grows() {
            self.flush_cold()?;
        }
        // Hot groups that are large would be moved again and again, and free little.
        if 4 * (self.table.used_bytes() + self.accumulators.used_bytes()) > 3 * self.shared.tuning.table_bytes
        {
            self.flush_all()?;
        }
        Ok(())
    }

    fn partition(&mut self, keys: Keys, content: Content, values: &[ArrayRef]) -> Result<()> {
        let shared = &self.shared;
        shared.hasher.hash_records(&keys.words, shared.codec.words(), &mut self.hashes);
        let partitioner = self.partitioner.as_mut().expect("only a grouper with a radix partitions");
        partitioner.append(shared.row_schema(content), keys, &self.hashes, values)
    }

    /// Hands on the cold groups, and compacts the hot ones into a table of their own.
    fn flush_cold(&mut self) -> Result<()> {
        let (cold, hot) = self.table_use.cold_and_hot(self.table.groups());
        let state = self.take_state()?;
        let full = self.take_table();
        let chunk_rows = self.shared.tuning.chunk_rows;
        for groups in cold.chunks(chunk_rows) {
            self.partition(full.keys_of(groups), Content::State, &take_all(&state, groups)?)?;
        }
        for groups in hot.chunks(chunk_rows) {
            self.groups.resize(groups.len(), 0);
            self.table.lookup(&full.keys_of(groups), &self.shared.hasher, &mut self.groups);
            self.accumulators.resize(self.table.len());
            self.accumulators.add(
                &self.shared.set,
                Content::State,
                &take_all(&state, groups)?,
                &self.groups,
            )?;
        }
        self.table_use.restart(self.table.len());
        Ok(())
    }

    fn flush_all(&mut self) -> Result<()> {
        let state = self.take_state()?;
        let full = self.take_table();
        for_each_chunk(&full, &state, self.shared.tuning.chunk_rows, |keys, state| {
            self.partition(keys, Content::State, state)
        })?;
        self.table = full;
        self.clear_table();
        Ok(())
    }

    /// Adds rows that were partitioned.
    pub fn add_runs(&mut self, runs: Vec<Run>) -> Result<()> {
        let (shared, mut buffers) = (Arc::clone(&self.shared), std::mem::take(&mut self.buffers));
        for mut run in runs {
            while run.len() > 0 {
                let content = run.content();
                let (keys, values) = run.read(shared.tuning.chunk_rows, &shared.hasher, &mut buffers)?;
                self.add(keys, content, &values)?;
            }
        }
        self.buffers = buffers;
        Ok(())
    }

    /// Groups the rows of one partition, however many, and writes its groups back to it.
    pub fn regroup(&mut self, runs: Vec<Run>) -> Result<()> {
        self.metrics.swept_partitions += 1;
        let partitioner = self.partitioner.take();
        self.add_runs(runs)?;
        self.partitioner = partitioner;
        self.flush_all()
    }

    pub fn partitioned_bytes(&self) -> usize {
        self.partitioner.as_ref().map_or(0, Partitioner::bytes)
    }

    /// Adds the groups of another table.
    pub fn absorb(&mut self, other: &mut Self) -> Result<()> {
        let state = other.take_state()?;
        for_each_chunk(&other.table, &state, self.shared.tuning.chunk_rows, |keys, state| {
            self.add(keys, Content::State, state)
        })
    }

    fn take_table(&mut self) -> KeyTable {
        let full = std::mem::replace(&mut self.table, KeyTable::new(self.shared.codec.words()));
        self.clear_table();
        full
    }

    /// The state of each group number. The table keeps its keys.
    pub fn take_state(&mut self) -> Result<Vec<ArrayRef>> {
        self.accumulators.resize(self.table.len());
        self.accumulators.take_state()
    }

    /// The results for each group number. The table keeps its keys.
    pub fn take_results(&mut self) -> Result<Vec<ArrayRef>> {
        self.accumulators.resize(self.table.len());
        self.accumulators.take_results(&self.shared.set)
    }

    /// Flushes every group and returns the runs of each partition.
    pub fn take_partitions(&mut self) -> Result<Vec<Vec<Run>>> {
        self.flush_all()?;
        Ok(self.partitioner.take().map_or(Vec::new(), Partitioner::finish))
    }
}

fn for_each_chunk(
    table: &KeyTable,
    state: &[ArrayRef],
    chunk_rows: usize,
    mut visit: impl FnMut(Keys, &[ArrayRef]) -> Result<()>,
) -> Result<()> {
    let groups = table.groups();
    groups.clone().step_by(chunk_rows).try_for_each(|start| {
        let rows = chunk_rows.min((groups.end - start) as usize);
        visit(table.keys_in(start..start + rows as u32), &slice_all(state, start as usize, rows))
    })
}

impl Drop for Grouper {
    fn drop(&mut self) {
        self.shared.report(self.metrics);
    }
}
