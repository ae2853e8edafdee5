//! DISTINCT for any function: a key table of (group, arguments), whose keys the function reads last.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use super::{Accumulator, Function};
use crate::column::{slice_all, take_all, values};
use crate::keys::{KeyCodec, KeyHasher};
use crate::table::KeyTable;
use crate::{Result, Tuning};

impl Function {
    /// The same function over each group's distinct arguments. They are equal when keys would be.
    pub fn distinct(self) -> Self {
        let list = |data_type: &DataType| DataType::new_large_list(data_type.clone(), true);
        let inner = self.clone();
        Self {
            state: self.arguments.iter().map(list).collect(),
            family: None,
            grows: true,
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
        let (pairs, hasher) = (KeyTable::new(codec.words()), KeyHasher::new(&tuning));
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
                self.pairs.lookup(keys, &self.hasher, &mut numbers[..groups.len()]);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let Some(first) = state.first() else { return Ok(()) };
        let lengths = first.as_list::<i64>().offsets().lengths();
        let groups: Vec<_> = groups
            .iter()
            .zip(lengths)
            .flat_map(|(&group, length)| std::iter::repeat_n(group, length))
            .collect();
        let items = |lists: &ArrayRef| {
            let lists = lists.as_list::<i64>();
            lists.values().slice(lists.offsets()[0] as usize, groups.len())
        };
        self.update(&state.iter().map(items).collect::<Vec<_>>(), &groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        let (groups, arguments) = self.columns()?;
        let groups = values::<u32>(&groups);
        // A counting sort by group.
        let mut lengths = vec![0; self.groups];
        groups.iter().for_each(|&group| lengths[group as usize] += 1);
        let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
        let (mut next, mut order) = (offsets.to_vec(), vec![0; groups.len()]);
        for (row, &group) in groups.iter().enumerate() {
            order[next[group as usize] as usize] = row as u32;
            next[group as usize] += 1;
        }
        let lists = |items: ArrayRef| {
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(LargeListArray::new(field, offsets.clone(), items, None)) as ArrayRef
        };
        Ok(take_all(&arguments, &order)?.into_iter().map(lists).collect())
    }

    fn result(&mut self, function: &str) -> Result<ArrayRef> {
        let (groups, arguments) = self.columns()?;
        let mut inner = (self.inner.accumulator)()?;
        inner.resize(self.groups);
        inner.update(&arguments, values(&groups))?;
        inner.result(function)
    }

    fn clear(&mut self) {
        self.pairs.clear();
        self.groups = 0;
    }

    fn used_bytes(&self) -> usize {
        self.pairs.used_bytes()
    }
}
