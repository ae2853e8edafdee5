//! Runs the SQL cases, each under several thread counts and engine sizes.

mod cases;

use std::num::NonZeroUsize;

use stook::{Options, Session, Tuning};

fn sessions() -> Vec<Session> {
    let tiny = Tuning {
        chunk_rows: 16,
        table_bytes: 1000,
        partition_bits: 2,
        sweep_bytes: 5000,
        serial_merge_groups: 0,
        task_bytes: 1,
        ..Tuning::default()
    };
    let session = |(threads, tuning)| {
        Session::new(Options { threads: NonZeroUsize::new(threads).unwrap(), tuning, ..Options::default() })
            .unwrap()
    };
    let spilling = Options {
        memory_limit: 3_000_000,
        tuning: Tuning { spill_bytes: 2000, ..tiny.clone() },
        ..Options::default()
    };
    let in_memory = [(1, Tuning::default()), (4, Tuning::default()), (3, tiny)].map(session);
    in_memory.into_iter().chain([Session::new(spilling).unwrap()]).collect()
}

fn check(text: &str) {
    cases::check(text, &sessions(), |_| true);
}

cases::for_each_file!(check);
cases::for_each_file!(check: plans);
