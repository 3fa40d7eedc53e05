//! Which kernel solves a problem: the best family that can, and its kernel of least cost.

use super::{Family, Kernel, source::wgsl, spec::Multiply};
use crate::{
    caps::{Api, Caps},
    error::{Error, Result, ensure, error},
    problem::{Factors, Problem},
    tile::Major,
};

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Kernel,
    /// The M, N and K of one multiply instruction.
    pub instruction: [u32; 3],
    pub reason: String,
}

/// The shipped kernels of `family` for these factors on this device, or why there are none.
pub(crate) fn candidates(family: Family, factors: Factors, caps: &Caps) -> Result<Vec<Kernel>> {
    instruction(family, factors, caps)?;
    let shipped = family.recipe().shipped(factors, caps).into_iter();
    let mut kernels: Vec<Kernel> = shipped.map(|shapes| family.kernel(shapes)).collect();
    kernels.retain(|&kernel| family == Family::Cpu || check(kernel, factors, caps).is_ok());
    ensure!(!kernels.is_empty(), NotSupported, "no {family} kernel fits this device's limits");
    Ok(kernels)
}

/// The best kernel: `kernel` if that is given and can serve, else one of `family`, else any.
pub(crate) fn select(
    problem: &Problem,
    caps: &Caps,
    family: Option<Family>,
    kernel: Option<Kernel>,
) -> Result<Choice> {
    let factors = problem.factors();
    problem.operands().try_for_each(|operand| wgsl::check_type(operand.ty, caps))?;
    let choose = |kernel: Kernel, reason| {
        Ok(Choice { kernel, instruction: instruction(kernel.family, factors, caps)?, reason })
    };
    if let Some(kernel) = kernel {
        let only = family.unwrap_or(kernel.family);
        ensure!(
            only == kernel.family,
            NotSupported,
            "the device was opened for {only}, not {kernel}"
        );
        if !candidates(only, factors, caps).is_ok_and(|shipped| shipped.contains(&kernel)) {
            instruction(only, factors, caps)?;
            check(kernel, factors, caps)?;
        }
        return choose(kernel, "asked for by name".into());
    }

    let kernels = match family {
        Some(family) => candidates(family, factors, caps)?,
        None => {
            let attempts = preference(caps).iter().map(|&family| candidates(family, factors, caps));
            attempts.reduce(Result::or).ok_or_else(|| error!(Internal, "no family to try"))??
        }
    };
    let extents = problem.with_row_major_output().extents();
    let cost = |kernel: &Kernel| cost(*kernel, extents, caps);
    let best = kernels.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
    let best = *best.ok_or_else(|| error!(Internal, "no kernel to choose from"))?;
    let why = if family.is_some() { "the family asked for" } else { "the best family here" };
    choose(best, format!("the least estimated cost of {} in {why} for {factors}", kernels.len()))
}

/// Best first. The last serves everything that the device can compute.
fn preference(caps: &Caps) -> &'static [Family] {
    use Family::*;
    match caps.api {
        Api::Cpu => &[Cpu],
        Api::Wgsl(_) => &[WgslCoop, WgslSimt],
        Api::Cuda { .. } => &[Sm80, Sm75, Sm70, CudaSimt],
    }
}

fn instruction(family: Family, factors: Factors, caps: &Caps) -> Result<[u32; 3]> {
    let named = |why: Error| Error::new(why.kind(), format!("cannot use {family}: {why}"));
    family.recipe().instruction(factors, caps).map_err(named)
}

/// Whether `kernel` can be built for this device in every layout.
fn check(kernel: Kernel, factors: Factors, caps: &Caps) -> Result<()> {
    let named = |why: Error| Error::new(why.kind(), format!("cannot use {kernel}: {why}"));
    let [k, mn] = [Major::K, Major::Mn];
    [[k, k], [k, mn], [mn, k], [mn, mn]].into_iter().try_for_each(|majors| {
        let spec = Multiply::plain(kernel, factors, majors, factors.a.default_output());
        spec.tile(caps).map(drop).map_err(named)
    })
}

/// The time that the busiest processor takes, in multiply-adds at the family's peak rate.
///
/// A tile runs below that peak by the operand traffic that each multiply-add brings: from shared
/// memory, which falls with the warp's size, and from global memory, which falls with the block's.
/// Shallow tiles also meet a barrier more often.
fn cost(kernel: Kernel, [batch, m, n, k]: [usize; 4], caps: &Caps) -> f64 {
    let [block_m, block_n, block_k] = kernel.block.map(f64::from);
    let [warp_m, warp_n] = kernel.warp.map(f64::from);
    let tiles = |extent: usize, tile: f64| (extent as f64 / tile).ceil();
    let blocks = batch as f64 * tiles(m, block_m) * tiles(n, block_n);
    let waves = (blocks / f64::from(caps.processors)).ceil();
    let traffic = 8.0 * (1.0 / warp_m + 1.0 / warp_n) + 24.0 * (1.0 / block_m + 1.0 / block_n);
    let depth = tiles(k, block_k).max(1.0) * (block_k + 2.0);
    waves * block_m * block_n * depth * (1.0 + traffic)
}
