//! The partitions of all workers, and the sweeps that keep them from growing with the input.
//!
//! Bypassed rows take memory until they are grouped. So whenever enough have gathered, the workers
//! hand them in and sweep: each takes partitions, groups them, and writes back a row for each
//! group. Memory then follows the number of groups, not of rows. Once rows have gone to disk there are
//! no more sweeps, which would only read them back to write them again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::partition::Partition;

/// A sweep reads all of the last one's groups again, so it waits for this many times their bytes.
const GROWTH: usize = 3;
/// Sweeps start this many times sooner where they shrink rows about `EARLY_GROWTH` times. Slabs that are used
/// again then save more time than the sweeps take.
const EARLY: usize = 12;
const EARLY_GROWTH: usize = 8;
/// Whether a sweep pays is judged from this many whole partitions.
const TRIAL_PARTITIONS: usize = 4;

#[derive(Debug)]
pub(super) struct Exchange {
    state: Mutex<State>,
    least_threshold: usize,
}

#[derive(Debug, Default)]
struct State {
    partitions: Vec<Partition>,
    /// The bytes in `partitions`, and those that workers have reported and not yet handed in.
    stored: usize,
    held: usize,
    /// The bytes at which the next sweep starts.
    threshold: usize,
    /// The rows that the workers have reported, in all and when the last sweep started.
    rows: usize,
    rows_at_sweep: usize,
    expected_rows: Option<usize>,
    /// How many sweeps have started.
    sweeps: usize,
    sweep: Sweep,
}

#[derive(Debug, Default)]
struct Sweep {
    /// The partitions not yet taken.
    waiting: std::ops::Range<usize>,
    held_at_start: usize,
    /// It goes on if it makes rows this many times smaller.
    least_gain: usize,
    done: usize,
    written: usize,
    /// Of the partitions that were swept after most workers had joined: how many, their bytes
    /// before, and their bytes after.
    trial: (usize, usize, usize),
}

impl Exchange {
    pub fn new(partitions: usize, sweep_bytes: usize) -> Self {
        let partitions = (0..partitions).map(|_| Partition::default()).collect();
        let state = State { partitions, threshold: sweep_bytes / EARLY, ..State::default() };
        Self { state: Mutex::new(state), least_threshold: sweep_bytes }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn expect_rows(&self, rows: usize) {
        self.state().expected_rows = Some(rows);
    }

    /// Takes a worker's partitions, of whose bytes it has `reported` this many.
    pub fn hand_in(&self, partitions: Vec<Partition>, reported: usize) {
        let bytes: usize = partitions.iter().map(Partition::bytes).sum();
        let mut state = self.state();
        state.held -= reported;
        state.stored += bytes;
        state.partitions.iter_mut().zip(partitions).for_each(|(runs, more)| runs.append(more));
    }

    pub fn is_empty(&self) -> bool {
        self.state().partitions.iter().all(Partition::is_empty)
    }

    pub fn take_all(&self) -> Vec<Partition> {
        self.state().partitions.iter_mut().map(std::mem::take).collect()
    }

    /// Counts a worker's new rows and bytes, and starts a sweep if one is due. Returns how many
    /// have started.
    pub fn report(&self, rows: usize, bytes: usize) -> usize {
        let mut state = self.state();
        state.rows += rows;
        state.held += bytes;
        let total = state.stored + state.held;
        if total >= state.threshold
            && state.sweep.done == state.sweep.waiting.start
            && state.sweep.waiting.is_empty()
        {
            // Until the sweep shows what it saves, assume that it saves nothing.
            state.threshold =
                if total < self.least_threshold { self.least_threshold.min(2 * total) } else { 2 * total };
            let since_last = state.rows - state.rows_at_sweep;
            let ends_soon =
                state.expected_rows.is_some_and(|expected| expected <= state.rows + since_last / 2);
            if !ends_soon {
                state.rows_at_sweep = state.rows;
                state.sweep = Sweep {
                    waiting: 0..state.partitions.len(),
                    held_at_start: state.held,
                    least_gain: if total < self.least_threshold { EARLY_GROWTH / 2 } else { 2 },
                    ..Sweep::default()
                };
                state.sweeps += 1;
            }
        }
        state.sweeps
    }

    /// The runs of the next partition to sweep, and their bytes.
    pub fn take_for_sweep(&self) -> Option<(Partition, usize)> {
        let mut state = self.state();
        let partition = state.sweep.waiting.next()?;
        let runs = std::mem::take(&mut state.partitions[partition]);
        let bytes = runs.bytes();
        state.stored -= bytes;
        Some((runs, bytes))
    }

    /// Records what sweeping one partition saved, and ends a sweep that does not pay.
    pub fn swept(&self, read: usize, written: usize) {
        let state = &mut *self.state();
        let sweep = &mut state.sweep;
        sweep.done += 1;
        sweep.written += written;
        let (count, before, after) = &mut sweep.trial;
        if 4 * state.held <= sweep.held_at_start {
            (*count, *before, *after) = (*count + 1, *before + read, *after + written);
        }
        if sweep.done == state.partitions.len() {
            let late = self.least_threshold.max(GROWTH * sweep.written);
            state.threshold =
                sweep.written + late.min((self.least_threshold / EARLY).max(EARLY_GROWTH * sweep.written));
        } else if *count >= TRIAL_PARTITIONS && sweep.least_gain * *after > *before {
            sweep.waiting.end = sweep.waiting.start;
        }
    }
}
