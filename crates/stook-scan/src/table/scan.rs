//! One pass over a table, which threads share.
//!
//! A thread starts a file of its own while any is left, and then helps with those of others. So
//! small files are opened in parallel, and one large file still uses every core.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::RecordBatch;

use super::{Columns, Reading, Table};
use crate::error::reading;
use crate::format::{Part, Parts};
use crate::input::Handle;
use crate::{Error, Format, Prune, ReadOptions, Result};

/// So many remote files are being opened ahead of the threads.
const FILES_AHEAD: usize = 32;
/// A thread that reads remote files holds this many parts, whose bytes are on their way.
pub(crate) const PARTS_AHEAD: usize = 4;

/// What a scan is to read.
pub(super) struct Request {
    pub table: Arc<Table>,
    pub columns: Arc<Columns>,
    pub chosen: Vec<usize>,
    pub options: ReadOptions,
    pub prune: Option<Prune>,
    pub is_survey: bool,
    pub expected_rows: Option<usize>,
    pub counts: Counts,
}

#[derive(Default)]
pub(super) struct Counts {
    pub row_groups_read: AtomicUsize,
    pub row_groups: AtomicUsize,
    /// The bad rows, and the file and the line of the first.
    skipped: Mutex<Option<(usize, (usize, usize))>>,
}

impl Counts {
    pub fn skip(&self, rows: usize, file: usize, line: usize) {
        let mut skipped = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, first) = skipped.unwrap_or((0, (file, line)));
        *skipped = Some((before + rows, first.min((file, line))));
    }
}

/// What a [`Scan`] has done so far.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// Whether every row has been read.
    pub is_finished: bool,
    /// The row groups of the Parquet files opened, and those that may hold a wanted row.
    pub row_groups: (usize, usize),
    /// The number of bad rows that were skipped, and the file and the line of the first.
    pub skipped: Option<(usize, String, usize)>,
}

/// One pass over some columns of some of a table's files.
pub struct Scan {
    request: Arc<Request>,
    queue: Mutex<Queue>,
}

struct Queue {
    files: std::vec::IntoIter<usize>,
    ahead: VecDeque<Arc<Slot>>,
    started: VecDeque<Arc<Slot>>,
    /// The sources that have work in hand, or have failed.
    busy: usize,
}

/// A file, which the first thread to need it opens.
struct Slot {
    file: usize,
    /// Present if it was opened ahead.
    handle: Option<Handle>,
    open: OnceLock<Result<Opened>>,
}

type Opened = (Arc<Reading>, Option<Box<dyn Parts>>);

impl Table {
    /// The rows that so many of the files are likely to have.
    pub fn expected_rows(&self, files: usize) -> Option<usize> {
        self.rows_per_file.map(|rows| rows.saturating_mul(files))
    }

    /// Fails if any of the chosen columns cannot be read. Doubts are first settled from all values.
    pub fn check(
        self: &Arc<Self>,
        columns: &Columns,
        chosen: &[usize],
        is_cancelled: &AtomicBool,
    ) -> Result<()> {
        let Some(fault) = chosen.iter().find_map(|&column| columns.all[column].fault.clone()) else {
            return Ok(());
        };
        self.survey(chosen, is_cancelled);
        Err(if *self.columns() == *columns { fault } else { Error::Widened(fault.to_string()) })
    }
}

impl Scan {
    /// A scan of the `chosen` of `columns`, which have passed [`Table::check`], in the files of these numbers.
    pub fn new(
        table: &Arc<Table>,
        columns: &Arc<Columns>,
        chosen: &[usize],
        files: Vec<usize>,
        options: ReadOptions,
        prune: Option<Prune>,
    ) -> Arc<Self> {
        Self::of(
            Request { options, prune, ..Request::new(table, Arc::clone(columns), chosen, files.len()) },
            files,
        )
    }

    pub(super) fn survey(table: &Arc<Table>, chosen: &[usize]) -> Arc<Self> {
        let request = Request::new(table, table.columns(), chosen, table.files());
        Self::of(Request { is_survey: true, ..request }, (0..table.files()).collect())
    }

