//! The budget as DataFusion's joins and sorts see it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use stook_core::{Budget, Claim};

/// These operators may always have a quarter of the budget, and at least this much.
const LEAST_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(super) struct Pool {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    claim: Claim,
    /// The operators that can spill, and their bytes.
    spillers: usize,
    spillable: usize,
}

impl Pool {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self {
            budget: Arc::clone(budget),
            state: Mutex::new(State { claim: budget.claim(), spillers: 0, spillable: 0 }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn change(&mut self, reservation: &MemoryReservation, bytes: isize) {
        self.claim.resize(self.claim.bytes().saturating_add_signed(bytes));
        if reservation.consumer().can_spill() {
            self.spillable = self.spillable.saturating_add_signed(bytes);
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "stook"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.state().spillers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.state().spillers -= usize::from(consumer.can_spill());
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.state().change(reservation, additional as isize);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.state().change(reservation, -(shrink as isize));
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (mut state, limit) = (self.state(), self.budget.limit());
        let (consumer, least) = (reservation.consumer(), (limit / 4).max(LEAST_BYTES));
        let free = limit.saturating_sub(self.budget.used()).max(least.saturating_sub(state.claim.bytes()));
        let name = consumer.name().to_lowercase();
        let fits = if consumer.can_spill() {
            // They count less than they use, so they get only half of what is left, in even shares.
            let share = free.saturating_add(state.spillable) / 2 / state.spillers.max(1);
            reservation.size() == 0 || reservation.size() + additional <= share.max(LEAST_BYTES / 4)
        } else {
            // A merge holds a few batches of each of a bounded number of runs.
            additional <= free || name.contains("merge")
        };
        if !fits {
            let operator = if name.contains("join") {
                "a join"
            } else if name.contains("sort") || name.contains("top") {
                "a sort"
            } else {
                "the query"
            };
            return resources_err!("{operator} needs more memory than the memory limit allows");
        }
        state.change(reservation, additional as isize);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.budget.used()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.budget.limit())
    }
}
