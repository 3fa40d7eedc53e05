//! CUDA C++: the header, between the files of `cuda/` that it builds on and those that call it.

use super::header::Header;
use crate::{
    expr::{Language, Leaf},
    kernel::spec::{Access, Multiply, Source},
    numeric::ElementType,
    tile::{BlockTile, Read},
};

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../cuda/", $name)))),*] };
}

pub(in crate::kernel) const FILES: &[(&str, &str)] = files![
    "arch/copy.cuh",
    "arch/mma.cuh",
    "arch/scalar.cuh",
    "arch/thread.cuh",
    "element.cuh",
    "gemm.cuh",
    "loader.cuh",
    "math.cuh",
    "mma_warp.cuh",
    "multistage.cuh",
    "prelude.cuh",
    "repack.cuh",
    "simt_warp.cuh",
    "tensor.cuh",
    "two_stage.cuh",
    "types.cuh",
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
        let (tensor, read) = (spec.tensors[x], tile.operands[x].read);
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
    header.alias("Output", element(spec.tensors[2].ty));

    let value = spec.epilogue.print(&|leaf| match leaf {
        Leaf::Accumulator => "acc".into(),
        Leaf::Input(i) => {
            format!("load_run<{}, RUN>(params.input{i}, span)", element(spec.tensors[3 + i].ty))
        }
        Leaf::Scalar(i) => format!("splat<RUN>(params.scalar{i})"),
    });
    header.line("\nDEVICE auto epilogue(const Params &params, Span span, Vector<Sum, RUN> acc) {");
    header.line(format!("    return {value};\n}}"));
    Source {
        name: spec.name(),
        text: assemble(header, &[warp, main_loop, "gemm.cuh"]),
        threads: tile.threads,
        shared_bytes: tile.shared_bytes,
        instruction: Some(instruction),
    }
}

pub(super) fn repack(mut header: Header, ty: ElementType) -> String {
    header.alias("Item", element(ty));
    assemble(header, &["repack.cuh"])
}

fn element(ty: ElementType) -> String {
    ty.name().to_uppercase()
}

fn assemble(header: Header, files: &[&str]) -> String {
    let includes: String = files.iter().map(|file| format!("#include \"{file}\"\n")).collect();
    format!("#include \"prelude.cuh\"\n\n{}\n{includes}", header.text)
}
