//! Starts a statement, and starts it again if its files turn out wider than their samples.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::DynamicFileCatalog;
use datafusion::common::{SchemaError, exec_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Control, describe};
use crate::cluster::Host;
use crate::scan::{Catalog, Survey};
use crate::sql::{self, Action, CopyTo, Planned};
use crate::{Error, batch};

/// Rows are held back up to this many bytes while their types may still change.
const HELD_BYTES: usize = 8 << 20;
/// After this many starts, the used columns are read to their end before the next.
const HOPEFUL_STARTS: usize = 2;

pub(super) struct Statement {
    pub context: SessionContext,
    pub catalog: Arc<Catalog>,
    pub control: Arc<Control>,
    pub sql: String,
    pub parameters: HashMap<String, ArrayRef>,
}

/// Rows on their way.
pub(super) struct Started {
    pub schema: SchemaRef,
    pub held: VecDeque<RecordBatch>,
    pub rest: mpsc::Receiver<Result<RecordBatch>>,
    /// Where they are to be written, if not read.
    pub copy: Option<CopyTo>,
    /// Dropping them ends them.
    _tasks: JoinSet<()>,
}

impl Started {
    fn new(schema: SchemaRef, streams: Vec<SendableRecordBatchStream>) -> Self {
        let ((sender, rest), mut tasks) = (mpsc::channel(streams.len().max(2)), JoinSet::new());
        for mut stream in streams {
            let (sender, schema) = (sender.clone(), Arc::clone(&schema));
            tasks.spawn(async move {
                // A task that only died would leave a short result that looks whole.
                while let Some(batch) =
                    AssertUnwindSafe(stream.next()).catch_unwind().await.unwrap_or_else(|panic| {
                        Some(Err(exec_datafusion_err!(
                            "internal error: {}",
                            crate::error::panic_message(&*panic)
                        )))
                    })
                {
                    let batch = batch.and_then(|it| batch::conformed(it.columns(), it.num_rows(), &schema));
                    let has_failed = batch.is_err();
                    if sender.send(batch).await.is_err() || has_failed {
                        break;
                    }
                }
            });
        }
        Self { schema, held: VecDeque::new(), rest, copy: None, _tasks: tasks }
    }

    pub fn of(batch: RecordBatch) -> Self {
        Self { held: [batch.clone()].into(), ..Self::new(batch.schema(), Vec::new()) }
    }
}

impl Statement {
    pub async fn start(self) -> Result<Started, Error> {
        let mut state = self.context.state();
        let with_files =
            DynamicFileCatalog::new(Arc::clone(state.catalog_list()), Arc::clone(&self.catalog) as _);
        state.register_catalog_list(Arc::new(with_files));
        state.config_mut().set_extension(Arc::clone(&self.control));
        for starts in 1.. {
            let error = match self.attempt(&state).await {
                Ok(Some(started)) => return Ok(started),
                other => other.err(),
            };
            self.control.drop_plan();
            match error {
                Some(error) if !self.catalog.is_outdated() => {
                    survey_after(&error).inspect(|&extent| self.survey(extent));
                    if !self.catalog.is_outdated() {
                        return Err(self.explained(error));
                    }
                }
                _ if starts > HOPEFUL_STARTS => self.survey(Survey::UsedColumns),
                _ => {}
            }
            self.catalog.forget_plan();
        }
        unreachable!("types cannot widen without end")
    }

    fn survey(&self, extent: Survey) {
        self.catalog.survey(extent, &self.control.is_cancelled);
    }

    /// Gives nothing if the plan turns out to be outdated.
    async fn attempt(&self, state: &SessionState) -> Result<Option<Started>> {
        let Planned { plan, action, spellings } =
            sql::plan(&self.sql, &self.parameters, state, &self.catalog).await?;
        // No later start could change what these keep or show.
        if matches!(action, Action::Describe) || matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateView(_)))
        {
            self.survey(Survey::AllColumns);
            if self.catalog.is_outdated() {
                return Ok(None);
            }
        }
        let spelled = |schema: &Schema| {
            let fields =
                schema.fields.iter().map(|it| it.as_ref().clone().with_name(spellings.of(it.name())));
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        };
        let plan = match (&action, plan) {
            (Action::Describe, plan) => {
                return Ok(Some(Started::of(describe::columns(&spelled(plan.schema().as_arrow()))?)));
            }
            (_, plan @ (LogicalPlan::Ddl(_) | LogicalPlan::Statement(_))) => {
                self.context.execute_logical_plan(plan).await?.into_unoptimized_plan()
            }
            (_, plan) => plan,
        };
        let plan = state.create_physical_plan(&plan).await?;
        let mut started =
            Started::new(spelled(&plan.schema()), execute_stream_partitioned(plan, state.task_ctx())?);
        let mut held_bytes = 0;
        // A cluster has read all that it will before it gives a row.
        if state.config().get_extension::<Host>().is_some() {
            started.held.extend(started.rest.recv().await.transpose()?);
        }
        while !self.catalog.is_sure() {
            if held_bytes > HELD_BYTES {
                self.survey(Survey::UsedColumns);
                if self.catalog.is_outdated() {
                    return Ok(None);
                }
                break;
            }
            let Some(batch) = started.rest.recv().await.transpose()? else { break };
            held_bytes += batch.get_array_memory_size();
            started.held.push_back(batch);
        }
        started.copy = if let Action::Copy(copy) = action { Some(copy) } else { None };
        Ok(Some(started))
    }

    fn explained(&self, error: DataFusionError) -> Error {
        let (may_be_of_types, sql) =
            (matches!(survey_after(&error), Some(Survey::AllColumns)), self.sql.to_lowercase());
        let misfits = self
            .catalog
            .misfits()
            .into_iter()
            .filter(|(column, _)| may_be_of_types && sql.contains(&column.to_lowercase()));
        let notes = misfits
            .map(|(column, value)| format!("column '{column}' is text, because of the value '{value}'"));
        notes.fold(Error::in_sql(error, &self.sql), Error::with_note)
    }
}

/// What to read in full, if a guess from a sample may be what made the query fail.
fn survey_after(error: &DataFusionError) -> Option<Survey> {
    match error.find_root() {
        DataFusionError::SQL(..) | DataFusionError::ResourcesExhausted(_) | DataFusionError::IoError(_) => {
            None
        }
        DataFusionError::External(cause) if cause.is::<stook_scan::Error>() => None,
        DataFusionError::External(cause)
            if !matches!(cause.downcast_ref(), None | Some(stook_core::Error::Overflow { .. })) =>
        {
            None
        }
        DataFusionError::SchemaError(error, _) if matches!(**error, SchemaError::FieldNotFound { .. }) => {
            Some(Survey::Names)
        }
        DataFusionError::Plan(message)
            if message.starts_with("Invalid function") || message.ends_with("not found") =>
        {
            None
        }
        _ => Some(Survey::AllColumns),
    }
}
