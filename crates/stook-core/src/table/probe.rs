//! Linear probing for a chunk of keys at a time.
//!
//! The plain loop follows each key until it meets its entry or an empty slot. Whether a key is new
//! or collides is unpredictable, and each wrong guess of the processor also discards the memory
//! reads that it had started for later rows. So these loops have no branch on the data: every row
//! tries one slot, and the rows that met another key are listed for a round at the next slot.

use std::hint::select_unpredictable;

pub(super) struct Probe<'a, const N: usize> {
    pub slots: &'a mut [u32],
    /// Has room for one new entry for each record.
    pub entries: &'a mut [[u64; N]],
    pub len: &'a mut usize,
    pub records: &'a [[u64; N]],
    pub hashes: &'a [u64],
    pub groups: &'a mut [u32],
}

#[inline(always)]
fn differs<const N: usize>(a: &[u64; N], b: &[u64; N]) -> bool {
    (0..N).fold(0, |bits, word| bits | (a[word] ^ b[word])) != 0
}

impl<const N: usize> Probe<'_, N> {
    /// Reads each row's first slot. So short a loop keeps more reads of memory in flight than those that follow.
    #[inline(never)]
    pub fn read_slots(&mut self) {
        let (slots, mask) = (&*self.slots, self.slots.len().checked_sub(1).expect("a slot"));
        for (&hash, group) in self.hashes.iter().zip(self.groups.iter_mut()) {
            *group = slots[hash as usize & mask];
        }
    }

    /// Tries each row's first slot and changes no entry. Lists the rows not found in `retry` and
    /// returns their number.
    #[inline(never)]
    pub fn find(&mut self, retry: &mut [u32]) -> usize {
        self.read_slots();
        let (entries, retry, mut count) = (&*self.entries, &mut retry[..self.records.len()], 0);
        // A word of bits at a time, so that no store's address waits for a read of an entry.
        for (block, (records, groups)) in self.records.chunks(64).zip(self.groups.chunks(64)).enumerate() {
            let is_missed =
                |(record, &entry): (_, &u32)| (entry == 0) | differs(&entries[entry as usize], record);
            let mut missed =
                records.iter().zip(groups).rfold(0_u64, |bits, row| 2 * bits + u64::from(is_missed(row)));
            while missed != 0 {
                retry[count] = 64 * block as u32 + missed.trailing_zeros();
                (count, missed) = (count + 1, missed & (missed - 1));
            }
        }
        count
    }

    /// Tries the slot `distance` after each row's first, and takes it if it is empty. Lists the
    /// rows that met another key in `retry` and returns their number.
    #[inline(never)]
    pub fn find_or_insert(
        &mut self,
        rows: impl Iterator<Item = usize>,
        distance: usize,
        retry: &mut [u32],
    ) -> usize {
        let (slots, entries, records) = (&mut *self.slots, &mut *self.entries, self.records);
        let (hashes, groups) = (&self.hashes[..records.len()], &mut self.groups[..records.len()]);
        let mask = slots.len() - 1;
        let (mut len, mut count) = (*self.len, 0);
        for row in rows {
            let record = records[row];
            let slot = &mut slots[(hashes[row] as usize).wrapping_add(distance) & mask];
            let entry = *slot;
            let is_new = entry == 0;
            let collides = !is_new & differs(&entries[entry as usize], &record);
            // Written for every row, and kept only if `len` moves past it.
            entries[len] = record;
            let group = select_unpredictable(is_new, len as u32, entry);
            *slot = group;
            groups[row] = group;
            len += usize::from(is_new);
            retry[count] = row as u32;
            count += usize::from(collides);
        }
        *self.len = len;
        count
    }
}
