//! Counts of what an aggregation did.

/// What an aggregation has done, summed over its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    /// Rows consumed.
    pub rows: usize,
    /// Rows whose group was found in an array, without hashing.
    pub direct_rows: usize,
    /// Rows that went to a partition without passing through a table.
    pub bypassed_rows: usize,
    /// Times that a full table handed on its cold groups.
    pub flushes: usize,
    /// Times that a table was taken up again after a bypass.
    pub resumes: usize,
    /// Partitions that were grouped early, to save memory.
    pub swept_partitions: usize,
    /// Partitions that held rows.
    pub partitions: usize,
    /// Partitions, or sets of small ones, that were not grouped because none of their groups could rank.
    pub skipped_partitions: usize,
    /// Times that phase 2 had to split its rows again.
    pub splits: usize,
    /// Groups in the result.
    pub groups: usize,
    /// Bytes written to spill files.
    pub spilled_bytes: usize,
    /// Groups too large for a table, whose results were made from pieces.
    pub giants: usize,
    /// The most bytes that each table and its state took, plus those of all slabs.
    pub memory: usize,
}

impl std::ops::AddAssign for Metrics {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.direct_rows += other.direct_rows;
        self.bypassed_rows += other.bypassed_rows;
        self.flushes += other.flushes;
        self.resumes += other.resumes;
        self.partitions += other.partitions;
        self.swept_partitions += other.swept_partitions;
        self.skipped_partitions += other.skipped_partitions;
        self.splits += other.splits;
        self.groups += other.groups;
        self.spilled_bytes += other.spilled_bytes;
        self.giants += other.giants;
        self.memory += other.memory;
    }
}
