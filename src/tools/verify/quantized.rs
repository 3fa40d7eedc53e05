//! Products by quantised weights, gathers from them, and activations in blocks of FP8.

use fastrand::Rng;

use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    operation::{Given, Inputs, Operation, fraction, spaced},
    variants::smallest,
};
use crate::{
    api::{
        device::Device,
        expr::{acc, column},
        gemm::Gemm,
        quantize::Quantize,
        rows::{indexed::Gather, reduce::Reduction},
        view::ViewMut,
    },
    base::{
        layout::{Layout, Shape},
        numeric::ElementType::{self, BF16, E4M3, F16, F32, I32},
        quantized::{Code, Encoding, GgufType::*, Offset},
    },
    codegen::formula::Activation,
    ops::gemm::{Factors, Family, Kernel, Precision, SplitK},
    tools::reference::{
        Range,
        weights::{Grouped::*, Line, Sample, WeightFormat, WeightFormat::*},
    },
};

type Format = (&'static str, WeightFormat);

const FP8: Format = ("blocks of FP8", BlockFp8);
const ACT_ORDER: Format = ("GPTQ with act-order", Grouped(ActOrder, 4, 32, F16));
const FORMATS: [Format; 23] = [
    ("q4_0", Gguf(Q4_0)),
    ("q4_k", Gguf(Q4K)),
    ("AWQ", Grouped(Awq, 4, 128, F16)),
    ("q6_k", Gguf(Q6K)),
    ("q8_0", Gguf(Q8_0)),
    ("GPTQ with bf16 scales", Grouped(Gptq, 4, 64, BF16)),
    ("iq4_nl", Gguf(Iq4Nl)),
    ("q5_1", Gguf(Q5_1)),
    FP8,
    ("mxfp4", Gguf(Mxfp4)),
    ("ONNX in groups of 16", Grouped(Onnx, 4, 16, F16)),
    ("q5_k", Gguf(Q5K)),
    ACT_ORDER,
    ("iq4_xs", Gguf(Iq4Xs)),
    ("MLX with 6 bits", Grouped(Mlx, 6, 64, BF16)),
    ("q4_1", Gguf(Q4_1)),
    ("q5_0", Gguf(Q5_0)),
    ("ONNX with f32 zero points", Grouped(OnnxFloats, 8, 16, F32)),
    ("GPTQ with 8 bits", Grouped(Gptq, 8, 128, F16)),
    ("symmetric groups of 96", Grouped(Symmetric, 4, 96, F16)),
    ("a scale for each row", Grouped(Onnx, 8, 4096, F32)),
    ("MLX", Grouped(Mlx, 4, 32, F32)),
    ("ONNX with 8 bits", Grouped(Onnx, 8, 32, F16)),
];

const CRAMPED: Limits = Limits { binding_bytes: 12 << 10, grid: 2, ..Limits::NONE };

/// What is done with a product's sums.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Plain,
    /// Into a column-major `f16`, with a bias.
    Biased,
    Gated,
    Summed {
        columns: bool,
    },
}

#[derive(Clone, Copy)]
struct Product {
    format: Format,
    /// A's type. With `e4m3` it has scales.
    ty: ElementType,
    /// `[batch, m, n, k]`.
    extents: [usize; 4],
    aligned: bool,
    split: SplitK,
    ending: Ending,
}

/// The nearest extents, no smaller, that `format` can have.
pub(super) fn fitted(format: WeightFormat, [n, k]: [usize; 2]) -> [usize; 2] {
    match format {
        Gguf(ty) => [n, k.next_multiple_of(ty.block_len())],
        Grouped(Gptq | ActOrder | Awq, ..) => [n, k].map(|extent| extent.next_multiple_of(8)),
        _ => [n, k],
    }
}

pub(super) fn sample(format: WeightFormat, extents: [usize; 2]) -> Sample {
    Sample::new(format, extents, extents[1] as u64).expect("it is small")
}