    fn of(request: Request, files: Vec<usize>) -> Arc<Self> {
        let queue =
            Queue { files: files.into_iter(), ahead: VecDeque::new(), started: VecDeque::new(), busy: 0 };
        Arc::new(Self { request: Arc::new(request), queue: Mutex::new(queue) })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What it has done so far.
    pub fn progress(&self) -> Progress {
        let (queue, Request { counts, table, .. }) = (self.queue(), &*self.request);
        let skipped = *counts.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        Progress {
            is_finished: queue.files.len() + queue.ahead.len() + queue.started.len() + queue.busy == 0,
            row_groups: (counts.row_groups.load(Relaxed), counts.row_groups_read.load(Relaxed)),
            skipped: skipped.map(|(rows, (file, line))| (rows, table.inputs[file].name.clone(), line)),
        }
    }

    /// The batches for one thread. Each row comes from exactly one source.
    pub fn source(self: &Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        Source {
            scan: Arc::clone(self),
            slot: None,
            parts: VecDeque::new(),
            is_busy: false,
            has_failed: false,
        }
    }

    /// The file to take parts of next, after one that has none left.
    fn next_slot(&self, emptied: Option<Arc<Slot>>) -> Option<Arc<Slot>> {
        let (mut queue, table) = (self.queue(), &self.request.table);
        queue.started.retain(|slot| emptied.as_ref().is_none_or(|it| it.file != slot.file));
        while queue.ahead.back().is_none_or(|last| last.handle.is_some() && queue.ahead.len() < FILES_AHEAD)
            && let Some(file) = queue.files.next()
        {
            let handle = table.inputs[file].is_remote().then(|| table.handle(file).ok()).flatten();
            queue.ahead.push_back(Arc::new(Slot { file, handle, open: OnceLock::new() }));
        }
        let slot = queue.ahead.pop_front().or_else(|| queue.started.pop_front())?;
        queue.started.push_back(Arc::clone(&slot));
        Some(slot)
    }

    fn take_part(&self, slot: &Slot) -> Result<Option<(Part, Arc<Reading>)>> {
        let (request, table) = (&self.request, &self.request.table);
        let open = slot.open.get_or_init(|| {
            let handle = slot.handle.clone().map_or_else(|| table.handle(slot.file), Ok)?;
            let file = table.open_file(slot.file, &handle, false)?;
            let of_file = Arc::new(Reading::new(request, slot.file, &file.columns())?);
            let has_values_to_examine =
                table.format == Format::Json || table.format == Format::Csv && !of_file.wanted.is_empty();
            let parts = (!request.is_survey || has_values_to_examine)
                .then(|| reading(of_file.name(), || file.parts(handle, Arc::clone(&of_file))));
            Ok((Arc::clone(&of_file), parts.transpose()?))
        });
        let (of_file, Some(parts)) = open.as_ref().map_err(Error::clone)? else { return Ok(None) };
        Ok(reading(of_file.name(), || parts.take())?.map(|part| (part, Arc::clone(of_file))))
    }
}

impl Request {
    fn new(table: &Arc<Table>, columns: Arc<Columns>, chosen: &[usize], files: usize) -> Self {
        Self {
            table: Arc::clone(table),
            columns,
            chosen: chosen.into(),
            options: ReadOptions::default(),
            prune: None,
            is_survey: false,
            expected_rows: table.expected_rows(files),
            counts: Counts::default(),
        }
    }
}

struct Source {
    scan: Arc<Scan>,
    slot: Option<Arc<Slot>>,
    parts: VecDeque<(Part, Arc<Reading>)>,
    is_busy: bool,
    has_failed: bool,
}

impl Source {
    fn take_parts(&mut self) -> Result<()> {
        loop {
            let is_remote = self.slot.as_ref().is_some_and(|slot| slot.handle.is_some());
            if self.parts.len() >= if is_remote { PARTS_AHEAD } else { 1 } {
                return Ok(());
            }
            let part = self.slot.as_ref().map_or(Ok(None), |slot| self.scan.take_part(slot));
            match if self.scan.request.is_survey { part.unwrap_or(None) } else { part? } {
                Some(part) => self.parts.push_back(part),
                None => {
                    self.slot = self.scan.next_slot(self.slot.take());
                    if self.slot.is_none() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let Some((part, of_file)) = self.parts.front_mut() else {
                self.take_parts()?;
                if self.parts.is_empty() {
                    return Ok(None);
                }
                continue;
            };
            match reading(of_file.name(), || part.next().map(|batch| of_file.complete(batch?)).transpose()) {
                Ok(Some(batch)) => return Ok(Some(batch)),
                Err(error) if !self.scan.request.is_survey => return Err(error),
                _ => self.parts.pop_front(),
            };
            self.take_parts()?;
            if self.scan.request.is_survey && !self.parts.is_empty() {
                // A chance to stop.
                return Ok(Some(RecordBatch::new_empty(Arc::new(arrow::datatypes::Schema::empty()))));
            }
        }
    }
}

impl Iterator for Source {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        if !std::mem::replace(&mut self.is_busy, true) {
            self.scan.queue().busy += 1;
        }
        let batch = self.next_batch().transpose();
        self.has_failed = matches!(batch, Some(Err(_)));
        if batch.is_none() {
            self.is_busy = false;
            self.scan.queue().busy -= 1;
        }
        batch
    }
}
