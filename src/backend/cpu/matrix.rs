//! Reading and writing a part of a tensor, whatever its type and layout.

use std::{
    marker::PhantomData,
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::simd::{
    LINE, Simd,
    convert::{Stored, narrow, widen},
    vectorized,
};
use crate::base::{
    layout::{COLUMN, Layout, ROW},
    numeric::ElementType,
};

/// How many scattered elements are gathered at a time.
const GATHERED: usize = 64;
/// How many rows ahead a load asks for, as the processor does not foresee a jump between them.
const AHEAD: usize = 2;

/// Elements of a real type in memory. All but [`window`](Self::window) take the first of its batch.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    bytes: NonNull<[u8]>,
    ty: ElementType,
    layout: Layout,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: `new` and `store` demand that threads keep off each other's elements.
unsafe impl Sync for Matrix<'_> {}

/// The rows of a [`Matrix`], as slices.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a, S> {
    first: *mut S,
    pub count: usize,
    pub len: usize,
    pitch: usize,
    memory: PhantomData<&'a [S]>,
}

impl<'a, S> Lines<'a, S> {
    /// Past the edge, the last repeats.
    #[inline(always)]
    pub fn get(&self, row: usize) -> &'a [S] {
        // SAFETY: it is one of the rows, and `store` demands that nobody has a slice of what it writes.
        unsafe { slice::from_raw_parts(self.start(row), self.len) }
    }

    #[inline(always)]
    fn start(&self, row: usize) -> *mut S {
        self.first.wrapping_add(row.min(self.count - 1) * self.pitch)
    }
}

/// `with_stored!(ty, S => body)` is `body` with `S` as the Rust type of a real type. That of less than
/// a byte is a whole one.
macro_rules! with_stored {
    ($ty:expr, $S:ident => $body:expr) => {
        with_stored!($ty, $S => $body; F16: half::f16, BF16: half::bf16, F32 | CF32: f32,
            F64 | CF64: f64, E4M3: $crate::base::numeric::E4M3, E5M2: $crate::base::numeric::E5M2,
            I8 | I4: i8, U8 | U4 | B1: u8, I16: i16, I32: i32)
    };
    ($ty:expr, $S:ident => $body:expr; $($($variant:ident)|+: $rust:ty),+) => {
        match $ty {
            $($($crate::base::numeric::ElementType::$variant)|+ => {
                type $S = $rust;
                $body
            })+
        }
    };
}
pub(super) use with_stored;

impl<'a> Matrix<'a> {
    /// # Safety
    /// `bytes` must stay valid, and nothing but [`store`](Self::store) may write the layout's elements.
    pub unsafe fn new(bytes: NonNull<[u8]>, ty: ElementType, layout: Layout) -> Self {
        let is_aligned = bytes.addr().get().is_multiple_of(ty.bytes(1));
        assert!(is_aligned && ty.bytes(layout.end()) <= bytes.len(), "a tensor leaves its buffer");
        Self { bytes, ty, layout, memory: PhantomData }
    }

    /// To be read only. It has `pitch` values to a row.
    pub fn of<T: Pod>(values: &'a [T], ty: ElementType, extents: [usize; 2], pitch: usize) -> Self {
        // SAFETY: the values are borrowed, so nothing writes them.
        unsafe { Self::new(cast_slice(values).into(), ty, Layout::strided(extents, [pitch, 1])) }
    }

    /// Packed rows, to [store](Self::store) in.
    pub fn of_mut<T: Pod>(values: &'a mut [T], ty: ElementType, extents: [usize; 2]) -> Self {
        // SAFETY: the values are borrowed, so nothing else reaches them.
        unsafe { Self::new(cast_slice_mut::<T, u8>(values).into(), ty, Layout::row_major(extents)) }
    }

    pub fn ty(self) -> ElementType {
        self.ty
    }

    /// Its rows and columns.
    pub fn extents(self) -> [usize; 2] {
        [ROW, COLUMN].map(|axis| self.layout.extents[axis])
    }

