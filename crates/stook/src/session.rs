//! A session: tables, threads and the rules of our SQL.

use std::collections::HashMap;
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;
use stook_core::{Claim, Tuning};
use stook_scan::{CsvOptions, Surroundings, TableOptions};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::JoinHandle;

use crate::operator::{Engine, UseGroupBy};
use crate::scan::{Binding, FileSettings};
use crate::{Error, Query, QueryResult, Result, memory, state};

/// Enough to plan and evaluate the deepest expression that the parser lets through.
pub const STACK_BYTES: usize = 64 << 20;

/// What a thread takes for the pages and batches on their way through it, which are not counted.
const BUFFER_BYTES: usize = 16 << 20;

/// More threads than this are a slip of the hand, and would exhaust the machine.
pub const MAX_THREADS: usize = 4096;

/// The settings of a [`Session`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of threads. The default is one for each core that the process may use.
    pub threads: NonZeroUsize,
    /// The bytes that all of the session's queries may take together. The default is 80% of what the
    /// process may use. Each thread needs 60 MB of it, so a small limit means fewer threads.
    pub memory_limit: usize,
    /// The folder for what does not fit under the limit. The default is the system's.
    pub temp_dir: PathBuf,
    /// Whether CSV files start with a header, unless a query says. The default is to find out.
    pub header: Option<bool>,
    /// The engine's sizes, which only tests need to change.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            memory_limit: memory::default_limit(),
            temp_dir: std::env::temp_dir(),
            header: None,
            tuning: Tuning::default(),
        }
    }
}

/// Runs queries. Threads may share it. Its calls block, so async code must make them on a thread that may.
pub struct Session {
    pub(crate) context: SessionContext,
    pub(crate) engine: Engine,
    pub(crate) threads: Arc<Threads>,
    pub(crate) files: FileSettings,
    /// Each table's path, and what it stands for in the next query.
    tables: Mutex<HashMap<String, (String, Binding)>>,
    _buffers: Claim,
}

impl Session {
    /// Starts a session and its threads.
    pub fn new(options: Options) -> Result<Self> {
        Self::start(options, false)
    }

    pub(crate) fn start(options: Options, in_steps: bool) -> Result<Self> {
        if options.threads.get() > MAX_THREADS {
            return Err(Error::new(format!("threads must be at most {MAX_THREADS}")));
        }
        let (budget, threads) =
            memory::budget(options.memory_limit, options.threads, options.temp_dir.clone());
        let mut buffers = budget.claim();
        buffers.resize(threads * BUFFER_BYTES.min(budget.share() / 4));
        let csv = CsvOptions { header: options.header, ..CsvOptions::default() };
        let engine = Engine { tuning: options.tuning, budget: Arc::clone(&budget) };
        Ok(Self {
            context: state::new_context(threads, UseGroupBy { engine: engine.clone(), in_steps })?,
            engine,
            threads: Arc::new(Threads::of(Builder::new_multi_thread(), threads).map_err(Error::new)?),
            files: FileSettings {
                surroundings: Surroundings::new(threads, budget.limit(), options.temp_dir),
                options: TableOptions { csv, ..TableOptions::default() },
            },
            tables: Mutex::default(),
            _buffers: buffers,
        })
    }

    /// Makes a file, a folder, a glob or an address available as the table `name`. Each query after
    /// the next finds its files anew.
    pub fn add_table(&self, name: &str, path: &str) -> Result<()> {
        let table = Binding::Files(self.files.open(&[path.into()], self.files.options.clone())?);
        match self
            .tables
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name.to_lowercase(), (path.into(), table))
        {
            Some(_) => Err(Error::new(format!("the table '{name}' is named twice"))),
            None => Ok(()),
        }
    }

    /// The number of its threads, which a small memory limit may have lowered.
    pub fn threads(&self) -> usize {
        self.threads.count
    }

    /// The names of the tables and views that have been added or created.
    pub fn table_names(&self) -> Vec<String> {
        let created =
            self.context.catalog("datafusion").and_then(|it| it.schema("public")).map(|it| it.table_names());
        let added = self.tables.lock().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect();
        [added, created.unwrap_or_default()].concat()
    }

    /// Runs a statement, as [`Query::run`] does.
    pub fn sql(&self, sql: &str) -> Result<QueryResult> {
        self.query(sql).run()
    }

    /// A statement that may be given tables and parameters of its own.
    pub fn query(&self, sql: &str) -> Query<'_> {
        Query::new(self, sql)
    }

    pub(crate) fn bindings(&self) -> Vec<(String, Binding)> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        tables
            .iter_mut()
            .map(|(name, (path, next))| (name.clone(), std::mem::replace(next, Binding::Path(path.clone()))))
            .collect()
    }

    pub(crate) fn has_created(&self, name: &str) -> bool {
        self.context.table_exist(TableReference::bare(name)).unwrap_or(false)
    }
}

/// A session's threads, which its results keep alive. Dropping them ends their tasks.
pub struct Threads {
    runtime: Option<Runtime>,
    pub(crate) count: usize,
}

impl Threads {
    fn of(mut builder: Builder, count: usize) -> io::Result<Self> {
        Ok(Self {
            runtime: Some(builder.worker_threads(count).thread_stack_size(STACK_BYTES).build()?),
            count,
        })
    }

    /// Threads whose tasks may also use sockets and timers.
    pub fn with_network(count: usize) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.enable_all();
        Self::of(builder, count)
    }

    /// Starts a task.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.as_ref().expect("a runtime until it is dropped").spawn(task)
    }
}

impl Drop for Threads {
    /// Does not wait: a thread may be blocked on a pipe.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Runs `wait`, which blocks. If this is one of a session's threads, another takes over its other
/// tasks meanwhile: what it waits for may be a query of the same session.
pub(crate) fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|it| it.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
        _ => wait(),
    }
}