/// The kernels of `family` for an A of `ty` by `format`.
pub(super) fn kernels(
    device: &Device,
    family: Family,
    ty: ElementType,
    format: WeightFormat,
) -> Vec<Kernel> {
    // Those for the widest encoding of so many bits fit every other.
    let wide = |bits, size, offset| Encoding::grouped(Code::Unsigned(bits), size, F32, offset);
    let weights = Some(match format {
        Gguf(ty) => ty.encoding(),
        Grouped(_, bits, 16, _) => wide(bits, 16, Offset::Biases),
        Grouped(_, bits, ..) => wide(bits, 32, Offset::Biases),
        BlockFp8 => Encoding::BLOCK_FP8,
    });
    let factors = Factors { weights, ..Factors::of(ty, Precision::Full) };
    device.runtime.candidates(family, factors).unwrap_or_default()
}

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let takes = |ty: &ElementType| !kernels(device, family, *ty, BlockFp8).is_empty();
    let types: Vec<_> = [F16, BF16, F32].into_iter().filter(takes).collect();
    let Some(&first) = types.first() else { return vec![] };
    let small = |ty, format: Format| smallest(&kernels(device, family, ty, format.1));
    let mut picks = vec![];
    if depth == Depth::Sample {
        // Between them, the families meet every format.
        for turn in (3 * family as usize..).take(3) {
            let (format, ty) = (FORMATS[turn % FORMATS.len()], types[turn % 2 % types.len()]);
            picks.push((format, ty, small(ty, format)));
        }
    } else {
        for (turn, format) in FORMATS.into_iter().enumerate() {
            // Only tensor cores decode differently for each type.
            let own = types.iter().enumerate().filter(|x| x.0 == turn % types.len() || *x.1 != F32);
            picks.extend(own.map(|(_, &ty)| (format, ty, small(ty, format))));
        }
        for format in &FORMATS[..5] {
            picks.extend(
                kernels(device, family, first, format.1).into_iter().map(|x| (*format, first, x)),
            );
        }
    }
    let scaled = kernels(device, family, E4M3, BlockFp8);
    let scaled = match family == Family::Sm90 {
        true => depth.of(family, scaled),
        false if scaled.is_empty() || depth == Depth::Sample => vec![],
        false => vec![smallest(&scaled)],
    };
    picks.extend(scaled.iter().map(|&kernel| (FP8, E4M3, kernel)));

    let product = |format, ty, extents| Product {
        format,
        ty,
        extents,
        aligned: true,
        split: SplitK::NONE,
        ending: Ending::Plain,
    };
    let group = |kernel, cases: &[Product]| {
        Group::new(Topic::Quantized, Some(kernel), cases.iter().map(|case| case.operation()))
    };
    let mut groups = vec![];
    for (format, ty, kernel) in picks {
        let [m, n, k] = kernel.block.map(|extent| extent as usize);
        // Round the longest ring, and across a whole and a partial tile of a streaming kernel.
        let deep = if family == Family::Sm90 { 11 * k } else { 3 * k.min(512) + k / 2 } + 16;
        let extents = [[1, m + 3, n + 12, deep], [2, 1, 4, 16]];
        groups.push(group(kernel, &extents.map(|extents| product(format, ty, extents))));
    }
    if depth == Depth::Sample {
        return groups;
    }
    let others = [(FORMATS[1], first), (FORMATS[10], first), (ACT_ORDER, first)];
    for (format, ty) in others.into_iter().chain(scaled.first().map(|_| (FP8, E4M3))) {
        let kernel = small(ty, format);
        let [m, n, k] = kernel.block.map(|extent| extent as usize);
        let usual = product(format, ty, [2, m.min(64) + 1, n + 10, 2 * k.max(128) + 37]);
        let splits = [SplitK::Parallel(3), SplitK::Serial(2)];
        groups.push(group(kernel, &splits.map(|split| Product { split, ..usual })));
        groups.push(group(kernel, &[Product { aligned: false, ending: Ending::Biased, ..usual }]));
        let cut = Product { extents: [1, 40, 70, 2 * k.max(256)], ..usual };
        groups.push(Group { limits: Some(CRAMPED), ..group(kernel, &[cut]) });
        if format == others[0].0 || ty == E4M3 {
            let sums = [false, true].map(|columns| Ending::Summed { columns });
            let endings = [Ending::Gated, sums[0], sums[1]];
            groups.push(group(kernel, &endings.map(|ending| Product { ending, ..usual })));
        }
    }
    groups
}

