//! One block of a kernel, computed on the host.

use bytemuck::Zeroable;

use super::{check_room, exclusive, shared};
use crate::{
    backend::{Binding, Dispatch},
    base::{
        error::{Result, try_room, try_vec},
        layout::Layout,
        numeric::ElementType::{B1, BF16, F16, F32, F64},
    },
    codegen::{
        formula::Leaf,
        interface::{Interface, Role, Word},
    },
    ops::{
        Spec,
        gemm::Multiply,
        pass::{Pass, PassKind},
    },
};

/// A pass works on this many rows and columns at a time.
const PASS_TILE: [usize; 2] = [32, 128];

/// A part of D: `[batch, row, column]`, and its extents.
type Window = ([usize; 3], [usize; 3]);

pub(super) fn run(spec: &Spec, dispatch: &Dispatch, block: [usize; 3]) -> Result<()> {
    match spec {
        Spec::Multiply(spec) => multiply(spec, dispatch, block),
        Spec::Pass(spec) => pass(spec, dispatch, block),
    }
}

fn multiply(spec: &Multiply, dispatch: &Dispatch, [tile, batch, slice]: [usize; 3]) -> Result<()> {
    let (a, b) = (dispatch.tensor(Role::A), dispatch.tensor(Role::B));
    let [block_m, block_n, block_k] = spec.kernel.block.map(|extent| extent as usize);
    let [m, n, k] = dispatch.params.words.get([Word::M, Word::N, Word::K]);
    let tiles_n = n.div_ceil(block_n);
    let (row, column) = (tile / tiles_n * block_m, tile % tiles_n * block_n);
    let (rows, columns) = (block_m.min(m - row), block_n.min(n - column));
    let depth = dispatch.params.words[Word::SliceDepth] as usize;
    let range = slice * depth..k.min((slice + 1) * depth);

    let panels = range.clone().step_by(block_k).map(|k| {
        let a_panel = a.layout.window([batch, row, k], [1, block_m, block_k]);
        [(a, a_panel), (b, b.layout.window([batch, column, k], [1, block_n, block_k]))]
    });
    let len = rows * columns;
    let sums = match spec.factors.accumulator() {
        F32 => product(len, panels, matrixmultiply::sgemm, |x| x as f32)?,
        F64 => product(len, panels, matrixmultiply::dgemm, |x| x)?,
        // As ±1, bits multiply to K less twice the number that differ.
        _ if a.ty == B1 => {
            let mut sums = product(len, panels, matrixmultiply::dgemm, |x| 2.0 * x - 1.0)?;
            sums.iter_mut().for_each(|sum| *sum = (range.len() as f64 - *sum) / 2.0);
            sums
        }
        // f64 holds any sum of 2³¹ byte products exactly; the casts wrap it as a GPU's i32 does.
        _ => {
            let mut sums = product(len, panels, matrixmultiply::dgemm, |x| x)?;
            sums.iter_mut().for_each(|sum| *sum = f64::from(*sum as i64 as i32));
            sums
        }
    };
    let parts = spec.interface.sum.parts();
    let window = ([batch, slice * m + row, column / parts], [1, rows, columns / parts]);
    finish(&spec.interface, dispatch, window, |i, part| sums[i * parts + part])
}

fn pass(spec: &Pass, dispatch: &Dispatch, [block, batch, _]: [usize; 3]) -> Result<()> {
    let (source, ty) = (dispatch.tensor(Role::A), spec.interface.sum.real());
    let layout =
        if matches!(spec.kind, PassKind::Transpose(_)) { source.layout.t() } else { source.layout };
    let [m, n, k] = dispatch.params.words.get([Word::M, Word::N, Word::K]);
    let [tiles_m, tiles_n] = [m.div_ceil(PASS_TILE[0]), n.div_ceil(PASS_TILE[1])];
    for tile in (block..tiles_m * tiles_n).step_by(dispatch.grid[0] as usize) {
        let (row, column) = (tile / tiles_n * PASS_TILE[0], tile % tiles_n * PASS_TILE[1]);
        let extents @ [_, rows, columns] =
            [1, PASS_TILE[0].min(m - row), PASS_TILE[1].min(n - column)];
        let mut sums = try_vec::<[f64; 2]>(rows * columns)?;
        let (present, parts) = (columns.min(k.saturating_sub(column)), spec.interface.sum.parts());
        let slices = if present > 0 { dispatch.params.words[Word::Slices] as usize } else { 0 };
        for (slice, part) in (0..slices).flat_map(|slice| (0..parts).map(move |part| (slice, part)))
        {
            let window = layout.window([batch, slice * m + row, column], extents);
            let terms = gather(source, window.with_offset(window.offset + part), |x| x)?;
            let sums = sums.chunks_mut(columns).flat_map(|line| &mut line[..present]);
            for (sum, term) in sums.map(|sum| &mut sum[part]).zip(terms) {
                *sum = match slice {
                    0 => term,
                    _ if ty.is_float() => ty.round(*sum + term),
                    _ => (*sum as i32).wrapping_add(term as i32).into(),
                };
            }
        }
        finish(&spec.interface, dispatch, ([batch, row, column], extents), |i, part| {
            sums[i][part]
        })?;
    }
    Ok(())
}

