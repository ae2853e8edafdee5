//! Sorts the rows of a group that is larger than memory, by cutting them into ranges that fit.

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;

use super::lists::{self, Lists, sort_keys};
use crate::column::take_all;
use crate::{Result, Spool};

/// The most values at which one pass cuts the rows.
const CUTS: usize = 63;
const SAMPLES_PER_CUT: usize = 16;

type Visit<'a> = dyn FnMut(Vec<ArrayRef>) -> Result<()> + 'a;

/// Gives `visit` all rows, a batch at a time, in the order of their last columns. Ties keep their order.
pub(super) fn visit_in_order(state: &Spool, order: &[SortOptions], visit: &mut Visit) -> Result<()> {
    let keys_of = |rows: &[ArrayRef]| sort_keys(&rows[rows.len() - order.len()..], order);
    if state.bytes() <= state.workspace.working_bytes {
        let rows = Lists::of_one_group(lists::join(&lists::rows_of(state).collect::<Result<Vec<_>>>()?)?);
        return visit(take_all(&rows.columns, &rows.sorted_rows(&keys_of(&rows.columns)?))?);
    }
    let cuts = choose_cuts(state, order)?;
    // The rows below the first cut, those equal to it, those up to the next, and so on.
    let mut ranges = vec![Spool::new(&state.workspace)];
    ranges.extend((0..2 * cuts.len()).map(|_| ranges[0].sibling()).collect::<Vec<_>>());
    for rows in lists::rows_of(state) {
        let (rows, mut of_range) = (rows?, vec![Vec::new(); ranges.len()]);
        for (row, key) in (0..).zip(keys_of(&rows)?.iter()) {
            let range = cuts
                .binary_search_by(|cut| cut[..].cmp(key.data()))
                .map_or_else(|at| 2 * at, |at| 2 * at + 1);
            of_range[range].push(row);
        }
        for (range, chosen) in ranges.iter_mut().zip(of_range).filter(|(_, chosen)| !chosen.is_empty()) {
            range.push(Lists::of_one_group(take_all(&rows, &chosen)?).state())?;
        }
    }
    for (index, range) in ranges.into_iter().enumerate().filter(|(_, range)| range.bytes() > 0) {
        match index % 2 {
            0 => visit_in_order(&range, order, visit)?,
            _ => lists::rows_of(&range).try_for_each(|rows| visit(rows?))?,
        }
    }
    Ok(())
}

/// Sort keys that cut the rows into even ranges. Each is some row's, so every range is smaller than the whole.
fn choose_cuts(state: &Spool, order: &[SortOptions]) -> Result<Vec<Vec<u8>>> {
    let count = state.items();
    let working_bytes = state.workspace.working_bytes;
    let cuts = (4 * state.bytes() / working_bytes.max(1)).clamp(1, CUTS);
    let samples = (cuts * SAMPLES_PER_CUT).min(1 + working_bytes.saturating_mul(count) / state.bytes());
    let (step, mut passed, mut sample) = (count.div_ceil(samples).max(1), 0_usize, Vec::new());
    for rows in lists::rows_of(state) {
        let rows = rows?;
        let chosen = (passed.next_multiple_of(step) - passed..rows[0].len()).step_by(step);
        let keys =
            take_all(&rows[rows.len() - order.len()..], &chosen.map(|row| row as u32).collect::<Vec<_>>())?;
        sample.extend(sort_keys(&keys, order)?.iter().map(|key| key.data().to_vec()));
        passed += rows[0].len();
    }
    sample.sort_unstable();
    let step = sample.len().div_ceil(cuts).max(1);
    let mut cuts: Vec<_> = sample.into_iter().skip(step / 2).step_by(step).collect();
    cuts.dedup();
    Ok(cuts)
}
