//! All the aggregates of a query, driven as one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt32Type};

use super::{Accumulator, Function, summary};
use crate::gather::is_tiny;
use crate::partition::Content;
use crate::varying::is_bytes;
use crate::{Aggregate, Error, Filter, Result, Spool, conform};

/// Which accumulators a query needs, and what each reads.
#[derive(Debug, Default)]
pub(crate) struct AccumulatorSet {
    /// For each stream of rows, the columns that aggregates read and the layout they read each in.
    pub arguments: Vec<Vec<(usize, DataType)>>,
    members: Vec<Member>,
    /// For each aggregate, its member and the name of its function.
    results: Vec<(usize, String)>,
}

#[derive(Debug)]
struct Member {
    function: Function,
    stream: usize,
    /// Indexes into the arguments of its stream.
    arguments: Vec<usize>,
    filter: Option<usize>,
    /// The families of the functions whose state it keeps.
    families: Vec<&'static str>,
}

impl AccumulatorSet {
    /// Each aggregate comes with the number of the stream that it reads.
    pub fn new(aggregates: &[(usize, Aggregate)], streams: usize) -> Self {
        let mut set = Self { arguments: vec![Vec::new(); streams], ..Self::default() };
        for &(stream, Aggregate { ref function, ref arguments, filter, .. }) in aggregates {
            let columns = arguments.iter().zip(&function.arguments);
            let arguments: Vec<_> =
                columns.map(|(&column, layout)| set.argument(stream, column, layout)).collect();
            let filter = filter.map(|column| set.argument(stream, column, &DataType::Boolean));
            let shared = (set.members.iter_mut()).position(|member| {
                member.stream == stream
                    && member.arguments == arguments
                    && member.filter == filter
                    && member.takes_on(function)
            });
            let member = shared.unwrap_or_else(|| {
                let families = function.family.into_iter().collect();
                set.members.push(Member { function: function.clone(), stream, arguments, filter, families });
                set.members.len() - 1
            });
            set.results.push((member, function.name.clone()));
        }
        set
    }

    fn argument(&mut self, stream: usize, column: usize, layout: &DataType) -> usize {
        position_or_push(&mut self.arguments[stream], (column, layout.clone()))
    }

    /// An argument in the layout that its accumulators read, which for some is a dictionary.
    pub fn readable(&self, stream: usize, argument: usize, column: ArrayRef) -> Result<ArrayRef> {
        let layout = &self.arguments[stream][argument].1;
        let mut readers =
            self.members.iter().filter(|it| it.stream == stream && it.arguments.contains(&argument));
        let dictionary = column
            .as_dictionary_opt::<UInt32Type>()
            .filter(|_| readers.all(|it| it.function.reads_dictionaries));
        let kept = dictionary.and_then(|dictionary| {
            let entries = dictionary.values();
            match layout.primitive_width() {
                None => (is_bytes(layout) && entries.data_type() == layout).then(|| Arc::clone(&column)),
                Some(size) if is_tiny(entries.len(), size) || entries.len() > column.len() / 4 => None,
                // An entry that does not fit may be one that no row uses.
                Some(_) => conform(entries, layout)
                    .ok()
                    .filter(|it| it.null_count() == 0)
                    .map(|it| Arc::new(dictionary.with_values(it)) as _),
            }
        });
        kept.map_or_else(|| conform(&column, layout), Ok)
    }

    pub fn reads(&self, stream: usize) -> bool {
        self.members.iter().any(|member| member.stream == stream)
    }

