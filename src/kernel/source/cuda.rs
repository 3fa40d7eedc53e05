//! CUDA C++: the header, between the files of `cuda/` that it builds on and those that call it.

use super::header::Header;
use crate::{
    expr::Language,
    kernel::{
        Needs, Source,
        spec::{Access, Interface, Multiply, Split},
    },
    numeric::ElementType,
    tile::{BlockTile, Read},
};

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../cuda/", $name)))),*] };
}

pub(in crate::kernel) const FILES: &[(&str, &str)] = files![
    "arch/cluster.cuh",
    "arch/copy.cuh",
    "arch/mma.cuh",
    "arch/scalar.cuh",
    "arch/thread.cuh",
    "arch/tma.cuh",
    "arch/turn.cuh",
    "arch/wgmma.cuh",
    "copy.cuh",
    "element.cuh",
    "finish.cuh",
    "gemm.cuh",
    "hopper/consumer.cuh",
    "hopper/gemm.cuh",
    "hopper/inputs.cuh",
    "hopper/outbox.cuh",
    "hopper/pipeline.cuh",
    "hopper/producer.cuh",
    "loader.cuh",
    "math.cuh",
    "mma_warp.cuh",
    "multistage.cuh",
    "prelude.cuh",
    "reduce.cuh",
    "rounding.cuh",
    "serial_split.cuh",
    "simt_warp.cuh",
    "skinny.cuh",
    "streaming.cuh",
    "tensor.cuh",
    "tiny.cuh",
    "transpose.cuh",
    "two_stage.cuh",
    "types.cuh",
    "unordered_split.cuh",
];

/// A product whose instruction sums in `accumulator`, from a warp's file and a main loop's.
pub(in crate::kernel) fn multiply(
    spec: &Multiply,
    tile: &BlockTile,
    accumulator: ElementType,
    [warp, main_loop]: [&str; 2],
    instruction: String,
) -> Source {
    let mut header = Header::new(Language::Cuda);
    header.product(spec, tile, |header, x| {
        let (tensor, read) = (spec.interface.tensors[x], tile.operands[x].read);
        header.alias("Element", element(tensor.ty));
        header.flag("ALIGNED", tensor.access == Access::Vector);
        header.flag("LDMATRIX", read == Read::Ldmatrix);
        let one_element = read == Read::Vector(1);
        header.constant("READ_BYTES", if one_element { tensor.ty.bits() / 8 } else { 16 });
    });
    for (name, extent) in ["STEP_M", "STEP_N", "STEP_K"].into_iter().zip(tile.instruction) {
        header.constant(name, extent);
    }
    header.alias("Accumulator", element(accumulator));
    header.alias("Partial", element(spec.factors.accumulator()));
    let split =
        if spec.split == Split::Serial { "serial_split.cuh" } else { "unordered_split.cuh" };
    Source {
        name: spec.name(),
        text: assemble(header, &spec.interface, &[warp, main_loop, split, "gemm.cuh"]),
        needs: Needs::new(tile.threads, tile.shared_bytes),
        instruction: Some(instruction),
    }
}

pub(super) fn streaming(
    mut header: Header,
    Multiply { kernel, interface, .. }: &Multiply,
) -> String {
    header.alias("FactorA", element(interface.tensors[0].ty));
    header.alias("FactorB", element(interface.tensors[1].ty));
    assemble(header, interface, &[if kernel.family.is_tiny() { "tiny.cuh" } else { "skinny.cuh" }])
}

pub(super) fn pass(mut header: Header, interface: &Interface, name: &str) -> String {
    header.alias("Source", element(interface.tensors[0].ty));
    assemble(header, interface, &[&format!("{name}.cuh")])
}

pub(super) fn element(ty: ElementType) -> String {
    ty.name().to_uppercase()
}

fn assemble(header: Header, interface: &Interface, files: &[&str]) -> String {
    assemble_with(header, interface, files, |_| None)
}

/// Ends the header with the epilogue. `load` may give its own way to load the n-th input.
pub(super) fn assemble_with(
    mut header: Header,
    interface: &Interface,
    files: &[&str],
    load: impl Fn(usize) -> Option<String>,
) -> String {
    header.alias("Output", element(interface.output().ty));
    header.epilogue(interface, |index, part| {
        let ty = element(interface.input(index).ty);
        load(index)
            .unwrap_or_else(|| format!("load_run<{ty}, N>(params.input{index}, span, {part})"))
    });
    let files = ["finish.cuh"].iter().chain(files);
    let includes: String = files.map(|file| format!("#include \"{file}\"\n")).collect();
    format!("#include \"prelude.cuh\"\n\n{}\n{includes}", header.text)
}

/// `text` with each file that it includes written out where it is first needed.
pub(in crate::kernel) fn standalone(text: &str) -> String {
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
