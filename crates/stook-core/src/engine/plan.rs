//! What to compute, and what the threads that compute it share.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::exchange::Exchange;
use super::{Merge, Metrics, Partial, Worker};
use crate::aggregate::{AccumulatorSet, Function};
use crate::keys::{KeyCodec, KeyHasher};
use crate::partition::{Content, Radix, RowSchema, SlabPool};
use crate::{Error, Result, Tuning};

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

    /// Starts one run of a step.
    pub fn start(&self, step: Step, tuning: Tuning) -> Result<Aggregation> {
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
        let key_fields = self.input.project(&self.keys)?.fields;
        let codec = KeyCodec::new(&key_fields)?;
        // 24 hours and a day are one key, which is shown as one of its rows had it.
        let is_interval = |key: &usize| matches!(key_fields[*key].data_type(), DataType::Interval(_));
        let shown_keys: Vec<_> = (0..self.keys.len()).filter(is_interval).collect();
        let with_shown = shown_keys
            .iter()
            .try_fold(self.clone(), |all, &key| all.aggregate("first", &[self.keys[key]]))?;
        let set = AccumulatorSet::new(&with_shown.aggregates);
        let row_schema = |content| RowSchema::new(content, &codec, set.types(content));
        let row_schemas = [row_schema(Content::Arguments)?, row_schema(Content::State)?];
        let slab_bytes = row_schemas.iter().map(RowSchema::slab_bytes).fold(tuning.slab_bytes, usize::max);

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
        let inputs = match step {
            Step::Final => Inputs {
                width: self.keys.len() + state.len(),
                keys: (0..self.keys.len()).collect(),
                values: (self.keys.len()..).zip(state).collect(),
                content: Content::State,
            },
            _ => Inputs {
                width: self.input.fields.len(),
                keys: self.keys.clone(),
                values: set.arguments.clone(),
                content: Content::Arguments,
            },
        };
        Ok(Aggregation(Arc::new(Shared {
            schema: Arc::new(Schema::new(fields)),
            hasher: KeyHasher::new(&tuning),
            pool: SlabPool::new(slab_bytes),
            exchange: Exchange::new(Radix::first(&tuning).partitions(), tuning.sweep_bytes),
            metrics: Mutex::default(),
            shown_keys: if step == Step::Partial { Vec::new() } else { shown_keys },
            step,
            inputs,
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
    }

    /// A consumer of batches, for one thread.
    pub fn worker(&self) -> Result<Worker> {
        Worker::new(&self.0)
    }

    /// Joins what the workers have made, ready for reading.
    pub fn merge(&self, partials: Vec<Partial>) -> Result<Merge> {
        Merge::new(&self.0, partials)
    }

    /// What the workers and readers that have finished did.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = *self.0.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        metrics.memory += self.0.pool.memory();
        metrics
    }
}

#[derive(Debug)]
pub(super) struct Shared {
    pub step: Step,
    pub inputs: Inputs,
    pub schema: SchemaRef,
    /// The keys whose values are those of the last aggregates.
    pub shown_keys: Vec<usize>,
    pub codec: KeyCodec,
    pub hasher: KeyHasher,
    pub set: AccumulatorSet,
    pub pool: Arc<SlabPool>,
    pub exchange: Exchange,
    pub tuning: Tuning,
    row_schemas: [Arc<RowSchema>; 2],
    metrics: Mutex<Metrics>,
}

/// Where a batch holds what this step reads.
#[derive(Debug)]
pub(super) struct Inputs {
    pub width: usize,
    pub keys: Vec<usize>,
    pub values: Vec<(usize, DataType)>,
    pub content: Content,
}

impl Shared {
    pub fn row_schema(&self, content: Content) -> &Arc<RowSchema> {
        &self.row_schemas[content as usize]
    }

    pub fn report(&self, metrics: Metrics) {
        *self.metrics.lock().unwrap_or_else(PoisonError::into_inner) += metrics;
    }
}
