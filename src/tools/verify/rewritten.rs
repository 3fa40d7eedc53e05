//! Factors that are split or scaled on their way to tensor cores. No sum may be more than twice as
//! far off as the worst of those that plain `f32` gives, however the sizes of its terms vary.

use fastrand::Rng;

use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    operation::{Given, Inputs, Operation, spaced},
    variants::smallest,
};
use crate::{
    api::{
        device::Device,
        gemm::Gemm,
        storage::Dynamic,
        view::{View, ViewMut},
    },
    base::numeric::ElementType::{BF16, F32},
    codegen::formula::Activation,
    ops::gemm::{Factors, Family, Precision},
    tools::reference::Range,
};

const ROWS: usize = 20;
const COLUMNS: usize = 24;

/// An element, given its row of A or its column of B, and its place along K.
type Draw = fn(&mut Rng, usize, usize) -> f64;

fn signed(random: &mut Rng) -> f64 {
    (0.5 + random.f64()) * if random.bool() { -1.0 } else { 1.0 }
}

/// Each with its K.
const DATA: [(&str, usize, Draw); 6] = [
    ("a short sum", 64, |random, _, _| signed(random)),
    ("a long sum", 4099, |random, _, _| signed(random)),
    ("a long sum of one sign", 3000, |random, _, _| random.f64()),
    ("elements of many sizes", 300, |random, _, _| signed(random) * 2f64.powi(random.i32(-20..20))),
    ("lines of many sizes", 200, |random, line, _| {
        signed(random) * 2f64.powi(5 * line as i32 - 55)
    }),
    ("zeros, infinities and NaN", 100, |random, line, k| match (line, k) {
        (1, _) => 0.0,
        (2, 7) => f64::INFINITY,
        (3, 7) => f64::NEG_INFINITY,
        (4, 99) => f64::NAN,
        _ => signed(random),
    }),
];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut groups = vec![];
    let kinds = [(F32, Precision::SplitF32), (BF16, Precision::ScaledBf16)];
    for factors in kinds.map(|(ty, precision)| Factors::of(ty, precision)) {
        let kernels = device.runtime.candidates(family, factors).unwrap_or_default();
        if kernels.is_empty() || !family.rewrites(factors) {
            continue;
        }
        let small = smallest(&kernels);
        let scene = |data| Scene { factors, data, across: false, gated: false };
        for kernel in if depth == Depth::Whole { kernels } else { vec![small] } {
            let cases = DATA.map(|data| scene(data).operation());
            groups.push(Group::new(Topic::Rewritten, Some(kernel), cases));
        }
        if depth == Depth::Whole {
            let of_lines = scene(DATA[4]);
            let forms = [Scene { across: true, ..of_lines }, Scene { gated: true, ..of_lines }];
            let limits = Some(Limits { binding_bytes: 8 << 10, ..Limits::NONE });
            groups.push(Group::new(Topic::Rewritten, Some(small), forms.map(Scene::operation)));
            groups.push(Group {
                limits,
                ..Group::new(Topic::Rewritten, Some(small), [of_lines.operation()])
            });
        }
    }
    groups
}

/// A batch of two matrices by one.
#[derive(Clone, Copy)]
struct Scene {
    factors: Factors,
    data: (&'static str, usize, Draw),
    /// Whether the factors lie across K.
    across: bool,
    gated: bool,
}

impl Scene {
    fn operation(self) -> Operation {
        let Self { factors, data: (name, k, draw), across, gated } = self;
        let mut random = Rng::with_seed(k as u64);
        let mut factor = |batch: usize, lines: usize| {
            let layout = if across {
                spaced([batch, k, lines], true).t()
            } else {
                spaced([batch, lines, k], true)
            };
            let values = (0..layout.len()).map(|at| draw(&mut random, at / k % lines, at % k));
            Given::of(factors.a, layout, values.collect())
        };
        let d = Given::output(F32, spaced([2, ROWS, COLUMNS >> usize::from(gated)], true));
        Operation {
            name,
            tensors: vec![d, factor(2, ROWS), factor(1, COLUMNS)],
            bind: Box::new(move |views: &[View<'_, Dynamic>], kernel| {
                let gemm = Gemm::new(views[1], views[2].t()).precision(factors.precision);
                let gemm = if gated { gemm.gated(Activation::Relu) } else { gemm };
                kernel.into_iter().fold(gemm, Gemm::kernel).bind(ViewMut(views[0]))
            }),
            expect: Box::new(move |inputs| vec![self.allowed(inputs)]),
        }
    }

    fn allowed(self, inputs: &Inputs) -> Vec<Range> {
        let ([a, b], k) = ([1, 2].map(|index| inputs.get(index)), self.data.1);
        let sum = |row: &[f64], column: &[f64]| {
            let (mut exact, mut size, mut plain) = (0.0, 0.0, 0f32);
            for (&a, &b) in row.iter().zip(column) {
                (exact, size) = (exact + a * b, size + (a * b).abs());
                plain = (a as f32).mul_add(b as f32, plain);
            }
            (exact, size, (f64::from(plain) - exact).abs() / size)
        };
        let sums: Vec<_> = a.chunks(k).flat_map(|x| b.chunks(k).map(move |y| sum(x, y))).collect();
        let worst = match self.factors.precision {
            Precision::SplitF32 => 2.0 * sums.iter().map(|sum| sum.2).fold(0.0, f64::max),
            // These sums are the tensor cores' own, and have the usual bound.
            _ => (k + 2) as f64 * f64::from(f32::EPSILON),
        };
        let range = |&(exact, size, _): &(f64, f64, f64)| match size.is_finite() {
            true => Range::around(exact, worst * size),
            false => Range::exactly(exact),
        };
        if !self.gated {
            return sums.iter().map(range).collect();
        }
        let gate = |[(gate, size, _), (up, other, _)]: &[(f64, f64, f64); 2]| {
            Range::around(
                gate.max(0.0) * up,
                3.0 * worst * size * other + f64::from(f32::MIN_POSITIVE),
            )
        };
        sums.as_chunks().0.iter().map(gate).collect()
    }
}
