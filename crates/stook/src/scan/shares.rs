//! A scan whose files are dealt out to the executors of a cluster.
//!
//! The shares are the partitions of a table in memory, below the scan. Ballista gives each task
//! some of those, which it would not do with the partitions of an operator of ours.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use stook_scan::{Format, Surroundings, Table};

use super::files::FileRows;
use super::{Pass, Rows, ScanExec, prune};
use crate::error::external;

/// A thread gets another share for each so many rows, so that a slow or lost executor costs little.
const ROWS_PER_SHARE: usize = 1 << 28;
/// Each share is grouped apart, so more of them shuffle more.
const MOST_SHARES_PER_THREAD: usize = 4;

pub(super) fn count(threads: usize, rows: Option<usize>) -> usize {
    threads * rows.unwrap_or(0).div_ceil(threads * ROWS_PER_SHARE).clamp(1, MOST_SHARES_PER_THREAD)
}

/// What an executor must know to read its shares of a table.
#[derive(Clone, Debug)]
pub struct SharedScan {
    /// The format of the files.
    pub format: Format,
    /// All columns that are in the files.
    pub in_files: SchemaRef,
    /// The table's columns that are read.
    pub chosen: Vec<usize>,
    /// Those columns, as the plan names them.
    pub schema: SchemaRef,
    /// Row groups in which it holds for no row may be skipped.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// An estimate.
    pub rows_per_file: Option<usize>,
}

impl SharedScan {
    pub(super) fn of_shares(
        self,
        shares: Vec<RecordBatch>,
        surroundings: &Arc<Surroundings>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, partitions) =
            (shares[0].schema(), shares.into_iter().map(|share| vec![share]).collect::<Vec<_>>());
        self.over(MemorySourceConfig::try_new_exec(&partitions, schema, None)?, surroundings)
    }

    /// The operator that reads the shares in `source`.
    pub(crate) fn over(
        self,
        source: Arc<dyn ExecutionPlan>,
        surroundings: &Arc<Surroundings>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let in_memory = source
            .downcast_ref::<DataSourceExec>()
            .and_then(|it| it.data_source().downcast_ref::<MemorySourceConfig>());
        let partitions = in_memory
            .ok_or_else(|| internal_datafusion_err!("a scan has lost its shares"))?
            .partitions()
            .to_vec();
        let (schema, count) = (Arc::clone(&self.schema), partitions.len());
        let shares = Shares {
            scan: self,
            batches: partitions.concat(),
            source,
            surroundings: Arc::clone(surroundings),
        };
        Ok(Arc::new(ScanExec::new(Arc::new(shares), schema, count)))
    }
}

#[derive(Debug)]
pub(crate) struct Shares {
    pub scan: SharedScan,
    pub(super) source: Arc<dyn ExecutionPlan>,
    pub(super) surroundings: Arc<Surroundings>,
    batches: Vec<RecordBatch>,
}

impl Shares {
    fn rows(&self) -> Result<FileRows> {
        let SharedScan { format, in_files, chosen, schema, filter, rows_per_file } = &self.scan;
        let all = arrow::compute::concat_batches(&self.source.schema(), &self.batches)?;
        let table =
            Table::of_share(&all, *format, in_files, *rows_per_file, &self.surroundings).map_err(external)?;
        let prune = filter.clone().and_then(|filter| prune::row_groups(schema, filter));
        Ok(FileRows::new(&table, &table.columns(), chosen.clone(), (0..table.files()).collect(), prune))
    }
}

impl Rows for Shares {
    fn pass(&self, unchecked_text: Option<usize>) -> Pass {
        match self.rows().map_err(Arc::new) {
            Ok(rows) => rows.pass(unchecked_text),
            Err(error) => Arc::new(move || Box::new(std::iter::once(Err(DataFusionError::from(&error))))),
        }
    }

    /// With an estimate, the scheduler would send a join's side to every executor on the strength of it.
    fn expected_rows(&self) -> Option<usize> {
        None
    }

    fn describe(&self) -> String {
        format!("pieces={}", self.batches.iter().map(RecordBatch::num_rows).sum::<usize>())
    }

    fn shares(&self) -> Option<&Shares> {
        Some(self)
    }
}
