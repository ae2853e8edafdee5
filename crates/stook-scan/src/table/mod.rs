//! Files of one format as one table.

mod columns;
mod paths;
mod reading;
mod scan;
mod shares;
mod types;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::ArrayRef;

pub(crate) use columns::{Column, Evidence};
pub use columns::{Columns, UniqueNames};
pub(crate) use reading::Reading;
pub(crate) use scan::PARTS_AHEAD;
pub use scan::{Progress, Scan};
pub use types::table_type;
pub(crate) use types::widen;

use crate::error::reading;
use crate::format::{OpenFile, Opening};
use crate::input::{Handle, Input, Version};
use crate::text::Kind;
use crate::{Error, Format, Result, Surroundings, TableOptions, csv};
use columns::Union;

/// Up to this many local files of a binary format are all opened at the start.
const ALL_FILES: usize = 256;
/// Of any other table, this many are, spread from the first to the last.
const SAMPLED_FILES: usize = 16;
/// Footers are kept for the scan until they take this many bytes.
const KEPT_BYTES: usize = 8 << 20;

/// The files of some paths, and what has been learned of their columns.
pub struct Table {
    inputs: Vec<Input>,
    format: Format,
    options: Arc<TableOptions>,
    surroundings: Arc<Surroundings>,
    path_columns: Vec<(String, ArrayRef)>,
    kept: HashMap<usize, (Arc<dyn OpenFile>, Version)>,
    rows_per_file: Option<usize>,
    first_csv: OnceLock<csv::Layout>,
    learned: Mutex<Learned>,
}

#[derive(Default)]
struct Learned {
    union: Union,
    /// Whether no file has a column that the union lacks.
    has_all_names: bool,
    /// Whether every type fits all values, or else the columns of which that holds.
    has_all_types: bool,
    surveyed: HashSet<usize>,
}

impl Table {
    /// Finds the files of some paths, folders, globs or addresses, and opens a sample of them.
    pub fn open(
        paths: &[String],
        options: TableOptions,
        surroundings: &Arc<Surroundings>,
    ) -> Result<Arc<Self>> {
        let found = paths.iter().map(|path| Input::find(path, surroundings)).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> = found.into_iter().flatten().collect();
        let format = options.format.map_or_else(|| find_format(&inputs), Ok)?;
        let mut table = Self::new(inputs, format, options, surroundings);
        table.path_columns = paths::columns(&table.inputs, &table.options);
        table.sample()?;
        Ok(Arc::new(table))
    }

    fn new(
        inputs: Vec<Input>,
        format: Format,
        options: TableOptions,
        surroundings: &Arc<Surroundings>,
    ) -> Self {
        Self {
            inputs,
            format,
            options: Arc::new(options),
            surroundings: Arc::clone(surroundings),
            path_columns: Vec::new(),
            kept: HashMap::new(),
            rows_per_file: None,
            first_csv: OnceLock::new(),
            learned: Mutex::default(),
        }
    }

    fn sample(&mut self) -> Result<()> {
        let count = self.inputs.len();
        let is_cheap =
            count <= ALL_FILES && !self.format.is_text() && !self.inputs.iter().any(Input::is_remote);
        let size = if is_cheap { count } else { count.min(SAMPLED_FILES) };
        let files: Vec<_> = (0..size).map(|index| index * (count - 1) / (size - 1).max(1)).collect();
        let (mut learned, mut first_error) =
            (Learned { has_all_types: size == count, ..Learned::default() }, None);
        let (mut opened, mut rows, mut kept_bytes) = (0, Some(0_usize), 0);
        // The first goes alone: a CSV file takes its layout from it.
        for files in
            std::iter::once(&files[..files.len().min(1)]).chain(files[size.min(1)..].chunks(SAMPLED_FILES))
        {
            let handles: Vec<_> = files.iter().map(|&file| self.handle(file)).collect();
            let threads = if files.len() < SAMPLED_FILES { 1 } else { self.surroundings.threads };
            let open = |index: usize| {
                let handle = handles[index].clone()?;
                Ok((handle.version(), self.open_file(files[index], &handle, true)?))
            };
            for (&index, file) in files.iter().zip(in_parallel(files.len(), threads, open)) {
                // A query may never read the file; if it does, it will meet the fault again.
                let (version, file) = match file {
                    Ok(opened) => opened,
                    Err::<_, Error>(error) => {
                        first_error.get_or_insert(error);
                        continue;
                    }
                };
                learned.union.add(&self.inputs[index].name, &file.columns());
                learned.has_all_types &= file.is_exact();
                (opened, rows) =
                    (opened + 1, rows.zip(file.rows()).map(|(all, rows)| all.saturating_add(rows)));
                kept_bytes += file.memory();
                if opened == 1 || kept_bytes <= KEPT_BYTES {
                    self.kept.insert(index, (file, version));
                }
            }
        }
        if learned.union.len() == 0 && (size == count || opened == 0) {
            return Err(first_error.unwrap_or_else(|| {
                Error::unreadable(&self.inputs[0].name, "it is empty, or has no columns")
            }));
        }
        if let Some(name) = self.options.filename.as_ref().filter(|name| learned.union.has(name)) {
            let reason = "is in the files already; choose another name, as in filename = 'source'".into();
            return Err(Error::NoType { column: name.clone(), reason });
        }
        learned.has_all_types &= opened == count;
        learned.has_all_names = learned.has_all_types || opened == count && self.format == Format::Csv;
        (self.rows_per_file, self.learned) = (rows.map(|rows| rows / opened), Mutex::new(learned));
        Ok(())
    }

