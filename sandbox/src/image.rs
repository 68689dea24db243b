//! Copying this instance's memory out, and into a fresh one.
//!
//! Memory is the stack, then constants, then statics, then the heap. Between calls the stack is
//! empty, so all from the first static on is the whole of the interpreter, allocator included.

use std::{
    alloc::{self, Layout},
    hash::{DefaultHasher, Hasher},
    ptr, slice,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use crate::loom::script::image;

const PAGE: usize = 64 << 10;
/// Statics are looked for in pieces of this size, this many of them below the heap.
const PIECE: usize = 4096;
const PIECES: usize = 64;
const FENCE: usize = 64;

/// Where the host is to write its next list, if not in the heap.
static TARGET: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    static __heap_base: u8;
}

/// Runs `prepare`, and has the host keep all that differs from a fresh instance.
pub fn keep_after(prepare: impl FnOnce()) {
    let lowest = ((&raw const __heap_base).addr() / PIECE + 1 - PIECES) * PIECE;
    // SAFETY: all of it lies inside the memory, and nothing writes to it meanwhile.
    let bytes =
        |start, end| unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), end - start) };
    let hashes = || -> [u64; PIECES] {
        std::array::from_fn(|at| {
            let mut hasher = DefaultHasher::new();
            hasher.write(bytes(lowest + at * PIECE, lowest + (at + 1) * PIECE));
            hasher.finish()
        })
    };
    let fresh = hashes();
    prepare();
    let first = fresh.into_iter().zip(hashes()).position(|(before, after)| before != after);
    let start = lowest + PIECE * first.filter(|first| *first > 0).expect("the statics are among the pieces");
    // The heap's unused end is zeros, but for a fence that the allocator never reads.
    let pages = grow_to(0);
    let mut used = bytes(start, pages * PAGE - FENCE);
    while let [rest @ .., 0] = used {
        used = rest;
    }
    image::keep(start as u32, pages as u32, used);
}

pub fn resume() {
    let (start, pages) = image::extent();
    grow_to(pages as usize);
    TARGET.store(ptr::with_exposed_provenance_mut(start as usize), Relaxed);
    std::mem::forget(image::bytes());
}

/// Makes the memory at least so large, and says how large it is.
fn grow_to(pages: usize) -> usize {
    std::cfg_select! {
        target_arch = "wasm32" => {
            use std::arch::wasm32::{memory_grow, memory_size};
            if pages > memory_size::<0>() {
                memory_grow::<0>(pages - memory_size::<0>());
            }
            memory_size::<0>()
        }
        _ => { unreachable!("{pages} pages were asked for outside WebAssembly") }
    }
}

/// The host asks this for room for each list and string that it passes in.
#[unsafe(no_mangle)]
unsafe extern "C" fn cabi_realloc(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    let target = TARGET.swap(ptr::null_mut(), Relaxed);
    // SAFETY: the canonical ABI gives a valid alignment, and as `old` only what this has returned.
    unsafe {
        match (old_size, size) {
            _ if !target.is_null() => target,
            (0, 0) => ptr::without_provenance_mut(align),
            (0, _) => alloc::alloc(Layout::from_size_align_unchecked(size, align)),
            _ => alloc::realloc(old, Layout::from_size_align_unchecked(old_size, align), size),
        }
    }
}
