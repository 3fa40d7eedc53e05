//! Products of groups of rows, of gathered and scattered rows, and of a triangle, and lists of products.

mod list;
pub(super) mod routing;
mod scene;

use fastrand::Rng;

use self::scene::{Ending, Scene};
use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    quantized,
    variants::{smallest, types},
};
use crate::{
    api::device::Device,
    base::{
        numeric::ElementType::{self, E4M3, F16, F32, F64, I8},
        quantized::GgufType,
    },
    ops::gemm::{Family, Kernel, Precision, SplitK, Triangle},
    tools::reference::weights::{Grouped, WeightFormat},
};

const CRAMPED: Limits = Limits { binding_bytes: 12 << 10, grid: 5, ..Limits::NONE };
const Q4_K: WeightFormat = WeightFormat::Gguf(GgufType::Q4K);

/// Makes a plain scene irregular in some way.
type Form = fn(Scene) -> Scene;

const EXPERTS: Form = |x| Scene { grouped: true, ending: Ending::Biased, ..x };
const ROUTED: Form = |x| Scene { gathers: true, scatters: true, ..EXPERTS(x) };
const LOWER: Form = |x| Scene { triangle: Some(Triangle::Lower), ..x };
const UPPER: Form = |x| Scene { triangle: Some(Triangle::Upper), ending: Ending::Added, ..x };
const OTHERS: [Form; 9] = [
    |x| Scene { gathers: true, batch: 2, ..x },
    |x| Scene { scatters: true, batch: 2, ending: Ending::Added, ..x },
    |x| Scene { ending: Ending::Gated, scatters: false, zeroes_rest: true, ..ROUTED(x) },
    |x| Scene { ending: Ending::Saved, ..ROUTED(x) },
    |x| Scene { ending: Ending::Added, aligned: false, ..ROUTED(x) },
    |x| Scene { turned: true, zeroes_rest: true, ..EXPERTS(x) },
    |x| Scene { ending: Ending::Summed, gathers: true, ..EXPERTS(x) },
    |x| Scene { mirrored: true, batch: 2, ..UPPER(x) },
    |x| Scene { turned: true, aligned: false, ..LOWER(x) },
];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let group = |kernel, scenes: &[Scene]| {
        Group::new(Topic::Grouped, Some(kernel), scenes.iter().map(|scene| scene.operation()))
    };
    let (mut groups, is_whole) = (vec![], depth == Depth::Whole);
    if !family.takes_irregular() {
        return groups;
    }
    let sized = |kernel, ty, form: Form| sizes(kernel, ty).map(form);
    for (factors, kernels) in types(device, family) {
        let (ty, small) = (factors.a, smallest(&kernels));
        let is_wanted = ty == F16 || (is_whole && matches!(ty, F32 | I8 | F64));
        if factors.precision != Precision::Full || factors.b != ty || !is_wanted {
            continue;
        }
        let half = [LOWER, UPPER][family as usize % 2];
        groups.extend([ROUTED, half].map(|form| group(small, &sized(small, ty, form))));
        if !is_whole || ty != F16 {
            continue;
        }
        // Each tile has its own ways in and out, and with its cluster its own order.
        for (turn, kernel) in kernels.iter().flat_map(|&x| family.for_groups(x)).enumerate() {
            let forms = [EXPERTS, ROUTED, [LOWER, UPPER][turn % 2]];
            groups.extend(forms.map(|form| group(kernel, &sized(kernel, ty, form))));
        }
        groups.extend(OTHERS.map(|form| group(small, &sized(small, ty, form))));
        for form in [ROUTED, UPPER, OTHERS[0], OTHERS[1], OTHERS[2]] {
            let [usual, ..] = sized(small, ty, form);
            let deep = Scene { k: 2 * small.block[2] as usize + 8, ..usual };
            let splits = [SplitK::Parallel(3), SplitK::Serial(2)];
            groups.push(group(small, &splits.map(|split| Scene { split, ..deep })));
            let cut = Scene { m: 150, n: 72, k: 24, ..usual };
            groups.push(Group { limits: Some(CRAMPED), ..group(small, &[cut]) });
        }
        let mut random = Rng::with_seed(family as u64);
        groups.push(group(small, &[(); 24].map(|()| ROUTED(Scene::random(ty, &mut random)))));
    }
    groups.extend(by_weights(device, family, depth).iter().map(|(x, scenes)| group(*x, scenes)));
    // The choice of kernel is the device's, so once is enough.
    if device.families().into_iter().find(|x| !x.streams()) == Some(family) {
        groups.push(list::group());
    }
    groups
}

/// Over the edges of several tiles, exactly on them, and within one.
fn sizes(kernel: Kernel, ty: ElementType) -> [Scene; 3] {
    let [m, n, k] = kernel.block.map(|extent| extent as usize);
    let [m, n] = [m * kernel.cluster[0] as usize, n.max(16) * kernel.cluster[1] as usize];
    [[2 * m + 43, 2 * n + 16, k.min(512) + 16], [m, n, 32], [1, 16, 16]].map(|x| Scene::new(ty, x))
}

fn by_weights(device: &Device, family: Family, depth: Depth) -> Vec<(Kernel, [Scene; 3])> {
    let act_order = WeightFormat::Grouped(Grouped::ActOrder, 4, 32, F16);
    let all = [(F16, Q4_K), (E4M3, WeightFormat::BlockFp8), (F16, act_order)];
    let count = if depth == Depth::Whole { all.len() } else { usize::from(family.streams()) };
    let mut picks = vec![];
    for (ty, format) in all.into_iter().take(count) {
        let mut kernels = quantized::kernels(device, family, ty, format);
        if kernels.len() > 1
            && (depth == Depth::Sample || family != Family::Sm90 || format == act_order)
        {
            kernels = vec![smallest(&kernels)];
        }
        for kernel in kernels {
            let scenes = sizes(kernel, ty).map(|x| ROUTED(x).by(format));
            picks.push((kernel, scenes));
            if depth == Depth::Whole {
                let gated =
                    |x| Scene { gathers: false, scatters: false, ending: Ending::Gated, ..x };
                picks.push((kernel, scenes.map(gated)));
            }
        }
    }
    picks
}

#[cfg(test)]
pub(super) fn random(device: &Device, random: &mut Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let family = random.choice(device.families()).filter(|family| family.takes_irregular())?;
    let (ty, format) = match random.u8(..4) {
        0 => random.choice([(F16, Some(Q4_K)), (E4M3, Some(WeightFormat::BlockFp8))])?,
        _ => (random.choice([F16, F16, F32, I8])?, None),
    };
    let (form, kernels) = match format {
        Some(format) => (ROUTED, quantized::kernels(device, family, ty, format)),
        None => {
            let forms = [EXPERTS, ROUTED, LOWER, UPPER].into_iter().chain(OTHERS);
            let forms: Vec<_> = forms.take(if ty == F16 { usize::MAX } else { 4 }).collect();
            let factors = crate::ops::gemm::Factors::of(ty, Precision::Full);
            let kernels = device.runtime.candidates(family, factors).ok()?.into_iter();
            (random.choice(forms)?, kernels.flat_map(|x| family.for_groups(x)).collect())
        }
    };
    let kernel = random.choice(kernels)?;
    Some(Form::new(Some(kernel), move |random| {
        let scene = form(Scene { m: extent(random, kernel.block[0]), ..Scene::random(ty, random) });
        // Weights for no group would have no N, and those for hundreds are slow to draw.
        let few = |format| Scene { seed: 0, k: scene.k + 16, ..scene }.by(format);
        format.map_or(scene, few).operation()
    }))
}
