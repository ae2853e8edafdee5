//! Under `ORDER BY aggregate LIMIT n`, passes over the groups that cannot win, before their keys are built.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::aggregate::to_ranks;
use crate::column::{real_nulls, values};
use crate::{Result, comparable};

/// Says that only the first groups by one aggregate will be used. Others may still be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranking {
    /// The number of the aggregate.
    pub aggregate: usize,
    /// Whether the greatest come first.
    pub descending: bool,
    /// How many are used.
    pub count: usize,
}

/// The best values that one reader has given.
#[derive(Default)]
pub(super) struct Best {
    heap: BinaryHeap<Reverse<i64>>,
    /// The least of them, once they are as many as are used.
    bar: Option<i64>,
}

impl Best {
    /// Whether a count this low cannot be among the greatest.
    pub fn beats(&self, count: u64) -> bool {
        self.bar.is_some_and(|bar| i128::from(count) < bar.into())
    }

    /// The groups that may be among the first. A tie may be, and so may a NULL.
    pub fn contenders(
        &mut self,
        ranking: Ranking,
        results: &[ArrayRef],
        groups: Range<u32>,
    ) -> Result<Option<Vec<u32>>> {
        let column = &results[ranking.aggregate].slice(groups.start as usize, groups.len());
        if !matches!(column.data_type(), DataType::Int64 | DataType::Float64) || ranking.count == 0 {
            return Ok(None);
        }
        let (ranks, nulls, flip) =
            (to_ranks(&comparable(column)?), real_nulls(column), if ranking.descending { 0 } else { !0 });
        let (ranks, heap) = (values::<i64>(&ranks), &mut self.heap);
        let least = |heap: &BinaryHeap<Reverse<i64>>| {
            heap.peek().filter(|_| heap.len() == ranking.count).map(|it| it.0)
        };
        let (mut contenders, mut bar) = (Vec::new(), self.bar);
        for (row, group) in groups.enumerate() {
            let rank = ranks[row] ^ flip;
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) || Some(rank) == bar {
                contenders.push(group);
            } else if Some(rank) > bar {
                bar.and_then(|_| heap.pop());
                heap.push(Reverse(rank));
                bar = least(heap);
                contenders.push(group);
            }
        }
        self.bar = bar;
        Ok(Some(contenders))
    }
}
