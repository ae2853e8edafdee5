//! One file of a scan: what is wanted of it, and how its batches become the table's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    Array, ArrayRef, DictionaryArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::datatypes::{Field, Schema};

use super::scan::Request;
use super::{Column, Evidence, widen};
use crate::error::Cause;
use crate::format::{Batch, Findings};
use crate::input::Piece;
use crate::{Error, Prune, ReadOptions, Result, Surroundings};

pub(crate) struct Reading {
    request: Arc<Request>,
    file: usize,
    /// For each of the scan's columns, where its values come from.
    origins: Vec<Origin>,
    /// The columns that the file is to give, each with its position in the file or, for JSON, in the table.
    pub wanted: Vec<(usize, Column)>,
}

enum Origin {
    /// With its place among those wanted, and whether the file's type is narrower than the table's.
    File {
        index: usize,
        widens: bool,
    },
    /// The one value that the path gives it.
    Path(ArrayRef),
    Missing,
}

impl Reading {
    pub(super) fn new(request: &Arc<Request>, file: usize, findings: &Findings) -> Result<Self> {
        let mut reading =
            Self { request: Arc::clone(request), file, origins: Vec::new(), wanted: Vec::new() };
        let places = reading.learn(findings, None)?;
        // A line of JSON may hold a key that the lines before it lack.
        let has_any_column = request.table.format == crate::Format::Json;
        for &index in &request.chosen {
            let column = &request.columns.all[index];
            let position = places.iter().position(|&place| place == index);
            let of_path = request.table.path_values(&column.spelling).map(|values| values.slice(file, 1));
            reading.origins.push(match (position, of_path) {
                (None, Some(value)) => {
                    Origin::Path(widen(&value, &column.data_type).map_err(|cause| Error::unreadable(reading.name(), cause))?)
                }
                (None, None) if !has_any_column => Origin::Missing,
                _ => {
                    let widens = matches!(position.map(|it| &findings[it].1), Some(Evidence::Typed(it)) if *it != column.data_type);
                    reading.wanted.push((position.filter(|_| !has_any_column).unwrap_or(index), column.clone()));
                    Origin::File { index: reading.wanted.len() - 1, widens }
                }
            });
        }
        Ok(reading)
    }

    pub fn name(&self) -> &str {
        &self.request.table.inputs[self.file].name
    }

    /// The part of the file that is to be read, if not all.
    pub fn piece(&self) -> Option<&Piece> {
        self.request.table.inputs[self.file].piece.as_ref()
    }

    pub fn options(&self) -> ReadOptions {
        let unchecked_text = self.request.options.unchecked_text.and_then(|column| self.wanted_index(column));
        ReadOptions { unchecked_text, ..self.request.options }
    }

    /// The place among those wanted of the scan's column of this position.
    pub fn wanted_index(&self, column: usize) -> Option<usize> {
        if let Origin::File { index, .. } = self.origins.get(column)? { Some(*index) } else { None }
    }

    pub fn surroundings(&self) -> &Surroundings {
        &self.request.table.surroundings
    }

    /// Whether values are only to be examined, and no batch made.
    pub fn is_survey(&self) -> bool {
        self.request.is_survey
    }

    pub fn prune(&self) -> Option<&Prune> {
        self.request.prune.as_ref()
    }

    /// The rows that the whole scan is likely to read.
    pub fn expected_rows(&self) -> usize {
        self.request.expected_rows.unwrap_or(0)
    }

    pub fn count_row_groups(&self, read: usize, all: usize) {
        self.request.counts.row_groups_read.fetch_add(read, Relaxed);
        self.request.counts.row_groups.fetch_add(all, Relaxed);
    }

    pub fn count_skipped(&self, rows: usize, first_line: usize) {
        self.request.counts.skip(rows, self.file, first_line);
    }

    /// Teaches the table what has been found, at `line` if in a text file. Fails if the scan's
    /// columns no longer hold. Returns the table's column for each of the file's.
    pub fn learn(&self, findings: &Findings, line: Option<usize>) -> Result<Vec<usize>> {
        let Request { table, columns, chosen, is_survey, .. } = &*self.request;
        let union = &mut table.learned().union;
        let places = union.add(self.name(), findings);
        let place =
            || format!("'{}'{}", self.name(), line.map_or(String::new(), |line| format!(", line {line}")));
        for &index in chosen.iter().filter(|&&index| !is_survey && !columns.is_from_path(index)) {
            if union.column(index) != columns.all[index] {
                let Column { spelling, data_type, .. } = &columns.all[index];
                return Err(Error::Widened(format!(
                    "cannot read {}: column '{spelling}' was taken for {data_type} but holds other values, and the query \
                     cannot start again; give its type, as in read_csv(…, types = {{'{spelling}': 'VARCHAR'}})",
                    place()
                )));
            }
        }
        if union.len() > columns.in_files && !is_survey {
            return Err(Error::Widened(format!(
                "cannot read {}: it has a new column, and the query cannot start again",
                place()
            )));
        }
        Ok(places)
    }

    pub(super) fn complete(&self, Batch { columns, rows }: Batch) -> Result<RecordBatch, Cause> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (origin, &index) in self.origins.iter().zip(&self.request.chosen) {
            let Column { spelling, data_type, .. } = &self.request.columns.all[index];
            let array = match origin {
                Origin::File { index, widens: false } => Arc::clone(&columns[*index]),
                Origin::File { index, .. } => widen(&columns[*index], data_type)
                    .map_err(|cause| format!("column '{spelling}': {cause}"))?,
                Origin::Path(value) if value.is_valid(0) => {
                    Arc::new(DictionaryArray::try_new(UInt32Array::from(vec![0; rows]), Arc::clone(value))?)
                }
                _ => new_null_array(data_type, rows),
            };
            fields.push(Field::new(spelling, array.data_type().clone(), true));
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
    }
}
