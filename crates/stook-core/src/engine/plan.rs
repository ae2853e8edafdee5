//! What to compute, and what the threads that compute it share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::distinct::{self, Selection};
use super::exchange::Exchange;
use super::{Merge, Metrics, Partial, Ranking, Worker};
use crate::aggregate::{AccumulatorSet, Accumulators, Function};
use crate::keys::{KeyCodec, KeyHasher};
use crate::memory::Workspace;
use crate::partition::{Content, Radix, RowSchema, SlabPool};
use crate::{Budget, Error, Result, Tuning};

/// A GROUP BY over the columns of a schema.
#[derive(Clone, Debug)]
pub struct GroupBy {
    /// The input's columns. A batch may hold one in any layout of the same values, such as a
    /// dictionary or a narrower decimal.
    pub input: SchemaRef,
    /// The key columns.
    pub keys: Vec<usize>,
    /// The aggregates.
    pub aggregates: Vec<Aggregate>,
}

/// One aggregate of a [`GroupBy`].
#[derive(Clone, Debug)]
pub struct Aggregate {
    /// The name of its result column.
    pub name: String,
    /// What it computes.
    pub function: Function,
    /// The columns that are its arguments.
    pub arguments: Vec<usize>,
    /// A boolean column. If there is one, only rows where it is true count.
    pub filter: Option<usize>,
}

/// The part of a [`GroupBy`] that one [`Aggregation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// From input rows to results.
    Single,
    /// From input rows to keys and state.
    Partial,
    /// From the batches of any number of Partial steps to results.
    Final,
}

