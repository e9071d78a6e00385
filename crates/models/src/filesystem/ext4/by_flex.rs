//! A value for each flex group. A large disk has thousands, of which a run uses few, so only those take memory.

use std::ops::{Index, IndexMut};

const PAGE_FLEXES: u64 = 16;

pub(super) struct ByFlex<T> {
    usual: T,
    pages: Vec<Option<Box<[T; PAGE_FLEXES as usize]>>>,
}

impl<T: Copy> ByFlex<T> {
    pub fn new(count: u64, usual: T) -> Self {
        Self { usual, pages: vec![None; count.div_ceil(PAGE_FLEXES) as usize] }
    }
}

impl<T> Index<u64> for ByFlex<T> {
    type Output = T;

    #[inline]
    fn index(&self, flex: u64) -> &T {
        let page = self.pages[(flex / PAGE_FLEXES) as usize].as_ref();
        page.map_or(&self.usual, |page| &page[(flex % PAGE_FLEXES) as usize])
    }
}

impl<T: Copy> IndexMut<u64> for ByFlex<T> {
    #[inline]
    fn index_mut(&mut self, flex: u64) -> &mut T {
        let page = self.pages[(flex / PAGE_FLEXES) as usize].get_or_insert_with(|| Box::new([self.usual; _]));
        &mut page[(flex % PAGE_FLEXES) as usize]
    }
}