impl Product {
    fn operation(self) -> Operation {
        let Self { format: (name, format), ty, extents: [batch, m, n, k], aligned, ending, .. } =
            self;
        let [n, k] = fitted(format, [n, k]);
        let d = match ending {
            Ending::Plain => Given::output(F32, spaced([batch, m, n], true)),
            Ending::Biased => Given::output(F16, spaced([batch, n, m], false).t()),
            Ending::Gated => Given::output(F32, spaced([batch, m, n / 2], true)),
            Ending::Summed { columns } => {
                Given::output(F32, spaced([batch, if columns { n } else { m }, 1], false))
            }
        };
        let tensors = vec![
            d,
            Given::input(F32, Layout::row_major([n]), fraction),
            Given::input(F32, spaced([batch, m, k.div_ceil(128)], false), fraction),
            Given::input(ty, spaced([batch, m, k], aligned), fraction),
        ];
        Operation {
            name,
            tensors,
            bind: Box::new(move |views, kernel| {
                let w = sample(format, [n, k]).load(&views[0].storage.device)?;
                let gemm = Gemm::quantized(views[3], &w).split_k(self.split);
                let gemm = kernel.into_iter().fold(gemm, Gemm::kernel);
                let gemm = if ty == E4M3 { gemm.a_scales(views[2]) } else { gemm };
                let gemm = match ending {
                    Ending::Plain => gemm,
                    Ending::Biased => gemm.bias(views[1]),
                    Ending::Gated => gemm.gated(Activation::Relu),
                    Ending::Summed { columns: false } => gemm.reduce_rows(Reduction::Sum),
                    Ending::Summed { columns: true } => gemm.reduce_columns(Reduction::Sum),
                };
                gemm.bind(ViewMut(views[0]))
            }),
            expect: Box::new(move |inputs| vec![self.expect(inputs, [m, n, k])]),
        }
    }

    fn expect(self, inputs: &Inputs, [m, n, k]: [usize; 3]) -> Vec<Range> {
        let (ty, weights) = (self.ty, sample(self.format.1, [n, k]));
        let (bias, scales, blocks) = (inputs.get(1), inputs.get(2), k.div_ceil(128));
        let scale =
            |at: usize| if ty == E4M3 { scales[at / k * blocks + at % k / 128] } else { 1.0 };
        let a: Vec<_> =
            inputs.get(3).into_iter().enumerate().map(|(at, x)| x * scale(at)).collect();
        let w: Vec<_> = (0..n).map(|row| Line::new(weights.row(row), ty)).collect();
        let of_row = |row: &[f64]| {
            let row = Line::new(row.into(), ty);
            w.iter().map(|w| row.dot(w, ty)).collect::<Vec<_>>()
        };
        let sums: Vec<_> = a.chunks(k).flat_map(of_row).collect();
        let unit = f64::from(f32::EPSILON);
        let total = |terms: Vec<Range>| {
            let error = terms.len() as f64 * unit * terms.iter().map(|x| x.size()).sum::<f64>();
            terms.iter().fold(Range(-error, error), |sum, x| Range(sum.0 + x.0, sum.1 + x.1))
        };
        match self.ending {
            Ending::Plain => sums,
            Ending::Biased => {
                let biased =
                    |(at, sum): (usize, &Range)| total(vec![*sum, Range::exactly(bias[at % n])]);
                sums.iter().enumerate().map(biased).collect()
            }
            Ending::Gated => {
                let gated = |pair: &[Range]| {
                    pair[0].map(|x| x.max(0.0)).times(pair[1]).widened(|x| unit * x.abs())
                };
                sums.chunks(2).map(gated).collect()
            }
            Ending::Summed { columns: false } => {
                sums.chunks(n).map(|row| total(row.into())).collect()
            }
            Ending::Summed { columns: true } => {
                let column = |j: usize| (0..m).map(|i| sums[(j / n * m + i) * n + j % n]).collect();
                (0..sums.len() / m).map(column).map(total).collect()
            }
        }
    }
}

/// What is the same for a whole backend.
pub(super) fn beside_products(_: &Device, depth: Depth) -> Vec<Group> {
    let group = |cases: Vec<Operation>| Group::new(Topic::Quantized, None, cases);
    let mut groups = vec![group(vec![quantizing(F16, [2, 3, 300].into(), true)])];
    if depth == Depth::Sample {
        groups.push(group(vec![gather(FORMATS[3], 512)]));
        return groups;
    }
    for format in FORMATS {
        groups.push(group(vec![
            gather(format, 37),
            gather(format, 4200),
            dequantizing(format, [9, 300]),
        ]));
    }
    let cut = vec![
        gather(FORMATS[1], 4096),
        dequantizing(FORMATS[3], [70, 512]),
        dequantizing(ACT_ORDER, [72, 96]),
    ];
    groups.push(Group { limits: Some(CRAMPED), ..group(cut) });
    groups.push(group(vec![
        quantizing(BF16, [5, 256].into(), true),
        quantizing(F32, [3, 100].into(), false),
    ]));
    groups
}

/// One rounding to `f32`, or on the way to it those of a level and of its product.
fn decoded(weight: f64) -> Range {
    Range::around(weight, f64::from(f32::EPSILON) * (weight.abs() + 2.0))
}

