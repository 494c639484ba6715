// A Rust program whose global allocator is jemalloc's extended interface, linked statically.
use std::alloc::{GlobalAlloc, Layout};

extern "C" {
    fn mallocx(size: usize, flags: i32) -> *mut u8;
    fn rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), 0)
    }
    unsafe fn realloc(&self, block: *mut u8, _: Layout, size: usize) -> *mut u8 {
        rallocx(block, size, 0)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sdallocx(block, layout.size(), 0)
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

fn main() {
    let mut grown = Vec::<u8>::with_capacity(100_003);
    grown.reserve_exact(200_003);
    let lost = Vec::<u8>::with_capacity(300_007).leak();
    println!("{}", grown.as_ptr() != lost.as_ptr());
}
