//! Runs a file of SQL cases.
//!
//! A case is a statement on a line that starts with `> `, then what it must give: its rows with
//! ` | ` between values, in any order unless it has an ORDER BY; or `error: ` and a part of the
//! message; `shows: ` and parts of the output, joined by ` & `; or `columns: ` and the names.
//! `= name: query` writes a Parquet file for the
//! cases after it, and `$DIR` is the folder of those files.

use std::fs::File;
use std::path::Path;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use stook::Session;

fn answer(session: &Session, sql: &str, wants_names: bool) -> stook::Result<Vec<String>> {
    let result = session.sql(sql)?;
    if wants_names {
        let names: Vec<_> = result.schema().fields.iter().map(|field| field.name().clone()).collect();
        return Ok(vec![format!("columns: {}", names.join(" | "))]);
    }
    let (options, mut lines) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in result {
        let batch = batch?;
        let columns: Vec<_> =
            batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
        let line =
            |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" | ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    Ok(lines)
}

fn write_file(session: &Session, path: &Path, sql: &str) {
    let result = session.sql(sql).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(1000))
        .set_dictionary_page_size_limit(2000);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = ArrowWriter::try_new(
        File::create(path).unwrap(),
        result.schema(),
        Some(properties.set_write_batch_size(50).build()),
    )
    .unwrap();
    result.for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.close().unwrap();
}

/// Whether the statement has an ORDER BY outside all brackets.
fn is_ordered(sql: &str) -> bool {
    sql.rsplit_once("ORDER BY")
        .is_some_and(|(_, rest)| rest.matches('(').count() == rest.matches(')').count())
}

pub fn check(cases: &str, sessions: &[Session], applies: fn(&str) -> bool) {
    let folder = tempfile::tempdir().unwrap();
    let cases = cases.replace("$DIR", folder.path().to_str().unwrap());
    let mut lines = cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut failures = Vec::new();
    while let Some(line) = lines.next() {
        if let Some((name, sql)) = line.strip_prefix("= ").and_then(|it| it.split_once(": ")) {
            write_file(&sessions[0], &folder.path().join(name), sql);
            continue;
        }
        let sql = line.strip_prefix("> ").expect("a statement");
        let mut expected: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|it| !it.starts_with(['>', '=']))).collect();
        let directive = |name| expected.first().and_then(|line| line.strip_prefix(name));
        let (error, shows, wants_names) =
            (directive("error: "), directive("shows: "), directive("columns: ").is_some());
        for (index, session) in sessions.iter().enumerate().filter(|_| applies(sql)) {
            let mut found = answer(session, sql, wants_names);
            if let Some(lines) = found.as_mut().ok().filter(|_| !is_ordered(sql)) {
                lines.sort();
                expected.sort();
            }
            let is_right = match (&found, error, shows) {
                (Err(found), Some(part), _) => found.to_string().contains(part),
                (Ok(found), _, Some(parts)) => parts.split(" & ").all(|part| found.concat().contains(part)),
                (Ok(found), ..) => *found == expected,
                _ => false,
            };
            if !is_right {
                failures.push(format!("{sql}\n  in session {index} gave {found:?}\n  expected {expected:?}"));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// A test for each file, which passes its text to `$check`.
macro_rules! for_each_file {
    ($check:ident) => {
        cases::for_each_file!($check: aggregates, dialect, files, grouping, keys, names, numbers, spellings, windows);
    };
    ($check:ident: $($name:ident),+) => {$(
        #[test]
        fn $name() {
            $check(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../stook/tests/cases/", stringify!($name), ".txt")));
        }
    )+};
}
pub(crate) use for_each_file;
