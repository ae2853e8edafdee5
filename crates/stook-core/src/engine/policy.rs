//! Decides when a table pays, and which of its groups stay in a flush.

use fearless_simd::{Level, dispatch};

/// A table pays while each group that it takes in stands for at least this many rows. A flushed
/// group is wider than a row and is handled three times, where a bypassed row is handled once.
const PAYING_ROWS_PER_GROUP: usize = 4;

/// Hot groups are found from one row in this many.
const COUNTED_STEP: usize = 3;

/// The first checkpoint of a forecast is at this fraction of a full table.
const FORECAST_FROM: usize = 16;

/// The sample is the keys of one hash value in this many.
const SAMPLE_STEP: u64 = 256;
/// A sample aims at no fewer keys than this, so small tables sample more densely.
const SAMPLE_KEYS: u64 = 256;

/// A table churns if it pays but keeps filling. Its hot groups are then mostly few, and the others only pass
/// through, which is quicker in a small table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Churn {
    Unseen,
    Small,
    /// The small table did not pay.
    Large,
}

/// How a table has done since its last flush.
#[derive(Debug, Default)]
pub(super) struct TableUse {
    rows: usize,
    groups_at_start: usize,
    /// Rows for each group, counted only once the table is half full.
    uses: Vec<u32>,
    forecast: Forecast,
}

impl TableUse {
    pub fn restart(&mut self, groups: usize) {
        self.rows = 0;
        self.groups_at_start = groups;
        self.uses.clear();
        self.forecast = Forecast::default();
    }

    pub fn record(&mut self, row_groups: &[u32], groups: usize, nearly_full: bool) {
        self.rows += row_groups.len();
        // Once every group has had its chance, further counting would only slow a table that
        // may never fill.
        if nearly_full && self.rows < 4 * PAYING_ROWS_PER_GROUP * groups {
            self.uses.resize(groups, 0);
            row_groups.iter().step_by(COUNTED_STEP).for_each(|&group| self.uses[group as usize] += 1);
        }
    }

    /// Whether a table that started empty should give up before it is full.
    pub fn is_hopeless(&mut self, groups: usize, capacity: usize) -> bool {
        self.groups_at_start == 0 && self.forecast.is_hopeless(self.rows, groups, capacity)
    }

    /// Whether the state is about as large as the rows, so that no table will ever pay.
    pub fn keeps_rows(&self, state_bytes: usize) -> bool {
        state_bytes >= self.rows * size_of::<u32>()
    }

    pub fn paid(&self, groups: usize) -> bool {
        self.rows >= PAYING_ROWS_PER_GROUP * (groups - self.groups_at_start)
    }

    /// Splits groups into the cold ones, used no more often than the average, and the hot ones.
    /// If more than half are hot, the oldest of them go too, so that a flush always makes room.
    pub fn cold_and_hot(&self, groups: std::ops::Range<u32>) -> (Vec<u32>, Vec<u32>) {
        let uses = |group: u32| u64::from(self.uses.get(group as usize).copied().unwrap_or(0));
        let average = groups.clone().map(uses).sum::<u64>() / groups.len().max(1) as u64;
        let hot = groups.clone().filter(|&group| uses(group) > average).count();
        let mut excess = hot.saturating_sub(groups.len() / 2);
        groups.partition(|&group| {
            let is_cold = uses(group) <= average;
            let is_excess = !is_cold && excess > 0;
            excess -= usize::from(is_excess);
            is_cold || is_excess
        })
    }
}

/// Foresees, while a table is still small, that it will not pay when it is full. Filling it first
/// would cost as much as partitioning millions of rows.
#[derive(Debug, Default)]
struct Forecast {
    /// The rows and the groups at the last checkpoint.
    rows: usize,
    groups: usize,
    /// The share of rows that were hits before it, and the groups that there were meanwhile, on average.
    hit_rate: f64,
    middle: f64,
}

impl Forecast {
    /// `rows` have made `groups`, and `capacity` groups would fill the table.
    fn is_hopeless(&mut self, rows: usize, groups: usize, capacity: usize) -> bool {
        if groups < 2 * self.groups || FORECAST_FROM * groups < capacity {
            return false;
        }
        let hit_rate = 1.0 - (groups - self.groups) as f64 / (rows - self.rows).max(1) as f64;
        let middle = (groups + self.groups) as f64 / 2.0;
        // Hits rise in step with the groups if all keys are as frequent, and more slowly if not.
        let rise = ((hit_rate - self.hit_rate) / (middle - self.middle)).max(1e-12);
        let miss_rate = |groups: usize| 1.0 - hit_rate - rise * (groups as f64 - middle);
        let rows_to_fill = rows as f64 + (miss_rate(groups) / miss_rate(capacity)).ln() / rise;
        let is_hopeless = self.groups > 0
            && miss_rate(capacity) > 0.0
            && rows_to_fill < ((PAYING_ROWS_PER_GROUP - 1) * capacity) as f64;
        *self = Self { rows, groups, hit_rate, middle };
        is_hopeless
    }
}

/// Watches bypassed rows for the time when a table would pay again.
///
/// It counts the distinct keys in a fixed share of the hash values, which costs next to nothing.
#[derive(Debug)]
pub(super) struct Sample {
    /// The groups that fill the table, or `usize::MAX` if the bypass is for good.
    capacity: usize,
    step: u64,
    rows: usize,
    hashes: Vec<u64>,
    simd: Level,
}

impl Sample {
    pub fn new(capacity: usize, simd: Level) -> Self {
        let step = (capacity as u64 / SAMPLE_KEYS).min(SAMPLE_STEP).next_power_of_two();
        Self { capacity, step, rows: 0, hashes: Vec::new(), simd }
    }

    /// Returns true when the rows of late would have paid, with a margin against switching to and fro.
    pub fn table_would_pay(&mut self, hashes: &[u64]) -> bool {
        if self.capacity == usize::MAX {
            return false;
        }
        self.rows += hashes.len();
        let mask = self.step - 1;
        let is_sampled = |hash: &&u64| **hash & mask == 0;
        dispatch!(self.simd, _ => {
            let (blocks, rest) = hashes.as_chunks::<16>();
            for block in blocks {
                if block.iter().fold(false, |any, hash| any | is_sampled(&hash)) {
                    self.hashes.extend(block.iter().filter(is_sampled));
                }
            }
            self.hashes.extend(rest.iter().filter(is_sampled));
        });
        if self.rows < PAYING_ROWS_PER_GROUP * self.capacity {
            return false;
        }
        self.hashes.sort_unstable();
        self.hashes.dedup();
        let groups = self.hashes.len() * self.step as usize;
        let rows = std::mem::take(&mut self.rows);
        self.hashes.clear();
        4 * rows >= 5 * PAYING_ROWS_PER_GROUP * groups
    }
}
