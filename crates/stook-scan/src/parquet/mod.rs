//! Parquet files, a row group or a part of one at a time.

mod decode;
mod file;
mod reader;
mod source;
mod statistics;

use std::sync::Arc;

pub(crate) use file::ParquetFile;

use crate::error::Cause;
use crate::format::{Findings, OpenFile, Part, Parts, in_turn, typed_columns};
use crate::input::Handle;
use crate::table::Reading;
use reader::PartReader;

/// Each thread should get about this many parts, so that all finish together.
const PARTS_PER_THREAD: usize = 8;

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
        let sizes = self.row_groups().iter().map(|it| it.num_rows() as usize).enumerate();
        let row_groups: Vec<_> = sizes
            .filter(|&(index, rows)| rows > 0 && may_match.as_ref().is_none_or(|it| it[index]))
            .collect();
        reading.count_row_groups(row_groups.len(), self.row_groups().len());

        let (threads, rows) =
            (reading.surroundings().threads, row_groups.iter().map(|it| it.1).fold(0, usize::saturating_add));
        let target = match handle {
            // A later part would have to fetch the pages before it, to find its own.
            Handle::Remote(_) => usize::MAX,
            _ if threads == 1 => usize::MAX,
            _ => (reading.expected_rows().max(rows) / (threads * PARTS_PER_THREAD))
                .max(reading.options().least_part_rows),
        };
        let ranges = row_groups.into_iter().flat_map(move |(row_group, rows)| {
            let step = rows.div_ceil((rows / target).max(1));
            (0..rows).step_by(step).map(move |start| (row_group, start..rows.min(start + step)))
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
