//! Attention on every tile: each way to store keys and to hide them, among NaNs.

mod scene;

use scene::{Mask, Scene, Storage, Twist};

use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
};
use crate::{
    api::device::Device,
    base::numeric::ElementType::{BF16, F16, F32},
    ops::{
        attention::{shipped, takes_cap, takes_mask, uses_tma},
        gemm::{Family, Kernel},
    },
};

const WIDTHS: [usize; 6] = [64, 128, 32, 256, 96, 192];
const ALL: usize = usize::MAX;

/// Each needs a kernel of its own.
const FORMS: [fn(Scene) -> Scene; 8] = [
    |plain| Scene { log_sum_exp: true, ..plain },
    |plain| Scene {
        name: "lengths",
        lengths: true,
        sinks: true,
        slices: 3,
        log_sum_exp: true,
        ..plain
    },
    |plain| Scene { name: "pages", storage: Storage::Paged, lengths: true, ..plain },
    |plain| Scene { name: "boolean mask", mask: Mask::Boolean, log_sum_exp: true, ..plain },
    |plain| Scene {
        name: "packed",
        packed_queries: true,
        storage: Storage::Packed,
        slices: 2,
        ..plain
    },
    |plain| {
        let (mask, cap) = (Mask::Additive, Some(3.0));
        Scene {
            name: "capped",
            mask,
            cap,
            epilogue: true,
            aligned: uses_tma(plain.kernel),
            ..plain
        }
    },
    |plain| {
        let paged =
            Scene { name: "packed over pages", storage: Storage::Paged, lengths: true, ..plain };
        Scene { packed_queries: true, sinks: true, log_sum_exp: true, ..paged }
    },
    |plain| Scene { name: "negative scale", scale: Some(-0.1), epilogue: true, ..plain },
];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let (caps, mut groups) = (device.backend().caps(), vec![]);
    let types =
        [F16, BF16, F32].into_iter().filter(|&ty| !shipped(family, ty, 64, caps).is_empty());
    let types: Vec<_> = types.collect();
    // Hopper's other tiles are Ampere's, of which the one for decoding will do.
    let is_own =
        |kernel: &Kernel| family != Family::Sm90 || uses_tma(*kernel) || kernel.block[0] == 16;
    let (mut turn, mut seen) = (family as usize, vec![]);
    for (index, width) in WIDTHS.into_iter().enumerate().filter(|_| !types.is_empty()) {
        let ty = types[(index + family as usize) % types.len()];
        for kernel in shipped(family, ty, width, caps).into_iter().filter(is_own) {
            // The first width has every form, and the others take turns.
            let is_new = !seen.contains(&kernel.block[0]);
            seen.push(kernel.block[0]);
            let count = match (depth, is_new) {
                (Depth::Whole, true) => FORMS.len(),
                (Depth::Whole, false) | (Depth::Sample, true) => 2,
                (Depth::Sample, false) => usize::from(index == 1),
            };
            for form in FORMS.iter().cycle().skip(turn).take(count) {
                groups.push(group(scenes(taken(form(Scene::new(kernel, ty, width))))));
            }
            turn += count;
            if index == 0 && (depth == Depth::Whole || groups.len() == 2) {
                groups.push(cramped(Scene::new(kernel, ty, width), turn));
            }
        }
    }
    groups
}

fn group(scenes: Vec<Scene>) -> Group {
    Group::new(Topic::Attention, Some(scenes[0].kernel), scenes.into_iter().map(Scene::deferred))
}

/// Without what its kernel does not take.
fn taken(scene: Scene) -> Scene {
    let mask = if takes_mask(scene.kernel) { scene.mask } else { Mask::None };
    Scene { mask, cap: scene.cap.filter(|_| takes_cap(scene.kernel)), ..scene }
}

/// Lengths on, under and over the tile's edges, under each kind of window.
fn scenes(form: Scene) -> Vec<Scene> {
    let ([m, n, _], stages) = (form.kernel.block.map(|x| x as usize), form.kernel.stages as usize);
    let [width, _] = form.widths;
    let narrower = if form.aligned { [width - 8, width - 16] } else { [width - 3, width - 6] };
    let scene = |extents, window, twist| Scene { extents, window, twist, ..form };
    let mut scenes = vec![
        scene([1, 1, 1, m, n], [ALL; 2], Twist::None),
        scene([3, 2, 3, 1, (2 * stages + 1) * n + 1], [ALL, 0], Twist::None),
        scene([2, 1, 2, m / 2 + 3, 2 * n - 1], [ALL, 0], Twist::UnboundedValues),
        scene([1, 1, 1, m + 5, 3], [ALL, 0], Twist::NanQuery),
        scene([1, 2, 1, m + 1, 2 * n + 9], [n / 2 + 1, 2], Twist::UnboundedValues),
        scene([1, 1, 1, 5, (2 * form.slices as usize + 1) * n], [ALL; 2], Twist::Rising),
        scene([1, 1, 1, 3, n + 2], [ALL; 2], Twist::Huge),
        scene([2, 1, 1, 2, 0], [ALL; 2], Twist::None),
        Scene {
            top_left: true,
            widths: narrower,
            ..scene([2, 1, 1, m + 2, n + 7], [ALL, 0], Twist::None)
        },
    ];
    (0..).zip(&mut scenes).for_each(|(seed, scene)| scene.seed = seed);
    scenes
}

/// Q then outgrows a binding even for one head, and a piece takes several dispatches.
fn cramped(plain: Scene, turn: usize) -> Group {
    let row = plain.ty.bytes(plain.widths[0] + 16).max(4 * plain.widths[0] + 64);
    let limits = Limits { binding_bytes: 60 * row as u64, grid: 2, ..Limits::NONE };
    let whole = Scene { name: "cramped", extents: [2, 2, 1, 130, 20], window: [9, 115], ..plain };
    let whole = Scene { lengths: true, log_sum_exp: true, epilogue: true, ..whole };
    let packed =
        Scene { packed_queries: true, extents: [2, 1, 1, 90, 10], window: [ALL, 80], ..whole };
    let scenes = if turn % 4 < 2 { [whole, packed] } else { [packed, whole] };
    Group { limits: Some(limits), ..group(scenes.into()) }
}

#[cfg(test)]
pub(super) fn random(device: &Device, random: &mut fastrand::Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let (family, ty) = (random.choice(device.families())?, random.choice([F16, BF16, F32])?);
    let width = random.choice(WIDTHS)?;
    let kernel = random.choice(shipped(family, ty, width, device.backend().caps()))?;
    let form = taken(random.choice(FORMS)?(Scene::new(kernel, ty, width)));
    Some(Form::new(Some(kernel), move |random| {
        let [queries, keys] = [0, 1].map(|axis| extent(random, kernel.block[axis].min(128)));
        // The reference is slow.
        let most = if queries * keys > 2000 { 1 } else { 3 };
        let [heads, group] = [(); 2].map(|()| random.usize(1..=most));
        let step = if form.aligned { 8 } else { 1 };
        let scene = Scene {
            extents: [random.usize(1..=3), heads, group, queries, keys - random.usize(..2)],
            widths: form.widths.map(|width| width - step * random.usize(..3)),
            window: [(); 2].map(|()| [ALL, ALL, 0, random.usize(..=keys)][random.usize(..4)]),
            top_left: random.u8(..4) == 0,
            twist: [Twist::None, Twist::UnboundedValues, Twist::NanQuery][random.usize(..3)],
            seed: random.u64(..),
            ..form
        };
        scene.operation()
    }))
}
