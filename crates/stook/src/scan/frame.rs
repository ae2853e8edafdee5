//! Arrow data that the caller holds, as a table. Nothing is copied.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, Int32Type, Schema, SchemaRef, UInt32Type};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use stook_scan::{UniqueNames, table_type};

use super::{Pass, Rows, ScanExec, in_lower_case};
use crate::batch;
use crate::session::blocking;

/// A thread takes this many rows at once, so that one large batch still uses every core.
const SLICE_ROWS: usize = 1 << 15;

/// The lock is held briefly, unless the stream is computing a batch.
const SPINS: usize = 2000;

/// A stream of batches, which is read as the query needs it.
pub(crate) struct Frame {
    /// With the names as they are spelled.
    pub schema: SchemaRef,
    stream: Arc<Stream>,
    scans: AtomicUsize,
}

struct Stream {
    state: Mutex<State>,
    /// Whether batches are kept, for another pass.
    keeps: AtomicBool,
}

struct State {
    reader: Option<Box<dyn RecordBatchReader + Send>>,
    batches: Vec<Option<RecordBatch>>,
}

impl Frame {
    pub fn new(reader: Box<dyn RecordBatchReader + Send>) -> Self {
        let mut names = UniqueNames::default();
        let fields = reader
            .schema()
            .fields
            .iter()
            .map(|it| Field::new(names.take(it.name()), table_type(it.data_type()), true))
            .collect::<Vec<_>>();
        let state = Mutex::new(State { reader: Some(reader), batches: Vec::new() });
        Self {
            schema: Arc::new(Schema::new(fields)),
            stream: Arc::new(Stream { state, keeps: false.into() }),
            scans: 0.into(),
        }
    }

    /// Makes it keep its batches, for a query that may start again.
    pub fn keep(&self) {
        self.stream.keeps.store(true, Relaxed);
    }
}

impl Stream {
    /// The slice at `place`, a batch's number and a row in it, which then moves on.
    fn take(&self, place: &Mutex<(usize, usize)>) -> Result<Option<RecordBatch>> {
        let soon =
            (0..SPINS).find_map(|_| self.state.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
        let state = &mut *soon
            .unwrap_or_else(|| blocking(|| self.state.lock().unwrap_or_else(PoisonError::into_inner)));
        let (index, row) = &mut *place.lock().unwrap_or_else(PoisonError::into_inner);
        if *index == state.batches.len() {
            let Some(batch) = state.reader.as_mut().and_then(Iterator::next).transpose()? else {
                state.reader = None;
                return Ok(None);
            };
            state.batches.push(Some(batch));
        }
        let Some(batch) = &state.batches[*index] else {
            return exec_err!("a stream of batches can be read only once");
        };
        let slice = batch.slice(*row, SLICE_ROWS.min(batch.num_rows() - *row));
        *row += slice.num_rows();
        if *row == batch.num_rows() {
            state.batches[*index].take_if(|_| !self.keeps.load(Relaxed));
            (*index, *row) = (*index + 1, 0);
        }
        Ok(Some(slice))
    }
}

/// The engine's quickest paths are for unsigned codes of 32 bits, which signed ones are too.
fn with_wide_codes(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |column: &ArrayRef| match column.as_dictionary_opt::<Int32Type>() {
        Some(dictionary) => Ok(Arc::new(DictionaryArray::<UInt32Type>::try_new(
            arrow::array::UInt32Array::new(
                dictionary.keys().values().inner().clone().into(),
                dictionary.nulls().cloned(),
            ),
            Arc::clone(dictionary.values()),
        )?) as ArrayRef),
        None => Ok(Arc::clone(column)),
    };
    batch::loose(&batch.columns().iter().map(column).collect::<Result<Vec<_>>>()?, batch.num_rows())
}

#[async_trait]
impl TableProvider for Frame {
    fn schema(&self) -> SchemaRef {
        in_lower_case(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.scans.fetch_add(1, Relaxed) > 0 {
            self.keep();
        }
        let chosen = projection.cloned().unwrap_or_else(|| (0..self.schema.fields.len()).collect());
        let schema = Arc::new(self.schema().project(&chosen)?);
        let rows = Arc::new(FrameRows { stream: Arc::clone(&self.stream), chosen });
        Ok(Arc::new(ScanExec::new(rows, schema, super::exec::threads_for(limit, state)).watched_by(state)))
    }
}

struct FrameRows {
    stream: Arc<Stream>,
    chosen: Vec<usize>,
}

impl Rows for FrameRows {
    fn pass(&self, _: Option<usize>) -> Pass {
        let shared = Arc::new((Arc::clone(&self.stream), self.chosen.clone(), Mutex::new((0, 0))));
        Arc::new(move || {
            let shared = Arc::clone(&shared);
            Box::new(std::iter::from_fn(move || {
                let (stream, chosen, place) = &*shared;
                Some(
                    stream
                        .take(place)
                        .transpose()?
                        .and_then(|slice| with_wide_codes(&slice.project(chosen)?)),
                )
            }))
        })
    }

    fn expected_rows(&self) -> Option<usize> {
        None
    }

    fn describe(&self) -> String {
        "Arrow data".into()
    }
}

impl fmt::Debug for FrameRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.schema.fmt(f)
    }
}
