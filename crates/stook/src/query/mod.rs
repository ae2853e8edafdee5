//! One statement, from its text to its rows.

mod attempt;
mod control;
mod describe;
mod result;

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader, StringArray};

pub(crate) use control::Control;
pub use control::Progress;
pub(crate) use describe::type_name;
pub use result::QueryResult;

use crate::scan::{Binding, Catalog, Frame};
use crate::{Error, Result, Session};
use attempt::{Started, Statement};
use result::Waiter;

/// A statement that has not been started, from [`Session::query`].
///
/// ```
/// use std::sync::Arc;
/// use stook::arrow::array::{Int64Array, RecordBatch, RecordBatchIterator};
///
/// let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2, 3])) as _)])?;
/// let session = stook::Session::new(stook::Options::default())?;
/// let mut result = (session.query("SELECT sum(n) FROM t WHERE n >= $least"))
///     .batches("t", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))
///     .parameter("least", Arc::new(Int64Array::from(vec![2])))
///     .run()?;
/// assert_eq!(result.next().unwrap()?.column(0).as_ref(), &Int64Array::from(vec![5]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a query does nothing until it is run"]
pub struct Query<'a> {
    session: &'a Session,
    sql: String,
    tables: HashMap<String, Binding>,
    parameters: HashMap<String, ArrayRef>,
    waiter: Waiter,
}

impl<'a> Query<'a> {
    pub(crate) fn new(session: &'a Session, sql: &str) -> Self {
        Self {
            session,
            sql: sql.into(),
            tables: HashMap::new(),
            parameters: HashMap::new(),
            waiter: Waiter::default(),
        }
    }

    /// Makes a file, a folder, a glob or an address the table `name`, for this query alone.
    pub fn table(mut self, name: &str, path: &str) -> Self {
        self.tables.insert(name.to_lowercase(), Binding::Path(path.into()));
        self
    }

    /// Makes Arrow batches the table `name`, for this query alone. They are not copied.
    pub fn batches(mut self, name: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        self.tables.insert(name.to_lowercase(), Binding::Frame(Arc::new(Frame::new(Box::new(batches)))));
        self
    }

    /// Gives `$name` the value of a column of one row.
    pub fn parameter(mut self, name: &str, value: ArrayRef) -> Self {
        self.parameters.insert(name.into(), value);
        self
    }

    /// Calls `watch` about twenty times a second, on the thread that waits for the query. If it
    /// breaks, the query is cancelled.
    pub fn watch(mut self, watch: impl FnMut(Progress) -> ControlFlow<()> + Send + 'static) -> Self {
        self.waiter.watch = Some(Box::new(watch));
        self
    }

    /// Plans the statement and starts it. Its rows are computed as they are read, except that this
    /// waits until the types of text files are certain.
    pub fn run(self) -> Result<QueryResult> {
        let Self { session, sql, tables, parameters, mut waiter } = self;
        if let Some((name, _)) = parameters.iter().find(|(_, value)| value.len() != 1) {
            return Err(Error::new(format!("the parameter ${name} must be one value")));
        }
        if let Some(name) = tables.keys().find(|name| session.has_created(name)) {
            return Err(Error::new(format!("the session already has a table or a view '{name}'")));
        }
        let names: Vec<_> = tables.keys().cloned().collect();
        let catalog =
            Catalog::new(session.files.clone(), session.bindings().into_iter().chain(tables).collect());
        if sql.trim().trim_end_matches(';').to_lowercase().split_whitespace().eq(["show", "tables"]) {
            let names: BTreeSet<_> = session.table_names().into_iter().chain(names).collect();
            let names =
                RecordBatch::try_from_iter([("name", Arc::new(StringArray::from_iter_values(names)) as _)]);
            return Ok(QueryResult::new(
                Started::of(names.map_err(Error::new)?),
                waiter,
                catalog,
                Arc::clone(&session.threads),
            ));
        }
        let control = Arc::clone(&waiter.control);
        let statement = Statement {
            context: session.context.clone(),
            catalog: Arc::clone(&catalog),
            control,
            sql,
            parameters,
        };
        // On one of our threads, since the caller's stack may be too small for deep expressions.
        let started = waiter.wait(session.threads.spawn(statement.start()))?;
        let mut started = started.map_err(|panic| Error::new(format!("internal error: {panic}")))??;
        let copy = started.copy.take();
        let mut result = QueryResult::new(started, waiter, catalog, Arc::clone(&session.threads));
        copy.map_or(Ok(()), |copy| result.copy(&copy))?;
        Ok(result)
    }
}
