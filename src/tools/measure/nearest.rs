//! The search for each query's nearest point, as a contender.

use super::{Check, Entry, Operands};
use crate::{
    api::{
        expr::{acc, load},
        gemm::Gemm,
        plan::Plan,
        rows::reduce::{Reduce, Reduction},
        tensor::Tensor,
        view::ViewMut,
    },
    base::{
        error::{Result, ensure},
        parallel::parallel_map,
    },
    ops::gemm::Kernel,
    runtime::timing::Launches,
    tools::reference::Matrix,
};

/// About how many queries are checked, evenly spread.
const CHECKED: usize = 32;

pub(super) fn enter<'a>(
    operands: &'a Operands,
    kernels: &[Option<Kernel>],
) -> Vec<Entry<Launches<'a>>> {
    parallel_map(kernels.iter(), |&kernel| Entry::of(kernel, search(operands, kernel)))
}

/// The points' squared lengths belong to them, and are not timed.
fn search(operands: &Operands, kernel: Option<Kernel>) -> Result<(Plan, Launches<'_>, Check)> {
    let (device, case @ super::Case { extents: [batch, m, n, _], .. }) =
        (operands.d.device(), operands.case);
    let is_plain = case.scales == [1.0, 0.0] && !case.layer && !case.formats[0].ty.is_complex();
    ensure!(is_plain, NotSupported, "a search takes real factors, and no alpha, beta or epilogue");
    let distances = Tensor::<f32>::zeros(device, [batch, m])?;
    let nearest = Tensor::<i32>::zeros(device, [batch, m])?;
    let bind = |copy| {
        let [a, b, _] = operands.layouts(copy);
        let (queries, points) = (operands.a.view_as(a)?, operands.b.view_as(b)?);
        let mut squares = Tensor::<f32>::zeros(device, [batch, n])?;
        Reduce::sum(load(points.t()) * points.t()).run(&mut squares)?;
        let gemm = Gemm::new(queries, points).precision(case.precision);
        let gemm =
            kernel.into_iter().fold(case.split.into_iter().fold(gemm, Gemm::split_k), Gemm::kernel);
        let gemm = gemm.epilogue(load(squares.view().reshape([batch, 1, n])?) - 2.0 * acc());
        let gemm = gemm.reduce_rows(Reduction::Min).indices(ViewMut(nearest.view()));
        Ok((gemm.plan(&distances)?, gemm.bind(ViewMut(distances.view()))?.commands))
    };
    let (mut plans, launches): (Vec<_>, Vec<_>) =
        (0..operands.copies).map(bind).collect::<Result<_>>()?;
    device.backend().submit(&launches[0])?;
    let found: Vec<_> = nearest.to_vec()?.into_iter().zip(distances.to_vec()?).collect();
    let check = if operands.checks { check(operands, &found) } else { Check::Skipped };
    Ok((plans.swap_remove(0), Launches::new(device.backend(), &launches), check))
}

/// Each distance that is found must be its point's, and no other point's may be less, but for the
/// rounding of its terms.
fn check(operands: &Operands, found: &[(i32, f32)]) -> Check {
    let (case, layouts) = (operands.case, operands.layouts(0));
    let [a, b] = [0, 1].map(|i| Matrix {
        bytes: &operands.host[i],
        ty: case.formats[i].ty,
        layout: layouts[i],
    });
    let [_, m, n, k] = case.extents;
    let coarse =
        if case.precision == Default::default() && !a.ty.is_fp8() { 0.0 } else { 2f64.powi(-9) };
    let relative = (k + 4) as f64 * f64::from(f32::EPSILON) + coarse;
    let wrong = parallel_map((0..found.len()).step_by(found.len().div_ceil(CHECKED)), |query| {
        let (batch, (index, distance)) = (query / m, found[query]);
        let q: Vec<f64> = (0..k).map(|x| a.complex([batch, query % m, x]).re).collect();
        let is_right = |point: usize| {
            let terms = q.iter().enumerate().map(|(x, q)| (b.complex([batch, x, point]).re, q));
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), (p, q)| {
                (sum + p * (p - 2.0 * q), size + p * p + 2.0 * (p * q).abs())
            });
            let excess = sum - f64::from(distance);
            excess >= -relative * size && (point != index as usize || excess <= relative * size)
        };
        (!((index as usize) < n && (0..n).all(is_right))).then_some(query)
    });
    let wrong = wrong.into_iter().flatten().next();
    wrong.map_or(Check::Passed, |query| {
        Check::Wrong(format!("query {query} gives {:?}", found[query]))
    })
}