fn gather((name, format): Format, k: usize) -> Operation {
    let [n, k] = fitted(format, [11, k]);
    let has_epilogue = !matches!(format, Grouped(ActOrder, ..));
    let index = |random: &mut Rng, _, _| random.i32(-2..19).into();
    Operation {
        name,
        tensors: vec![
            Given::output(F32, spaced([2, 7, k], true)),
            Given::input(I32, spaced([2, 7], false), index),
        ],
        bind: Box::new(move |views, _| {
            let w = sample(format, [n, k]).load(&views[0].storage.device)?;
            let (gather, odd) = (Gather::quantized(&w, views[1]), column().equal(3).select(-1, 1));
            if has_epilogue { gather.epilogue(acc() * odd) } else { gather }.bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let weights = sample(format, [n, k]);
            let row = |index: f64| {
                let is_row = (0.0..n as f64).contains(&index);
                let mut row = if is_row { weights.row(index as usize) } else { vec![0.0; k] };
                row[3] *= if has_epilogue { -1.0 } else { 1.0 };
                row.into_iter().map(move |x| if is_row { decoded(x) } else { Range::exactly(x) })
            };
            vec![inputs.get(1).into_iter().flat_map(row).collect()]
        }),
    }
}

fn dequantizing((name, format): Format, extents: [usize; 2]) -> Operation {
    let extents @ [n, _] = fitted(format, extents);
    Operation {
        name,
        tensors: vec![Given::output(F16, spaced(extents, false))],
        bind: Box::new(move |views, _| {
            let w = sample(format, extents).load(&views[0].storage.device)?;
            w.dequantize().bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |_| {
            let weights = sample(format, extents);
            vec![(0..n).flat_map(|row| weights.row(row)).map(decoded).collect()]
        }),
    }
}

/// Each row's second block is too small to be scaled up in full.
fn quantizing(ty: ElementType, shape: Shape, aligned: bool) -> Operation {
    let [.., k] = shape.extents;
    let value = |random: &mut Rng, column: usize, k| {
        fraction(random, column, k) * [100.0, 1e-5, 1.0][column / 128 % 3]
    };
    Operation {
        name: "activations in blocks of FP8",
        tensors: vec![
            Given::output(E4M3, spaced(shape, aligned)),
            Given::output(F32, spaced(shape.with_columns(k.div_ceil(128)), false)),
            Given::input(ty, spaced(shape, aligned), value),
        ],
        bind: Box::new(|views, _| {
            Quantize::new(views[2]).bind(ViewMut(views[0]), ViewMut(views[1]))
        }),
        expect: Box::new(move |inputs| {
            // WGSL's quotients may be out by two and a half last places.
            let near = |x: f64| Range::around(x, 6.0 * f64::from(f32::EPSILON) * x.abs());
            let (mut codes, mut scales) = (vec![], vec![]);
            for block in inputs.get(2).chunks(k).flat_map(|row| row.chunks(128)) {
                let scale = block.iter().fold(1e-4, |most, x| x.abs().max(most)) / 448.0;
                codes.extend(block.iter().map(|x| near(x / scale)));
                scales.push(near(scale));
            }
            vec![codes, scales]
        }),
    }
}

#[cfg(test)]
pub(super) fn random(device: &Device, random: &mut Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let ty = random.choice([F16, F16, BF16, F32, E4M3])?;
    let format = if ty == E4M3 { FP8 } else { random.choice(FORMATS)? };
    let family = random.choice(device.families())?;
    let kernel = random.choice(kernels(device, family, ty, format.1))?;
    let [rows, columns] = [false, true].map(|columns| Ending::Summed { columns });
    let ending = random.choice([Ending::Plain, Ending::Biased, Ending::Gated, rows, columns])?;
    let splits = [SplitK::NONE, SplitK::NONE, SplitK::Parallel(3), SplitK::Serial(2)];
    let (split, aligned) = (random.choice(splits)?, random.u8(..4) > 0);
    Some(Form::new(Some(kernel), move |random| {
        let [m, n] = [0, 1].map(|axis| extent(random, kernel.block[axis].min(128)));
        let extents = [random.usize(1..3), m, n.next_multiple_of(2), extent(random, 256)];
        Product { format, ty, extents, aligned, split, ending }.operation()
    }))
}

/// Rows of weights by index, or rows of activations in blocks.
#[cfg(test)]
pub(super) fn random_gather(_: &Device, random: &mut Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let (format, ty) = (random.choice(FORMATS)?, random.choice([F16, BF16, F32])?);
    let (gathers, aligned) = (random.u8(..4) > 0, random.bool());
    Some(Form::new(None, move |random| {
        let [m, k] = [8, 256].map(|tile| extent(random, tile));
        if gathers { gather(format, k + 4) } else { quantizing(ty, [m, k].into(), aligned) }
    }))
}
