//! Random products against the reference. Compiling takes far longer than running, so each of some
//! kernels, with its types and epilogue, gets many sizes, strides, offsets, batches and splits.
//!
//! `WARPTILE_STRESS=cuda`, `wgpu` or `cpu` runs 100,000 of them on that backend.

use fastrand::Rng;
use proptest::{prelude::*, sample::select};

use super::{devices, runner};
use crate::{
    api::device::Device,
    base::{
        layout::{BATCH, Layout},
        parallel::{cores, in_parallel},
    },
    ops::gemm::{Family, SplitK},
    tools::verify::{
        case::{Addend, Case},
        data::Data,
        group::Check,
        interleaved,
        sweep::{Size, Storage, Sweep},
        variants::{self, Variant},
    },
};

/// What proptest chooses, and shrinks toward the first or least of each.
#[derive(Clone, Debug)]
struct Draw {
    extents: [usize; 3],
    storage: Storage,
    batch: usize,
    /// Whether the batch shares A, and B.
    shared: [bool; 2],
    oddities: [Option<Oddity>; 2],
    data: Data,
    /// Whether alpha is 0, and beta.
    zeros: [bool; 2],
    slices: u32,
    transposed: bool,
    /// Of the gaps, the offsets, the scales and the values.
    seed: u64,
}

/// Layouts that only a factor can have, or that no tile follows.
#[derive(Clone, Copy, Debug)]
enum Oddity {
    /// Strides so short that elements repeat.
    Overlapping([usize; 3]),
    Interleaved(usize),
}

/// Tiny, at the edge of a tile, or anywhere within `tiles` of them.
fn extent(tile: u32, tiles: usize, may_be_empty: bool) -> impl Strategy<Value = usize> {
    let tile = tile as usize;
    let edge = (1..tiles, -2..=2isize).prop_map(move |(n, x)| (n * tile).saturating_add_signed(x));
    let least = Just(usize::from(!may_be_empty));
    prop_oneof![30 => 1..20usize, 20 => 1..=tile, 30 => edge, 18 => 1..tiles * tile, 2 => least]
}

fn draws(variant: &Variant) -> impl Strategy<Value = Draw> + use<> {
    use Storage::*;
    let ([m, n, k], rarely) = (variant.kernel.block, || proptest::bool::weighted(0.1));
    // The CPU's tiles are large, and have no edges within.
    let [m, n] = if variant.kernel.family == Family::Cpu { [16; 2] } else { [m, n] };
    // A skinny kernel's tile of K is long enough for many stages.
    let depth = if k >= 256 { 3 } else { variant.kernel.stages as usize + 3 };
    let oddity = prop_oneof![
        [0..40usize, 0..4, 0..4].prop_map(Oddity::Overlapping),
        (1..7u32).prop_map(|shift| Oddity::Interleaved(1 << shift)),
    ];
    // Oddities and empty factors need a dozen more kernels, so only some variants get them.
    let unruly = variant.kernel.family == Family::Cpu || variant.seed % 11 < 2;
    let oddity = proptest::option::weighted(0.15, oddity).prop_map(move |x| x.filter(|_| unruly));
    (
        [extent(m, 3, unruly), extent(n, 3, unruly), extent(k, depth, unruly)],
        select(&[Packed, Padded, Scattered, Batched, Interleaved][..]),
        1..6usize,
        [rarely(), rarely()],
        [oddity.clone(), oddity],
        select(&[Data::Whole, Data::Random][..]),
        [rarely(), rarely()],
        1..12u32,
        any::<bool>(),
        any::<u64>().no_shrink(),
    )
        .prop_map(
            |(extents, storage, batch, shared, oddities, data, zeros, slices, transposed, seed)| {
                Draw {
                    extents,
                    storage,
                    batch,
                    shared,
                    oddities,
                    data,
                    zeros,
                    slices,
                    transposed,
                    seed,
                }
            },
        )
}

