//! The key table: gives each distinct key a number, in order of arrival.
//!
//! ```text
//! slots    | 0 | 2 | 0 | 0 | 1 | 3 | 0 | 0 |    a power of two, at most half full; 0 is empty
//! entries  | NULL | record 1 | record 2 | record 3 |
//! tails    the bytes of long text keys beyond their records, copied once
//! ```
//!
//! Entry 0 is the NULL group. No slot points to it, which frees 0 to mean an empty slot.

mod probe;
mod tails;

use std::borrow::Cow;
use std::ops::Range;

use arrow::buffer::NullBuffer;

use crate::keys::{KeyHasher, Keys, text, with_words};
use probe::Probe;
use tails::Tails;

/// The number of the NULL group.
pub(crate) const NULL_GROUP: u32 = 0;

/// Up to this many slots the table is kept a quarter full: collisions cost more than cache does.
const SPARSE_SLOTS: usize = 1 << 20;
/// More slots than this are seldom in the L2 cache.
const CACHED_SLOTS: usize = 1 << 15;

#[derive(Debug)]
pub(crate) struct KeyTable {
    /// As in the first keys that it is given.
    record_words: usize,
    slots: Vec<u32>,
    /// The entries' records, then room for a chunk of new ones.
    words: Vec<u64>,
    /// The number of entries, with the NULL group's.
    len: usize,
    has_null: bool,
    tails: Tails,
    /// Whether the last chunk found nearly all of its keys.
    settled: bool,
    hashes: Vec<u64>,
    retries: [Vec<u32>; 2],
}

impl Default for KeyTable {
    fn default() -> Self {
        Self {
            record_words: 1,
            slots: Vec::new(),
            words: vec![0],
            len: 1,
            has_null: false,
            tails: Tails::default(),
            settled: false,
            hashes: Vec::new(),
            retries: Default::default(),
        }
    }
}

impl KeyTable {
    /// An empty table that need not grow until it is as large as `other`.
    pub fn with_slots_of(other: &Self) -> Self {
        Self { slots: vec![0; other.slots.len()], ..Self::default() }
    }

    /// Group numbers are below this.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The numbers of the groups that have had a row.
    pub fn groups(&self) -> Range<u32> {
        u32::from(!self.has_null)..self.len as u32
    }

    /// Records that the NULL group exists.
    pub fn add_null(&mut self) {
        self.has_null = true;
    }

    /// The bytes that the entries need, with two slots for each.
    pub fn used_bytes(&self) -> usize {
        self.len * (self.record_words * size_of::<u64>() + 2 * size_of::<u32>()) + self.tails.used_bytes()
    }

    /// The bytes that the table's arrays hold.
    pub fn memory(&self) -> usize {
        (self.slots.capacity() + self.retries.iter().map(Vec::capacity).sum::<usize>()) * size_of::<u32>()
            + (self.words.capacity() + self.hashes.capacity()) * size_of::<u64>()
            + self.tails.memory()
    }

