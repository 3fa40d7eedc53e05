//! Which kernels are compiled. There are too many to take every combination, so layouts,
//! alignments and epilogues rotate, in cycles whose lengths share no factor.

use std::collections::HashMap;

use super::forms::{Form, forms};
use crate::{
    api::device::Device,
    base::{
        caps::Api,
        numeric::ElementType::{self, CF32, CF64, E4M3, E5M2, F32, F64},
    },
    ops::gemm::{Factors, Family, Kernel, Precision},
};

/// Everything that one compiled kernel depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    pub kernel: Kernel,
    pub factors: Factors,
    /// Whether A and B are each contiguous along K.
    pub k_major: [bool; 2],
    /// Whether A, B and the epilogue's tensors each come in whole, aligned vectors. `None` where
    /// one kernel serves both, so that each case may choose.
    pub aligned: [Option<bool>; 3],
    pub form: Form,
    pub seed: u64,
}

impl Variant {
    /// How many elements make a vector in the operands that `aligned[class]` is about.
    pub fn vector(&self, class: usize, ty: ElementType) -> usize {
        // A kernel that is compiled for its alignment takes floats, and all outputs, in fours.
        let in_fours = self.aligned[class].is_some() && (class == 2 || ty.is_float());
        if in_fours { 4 } else { ty.per_vector() as usize }
    }
}

const LAYOUTS: [[bool; 2]; 4] = [[true, true], [true, false], [false, true], [false, false]];
const ALIGNMENTS: [[bool; 3]; 5] = [
    [true, true, true],
    [false, false, false],
    [true, true, false],
    [false, true, true],
    [true, false, true],
];

/// Every candidate in all four layouts, or in one if its factors add nothing to the main loop.
pub(super) fn full(device: &Device, family: Family) -> Vec<Variant> {
    let of_class = |floats| {
        let mut picks = Vec::new();
        for (factors, kernels) in candidates(device, family, floats) {
            let unused_permission = factors.precision != Precision::Full && !family.repacks();
            // `wgmma` has one layout for these types, and never sums in f16.
            let one_form = family == Family::Sm90
                && (factors.precision != Precision::Full || factors.a.bits() <= 8);
            let layouts =
                if factors.a != factors.b || unused_permission || one_form { 1 } else { 4 };
            picks.extend(kernels.iter().flat_map(|&kernel| vec![(kernel, factors); layouts]));
        }
        // A family with few candidates must still meet every form.
        let count =
            picks.first().map_or(0, |(_, first)| picks.len().max(forms(first.a, F32).len()));
        rotate(device, 0, picks.into_iter().cycle().take(count))
    };
    [true, false].into_iter().flat_map(of_class).collect()
}

/// Takes the types in turn, each with its least used tile, until every type, tile and form is in.
pub(super) fn quick(device: &Device, family: Family) -> Vec<Variant> {
    let tile = |kernel: &Kernel| (kernel.block[0], kernel.block[1], kernel.warp, kernel.stages);
    let mut uses = HashMap::new();
    let of_class = |floats| {
        let (types, mut picks) = (candidates(device, family, floats), Vec::new());
        for kernel in types.iter().flat_map(|(_, kernels)| kernels) {
            uses.entry(tile(kernel)).or_insert(0);
        }
        for (factors, kernels) in types.iter().cycle() {
            let enough = picks.len() >= types.len().max(forms(factors.a, F32).len());
            if enough && uses.values().all(|&count| count > 0) {
                break;
            }
            let rarest = kernels.iter().min_by_key(|kernel| uses[&tile(kernel)]);
            if let Some(kernel) = rarest.filter(|kernel| !enough || uses[&tile(kernel)] == 0) {
                *uses.entry(tile(kernel)).or_insert(0) += 1;
                picks.push((*kernel, *factors));
            }
        }
        rotate(device, 0, picks.into_iter())
    };
    [true, false].into_iter().flat_map(of_class).collect()
}

/// The float or the integer factors that `family` takes, each with at least one kernel.
fn candidates(device: &Device, family: Family, floats: bool) -> Vec<(Factors, Vec<Kernel>)> {
    Factors::all()
        .filter(|factors| factors.a.is_float() == floats)
        .filter(|&factors| !factors.precision.rewrites() || family.rewrites(factors))
        // One mixed pair shows both 8-bit floats' decoding.
        .filter(|factors| !factors.a.is_fp8() || (factors.a, factors.b) == (E4M3, E5M2))
        .map(|factors| (factors, device.runtime.candidates(family, factors).unwrap_or_default()))
        .filter(|(_, kernels)| !kernels.is_empty())
        .collect()
}

/// Each type that `family` takes, complex ones last, with its kernels. Mixed signs, and precisions
/// that it has no use for, are left out.
pub(super) fn types(device: &Device, family: Family) -> Vec<(Factors, Vec<Kernel>)> {
    let complex = [(CF32, Precision::Full), (CF32, Precision::Tf32), (CF64, Precision::Full)];
    let complex = complex.map(|(ty, precision)| Factors::of(ty, precision));
    let uses_permissions = family.repacks() && family != Family::WgslCoop;
    Factors::all()
        .filter(|x| if x.a.is_fp8() { (x.a, x.b) == (E5M2, E4M3) } else { x.a == x.b })
        .chain(complex)
        .filter(|&factors| match factors.precision {
            Precision::Full => true,
            Precision::SplitF32 | Precision::ScaledBf16 => family.rewrites(factors),
            _ => uses_permissions,
        })
        .filter_map(|factors| Some((factors, device.runtime.candidates(family, factors).ok()?)))
        .collect()
}

/// The one of least area, which makes the most blocks and is the quickest to compile. Tiny kernels
/// all have the same, and the first has the most layers.
pub(super) fn smallest(kernels: &[Kernel]) -> Kernel {
    let area = |kernel: &Kernel| kernel.block[0] * kernel.block[1] * kernel.tiles_per_block();
    kernels.iter().fold(kernels[0], |best, x| if area(x) < area(&best) { *x } else { best })
}

/// A variant for each pick, from turn `first` of the cycles on.
pub(super) fn rotate(
    device: &Device,
    first: usize,
    picks: impl Iterator<Item = (Kernel, Factors)>,
) -> Vec<Variant> {
    let (wgsl, widest): (bool, ElementType) = match &device.backend().caps().api {
        Api::Wgsl(caps) => (true, if caps.f64 { F64 } else { F32 }),
        _ => (false, F64),
    };
    let variant = |(turn, (kernel, factors)): (usize, (Kernel, Factors))| {
        let ([a, b, d], forms) = (ALIGNMENTS[turn % ALIGNMENTS.len()], forms(factors.a, widest));
        let fixed = !kernel.family.repacks() && kernel.family != Family::Cpu;
        let typed = wgsl || kernel.family.streams();
        let mut form = forms[turn % forms.len()];
        // Only then does a transposed kernel store through TMA.
        if kernel.transposed && turn % 4 != 3 {
            form.output = factors.a;
        }
        Variant {
            kernel,
            factors,
            k_major: LAYOUTS[turn % LAYOUTS.len()],
            aligned: [fixed.then_some(a), fixed.then_some(b), typed.then_some(d)],
            form,
            seed: turn as u64,
        }
    };
    (first..).zip(picks).map(variant).collect()
}
