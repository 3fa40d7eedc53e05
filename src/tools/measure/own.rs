//! warptile's kernels as contenders.

use super::{Case, Check, Entry, Operands};
use crate::{
    api::{
        expr::{acc, load},
        gemm::Gemm,
        plan::Plan,
    },
    backend::Commands,
    base::{error::Result, parallel::parallel_map, sync::lock},
    ops::gemm::{Kernel, SplitK},
    runtime::timing::Launches,
};

pub(super) fn name(kernel: Option<Kernel>) -> String {
    kernel.map(|kernel| kernel.to_string()).unwrap_or_default()
}

/// Compiles, binds and checks each kernel.
pub(super) fn enter<'a>(
    operands: &'a Operands,
    kernels: &[Option<Kernel>],
) -> Vec<Entry<Launches<'a>>> {
    enter_ways(operands, kernels.iter().map(|&kernel| (kernel, None)).collect())
}

/// The same, each with a split of its own if it has one.
pub(super) fn enter_ways(
    operands: &Operands,
    ways: Vec<(Option<Kernel>, Option<SplitK>)>,
) -> Vec<Entry<Launches<'_>>> {
    parallel_map(ways.into_iter(), |(kernel, split)| {
        let plan = plan(operands, kernel, split);
        Entry {
            name: name(plan.as_ref().ok().map(Plan::kernel).or(kernel)),
            checked: plan.clone().and_then(|plan| bind_and_check(operands, &plan)),
            plan: plan.ok(),
        }
    })
}

pub(super) fn gemm(operands: &Operands, copy: usize) -> Result<Gemm<'_>> {
    let [a, b, d] = operands.layouts(copy);
    let Case { precision, scales: [alpha, beta], split, .. } = operands.case;
    let gemm = Gemm::new(operands.a.view_as(a)?, operands.b.view_as(b)?);
    let mut gemm = split.into_iter().fold(gemm.precision(precision).alpha(alpha), Gemm::split_k);
    if operands.case.batch_invariant {
        gemm = gemm.batch_invariant();
    }
    if let Some([(_, bias), (_, residual)]) = &operands.layer {
        gemm = gemm.epilogue((acc() + load(bias)).gelu_tanh() + load(residual.view_as(d)?));
    }
    // Even a beta of 0 would compile an epilogue that can read C.
    Ok(if beta == 0.0 { gemm } else { gemm.beta(beta) })
}

fn plan(operands: &Operands, kernel: Option<Kernel>, split: Option<SplitK>) -> Result<Plan> {
    let gemm = kernel.into_iter().fold(gemm(operands, 0)?, Gemm::kernel);
    let gemm = split.into_iter().fold(gemm, Gemm::split_k);
    gemm.plan(operands.d.view_as(operands.layouts(0)[2])?)
}

pub(super) fn bind_and_check<'a>(
    operands: &'a Operands,
    plan: &Plan,
) -> Result<(Launches<'a>, Check)> {
    let bind = |copy| {
        let d = operands.d.view_as(operands.layouts(copy)[2])?;
        Ok(plan.bind_unchecked(&gemm(operands, copy)?, d, None)?.commands)
    };
    let launches: Vec<Commands> = (0..operands.copies).map(bind).collect::<Result<_>>()?;

    let (backend, d) = (operands.d.device().backend(), &operands.d.view().storage.buffer);
    let mut result = operands.first_d()?;
    let turn = lock(&operands.turn);
    backend.write(d, &result)?;
    backend.submit(&launches[0])?;
    backend.read(d, 0, &mut result)?;
    drop(turn);

    Ok((Launches::new(backend, &launches), operands.check(&result)))
}
