//! The bytes of long keys beyond their records.

const UNCLAIMED: usize = usize::MAX;

/// Stays empty while every key is short.
#[derive(Debug, Default)]
pub(super) struct Tails {
    bytes: Vec<u8>,
    /// Where each entry's tail starts. Its record holds its length.
    starts: Vec<usize>,
}

impl Tails {
    pub fn resize(&mut self, entries: usize) {
        self.starts.resize(entries, UNCLAIMED);
    }

    /// Stores `tail` if the entry has none yet. Returns whether it is the entry's tail.
    #[inline]
    pub fn claim(&mut self, entry: u32, tail: &[u8]) -> bool {
        let start = &mut self.starts[entry as usize];
        if *start == UNCLAIMED {
            *start = self.bytes.len();
            self.bytes.extend_from_slice(tail);
            return true;
        }
        self.bytes[*start..].starts_with(tail)
    }

    pub fn get(&self, entry: u32, length: usize) -> &[u8] {
        &self.bytes[self.starts[entry as usize]..][..length]
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
    }

    pub fn used_bytes(&self) -> usize {
        self.bytes.len() + self.starts.len() * size_of::<usize>()
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.starts.capacity() * size_of::<usize>()
    }
}
