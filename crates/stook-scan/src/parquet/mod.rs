//! Parquet files, a row group or a part of one at a time.

mod decode;
mod file;
mod reader;
mod source;
mod statistics;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use file::ParquetFile;

use crate::error::Cause;
use crate::format::{Findings, OpenFile, Part, Parts, in_turn, typed_columns};
use crate::input::Handle;
use crate::table::Reading;
use reader::PartReader;

/// Each thread should get about this many parts, so that all finish together.
const PARTS_PER_THREAD: usize = 8;

impl ParquetFile {
    /// The rows of each row group that belong to the piece being read.
    fn wanted_rows(&self, handle: &Handle, reading: &Reading) -> impl Iterator<Item = Range<usize>> {
        let piece = reading.piece().map_or(0..usize::MAX, |piece| piece.of_rows(self.rows().unwrap_or(0)));
        let keeps_whole = matches!(handle, Handle::Remote(_));
        self.row_groups().iter().scan(0_usize, move |before, row_group| {
            let rows = row_group.num_rows() as usize;
            let first = std::mem::replace(before, before.saturating_add(rows));
            let inside = |row: usize| match row.saturating_sub(first).min(rows) {
                row if keeps_whole => rows * usize::from(row > rows / 2),
                row => row,
            };
            Some(inside(piece.start)..inside(piece.end))
        })
    }
}

impl OpenFile for ParquetFile {
    fn columns(&self) -> Findings {
        typed_columns(self.metadata.schema())
    }

    fn rows(&self) -> Option<usize> {
        Some(self.row_groups().iter().map(|it| it.num_rows() as usize).fold(0, usize::saturating_add))
    }

    fn memory(&self) -> usize {
        self.metadata.metadata().memory_size()
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let may_match = reading
            .prune()
            .and_then(|prune| prune(&statistics::Statistics { file: &self, reading: &reading }));
        let row_groups: Vec<_> = (self.wanted_rows(&handle, &reading).enumerate())
            .filter(|(index, rows)| !rows.is_empty() && may_match.as_ref().is_none_or(|it| it[*index]))
            .collect();
        reading.count_row_groups(row_groups.len(), self.row_groups().len());

        let (threads, rows) = (
            reading.surroundings().threads,
            row_groups.iter().map(|it| it.1.len()).fold(0, usize::saturating_add),
        );
        let target = match handle {
            // A later part would have to fetch the pages before it, to find its own.
            Handle::Remote(_) => usize::MAX,
            _ if threads == 1 => usize::MAX,
            _ => (reading.expected_rows().max(rows) / (threads * PARTS_PER_THREAD))
                .max(reading.options().least_part_rows),
        };
        let ranges = row_groups.into_iter().flat_map(move |(row_group, rows)| {
            let (step, end) = (rows.len().div_ceil((rows.len() / target).max(1)), rows.end);
            rows.step_by(step).map(move |start| (row_group, start..end.min(start + step)))
        });
        let source = source::Source::new(handle, &reading)?;
        Ok(in_turn(ranges.map(move |(row_group, rows)| {
            let (file, source, reading) = (Arc::clone(&self), source.clone(), Arc::clone(&reading));
            let is_remote = source.is_remote();
            let open = move || match PartReader::open(file, source, row_group, rows, &reading) {
                Ok(reader) => Box::new(reader) as Part,
                Err(cause) => Box::new(std::iter::once(Err(cause))),
            };
            // Opening starts the requests for a remote file, and reads pages of a local one.
            Ok(if is_remote { open() } else { Box::new(std::iter::once_with(open).flatten()) as Part })
        })))
    }
}
