//! The engine of the Python package. `python/stook` holds the interface that users see.

mod result;

use std::collections::HashMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3_arrow::{PyArray, PyRecordBatchReader};

use result::{Result as QueryResult, Signal};

pyo3::create_exception!(stook, Error, PyException, "A query, or the reading or writing of its data, failed.");

fn failed(cause: impl ToString) -> PyErr {
    let message = cause.to_string();
    Error::new_err(message.lines().map(stook::output::printable).collect::<Vec<_>>().join("\n"))
}

#[pyclass(frozen)]
struct Session(stook::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(threads: Option<i64>, memory_limit: Option<&str>, temp_dir: Option<PathBuf>) -> PyResult<Self> {
        let mut options = stook::Options::default();
        if let Some(threads) = threads {
            let threads = usize::try_from(threads).ok().and_then(NonZeroUsize::new);
            options.threads = threads.ok_or_else(|| failed("threads must be at least 1"))?;
        }
        if let Some(limit) = memory_limit {
            options.memory_limit =
                stook::parse_size(limit).map_err(|cause| failed(format!("memory_limit: {cause}")))?;
        }
        options.temp_dir = temp_dir.unwrap_or(options.temp_dir);
        stook::Session::new(options).map(Self).map_err(failed)
    }

    fn sql(
        &self,
        py: Python,
        sql: &str,
        paths: HashMap<String, String>,
        streams: HashMap<String, Bound<PyAny>>,
        parameters: HashMap<String, PyArray>,
    ) -> PyResult<QueryResult> {
        let signal = Signal::default();
        let raised = Arc::clone(&signal);
        let mut query = self.0.query(sql).watch(move |_| match Python::try_attach(|py| py.check_signals()) {
            Some(Err(error)) => {
                raised.get_or_init(|| error);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        for (name, stream) in streams {
            let reader = stream.extract::<PyRecordBatchReader>().and_then(PyRecordBatchReader::into_reader);
            query = query.batches(
                &name,
                reader.map_err(|cause| failed(format!("cannot read the table '{name}': {cause}")))?,
            );
        }
        query = paths.iter().fold(query, |query, (name, path)| query.table(name, path));
        query = parameters
            .into_iter()
            .fold(query, |query, (name, value)| query.parameter(&name, value.into_inner().0));
        let started = py.detach(|| query.run());
        QueryResult::new(started, signal)
    }
}

/// Runs the command, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| stook_cli::main(arguments))
}

#[pymodule]
fn _engine(module: &Bound<PyModule>) -> PyResult<()> {
    stook_cli::silence_panics();
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Session>()?;
    module.add_class::<QueryResult>()?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
