//! Asking the processor for memory before it is needed.
//!
//! A warm lookup spends half of its time waiting for memory. These waits can overlap, with each other
//! and with other work, if each address is announced as soon as it is known.

/// Starts to fetch `cells[index]`, if there is one.
#[inline]
pub(crate) fn prefetch<T: Copy>(cells: &[T], index: usize) {
    let Some(cell) = cells.get(index) else { return };
    // SAFETY: every x86-64 processor has the instruction, and it changes nothing that a program sees.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(cell).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(*cell);
}
