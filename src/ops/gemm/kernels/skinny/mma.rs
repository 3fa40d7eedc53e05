//! `cuda-skinny` for 16-bit floats by quantised weights, from Turing on. Plain arithmetic could not
//! keep up with memory, so weights are decoded straight into the tensor cores' fragments.

use super::super::streaming;
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        numeric::ElementType::{BF16, F16},
        quantized::CHUNK,
    },
    codegen::{
        header::Header,
        language::Language,
        source::{Needs, Source},
        weights::Decoding,
    },
    ops::gemm::{
        Factors, Family, Kernel, Multiply,
        cost::{Model, overlapped},
    },
};

/// Four lanes share a row of weights, and each takes a chunk.
const WARP_K: u32 = 4 * CHUNK as u32;
/// A block's M and N, and its warps. Each weight meets all the rows, and each row all the weights,
/// so a block that has more rows must be wider if the cache is to keep up.
const SHIPPED: [[u32; 3]; 10] = [
    [8, 16, 4],
    [8, 16, 8],
    [8, 16, 16],
    [8, 32, 4],
    [8, 32, 8],
    [8, 32, 16],
    [16, 32, 4],
    [16, 32, 8],
    [16, 32, 16],
    [16, 64, 8],
];
/// These are fitted to an H100. Cycles: for a step's loads, and for a block to start and to add its
/// warps' sums.
const LATENCY: f64 = 1250.0;
const OVERHEAD: f64 = 1400.0;
/// The bytes of A that a processor's lanes can gather in a cycle.
const GATHERING: f64 = 25.0;
/// The share of a weight's decoding that no load hides, and what each row adds to it.
const EXPOSED: f64 = 0.56;
const PER_ROW: f64 = 0.2;

/// The instruction for these factors, if they are multiplied in this way.
pub(super) fn instruction(factors: Factors, caps: &Caps) -> Option<[u32; 3]> {
    factors.decoded().filter(|_| !caps.imitates_tensor_cores)?;
    match (factors.a, caps.cuda_arch()?) {
        (F16 | BF16, 80..) => Some([16, 8, 16]),
        (F16, 75..) => Some([16, 8, 8]),
        _ => None,
    }
}

pub(super) fn shipped(factors: Factors) -> Vec<Kernel> {
    // Two steps' weights wait in registers, and the most warps have the fewest of those.
    let bits = factors.weights.map_or(8, |encoding| encoding.code.bits());
    let has_room = |&[m, n, warps]: &[u32; 3]| match bits {
        4 => true,
        8 => n == 16 || (n == 32 && warps < 16),
        _ => n == 2 * m && warps * n < 512,
    };
    let kernel = |[m, n, warps]: [u32; 3]| {
        Kernel::new(Family::CudaSkinny, [m, n, warps * WARP_K], [m, n, WARP_K], 1)
    };
    SHIPPED.into_iter().filter(has_room).map(kernel).collect()
}

pub(super) fn needs(Multiply { kernel, .. }: &Multiply, caps: &Caps) -> Result<Needs> {
    let &Kernel { block: [m, n, k], warp, stages, cluster, .. } = kernel;
    kernel.check_ranges()?;
    ensure!(
        matches!((m, n), (8 | 16, 16 | 32 | 64))
            && k.is_multiple_of(WARP_K)
            && warp == [m, n, WARP_K],
        NotSupported,
        "by quantised weights, a block is 8 or 16 by 16, 32 or 64, and each warp has {WARP_K} of its K"
    );
    ensure!((stages, cluster) == (1, [1; 2]), NotSupported, "it has one stage, and no clusters");
    let needs = Needs::new(k / WARP_K * 32, k / WARP_K * m * (n + 4) * 4);
    caps.check_block(needs.threads, needs.shared_bytes).map(|()| needs)
}

pub(super) fn source(spec: &Multiply, caps: &Caps) -> Result<Source> {
    let (needs, [m, n, k]) = (needs(spec, caps)?, spec.instruction(caps)?);
    let mut header = Header::new(Language::Cuda);
    header.outline(spec, needs.threads, 1);
    header.constant("STEP_K", k);
    let decoding = spec.decoding(CHUNK as u32).map(|own| Decoding { ty: spec.factors.a, ..own });
    let main_loop = (&[][..], &["gemm/skinny_mma.cuh"][..]);
    let source = streaming::source(header, spec, (decoding, main_loop), needs, caps)?;
    Ok(Source { instruction: Some(format!("mma.sync.aligned.m{m}n{n}k{k}")), ..source })
}

/// The slowest of a processor's steps, its loads of A, and memory.
pub(super) fn time(model: &Model, kernel: Kernel, steps: f64, slices: f64) -> f64 {
    let ([m, n, k], [_, rows, columns, depth]) = (kernel.block.map(f64::from), model.extents);
    let blocks = (model.blocks(kernel) * slices / model.processors).ceil();
    let own_depth = (steps * k).min(depth);
    let registers = (4.0 * n).max(72.0) + if model.b_bytes > 0.7 { 14.0 } else { 0.0 };
    let resident = (65536.0 / (k / 4.0) / registers).floor().max(1.0);
    let work = blocks * n * own_depth * (EXPOSED * model.decoding + PER_ROW * m) / 128.0;
    overlapped([
        (blocks / resident).ceil() * (steps * LATENCY + OVERHEAD) + work,
        blocks * rows.min(m) * own_depth * model.bytes[0] / GATHERING,
        model.moved(columns * depth * model.b_bytes),
    ])
}
