//! Convolution on every tile, depthwise filters and pooling, among NaNs.

mod scene;
pub(super) mod vast;

use fastrand::Rng;

use self::scene::{Ending, Scene, Storage};
use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    variants::smallest,
};
use crate::{
    api::device::Device,
    base::numeric::ElementType::{self, BF16, F16, F32, I8, U8},
    ops::{
        gemm::{Family, Kernel, Precision, SplitK},
        pass::Pooling,
    },
    tools::reference::convolution::Side,
};

const CRAMPED: Limits = Limits { binding_bytes: 24 << 10, grid: 3, ..Limits::NONE };

fn group(kernel: Option<Kernel>, scenes: Vec<Scene>) -> Group {
    Group::new(Topic::Convolution, kernel, scenes.into_iter().map(Scene::deferred))
}

/// Each family's kernels that can take so many channels of `ty`.
fn kernels(
    device: &Device,
    family: Family,
    (ty, precision): (ElementType, Precision),
    channels: usize,
) -> Vec<Kernel> {
    let probe =
        Scene { precision, ..Scene::new("", ty, 1, &[Side::new(4, 3, 1, 1)], [channels, 16]) };
    probe.kernels(device).into_iter().flatten().filter(|kernel| kernel.family == family).collect()
}

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let (mut groups, mut turn, is_whole) = (vec![], family as usize, depth == Depth::Whole);
    let mut add = |kernel, scenes, limits| {
        groups.push(Group { limits, ..group(Some(kernel), scenes) });
    };
    let full = [F16, I8, BF16, F32].map(|ty| (ty, Precision::Full));
    let types = full.into_iter().chain(family.repacks().then_some((F32, Precision::Tf32)));
    for factors @ (ty, precision) in types.take(if is_whole { usize::MAX } else { 1 }) {
        // Whole tiles of channels, half tiles, which only Hopper has other kernels for, and no vectors.
        let (vector, mut seen) = (ty.per_vector() as usize, vec![]);
        for channels in [16 * vector, 4 * vector, 3] {
            let mut own = kernels(device, family, factors, channels);
            // Hopper pads three channels to kernels that it has anyway, and `selected` tries that.
            own.retain(|_| channels > 3 || family != Family::Sm90);
            own.retain(|kernel| channels == 3 || !seen.contains(kernel));
            seen.extend(&own);
            if own.len() > 1 && !(is_whole && ty == F16) {
                own = vec![if is_whole { own[turn % own.len()] } else { smallest(&own) }];
            }
            for kernel in own {
                turn += 1;
                let (dimensions, ending) = (
                    [2, 1, 2, 3, 2][turn % 5],
                    [Ending::Layer, Ending::Plain, Ending::Added][turn % 3],
                );
                let scenes = scenes(kernel, ty, dimensions, channels == 3).map(|x| Scene {
                    precision,
                    ending,
                    ..x
                });
                let rounds = |(index, scene)| Scene {
                    rounds: index == 1 && precision == Precision::Full,
                    ..scene
                };
                add(kernel, scenes.into_iter().enumerate().map(rounds).collect(), None);
            }
        }
    }
    for channels in [64, 3].into_iter().filter(|_| is_whole) {
        let own = kernels(device, family, full[0], channels);
        let Some(kernel) = (!own.is_empty()).then(|| smallest(&own)) else { continue };
        let deep = Scene::new(
            "split",
            F16,
            2,
            &[Side::new(9, if channels == 3 { 9 } else { 3 }, 1, 4); 2],
            [channels, 24],
        );
        add(
            kernel,
            [SplitK::Parallel(3), SplitK::Serial(2)]
                .map(|split| Scene { split: Some(split), ..deep.clone() })
                .into(),
            None,
        );
        let cut = Scene::new("cramped", F16, 2, &[Side::new(23, 3, 1, 1); 2], [channels, 40]);
        add(
            kernel,
            vec![cut.clone(), Scene { storage: [Storage::ChannelsFirst; 3], ..cut }],
            Some(CRAMPED),
        );
    }
    groups
}

/// Cases that share one compiled product: over a tile's edges, with windows that lie wholly in the
/// padding, in groups, transposed, and of one pixel.
fn scenes(kernel: Kernel, ty: ElementType, dimensions: usize, is_ragged: bool) -> [Scene; 5] {
    let [m, n, k] = kernel.block.map(|extent| extent as usize);
    let ([rows, columns], vector) = (kernel.cluster.map(|x| x as usize), ty.per_vector() as usize);
    let channels = match kernel.family {
        _ if is_ragged => [3, 5, 1],
        Family::Sm90 => [k, 2 * k, k],
        _ => [3 * vector, k.min(64) + vector, vector].map(|x| x.next_multiple_of(vector)),
    };
    let scene = |name, images, sides: [Side; 3], channels| {
        Scene::new(name, ty, images, &sides[3 - dimensions..], channels)
    };
    let padded = [
        Side::new(2, 1, 1, 0),
        Side::new(3, 2, 1, 1),
        Side { padding: [1, 2], ..Side::new(6, 3, 1, 0) },
    ];
    let sparse = [
        Side::new(3, 2, 2, 1),
        Side { dilation: 2, ..Side::new(5, 2, 2, 3) },
        Side::new(11, 2, 3, 2),
    ];
    let spread =
        [Side::new(2, 2, 1, 0), Side::new(2, 4, 2, 1), Side { extra: 1, ..Side::new(5, 4, 2, 1) }];
    let images = (m * rows).div_ceil([7, 28, 56][dimensions - 1]) + 1;
    [
        scene("padded", images, padded, [channels[0], n * columns + 16]),
        scene("strided and dilated", 3, sparse, [channels[1], 16]),
        scene("grouped", 2, padded, [channels[0], 16]).in_groups(2),
        scene("transposed", 2, spread, [channels[2], 16]).transposed(),
        scene("one pixel", 1, [Side::new(1, 3, 1, 1); 3], [channels[2], 16]),
    ]
}

