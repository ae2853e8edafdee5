//! What our decoders of Parquet and ORC share.

pub(crate) mod snappy;
pub(crate) mod spread;
mod texts;

pub(crate) use texts::texts;

/// The integer at the front of `bytes`, stored seven bits to a byte, and the bytes that it takes.
#[inline(always)]
pub(crate) fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    if let [byte @ ..0x80, ..] = *bytes {
        return Some((byte.into(), 1));
    }
    let length = 1 + bytes.iter().take(10).position(|&byte| byte < 0x80)?;
    Some((bytes[..length].iter().rfold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)), length))
}

/// The bits of an integer that was stored with its sign in the lowest.
#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> u64 {
    (value >> 1) ^ (value & 1).wrapping_neg()
}

/// The first `N` bytes, with zeros for any that are lacking.
#[inline(always)]
pub(crate) fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[cold]
    fn short<const N: usize>(bytes: &[u8]) -> [u8; N] {
        std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
    }
    bytes.first_chunk().copied().unwrap_or_else(|| short(bytes))
}
