//! Bounds on the rows of any one group, for a query that wants only the most frequent.
//!
//! Rows are counted by their partition and a few more bits of their hash. All of a group's rows fall in one
//! such share, so no group has more rows than its share. The bound is exact, not a sample.

const SHARES: usize = 8;

/// The rows of each share of one partition.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally([u64; SHARES]);

/// How many rows of the input each partitioned row stands for, at most.
#[derive(Clone, Copy)]
pub(crate) enum Weights<'a> {
    /// Nobody will ask for the bound.
    Unknown,
    One,
    Each(&'a [i64]),
}

impl Tally {
    pub const UNKNOWN: Self = Self([u64::MAX; SHARES]);

    pub fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|share| self.0[share].saturating_add(other.0[share]));
    }

    pub fn most_rows(self) -> u64 {
        self.0.into_iter().fold(0, u64::max)
    }

    /// Counts rows. Returns false if it cannot.
    pub fn count(tallies: &mut [Self], partitions: &[u16], hashes: &[u64], weights: Weights) -> bool {
        let shares =
            partitions.iter().zip(hashes).map(|(&at, &hash)| (usize::from(at), hash as usize % SHARES));
        match weights {
            Weights::Unknown => return false,
            Weights::One => shares.for_each(|(at, share)| tallies[at].0[share] += 1),
            Weights::Each(rows) => {
                shares.zip(rows).for_each(|((at, share), &rows)| tallies[at].0[share] += rows as u64)
            }
        }
        true
    }
}
