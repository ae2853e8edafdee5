//! A table of files, with the columns that were known when the query was planned.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use stook_scan::{Columns, Progress, Prune, ReadOptions, Scan, Table};

use super::{Pass, Rows, ScanExec, SharedScan, exec, in_lower_case, prune, shares};
use crate::cluster::Host;
use crate::error::external;
use crate::query::Control;

/// Opening this many files is work for several threads, however few their rows.
const FILES_FOR_THREADS: usize = 16;

#[derive(Debug)]
pub(super) struct FileTable {
    pub table: Arc<Table>,
    pub columns: Arc<Columns>,
    schema: SchemaRef,
    scans: Mutex<Vec<Arc<FileRows>>>,
}

impl FileTable {
    pub fn new(table: &Arc<Table>) -> Self {
        let columns = table.columns();
        Self {
            table: Arc::clone(table),
            schema: in_lower_case(columns.schema()),
            columns,
            scans: Mutex::default(),
        }
    }

    fn scans(&self) -> MutexGuard<'_, Vec<Arc<FileRows>>> {
        self.scans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_outdated(&self) -> bool {
        self.table.columns() != self.columns
    }

    /// The columns that scans read.
    pub fn used_columns(&self) -> Vec<usize> {
        self.scans().iter().flat_map(|scan| scan.chosen.clone()).collect()
    }

    /// Whether no scan can still find that its columns were too narrow.
    pub fn is_sure(&self) -> bool {
        self.scans().iter().all(|scan| scan.progress().is_finished || self.table.is_sure_of(&scan.chosen))
    }

    /// The number of bad rows that were skipped, and the file and the line of the first.
    pub fn skipped(&self) -> Option<(usize, String, usize)> {
        self.scans().iter().filter_map(|scan| scan.progress().skipped).max()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        // Filters only skip files and row groups here; the rows of the others are still to be tested.
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let chosen = projection.cloned().unwrap_or_else(|| (0..self.schema.fields.len()).collect());
        let control = state.config().get_extension::<Control>().unwrap_or_default();
        self.table.check(&self.columns, &chosen, &control.is_cancelled).map_err(external)?;
        let (schema, files) = (Arc::new(self.schema.project(&chosen)?), prune::files(self, filters, state));
        let (filter, expected_rows) =
            (prune::as_one(&schema, filters, state), self.table.expected_rows(files.len()));
        let threads =
            exec::threads_for(limit.or(expected_rows.filter(|_| files.len() < FILES_FOR_THREADS)), state);
        if state.config().get_extension::<Host>().is_some() {
            let shares = self
                .table
                .shares(&files, shares::count(threads, limit.or(expected_rows)))
                .map_err(external)?;
            let (format, in_files) = (self.table.format(), Arc::new(self.columns.in_files()));
            let scan = SharedScan {
                format,
                in_files,
                chosen,
                schema,
                filter,
                rows_per_file: self.table.expected_rows(1),
            };
            return scan.of_shares(shares, self.table.surroundings());
        }
        let rows = Arc::new(FileRows::new(
            &self.table,
            &self.columns,
            chosen,
            files,
            filter.and_then(|it| prune::row_groups(&schema, it)),
        ));
        self.scans().push(Arc::clone(&rows));
        Ok(Arc::new(ScanExec::new(rows, schema, threads).watched_by(state)))
    }
}

pub(super) struct FileRows {
    table: Arc<Table>,
    columns: Arc<Columns>,
    chosen: Vec<usize>,
    files: Vec<usize>,
    prune: Option<Prune>,
    last_scan: Mutex<Option<Arc<Scan>>>,
}

impl FileRows {
    pub fn new(
        table: &Arc<Table>,
        columns: &Arc<Columns>,
        chosen: Vec<usize>,
        files: Vec<usize>,
        prune: Option<Prune>,
    ) -> Self {
        Self {
            table: Arc::clone(table),
            columns: Arc::clone(columns),
            chosen,
            files,
            prune,
            last_scan: Mutex::default(),
        }
    }

    fn progress(&self) -> Progress {
        self.last_scan
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map(|scan| scan.progress())
            .unwrap_or_default()
    }
}

impl Rows for FileRows {
    fn pass(&self, unchecked_text: Option<usize>) -> Pass {
        let options = ReadOptions { unchecked_text, ..ReadOptions::default() };
        let scan = Scan::new(
            &self.table,
            &self.columns,
            &self.chosen,
            self.files.clone(),
            options,
            self.prune.clone(),
        );
        *self.last_scan.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&scan));
        Arc::new(move || Box::new(scan.source().map(|batch| batch.map_err(external))))
    }

    fn expected_rows(&self) -> Option<usize> {
        self.table.expected_rows(self.files.len())
    }

    fn describe(&self) -> String {
        let row_groups = match self.progress().row_groups {
            (0, _) => String::new(),
            (all, read) => format!(", row_groups={read} of {all}"),
        };
        format!("files={} of {}{row_groups}", self.files.len(), self.table.files())
    }
}

impl fmt::Debug for FileRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.describe())
    }
}
