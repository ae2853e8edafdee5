//! ROLLUP, CUBE and GROUPING SETS, as one aggregation with one more key.
//!
//! Each batch, of rows or of the finest groups, is consumed once for each set, with NULL for the keys
//! that the set leaves out. The
//! extra key names the set, and keeps those NULLs apart from the data's own.

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;

#[derive(Debug)]
pub(super) struct GroupingSets {
    key_types: Vec<DataType>,
    pub sets: Vec<GroupingSet>,
}

#[derive(Debug)]
pub(super) struct GroupingSet {
    left_out: Vec<bool>,
    id: ScalarValue,
}

impl GroupingSets {
    /// `keys` ends with the field of the extra key.
    pub fn new(group_by: &PhysicalGroupBy, keys: &[FieldRef]) -> Result<Self> {
        let mut key_types: Vec<_> = keys.iter().map(|key| key.data_type().clone()).collect();
        let id_type = key_types.pop().expect("the extra key");
        let mut repeats = std::collections::HashMap::new();
        let mut sets = Vec::new();
        for left_out in group_by.groups() {
            // The layout that DataFusion's grouping() reads: a bit for each key, the first highest,
            // and above them a number that tells repeated sets apart.
            let repeat = repeats.entry(left_out).and_modify(|repeat| *repeat += 1).or_insert(0_u64);
            let Some(id) =
                left_out.iter().try_fold(*repeat, |id, &bit| Some(id.checked_mul(2)? | u64::from(bit)))
            else {
                return plan_err!("grouping sets may use at most 64 keys");
            };
            sets.push(GroupingSet {
                left_out: left_out.clone(),
                id: ScalarValue::from(id).cast_to(&id_type)?,
            });
        }
        Ok(Self { key_types, sets })
    }

    /// `columns`, which start with the keys, as one set sees them.
    pub fn columns(&self, set: &GroupingSet, columns: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        let key = |(index, key_type)| {
            if set.left_out[index] {
                new_null_array(key_type, rows)
            } else {
                ArrayRef::clone(&columns[index])
            }
        };
        let mut seen: Vec<_> = self.key_types.iter().enumerate().map(key).collect();
        seen.push(set.id.to_array_of_size(rows)?);
        seen.extend_from_slice(columns.get(self.key_types.len()..).unwrap_or_default());
        Ok(seen)
    }

    /// Whether one of several sets has all keys, so that the others have no more groups than it.
    pub fn has_finest(&self) -> bool {
        self.sets.len() > 1
            && !self.key_types.is_empty()
            && self.sets.iter().any(|set| !set.left_out.contains(&true))
    }

    /// The keys of each set that has a row even when the input has none.
    pub fn totals(&self) -> Result<Vec<Vec<ArrayRef>>> {
        let totals = self.sets.iter().filter(|set| !set.left_out.contains(&false));
        totals.map(|set| self.columns(set, &[], 1)).collect()
    }
}
