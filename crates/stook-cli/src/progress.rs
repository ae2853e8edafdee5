//! A progress bar on standard error, for a long query on a terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use stook::Progress;

/// A quicker query shows none.
const DELAY: Duration = Duration::from_millis(500);

/// Clones are the same bar.
#[derive(Clone)]
pub struct Bar {
    bar: ProgressBar,
    started: Instant,
    is_shown: bool,
}

impl Bar {
    pub fn new() -> Self {
        Self { bar: ProgressBar::hidden(), started: Instant::now(), is_shown: io::stderr().is_terminal() }
    }

    pub fn update(&self, Progress { rows, expected_rows }: Progress) {
        if !self.is_shown || self.bar.is_finished() || self.started.elapsed() < DELAY {
            return;
        }
        let template = match expected_rows {
            Some(expected) if rows < expected => "{wide_bar} {percent:>3}%  {rate} rows/s  {eta} left",
            _ if rows > 0 => "{spinner} {human_pos} rows read  {rate} rows/s  {elapsed}",
            _ => "{spinner} {elapsed}",
        };
        let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = write!(out, "{}", HumanCount(state.per_sec() as u64));
        };
        self.bar.set_style(
            ProgressStyle::with_template(template).expect("a valid template").with_key("rate", rate),
        );
        self.bar.set_length(expected_rows.unwrap_or(0) as u64);
        self.bar.set_position(rows as u64);
        if self.bar.is_hidden() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.tick();
    }

    /// Removes it for good.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
