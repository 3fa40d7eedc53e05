//! `sm70`, `sm75`, `sm80` and `sm89`: NVIDIA's tensor cores through `mma.sync`.

use super::tiled;
use crate::{
    base::{
        caps::{Api, Caps},
        error::{Result, ensure, error},
        numeric::ElementType::{self, *},
        operand::Operand,
    },
    codegen::{
        interface::Role,
        source::Source,
        tile::{BlockTile, Instruction, Major},
    },
    ops::gemm::{
        Factors, Family, Kernel, Multiply, Precision,
        recipe::{Loading, Recipe, Shipped, major_of},
    },
    schedule::im2col::Im2col,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Mma {
    Volta = 70,
    Turing = 75,
    Ampere = 80,
    Ada = 89,
}

/// K counts bytes, so that one list serves every width.
const TWO_STAGE: &[Shipped] = &[
    ([256, 128, 64], [64, 64], 2),
    ([128, 256, 64], [64, 64], 2),
    ([128, 128, 64], [64, 64], 2),
    ([128, 64, 64], [64, 32], 2),
    ([64, 128, 64], [32, 64], 2),
    ([64, 64, 64], [32, 32], 2),
];

const MULTISTAGE: &[Shipped] = &[
    ([128, 256, 128], [64, 64], 3),
    ([256, 128, 64], [64, 64], 3),
    ([128, 128, 128], [64, 64], 3),
    ([128, 128, 64], [64, 64], 4),
    ([128, 64, 64], [64, 32], 4),
    ([64, 64, 128], [32, 32], 4),
];

/// Weights wait in registers to be decoded, which leaves large warps room only for shallow tiles.
const MULTISTAGE_DECODING: &[Shipped] = &[
    ([256, 128, 64], [64, 64], 3),
    ([128, 128, 64], [64, 64], 4),
    ([128, 128, 128], [64, 32], 3),
    ([128, 64, 64], [64, 32], 4),
    ([64, 64, 128], [32, 32], 4),
];

/// A warp that promotes its sums holds partial ones too, and of two parts, three steps' fragments.
const TWO_STAGE_PROMOTING: &[Shipped] =
    &[([128, 128, 64], [64, 32], 2), ([128, 64, 64], [32, 32], 2), ([64, 64, 64], [32, 32], 2)];
const MULTISTAGE_PROMOTING: &[Shipped] =
    &[([128, 128, 64], [64, 32], 4), ([128, 64, 128], [32, 32], 3), ([64, 64, 128], [32, 32], 4)];

/// f64 sums take two registers each, so warps are half as large.
const MULTISTAGE_F64: &[Shipped] =
    &[([128, 128, 128], [32, 64], 3), ([128, 64, 128], [64, 32], 3), ([64, 64, 128], [32, 32], 3)];

impl Mma {
    fn shapes(self, Factors { a, precision, weights, .. }: Factors) -> Vec<[u32; 3]> {
        let k = a.per_vector();
        match (self, a) {
            (Self::Volta, F16) => vec![[8, 8, 4]],
            (Self::Turing, F16) => vec![[16, 8, 8]],
            (Self::Turing, I8 | U8 | I4 | U4 | B1) => vec![[8, 8, k]],
            (Self::Ampere, F16 | BF16) => vec![[16, 8, 16], [16, 8, 8]],
            (Self::Ampere, I8 | U8) => vec![[16, 8, 32], [8, 8, 16]],
            (Self::Ampere, F32) if precision != Precision::Full => vec![[16, 8, 8]],
            (Self::Ada, E4M3 | E5M2) if weights.is_none() => vec![[16, 8, 32]],
            (Self::Ampere, F64) => vec![[8, 8, 4]],
            _ => vec![],
        }
    }
}

/// The type that the instruction sums in.
fn accumulator(factors: Factors) -> ElementType {
    if factors.precision == Precision::F16Accumulation { F16 } else { factors.accumulator() }
}

impl Recipe for Mma {
    fn takes(&self, factors: Factors) -> Factors {
        match self {
            Self::Volta | Self::Turing => factors.in_halves(),
            Self::Ampere => factors.in_whole_bytes().without_fp8(),
            Self::Ada => factors.uniform(),
        }
    }

    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        let arch = caps.cuda_arch().ok_or_else(|| error!(NotSupported, "it runs on CUDA"))?;
        let needed = *self as u32;
        ensure!(arch >= needed, NotSupported, "it needs sm_{needed}, and this is sm_{arch}");
        let shapes = self.shapes(factors);
        ensure!(!shapes.is_empty(), NotSupported, "it has no {factors} instruction");
        let is_known = *self < Self::Ada || matches!(caps.api, Api::Cuda { has_ptx_84: true, .. });
        ensure!(is_known, NotSupported, "its instruction needs NVRTC 12.4 or later");
        Ok(shapes)
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        let of_halves = if matches!(caps.cuda_arch(), Some(80 | 90..120)) { 1024.0 } else { 512.0 };
        match factors.a {
            F64 => 128.0 / f64::from(caps.f64_slowness()),
            ty => of_halves * 16.0 / f64::from(ty.bits()),
        }
    }

    fn is_imitated(&self, factors: Factors, caps: &Caps) -> bool {
        // From Hopper on, the compiler spells out the instructions for less than a byte, though
        // those for bits still win there. On data-centre cards it does the same for FP8.
        let is_slow = match (self, factors.wider().bits(), caps.cuda_arch().unwrap_or(0)) {
            (Self::Turing, 4, 90..) | (Self::Turing, 1, 100..) | (Self::Ada, _, 90..120) => true,
            // Before that, widening four bits would forgo Turing's own instruction.
            (Self::Ampere, 4, ..90) => true,
            _ => false,
        };
        caps.imitates_tensor_cores || is_slow
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        let shipped = match (self, factors.a) {
            (Self::Ampere, F64) => MULTISTAGE_F64,
            // For Hopper, six bits are a register too many for the largest.
            (Self::Ampere, _) if factors.weights.is_some() => {
                let has_six = factors.weights.is_some_and(|encoding| encoding.code.bits() == 6);
                let spills = has_six && caps.cuda_arch() >= Some(90);
                &MULTISTAGE_DECODING[usize::from(spills)..]
            }
            (Self::Ampere, _) if factors.parts() > 1 => MULTISTAGE_PROMOTING,
            (Self::Ada, _) => MULTISTAGE_PROMOTING,
            (Self::Ampere, _) => MULTISTAGE,
            _ if factors.parts() > 1 => TWO_STAGE_PROMOTING,
            // Later cards imitate Volta's instruction, with too many registers for large warps.
            (Self::Volta, _) if caps.cuda_arch() >= Some(75) => &TWO_STAGE[3..],
            _ => TWO_STAGE,
        };
        let in_elements =
            |&([m, n, k], warp, stages): &Shipped| ([m, n, k * 8 / factors.a.bits()], warp, stages);
        let family = match self {
            Self::Volta => Family::Sm70,
            Self::Turing => Family::Sm75,
            Self::Ampere => Family::Sm80,
            Self::Ada => Family::Sm89,
        };
        shipped.iter().map(|shapes| family.kernel(in_elements(shapes))).collect()
    }

    /// Each row's place in its image takes registers, and some tiles have none to spare.
    fn for_images(&self, mut kernels: Vec<Kernel>, a: &Im2col) -> Vec<Kernel> {
        let bytes = |Kernel { block: [m, n, k], .. }| a.table.ty.bytes(((m + n) * k) as usize);
        kernels.retain(|&kernel| match self {
            Self::Volta => kernel.block[..2] != [128; 2],
            Self::Turing => true,
            Self::Ampere | Self::Ada => bytes(kernel) <= 16 << 10,
        });
        kernels
    }

    fn loading(&self, operand: Operand, _: &Caps) -> Loading {
        // `ldmatrix` transposes only 16-bit units, so narrower types must have K contiguous.
        Loading::vectors(
            operand,
            if operand.ty.bits() >= 16 { major_of(operand) } else { Major::K },
        )
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        let (mut shapes, bits) = (spec.shapes(), spec.factors.a.bits());
        if bits < 16 {
            shapes.majors = [Major::K; 2];
        }
        let shape = spec.instruction(caps)?;
        let instruction = match self {
            Self::Volta => Instruction::volta(shapes.majors, accumulator(spec.factors) == F16),
            _ => Instruction::mma(shape, bits),
        };
        let most = if *self >= Self::Ampere { 8 } else { 2 };
        ensure!((2..=most).contains(&shapes.stages), NotSupported, "it has 2 to {most} stages");
        // Fragments are double-buffered, so a warp is at least two instructions deep.
        let least = 2 * instruction.shape[2];
        ensure!(shapes.warp[2] >= least, NotSupported, "the warp's K must be at least {least}");
        // A longer run would double the slab of warps that slice K, which has a layer for each.
        let is_sliced = shapes.warp[2] < shapes.block[2];
        let run = if spec.interface.tensor(Role::D).ty.bits() <= 16 && !is_sliced { 8 } else { 4 };
        BlockTile::mma(shapes, &instruction, bits, run)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        let main_loop =
            if *self >= Self::Ampere { "gemm/multistage.cuh" } else { "gemm/two_stage.cuh" };
        let [m, n, k] = spec.instruction(caps)?;
        let (sum, instruction) =
            (accumulator(spec.factors), format!("mma.sync.aligned.m{m}n{n}k{k}"));
        Ok(tiled::cuda_source(
            spec,
            &spec.tile(caps)?,
            sum,
            ["mma/tensor_core.cuh", main_loop],
            instruction,
        ))
    }
}