    /// Empties the table and keeps its arrays.
    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.len = 1;
        self.has_null = false;
        self.settled = false;
        self.tails.clear();
    }

    /// Writes the number of each key to `groups`, adding the keys that are new.
    pub fn lookup(&mut self, keys: &Keys, hasher: &KeyHasher, groups: &mut [u32]) {
        assert!(self.record_words == keys.width || self.len == 1);
        self.record_words = keys.width;
        self.reserve(keys.rows, hasher);
        hasher.hash_records(&keys.words, self.record_words, &mut self.hashes);
        let before = self.len;
        with_words!(self.record_words, N => self.match_records::<N>(keys, groups));
        if !keys.tails.is_empty() {
            self.match_tails(keys, groups);
        }
        self.settled = (self.len - before) * 3 < keys.rows;
    }

    /// Gives each row the first entry on its probe path that has an equal record.
    fn match_records<const N: usize>(&mut self, keys: &Keys, groups: &mut [u32]) {
        let mut probe = Probe::<N> {
            slots: &mut self.slots,
            entries: self.words.as_chunks_mut().0,
            len: &mut self.len,
            records: keys.words.as_chunks().0,
            hashes: &self.hashes,
            groups,
        };
        let [mut waiting, mut next] = self.retries.each_mut().map(|rows| &mut rows[..]);
        let (mut count, mut distance) = match &keys.nulls {
            Some(nulls) => {
                self.has_null |= nulls.null_count() > 0;
                probe.groups.fill(NULL_GROUP);
                (probe.find_or_insert(nulls.valid_indices(), 0, waiting), 1)
            }
            None if self.settled => (probe.find(waiting), 0),
            None => {
                if probe.slots.len() > CACHED_SLOTS {
                    probe.read_slots();
                }
                (probe.find_or_insert(0..keys.rows, 0, waiting), 1)
            }
        };
        while count > 0 {
            count = probe.find_or_insert(waiting[..count].iter().map(|&row| row as usize), distance, next);
            distance += 1;
            std::mem::swap(&mut waiting, &mut next);
        }
    }

    /// Checks the long keys against their entries: equal records do not prove equal tails.
    fn match_tails(&mut self, keys: &Keys, groups: &mut [u32]) {
        self.tails.resize(self.len);
        let mismatched =
            keys.tails.iter().filter(|(row, tail)| !self.tails.claim(groups[*row as usize], tail));
        // Collected first, so that every entry has its tail before any probe goes on.
        for &(row, tail) in mismatched.collect::<Vec<_>>() {
            let record = &keys.words[row as usize * keys.width..][..keys.width];
            groups[row as usize] = self.lookup_one(record, tail, self.hashes[row as usize]);
        }
    }

    #[cold]
    fn lookup_one(&mut self, record: &[u64], tail: &[u8], hash: u64) -> u32 {
        let entry = |group: usize| group * record.len()..(group + 1) * record.len();
        let mask = self.slots.len() - 1;
        let mut slot = hash as usize & mask;
        loop {
            if self.slots[slot] == 0 {
                self.slots[slot] = self.len as u32;
                self.words[entry(self.len)].copy_from_slice(record);
                self.len += 1;
                self.tails.resize(self.len);
            }
            let group = self.slots[slot];
            if self.words[entry(group as usize)] == *record && self.tails.claim(group, tail) {
                return group;
            }
            slot = (slot + 1) & mask;
        }
    }

    /// Makes room for `rows` new entries.
    fn reserve(&mut self, rows: usize, hasher: &KeyHasher) {
        let most = self.len + rows;
        if self.words.len() < most * self.record_words {
            self.words.resize(most * self.record_words, 0);
        }
        for retries in self.retries.iter_mut().filter(|retries| retries.len() < rows) {
            retries.resize(rows, 0);
        }
        let slots = (2 * most).max((4 * self.len).min(SPARSE_SLOTS));
        if self.slots.len() < slots {
            self.grow(slots.next_power_of_two(), hasher);
        }
    }

    #[cold]
    fn grow(&mut self, slots: usize, hasher: &KeyHasher) {
        self.slots = vec![0; slots];
        let words = self.record_words;
        let mut entry = 1;
        for records in self.words[words..self.len * words].chunks(1024 * words) {
            hasher.hash_records(records, words, &mut self.hashes);
            for &hash in &self.hashes {
                let mut slot = hash as usize & (slots - 1);
                while self.slots[slot] != 0 {
                    slot = (slot + 1) & (slots - 1);
                }
                self.slots[slot] = entry;
                entry += 1;
            }
        }
    }

    /// The first of these groups, and as many after it as keep their tails within `bytes`.
    pub fn leading(&self, groups: Range<u32>, bytes: usize) -> Range<u32> {
        if self.tails.used_bytes() <= bytes {
            return groups;
        }
        let mut total = 0;
        let is_excess = |&group: &u32| {
            total += text::tail_length(self.words[group as usize * self.record_words]);
            total > bytes && group > groups.start
        };
        groups.start..groups.clone().find(is_excess).unwrap_or(groups.end)
    }

    /// The keys of a range of groups.
    pub fn keys_in(&self, groups: Range<u32>) -> Keys<'_> {
        let words = self.record_words;
        let records = &self.words[groups.start as usize * words..groups.end as usize * words];
        self.keys(records.into(), |row| groups.start + row)
    }

    /// The keys of some groups, which are in ascending order.
    pub fn keys_of(&self, groups: &[u32]) -> Keys<'_> {
        let records = with_words!(self.record_words, N => {
            let entries = self.words.as_chunks::<N>().0;
            groups.iter().map(|&group| entries[group as usize]).collect::<Vec<_>>().into_flattened()
        });
        self.keys(records.into(), |row| groups[row as usize])
    }

    fn keys<'a>(&'a self, words: Cow<'a, [u64]>, group: impl Fn(u32) -> u32) -> Keys<'a> {
        let (width, rows) = (self.record_words, words.len() / self.record_words);
        let nulls = (rows > 0 && group(0) == NULL_GROUP)
            .then(|| (0..rows).map(|row| row > 0).collect::<NullBuffer>());
        let mut tails = Vec::new();
        if self.tails.used_bytes() > 0 {
            let tail = |row: u32| self.tails.get(group(row), text::tail_length(words[row as usize * width]));
            tails.extend(text::long_rows(&words, width).into_iter().map(|row| (row, tail(row))));
        }
        Keys { rows, width, words, tails, nulls }
    }
}
