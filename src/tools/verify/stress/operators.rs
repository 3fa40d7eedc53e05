//! Random cases of every operator but the plain product. Compiling takes far longer than running,
//! so each of some forms, with its kernel, types and options, gets many sizes.
//!
//! `WARPTILE_STRESS=cuda`, `wgpu` or `cpu` runs 100,000 of them on that backend.

use fastrand::Rng;

use super::devices;
use crate::{
    api::device::Device,
    base::parallel::{cores, in_parallel},
    ops::gemm::Kernel,
    testing,
    tools::verify::{
        attention, convolution, group::Check, grouped, maps, operation::Operation, outputs,
        quantized, rows,
    },
};

/// Cases that need few kernels between them.
pub(in crate::tools::verify) struct Form {
    kernel: Option<Kernel>,
    case: Box<dyn Fn(&mut Rng) -> Operation>,
}

impl Form {
    pub fn new(kernel: Option<Kernel>, case: impl Fn(&mut Rng) -> Operation + 'static) -> Self {
        Self { kernel, case: Box::new(case) }
    }
}

/// It gives none if the device lacks what it drew.
type Draw = fn(&Device, &mut Rng) -> Option<Form>;

/// Those that take indices, lengths or block tables come first.
const DRAWS: [Draw; 9] = [
    attention::random,
    grouped::random,
    grouped::routing::random,
    maps::random,
    quantized::random_gather,
    quantized::random,
    convolution::resized,
    outputs::random,
    rows::random,
];
const INDEXED: usize = 5;

/// Tiny, at the edge of a tile, or anywhere within two of them.
pub(in crate::tools::verify) fn extent(random: &mut Rng, tile: u32) -> usize {
    let tile = tile as usize;
    match random.u8(..10) {
        0..5 => random.usize(1..20),
        5..8 => (tile + random.usize(..5)).saturating_sub(2).max(1),
        _ => random.usize(1..=2 * tile + 2),
    }
}

/// Runs so many cases of each of so many forms, and prints the first wrong case of each.
fn check<C: Check>(
    device: &Device,
    draws: &[Draw],
    [forms, cases]: [usize; 2],
    adapt: fn(Operation, &mut Rng) -> C,
) {
    let first = testing::seed() * forms;
    let check = |number: usize| {
        let (draw, mut random) = (draws[number % draws.len()], Rng::with_seed(number as u64));
        let Form { kernel, case } = (0..100).find_map(|_| draw(device, &mut random)).unwrap();
        (0..cases).find_map(|index| {
            let case = adapt(case(&mut random), &mut random);
            let verdict = pollster::block_on(case.run(device, kernel));
            let why = verdict.unwrap_or_else(|why| Err(why.to_string())).err()?;
            let kernel = kernel.map_or("any kernel".into(), |kernel| kernel.to_string());
            // At once, as a long run may be cut short.
            println!("form {number}, case {index}, {kernel}: {case}\n    {why}");
            Some(number)
        })
    };
    let progress = |done, all| println!("{done} of {all} forms");
    let outcomes = in_parallel(first..first + forms, cores(), check, progress);
    let failed: Vec<_> = outcomes.into_iter().flatten().collect();
    assert!(failed.is_empty(), "on {device:?}, the forms {failed:?} failed");
    println!("{} cases of {forms} forms passed on {device:?}", forms * cases);
}

#[test]
fn random_operations_are_right() {
    let counts = [[250, 400], [72, 8], [3, 8], [27, 24]];
    for (device, counts) in devices("random operations", counts) {
        check(&device, &DRAWS, counts, |operation, _| operation);
    }
}

/// It is short enough for `compute-sanitizer`.
#[test]
fn indices_of_any_bytes_stay_within_their_tensors() {
    let counts = [[100, 20], [40, 8], [3, 8], [20, 20]];
    for (device, counts) in devices("arbitrary indices", counts) {
        check(&device, &DRAWS[..INDEXED], counts, Operation::with_any_indices);
    }
}
