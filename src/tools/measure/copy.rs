//! Transposing copies, beside copies that move the same bytes in order.

use std::fmt;

use super::{Bandwidth, Bench, Check, distribution::Copies};
use crate::{
    api::{device::Device, tensor::Tensor},
    backend::{BackendKind, Commands},
    base::{
        error::{Result, ensure, try_vec},
        layout::Layout,
        numeric::{ElementType, Rounding},
        parallel::parallel_map,
    },
    runtime::timing::{Launches, rotation},
};

/// A row-major matrix, copied into its row-major transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transpose {
    /// The source's rows and columns.
    pub extents: [usize; 2],
    /// The source's type and the destination's.
    pub types: [ElementType; 2],
}

impl Transpose {
    /// A square of each width, a ragged size and a conversion.
    pub fn usual(device: &Device) -> Vec<Self> {
        use ElementType::*;
        let on_host = device.info().backend == BackendKind::Cpu || device.info().software;
        let size = if on_host { 512 } else { 8192 };
        let square = |types| Self { extents: [size; 2], types };
        let ragged = Self { extents: [size - 1, size + 3], types: [F32; 2] };
        let squares = [I8, F16, F32, F64].map(|ty| square([ty; 2]));
        squares.into_iter().chain([ragged, square([F32, F16])]).collect()
    }

    fn check(&self, source: &[u8], result: &[u8]) -> Check {
        let (&Self { extents: [rows, columns], types }, real) = (self, ElementType::real);
        let ([from, to], [from_parts, to_parts]) = (types.map(real), types.map(ElementType::parts));
        let is_right = |row: usize, column: usize, part: usize| {
            let at = (row * columns + column) * from_parts + part;
            let expected = match part < from_parts {
                true if from == to => from.load_raw(source, at),
                true => to.encode(from.load(source, at)),
                false => 0,
            };
            to.load_raw(result, (column * rows + row) * to_parts + part) == expected
        };
        let wrong = parallel_map(0..rows, |row| {
            let column = (0..columns).find(|&j| !(0..to_parts).all(|part| is_right(row, j, part)));
            column.map(|column| format!("the copy of element [{row}, {column}] is wrong"))
        });
        wrong.into_iter().flatten().next().map_or(Check::Passed, Check::Wrong)
    }
}

impl Bench {
    /// Checks and times `transpose`, in turns with a straight copy and with NVIDIA's driver's.
    pub fn transpose(&self, transpose: &Transpose) -> Result<Bandwidth> {
        let (Self { device, method, .. }, &Transpose { extents, types }) = (self, transpose);
        ensure!(!extents.contains(&0), InvalidProblem, "an empty copy cannot be timed");
        let (backend, rows) = (device.backend(), Layout::row_major(extents));
        let bytes = types.map(|ty| ty.bytes(rows.len()));
        let (pitches, copies) = rotation(device.backend().caps(), bytes, self.cache_bytes);
        let steps =
            [0, 1].map(|i| (pitches[i] / 16).saturating_mul(types[i].per_vector() as usize));
        let [from, to] = [0, 1].map(|i| Tensor::zeros_of(device, types[i], [copies * steps[i]]));
        let (from, to) = (from?, to?);
        let source = Copies { ty: types[0], layout: rows, pitch: pitches[0], count: copies }
            .fill(method.distribution, method.seed)?;
        backend.write(&from.view().storage.buffer, &source)?;

        let bind = |layout: Layout| -> Result<Vec<Commands>> {
            let launch = |copy| {
                let source = from.view_as(layout.with_offset(copy * steps[0]))?;
                let to =
                    to.view_as(Layout::row_major(layout.extents).with_offset(copy * steps[1]))?;
                Ok(crate::api::copy::bind(Some(source), to, Rounding::NearestEven, 0.0.into())?
                    .commands)
            };
            (0..copies).map(launch).collect()
        };
        let turning = bind(rows.t())?;
        backend.submit(&turning[0])?;
        let mut result = try_vec(pitches[1])?;
        backend.read(&to.view().storage.buffer, 0, &mut result)?;
        let check = if method.checks { transpose.check(&source, &result) } else { Check::Skipped };

        let own = [turning, bind(rows)?].map(|launches| Launches::new(backend, &launches));
        self.beside_copies(check, bytes[0] + bytes[1], own, &source, copies)
    }
}

impl fmt::Display for Transpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { extents: [rows, columns], types: [from, to] } = self;
        let into = if from == to { String::new() } else { format!(" into {to}") };
        f.pad(&format!("{rows}x{columns} {from}{into}"))
    }
}
