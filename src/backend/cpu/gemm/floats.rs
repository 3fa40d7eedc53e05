//! Floats, by the `gemm` crate. It reads its own types in place, and is given others widened.

use std::{
    cell::Cell,
    ops::{AddAssign, Mul},
};

use bytemuck::Pod;
use gemm_common::{cache::CACHE_INFO, gemm::L2_SLAB};

use super::Task;
use crate::{
    backend::cpu::{matrix::Matrix, memory::Aligned, simd::Simd, threads::check_room},
    base::error::Result,
};

/// How much of K is taken at once.
const DEPTH: usize = 512;

pub(super) fn multiply<T>(simd: Simd, task: Task<T>) -> Result<()>
where
    T: Pod + From<u8> + AddAssign + Mul<Output = T>,
{
    let has_library = library_runs()?;
    for [a, b] in task.pieces(DEPTH) {
        let ([m, k], [n, _], [a_panel, b_panel, _]) = (a.extents(), b.extents(), &mut *task.panels);
        let (a, [a_m, a_k]) = readable::<T>(simd, a, a_panel)?;
        let (b, [b_n, b_k]) = readable::<T>(simd, b, b_panel)?;
        assert!(n <= task.pitch && (m - 1) * task.pitch + n <= task.sums.len());
        if !has_library {
            for (row, sums) in (0..m as isize).zip(task.sums.chunks_mut(task.pitch)) {
                for (column, sum) in (0..n as isize).zip(sums) {
                    for k in 0..k as isize {
                        // SAFETY: the factors have these extents and strides.
                        *sum += unsafe {
                            *a.offset(row * a_m + k * a_k) * *b.offset(column * b_n + k * b_k)
                        };
                    }
                }
            }
            continue;
        }
        // It packs both, in whole tiles of its own.
        check_room((m + n + 128) * k * size_of::<T>())?;
        let (sums, pitch, one) = (task.sums.as_mut_ptr(), task.pitch as isize, T::from(1));
        let alone = gemm::Parallelism::None;
        // SAFETY: the factors have these extents and strides, and the sums were just measured.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                m, n, k, sums, 1, pitch, true, a, a_k, a_m, b, b_n, b_k,
                one, one, false, false, false, alone,
            )
        };
    }
    Ok(())
}

/// It would panic on a processor with FMA but no AVX2, and on a thread that has begun to end, as it
/// keeps a slab for each.
fn library_runs() -> Result<bool> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if is_x86_feature_detected!("fma") && !is_x86_feature_detected!("avx2") {
        return Ok(false);
    }
    thread_local!(static HAS_SLAB: Cell<bool> = const { Cell::new(false) });
    if !HAS_SLAB.get() {
        check_room(CACHE_INFO[1].cache_bytes)?;
        HAS_SLAB.set(true);
    }
    Ok(L2_SLAB.try_with(|_| ()).is_ok())
}

/// The first element and the strides of `matrix`, or else of its copy in `panel`.
fn readable<T: Pod>(
    simd: Simd,
    matrix: Matrix,
    panel: &mut Aligned,
) -> Result<(*const T, [isize; 2])> {
    let is_own = matrix.ty().widened() == matrix.ty();
    if let Some((first, strides)) = is_own.then(|| matrix.strided()).flatten() {
        return Ok((first, strides.map(|stride| stride as isize)));
    }
    // The copy keeps the order of storage. Its lines are padded, so as not to share sets of the cache.
    let lines = if matrix.lies_across() { matrix.t() } else { matrix };
    let [count, len] = lines.extents();
    let pitch = len + 16;
    let copy = panel.room(count * pitch)?;
    lines.load(simd, copy, pitch);
    let pitch = pitch as isize;
    Ok((copy.as_ptr(), if matrix.lies_across() { [1, pitch] } else { [pitch, 1] }))
}
