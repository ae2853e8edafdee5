//! A result, whose rows are either kept or streamed once.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{Field, SchemaRef};
use arrow::error::ArrowError;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::ffi::{ArrayIterator, to_stream_pycapsule};
use stook::QueryResult;
use stook::output::{self, Format, Preview, Rows, Settings};

use crate::failed;

/// What a signal's handler raised, such as `KeyboardInterrupt`.
pub type Signal = Arc<OnceLock<PyErr>>;

enum State {
    Running(Box<QueryResult>),
    Kept(Vec<RecordBatch>),
    /// With the reason that there are no rows to give.
    Spent(String),
}

#[pyclass(frozen)]
pub struct Result {
    schema: SchemaRef,
    /// Locked only while the interpreter is released.
    state: Mutex<State>,
    signal: Signal,
}

fn raise(signal: &Signal, cause: impl ToString) -> PyErr {
    signal.get().map_or_else(|| failed(cause), |raised| Python::attach(|py| raised.clone_ref(py)))
}

fn warn(result: &QueryResult) -> PyResult<()> {
    result.warnings().into_iter().try_for_each(|warning| {
        Python::attach(|py| PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(warning)?, 2))
    })
}

impl Result {
    pub fn new(started: stook::Result<QueryResult>, signal: Signal) -> PyResult<Self> {
        let result = started.map_err(|cause| raise(&signal, cause))?;
        Ok(Self { schema: result.schema(), state: Mutex::new(State::Running(Box::new(result))), signal })
    }

    fn with_state<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut State) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The rows, which can be taken again only if they are kept.
    fn take(&self, py: Python) -> PyResult<State> {
        self.with_state(py, |state| match state {
            State::Kept(batches) => Ok(State::Kept(batches.clone())),
            State::Spent(reason) => Err(failed(reason)),
            State::Running(_) => Ok(std::mem::replace(
                state,
                State::Spent("the result has been streamed; run the query again".into()),
            )),
        })
    }

    fn batches(&self, py: Python) -> PyResult<Vec<RecordBatch>> {
        self.with_state(py, |state| {
            if let State::Running(result) = state {
                let batches: stook::Result<_> = result.by_ref().collect();
                let warned = warn(result);
                *state = batches.map_or_else(|cause| State::Spent(cause.to_string()), State::Kept);
                warned?;
            }
            match state {
                State::Kept(batches) => Ok(batches.clone()),
                State::Spent(reason) => Err(raise(&self.signal, reason)),
                State::Running(_) => unreachable!("it has just been read"),
            }
        })
    }

    fn rows(&self, batches: Vec<RecordBatch>) -> output::Result<Rows<'static>> {
        Rows::new(Arc::clone(&self.schema), batches.into_iter().map(Ok::<_, ArrowError>))
    }

    fn preview(&self, py: Python) -> PyResult<Preview> {
        self.rows(self.batches(py)?).and_then(Preview::of).map_err(failed)
    }
}

#[pymethods]
impl Result {
    fn keep(&self, py: Python) -> PyResult<()> {
        self.batches(py).map(drop)
    }

    fn text(&self, py: Python, width: usize) -> PyResult<String> {
        Ok(self.preview(py)?.text(width))
    }

    fn html(&self, py: Python) -> PyResult<String> {
        Ok(self.preview(py)?.html())
    }

    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let format = Format::required_by(&path).map_err(failed)?;
        let state = self.take(py)?;
        py.detach(|| match state {
            State::Running(mut result) => {
                result.write(&path).map_err(|cause| raise(&self.signal, cause)).and_then(|_| warn(&result))
            }
            State::Kept(batches) => {
                let settings = Settings {
                    format,
                    threads: std::thread::available_parallelism().map_or(1, Into::into),
                    is_terminal: false,
                };
                self.rows(batches).and_then(|rows| output::write_file(rows, settings, &path)).map_err(failed)
            }
            State::Spent(reason) => Err(failed(reason)),
        })
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches: Box<dyn Iterator<Item = _> + Send> = match self.take(py)? {
            // The reader may hold the interpreter, which the query may need for a table of Python's.
            State::Running(mut result) => Box::new(std::iter::from_fn(move || {
                let batch = Python::attach(|py| py.detach(|| result.next()));
                batch.map(|it| it.map_err(failed)).or_else(|| warn(&result).err().map(Err))
            })),
            State::Kept(batches) => Box::new(batches.into_iter().map(Ok)),
            State::Spent(reason) => return Err(failed(reason)),
        };
        let as_struct = |batch: PyResult<RecordBatch>| match batch {
            Ok(batch) => Ok(Arc::new(StructArray::from(batch)) as ArrayRef),
            Err(cause) => Err(ArrowError::ExternalError(cause.into())),
        };
        let field = Arc::new(Field::new_struct("", self.schema.fields.clone(), false));
        Ok(to_stream_pycapsule(py, Box::new(ArrayIterator::new(batches.map(as_struct), field)), None)?)
    }
}
