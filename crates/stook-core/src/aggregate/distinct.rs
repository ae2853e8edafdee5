//! DISTINCT for any function: a key table of (group, arguments), whose keys the function reads last.
//!
//! This serves windows and Partial steps. A Single step has a way that partitions and spills.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::{DataType, Field};

use super::lists::{self, Lists};
use super::{Accumulator, Function, OfDistinct};
use crate::column::{slice_all, values};
use crate::keys::{KeyCodec, KeyHasher};
use crate::table::KeyTable;
use crate::{Result, Tuning};

impl Function {
    /// The same function over each group's distinct arguments. They are equal when keys would be.
    pub fn distinct(self) -> Self {
        assert!(!self.arguments.is_empty(), "DISTINCT needs an argument");
        let inner = self.clone();
        Self {
            state: lists::state_types(&self.arguments),
            family: None,
            grows: true,
            reads_dictionaries: false,
            counts_rows: false,
            of_distinct: Some(Arc::new(OfDistinct { function: inner.clone(), counts: false })),
            accumulator: Arc::new(move || Ok(Box::new(Distinct::new(&inner)?))),
            ..self
        }
    }
}

struct Distinct {
    inner: Function,
    codec: KeyCodec,
    hasher: KeyHasher,
    pairs: KeyTable,
    groups: usize,
    chunk_rows: usize,
}

impl Distinct {
    fn new(inner: &Function) -> Result<Self> {
        let arguments = inner.arguments.iter().map(|data_type| Field::new("", data_type.clone(), true));
        let fields: Vec<_> =
            [Field::new("", DataType::UInt32, false)].into_iter().chain(arguments).map(Arc::new).collect();
        let (codec, tuning) = (KeyCodec::new(&fields)?, Tuning::default());
        let (pairs, hasher) = (KeyTable::default(), KeyHasher::new(&tuning));
        Ok(Self { inner: inner.clone(), codec, hasher, pairs, groups: 0, chunk_rows: tuning.chunk_rows })
    }

    /// The column of groups, and those of their arguments.
    fn columns(&self) -> Result<(ArrayRef, Vec<ArrayRef>)> {
        let mut columns = self.codec.decode(&self.pairs.keys_in(self.pairs.groups()))?;
        Ok((columns.remove(0), columns))
    }
}

impl Accumulator for Distinct {
    fn resize(&mut self, groups: usize) {
        self.groups = groups;
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let mut numbers = vec![0; self.chunk_rows.min(groups.len())];
        for (index, groups) in groups.chunks(self.chunk_rows).enumerate() {
            let mut columns = slice_all(arguments, index * self.chunk_rows, groups.len());
            columns.insert(0, Arc::new(UInt32Array::from(groups.to_vec())));
            self.codec.encode(&columns, groups.len(), &self.hasher, |keys| {
                self.pairs.lookup(&keys, &self.hasher, &mut numbers[..groups.len()]);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (arguments, groups) = lists::flatten(state, groups);
        self.update(&arguments, &groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let (groups, arguments) = self.columns()?;
        Ok(Lists::new(&arguments, values(&groups), self.groups)?.state())
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        let (groups, arguments) = self.columns()?;
        self.inner.of_rows(&arguments, values(&groups), self.groups)
    }

    fn clear(&mut self) {
        self.pairs.clear();
        self.groups = 0;
    }

    fn used_bytes(&self) -> usize {
        self.pairs.used_bytes()
    }
}