impl Draw {
    /// The product, with sizes rounded to keep the variant's alignment.
    fn case(&self, variant: &Variant) -> Case {
        let reseeded = Variant { seed: self.seed, ..*variant };
        let sizes = self.extents.map(|extent| Size(0, extent as isize));
        let mut case = *Sweep::new(&reseeded).add("a random case", sizes, self.storage, self.data);
        // Each rounding is another kernel.
        case.rounding = Sweep::new(variant).add("", sizes, self.storage, self.data).rounding;

        let mut random = Rng::with_seed(self.seed);
        let batch = self.batch.min(case.d.extents[BATCH]);
        for (x, factor) in [&mut case.a, &mut case.b].into_iter().enumerate() {
            let extents = factor.extents;
            *factor = match self.oddities[x].filter(|_| !factor.is_empty()) {
                None => *factor,
                Some(Oddity::Overlapping(strides)) => Layout::strided(extents, strides),
                Some(Oddity::Interleaved(size)) if random.bool() => {
                    interleaved::rows(extents, size, &mut random)
                }
                Some(Oddity::Interleaved(size)) => interleaved::columns(extents, size, &mut random),
            };
            let own = if self.shared[x] { 1 } else { batch };
            *factor = factor.window([0; 3], [own, extents[1], extents[2]]);
        }
        let first = |layout: Layout| layout.window([0; 3], [batch, usize::MAX, usize::MAX]);
        case.d = first(case.d);
        case.bias = case.bias.map(|(ty, layout)| (ty, first(layout)));
        if let Some(Addend::Separate(_, layout)) = &mut case.c {
            *layout = first(*layout);
        }

        case.alpha = if self.zeros[0] { 0.0 } else { case.alpha };
        case.beta = if self.zeros[1] { 0.0 } else { case.beta };
        case.split = match variant.seed % 7 {
            0 => Some(SplitK::Parallel(self.slices)),
            1 => Some(SplitK::Serial(self.slices)),
            _ => None,
        };
        case.own_workspace = case.split.is_some() && random.bool();
        if self.transposed && case.d.t().is_column_major() { case.transposed() } else { case }
    }
}

/// `count` of the device's kernels, with each family's share as even as may be.
fn pool(device: &Device, count: usize) -> Vec<Variant> {
    let mut random = Rng::with_seed(0);
    let of_family = |family: Family| {
        let mut complex = variants::types(device, family);
        complex.retain(|(factors, _)| factors.a.is_complex());
        let complex = complex.iter().flat_map(|(x, all)| all.iter().map(|&kernel| (kernel, *x)));
        let mut all = variants::full(device, family);
        all.extend(variants::rotate(device, 0, complex));
        random.shuffle(&mut all);
        all.into_iter().cycle()
    };
    let mut families: Vec<_> = device.families().into_iter().map(of_family).collect();
    let turns = (0..families.len()).cycle().take(count);
    turns.map(|turn| Variant { seed: random.u64(..), ..families[turn].next().unwrap() }).collect()
}

/// Runs `cases` products on each of `kernels` variants, and fails with the simplest wrong ones.
fn check(device: &Device, kernels: usize, cases: u32) {
    let check = |variant: Variant| {
        // The reference must know the kernel to bound a sum of 8-bit floats.
        let selects = variant.seed % 61 == 60 && !variant.factors.a.is_fp8();
        let kernel = (!selects).then_some(variant.kernel);
        let outcome = runner(variant.seed, cases).run(&draws(&variant), |draw| {
            let case = draw.case(&variant);
            let verdict = pollster::block_on(case.run(device, kernel))
                .unwrap_or_else(|why| Err(why.to_string()));
            verdict.map_err(|why| TestCaseError::fail(format!("{case}\n    {why}")))
        });
        outcome.err().map(|why| format!("{}: {why}\n", variant.kernel))
    };
    let progress = |done, all| println!("{done} of {all} kernels");
    let outcomes = in_parallel(pool(device, kernels), cores(), check, progress);
    let failures: String = outcomes.into_iter().flatten().collect();
    assert!(failures.is_empty(), "on {device:?}:\n{failures}");
    println!("{} cases over {kernels} kernels passed on {device:?}", kernels * cases as usize);
}

#[test]
fn random_products_are_right() {
    let counts = [(125, 800), (25, 24), (2, 16), (12, 24)];
    for (device, (kernels, cases)) in devices("random products", counts) {
        check(&device, kernels, cases);
    }
}
