//! A table of groups that, when full, overflows into partitions.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::giant::Giant;
use super::plan::Shared;
use super::policy::{Churn, Sample, TableUse};
use super::{Metrics, Step};
use crate::aggregate::Accumulators;
use crate::column::{self, slice_all, take_all};
use crate::keys::{DirectIndex, Keys};
use crate::partition::{Content, Partition, Partitioner, Radix, ReadBuffers, Weights};
use crate::table::KeyTable;
use crate::{Claim, Result};

/// Splitting cannot make the state of so few groups smaller, unless it grows with their rows.
const MIN_GROUPS_TO_SPLIT: usize = 8;
/// A table is full this many times sooner if memory is short, or if it only keeps the input's rows.
const SMALL_TABLE: usize = 8;
/// And this many times sooner if each row of the input probes it: past that, partitioning is quicker.
const PROBED_TABLE: usize = 3;
/// And this many times sooner while it churns.
const CHURNING_TABLE: usize = 16;
/// State is kept by dictionary code only up to this size for each group. A sketch is slow to start anew.
const LIGHT_STATE_BYTES: usize = 1024;
/// The budget, which all threads share, is told of memory in steps of this size.
const CLAIM_STEP: usize = 256 << 10;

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
    churn: Churn,
    /// Present while rows bypass the table, which is then empty.
    bypass: Option<Sample>,
    giant: Option<Giant>,
    claim: Claim,
    groups: Vec<u32>,
    hashes: Vec<u64>,
    buffers: ReadBuffers,
    pub metrics: Metrics,
}

