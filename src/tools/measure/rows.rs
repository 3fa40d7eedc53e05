//! The operators on rows and a map, beside copies that move as many bytes.

use std::fmt;

use super::{Bandwidth, Bench, Check, distribution::Copies};
use crate::{
    api::{
        expr::load,
        launch::Launch,
        map::Map,
        rows::{
            normalize::{Norm, Softmax},
            top_k::TopK,
        },
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::{Result, ensure},
        layout::Layout,
        numeric::ElementType::{self, F64, I32},
    },
    runtime::timing::{Launches, rotation},
    tools::reference::{Mismatch, Range, rows as reference},
};

/// About how many rows are checked, evenly spread.
const CHECKED_ROWS: usize = 32;

/// What is done to each row. The norms have a weight, and the layer norm a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOperator {
    /// `Norm::rms`.
    RmsNorm,
    /// `Norm::layer`.
    LayerNorm,
    /// `Softmax`.
    Softmax,
    /// `TopK`, for this k.
    Top(usize),
    /// A `Map` of `max(x, 0)·w + w`.
    Map,
}

/// An operator on a packed matrix, into another of the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowCase {
    /// What is done.
    pub operator: RowOperator,
    /// The rows and their length.
    pub extents: [usize; 2],
    /// A real float.
    pub ty: ElementType,
}

impl RowCase {
    /// The columns of its output.
    fn width(&self) -> usize {
        if let RowOperator::Top(k) = self.operator { k } else { self.extents[1] }
    }

    fn bind(&self, [x, w, y, indices]: [View<'_, Dynamic>; 4]) -> Result<Launch> {
        match self.operator {
            RowOperator::RmsNorm => Norm::rms(x).weight(w).bind(ViewMut(y)),
            RowOperator::LayerNorm => Norm::layer(x).weight(w).bias(w).bind(ViewMut(y)),
            RowOperator::Softmax => Softmax::new(x).bind(ViewMut(y)),
            RowOperator::Top(k) => TopK::new(x, k).bind(ViewMut(y), ViewMut(indices)),
            RowOperator::Map => Map::new(load(x).relu() * w + w).bind(ViewMut(y)),
        }
    }

    /// What a row of the output may hold before it is rounded.
    fn allowed(&self, x: &[f64], w: &[f64]) -> Vec<Range> {
        let unit = if self.ty == F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let weighted = |values: Vec<Range>, bias: f64| {
            let each = |(y, w): (Range, &f64)| {
                let [low, high] = [y.0, y.1].map(|y| Range::exactly(y * w + bias * w));
                low.hull(high).widened(|y| 2.0 * unit * (y.abs() + w.abs()))
            };
            values.into_iter().zip(w).map(each).collect()
        };
        match self.operator {
            RowOperator::RmsNorm => weighted(reference::norm(x, false, 1e-6, unit), 0.0),
            RowOperator::LayerNorm => weighted(reference::norm(x, true, 1e-5, unit), 1.0),
            RowOperator::Softmax => reference::softmax(x, unit),
            RowOperator::Top(k) => reference::ranking(x, true, true)[..k]
                .iter()
                .map(|&j| Range::exactly(x[j]))
                .collect(),
            RowOperator::Map => {
                weighted(x.iter().map(|x| Range::exactly(x.max(0.0))).collect(), 1.0)
            }
        }
    }

    fn check(&self, [x, w, y, indices]: [View<'_, Dynamic>; 4]) -> Result<Check> {
        let (rows, w, mut found) = (self.extents[0], w.to_f64_vec()?, Mismatch::default());
        for row in (0..rows).step_by(rows.div_ceil(CHECKED_ROWS)).chain([rows - 1]) {
            let [x, y, indices] = [x, y, indices].map(|view| view.rows(row..=row)?.to_f64_vec());
            let x = x?;
            for (column, (value, allowed)) in y?.into_iter().zip(self.allowed(&x, &w)).enumerate() {
                found.compare([0, row, column], value, allowed.map(|x| self.ty.round(x)));
            }
            if let RowOperator::Top(_) = self.operator {
                for (rank, (index, right)) in
                    indices?.into_iter().zip(reference::ranking(&x, true, true)).enumerate()
                {
                    found.compare([0, row, rank], index, Range::exactly(right as f64));
                }
            }
        }
        Ok(found
            .verdict()
            .map_or_else(|mismatch| Check::Wrong(mismatch.to_string()), |()| Check::Passed))
    }
}

impl Bench {
    /// Checks and times `case`, in turns with copies that move as many bytes.
    pub fn rows(&self, case: &RowCase) -> Result<Bandwidth> {
        let (Self { device, method, .. }, &RowCase { extents: [m, n], ty, operator }) =
            (self, case);
        ensure!(m > 0 && n > 0, InvalidProblem, "empty rows cannot be timed");
        ensure!(
            ty.is_float() && !ty.is_complex(),
            NotSupported,
            "rows are timed in real floats, not {ty}"
        );
        let (backend, layout) = (device.backend(), Layout::row_major([m, n]));
        let ([pitch, _], copies) =
            rotation(backend.caps(), [ty.bytes(layout.len()); 2], self.cache_bytes);
        let step = (pitch / 16).saturating_mul(ty.per_vector() as usize);
        let [xs, ys] = [(); 2].map(|()| Tensor::zeros_of(device, ty, [copies * step]));
        let (xs, ys) = (xs?, ys?);
        let source =
            Copies { ty, layout, pitch, count: copies }.fill(method.distribution, method.seed)?;
        backend.write(&xs.view().storage.buffer, &source)?;
        let w = Tensor::from_packed_of(device, ty, [n], &source[..ty.bytes(n)])?;
        let ranks = if let RowOperator::Top(k) = operator { k.min(n) } else { 0 };
        let indices = Tensor::zeros_of(device, I32, [m, ranks])?;

        let views = |copy: usize, width| -> Result<_> {
            let [x, y] = [n, width].map(|n| Layout::row_major([m, n]).with_offset(copy * step));
            Ok([xs.view_as(x)?, w.view(), ys.view_as(y)?, indices.view()])
        };
        let width = case.width().min(n);
        let own = (0..copies).map(|copy| Ok(case.bind(views(copy, width)?)?.commands));
        let own: Vec<_> = own.collect::<Result<_>>()?;
        backend.submit(&own[0])?;
        let check = if method.checks { case.check(views(0, width)?)? } else { Check::Skipped };

        let bytes = ty.bytes(m * n) + ty.bytes(m * width);
        let straight = |copy| {
            let half = Layout::row_major([m * (n + width) / 2]).with_offset(copy * step);
            let [x, y] = [&xs, &ys].map(|all| all.view_as(half));
            Ok(ViewMut(y?).bind_copy(x?)?.commands)
        };
        let straight: Vec<_> = (0..copies).map(straight).collect::<Result<_>>()?;
        let launches = [own, straight].map(|launches| Launches::new(backend, &launches));
        self.beside_copies(check, bytes, launches, &source, copies)
    }
}

impl fmt::Display for RowCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operator, extents: [rows, length], ty } = self;
        let name = match operator {
            RowOperator::RmsNorm => "rms_norm".into(),
            RowOperator::LayerNorm => "layer_norm".into(),
            RowOperator::Softmax => "softmax".into(),
            RowOperator::Top(k) => format!("top{k}"),
            RowOperator::Map => "map".into(),
        };
        f.pad(&format!("{name} {rows}x{length} {ty}"))
    }
}
