//! The sweep on what the shipped real kernels leave out: experts' kernels, and complex factors.

use super::{
    Depth,
    group::{Group, Topic},
    sweep,
    variants::{rotate, smallest, types},
};
use crate::{
    api::{device::Device, gemm::Gemm, tensor::Tensor},
    base::{
        error::Result,
        numeric::ElementType::{CF32, F16, I8},
    },
    ops::gemm::{Factors, Family, Kernel, Precision},
};

/// The instructions that some family has beside its first choice.
const INSTRUCTIONS: [[u32; 3]; 3] = [[16, 8, 8], [8, 8, 16], [8, 8, 8]];

/// Kernels that slice K among their warps, with other instructions, bands and widths, where a family
/// can.
pub(super) fn custom(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut types = types(device, family);
    types.retain(|(x, _)| {
        matches!(x.a, F16 | I8 | CF32) && x.precision != Precision::F16Accumulation
    });
    let bands = [3, 1, 4096].into_iter().cycle();
    let picks = types.into_iter().zip(bands).zip([2, 4, 2]).filter_map(|((own, band), ways)| {
        let (factors, shipped) = (own.0, smallest(&own.1));
        let first_choice = instruction(device, shipped, factors).ok()?;
        let is_valid = |kernel: &Kernel| instruction(device, *kernel, factors).is_ok();
        let others = INSTRUCTIONS.into_iter().filter(|&shape| shape != first_choice);
        let mut others = others.map(|shape| shipped.with_instruction(shape));
        let kernel = others.find(is_valid).unwrap_or(shipped).with_band(band);
        let mut tripled = kernel;
        (tripled.block[1], tripled.warp[1]) = (3 * kernel.block[1], 3 * kernel.warp[1]);
        let sliced = [tripled, kernel].into_iter().flat_map(|kernel| sliced(kernel, ways));
        Some((sliced.chain([kernel]).find(is_valid)?, factors))
    });
    let picks = depth.of(family, picks.collect());
    sweeps(device, Topic::Custom, family, picks)
}

/// Kernels like `kernel` in which several warps, `ways` if possible, share each part of D.
fn sliced(kernel: Kernel, ways: u32) -> impl Iterator<Item = Kernel> {
    let ([m, n, k], [warp_m, warp_n, _]) = (kernel.block, kernel.warp);
    [ways, 2].into_iter().flat_map(move |ways| {
        [k, 2 * k].map(|k| Kernel { block: [m, n, k], warp: [warp_m, warp_n, k / ways], ..kernel })
    })
}

/// The instruction of `kernel`, if it can be built. An empty product compiles nothing.
fn instruction(device: &Device, kernel: Kernel, factors: Factors) -> Result<[u32; 3]> {
    let empty = |ty| Tensor::zeros_of(device, ty, [0, 0]);
    let (a, b, d) = (empty(factors.a)?, empty(factors.b)?, empty(factors.a.default_output())?);
    Ok(Gemm::new(&a, &b).precision(factors.precision).kernel(kernel).plan(&d)?.instruction())
}

/// Each complex type in all four layouts. The factors are mostly copied, so one tile will do.
pub(super) fn complex(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let types = types(device, family).into_iter().filter(|(factors, _)| factors.a.is_complex());
    let picks = types.flat_map(|(factors, kernels)| [(smallest(&kernels), factors); 4]);
    sweeps(device, Topic::Complex, family, depth.of(family, picks.collect()))
}

fn sweeps(
    device: &Device,
    topic: Topic,
    family: Family,
    picks: Vec<(Kernel, Factors)>,
) -> Vec<Group> {
    let variants = rotate(device, family as usize, picks.into_iter());
    variants.iter().map(|variant| sweep::group(topic, variant)).collect()
}
