//! Our CSV parser against the `csv` crate and Rust's own parsers of numbers.

mod support;

use std::path::Path;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use fastrand::Rng;
use stook_scan::{CsvOptions, ReadOptions, Result, TableOptions};

use support::{levels, open_with, read, scan};

fn options(csv: CsvOptions) -> TableOptions {
    TableOptions { format: Some(stook_scan::Format::Csv), csv, ..TableOptions::default() }
}

fn as_text(delimiter: u8) -> TableOptions {
    let (delimiter, quote, header) = (Some(delimiter), Some(Some(b'"')), Some(false));
    options(CsvOptions { delimiter, quote, header, all_text: true, ..CsvOptions::default() })
}

fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let row = |row| batch.columns().iter().map(|it| it.as_string::<i64>().value(row).to_owned()).collect();
    (0..batch.num_rows()).map(row).collect()
}

/// Rows with quotes, line ends and delimiters inside their fields, and quotes that are only text.
fn random_text(rng: &mut Rng, delimiter: char) -> String {
    let (width, end, quoted_share) =
        (rng.usize(2..5), rng.choice(["\n", "\r\n"]).unwrap(), rng.choice([0, 1, 5, 9]).unwrap());
    let has_oddities = rng.bool();
    let field = |rng: &mut Rng| match rng.u8(..10) < quoted_share {
        true => {
            let part = |_| {
                rng.choice(["a", "é", "\"\"", "\n", "\r\n", ",", ";", "long enough to cross a word"]).unwrap()
            };
            format!("\"{}\"", (0..4).map(part).collect::<String>())
        }
        false => {
            rng.choice(["", "b", "ccc", "ø", if has_oddities { "5\" disk" } else { "d" }]).unwrap().to_owned()
        }
    };
    let mut text = String::new();
    for _ in 0..rng.usize(1..25) {
        text += &(0..width).map(|_| field(rng)).collect::<Vec<_>>().join(&delimiter.to_string());
        text += &end.repeat(1 + usize::from(has_oddities && rng.u8(..20) == 0));
    }
    if rng.bool() { text.trim_end().into() } else { text }
}

#[test]
fn every_block_size_gives_the_rows_of_the_csv_crate() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("random.csv");
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let delimiter = rng.choice([b',', b';']).unwrap();
        let text = random_text(rng, delimiter.into());
        std::fs::write(&path, &text).unwrap();
        let mut theirs =
            csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(text.as_bytes());
        let expected: Vec<Vec<_>> =
            theirs.records().map(|row| row.unwrap().iter().map(str::to_owned).collect()).collect();
        let table = open_with(std::slice::from_ref(&path), as_text(delimiter)).unwrap();
        for block_bytes in 1..text.len() + 2 {
            let simd = rng.choice(levels::levels()).unwrap();
            let ours = read(&table, ReadOptions { block_bytes, simd, ..ReadOptions::default() }).unwrap();
            assert_eq!(cells(&ours), expected, "seed {seed}, blocks of {block_bytes}");
        }
    }
}

#[test]
fn threads_agree_on_where_records_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("quoted.csv");
    std::fs::write(&path, "a,1,\"x\nb,9,y\nz\"\n".repeat(5000)).unwrap();
    let table = open_with(&[path], as_text(b',')).unwrap();
    for block_bytes in [3, 16, 17, 100, 4096] {
        let scan = scan(&table, ReadOptions { block_bytes, ..ReadOptions::default() }).unwrap();
        let rows: Vec<_> = std::thread::scope(|scope| {
            let read = || scan.source().flat_map(|batch| cells(&batch.unwrap())).collect::<Vec<_>>();
            let threads: Vec<_> = (0..5).map(|_| scope.spawn(read)).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(rows, vec![["a", "1", "x\nb,9,y\nz"]; 5000]);
    }
}

fn column_of(path: &Path, values: &[String]) -> Result<RecordBatch> {
    std::fs::write(path, format!("v\n{}", values.join("\n"))).unwrap();
    read(&open_with(&[path.into()], options(CsvOptions::default()))?, ReadOptions::default())
}

#[test]
fn numbers_are_the_nearest_to_their_digits() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    let integers: Vec<_> = (0..50_000).map(|_| (rng.i64(..) >> rng.u8(..64)).to_string()).collect();
    let parsed = column_of(&folder.path().join("a"), &integers).unwrap();
    let expected: Vec<i64> = integers.iter().map(|it| it.parse().unwrap()).collect();
    assert_eq!(parsed.column(0).as_primitive::<Int64Type>().values(), &expected);

    let float = |_| format!("{:.*}", rng.usize(..9), (rng.f64() - 0.5) * 10_f64.powi(rng.i32(0..10)));
    let floats: Vec<_> = (0..50_000).map(float).collect();
    let parsed = column_of(&folder.path().join("b"), &floats).unwrap();
    for (value, text) in parsed.column(0).as_primitive::<Float64Type>().values().iter().zip(&floats) {
        assert_eq!(*value, text.parse::<f64>().unwrap(), "{text}");
    }
}

#[test]
fn a_late_value_that_only_looks_like_a_number_makes_text() {
    let folder = tempfile::tempdir().unwrap();
    for filler in ["12", "1.5"] {
        for odd in ["007", "-01", "+42", "1.2.3", "1-2", "-", "--1", "1:2", "00.5", "1/2", "1é", "."] {
            let values = [vec![filler.to_owned(); 50_000], vec![odd.into()]].concat();
            assert_eq!(
                cells(&column_of(&folder.path().join("a"), &values).unwrap())[49_999..],
                [[filler], [odd]]
            );
        }
    }
}

#[test]
fn any_bytes_give_valid_columns_or_an_error_of_ours() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut tables) = (folder.path().join("noise.csv"), 0);
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let parts: [&[u8]; 16] = [
            b",",
            b",",
            b";",
            b"\n",
            b"\n",
            b"\r",
            b"\"",
            b"'",
            b" ",
            b"1",
            b"0.5",
            b"a",
            b"\xc3",
            b"\xc3\xa9",
            b"2024-01-02",
            b"\0",
        ];
        std::fs::write(
            &path,
            (0..rng.usize(..40)).flat_map(|_| rng.choice(parts).unwrap()).copied().collect::<Vec<_>>(),
        )
        .unwrap();
        let options = TableOptions { ignores_errors: rng.bool(), ..options(CsvOptions::default()) };
        let reading = ReadOptions { block_bytes: rng.usize(1..80), ..ReadOptions::default() };
        match open_with(std::slice::from_ref(&path), options).and_then(|table| read(&table, reading)) {
            Ok(batch) => {
                tables +=
                    batch.columns().iter().map(|it| it.to_data().validate_full().unwrap()).count().min(1)
            }
            // That is what a caught panic says.
            Err(error) => assert!(!error.to_string().contains("damaged"), "seed {seed}: {error}"),
        }
    }
    assert!(tables > 500, "{tables}");
}