/// Stores the epilogue of `sum(element, part)`, for the window's elements in row-major order.
fn finish(
    interface: &Interface,
    Dispatch { tensors, params, .. }: &Dispatch,
    (origin, extents): Window,
    sum: impl Fn(usize, usize) -> f64,
) -> Result<()> {
    let part_of = |tensor: &Binding, part| {
        let window = tensor.layout.window(origin, extents);
        window.with_offset(window.offset + part)
    };
    let (formula, tensors) = (&interface.formula, &tensors[interface.position(Role::D)..]);
    let (d, inputs) = (&tensors[0], &tensors[1..]);
    let mut loaded = vec![[None, None]; inputs.len()];
    for leaf in formula.leaves() {
        if let Leaf::Input { index, part } = leaf
            && inputs[index].used
        {
            loaded[index][part] =
                Some(gather(&inputs[index], part_of(&inputs[index], part), |x| x)?);
        }
    }
    let (len, parts) = (extents.iter().product(), formula.outputs.len());
    let (mut results, mut scratch) = (try_room(len * parts)?, Vec::new());
    for i in 0..len {
        results.extend(formula.eval(&mut scratch, |leaf| match leaf {
            Leaf::Accumulator(part) => sum(i, part),
            Leaf::Input { index, part } => loaded[index][part].as_ref().map_or(0.0, |x| x[i]),
            Leaf::Scalar(index) => params.scalars[index].1,
            Leaf::Constant(value) => value.into(),
        }));
    }
    let mut memory = exclusive(&d.buffer)?;
    for (at, values) in part_of(d, 0).indices().zip(results.chunks(parts)) {
        (at..).zip(values).for_each(|(at, &value)| d.ty.store(&mut memory, at, value));
    }
    Ok(())
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(
    usize, usize, usize,
    T, *const T, isize, isize,
    *const T, isize, isize,
    T, *mut T, isize, isize,
);

/// The sum of `A·Bᵀ` over pairs of panels, computed in `T`, as `len` row-major values.
fn product<'a, T: Copy + Zeroable + From<u8> + Into<f64>>(
    len: usize,
    panels: impl Iterator<Item = [(&'a Binding, Layout); 2]>,
    gemm: Gemm<T>,
    convert: impl Fn(f64) -> T + Copy,
) -> Result<Vec<f64>> {
    // Panels are copied in storage order, and keep their orientation.
    let pack = |(tensor, panel): (&Binding, Layout)| -> Result<_> {
        let [_, rows, depth] = panel.extents.map(|extent| extent as isize);
        Ok(if panel.is_column_major() {
            (gather(tensor, panel.t(), convert)?, [1, rows])
        } else {
            (gather(tensor, panel, convert)?, [depth, 1])
        })
    };
    let (mut sums, one) = (try_vec::<T>(len)?, T::from(1));
    for [a, b] in panels {
        let ([_, m, k], [_, n, _]) = (a.1.extents, b.1.extents);
        let ((a, [a_m, a_k]), (b, [b_n, b_k])) = (pack(a)?, pack(b)?);
        assert_eq!((a.len(), b.len(), sums.len()), (m * k, n * k, m * n));
        // It packs both panels again, in whole tiles of its own.
        check_room((m + n + 32) * k * size_of::<T>())?;
        let (a, b, d) = (a.as_ptr(), b.as_ptr(), sums.as_mut_ptr());
        // SAFETY: the three vectors are distinct, and packed with the extents just asserted.
        unsafe { gemm(m, k, n, one, a, a_m, a_k, b, b_k, b_n, one, d, n as isize, 1) };
    }
    let mut wide = try_room(len)?;
    wide.extend(sums.into_iter().map(Into::<f64>::into));
    Ok(wide)
}

/// The elements of `window`, in row-major order.
fn gather<T>(tensor: &Binding, window: Layout, convert: impl Fn(f64) -> T) -> Result<Vec<T>> {
    let memory = shared(&tensor.buffer)?;
    let mut values = try_room(window.len())?;
    // Naming the common types lets the compiler specialise the loop for each.
    match tensor.ty {
        F32 => window.indices().for_each(|at| values.push(convert(F32.load(&memory, at)))),
        F16 => window.indices().for_each(|at| values.push(convert(F16.load(&memory, at)))),
        BF16 => window.indices().for_each(|at| values.push(convert(BF16.load(&memory, at)))),
        ty => window.indices().for_each(|at| values.push(convert(ty.load(&memory, at)))),
    }
    Ok(values)
}
