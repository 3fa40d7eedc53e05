//! Buffers, and each thread's scratch space. Both start on a cache line.

use std::{
    cell::Cell,
    ptr::{self, NonNull},
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use bytemuck::{Pod, cast_slice_mut};

use super::{matrix::Matrix, simd::LINE};
use crate::{
    backend::Dispatch,
    base::error::{Result, try_vec},
    codegen::interface::{Interface, Role},
};

/// Asking the allocator for the alignment would make it write the zeros itself.
#[derive(Default)]
pub(super) struct Aligned {
    bytes: Vec<u8>,
    start: usize,
}

impl Aligned {
    fn zeroed(len: usize) -> Result<Self> {
        let mut bytes: Vec<u8> = try_vec(len.saturating_add(LINE))?;
        let start = bytes.as_ptr().addr().wrapping_neg() % LINE;
        bytes.truncate(start + len);
        #[cfg(target_os = "linux")]
        prefer_huge_pages(&mut bytes);
        Ok(Self { bytes, start })
    }

    pub fn get(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn get_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    /// [`get`](Self::get) with no reference on the way, so that atomics may be made of it.
    fn pointer(&self) -> NonNull<[u8]> {
        let start = NonNull::new(self.bytes.as_ptr().wrapping_add(self.start).cast_mut());
        NonNull::slice_from_raw_parts(
            start.expect("it is a vector's"),
            self.bytes.len() - self.start,
        )
    }

    /// Room for `len` values. They are whatever it last held.
    pub fn room<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let bytes = len * size_of::<T>();
        if self.get().len() < bytes.max(1) {
            *self = Self::zeroed(bytes.max(LINE))?;
        }
        Ok(cast_slice_mut(&mut self.get_mut()[..bytes]))
    }
}

/// With small pages, streaming a matrix waits for their translation.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(bytes: &mut [u8]) {
    const HUGE: usize = 2 << 20;
    let start = bytes.as_ptr().addr().wrapping_neg() % HUGE;
    if let Some(pages) = bytes.get_mut(start..).filter(|pages| pages.len() >= HUGE) {
        // SAFETY: the pages are our own, and the advice changes no contents.
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), pages.len() / HUGE * HUGE, libc::MADV_HUGEPAGE)
        };
    }
}

/// What a thread keeps between tasks: a MiB or two, and 8 KiB for each step of an epilogue.
#[derive(Default)]
pub(super) struct Scratch {
    pub sums: Aligned,
    /// Parts of the operands, converted or rearranged.
    pub panels: [Aligned; 3],
    /// The epilogue's.
    pub registers: Aligned,
}

impl Scratch {
    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static OWN: Cell<Scratch> = Cell::default());
        // A thread that is ending has none.
        let mut scratch = OWN.try_with(Cell::take).unwrap_or_default();
        let result = work(&mut scratch);
        _ = OWN.try_with(|own| own.set(scratch));
        result
    }
}

/// A buffer.
pub(super) struct Memory(RwLock<Aligned>);

impl Memory {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        Ok(Self(Aligned::zeroed(bytes)?.into()))
    }

    pub fn shared(&self) -> RwLockReadGuard<'_, Aligned> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn exclusive(&self) -> RwLockWriteGuard<'_, Aligned> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A dispatch, with its outputs' buffers held for writing and the others for reading.
pub(super) struct Locked<'a> {
    pub dispatch: &'a Dispatch,
    buffers: Vec<(&'a Memory, NonNull<[u8]>, Guard<'a>)>,
}

// SAFETY: other threads only make matrices of it, which have their own rules.
unsafe impl Sync for Locked<'_> {}

#[expect(dead_code, reason = "they are only held")]
enum Guard<'a> {
    Shared(RwLockReadGuard<'a, Aligned>),
    Exclusive(RwLockWriteGuard<'a, Aligned>),
}

impl<'a> Locked<'a> {
    pub fn new(dispatch: &'a Dispatch, interface: &Interface) -> Result<Self> {
        let all = dispatch.tensors.iter().map(|tensor| tensor.buffer.get::<Memory>());
        let mut all = all.collect::<Result<Vec<_>>>()?;
        // Every launch locks in the same order, so none can deadlock.
        all.sort_unstable_by_key(|&memory| ptr::from_ref(memory));
        all.dedup_by_key(|memory| ptr::from_ref(*memory));
        let outputs = dispatch.tensors.iter().zip(&interface.tensors).filter(|x| x.1.written);
        let written = outputs.filter_map(|(tensor, _)| tensor.buffer.get::<Memory>().ok());
        let hold = |memory: &'a Memory| {
            if written.clone().any(|written| ptr::eq(memory, written)) {
                let mut guard = memory.exclusive();
                (memory, guard.get_mut().into(), Guard::Exclusive(guard))
            } else {
                let guard = memory.shared();
                (memory, guard.pointer(), Guard::Shared(guard))
            }
        };
        Ok(Self { dispatch, buffers: all.into_iter().map(hold).collect() })
    }

    /// The tensor of this role.
    pub fn matrix(&self, role: Role) -> Matrix<'_> {
        let tensor = self.dispatch.tensor(role);
        let is_own = |memory| tensor.buffer.get::<Memory>().is_ok_and(|own| ptr::eq(own, memory));
        let bytes = self.buffers.iter().find(|x| is_own(x.0)).expect("all are locked").1;
        // SAFETY: the memory is locked for as long as the matrix borrows `self`. Only outputs are
        // written, and a validated one shares no element with itself or with another tensor.
        unsafe { Matrix::new(bytes, tensor.ty, tensor.layout) }
    }
}
