//! Makes a call's new objects lie side by side, and not in the gaps between the objects of the snapshot.
//!
//! The host must restore each page that a call writes to.

use std::{hint::black_box, mem::forget};

use rquickjs::{Ctx, qjs};

/// QuickJS keeps blocks up to this size in arenas of its own, with one size of block in each.
const MAX_ARENA_BLOCK: usize = 504;

unsafe extern "C" {
    /// With the argument 0, this returns the end of the heap.
    fn sbrk(increment: isize) -> *mut u8;
}

fn end_of_heap() -> *mut u8 {
    // SAFETY: this call changes nothing.
    unsafe { sbrk(0) }
}

/// Allocates blocks of `size` bytes and passes each to `keep`, until the heap has to grow.
fn take_all(size: usize, mut keep: impl FnMut(Vec<u8>)) {
    let end = end_of_heap();
    while end_of_heap() == end {
        keep(black_box(Vec::with_capacity(size)));
    }
}

/// Uses up each free block that is smaller than `spare_bytes`, and leaves at least one that is not.
pub fn fill_holes(ctx: &Ctx<'_>, spare_bytes: usize) {
    let mut large = Vec::new();
    take_all(spare_bytes, |block| large.push(block));
    take_all(1024, forget);
    let old_end = end_of_heap();
    take_all(1, forget);
    // Any new arena now lies beyond `old_end`.
    for size in (8..=MAX_ARENA_BLOCK).step_by(8) {
        // SAFETY: the context is alive, and the block is never used or freed.
        while unsafe { qjs::js_malloc(ctx.as_raw().as_ptr(), size as _) }.cast() < old_end {}
    }
    drop(large);
}
