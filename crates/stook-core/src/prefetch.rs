//! Asks for memory before it is needed.

/// The processor's own prefetcher stops at the end of each page, and starts slowly after each pause.
const AHEAD: usize = 2048;

#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing and may be given any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// For a loop that reads a column of the input in order, which may not be in any cache.
#[inline(always)]
pub(crate) fn read_ahead<T>(current: *const T) {
    prefetch(current.cast::<u8>().wrapping_add(AHEAD));
}
