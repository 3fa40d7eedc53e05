//! `wgsl-coop`: tensor cores through wgpu's cooperative matrices.

use super::tiled;
use crate::{
    base::{
        caps::{Caps, CooperativeMatrix, WgslCaps},
        error::{Result, ensure, error},
        numeric::ElementType::{BF16, F16, F32},
        operand::Operand,
    },
    codegen::{
        interface::{Access, Role, TensorSpec},
        source::Source,
        tile::BlockTile,
        wgsl::{is_spirv, packs_halves, shader},
    },
    ops::gemm::{
        Factors, Family, Kernel, Multiply,
        cost::Rates,
        recipe::{Loading, Recipe, Shipped, major_of},
    },
};

pub(crate) struct Cooperative;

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

/// It fills the waves that those leave part empty. Only NVIDIA's threads have the registers.
const SQUARE: Shipped = ([192, 192, 32], [48, 96], 1);

/// Factors in two parts leave a subgroup the registers for fewer sums.
const SIZE_16_PARTS: &[Shipped] =
    &[([128, 64, 32], [64, 32], 1), ([64, 64, 64], [32, 32], 1), ([32, 32, 128], [16, 16], 1)];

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
        factors.in_halves()
    }

    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        let adds = factors.parts() == 1 || is_spirv(caps);
        ensure!(adds, NotSupported, "only Vulkan's matrices can be added, as {factors} needs");
        Ok(hardware(factors, caps)?.0.into_iter().map(|size| [size; 3]).collect())
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        if has_large_matrices(factors, caps) { 1024.0 } else { 128.0 }
    }

    fn is_imitated(&self, _: Factors, caps: &Caps) -> bool {
        caps.imitates_tensor_cores
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        let may_be_wider = hardware(factors, caps).is_ok_and(|(_, [_, lanes])| lanes > 32);
        let shipped = match (has_large_matrices(factors, caps), factors.parts()) {
            (true, 1) => SIZE_16,
            // AMD's subgroups, which may be wider, hold each factor's matrix twice.
            (true, _) if may_be_wider => &SIZE_16_PARTS[1..],
            (true, _) => SIZE_16_PARTS,
            (false, _) => SIZE_8,
        };
        let most_sums = caps.wgsl().map_or(0, WgslCaps::sums_per_thread);
        let fits = |(_, [m, n], _): &&Shipped| m * n / 32 <= most_sums;
        let square = (shipped == SIZE_16 && fits(&&SIZE_16[0]) && !may_be_wider).then_some(&SQUARE);
        let all = shipped.iter().filter(fits).chain(square);
        all.map(|&shapes| Family::WgslCoop.kernel(shapes)).collect()
    }

    fn is_only_for_dense(&self, kernel: Kernel) -> bool {
        kernel.block == SQUARE.0
    }

    fn loading(&self, operand: Operand, _: &Caps) -> Loading {
        Loading::vectors(operand, major_of(operand))
    }

    fn rates(&self, _: Factors) -> Rates {
        Rates::COOPERATIVE
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        let ([size, ..], (_, [_, lanes])) =
            (spec.instruction(caps)?, hardware(spec.factors, caps)?);
        ensure!(spec.kernel.stages == 1, NotSupported, "it has one stage");
        let depth = size * spec.factors.parts();
        let is_whole = spec.kernel.warp[2].is_multiple_of(depth);
        ensure!(is_whole, NotSupported, "the warp's K must be a multiple of {depth}");
        let is_binary = spec.kernel.block.iter().all(|side| side.is_power_of_two());
        ensure!(
            is_binary || (spec.has_dense_factors() && spec.fold.is_none()),
            NotSupported,
            "for all but dense products, its extents must be powers of two"
        );
        BlockTile::cooperative(
            spec.shapes(),
            size,
            spec.factors.a.bits(),
            lanes,
            spec.fold.is_some(),
        )
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        let tile = &spec.tile(caps)?;
        let mut shader = tiled::start_wgsl(spec, tile, has_short_output(spec, caps), caps)?;
        let (ty, size, header) = (spec.factors.a, tile.instruction[0], &mut shader.header);
        header.constant("WARPS", tile.accumulators.threads());
        header.constant("SLAB_SIZE", tile.output.size());
        header.constant("SLAB_PITCH", tile.output.pitch);
        let parts = spec.factors.parts();
        header.parts(spec.factors);
        header.constant("TILES", tile.accumulators.values() / (size * size));
        header.constant("HELD_M", parts * tile.shapes.warp[0] / size);
        header.constant("HELD_N", parts * tile.shapes.warp[1] / size);
        header.constant("HELD_STEPS", tile.k_steps() / parts);
        for (role, name) in [(Role::A, "a"), (Role::B, "b")] {
            if let Some(decoding) = spec.decoding(tile.run_of_b()).filter(|_| role == Role::B) {
                decoding.include(&mut shader, role, shader!("load/weight_tiles"));
            } else {
                let is_vector = spec.interface.tensor(role).access == Access::Vector;
                shader.bind(role, if is_vector { "vec4<u32>" } else { "u32" });
                tiled::include_loader(&mut shader, spec, role);
            }
            shader.include_for(name, ty, &[shader!("mma/coop/stash")]);
        }
        shader.use_matrices(CooperativeMatrix { size, ty }, caps);
        let product = if parts > 1 { shader!("mma/coop/parts") } else { shader!("mma/coop/whole") };
        shader.include(&[shader!("mma/coop/multiply"), product, shader!("gemm/one_stage")]);
        tiled::finish_wgsl(shader, spec, tile)
    }
}

/// Whether finishing a run takes so little that the loops around it would take most of the time.
/// That counts only beside a main loop on tensor cores.
fn has_short_output(Multiply { interface, .. }: &Multiply, caps: &Caps) -> bool {
    let TensorSpec { ty, access, .. } = interface.tensor(Role::D);
    let is_cheap = matches!(ty, F32 | BF16) || (ty == F16 && packs_halves(caps));
    is_cheap && access == Access::Vector && interface.formula.is_light()
}
