//! CUDA C++: the header, between the files of `cuda/` that it builds on and those that call it.

use super::{
    formula::Save,
    header::Header,
    interface::{Interface, Role},
};
use crate::base::numeric::ElementType;

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../cuda/", $name)))),*] };
}

pub(crate) const FILES: &[(&str, &str)] = files![
    "arch/cluster.cuh",
    "arch/copy.cuh",
    "arch/mma.cuh",
    "arch/scalar.cuh",
    "arch/shuffle.cuh",
    "arch/thread.cuh",
    "arch/tma.cuh",
    "arch/turn.cuh",
    "arch/wgmma.cuh",
    "attention/finish.cuh",
    "attention/hopper/kernel.cuh",
    "attention/hopper/pipeline.cuh",
    "attention/hopper/producer.cuh",
    "attention/kernel.cuh",
    "attention/lanes.cuh",
    "attention/merge.cuh",
    "attention/rows.cuh",
    "attention/scrub.cuh",
    "attention/simt.cuh",
    "attention/tensor_core.cuh",
    "attention/tiles.cuh",
    "attention/volta.cuh",
    "attention/work.cuh",
    "common/element.cuh",
    "common/math.cuh",
    "common/prelude.cuh",
    "common/rounding.cuh",
    "common/tensor.cuh",
    "common/types.cuh",
    "common/window.cuh",
    "gemm/hopper/consumer.cuh",
    "gemm/hopper/decoder.cuh",
    "gemm/hopper/feeder.cuh",
    "gemm/hopper/fold.cuh",
    "gemm/hopper/im2col.cuh",
    "gemm/hopper/inputs.cuh",
    "gemm/hopper/kernel.cuh",
    "gemm/hopper/pipeline.cuh",
    "gemm/hopper/producer.cuh",
    "gemm/hopper/staggered.cuh",
    "gemm/hopper/store.cuh",
    "gemm/hopper/warpgroup.cuh",
    "gemm/listed.cuh",
    "gemm/multistage.cuh",
    "gemm/skinny.cuh",
    "gemm/skinny_mma.cuh",
    "gemm/streamed.cuh",
    "gemm/tile.cuh",
    "gemm/tiled.cuh",
    "gemm/tiny.cuh",
    "gemm/two_stage.cuh",
    "load/dense.cuh",
    "load/im2col.cuh",
    "load/patches.cuh",
    "load/prefetch.cuh",
    "load/ring.cuh",
    "load/streaming.cuh",
    "load/weight_patches.cuh",
    "load/weight_ring.cuh",
    "load/weight_tiles.cuh",
    "load/weights.cuh",
    "mma/simt.cuh",
    "mma/tensor_core.cuh",
    "mma/warpgroup.cuh",
    "order/batches.cuh",
    "order/grid.cuh",
    "order/groups.cuh",
    "order/irregular.cuh",
    "order/persistent.cuh",
    "order/regular.cuh",
    "order/stream.cuh",
    "order/tiles.cuh",
    "order/triangle.cuh",
    "order/work.cuh",
    "pass/combine.cuh",
    "pass/copy.cuh",
    "pass/depthwise.cuh",
    "pass/direct.cuh",
    "pass/indexed.cuh",
    "pass/pool.cuh",
    "pass/reduce.cuh",
    "pass/source.cuh",
    "pass/stencil.cuh",
    "pass/transpose.cuh",
    "pass/weights.cuh",
    "routing/bands.cuh",
    "routing/ends.cuh",
    "routing/rest.cuh",
    "routing/scan.cuh",
    "routing/sort.cuh",
    "rows/amax.cuh",
    "rows/best.cuh",
    "rows/lanes.cuh",
    "rows/layer_norm.cuh",
    "rows/normalize.cuh",
    "rows/reduce.cuh",
    "rows/rms_norm.cuh",
    "rows/segment.cuh",
    "rows/share.cuh",
    "rows/softmax.cuh",
    "rows/sum.cuh",
    "rows/team.cuh",
    "store/finish.cuh",
    "store/folded.cuh",
    "store/folding.cuh",
    "store/relay.cuh",
    "store/serial_split.cuh",
    "store/slab.cuh",
    "store/unordered_split.cuh",
];

pub(crate) fn element(ty: ElementType) -> String {
    ty.name().to_uppercase()
}

/// The line that defines `wgmma` for an A in registers, and a B of `n` columns.
pub(crate) fn wgmma_from_registers(n: u32, types: &str, transposes_b: bool) -> String {
    let names = [0, 1, 2, 3].map(|i| format!("%{}", 3 + n / 2 + i)).join(", ");
    format!("DEFINE_WGMMA_FROM_REGISTERS({n}, {types:?}, {names:?}, {})", u8::from(transposes_b))
}

/// Ends the header with the epilogue, and follows it with `files`.
pub(crate) fn assemble(header: Header, interface: &Interface, files: &[&str]) -> String {
    assemble_with(header, interface, files, |_| None)
}

/// [`assemble`], where `load` may give its own way to load the n-th input.
pub(crate) fn assemble_with(
    mut header: Header,
    interface: &Interface,
    files: &[&str],
    load: impl Fn(usize) -> Option<String>,
) -> String {
    header.alias("Output", element(interface.tensor(Role::D).ty));
    let ty = |index| element(interface.tensor(Role::Input(index)).ty);
    let plain = |index, part| {
        let span = if interface.is_scattered(index) { "place_in_d(params, span)" } else { "span" };
        format!("load_run<{}, N>(params.input{index}, {span}, {part})", ty(index))
    };
    header.formulas(
        interface,
        |index, part| load(index).unwrap_or_else(|| plain(index, part)),
        |Save { index, part, value }| {
            format!("store_run<{}, N>(params.input{index}, span, {part}, {value})", ty(index))
        },
    );
    let files = ["store/finish.cuh"].iter().chain(files);
    let includes: String = files.map(|file| format!("#include \"{file}\"\n")).collect();
    format!("#include \"common/prelude.cuh\"\n\n{}\n{includes}", header.text)
}

/// `text` with each file that it includes written out where it is first needed.
pub(crate) fn standalone(text: &str) -> String {
    fn expand<'a>(text: &'a str, seen: &mut Vec<&'a str>, whole: &mut String) {
        for line in text.lines().filter(|&line| line != "#pragma once") {
            let name = line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"'));
            match FILES.iter().find(|file| Some(file.0) == name) {
                Some((name, _)) if seen.contains(name) => {}
                Some((name, text)) => {
                    seen.push(name);
                    expand(text, seen, whole);
                }
                None => whole.extend([line, "\n"]),
            }
        }
    }
    let mut whole = String::new();
    expand(text, &mut vec![], &mut whole);
    whole
}
