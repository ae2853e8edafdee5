//! What is read against what was written, and files that are damaged.

mod support;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use stook_scan::{ReadOptions, Result, TableOptions};

use support::{in_types_of, levels, open, open_with, random, read, read_batches, scan};

fn write(path: &Path, batch: &RecordBatch, properties: WriterProperties) -> PathBuf {
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
    path.to_owned()
}

fn column_file(path: &Path, name: &str, column: impl Array + 'static) -> PathBuf {
    write(
        path,
        &RecordBatch::try_from_iter([(name, Arc::new(column) as ArrayRef)]).unwrap(),
        WriterProperties::default(),
    )
}

fn read_files(paths: &[PathBuf]) -> Result<RecordBatch> {
    read(&open(paths)?, ReadOptions::default())
}

fn random_file(rng: &mut Rng, path: &Path, most_rows: usize) -> RecordBatch {
    let rows = rng.usize(1..most_rows);
    let codecs = [
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::LZ4_RAW,
        Compression::BROTLI(Default::default()),
    ];
    let codec = rng.choice(codecs).unwrap();
    let mut properties = WriterProperties::builder()
        .set_writer_version(rng.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap())
        .set_compression(
            rng.choice([Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::SNAPPY, codec]).unwrap(),
        )
        .set_dictionary_enabled(rng.u8(..4) > 0)
        .set_dictionary_page_size_limit(rng.choice([200, 1 << 20]).unwrap())
        .set_write_batch_size(rng.usize(5..300))
        .set_data_page_row_count_limit(rng.choice([30, 700, 20_000]).unwrap())
        .set_max_row_group_row_count(Some(rng.usize(rows / 4..=rows) + 1));
    if rng.bool() {
        properties = properties.set_encoding(Encoding::PLAIN);
    }
    let column = |index| {
        let data_type = rng.choice(random::key_types()).unwrap();
        let column = random::Source::new(rng, &data_type).column(rng, rows);
        let column = match column.as_any_dictionary_opt() {
            Some(dictionary) => arrow::compute::take(dictionary.values(), dictionary.keys(), None).unwrap(),
            None => column,
        };
        let nullable = column.null_count() > 0 || rng.bool();
        (format!("c{index}"), column, nullable)
    };
    let batch = RecordBatch::try_from_iter_with_nullable((0..3).map(column)).unwrap();
    write(path, &batch, properties.build());
    batch
}

#[test]
fn random_files_read_back_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("random.parquet");
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let written = random_file(rng, &path, 4000);
        let table = open(std::slice::from_ref(&path)).unwrap();
        let options = ReadOptions {
            batch_rows: rng.choice([13, 1000, 32768]).unwrap(),
            simd: rng.choice(levels::levels()).unwrap(),
            unchecked_text: Some(rng.usize(..6)),
            least_part_rows: rng.choice([50, 300, 1 << 16]).unwrap(),
            ..ReadOptions::default()
        };
        assert!(read(&table, options).unwrap() == in_types_of(&table, &written), "seed {seed}");
    }
}

#[test]
fn codes_of_every_width_are_unpacked_by_every_back_end() {
    let folder = tempfile::tempdir().unwrap();
    for width in 0..=18 {
        let mut rng = Rng::with_seed(width);
        let values = (0..1 << width).chain(std::iter::repeat_with(|| rng.i32(0..1 << width)).take(5000));
        let values = Int32Array::from_iter_values(values);
        let properties = WriterProperties::builder().set_dictionary_page_size_limit(1 << 24).build();
        let batch = RecordBatch::try_from_iter([("v", Arc::new(values) as ArrayRef)]).unwrap();
        let table = open(&[write(&folder.path().join("codes"), &batch, properties)]).unwrap();
        for simd in levels::levels() {
            let options = ReadOptions { batch_rows: 1001, simd, ..ReadOptions::default() };
            assert!(
                read_batches(&table, options)
                    .unwrap()
                    .iter()
                    .all(|it| it.column(0).as_any_dictionary_opt().is_some())
            );
            assert_eq!(read(&table, options).unwrap().columns(), batch.columns(), "width {width}");
        }
    }
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.parquet");
    let mut errors = 0;
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        random_file(rng, &path, 300);
        let whole = std::fs::read(&path).unwrap();
        for _ in 0..60 {
            let mut bytes = whole.clone();
            bytes[rng.usize(..whole.len())] = rng.u8(..);
            let is_cut = rng.u8(..10) == 0;
            bytes.truncate(if is_cut { rng.usize(..whole.len()) } else { whole.len() });
            std::fs::write(&path, bytes).unwrap();
            match open(std::slice::from_ref(&path)).and_then(|it| {
                read_batches(&it, ReadOptions { least_part_rows: 40, ..ReadOptions::default() })
            }) {
                // Without checksums, a changed value cannot be told from a true one.
                Ok(batches) => assert!(
                    !is_cut
                        && batches
                            .iter()
                            .flat_map(RecordBatch::columns)
                            .all(|it| it.to_data().validate_nulls().is_ok())
                ),
                Err(error) => {
                    assert!(error.to_string().contains("damaged.parquet"), "{error}");
                    errors += 1;
                }
            }
        }
    }
    assert!(errors > 500, "{errors}");
}

#[test]
fn a_file_that_changes_after_its_footer_was_read_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = column_file(&folder.path().join("a"), "v", Int64Array::from_iter_values(0..900_000));
    let table = open(std::slice::from_ref(&path)).unwrap();
    let mut opened = scan(&table, ReadOptions::default()).unwrap().source();
    opened.next().unwrap().unwrap();
    File::options().write(true).open(&path).unwrap().set_len(100).unwrap();
    assert!(opened.find_map(Result::err).unwrap().to_string().contains("the file ends"));
    assert!(read(&table, ReadOptions::default()).unwrap_err().to_string().contains("it changed after"));
}