/// What has no product, and what selection makes of any convolution.
pub(super) fn selected(_: &Device, depth: Depth) -> Vec<Group> {
    let group = |scenes| group(None, scenes);
    let square =
        |ty, side, channels| Scene::new("depthwise", ty, 2, &[side; 2], [1, 1]).in_groups(channels);
    let mean = |counts_padding| Pooling::Mean { counts_padding };
    let mut scenes = vec![
        Scene { ending: Ending::Layer, ..square(F16, Side::new(10, 3, 1, 1), 24) },
        Scene { name: "pooling", ..square(F16, Side::new(9, 3, 2, 1), 16).pooled(Pooling::Max) },
        Scene {
            name: "pooling",
            rounds: true,
            ..square(F32, Side::new(5, 2, 3, 1), 5).pooled(mean(false))
        },
        Scene {
            storage: [Storage::ChannelsFirst; 3],
            ..Scene::new("channels first", F16, 2, &[Side::new(7, 3, 1, 1); 2], [19, 24])
        },
        Scene { name: "pooling", ..square(U8, Side::new(7, 7, 7, 0), 20).pooled(mean(true)) },
        Scene::new("first layer", F16, 2, &[Side::new(13, 7, 2, 3); 2], [3, 24]),
    ];
    if depth == Depth::Whole {
        let patches = Scene::new("patches", F16, 2, &[Side::new(24, 8, 8, 0); 2], [3, 24]);
        scenes.extend([
            Scene { storage: [Storage::Packed; 3], ..patches },
            Scene::new(
                "more filters than a grid has blocks",
                F32,
                1,
                &[Side::new(1, 1, 1, 0); 2],
                [1, 65_537],
            ),
            Scene::new("ragged channels", BF16, 2, &[Side::new(4, 3, 1, 1); 3], [44, 16]),
            Scene::new("no channels", F16, 2, &[Side::new(4, 3, 1, 1)], [0, 8]),
            Scene::new("no pixels", F16, 2, &[Side::new(0, 3, 1, 2)], [8, 8]),
            Scene::new(
                "too dilated for TMA",
                F16,
                1,
                &[Side { dilation: 150, ..Side::new(9, 3, 1, 150) }; 2],
                [64, 16],
            ),
            Scene { rounds: true, ..square(BF16, Side::new(9, 7, 1, 3), 8) },
            Scene { types: [U8, I8], ..square(U8, Side::new(11, 5, 2, 2), 16) },
            square(F32, Side { dilation: 2, ..Side::new(9, 3, 1, 2) }, 6),
            square(F16, Side::new(4, 4, 2, 1), 8).transposed(),
            Scene { name: "pooling", ..square(I8, Side::new(9, 2, 2, 2), 16).pooled(Pooling::Max) },
        ]);
    }
    let mut groups: Vec<_> = scenes.into_iter().map(|scene| group(vec![scene])).collect();
    // The first leaves pixels in the workspace, where the second has its padding.
    let signals = [(64, 0), (40, 12)].map(|(pixels, padding)| Side::new(pixels, 10, 5, padding));
    groups
        .push(group(signals.map(|side| Scene::new("one channel", I8, 3, &[side], [1, 16])).into()));
    groups.extend(random(0, if depth == Depth::Whole { 48 } else { 0 }));
    groups
}

/// Every third is on a device with little room.
pub(super) fn random(seed: u64, count: usize) -> impl Iterator<Item = Group> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(move |turn| Group {
        limits: (turn % 3 == 2).then_some(Limits { binding_bytes: 48 << 10, ..CRAMPED }),
        ..group(None, vec![Scene::random(&mut random)])
    })
}

/// A random scene, with other images and padding each time.
#[cfg(test)]
pub(super) fn resized(device: &Device, random: &mut Rng) -> Option<super::stress::Form> {
    let form = Scene::random(random);
    let kernels = if form.pooling.is_none() { form.kernels(device).ok()? } else { vec![] };
    let (device, kernel) = (device.clone(), random.choice(kernels));
    Some(super::stress::Form::new(kernel, move |random| {
        let mut scene = form.clone();
        scene.of.images = random.usize(1..=3);
        for (axis, before) in form.of.sides.iter().enumerate() {
            let padding = [(); 2].map(|()| random.usize(..8).saturating_sub(4));
            let side = Side { pixels: random.usize(1..=before.pixels + 2), padding, ..*before };
            scene.of.sides[axis] = form.of.outputs(&side).map_or(*before, |_| side);
        }
        // Padding can turn a plain product into one that needs another kernel.
        let suits = |kernel| scene.kernels(&device).is_ok_and(|all| all.contains(&kernel));
        if kernel.is_none_or(suits) { &scene } else { &form }.operation()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BackendKind, testing, tools::verify::run_groups};

    #[test]
    fn random_convolutions_are_right_on_the_cpu() {
        let device = Device::options().backend(BackendKind::Cpu).open().unwrap();
        let groups: Vec<_> = random(1 + testing::seed() as u64, 900).collect();
        let report = run_groups(&device, &groups, 2, |_, _| ());
        assert!(report.passed(), "{report}");
    }
}
