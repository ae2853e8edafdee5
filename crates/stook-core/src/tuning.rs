//! Sizes that trade speed against memory. None of them changes an answer.

use fearless_simd::Level;

use crate::Budget;

const ROWS_PER_PARTITION: usize = 8192;

/// The engine's sizes. The defaults are the measured best; tests shrink them to reach rare paths.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// Rows handled at once. Their keys, hashes and group numbers should stay in the L1 cache.
    pub chunk_rows: usize,
    /// Bytes of keys and state at which a table is full: about one core's share of the L3 cache.
    pub table_bytes: usize,
    /// The first split makes `2^partition_bits` partitions. From 1 to 12.
    pub partition_bits: u32,
    /// The least size of a slab.
    pub slab_bytes: usize,
    /// Partitioned rows are grouped early, to save memory, once this many bytes have gathered.
    pub sweep_bytes: usize,
    /// A thread writes its partitions to disk only once they hold this many bytes.
    pub spill_bytes: usize,
    /// The most cells in an array that is indexed by dictionary codes or small integers.
    pub direct_cells: usize,
    /// Tables of up to this many groups in all are merged by one thread, with no partitioning.
    pub serial_merge_groups: usize,
    /// Partitions are merged together until they hold this many bytes, so that result batches are
    /// not tiny.
    pub task_bytes: usize,
    /// The bits of each hash that are kept. Clearing some makes keys collide.
    pub hash_mask: u64,
    /// The vector instructions to use.
    pub simd: Level,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            chunk_rows: 2048,
            table_bytes: 12 << 20,
            partition_bits: 9,
            // An odd number of cache lines, so that the partitions' write positions do not all
            // fall in the same cache sets.
            slab_bytes: 129 * 64,
            sweep_bytes: 600 << 20,
            spill_bytes: 4 << 20,
            direct_cells: 1 << 20,
            serial_merge_groups: 1 << 16,
            task_bytes: 256 << 10,
            hash_mask: u64::MAX,
            simd: Level::new(),
        }
    }
}

impl Tuning {
    /// These sizes, or smaller ones for an input of about so few rows. Each partition takes fresh memory.
    pub fn for_rows(self, rows: usize) -> Self {
        let partition_bits = self.partition_bits.min((rows / ROWS_PER_PARTITION).max(16).ilog2());
        // Few partitions cost little, and let all threads work on the result.
        let serial_merge_groups = self.serial_merge_groups >> (self.partition_bits - partition_bits);
        Self { partition_bits, serial_merge_groups, ..self }
    }

    /// These sizes, or smaller ones if the budget must serve `tables` tables on each thread, and
    /// each row is written to `chains` chains.
    pub(crate) fn within(self, budget: &Budget, tables: usize, chains: usize) -> Self {
        let share = (budget.share() / tables).max(2 << 20);
        // Each chain of each partition holds a slab, however few its rows.
        let partitions = share / 6 / chains / self.slab_bytes.max(1);
        Self {
            // A table's arrays grow by doubling, and a flush copies its state.
            table_bytes: self.table_bytes.min(share / 10),
            direct_cells: self.direct_cells.min(share / 64),
            partition_bits: self.partition_bits.min(partitions.max(16).ilog2()),
            sweep_bytes: self.sweep_bytes.min(budget.limit() / 3 / tables),
            serial_merge_groups: self.serial_merge_groups / budget.threads(),
            spill_bytes: self.spill_bytes.min(share / 16),
            ..self
        }
    }
}
