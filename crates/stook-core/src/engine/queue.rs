//! A stack of tasks, which may add more while they run.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub(super) struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    tasks: Vec<T>,
    running: usize,
}

/// Marks a task as running until it is dropped.
pub(super) struct Running<'a, T>(&'a Queue<T>);

impl<T> Queue<T> {
    pub fn new(tasks: Vec<T>) -> Self {
        Self { state: Mutex::new(State { tasks, running: 0 }), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, tasks: Vec<T>) {
        self.state().tasks.extend(tasks);
        self.changed.notify_all();
    }

    /// The last task added. If there is none, waits to see whether a running one adds any.
    pub fn take(&self) -> Option<(T, Running<'_, T>)> {
        let waiting =
            self.changed.wait_while(self.state(), |state| state.tasks.is_empty() && state.running > 0);
        let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
        let task = state.tasks.pop()?;
        state.running += 1;
        Some((task, Running(self)))
    }
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        self.0.state().running -= 1;
        self.0.changed.notify_all();
    }
}
