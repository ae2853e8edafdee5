//! Files and folders that take their names only once they are whole.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::cells::Cells;
use crate::{Error, Format, Result, Rows, Settings};

const BUFFER_BYTES: usize = 1 << 16;
/// What Hive escapes in the name of a folder, and the space.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'*')
    .add(b'/')
    .add(b':')
    .add(b'=')
    .add(b'?')
    .add(b'\\')
    .add(b'{')
    .add(b'[')
    .add(b']')
    .add(b'^');
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

fn naming(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error {
        // The library's message would name the temporary file.
        Error::Write(cause) => {
            let text = cause.to_string();
            io::Error::new(
                cause.kind(),
                format!("'{}': {}", path.display(), text.split(" at path ").next().unwrap_or(&text)),
            )
            .into()
        }
        other => other,
    }
}

fn encode(rows: Rows, settings: Settings, path: &Path, file: &File) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    match path.extension().and_then(|it| it.to_str()) {
        Some("gz") => {
            let mut packed = flate2::write::GzEncoder::new(&mut out, flate2::Compression::default());
            crate::write(rows, settings, &mut packed).and_then(|()| Ok(packed.try_finish()?))?;
        }
        Some("zst") => {
            let mut packed = zstd::Encoder::new(&mut out, 0)?;
            crate::write(rows, settings, &mut packed).and_then(|()| Ok(packed.do_finish()?))?;
        }
        _ => crate::write(rows, settings, &mut out)?,
    }
    Ok(out.flush()?)
}

/// What a path leads to, and its folder. Hidden names there are passed over by whatever reads it.
fn place_of(path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    Ok((target.parent().unwrap_or(&target).into(), target))
}

/// Writes a file, compressed if its name ends in `.gz` or `.zst`. If that fails, an older one stays.
pub fn write_file(rows: Rows, settings: Settings, path: &Path) -> Result<()> {
    let write = || {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|it| !it.is_file()) {
            return encode(rows, settings, path, &File::create(path)?);
        }
        let (folder, target) = place_of(path)?;
        let mode = old.as_ref().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file =
            tempfile::Builder::new().prefix(".stook-").permissions(mode.clone()).tempfile_in(folder)?;
        if old.is_some() {
            file.as_file().set_permissions(mode)?;
        }
        encode(rows, settings, path, file.as_file())?;
        Ok(file.persist(target).map(drop).map_err(|it| it.error)?)
    };
    write().map_err(naming(path))
}

/// Writes a folder in Hive's layout, from rows in which those of each value of `keys` lie together.
/// A folder that is there must be empty, unless it is to be replaced.
pub fn write_partitions(
    rows: Rows,
    settings: Settings,
    path: &Path,
    keys: &[usize],
    replaces: bool,
) -> Result<()> {
    let write = || {
        let is_taken = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some());
        if is_taken && !replaces {
            return Err(Error::other("the folder is not empty; OVERWRITE would replace it"));
        }
        let (folder, target) = place_of(path)?;
        let work = tempfile::Builder::new().prefix(".stook-").tempdir_in(folder)?;
        let (new, old) = (work.path().join("new"), work.path().join("old"));
        fs::create_dir(&new)?;
        write_each(rows, settings, &new, keys)?;
        if is_taken {
            fs::rename(&target, &old)?;
        }
        Ok(fs::rename(new, &target).inspect_err(|_| drop(fs::rename(old, &target)))?)
    };
    write().map_err(naming(path))
}

fn write_each(rows: Rows, settings: Settings, root: &Path, keys: &[usize]) -> Result<()> {
    let others: Vec<_> = (0..rows.schema.fields.len()).filter(|column| !keys.contains(column)).collect();
    if others.is_empty() {
        return Err(Error::other("the files need a column that is not in PARTITION_BY"));
    }
    let schema = std::sync::Arc::new(rows.schema.project(&others)?);
    let split = |batch: Result<RecordBatch>| match batch.and_then(|batch| runs(&batch, keys, &others)) {
        Ok(runs) => runs.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    };
    let (mut runs, mut files) = (rows.batches.flat_map(split).peekable(), 0..);
    let extension = Format::NAMES.iter().find(|it| it.0 == settings.format).map_or("", |it| it.1[0]);
    while let Some((folder, first)) = runs.next().transpose()? {
        fs::create_dir_all(root.join(&folder))?;
        let path = root.join(&folder).join(format!("data_{}.{extension}", files.next().unwrap_or(0)));
        let rest =
            std::iter::from_fn(|| runs.next_if(|run| run.as_ref().map_or(true, |(next, _)| *next == folder)));
        let batches = Box::new(std::iter::once(Ok(first)).chain(rest.map(|run| Ok(run?.1))));
        encode(Rows { schema: schema.clone(), batches }, settings, &path, &File::create(&path)?)?;
    }
    Ok(())
}

/// Each run of rows with the same keys: its folder, and its other columns.
fn runs(batch: &RecordBatch, keys: &[usize], others: &[usize]) -> Result<Vec<(PathBuf, RecordBatch)>> {
    let (keys, others, mut buffer) = (batch.project(keys)?, batch.project(others)?, String::new());
    let (cells, mut runs) = (Cells::of(&keys)?, Vec::new());
    for rows in arrow::compute::partition(keys.columns())?.ranges() {
        let mut folder = PathBuf::new();
        for (field, cells) in keys.schema_ref().fields.iter().zip(&cells) {
            let value = match cells.get(rows.start, &mut buffer)? {
                None => NULL_PARTITION.into(),
                // Text that a reader would take for NULL.
                Some(text @ ("NULL" | NULL_PARTITION)) => {
                    format!("%{:02X}{}", text.as_bytes()[0], &text[1..])
                }
                Some(text) => utf8_percent_encode(text, ESCAPED).to_string(),
            };
            folder.push(format!("{}={value}", utf8_percent_encode(field.name(), ESCAPED)));
        }
        runs.push((folder, others.slice(rows.start, rows.len())));
    }
    Ok(runs)
}
