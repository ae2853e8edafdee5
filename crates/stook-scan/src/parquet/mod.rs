//! Parquet files as one table.

mod decode;
mod file;
mod reader;
mod source;
mod statistics;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fearless_simd::Level;

pub use reader::MorselReader;
pub use statistics::ColumnStatistics;

use crate::schema::Union;
use crate::{Error, Result};
use file::ParquetFile;

/// Footers are read by several threads from this many files up.
const FILES_FOR_THREADS: usize = 16;

/// Each thread should get about this many morsels, so that all finish together.
const MORSELS_PER_THREAD: usize = 8;
/// A part of a row group reads its dictionaries again and shares a page with its neighbour, so
/// smaller parts than this do not pay.
const LEAST_MORSEL_ROWS: usize = 1 << 16;

/// How to read.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// The vector instructions to use.
    pub simd: Level,
    /// A text column, among those read, that may come as binary: its reader will check the UTF-8.
    pub unchecked_text: Option<usize>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { batch_rows: 32768, simd: Level::new(), unchecked_text: None }
    }
}

/// Parquet files whose footers have been read.
#[derive(Debug)]
pub struct ParquetTable {
    schema: SchemaRef,
    /// For each column that no type can hold, the error that reading it is.
    conflicts: Vec<Option<Error>>,
    files: Vec<Arc<ParquetFile>>,
    /// For each file, the position in it of each of the table's columns.
    positions: Vec<Vec<Option<usize>>>,
    row_groups: Vec<Morsel>,
}

/// Rows of one row group: the unit of work that a thread takes.
#[derive(Clone, Debug)]
pub struct Morsel {
    file: usize,
    row_group: usize,
    rows: Range<usize>,
}

impl Morsel {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Cuts large row groups up, so that there is work for all threads.
    pub fn split(row_groups: &[Self], threads: usize) -> Vec<Self> {
        if threads <= 1 {
            return row_groups.to_vec();
        }
        let total = row_groups.iter().fold(0_usize, |total, morsel| total.saturating_add(morsel.rows()));
        let target = (total / (threads * MORSELS_PER_THREAD)).max(LEAST_MORSEL_ROWS);
        row_groups.iter().flat_map(|morsel| morsel.parts(morsel.rows() / target)).collect()
    }

    /// Cuts the rows into `count` nearly equal parts, or fewer if there are too few.
    pub fn parts(&self, count: usize) -> impl Iterator<Item = Self> {
        let step = self.rows().div_ceil(count.max(1)).max(1);
        self.rows
            .clone()
            .step_by(step)
            .map(move |start| Self { rows: start..self.rows.end.min(start + step), ..*self })
    }
}

impl ParquetTable {
    /// Reads the files' footers, on up to `threads` threads, and unites their columns by name.
    pub fn open(paths: &[PathBuf], threads: usize) -> Result<Self> {
        let open_all = |paths: &[PathBuf]| {
            paths.iter().map(|path| ParquetFile::open(path).map(Arc::new)).collect::<Result<Vec<_>>>()
        };
        let files = if paths.len() < FILES_FOR_THREADS || threads <= 1 {
            open_all(paths)?
        } else {
            std::thread::scope(|scope| {
                let shares = paths.chunks(paths.len().div_ceil(threads));
                let readers: Vec<_> = shares.map(|share| scope.spawn(|| open_all(share))).collect();
                readers
                    .into_iter()
                    .map(|reader| reader.join().expect("opening catches panics"))
                    .collect::<Result<Vec<_>>>()
            })?
            .concat()
        };

        let mut union = Union::default();
        let places: Vec<_> = files.iter().map(|file| union.add(&file.path, file.metadata.schema())).collect();
        let (schema, conflicts) = union.finish();
        let invert = |places: Vec<usize>| {
            let mut positions = vec![None; schema.fields.len()];
            places.into_iter().enumerate().for_each(|(position, column)| positions[column] = Some(position));
            positions
        };
        let positions = places.into_iter().map(invert).collect();
        let mut row_groups = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let sizes = file.row_groups().iter().map(|row_group| row_group.num_rows() as usize).enumerate();
            row_groups.extend(sizes.filter(|(_, rows)| *rows > 0).map(|(row_group, rows)| Morsel {
                file: index,
                row_group,
                rows: 0..rows,
            }));
        }
        Ok(Self { schema, conflicts, files, positions, row_groups })
    }

    /// The columns of all the files.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The row groups that hold rows, in order of file.
    pub fn row_groups(&self) -> &[Morsel] {
        &self.row_groups
    }

    /// Reads some of the table's columns for the rows of one of its morsels.
    pub fn read(&self, morsel: &Morsel, columns: &[usize], options: ReadOptions) -> Result<MorselReader> {
        if let Some(conflict) = columns.iter().find_map(|&column| self.conflicts[column].clone()) {
            return Err(conflict);
        }
        let columns = columns
            .iter()
            .map(|&column| (Arc::clone(&self.schema.fields[column]), self.positions[morsel.file][column]));
        MorselReader::open(&self.files[morsel.file], morsel, columns, options)
    }
}
