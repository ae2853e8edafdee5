//! All the aggregates of a query, driven as one.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, UInt32Type};

use super::{Accumulator, Function, summary};
use crate::partition::Content;
use crate::{Aggregate, Result};

/// Which accumulators a query needs, and what each reads.
#[derive(Debug, Default)]
pub(crate) struct AccumulatorSet {
    /// The input columns that aggregates read, each with the layout they read it in.
    pub arguments: Vec<(usize, DataType)>,
    members: Vec<Member>,
    /// For each aggregate, its member and the name of its function.
    results: Vec<(usize, String)>,
}

#[derive(Debug)]
struct Member {
    function: Function,
    /// Indexes into the set's arguments.
    arguments: Vec<usize>,
    filter: Option<usize>,
    /// The families of the functions whose state it keeps.
    families: Vec<&'static str>,
}

impl AccumulatorSet {
    pub fn new(aggregates: &[Aggregate]) -> Self {
        let mut set = Self::default();
        for Aggregate { function, arguments, filter, .. } in aggregates {
            let columns = arguments.iter().zip(&function.arguments);
            let arguments: Vec<_> = columns.map(|(&column, layout)| set.argument(column, layout)).collect();
            let filter = filter.map(|column| set.argument(column, &DataType::Boolean));
            let shared = (set.members.iter_mut()).position(|member| {
                member.arguments == arguments && member.filter == filter && member.takes_on(function)
            });
            let member = shared.unwrap_or_else(|| {
                let families = function.family.into_iter().collect();
                set.members.push(Member { function: function.clone(), arguments, filter, families });
                set.members.len() - 1
            });
            set.results.push((member, function.name.clone()));
        }
        set
    }

    fn argument(&mut self, column: usize, layout: &DataType) -> usize {
        let argument = (column, layout.clone());
        self.arguments.iter().position(|known| *known == argument).unwrap_or_else(|| {
            self.arguments.push(argument);
            self.arguments.len() - 1
        })
    }

    pub fn grows(&self) -> bool {
        self.members.iter().any(|member| member.function.grows)
    }

    pub fn types(&self, content: Content) -> Vec<DataType> {
        match content {
            Content::Arguments => self.arguments.iter().map(|(_, layout)| layout.clone()).collect(),
            Content::State => self.members.iter().flat_map(|member| member.function.state.clone()).collect(),
        }
    }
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
        let mut state = columns;
        for (member, accumulator) in set.members.iter().zip(&mut self.0) {
            if content == Content::State {
                let columns =
                    state.split_off(..member.function.state.len()).expect("the state of each member");
                accumulator.merge(columns, groups)?;
                continue;
            }
            let arguments = member.arguments.iter().map(|&argument| &columns[argument]);
            let Some(filter) = member.filter else {
                accumulator.update(&arguments.cloned().collect::<Vec<_>>(), groups)?;
                continue;
            };
            let filter = FilterBuilder::new(columns[filter].as_boolean()).optimize().build();
            let arguments: Vec<_> =
                arguments.map(|column| filter.filter(column)).collect::<Result<_, _>>()?;
            let groups = filter.filter(&UInt32Array::from(groups.to_vec()))?;
            if !groups.is_empty() {
                accumulator.update(&arguments, groups.as_primitive::<UInt32Type>().values())?;
            }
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