    /// Cuts the state of all accumulators into that of each.
    pub fn split_state<'a>(&self, mut state: &'a [ArrayRef]) -> impl Iterator<Item = &'a [ArrayRef]> {
        self.members
            .iter()
            .map(move |it| state.split_off(..it.function.state.len()).expect("the state of each member"))
    }

    /// The column of state that holds an aggregate's count, if that is what it is.
    pub fn count_column(&self, aggregate: usize) -> Option<usize> {
        let (before, rest) = self.members.split_at(self.results[aggregate].0);
        rest[0].function.counts_rows.then(|| before.iter().map(|it| it.function.state.len()).sum())
    }

    pub fn grows(&self) -> bool {
        self.members.iter().any(|member| member.function.grows)
    }

    pub fn types(&self, content: Content) -> Vec<DataType> {
        match content {
            Content::Arguments(stream) => {
                self.arguments[stream].iter().map(|(_, layout)| layout.clone()).collect()
            }
            Content::State => self.members.iter().flat_map(|member| member.function.state.clone()).collect(),
        }
    }
}

/// The position of `item` in `items`, where it is added if it is new.
pub(crate) fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Member {
    /// Keeps the state of another function of the same arguments too, if it can.
    fn takes_on(&mut self, function: &Function) -> bool {
        let Some(family) = function.family else { return false };
        if !self.families.contains(&family) {
            let Some(combined) = summary::combine(&self.function, function) else { return false };
            self.function = combined;
            self.families.push(family);
        }
        true
    }
}

/// The accumulators of an [`AccumulatorSet`] for one table.
pub(crate) struct Accumulators(Vec<Box<dyn Accumulator>>);

impl Accumulators {
    pub fn new(set: &AccumulatorSet) -> Result<Self> {
        Ok(Self(set.members.iter().map(|member| (member.function.accumulator)()).collect::<Result<_>>()?))
    }

    pub fn resize(&mut self, groups: usize) {
        self.0.iter_mut().for_each(|accumulator| accumulator.resize(groups));
    }

    pub fn add(
        &mut self,
        set: &AccumulatorSet,
        content: Content,
        columns: &[ArrayRef],
        groups: &[u32],
    ) -> Result<()> {
        let Content::Arguments(stream) = content else {
            return self
                .0
                .iter_mut()
                .zip(set.split_state(columns))
                .try_for_each(|(it, state)| it.merge(state, groups));
        };
        for (member, accumulator) in set.members.iter().zip(&mut self.0).filter(|it| it.0.stream == stream) {
            let arguments = member.arguments.iter().map(|&argument| &columns[argument]);
            let Some(filter) = member.filter else {
                accumulator.update(&arguments.cloned().collect::<Vec<_>>(), groups)?;
                continue;
            };
            let filter = Filter::new(columns[filter].as_boolean());
            let arguments: Vec<_> = arguments
                .map(|column| conform(&filter.apply(column)?, column.data_type()))
                .collect::<Result<_, _>>()?;
            let groups = filter.pack_32(groups);
            if !groups.is_empty() {
                accumulator.update(&arguments, &groups)?;
            }
        }
        Ok(())
    }

    /// Takes in one group from the spooled state of each accumulator, which must all be empty.
    pub fn merge_pieces(&mut self, set: &AccumulatorSet, states: Vec<Spool>) -> Result<()> {
        for ((member, accumulator), state) in set.members.iter().zip(&mut self.0).zip(states) {
            accumulator.merge_pieces(&state).map_err(|error| match error {
                Error::ValueTooLarge { most, .. } => {
                    Error::ValueTooLarge { aggregate: member.function.name.clone(), most }
                }
                other => other,
            })?;
        }
        Ok(())
    }

    /// The state of every group. Leaves no group.
    pub fn take_state(&mut self) -> Result<Vec<ArrayRef>> {
        let state = self.0.iter_mut().map(|accumulator| accumulator.state()).collect::<Result<Vec<_>>>()?;
        self.clear();
        Ok(state.concat())
    }

    /// Each aggregate's result for every group. Leaves no group.
    pub fn take_results(&mut self, set: &AccumulatorSet) -> Result<Vec<ArrayRef>> {
        let results = set.results.iter().map(|(member, function)| self.0[*member].result(function)).collect();
        self.clear();
        results
    }

    fn clear(&mut self) {
        self.0.iter_mut().for_each(|accumulator| accumulator.clear());
    }

    pub fn used_bytes(&self) -> usize {
        self.0.iter().map(|accumulator| accumulator.used_bytes()).sum()
    }
}
