//! `wgsl-simt` and `cuda-simt`: plain arithmetic, for every type and layout.
//!
//! They multiply cells. A cell is one float, or a 32-bit word of integers adjacent along K.

use super::tiled;
use crate::{
    base::{
        caps::{Caps, ShaderCompiler},
        error::{Result, ensure},
        numeric::ElementType::{self, *},
        operand::Operand,
    },
    codegen::{
        interface::{Access, Role, TensorSpec},
        source::Source,
        tile::{BlockTile, Major},
        wgsl::{check_type, is_spirv, quad, shader, word},
    },
    ops::gemm::{
        Factors, Family, Kernel, Multiply,
        cost::Model,
        recipe::{Loading, Recipe, Shipped, has_vectors, major_of},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Simt {
    Wgsl,
    Cuda,
}

/// 128 sums a thread, for cards with 255 registers to give it. K counts cells.
const LARGE: &[Shipped] = &[([128, 128, 8], [32, 128], 2)];
/// The same for CUDA's `f32`. The compiler schedules it better unless both factors lie along K.
const WIDE: Shipped = ([128, 256, 8], [64, 64], 2);
/// 64 sums a thread.
const MEDIUM: &[Shipped] = &[([128, 64, 8], [32, 64], 2)];
/// 32 and 16 sums a thread, within WebGPU's minimum limits.
const SMALL: &[Shipped] = &[([64, 64, 8], [32, 32], 2), ([32, 32, 8], [16, 32], 2)];

/// The elements in a cell.
fn cell(ty: ElementType) -> u32 {
    if ty.is_float() { 1 } else { 32 / ty.bits() }
}

impl Recipe for Simt {
    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        match self {
            Self::Cuda => ensure!(caps.cuda_arch().is_some(), NotSupported, "it runs on CUDA"),
            Self::Wgsl => {
                ensure!(caps.wgsl().is_some(), NotSupported, "it runs on wgpu");
                check_type(factors.a, caps)?;
            }
        }
        Ok(vec![[1, 1, cell(factors.a)]])
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        match factors.a.widened() {
            F32 => 128.0,
            F64 => 128.0 / f64::from(caps.f64_slowness()),
            _ => 64.0 * f64::from(cell(factors.a)),
        }
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        let sums = match caps.wgsl() {
            // It would take eight seconds over the large tile.
            Some(wgsl) if wgsl.compiler == ShaderCompiler::Fxc => wgsl.sums_per_thread().min(64),
            Some(wgsl) => wgsl.sums_per_thread(),
            None => 128,
        };
        // f64 sums take two registers, and a sub-byte product needs several for its parts.
        let sizes: &[_] = match (sums, factors.a.bits()) {
            (..64, _) | (_, ..8) => &[SMALL],
            (..128, _) | (_, 64) => &[MEDIUM, SMALL],
            _ => &[LARGE, MEDIUM, SMALL],
        };
        let in_elements =
            |([m, n, k], warp, stages): Shipped| ([m, n, k * cell(factors.a)], warp, stages);
        let family = if *self == Self::Wgsl { Family::WgslSimt } else { Family::CudaSimt };
        let wide = (*self, factors.a, factors.weights) == (Self::Cuda, F32, None);
        sizes
            .concat()
            .into_iter()
            .chain(wide.then_some(WIDE))
            .map(|shapes| family.kernel(in_elements(shapes)))
            .collect()
    }

    fn loading(&self, operand: Operand, _: &Caps) -> Loading {
        let (major, cell) = (major_of(operand), cell(operand.ty));
        // Four f64 are 32 bytes, and WGSL would want them aligned to that.
        let vectors = (cell == 1 || major == Major::K)
            && has_vectors(operand, major, 4 * cell)
            && !(*self == Self::Wgsl && operand.ty == F64);
        Loading {
            major,
            access: if vectors { Access::Vector } else { Access::Strided },
            repack: operand.layout.interleave.is_some(),
        }
    }

    fn is_only_for_dense(&self, kernel: Kernel) -> bool {
        kernel.block == WIDE.0
    }

    fn time(&self, model: &Model, kernel: Kernel, steps: f64, slices: f64) -> f64 {
        let is_amiss = kernel.block == WIDE.0 && model.across == [false; 2];
        model.in_blocks(kernel, steps, slices) * if is_amiss { 1.1 } else { 1.0 }
    }

    fn repacks(&self) -> bool {
        false
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        spec.instruction(caps)?;
        let (mut shapes, cell) = (spec.shapes(), cell(spec.factors.a));
        ensure!(shapes.stages == 2, NotSupported, "it has two stages");
        // Any deeper, and a thread's copies would be less than a whole quad of rows apart.
        let (least, most) = (4 * cell, 32 * cell);
        let fits =
            (least..=most).contains(&shapes.block[2]) && shapes.block[2].is_multiple_of(least);
        ensure!(fits, NotSupported, "the block's K must be a power of two from {least} to {most}");
        let whole_pairs = shapes.warp[2].is_multiple_of(2 * cell);
        ensure!(whole_pairs, NotSupported, "the warp's K must be a multiple of {}", 2 * cell);
        shapes.block[2] /= cell;
        shapes.warp[2] /= cell;
        // The widest shared read is 16 bytes; WGSL leaves it to the driver to split four f64.
        let sum = spec.factors.accumulator();
        BlockTile::simt(
            shapes,
            sum.bits() / 8,
            if *self == Self::Cuda { sum.per_vector() } else { 4 },
        )
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        let (ty, tile) = (spec.factors.a, &spec.tile(caps)?);
        if *self == Self::Wgsl {
            return wgsl_source(spec, tile, caps);
        }
        let instruction = match ty.bits() {
            _ if ty.is_float() => "fma",
            1 => "popc",
            _ if caps.cuda_arch() >= Some(61) => "dp4a",
            _ => "mad",
        };
        let (sum, files) = (spec.factors.accumulator(), ["mma/simt.cuh", "gemm/two_stage.cuh"]);
        Ok(tiled::cuda_source(spec, tile, sum, files, instruction.into()))
    }
}

fn wgsl_source(spec: &Multiply, tile: &BlockTile, caps: &Caps) -> Result<Source> {
    let mut shader = tiled::start_wgsl(spec, tile, false, caps)?;
    let sum = spec.factors.accumulator();
    let own_bytes = tile.shared_bytes - spec.state_bytes(tile.threads);
    shader.header.constant("SHARED_CELLS", own_bytes * 8 / sum.bits());
    shader.header.constant("ROWS", tile.shapes.warp[0] / 4);
    let wgsl = caps.wgsl().cloned().unwrap_or_default();
    // A step of the other types is long enough to hide a loop, and slow to compile. So is any by FXC.
    shader.header.flag("UNROLLS_STEPS", sum == F32 && wgsl.compiler != ShaderCompiler::Fxc);
    for (role, name) in [(Role::A, "a"), (Role::B, "b")] {
        let TensorSpec { ty, access, .. } = spec.interface.tensor(role);
        if let Some(decoding) = spec.decoding(tile.run_of_b()).filter(|_| role == Role::B) {
            decoding.include(&mut shader, role, shader!("load/weight_tiles"));
            shader
                .header
                .line("fn b_cells(copy: vec4<u32>) -> vec4<f32> { return decode_f32(copy); }");
            shader.include_for(name, F32, &[shader!("mma/simt/stash")]);
            continue;
        }
        // Integers stay packed: a cell is a whole word of them.
        let cell = if ty.is_float() { ty } else { I32 };
        let (stored, copy, bits) = if access == Access::Vector {
            let bits = format!("spread_{}(copy)", cell.bits());
            (quad(cell), quad(cell), bits)
        } else {
            let copy = if ty == F64 { "vec4<f64>" } else { "vec4<u32>" };
            (word(ty), copy, "copy".into())
        };
        shader.bind(role, stored);
        shader.header.line(format!(
            "fn {name}_cells(copy: {copy}) -> vec4<Sum> {{ return decode_{cell}({bits}); }}"
        ));
        tiled::include_loader(&mut shader, spec, role);
        shader.include_for(name, ty, &[shader!("mma/simt/stash")]);
    }
    let memory = if is_spirv(caps) {
        shader!("mma/simt/shared_vector")
    } else {
        shader!("mma/simt/shared_array")
    };
    let dot = match spec.factors.a {
        B1 => shader!("mma/simt/dot_bits"),
        I8 | U8 if wgsl.packed_dot => shader!("mma/simt/dot_packed"),
        I8 | U8 | I4 | U4 => shader!("mma/simt/dot_fields"),
        _ => shader!("mma/simt/dot_float"),
    };
    shader.include(&[memory, dot, shader!("mma/simt/multiply"), shader!("gemm/two_stage")]);
    tiled::finish_wgsl(shader, spec, tile)
}
