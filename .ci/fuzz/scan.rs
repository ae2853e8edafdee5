//! Reads any bytes as a file. Whatever comes out must be valid Arrow, since our decoders skip its checks.

#![no_main]

use std::sync::{LazyLock, Once};

use stook_scan::{Error, ReadOptions, Scan, Surroundings, Table, TableOptions};

static FILE: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());
/// A few bytes can rightly stand for billions of rows.
const MOST_BATCHES: usize = 200;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The libraries meet some damage with a panic, which the scan catches. One of ours is a finding.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let abort = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.location().is_some_and(|at| at.file().contains("stook-scan") || at.file() == file!()) {
                abort(panic);
            }
        }));
    });
    std::fs::write(FILE.path(), bytes).unwrap();
    let (path, surroundings) =
        (FILE.path().to_str().unwrap().into(), Surroundings::new(2, 64 << 20, std::env::temp_dir()));
    let options = TableOptions { ignores_errors: bytes.len() % 2 == 0, ..TableOptions::default() };
    let Ok(table) = Table::open(&[path], options, &surroundings) else { return };
    let options =
        ReadOptions { block_bytes: 1 + bytes.len() % 200, least_part_rows: 60, ..ReadOptions::default() };
    'again: loop {
        let columns = table.columns();
        let all: Vec<_> = (0..columns.schema().fields.len()).collect();
        if table.check(&columns, &all, &false.into()).is_err() {
            return;
        }
        for batch in Scan::new(&table, &columns, &all, vec![0], options, None).source().take(MOST_BATCHES) {
            match batch {
                Ok(batch) => {
                    batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap())
                }
                Err(Error::Widened(_)) => continue 'again,
                Err(_) => return,
            }
        }
        return;
    }
});
