//! The headers of the CUDA kernels, and what launching them takes.

use super::{AttentionKernel, MERGING_THREADS, tiles::uses_tma};
use crate::{
    base::{caps::Caps, numeric::ElementType},
    codegen::{
        cuda::{assemble, element, wgmma_from_registers},
        header::Header,
        index::Index,
        interface::Role,
        source::{BoxShape, HopperLaunch, Needs, Source},
        tile::{Major, SharedTile},
    },
    ops::gemm::{Family, Kernel},
};

/// The keys that TMA loads at once from a page.
pub(super) const PAGED_BOX: u32 = 16;
/// How far ahead a persistent block works out what it is to do.
const WORKS: u32 = 4;
const WORK_BYTES: u32 = 64;

/// A tile of Q, and one of K or V.
fn tiles(Kernel { family, block: [m, n, width], .. }: Kernel, ty: ElementType) -> [SharedTile; 2] {
    let tiles = [m, n].map(|lines| SharedTile::boxed(Major::K, [lines, width], ty.bits(), width));
    if family == Family::Sm70 { tiles.map(SharedTile::for_volta) } else { tiles }
}

/// On Hopper, the next tile's Q arrives during this one, where there is room.
fn query_stages(kernel: Kernel) -> u32 {
    if uses_tma(kernel) && kernel.block[2] <= 128 { 2 } else { 1 }
}

fn stage_bytes(kernel: Kernel, ty: ElementType) -> u32 {
    let [q, kv] = tiles(kernel, ty);
    query_stages(kernel) * q.size() + 2 * kernel.stages * kv.size()
}

/// On Hopper, the stages are followed by the `Work`s, and by a finding for each stage of V.
fn barriers_base(kernel: Kernel, ty: ElementType) -> u32 {
    stage_bytes(kernel, ty) + WORK_BYTES * WORKS + 8 * kernel.stages
}

pub(super) fn needs(kernel @ Kernel { block, warp, stages, .. }: Kernel, ty: ElementType) -> Needs {
    let (warps, bytes) = (block[0] / warp[0] * (block[1] / warp[1]), stage_bytes(kernel, ty));
    if !uses_tma(kernel) {
        return Needs::new(32 * warps, bytes + if warp[0] > 16 { WORK_BYTES } else { 0 });
    }
    let barriers = 2 * (query_stages(kernel) + WORKS) + 5 * stages + warps;
    Needs::new(128 * (1 + warps), barriers_base(kernel, ty) + 8 * barriers)
}

pub(super) fn source(spec: &AttentionKernel, mut header: Header, caps: &Caps) -> Source {
    let store = spec.features.log_sum_exp.then(|| {
        let ty = element(spec.interface.tensor(Role::LogSumExp).ty);
        format!(" store_run<{ty}, 1>(params.log_sum_exp, span, 0, {{{{value}}}}); ")
    });
    header.line(format!(
        "DEVICE void store_log_sum_exp(const Params &params, Span span, f32 value) {{{}}}",
        store.unwrap_or_default()
    ));
    let (files, needs, instruction) = match spec.kernel {
        Some(kernel) => describe(spec, kernel, &mut header, caps),
        None => (vec!["attention/merge.cuh"], Needs::new(MERGING_THREADS, 0), None),
    };
    Source {
        name: spec.name(),
        text: assemble(header, &spec.interface, &files),
        needs,
        instruction,
    }
}

/// It gives the files that follow the header, and the instruction that multiplies.
fn describe(
    spec: &AttentionKernel,
    kernel: Kernel,
    header: &mut Header,
    caps: &Caps,
) -> (Vec<&'static str>, Needs, Option<String>) {
    let (ty, Kernel { family, block: [m, n, width], warp, stages, .. }) =
        (spec.interface.tensor(Role::Keys).ty, kernel);
    let (mut needs, tiles) = (needs(kernel, ty), tiles(kernel, ty));
    header.alias("Input", element(ty));
    header.constant("MANTISSA", super::mantissa(ty));
    header.constant("THREADS", needs.threads);
    header.constant("STAGES", stages);
    header.constant("WARP_M", if uses_tma(kernel) { 16 } else { warp[0] });
    header.constant("WARP_N", warp[1]);
    header.flag("PACKS_HEADS", !uses_tma(kernel));
    for (name, tile) in ["q", "kv"].into_iter().zip(&tiles) {
        header.scoped(name, |header| {
            let [panel, lines] = tile.panel();
            header.constant("SIZE", tile.size());
            header.constant("PANELS", tile.panels());
            header.constant("PANEL", panel);
            header.constant("LINES", lines);
            header.constant("LINE_BYTES", tile.pitch());
            let place = ["line", "column"];
            header.function("offset", &place, &tile.offset(place.map(Index::from)));
        });
    }
    if uses_tma(kernel) {
        let (types, lines) =
            (format!("f32.{ty}.{ty}"), if spec.features.paged { PAGED_BOX } else { n });
        header.constant("QUERY_STAGES", query_stages(kernel));
        header.constant("BOX_LINES", lines);
        header.constant("BARRIERS_BASE", barriers_base(kernel, ty));
        header.constant("WORKS", WORKS);
        header.line("\n#include \"arch/wgmma.cuh\"");
        header.line(format!("DEFINE_WGMMA({n}, 16, {types:?}, \"+f\", \", 1, 1, 0, 0\")"));
        header.line(wgmma_from_registers(width, &types, true));
        let boxes = [m, lines, lines].map(|lines| {
            Some(BoxShape { extents: [tiles[0].panel()[0], lines], ..BoxShape::default() })
        });
        needs.hopper = Some(HopperLaunch { cluster: 1, boxes });
        let instruction = format!("wgmma.mma_async.sync.aligned.m64n{n}k16.{types}");
        return (vec!["attention/hopper/kernel.cuh"], needs, Some(instruction));
    }
    let (products, shape) = match family {
        Family::CudaSimt => ("attention/simt.cuh", None),
        Family::Sm70 => ("attention/volta.cuh", Some([8, 4])),
        Family::Sm75 => ("attention/tensor_core.cuh", Some([16, 8])),
        _ => ("attention/tensor_core.cuh", Some([16, 16])),
    };
    let is_older = matches!(family, Family::Sm70 | Family::Sm75);
    header.flag("ASYNC", caps.cuda_arch() >= Some(80) && !is_older);
    shape.iter().for_each(|&[_, k]| header.constant("STEP_K", k));
    let instruction = shape.map(|[m, k]| format!("mma.sync.aligned.m{m}n8k{k}"));
    (vec![products, "attention/kernel.cuh"], needs, instruction)
}
