//! Checks of selection and source generation for devices that need not be present.

mod fixtures;
mod maps;
mod scheduling;
mod selection;
mod signatures;

use super::{Choice, Constraints, Family, Kernel, SplitK, candidates};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::Layout,
        numeric::ElementType,
        operand::{Operand, Slot},
    },
    codegen::{epilogue::Terms, formula::Activation, tile::Major},
    ops::{
        Schedule,
        gemm::{Factors, Precision, Problem},
    },
};

const MAJORS: [[Major; 2]; 4] =
    [[Major::K, Major::K], [Major::K, Major::Mn], [Major::Mn, Major::K], [Major::Mn, Major::Mn]];

/// A packed product, with `beta·D`, a bias and this activation if there is one.
fn problem(
    factors: Factors,
    [batch, m, n, k]: [usize; 4],
    majors: [Major; 2],
    activation: Option<Activation>,
) -> Problem {
    let factor = |rows, major| match major {
        Major::K => Layout::row_major([batch, rows, k]),
        Major::Mn => Layout::column_major([batch, rows, k]),
    };
    let ty = factors.a.default_output();
    let a = Operand { slot: Slot::A, ty: factors.a, layout: factor(m, majors[0]) };
    let b = Operand { slot: Slot::B, ty: factors.b, layout: factor(n, majors[1]).t() };
    let d = Operand { slot: Slot::D, ty, layout: Layout::row_major([batch, m, n]) };
    let bias = Operand { slot: Slot::Bias, ty, layout: Layout::row_major([n]) };
    let terms = Terms {
        c: activation.map(|_| d),
        bias: activation.map(|_| bias),
        activation,
        ..Terms::default()
    };
    Problem::new([a, b, d], terms, factors.precision).unwrap()
}

fn select(
    problem: &Problem,
    caps: &Caps,
    family: Option<Family>,
    kernel: Option<Kernel>,
) -> Result<Choice> {
    let constraints = Constraints { family, kernel, ..Constraints::default() };
    super::select(problem, caps, constraints, |family, factors| candidates(family, factors, caps))
}

fn full(ty: ElementType) -> Factors {
    Factors::new(ty, ty, Precision::Full).unwrap()
}

#[test]
fn one_description_prints_as_wgsl_and_as_cuda() {
    let majors = [Major::K, Major::Mn];
    let problem =
        problem(full(ElementType::F16), [1, 256, 256, 64], majors, Some(Activation::Gelu));
    let header = |family: Family, caps: Caps, end: &str| {
        let kernel = family.kernel(([64, 64, 8], [32, 32], 2));
        let text = Schedule::product(&problem, kernel, SplitK::NONE, &caps).unwrap().specs[0]
            .source(&caps)
            .unwrap()
            .text;
        text[..text.find(end).unwrap()].to_owned()
    };
    let weakest = Caps::webgpu(Default::default());
    insta::assert_snapshot!("header_wgsl", header(Family::WgslSimt, weakest, "// What every"));
    let t4 = Caps::typical_cuda(75);
    insta::assert_snapshot!("header_cuda", header(Family::CudaSimt, t4, "#include \"store/finish"));
}
