//! Products of the kinds that have broken other GEMM libraries.

use super::{
    case::{Addend, Case},
    data::Data,
    group::{Group, Topic},
};
use crate::{
    api::device::Device,
    base::{
        layout::Layout,
        numeric::ElementType::{F16, F32},
    },
    codegen::formula::Activation,
    ops::gemm::{Factors, Family},
};

/// Cases that leave the kernel to selection, which must find one for each.
pub(super) fn groups(device: &Device) -> Vec<Group> {
    let groups = [shapes(), views(), epilogues(), misalignments()].into_iter();
    groups
        .filter(|cases| takes(device, cases[0].factors))
        .map(|cases| Group::new(Topic::Regressions, None, cases))
        .collect()
}

/// Those that are too large for a software adapter, at the sizes that they were reported at.
pub(super) fn unshrunk(device: &Device) -> impl Iterator<Item = Case> {
    let case = |name, extents| Case::new(name, F32, extents);
    let odd_columns = Case::new("columns of 3276 bytes", F16, [1, 1638, 6144, 3584]);
    let cases = [
        case("thirteen tiles of K", [1, 4096, 208, 104]),
        case("fifty-five tiles of K", [1, 4096, 440, 440]),
        case("K = 0 over an old result", [10, 1, 43_200, 0]),
        Case::new("a batch of 65,536", F16, [65_536, 8, 8, 64]),
        case("a batch of 250,000", [250_000, 4, 6, 5]),
        case("a row that folds a grid", [1, 1, 2_703_360, 4]),
        case("a column that folds a grid", [1, 2_703_360, 1, 4]),
        case("a row longer than f32 can count", [1, 1, 16_777_217, 1]),
        case("a column longer than f32 can count", [1, 16_777_217, 1, 1]),
        Case { d: Layout::column_major([1638, 6144]), ..odd_columns },
        attention_heads(1250),
    ];
    cases.into_iter().filter(|case| takes(device, case.factors))
}

fn takes(device: &Device, factors: Factors) -> bool {
    Family::ALL.iter().any(|&family| device.runtime.candidates(family, factors).is_ok())
}

/// The batch's stride is less than a row's.
fn attention_heads(tokens: usize) -> Case {
    Case {
        a: Layout::strided([8, tokens, 52], [52, 416, 1]),
        b: Layout::strided([8, 52, tokens], [52, 1, 416]),
        ..Case::new("attention heads", F32, [8, tokens, tokens, 52])
    }
}

fn shapes() -> Vec<Case> {
    let case = |name, extents| Case::new(name, F32, extents);
    let padded = Layout::strided([128, 128], [129, 1]);
    vec![
        case("thirteen tiles of K", [1, 264, 208, 104]),
        case("several tiles of D", [1, 256, 256, 64]),
        case("a matrix by a column", [1, 4, 1, 3]),
        case("rows by matrices", [8, 1, 256, 64]),
        case("rows by matrices, then a ragged K", [8, 1, 256, 33]),
        case("an aligned K", [1, 128, 128, 128]),
        case("an aligned K, then a shorter one", [1, 128, 128, 126]),
        Case { a: padded, ..case("an aligned K, then an odd stride", [1, 128, 128, 128]) },
        case("K = 0 over an old result", [10, 1, 4320, 0]),
        case("an empty batch", [0, 4, 4, 4]),
        case("no columns", [1, 4, 0, 4]),
    ]
}

fn views() -> Vec<Case> {
    let case = |name, extents| Case::new(name, F32, extents);
    let offsets = case("small offsets", [1, 5, 7, 3]);
    let shifted = |[a, b, d]: [usize; 3]| Case {
        a: offsets.a.with_offset(a),
        b: offsets.b.with_offset(b),
        d: offsets.d.with_offset(d),
        ..offsets
    };
    vec![
        shifted([1, 3, 5]),
        shifted([65; 3]),
        Case {
            a: Layout::strided([1, 2048], [16384, 1]),
            b: Layout::column_major([2048, 32]),
            margin: false,
            ..case("an unused stride that leaves the buffer", [1, 1, 32, 2048])
        },
        attention_heads(125),
        Case { a: Layout::row_major([32, 32]), ..case("one A for a batch", [32; 4]) },
        Case { b: Layout::row_major([32, 32]), ..case("one B for a batch", [32; 4]) },
        Case { a: Layout::row_major([1, 32]), ..case("one row for a batch", [32, 1, 32, 32]) },
        Case { b: Layout::row_major([32, 32]), ..case("one B for rows", [32, 1, 32, 32]) },
        Case { a: Layout::column_major([3, 2]), ..case("a transposed A", [1, 3, 2, 2]) },
        Case { a: Layout::strided([9, 6], [0, 1]), ..case("a repeated row", [1, 9, 5, 6]) },
        Case { a: Layout::strided([9, 6], [1, 0]), ..case("a repeated column", [1, 9, 5, 6]) },
        Case { a: Layout::strided([9, 6], [1, 1]), ..case("a sliding window", [1, 9, 5, 6]) },
        Case {
            d: Layout::strided([3, 2], [2, 3]),
            ..case("a D whose axes interleave", [1, 3, 2, 6])
        },
    ]
}