    fn handle(&self, file: usize) -> Result<Handle> {
        let input = &self.inputs[file];
        reading(&input.name, || Ok(input.open(matches!(self.format, Format::Parquet | Format::Orc))?))
    }

    fn open_file(&self, file: usize, handle: &Handle, is_sample: bool) -> Result<Arc<dyn OpenFile>> {
        let name = &self.inputs[file].name;
        reading(name, || match self.kept.get(&file) {
            Some((_, version)) if *version != handle.version() => {
                Err("it changed after the query, or a view that it reads, was planned".into())
            }
            Some((kept, _)) => Ok(Arc::clone(kept)),
            None => {
                let is_guessed =
                    self.options.format.is_none() && self.format.is_text() && handle.known_len() != Some(0);
                if is_guessed && Format::of_file(name, handle)? != self.format {
                    return Err("its format is not that of the other files".into());
                }
                self.format
                    .open(handle, &Opening { options: &self.options, is_sample, first_csv: &self.first_csv })
            }
        })
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The columns, by all that is known now.
    pub fn columns(&self) -> Arc<Columns> {
        let union = &self.learned().union;
        let of_path = |(name, values): &(String, ArrayRef)| Column {
            spelling: name.clone(),
            data_type: values.data_type().clone(),
            kind: None,
            fault: None,
        };
        let of_paths = self.path_columns.iter().filter(|(name, _)| !union.has(name)).map(of_path);
        Columns::new((0..union.len()).map(|index| union.column(index)).chain(of_paths).collect(), union.len())
    }

    /// The number of files.
    pub fn files(&self) -> usize {
        self.inputs.len()
    }

    /// For each file, the value that its path gives the column of this name.
    pub fn path_values(&self, name: &str) -> Option<&ArrayRef> {
        self.path_columns.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, values)| values)
    }

    /// For each text column that also holds numbers or dates, its name and a value that is neither.
    pub fn misfits(&self) -> Vec<(String, String)> {
        self.learned().union.misfits().collect()
    }

    /// Whether nothing that is still to be read can change these columns, or add others.
    pub fn is_sure_of(&self, columns: &[usize]) -> bool {
        let learned = self.learned();
        let is_surveyed = |&column: &usize| {
            learned.surveyed.contains(&column)
                || column >= learned.union.len()
                || self.format == Format::Csv
                    && matches!(learned.union.column(column).kind, None | Some(Kind::Text))
        };
        learned.has_all_names && (learned.has_all_types || columns.iter().all(is_surveyed))
    }

    /// Reads all that decides the table's names and the types of some columns. What cannot be read
    /// is passed over, and left for a scan to report.
    pub fn survey(self: &Arc<Self>, columns: &[usize], is_cancelled: &AtomicBool) {
        if self.is_sure_of(columns) || !self.can_be_read_again() {
            return;
        }
        let (known, threads) = (self.learned().union.len(), self.surroundings.threads);
        let scan = Scan::survey(self, columns);
        in_parallel(threads, threads, |_| {
            scan.source().take_while(|_| !is_cancelled.load(Relaxed)).for_each(drop)
        });
        if !is_cancelled.load(Relaxed) {
            let mut learned = self.learned();
            learned.has_all_names = true;
            learned.has_all_types |= self.format != Format::Csv;
            learned.surveyed.extend(columns.iter().filter(|&&column| column < known));
        }
    }

    /// Whether a second scan can succeed.
    pub fn can_be_read_again(&self) -> bool {
        self.inputs.iter().all(Input::can_be_read_again)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} files of {:?}", self.inputs.len(), self.format)
    }
}

/// The format of the first file or of the last. A binary one wins, so that a stray note is what fails.
fn find_format(inputs: &[Input]) -> Result<Format> {
    let of = |input: &Input| match Format::of_name(&input.name).filter(|_| input.is_remote()) {
        Some(named) => Ok(named),
        None => reading(&input.name, || Format::of_file(&input.name, &input.open(false)?)),
    };
    match inputs {
        [] => Err(Error::NoFiles("[]".into())),
        [only] => of(only),
        [first, .., last] => {
            of(first).map(|format| if format == Format::Csv { of(last).unwrap_or(format) } else { format })
        }
    }
}

/// The results of `work` for each number below `count`.
fn in_parallel<T: Send + Sync>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, results) = (AtomicUsize::new(0), (0..count).map(|_| OnceLock::new()).collect::<Vec<_>>());
    let work_on = || {
        for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < count)
        {
            results[index].get_or_init(|| work(index));
        }
    };
    std::thread::scope(|scope| {
        (1..threads.min(count)).for_each(|_| drop(scope.spawn(work_on)));
        work_on();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