/// Where an aggregation gets its slabs.
enum Slabs<'a> {
    Own(&'a Arc<Budget>),
    /// An inner aggregation's are used again by the outer one, once it has been read.
    Outer(&'a Arc<SlabPool>),
}

/// Holds any row of an inner aggregation.
const LEAST_SHARED_SLAB_BYTES: usize = 1024;

impl GroupBy {
    /// Adds the built-in aggregate `function` of the `arguments` columns.
    pub fn aggregate(mut self, function: &str, arguments: &[usize]) -> Result<Self> {
        let fields = self.input.project(arguments)?.fields;
        let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        self.aggregates.push(Aggregate {
            name: format!("{function}({})", names.join(", ")),
            function: Function::named(function, &types)
                .ok_or_else(|| Error::Invalid(format!("there is no aggregate {function} of {types:?}")))?,
            arguments: arguments.to_vec(),
            filter: None,
        });
        Ok(self)
    }

    /// Starts one run of a step, with no limit on its memory.
    pub fn start(&self, step: Step, tuning: Tuning) -> Result<Aggregation> {
        self.start_within(&Budget::unlimited(), step, tuning)
    }

    /// Starts one run of a step, which spills to disk what does not fit in the budget.
    pub fn start_within(&self, budget: &Arc<Budget>, step: Step, tuning: Tuning) -> Result<Aggregation> {
        if !(1..=12).contains(&tuning.partition_bits) || tuning.chunk_rows == 0 {
            return Err(Error::Invalid(
                "partition_bits must be from 1 to 12, and chunk_rows at least 1".into(),
            ));
        }
        for aggregate in &self.aggregates {
            self.input.project(&aggregate.arguments)?;
            self.input.project(aggregate.filter.as_slice())?;
            if aggregate.arguments.len() != aggregate.function.arguments.len() {
                return Err(Error::Invalid(format!("{} has the wrong number of arguments", aggregate.name)));
            }
        }
        self.start_with(step, tuning, Slabs::Own(budget))
    }

    fn start_with(&self, step: Step, tuning: Tuning, slabs: Slabs) -> Result<Aggregation> {
        let key_fields = self.input.project(&self.keys)?.fields;
        let codec = KeyCodec::new(&key_fields)?;
        // 24 hours and a day are one key, which is shown as one of its rows had it.
        let is_interval = |key: &usize| matches!(key_fields[*key].data_type(), DataType::Interval(_));
        let shown_keys: Vec<_> = (0..self.keys.len()).filter(is_interval).collect();
        let with_shown = shown_keys
            .iter()
            .try_fold(self.clone(), |all, &key| all.aggregate("first", &[self.keys[key]]))?;
        let mut selections = Vec::new();
        let route = |aggregate: &Aggregate| match step {
            Step::Single => distinct::route(aggregate, &self.keys, &mut selections),
            _ => (0, aggregate.clone()),
        };
        let routed: Vec<_> = with_shown.aggregates.iter().map(route).collect();
        let streams = 1 + selections.len();
        let set = AccumulatorSet::new(&routed, streams);
        let contents = std::iter::once(Content::State).chain((0..streams).map(Content::Arguments));
        let row_schemas =
            contents.map(|it| RowSchema::new(it, &codec, set.types(it))).collect::<Result<Vec<_>>>()?;
        let (tuning, pool) = match slabs {
            Slabs::Outer(pool) => (tuning, Arc::clone(pool)),
            Slabs::Own(budget) => {
                let tuning = tuning.within(budget, streams, row_schemas[Content::INPUT.index()].chains());
                let least = tuning.slab_bytes.max(if streams > 1 { LEAST_SHARED_SLAB_BYTES } else { 0 });
                let slab_bytes = row_schemas.iter().map(RowSchema::slab_bytes).fold(least, usize::max);
                let workspace = Workspace::new(budget, tuning.table_bytes);
                (tuning, SlabPool::new(slab_bytes, workspace))
            }
        };
        let start_inner = |selection: Selection| {
            let inner =
                selection.group_by(self)?.start_with(Step::Single, tuning.clone(), Slabs::Outer(&pool))?;
            Ok((selection, inner))
        };
        let inner = selections.into_iter().map(start_inner).collect::<Result<_>>()?;

        let state = set.types(Content::State);
        let value_fields: Vec<Field> = match step {
            Step::Partial => (state.iter().enumerate())
                .map(|(index, state)| Field::new(format!("state{index}"), state.clone(), true))
                .collect(),
            _ => self
                .aggregates
                .iter()
                .map(|it| Field::new(&it.name, it.function.result.clone(), true))
                .collect(),
        };
        let fields: Vec<FieldRef> =
            key_fields.iter().cloned().chain(value_fields.into_iter().map(Arc::new)).collect();
        let (keys, is_final) = (self.keys.len(), step == Step::Final);
        Ok(Aggregation(Arc::new(Shared {
            schema: Arc::new(Schema::new(fields)),
            hasher: KeyHasher::new(&tuning),
            input_width: if is_final { keys + state.len() } else { self.input.fields.len() },
            key_columns: if is_final { (0..keys).collect() } else { self.keys.clone() },
            state_columns: is_final.then(|| (keys..).zip(state).collect()),
            exchange: Exchange::new(Radix::first(&tuning).partitions(), tuning.sweep_bytes),
            metrics: Mutex::default(),
            ranking: OnceLock::new(),
            shown_keys: if step == Step::Partial { Vec::new() } else { shown_keys },
            step,
            inner,
            pool,
            codec,
            set,
            row_schemas,
            tuning,
        })))
    }
}

/// One run of a [`GroupBy`].
#[derive(Clone, Debug)]
pub struct Aggregation(Arc<Shared>);

impl Aggregation {
    /// The result's columns: the keys, then the aggregates or, for a Partial step, their state.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    /// The kind of record that holds a key.
    pub fn key_kind(&self) -> &'static str {
        self.0.codec.name()
    }

    /// Says that the workers will consume about this many rows in all. It only saves time.
    pub fn expect_rows(&self, rows: usize) {
        self.0.exchange.expect_rows(rows);
        self.0.inner.iter().for_each(|(_, inner)| inner.expect_rows(rows));
    }

    /// Lets readers pass over groups that cannot be among the first. It only saves time.
    pub fn rank_by(&self, ranking: Ranking) {
        if self.0.step != Step::Partial
            && self.0.key_columns.len() + ranking.aggregate < self.0.schema.fields.len()
        {
            self.0.ranking.get_or_init(|| ranking);
        }
    }

    /// The columns after the keys, for one group that has had no row.
    pub fn empty_group(&self) -> Result<Vec<ArrayRef>> {
        let Shared { set, step, schema, key_columns, .. } = &*self.0;
        let mut accumulators = Accumulators::new(set)?;
        accumulators.resize(1);
        let mut values = if *step == Step::Partial {
            accumulators.take_state()?
        } else {
            accumulators.take_results(set)?
        };
        values.truncate(schema.fields.len() - key_columns.len());
        Ok(values)
    }

    /// Makes every worker and reader fail soon.
    pub fn cancel(&self) {
        self.0.pool.workspace.cancel();
    }

    /// A consumer of batches, for one thread.
    pub fn worker(&self) -> Result<Worker> {
        Worker::new(&self.0)
    }

    /// Joins what the workers have made, ready for reading. If an aggregate has DISTINCT this is
    /// real work, and is done on as many threads as there were workers.
    pub fn merge(&self, partials: Vec<Partial>) -> Result<Merge> {
        Merge::new(&self.0, partials)
    }

    /// What the workers and readers that have finished did.
    pub fn metrics(&self) -> Metrics {
        let reported = |it: &Self| *it.0.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        let mut metrics = reported(self);
        self.0
            .inner
            .iter()
            .for_each(|(_, inner)| metrics += Metrics { rows: 0, groups: 0, ..reported(inner) });
        metrics.memory += self.0.pool.memory();
        metrics.spilled_bytes = self.0.pool.workspace.spilled_bytes();
        metrics
    }
}

#[derive(Debug)]
pub(super) struct Shared {
    pub step: Step,
    /// The number of columns in a batch of the input.
    pub input_width: usize,
    pub key_columns: Vec<usize>,
    /// For a Final step, the columns of state and their layouts.
    pub state_columns: Option<Vec<(usize, DataType)>>,
    pub inner: Vec<(Selection, Aggregation)>,
    pub schema: SchemaRef,
    /// The keys whose values are those of the last aggregates.
    pub shown_keys: Vec<usize>,
    pub codec: KeyCodec,
    pub hasher: KeyHasher,
    pub set: AccumulatorSet,
    pub pool: Arc<SlabPool>,
    pub exchange: Exchange,
    pub tuning: Tuning,
    pub ranking: OnceLock<Ranking>,
    row_schemas: Vec<Arc<RowSchema>>,
    metrics: Mutex<Metrics>,
}

impl Shared {
    pub fn row_schema(&self, content: Content) -> &Arc<RowSchema> {
        &self.row_schemas[content.index()]
    }

    /// The column of state with the count by which groups are ranked, if only the greatest are wanted.
    pub fn ranked_count(&self) -> Option<usize> {
        self.set.count_column(self.ranking.get().filter(|it| it.descending)?.aggregate)
    }

    pub fn report(&self, metrics: Metrics) {
        *self.metrics.lock().unwrap_or_else(PoisonError::into_inner) += metrics;
    }
}
