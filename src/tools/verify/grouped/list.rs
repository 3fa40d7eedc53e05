//! A list of products of different sizes, in one launch.

use crate::{
    api::{gemm::Gemm, view::ViewMut},
    base::numeric::ElementType::{F16, F32},
    tools::{
        reference::Range,
        verify::{
            group::{Group, Topic},
            operation::{Given, Operation, spaced, whole},
        },
    },
};

/// Each one's `[batch, m, n, k]`, and whether it is aligned.
const PRODUCTS: [([usize; 4], bool); 6] = [
    ([1, 150, 72, 40], true),
    ([2, 3, 136, 200], true),
    ([1, 0, 8, 8], true),
    ([1, 17, 19, 23], false),
    ([1, 64, 8, 0], true),
    ([3, 70, 5, 9], false),
];

pub(super) fn group() -> Group {
    let count = PRODUCTS.len();
    let of =
        |tensor: fn([usize; 4], bool) -> Given| PRODUCTS.map(|(x, aligned)| tensor(x, aligned));
    let tensors = [
        of(|[batch, m, n, _], aligned| Given::output(F32, spaced([batch, m, n], aligned))),
        of(|[batch, m, _, k], aligned| Given::input(F16, spaced([batch, m, k], aligned), whole)),
        of(|[_, _, n, k], aligned| Given::input(F16, spaced([n, k], aligned), whole)),
    ];
    let operation = Operation {
        name: "a list",
        tensors: tensors.concat(),
        bind: Box::new(move |views, _| {
            let product = |i: usize| {
                let gemm = Gemm::new(views[count + i], views[2 * count + i].t());
                (gemm.alpha(i as f64 + 1.0), ViewMut(views[i]))
            };
            Gemm::bind_list(&views[0].storage.device, (0..count).map(product))
        }),
        expect: Box::new(move |inputs| {
            let product = |(i, ([batch, m, n, k], _)): (usize, ([usize; 4], bool))| {
                let [a, b] = [count + i, 2 * count + i].map(|tensor| inputs.get(tensor));
                let sum =
                    |at: usize| (0..k).map(|j| a[at / n * k + j] * b[at % n * k + j]).sum::<f64>();
                (0..batch * m * n).map(|at| Range::exactly((i as f64 + 1.0) * sum(at))).collect()
            };
            PRODUCTS.into_iter().enumerate().map(product).collect()
        }),
    };
    Group::new(Topic::Grouped, None, [operation])
}
