//! Products of a float and a narrower type. The factors are small whole numbers, so results are exact.

use super::{
    Depth,
    group::{Group, Topic},
    operation::{Given, Operation, spaced, whole},
    variants::smallest,
};
use crate::{
    api::{device::Device, gemm::Gemm, view::ViewMut},
    base::{
        numeric::ElementType::{self, *},
        quantized::Encoding,
    },
    ops::gemm::{Factors, Family, Precision},
    tools::reference::Range,
};

const PAIRS: [[ElementType; 2]; 9] = [
    [F16, I8],
    [F32, BF16],
    [BF16, E4M3],
    [I8, F16],
    [F16, E5M2],
    [F32, I8],
    [F16, I4],
    [F16, F32],
    [F64, F32],
];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut groups = vec![];
    for types @ [a, b] in PAIRS {
        let dense = Factors { b, ..Factors::of(a, Precision::Full) };
        // Bytes that lie in whole chunks along K are taken as quantised weights.
        let as_weights = Encoding::of_plain(b).map(|x| Factors { b: a, weights: Some(x), ..dense });
        for factors in as_weights.into_iter().chain([dense]) {
            let Ok(kernels) = device.runtime.candidates(family, factors) else { continue };
            let (kernel, along_k) = (smallest(&kernels), factors.weights.is_some());
            let [m, n, k] = kernel.block.map(|extent| extent as usize);
            let k = (2 * k.min(128)).next_multiple_of(32) + 32;
            let case = product(types, [m + 3, n.max(16) + 8, k], along_k);
            groups.push(Group::new(Topic::Quantized, Some(kernel), [case]));
        }
    }
    depth.of(family, groups)
}

fn product([a, b]: [ElementType; 2], [m, n, k]: [usize; 3], along_k: bool) -> Operation {
    let layout = if along_k { spaced([2, n, k], true).t() } else { spaced([2, k, n], true) };
    Operation {
        name: "a float by a narrower type",
        tensors: vec![
            Given::output(F32, spaced([2, m, n], true)),
            Given::input(a, spaced([2, m, k], true), whole),
            Given::input(b, layout, whole),
        ],
        bind: Box::new(|views, kernel| {
            let gemm = kernel.into_iter().fold(Gemm::new(views[1], views[2]), Gemm::kernel);
            gemm.bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let (a, b) = (inputs.get(1), inputs.get(2));
            let sum = |i: usize| {
                (0..k).map(|x| a[i / n * k + x] * b[(i / (m * n) * k + x) * n + i % n]).sum()
            };
            vec![(0..2 * m * n).map(sum).map(Range::exactly).collect()]
        }),
    }
}
