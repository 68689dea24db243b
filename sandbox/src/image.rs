//! Saves this instance's memory as an image, and restores that image into a fresh instance.
//!
//! Linear memory holds the stack, the constants, the statics and the heap, in that order. The stack is
//! empty between calls, and the constants never change. So the statics and the heap hold the
//! interpreter's whole state, including that of the allocator.

use std::{
    alloc::{self, Layout},
    hash::{DefaultHasher, Hasher},
    ptr, slice,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use crate::loom::script::image;

const PAGE_BYTES: usize = 64 << 10;
/// To find where the statics start, [`save_after`] watches this many blocks below the heap for changes.
const WATCHED_BLOCKS: usize = 64;
const BLOCK_BYTES: usize = 4096;
/// The allocator writes a marker within this many bytes of the end of memory, and never reads it.
const END_MARKER_BYTES: usize = 64;

/// If this is not null, the host writes its next list at this address instead of in a new allocation.
static NEXT_LIST_ADDRESS: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" {
    static __heap_base: u8;
}

/// Runs `setup`, and then gives the host an image of everything that differs from a fresh instance.
pub fn save_after(setup: impl FnOnce()) {
    let watched_start = ((&raw const __heap_base).addr() / BLOCK_BYTES + 1 - WATCHED_BLOCKS) * BLOCK_BYTES;
    // SAFETY: each range lies inside the memory, and nothing writes to it while it is borrowed.
    let memory =
        |start, end| unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), end - start) };
    let hash_blocks = || -> [u64; WATCHED_BLOCKS] {
        std::array::from_fn(|index| {
            let block_start = watched_start + index * BLOCK_BYTES;
            let mut hasher = DefaultHasher::new();
            hasher.write(memory(block_start, block_start + BLOCK_BYTES));
            hasher.finish()
        })
    };
    let before = hash_blocks();
    setup();
    let after = hash_blocks();
    let first_changed = (0..WATCHED_BLOCKS).find(|&index| before[index] != after[index]);
    // If even the lowest block has changed, the statics may start below it.
    let first_changed =
        first_changed.filter(|&index| index > 0).expect("the statics start inside the watched blocks");
    let start = watched_start + first_changed * BLOCK_BYTES;

    // Apart from the allocator's marker, the unused end of the heap is all zeros. The image leaves it out.
    let pages = grow_to(0);
    let mut used = memory(start, pages * PAGE_BYTES - END_MARKER_BYTES);
    while let [rest @ .., 0] = used {
        used = rest;
    }
    image::keep(start as u32, pages as u32, used);
}

/// Overwrites this instance's statics and heap with the host's image.
pub fn restore() {
    let (start, pages) = image::extent();
    grow_to(pages as usize);
    NEXT_LIST_ADDRESS.store(ptr::with_exposed_provenance_mut(start as usize), Relaxed);
    // The host writes the list directly into place. The allocator does not own it, so it must not be freed.
    std::mem::forget(image::bytes());
}

/// Grows the memory to at least `pages` pages, and returns its size in pages.
fn grow_to(pages: usize) -> usize {
    std::cfg_select! {
        target_arch = "wasm32" => {
            use std::arch::wasm32::{memory_grow, memory_size};
            if pages > memory_size::<0>() {
                memory_grow::<0>(pages - memory_size::<0>());
            }
            memory_size::<0>()
        }
        _ => { unreachable!("cannot grow the memory to {pages} pages outside WebAssembly") }
    }
}

/// The host calls this to allocate each list and string that it passes in.
#[unsafe(no_mangle)]
unsafe extern "C" fn cabi_realloc(old: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    let address = NEXT_LIST_ADDRESS.swap(ptr::null_mut(), Relaxed);
    if !address.is_null() {
        return address;
    }
    // SAFETY: the canonical ABI passes a valid alignment, and `old` is a pointer that this function returned.
    unsafe {
        match (old_size, size) {
            (0, 0) => ptr::without_provenance_mut(align),
            (0, _) => alloc::alloc(Layout::from_size_align_unchecked(size, align)),
            _ => alloc::realloc(old, Layout::from_size_align_unchecked(old_size, align), size),
        }
    }
}
