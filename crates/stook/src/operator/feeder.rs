//! Takes one thread's batches through the filters and the grouping sets to its worker.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use datafusion::error::Result;
use datafusion::physical_plan::metrics::Time;
use futures::TryStreamExt;
use stook_core::{Aggregation, GroupBy, Merge, Partial, Step, Worker};

use super::pipeline::Pipeline;
use super::run::{Batches, Job};
use crate::batch;
use crate::error::external;

pub(super) struct Feeder {
    job: Arc<Job>,
    source: Batches,
    pipeline: Pipeline,
    time: Time,
    /// Groups the rows by all keys, for the grouping sets to take its state.
    finest: Option<(Aggregation, Worker)>,
    pub worker: Worker,
    pub has_had_rows: bool,
}

impl Feeder {
    pub fn new(job: &Arc<Job>, aggregation: &Aggregation, source: Batches, time: &Time) -> Result<Self> {
        let (worker, pipeline) = (aggregation.worker().map_err(external)?, job.pipeline.clone());
        let start = |group_by: &GroupBy| {
            let finest =
                group_by.start_within(&job.engine.budget, Step::Partial, job.engine.tuning.clone())?;
            finest.worker().map(|worker| (finest, worker))
        };
        let finest = job.finest.as_ref().map(start).transpose().map_err(external)?;
        Ok(Self {
            job: Arc::clone(job),
            finest,
            source,
            pipeline,
            time: time.clone(),
            worker,
            has_had_rows: false,
        })
    }

    /// Consumes the next batch. Returns false if there is none.
    pub async fn feed(&mut self) -> Result<bool> {
        let Some(batch) = self.source.try_next().await? else { return Ok(false) };
        // Lets the task be cancelled, although a scan never waits.
        tokio::task::consume_budget().await;
        let time = self.time.clone();
        let _timer = time.timer();
        let (mut columns, rows) = self.pipeline.run(batch)?;
        self.has_had_rows |= rows > 0;
        match &mut self.finest {
            _ if rows == 0 => {}
            None => self.consume(&columns, rows)?,
            Some((_, finest)) => {
                // The key that names a set has a place, but is not read.
                columns.insert(self.job.group_by.keys.len() - 1, Arc::new(NullArray::new(rows)));
                finest.consume(&batch::loose(&columns, rows)?).map_err(external)?;
                finest.take_cold().map_or(Ok(()), |cold| self.roll_up(&cold))?;
            }
        }
        Ok(true)
    }

    fn consume(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        let mut consume =
            |columns: &[_]| self.worker.consume(&batch::loose(columns, rows)?).map_err(external);
        match &self.job.sets {
            None => consume(columns),
            Some(all) => all.sets.iter().try_for_each(|set| consume(&all.columns(set, columns, rows)?)),
        }
    }

    fn roll_up(&mut self, finest: &Merge) -> Result<()> {
        let mut batches = finest.reader().map(|batch| batch.map_err(external));
        batches.try_for_each(|batch| batch.and_then(|it| self.consume(it.columns(), it.num_rows())))
    }

    pub fn finish(mut self) -> Result<Partial> {
        let time = self.time.clone();
        let _timer = time.timer();
        if let Some((finest, worker)) = self.finest.take() {
            self.roll_up(&worker.finish().and_then(|it| finest.merge(vec![it])).map_err(external)?)?;
        }
        self.worker.finish().map_err(external)
    }
}
