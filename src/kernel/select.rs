//! Which kernel solves a problem.

use super::{Family, Kernel};
use crate::{
    caps::{Api, Caps},
    error::{Result, ensure},
    problem::{Factors, Problem},
};

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Kernel,
    /// The M, N and K of one multiply instruction.
    pub instruction: [u32; 3],
    pub reason: String,
}

/// The shipped kernels of `family` for these factors on this device, or why there are none.
pub(crate) fn candidates(family: Family, _factors: Factors, caps: &Caps) -> Result<Vec<Kernel>> {
    ensure!(
        family == Family::Cpu && caps.api == Api::Cpu,
        NotSupported,
        "{family} does not run here"
    );
    Ok(vec![Kernel { family, block: [256, 256, 256], warp: [256, 256], stages: 1 }])
}

/// The best kernel: `kernel` if that is given and can serve, else one of `family`, else any.
pub(crate) fn select(
    problem: &Problem,
    caps: &Caps,
    family: Option<Family>,
    kernel: Option<Kernel>,
) -> Result<Choice> {
    let family = kernel.map(|k| k.family).or(family).unwrap_or(Family::Cpu);
    let kernel = candidates(family, problem.factors(), caps)?[0];
    Ok(Choice { kernel, instruction: [1; 3], reason: "the only candidate".into() })
}