    pub fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }

    /// The part from `[batch, row, column]` on with at most these extents. It may be empty.
    pub fn window(self, mut origin: [usize; 3], [rows, columns]: [usize; 2]) -> Self {
        origin = std::array::from_fn(|axis| origin[axis].min(self.layout.extents[axis]));
        Self { layout: self.layout.window(origin, [1, rows, columns]), ..self }
    }

    /// Of a complex tensor's real parts: these again for 0, and the imaginary ones for 1.
    pub fn part(self, part: usize) -> Self {
        let layout = self.layout.with_offset(self.layout.offset + part);
        // SAFETY: they are the same tensor's.
        if part == 0 { self } else { unsafe { Self::new(self.bytes, self.ty, layout) } }
    }

    /// Its even columns.
    pub fn alternate_columns(self) -> Self {
        Self { layout: self.layout.alternate_columns(0), ..self }
    }

    /// Whether reading its rows would waste most of each cache line.
    pub fn lies_across(self) -> bool {
        self.layout.lies_across()
    }

    pub fn repeats_one_row(self) -> bool {
        self.layout.strides[ROW] == 0 && self.layout.interleave.is_none()
    }

    /// Whether each row is a slice.
    pub fn has_plain_rows(self) -> bool {
        let Layout { extents, strides, interleave, .. } = self.layout;
        self.ty.bits() >= 8
            && interleave.is_none()
            && (extents[COLUMN] <= 1 || strides[COLUMN] == 1)
    }

    /// Its first element and the strides of its rows and columns, if that says where all are.
    pub fn strided<S>(self) -> Option<(*const S, [usize; 2])> {
        let [_, rows, columns] = self.layout.strides;
        self.layout
            .interleave
            .is_none()
            .then(|| (self.pointer::<S>(self.layout.offset).cast_const(), [rows, columns]))
    }

    /// Its rows, if they [are slices](Self::has_plain_rows) and there are any.
    #[inline]
    pub fn lines<S: Pod>(&self) -> Option<Lines<'a, S>> {
        let ([count, len], pitch) = (self.extents(), self.layout.strides[ROW]);
        let first = (self.has_plain_rows() && !self.layout.is_empty())
            .then(|| self.pointer(self.layout.offset))?;
        Some(Lines { first, count, len, pitch, memory: PhantomData })
    }

    /// Calls `visit` with the place in memory of each element of a row from column `first` on, and
    /// with its item.
    #[inline(always)]
    fn along<T>(
        &self,
        [row, first]: [usize; 2],
        items: impl ExactSizeIterator<Item = T>,
        mut visit: impl FnMut(usize, T),
    ) {
        let Layout { extents: [batch, rows, columns], strides, interleave, .. } = self.layout;
        assert!(batch > 0 && row < rows && first + items.len() <= columns);
        let start = self.layout.index([0, row, first]);
        for (i, item) in items.enumerate() {
            match interleave {
                None => visit(start + i * strides[COLUMN], item),
                Some(_) => visit(self.layout.index([0, row, first + i]), item),
            }
        }
    }

    #[inline(always)]
    fn pointer<S>(&self, place: usize) -> *mut S {
        assert!(8 * size_of::<S>() == self.ty.bits() as usize);
        self.bytes.as_ptr().cast::<S>().wrapping_add(place)
    }

    /// The byte of an element that is less than one, and its first bit there. Other threads may be
    /// writing the rest.
    ///
    /// # Safety
    /// `place` must be one of the layout's.
    #[inline(always)]
    unsafe fn field(&self, place: usize, bits: u32) -> (&AtomicU8, u32) {
        let per_byte = 3 - bits.ilog2();
        // SAFETY: the element lies in the buffer, and its byte is only ever reached through here.
        let byte = unsafe { &*self.bytes.as_ptr().cast::<AtomicU8>().add(place >> per_byte) };
        (byte, (place as u32).wrapping_mul(bits) % 8)
    }

    /// Copies a row from column `first` on, as it is stored.
    #[inline]
    pub fn gather<S: Pod>(&self, row: usize, first: usize, to: &mut [S]) {
        let (bits, is_signed) = (self.ty.bits(), self.ty.is_signed());
        if let Some(lines) = self.lines() {
            to.copy_from_slice(&lines.get(row)[first..][..to.len()]);
        } else if bits < 8 {
            self.along([row, first], cast_slice_mut(to).iter_mut(), |place, to| {
                // SAFETY: it is one of the layout's elements.
                let (byte, shift) = unsafe { self.field(place, bits) };
                *to = byte.load(Relaxed) >> shift;
            });
            for byte in cast_slice_mut::<S, u8>(to) {
                let (high, unused) = (*byte << (8 - bits), 8 - bits);
                *byte = if is_signed { (high as i8 >> unused) as u8 } else { high >> unused };
            }
        } else {
            // SAFETY: it is one of the layout's elements.
            self.along([row, first], to.iter_mut(), |at, to| *to = unsafe { *self.pointer(at) });
        }
    }

    /// Widens it into rows of `pitch` values.
    pub fn load<T: Pod>(self, simd: Simd, to: &mut [T], pitch: usize) {
        if !self.layout.is_empty() {
            with_stored!(self.ty, S => self.load_as::<S>(simd, cast_slice_mut(to), pitch));
        }
    }

    fn load_as<S: Stored>(self, simd: Simd, to: &mut [S::Wide], pitch: usize) {
        let ([rows, columns], lines) = (self.extents(), self.lines::<S>());
        vectorized!(simd, |isa| for row in 0..rows {
            let to = &mut to[row * pitch..][..columns];
            if let Some(lines) = lines {
                for line in lines.get(row + AHEAD).chunks(LINE / size_of::<S>()) {
                    isa.prefetch(line.as_ptr());
                }
                widen(isa, lines.get(row), to);
                continue;
            }
            for (first, to) in (0..).step_by(GATHERED).zip(to.chunks_mut(GATHERED)) {
                let stored = &mut [S::zeroed(); GATHERED][..to.len()];
                self.gather(row, first, stored);
                widen(isa, stored, to);
            }
        });
    }

    /// Rounds rows of `pitch` widened values into it.
    ///
    /// # Safety
    /// Its memory must be held for writing. Meanwhile no other thread may use these elements, and
    /// nobody may have a [slice](Self::lines) of them.
    pub unsafe fn store<T: Pod>(self, simd: Simd, from: &[T], pitch: usize) {
        if !self.layout.is_empty() {
            // SAFETY: it has the same demands.
            with_stored!(self.ty, S => unsafe { self.store_as::<S>(simd, cast_slice(from), pitch) });
        }
    }

    unsafe fn store_as<S: Stored>(self, simd: Simd, from: &[S::Wide], pitch: usize) {
        let ([rows, columns], lines) = (self.extents(), self.lines::<S>());
        vectorized!(simd, |isa| for row in 0..rows {
            let from = &from[row * pitch..][..columns];
            if let Some(lines) = lines {
                // SAFETY: the row is contiguous, and the caller's alone.
                let to = unsafe { slice::from_raw_parts_mut(lines.start(row), columns) };
                narrow::<S>(isa, from, to);
                continue;
            }
            for (first, from) in (0..).step_by(GATHERED).zip(from.chunks(GATHERED)) {
                let stored = &mut [S::zeroed(); GATHERED][..from.len()];
                narrow(isa, from, stored);
                // SAFETY: the elements are the caller's alone.
                unsafe { self.scatter(row, first, stored) };
            }
        });
    }

    #[inline]
    unsafe fn scatter<S: Pod>(&self, row: usize, first: usize, from: &[S]) {
        let bits = self.ty.bits();
        if bits >= 8 {
            // SAFETY: it is one of the layout's elements, and the caller's alone.
            return self
                .along([row, first], from.iter(), |at, &x| unsafe { *self.pointer(at) = x });
        }
        let ((least, greatest), mask) = (self.ty.integer_range(), (1u8 << bits) - 1);
        self.along([row, first], cast_slice::<S, u8>(from).iter(), |place, &raw| {
            let value = if least < 0 { i64::from(raw as i8) } else { raw.into() };
            // SAFETY: it is one of the layout's elements.
            let (byte, shift) = unsafe { self.field(place, bits) };
            let changed = (byte.load(Relaxed) >> shift ^ value.clamp(least, greatest) as u8) & mask;
            byte.fetch_xor(changed << shift, Relaxed);
        });
    }
}