#[test]
fn one_row_group_is_shared_among_threads() {
    let folder = tempfile::tempdir().unwrap();
    let path = column_file(&folder.path().join("a"), "v", Int32Array::from_iter_values(0..1_000_000));
    let scan = scan(&open(&[path]).unwrap(), ReadOptions::default()).unwrap();
    let mut sources: Vec<_> = (0..8).map(|_| scan.source()).collect();
    let first: usize = sources.iter_mut().map(|source| source.next().unwrap().unwrap().num_rows()).sum();
    let rest: usize = sources.into_iter().flatten().map(|batch| batch.unwrap().num_rows()).sum();
    assert_eq!((first + rest, scan.progress().row_groups), (1_000_000, (1, 1)));
}

#[test]
fn long_values_come_in_small_batches() {
    let folder = tempfile::tempdir().unwrap();
    let values = StringArray::from_iter_values((0..300).map(|row| format!("{row:03}").repeat(60_000)));
    let batch = RecordBatch::try_from_iter([("v", Arc::new(values) as ArrayRef)]).unwrap();
    for encoding in [Encoding::PLAIN, Encoding::DELTA_LENGTH_BYTE_ARRAY] {
        let properties =
            WriterProperties::builder().set_dictionary_enabled(false).set_encoding(encoding).build();
        let table = open(&[write(&folder.path().join("a"), &batch, properties)]).unwrap();
        let batches = read_batches(&table, ReadOptions::default()).unwrap();
        assert!(batches.iter().all(|batch| batch.num_rows() < 40), "{encoding}");
    }
}

#[test]
fn a_page_that_declares_an_absurd_size_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let batch =
        RecordBatch::try_from_iter([("v", Arc::new(Int64Array::from(vec![1; 9])) as ArrayRef)]).unwrap();
    let path = write(
        &folder.path().join("a"),
        &batch,
        WriterProperties::builder().set_compression(Compression::LZ4_RAW).build(),
    );
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[7..12].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]);
    std::fs::write(&path, bytes).unwrap();
    assert!(
        read_files(&[path])
            .unwrap_err()
            .to_string()
            .contains("a page declares a size above the memory limit")
    );
}

#[test]
fn files_are_united_by_name_without_loss() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let decimal = |value, precision, scale| {
        Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap()
    };
    let (coarse, fine) =
        (column_file(&at("a"), "v", decimal(15, 3, 1)), column_file(&at("b"), "V", decimal(2_500_125, 7, 3)));
    let other = column_file(&at("c"), "w", StringArray::from(vec!["x"]));
    let united = read_files(&[coarse.clone(), fine, other]).unwrap();
    assert_eq!(
        cast(united.column(0), &DataType::Utf8).unwrap().as_string(),
        &StringArray::from(vec![Some("1.500"), Some("2500.125"), None])
    );
    assert_eq!(united.column(1).null_count(), 2);

    let float = column_file(&at("d"), "v", Float64Array::from(vec![0.5]));
    let (small, large) = (
        column_file(&at("e"), "v", Int64Array::from(vec![3])),
        column_file(&at("f"), "v", Int64Array::from(vec![(1 << 53) + 1])),
    );
    assert_eq!(
        read_files(&[small, float.clone()]).unwrap().column(0).as_primitive::<Float64Type>().values(),
        &[3.0, 0.5]
    );
    assert!(read_files(&[large, float]).unwrap_err().to_string().contains("too many digits"));
    let text = column_file(&at("text"), "v", StringArray::from(vec!["1.5"]));
    assert!(read_files(&[coarse, text]).unwrap_err().to_string().contains("column 'v' is LargeUtf8"));
}

#[test]
fn a_path_stands_for_every_data_file_below_it() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    for name in [
        "a.parquet",
        "_b.parquet",
        "_SUCCESS",
        ".a.crc",
        "x/000000_0",
        "x/y/c.parquet",
        "_temporary/d.parquet",
        "[z]/e",
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "k\n1\n").unwrap();
    }
    let options = TableOptions {
        format: Some(stook_scan::Format::Csv),
        filename: Some("f".into()),
        ..TableOptions::default()
    };
    let find = |path: &str| {
        let table = open_with(&[format!("{root}{path}").into()], options.clone()).unwrap();
        let files = table.path_values("f").unwrap().as_string::<i64>().iter().flatten();
        files.map(|file| &file[root.len() + 1..]).collect::<Vec<_>>().join(" ")
    };
    for everything in ["", "/*", "/**", "/**/*"] {
        assert_eq!(find(everything), "[z]/e _b.parquet a.parquet x/000000_0 x/y/c.parquet");
    }
    assert_eq!(find("/*.parquet"), "_b.parquet a.parquet");
    assert_eq!(find("/**/*.parquet"), "_b.parquet a.parquet x/y/c.parquet");
    assert_eq!(find("/_temporary/*"), "_temporary/d.parquet");
    assert_eq!(find("/[z]"), "[z]/e");
    std::fs::create_dir(folder.path().join("_2024")).unwrap();
    std::fs::write(folder.path().join("_2024").join(OsStr::from_bytes(b"caf\xe9.odd")), "k\n1\n").unwrap();
    assert_eq!(find("/**/*.odd"), "_2024/caf\u{fffd}.odd");
    assert!(open(&[format!("{root}/*.csv").into()]).unwrap_err().to_string().starts_with("no file matches"));
}
