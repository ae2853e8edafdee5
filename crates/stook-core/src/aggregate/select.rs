//! Finds the values of given ranks in a group that is larger than memory.
//!
//! One pass counts the values in equal steps of their range. The next keeps only those of the steps
//! that hold a wanted rank, or, if they are still too many, counts finer steps.

use super::extremes::to_ranks;
use super::lists;
use crate::column::values;
use crate::{Result, Spool};

const STEP_BITS: u32 = 16;

/// The `count` values from `low` to `high`, below which there are `below` others.
#[derive(Clone, Copy)]
struct Span {
    low: i64,
    high: i64,
    below: usize,
    count: usize,
}

/// The value at each of `positions`, which ascend, as [`to_ranks`] gives it.
pub(super) fn select(state: &Spool, positions: &[usize]) -> Result<Vec<i64>> {
    select_in(state, Span { low: i64::MIN, high: i64::MAX, below: 0, count: state.items() }, positions)
}

fn for_each_in(state: &Spool, span: Span, mut visit: impl FnMut(i64)) -> Result<()> {
    for rows in lists::rows_of(state) {
        let ranks = to_ranks(&rows?[0]);
        let is_inside = |value: &i64| value.wrapping_sub(span.low) as u64 <= span.high.abs_diff(span.low);
        values(&ranks).iter().copied().filter(is_inside).for_each(&mut visit);
    }
    Ok(())
}

fn select_in(state: &Spool, span: Span, mut positions: &[usize]) -> Result<Vec<i64>> {
    let most = 2 * state.workspace.working_bytes / size_of::<i64>();
    if span.low == span.high {
        return Ok(vec![span.low; positions.len()]);
    }
    if span.count <= most {
        let mut kept = Vec::with_capacity(span.count);
        for_each_in(state, span, |value| kept.push(value))?;
        let mut start = 0;
        let select = |position: &usize| {
            let skipped = std::mem::replace(&mut start, position - span.below);
            *kept[skipped..].select_nth_unstable(start - skipped).1
        };
        return Ok(positions.iter().map(select).collect());
    }

    let shift = (span.high.abs_diff(span.low).ilog2() + 1).saturating_sub(STEP_BITS);
    let (mut counts, mut least, mut greatest) = (vec![0; 1 << STEP_BITS], i64::MAX, i64::MIN);
    for_each_in(state, span, |value| {
        counts[(value.abs_diff(span.low) >> shift) as usize] += 1;
        (least, greatest) = (least.min(value), greatest.max(value));
    })?;
    let mut below = span.below;
    let steps = (0_u64..).zip(counts).filter(|(_, count)| *count > 0).map(|(step, count)| {
        let low = span.low.saturating_add_unsigned(step << shift);
        let high = low.saturating_add_unsigned((1 << shift) - 1).min(greatest);
        below += count;
        Span { low: low.max(least), high, below: below - count, count }
    });

    // Neighbouring steps share a pass while they fit together.
    let mut parts: Vec<(Span, Vec<usize>)> = Vec::new();
    for step in steps {
        let wanted;
        (wanted, positions) =
            positions.split_at(positions.partition_point(|&it| it < step.below + step.count));
        match parts.last_mut() {
            _ if wanted.is_empty() => {}
            Some((part, all)) if step.below + step.count - part.below <= most => {
                (part.high, part.count) = (step.high, step.below + step.count - part.below);
                all.extend(wanted);
            }
            _ => parts.push((step, wanted.into())),
        }
    }
    let found = parts.iter().map(|(part, wanted)| select_in(state, *part, wanted));
    Ok(found.collect::<Result<Vec<_>>>()?.concat())
}
