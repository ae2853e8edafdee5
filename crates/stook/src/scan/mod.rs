//! Files as DataFusion tables.

mod exec;
mod prune;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, UrlTableFactory};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use stook_scan::{ParquetTable, find_files};

pub(crate) use exec::ScanExec;

use crate::error::external;

/// The files of one path.
#[derive(Debug)]
pub(crate) struct FileTable {
    files: Arc<ParquetTable>,
    /// With its names in lower case.
    schema: SchemaRef,
}

impl FileTable {
    pub fn open(path: &str, threads: usize) -> Result<Self> {
        let files =
            find_files(path).and_then(|paths| ParquetTable::open(&paths, threads)).map_err(external)?;
        let lower = files
            .schema()
            .fields
            .iter()
            .map(|field| field.as_ref().clone().with_name(field.name().to_lowercase()));
        Ok(Self { schema: Arc::new(Schema::new(lower.collect::<Vec<_>>())), files: Arc::new(files) })
    }

    /// The names of the columns as the files spell them.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.files.schema().fields.iter().map(|field| field.name().as_str())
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
        // Filters only skip row groups here; the rows of the others are still to be tested.
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields.len()).collect());
        let row_groups = prune::row_groups(self, filters, state);
        let threads = state.config().target_partitions();
        Ok(Arc::new(ScanExec::new(self, columns, &row_groups, threads)?))
    }
}

/// Takes the name of a table that does not exist as a path.
#[derive(Debug)]
pub(crate) struct PathTables {
    pub threads: usize,
}

#[async_trait]
impl UrlTableFactory for PathTables {
    async fn try_new(&self, path: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !path.contains(['.', '/', '*', '?', '[']) && !std::path::Path::new(path).exists() {
            return Ok(None);
        }
        Ok(Some(Arc::new(FileTable::open(path, self.threads)?)))
    }
}
