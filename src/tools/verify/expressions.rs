//! Random epilogue expressions, and the activations, `min` and `max` over the whole range of floats.
//!
//! An expression is the same function in every kernel of a backend, and quickest to compile in the
//! one that adds the slices of a split product. So most run there, and a few in each family's own.

use fastrand::Rng;

use super::{
    Depth,
    case::Case,
    data::Data,
    fusion::{Fusion, Script},
    group::{Group, Topic},
    variants::{smallest, types},
};
use crate::{
    api::device::Device,
    backend::BackendKind,
    base::{
        layout::Layout,
        numeric::{
            ElementType::{self, *},
            Rounding,
        },
    },
    codegen::formula::Activation,
    ops::gemm::{Factors, Family, Kernel, SplitK},
    tools::reference::expression::Operation::{self, *},
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Wrapping `i32` throughout.
    Integer,
    /// Floats and integers, in operations that have one right result.
    Exact,
    Inexact,
    Complex,
}

const KINDS: [Kind; 4] = [Kind::Integer, Kind::Exact, Kind::Inexact, Kind::Complex];

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Integer => "an integer expression",
            Self::Exact => "an exact expression",
            Self::Inexact => "an inexact expression",
            Self::Complex => "a complex expression",
        }
    }

    /// Each of its operations at least once.
    fn operations(self, wide: bool, turn: usize) -> Vec<Operation> {
        let arithmetic = [Add, Sub, Mul, Mul, Neg, Select];
        let order = [Abs, Min, Max, Clamp, Activate(Activation::Relu)];
        let comparisons = [Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual];
        let integers = [I32, I16, I8, U8, I4, U4, B1].map(Cast);
        let floats = [F16, BF16, E4M3, E5M2, F32, if wide { F64 } else { F32 }].map(Cast);
        let complex = [Re, Im, Conj, Cast(CF32), Cast(if wide { CF64 } else { CF32 })];
        let division = if turn % 8 < 4 { Div } else { Mul };
        let own: &[&[_]] = match self {
            Self::Integer => &[&order, &comparisons, &integers],
            Self::Exact => &[&order, &comparisons, &integers, &floats],
            Self::Inexact => &[&[Div, Div, Exp, Sqrt, Max, Less], &Activation::ALL.map(Activate)],
            Self::Complex => &[&arithmetic, &complex, &[division; 4]],
        };
        [&arithmetic[..], &own.concat()].concat()
    }
}

/// Expressions inside the family's own kernels.
pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let types = types(device, family);
    let group = |turn: usize| {
        let kind = KINDS[turn % 4];
        let suits = |ty: ElementType| match kind {
            Kind::Integer => ty == I8,
            Kind::Complex => ty == CF32,
            _ => ty == F16,
        };
        let (factors, kernels) = types.iter().find(|(factors, _)| suits(factors.a))?;
        let (kernel, seed) = (smallest(kernels), 8 * family as usize + turn);
        Some(Group::new(Topic::Expressions, Some(kernel), [random(kind, *factors, false, seed)]))
    };
    depth.of(family, (0..4).filter_map(group).collect())
}

/// Expressions in the kernel that adds slices.
pub(super) fn after_a_split(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let has_f64 = device.backend().caps().wgsl().is_none_or(|wgsl| wgsl.f64);
    let count = match (device.info().backend, depth) {
        (BackendKind::Cpu, _) => 48,
        (_, Depth::Whole) => 16,
        (_, Depth::Sample) => 8,
    };
    let factors = |ty| Case::new("", ty, [1; 4]).factors;
    let mut fusions = vec![];
    for turn in 0..count {
        let (kind, wide) = (KINDS[turn % 4], has_f64 && matches!(turn / 4 % 4, 1 | 2));
        let ty = if kind == Kind::Integer || turn % 8 == 2 { I8 } else { F32 };
        fusions.push(random(kind, factors(ty), wide, 1000 + turn));
    }
    for ty in [F32, F64].into_iter().filter(|&ty| has_f64 || ty == F32) {
        fusions
            .extend(Activation::ALL.map(|activation| everywhere(Activate(activation), &[1], ty)));
        fusions.extend([everywhere(Min, &[1, 0], ty), everywhere(Max, &[0, 1], ty)]);
    }
    let group = |mut fusion: Fusion| {
        let kernel = smallest(&device.runtime.candidates(family, fusion.product.factors).ok()?);
        fusion.product = split(fusion.product, kernel);
        Some(Group::new(Topic::Expressions, Some(kernel), [fusion]))
    };
    fusions.into_iter().filter_map(group).collect()
}

/// `product` with a K of two slices.
fn split(product: Case, kernel: Kernel) -> Case {
    let ([batch, m, n], k) = (product.d.extents, kernel.block[2] as usize + 1);
    let (a, b) = (Layout::row_major([batch, m, k]), Layout::column_major([batch, k, n]));
    Case { a, b, split: Some(SplitK::Parallel(2)), ..product }
}

fn random(kind: Kind, factors: Factors, wide: bool, turn: usize) -> Fusion {
    let mut random = Rng::with_seed(turn as u64);
    let extents @ [batch, m, n] = [2, 11, if random.bool() { 13 } else { 12 }];
    let wide = wide && kind != Kind::Integer;
    let (float, complex) = if wide { (F64, CF64) } else { (F32, CF32) };
    let mut one_of = |types: &[ElementType]| types[random.usize(..types.len())];
    let (output, mut types) = match kind {
        Kind::Integer => (I32, [one_of(&[U8, U4]), one_of(&[I8, I4]), I16, I32]),
        Kind::Complex => (complex, [one_of(&[F16, U8]), complex, CF32, CF32]),
        _ => (float, [one_of(&[F16, BF16, E4M3]), one_of(&[I8, I4, I32]), F32, float]),
    };
    random.shuffle(&mut types[1..]);
    let mut layouts = [
        Layout::row_major([n]),
        Layout::strided([m, 1], [2, 1]).with_offset(3),
        Layout::column_major(extents).with_offset(1),
        Layout::row_major([batch, 1, 1]),
    ];
    random.shuffle(&mut layouts[..3]);
    let mut operations = kind.operations(wide, turn);
    random.shuffle(&mut operations);
    let product = Case {
        factors,
        output,
        b: Layout::column_major([batch, 16, n]),
        d: Layout::strided(extents, [m * 16, 16, 1]).with_offset(16),
        data: Data::Unit,
        rounding: if random.bool() { Rounding::TowardZero } else { Rounding::NearestEven },
        seed: random.u64(..),
        ..Case::new(kind.name(), factors.a, [batch, m, n, 16])
    };
    Fusion {
        product,
        tensors: types.into_iter().zip(layouts).collect(),
        script: Script::Random(operations),
    }
}

fn everywhere(operation: Operation, operands: &'static [usize], output: ElementType) -> Fusion {
    let plain = Case::new("a function of every magnitude", F32, [1, 61, 101, 1]);
    let product = Case { output, data: Data::Unit, ..plain };
    Fusion {
        product,
        tensors: vec![(output, product.d)],
        script: Script::Everywhere(operation, operands),
    }
}
