//! `wgsl-coop`: tensor cores through wgpu's cooperative matrices.

use super::{Intake, Recipe, Shipped, major_of};
use crate::{
    caps::Caps,
    error::{Result, ensure, error},
    kernel::{
        source::wgsl,
        spec::{Multiply, Source},
    },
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
    ([64, 64, 32], [32, 32], 1),
];

/// For 8 × 8 matrices: Apple, whose threads have fewer registers.
const SIZE_8: &[Shipped] = &[([64, 64, 16], [32, 32], 1), ([32, 32, 32], [16, 16], 1)];

/// The largest matrix size for these factors, and the least and greatest subgroup size.
fn hardware(factors: Factors, caps: &Caps) -> Result<(u32, [u32; 2])> {
    let wgsl = caps.wgsl().ok_or_else(|| error!(NotSupported, "it runs on wgpu"))?;
    let sizes = wgsl.cooperative.iter().filter(|matrix| matrix.ty == factors.a);
    let size = sizes.map(|matrix| matrix.size).max();
    size.zip(wgsl.subgroup_sizes).ok_or_else(|| {
        error!(NotSupported, "the device has no usable cooperative matrices of {}", factors.a)
    })
}

impl Recipe for Cooperative {
    fn instruction(&self, factors: Factors, caps: &Caps) -> Result<[u32; 3]> {
        Ok([hardware(factors, caps)?.0; 3])
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Shipped> {
        if matches!(hardware(factors, caps), Ok((16, _))) { SIZE_16 } else { SIZE_8 }.into()
    }

    fn intake(&self, operand: Operand, _: &Caps) -> Intake {
        Intake::vectors(operand, major_of(operand))
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        let (size, [_, lanes]) = hardware(spec.factors, caps)?;
        ensure!(spec.kernel.stages == 1, NotSupported, "it has one stage");
        BlockTile::cooperative(spec.shapes(), size, spec.factors.a.bits(), lanes)
    }

    fn source(&self, spec: &Multiply, tile: &BlockTile, caps: &Caps) -> Result<Source> {
        let (_, [least, greatest]) = hardware(spec.factors, caps)?;
        wgsl::cooperative(spec, tile, caps, least != greatest)
    }
}
