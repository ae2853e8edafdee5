//! `min` and `max` of text and binary.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::{DataType, UInt32Type};

use super::{Accumulator, Function, creates, plain_type};
use crate::column::{conform, real_nulls};
use crate::spans::{Span, with_spans};
use crate::{Result, varying};

/// Each time that the shared start gets shorter, all groups are visited.
const MOST_SHARED: usize = 96;

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let ("min" | "max", [argument]) = (name, arguments) else { return None };
    let result = Some(plain_type(argument).clone()).filter(varying::is_bytes)?;
    let (wins, layout) =
        (if name == "min" { Ordering::Less } else { Ordering::Greater }, varying::widest(&result));
    let empty = ByteExtreme {
        wins,
        result: result.clone(),
        best: Vec::new(),
        shared: None,
        prefixes: Vec::new(),
        bytes: 0,
    };
    let function =
        Function::new(name, vec![layout.clone()], vec![layout], result, creates(move || empty.clone()));
    Some(Function { reads_dictionaries: true, ..function })
}

#[derive(Clone)]
struct ByteExtreme {
    /// How a value compares with the one that it replaces.
    wins: Ordering,
    result: DataType,
    best: Vec<Option<Vec<u8>>>,
    /// What all values so far start with.
    shared: Option<Vec<u8>>,
    /// The next bytes of each, as a number that is higher for a better value. Most rows lose by these.
    prefixes: Vec<u64>,
    bytes: usize,
}

impl ByteExtreme {
    #[inline(always)]
    fn prefix(&self, (bytes, start, length): Span, shared: usize) -> u64 {
        let (start, length) = (start + shared, length - shared);
        let word = bytes[start..]
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| bytes.get(start + at).copied().unwrap_or(0)));
        let prefix = u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * length.min(8) as u32);
        if self.wins == Ordering::Less { !prefix } else { prefix }
    }

    /// Shortens what all values start with, for this one too. Returns its new length.
    #[cold]
    fn share_with(&mut self, value: &[u8]) -> usize {
        let shared = self.shared.get_or_insert_with(|| value[..value.len().min(MOST_SHARED)].into());
        let length = shared.iter().zip(value).take_while(|(a, b)| a == b).count();
        shared.truncate(length);
        let prefix = |best: &Option<Vec<u8>>| {
            best.as_ref().map_or(0, |best| self.prefix((best, 0, best.len()), length))
        };
        self.prefixes = self.best.iter().map(prefix).collect();
        length
    }

    #[inline(always)]
    fn add(&mut self, group: usize, span @ (bytes, start, length): Span) {
        let value = &bytes[start..][..length];
        let shared = match &self.shared {
            Some(shared) if shared.is_empty() || value.starts_with(shared) => shared.len(),
            _ => self.share_with(value),
        };
        let (prefix, best) = (self.prefix(span, shared), &mut self.best[group]);
        if prefix >= self.prefixes[group] && best.as_deref().is_none_or(|best| value.cmp(best) == self.wins) {
            let best = best.get_or_insert_default();
            self.bytes -= best.capacity();
            value.clone_into(best);
            self.bytes += best.capacity();
            self.prefixes[group] = prefix;
        }
    }

    fn column(&self) -> Result<ArrayRef> {
        varying::from_binary(self.best.iter().collect::<LargeBinaryArray>(), &varying::widest(&self.result))
    }
}

impl Accumulator for ByteExtreme {
    fn resize(&mut self, groups: usize) {
        self.best.resize(groups, None);
        self.prefixes.resize(groups, 0);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (nulls, dictionary) = (real_nulls(&arguments[0]), arguments[0].as_dictionary_opt::<UInt32Type>());
        let (values, codes) =
            dictionary.map_or((&arguments[0], None), |it| (it.values(), Some(&it.keys().values()[..])));
        with_spans!(values.to_data(), span => {
            for (row, &group) in groups.iter().enumerate() {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    self.add(group as usize, span(codes.map_or(row, |codes| codes[row] as usize)));
                }
            }
        });
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.update(state, groups)
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.column()?])
    }

    fn result(&mut self, _: &str) -> Result<ArrayRef> {
        conform(&self.column()?, &self.result)
    }

    fn clear(&mut self) {
        self.best.clear();
        self.shared = None;
        self.prefixes.clear();
        self.bytes = 0;
    }

    fn used_bytes(&self) -> usize {
        size_of_val(&self.best[..]) + size_of_val(&self.prefixes[..]) + self.bytes
    }
}