fn epilogues() -> Vec<Case> {
    let case = |name, extents| Case { c: Some(Addend::InPlace), ..Case::new(name, F32, extents) };
    vec![
        Case { beta: 0.0, ..case("beta = 0 over NaN", [1, 17, 17, 17]) },
        Case { alpha: 0.0, beta: 2.0, ..case("alpha = 0 over NaN", [1, 5, 5, 5]) },
        Case { beta: 2.0, ..case("K = 0 in place", [1, 5, 5, 0]) },
        Case {
            alpha: 2.0,
            beta: 3.0,
            bias: Some((F32, Layout::row_major([64]))),
            activation: Some(Activation::Relu),
            runs: 2,
            ..case("a long K under a whole epilogue", [1, 64, 64, 4099])
        },
    ]
}

fn misalignments() -> Vec<Case> {
    let (matrix, vector) = (Layout::row_major([128, 128]), Layout::row_major([128]));
    let one_shifted = |shifted: usize| {
        let at = |layout: Layout, operand| layout.with_offset(usize::from(operand == shifted));
        Case {
            a: at(matrix, 0),
            b: at(matrix, 1),
            c: Some(Addend::Separate(F16, at(matrix, 2))),
            d: at(matrix, 3),
            bias: Some((F16, at(vector, 4))),
            ..Case::new("one operand off its alignment", F16, [1, 128, 128, 128])
        }
    };
    let short_k = Case::new("K shorter than a tile", F16, [1, 128, 128, 8]);
    let short_columns = Case::new("columns of 12 bytes", F16, [1, 6, 8, 8]);
    let others = [
        Case { b: Layout::column_major([8, 128]), ..short_k },
        Case { d: Layout::column_major([6, 8]), ..short_columns },
    ];
    (0..5).map(one_shifted).chain(others).collect()
}

/// Products that show a missing barrier, or two threads sharing a word, only now and then.
pub(super) fn races(device: &Device, family: Family, runs: usize) -> Vec<Group> {
    let fused = |name, [m, n, k]: [usize; 3]| Case {
        bias: Some((F16, Layout::row_major([n]))),
        activation: Some(Activation::Relu),
        runs,
        ..Case::new(name, F16, [1, m, n, k])
    };
    let cases = vec![
        fused("a ragged fused product", [257; 3]),
        Case { data: Data::Random, ..fused("a ragged fused product of random data", [257; 3]) },
        fused("16-bit rows of odd length", [64, 33, 17]),
    ];
    // The largest block has the most warps to fall out of step.
    let kernels = device.runtime.candidates(family, cases[0].factors).unwrap_or_default();
    let largest = kernels.into_iter().max_by_key(|kernel| kernel.block[0] * kernel.block[1]);
    largest.map(|kernel| Group::new(Topic::Repeats, Some(kernel), cases)).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;
    use crate::{
        Gemm, Tensor,
        backend::{Absent, BackendKind},
        base::{
            caps::Caps,
            error::{Result, ensure},
            numeric::ElementType::I8,
        },
        codegen::source::Source,
        ops::Spec,
        testing::need,
        tools::verify::run_groups,
    };

    /// Firefox allows 1024 threads along each axis, but 768 in all.
    #[test]
    fn every_kernel_on_offer_fits_a_device_with_lowered_limits() -> Result<()> {
        for (card, shared_bytes, threads) in [
            ("nvidia-vulkan", 32 << 10, 768),
            ("rdna3-vulkan", 16 << 10, 256),
            ("m2-metal", 16 << 10, 768),
            ("adreno740-vulkan", 32 << 10, 256),
        ] {
            let fits = move |_: &Spec, Source { name, needs, .. }: &Source| {
                let fits = needs.shared_bytes <= shared_bytes && needs.threads <= threads;
                ensure!(fits, Internal, "{name} does not fit");
                Ok(())
            };
            let caps = Caps { shared_bytes, threads, ..Caps::named(card)? };
            let backend = Absent::new(card.into(), "none".into(), caps, Box::new(fits));
            let device = Device::new(Box::new(backend), None);
            for ty in [F32, F16, I8] {
                let x = Tensor::zeros_of(&device, ty, [1024, 1024])?;
                let (gemm, d) = (Gemm::new(&x, &x), Tensor::<f32>::zeros(&device, [1024, 1024])?);
                gemm.plan(&d)?;
                for kernel in gemm.candidates()? {
                    gemm.clone().kernel(kernel).plan(&d)?;
                }
            }
        }
        Ok(())
    }

    /// Lavapipe has as many lanes as its vectors have floats: 8, unless a variable says otherwise.
    #[test]
    fn subgroups_of_four_lanes_give_right_answers() {
        const WIDTH: &str = "LP_NATIVE_VECTOR_WIDTH";
        let lavapipe = || {
            let listed = Device::list(BackendKind::Wgpu)?;
            let index = listed.iter().position(|x| x.software && x.driver.starts_with("vulkan"));
            // It lists its matrices at any width, but has them only at 8 lanes.
            let options = Device::options().backend(BackendKind::Wgpu).cooperative_matrices(false);
            options.index(index.unwrap_or(listed.len())).open()
        };
        let Some(device) = need("lavapipe", "subgroups of 4", lavapipe()) else { return };
        if env::var(WIDTH).is_ok_and(|bits| bits == "128") {
            assert_eq!(device.backend().caps().wgsl().unwrap().subgroup_sizes, Some([4; 2]));
            let cases = [F16, F32].map(|ty| Case::new("a small cube", ty, [1, 64, 64, 64]));
            let groups = [Group::new(Topic::Regressions, None, cases)];
            let report = run_groups(&device, &groups, 1, |_, _| ());
            return assert!(report.passed(), "{report}");
        }
        let mut again = Command::new(env::current_exe().unwrap());
        let output = again.arg("subgroups_of_four_lanes").env(WIDTH, "128").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
}