impl Grouper {
    pub fn new(shared: &Arc<Shared>, radix: Option<Radix>) -> Result<Self> {
        let mut grouper = Self {
            shared: Arc::clone(shared),
            table: KeyTable::default(),
            direct: DirectIndex::new(&shared.tuning),
            accumulators: Accumulators::new(&shared.set)?,
            by_code: None,
            partitioner: None,
            table_use: TableUse::default(),
            churn: Churn::Unseen,
            bypass: None,
            giant: None,
            claim: shared.pool.workspace.budget.claim(),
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
        self.partitioner = radix.map(|radix| Partitioner::new(&self.shared.pool, radix, &self.shared.tuning));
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
        let is_light =
            || !shared.set.grows() && self.accumulators.used_bytes() <= LIGHT_STATE_BYTES * self.table.len();
        if let Some(codes) = self.direct.settled_codes(keys).filter(|_| is_light()) {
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
        if keys.is_empty() && self.bypass.is_none() {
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
        let (shared, state_bytes) = (Arc::clone(&self.shared), self.accumulators.used_bytes());
        self.count_memory(state_bytes);
        let (budget, grows) = (&shared.pool.workspace.budget, shared.set.grows());
        let is_first = self.partitioner.as_ref().is_some_and(Partitioner::is_first);
        let is_small = is_first && (grows || budget.used() > budget.limit());
        let is_churning = is_first && self.churn == Churn::Small;
        let divisor = if is_churning {
            CHURNING_TABLE
        } else if is_small {
            SMALL_TABLE
        } else if is_first && !self.direct.is_in_use() {
            PROBED_TABLE
        } else {
            1
        };
        let limit = shared.tuning.table_bytes / divisor;
        let (used, groups) = (self.table.used_bytes() + state_bytes, self.table.len());
        self.table_use.record(&self.groups, groups, 2 * used > limit);
        // The partitions of a Partial step are handed on while they are small.
        let has_giants = grows && (shared.step != Step::Partial || is_first);
        if self.partitioner.is_none() || groups <= MIN_GROUPS_TO_SPLIT && !has_giants {
            return Ok(());
        }
        let (is_full, capacity) = (used > limit, (groups.saturating_mul(limit) / used).max(groups));
        if is_full && grows {
            let keeps_rows = self.table_use.keeps_rows(state_bytes);
            self.metrics.flushes += 1;
            self.flush(has_giants && !is_first && !self.has_partitioned())?;
            if keeps_rows && self.giant.is_none() {
                self.bypass = Some(Sample::new(usize::MAX, shared.tuning.simd));
            }
            return Ok(());
        }
        if is_full && !self.table_use.paid(groups) && is_churning {
            self.churn = Churn::Large;
            return Ok(());
        }
        // The rows of a partition may end at any time, so there a forecast would only add splits.
        if is_full && !self.table_use.paid(groups) || is_first && self.table_use.is_hopeless(groups, capacity)
        {
            return self.start_bypass(capacity);
        }
        if is_full { self.make_room(limit) } else { Ok(()) }
    }

    /// Empties the table, and sends rows past it until a sample shows that it would pay.
    fn start_bypass(&mut self, capacity: usize) -> Result<()> {
        self.metrics.flushes += 1;
        (self.bypass, self.churn) = (Some(Sample::new(capacity, self.shared.tuning.simd)), Churn::Unseen);
        self.flush_all()?;
        (self.table, self.accumulators) = (KeyTable::default(), Accumulators::new(&self.shared.set)?);
        self.count_memory(0);
        Ok(())
    }

    fn count_memory(&mut self, state_bytes: usize) {
        let table_bytes = self.table.memory() + self.direct.memory();
        self.metrics.memory = self.metrics.memory.max(table_bytes + state_bytes);
        // State is copied when it is flushed or read.
        let claimed = (table_bytes + 2 * state_bytes).next_multiple_of(CLAIM_STEP);
        if claimed != self.claim.bytes() {
            self.claim.resize(claimed);
        }
    }

    fn make_room(&mut self, limit: usize) -> Result<()> {
        self.metrics.flushes += 1;
        self.flush_cold()?;
        if self.churn == Churn::Unseen {
            self.churn = Churn::Small;
        }
        // Hot groups that are large would be moved again and again, and free little.
        if 4 * (self.table.used_bytes() + self.accumulators.used_bytes()) > 3 * limit {
            self.flush_all()?;
        }
        Ok(())
    }

    fn partition(&mut self, keys: Keys, content: Content, values: &[ArrayRef]) -> Result<()> {
        let shared = &self.shared;
        shared.hasher.hash_records(&keys.words, keys.width, &mut self.hashes);
        let partitioner = self.partitioner.as_mut().expect("only a grouper with a radix partitions");
        let weights = match (shared.ranked_count(), content) {
            (None, _) => Weights::Unknown,
            (Some(_), Content::Arguments(_)) => Weights::One,
            (Some(count), Content::State) => Weights::Each(column::values(&values[count])),
        };
        partitioner.append(shared.row_schema(content), keys, &self.hashes, values, weights)
    }

    /// Hands on the cold groups, and compacts the hot ones into a table of their own.
    fn flush_cold(&mut self) -> Result<()> {
        let (cold, hot) = self.table_use.cold_and_hot(self.table.groups());
        let state = self.take_state()?;
        let full = self.take_table();
        if self.churn != Churn::Unseen {
            self.table = KeyTable::with_slots_of(&full);
        }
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
        self.flush(false)
    }

    /// Empties the table. A giant must be found before any of its rows has gone to a partition.
    fn flush(&mut self, looks_for_giant: bool) -> Result<()> {
        let (shared, state) = (Arc::clone(&self.shared), self.take_state()?);
        let mut full = self.take_table();
        if looks_for_giant && self.giant.is_none() {
            self.giant = Giant::find(&shared, &full, &state);
        }
        let (all, mut of_giant) = (full.groups(), [full.groups().end]);
        if let Some(giant) = &mut self.giant {
            full.lookup(&giant.key(), &shared.hasher, &mut of_giant);
            if all.contains(&of_giant[0]) {
                giant.add(&shared, &state, of_giant[0], all.len() == 1)?;
            }
        }
        for groups in [all.start..of_giant[0], all.start.max(of_giant[0] + 1)..all.end] {
            for_each_chunk(&full, groups, &state, shared.tuning.chunk_rows, |keys, state| {
                self.partition(keys, Content::State, state)
            })?;
        }
        self.table = full;
        self.clear_table();
        Ok(())
    }

    /// Adds rows that were partitioned.
    pub fn add_runs(&mut self, runs: Partition) -> Result<()> {
        let (shared, mut buffers) = (Arc::clone(&self.shared), std::mem::take(&mut self.buffers));
        for run in runs.into_runs() {
            let mut run = run?;
            while run.len() > 0 {
                shared.pool.workspace.go_on()?;
                let content = run.content();
                let (keys, values) = run.read(shared.tuning.chunk_rows, shared.tuning.simd, &mut buffers)?;
                self.add(keys, content, &values)?;
            }
        }
        self.buffers = buffers;
        Ok(())
    }

    /// Groups the rows of one partition, however many, and writes its groups back to it.
    pub fn regroup(&mut self, runs: Partition) -> Result<()> {
        self.metrics.swept_partitions += 1;
        let partitioner = self.partitioner.take();
        self.add_runs(runs)?;
        self.partitioner = partitioner;
        self.flush_all()
    }

    pub fn partitioned_bytes(&self) -> usize {
        self.partitioner.as_ref().map_or(0, Partitioner::bytes)
    }

    /// Passes on its metrics so far.
    pub fn report(&mut self) {
        self.shared.report(std::mem::take(&mut self.metrics));
    }

    /// Adds the groups of another table.
    pub fn absorb(&mut self, other: &mut Self) -> Result<()> {
        let state = other.take_state()?;
        for_each_chunk(
            &other.table,
            other.table.groups(),
            &state,
            self.shared.tuning.chunk_rows,
            |keys, state| self.add(keys, Content::State, state),
        )
    }

    fn take_table(&mut self) -> KeyTable {
        let full = std::mem::take(&mut self.table);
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

    /// Flushes every group and returns the partitions.
    pub fn take_partitions(&mut self) -> Result<Vec<Partition>> {
        self.flush_all()?;
        Ok(self.partitioner.take().map_or(Vec::new(), Partitioner::finish))
    }

    /// Returns the partitions so far, and leaves the table as it is.
    pub fn take_cold_partitions(&mut self) -> Vec<Partition> {
        let (shared, radix) = (&self.shared, Radix::first(&self.shared.tuning));
        let empty = Partitioner::new(&shared.pool, radix, &shared.tuning);
        self.partitioner.replace(empty).map_or(Vec::new(), Partitioner::finish)
    }

    /// Whether the table no longer holds all of its groups' rows.
    pub fn has_overflowed(&self) -> bool {
        self.has_partitioned() || self.giant.is_some()
    }

    /// The giant, once the partitions have been taken.
    pub fn take_giant(&mut self) -> Option<Giant> {
        self.giant.take().inspect(|_| self.metrics += Metrics { giants: 1, groups: 1, ..Metrics::default() })
    }
}

fn for_each_chunk(
    table: &KeyTable,
    groups: std::ops::Range<u32>,
    state: &[ArrayRef],
    chunk_rows: usize,
    mut visit: impl FnMut(Keys, &[ArrayRef]) -> Result<()>,
) -> Result<()> {
    groups.clone().step_by(chunk_rows).try_for_each(|start| {
        let rows = chunk_rows.min((groups.end - start) as usize);
        visit(table.keys_in(start..start + rows as u32), &slice_all(state, start as usize, rows))
    })
}

impl Drop for Grouper {
    fn drop(&mut self) {
        self.report();
    }
}
