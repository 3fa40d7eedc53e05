//! `wgsl-coop`: tensor cores through wgpu's cooperative matrices.

use super::{Family, Intake, Kernel, Recipe, Shipped, major_of};
use crate::{
    caps::{Caps, CooperativeMatrix, WgslCaps},
    error::{Result, ensure, error},
    kernel::{Source, source::wgsl, spec::Multiply},
    operand::Operand,
    problem::Factors,
    tile::BlockTile,
};

pub(super) struct Cooperative;

/// For 16 × 16 matrices: NVIDIA and AMD.
const SIZE_16: &[Shipped] = &[
    ([256, 128, 32], [64, 64], 1),
    ([128, 128, 64], [64, 32], 1),
    ([128, 64, 32], [64, 32], 1),
    ([64, 64, 64], [32, 32], 1),
    ([64, 64, 32], [32, 32], 1),
    ([32, 64, 64], [32, 16], 1),
    ([32, 32, 128], [16, 16], 1),
    ([16, 64, 128], [16, 16], 1),
    ([16, 64, 64], [16, 32], 1),
    ([32, 32, 32], [16, 32], 1),
];

/// For 8 × 8 matrices: Apple, whose threads have fewer registers.
const SIZE_8: &[Shipped] = &[([64, 64, 16], [32, 32], 1), ([32, 32, 32], [16, 16], 1)];

/// The matrix sizes for these factors, largest first, and the least and greatest subgroup size.
fn hardware(factors: Factors, caps: &Caps) -> Result<(Vec<u32>, [u32; 2])> {
    let wgsl = caps.wgsl().ok_or_else(|| error!(NotSupported, "it runs on wgpu"))?;
    let usable =
        |&size: &u32| wgsl.cooperative.contains(&CooperativeMatrix { size, ty: factors.a });
    let sizes: Vec<u32> = [16, 8].into_iter().filter(usable).collect();
    let subgroups = wgsl.subgroup_sizes.filter(|_| !sizes.is_empty()).ok_or_else(|| {
        error!(NotSupported, "the device has no usable cooperative matrices of {}", factors.a)
    })?;
    Ok((sizes, subgroups))
}

fn has_large_matrices(factors: Factors, caps: &Caps) -> bool {
    hardware(factors, caps).is_ok_and(|(sizes, _)| sizes[0] == 16)
}

impl Recipe for Cooperative {
    fn takes(&self, factors: Factors) -> Factors {
        factors.without_fp8()
    }

    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        Ok(hardware(factors, caps)?.0.into_iter().map(|size| [size; 3]).collect())
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        if has_large_matrices(factors, caps) { 1024.0 } else { 128.0 }
    }

    fn is_imitated(&self, _: Factors, caps: &Caps) -> bool {
        caps.imitates_tensor_cores
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        let shipped = if has_large_matrices(factors, caps) { SIZE_16 } else { SIZE_8 };
        let most_sums = caps.wgsl().map_or(0, WgslCaps::sums_per_thread);
        let fits = |(_, [m, n], _): &&Shipped| m * n / 32 <= most_sums;
        shipped.iter().filter(fits).map(|&shapes| Family::WgslCoop.kernel(shapes)).collect()
    }

    fn intake(&self, operand: Operand, _: &Caps) -> Intake {
        Intake::vectors(operand, major_of(operand))
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        let ([size, ..], (_, [_, lanes])) =
            (spec.instruction(caps)?, hardware(spec.factors, caps)?);
        ensure!(spec.kernel.stages == 1, NotSupported, "it has one stage");
        BlockTile::cooperative(spec.shapes(), size, spec.factors.a.bits(), lanes)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        let (_, [least, greatest]) = hardware(spec.factors, caps)?;
        wgsl::cooperative(spec, &spec.tile(caps)?, caps, least != greatest)
    }
}
