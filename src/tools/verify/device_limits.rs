//! Products that outgrow one grid, one binding or 32-bit offsets.

use super::{
    altered::Limits,
    case::Case,
    convolution::vast::VastImages,
    group::{Group, Topic},
    regressions,
    wide_offsets::Vast,
};
use crate::{
    api::device::Device,
    backend::BackendKind,
    base::{
        layout::Layout,
        numeric::ElementType::{BF16, F16, F32, I8},
    },
    ops::gemm::{Factors, Family, Precision},
};

/// The limits to outgrow. Every size follows from them, so a test can shrink the whole tier.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub grid: u32,
    /// The side of a square `f32` matrix that fills two bindings.
    pub side: usize,
}

/// WebGPU's minimum limits: 65,535 blocks an axis, and 128 MiB a binding.
const WHOLE: Scale = Scale { grid: 65_535, side: 8192 };

pub(super) fn all(device: &Device) -> Vec<Group> {
    let families = device.families();
    let mut all: Vec<_> = families.iter().flat_map(|&x| groups(device, x, WHOLE)).collect();
    all.extend(regressions::unshrunk(device).map(|case| Group::new(Topic::Large, None, [case])));
    all.extend(vast(device, &families));
    all
}

/// The CPU counts in `usize` throughout, and would take many minutes over each.
fn vast(device: &Device, families: &[Family]) -> Vec<Group> {
    let signed = |ty| Group::new(Topic::Large, None, [Vast::batch(1 << 31, ty, 512)]);
    match device.info().backend {
        BackendKind::Cpu => vec![],
        // No wider type would fit in a buffer.
        BackendKind::Wgpu => vec![signed(I8)],
        BackendKind::Cuda => {
            let factors = Factors::of(F16, Precision::Full);
            let largest = families.iter().filter_map(|&family| {
                let kernels = device.runtime.candidates(family, factors).ok()?.into_iter();
                kernels.max_by_key(|kernel| kernel.block[0] * kernel.block[1])
            });
            let cases = Vast::matrices(1 << 32, F16, 1024).into_iter();
            let cases = cases.chain([Vast::batch(1 << 32, F16, 512)]);
            let group = |kernel| Group::new(Topic::Large, Some(kernel), cases.clone());
            let images = Group::new(Topic::Large, None, [VastImages]);
            largest.map(group).chain([signed(BF16), images]).collect()
        }
    }
}

pub(super) fn groups(device: &Device, family: Family, Scale { grid, side }: Scale) -> Vec<Group> {
    // The smallest block makes the largest grid.
    let smallest = |ty| {
        let kernels = device.runtime.candidates(family, Factors::of(ty, Precision::Full));
        Some((
            ty,
            kernels.ok()?.into_iter().min_by_key(|kernel| kernel.block[0] * kernel.block[1])?,
        ))
    };
    let types = if family == Family::WgslCoop { [F16, F32] } else { [F32, F16] };
    let Some((ty, kernel)) = types.into_iter().find_map(smallest) else { return vec![] };
    let case = |name, extents| Case::new(name, ty, extents);

    let (blocks, binding_bytes) = (grid as usize + 1, side * side * 2);
    // Rows of this many elements take as many bytes as `side` values of f32.
    let depth = side * 4 / ty.bytes(1);
    let mut cases = vec![
        case("a batch just over a grid", [blocks, 8, 8, 64]),
        case("a batch of several grids", [(blocks * 4).min(250_000), 4, 6, 5]),
        case("more rows than a grid has", [1, blocks * 256 + 1, 1, 1]),
        case("more columns than a grid has", [1, 1, blocks * 256 + 1, 1]),
        case("an A just over a binding", [1, side + 1, 4, depth / 2]),
        case("a D just over a binding", [1, side + 1, depth / 2, 8]),
    ];
    let wgpu = family.backend() == BackendKind::Wgpu;
    if wgpu {
        let tall = case("an A of eight bindings", [1, 2 * side, 8, 2 * depth]);
        let wide = case("a B of eight bindings", [1, 8, 2 * side, 2 * depth]);
        let turned = |layout: Layout| Layout::column_major(layout.extents);
        let turned = [Case { a: turned(tall.a), ..tall }, Case { b: turned(wide.b), ..wide }];
        cases.extend(
            [tall, wide].into_iter().chain(turned).map(|case| Case { margin: false, ..case }),
        );
    }
    let limits = Limits { binding_bytes: binding_bytes as u64, grid, ..Limits::NONE };
    let limits = wgpu.then_some(limits);
    cases
        .into_iter()
        .map(|case| Group { limits, ..Group::new(Topic::Large, Some(kernel), [case]) })
        .collect()
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn cuda_s_families_each_plan_tensors_of_more_than_2_to_the_32_elements() {
        let device = Device::options().stand_in("h100").open().unwrap();
        let groups = vast(&device, &device.families());
        for family in [Family::CudaSimt, Family::CudaSkinny, Family::Sm80, Family::Sm90] {
            let group = groups.iter().find(|group| group.family() == Some(family)).unwrap();
            assert!(group.cases.iter().all(|case| case.largest_buffer() > F16.bytes(1 << 32)));
        }
        groups.iter().for_each(|group| group.compile(&device).unwrap());
    }
}
