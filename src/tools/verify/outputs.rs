//! Products that are gated, save a second output or reduce D, and those whose batch has several axes.
//! Their factors are small whole numbers, so every result is exact.

use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    operation::{Given, Inputs, Operation, spaced, whole},
    variants::{smallest, types},
};
use crate::{
    api::{
        device::Device,
        expr::{acc, column, load, row},
        gemm::Gemm,
        rows::reduce::Reduction,
        storage::Dynamic,
        view::{View, ViewMut},
    },
    base::{
        layout::{Layout, Shape},
        numeric::ElementType::{self, F16, F32, F64, I8, I32},
    },
    codegen::formula::Activation,
    ops::gemm::{Family, Kernel, Precision, SplitK},
    tools::reference::{Range, rows::ranking},
};

const CRAMPED: Limits = Limits { binding_bytes: 6 << 10, grid: 2, ..Limits::NONE };

/// A product of `ty` factors, whose whole result has `shape`. They are its last two tensors.
#[derive(Clone, Copy)]
struct Product {
    ty: ElementType,
    shape: Shape,
    k: usize,
    split: SplitK,
}

const MAKERS: [fn(Product) -> Operation; 4] = [nearest, saving, gated, column_sums];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut groups = vec![];
    for (factors, kernels) in types(device, family) {
        let (ty, is_whole) = (factors.a, depth == Depth::Whole);
        if factors.precision != Precision::Full
            || !(ty == F16 || is_whole && matches!(ty, I8 | F64))
        {
            continue;
        }
        // Each tile has its own way through a reduction.
        let small = smallest(&kernels);
        let picks = (0..4)
            .map(|index| (index, small))
            .filter(|&(index, _)| is_whole || index == 0 || index == 1 + family as usize % 3);
        let others = kernels.iter().filter(|&&kernel| is_whole && ty == F16 && kernel != small);
        for (index, kernel) in
            picks.chain(others.map(|&kernel| (0, kernel))).filter(|pick| ty != I8 || pick.0 != 2)
        {
            let [m, n, k] = kernel.block.map(|extent| extent as usize);
            let product = |shape: Shape, k, split| MAKERS[index](Product { ty, shape, k, split });
            let cases = [
                product([2, m + 3, 2 * n + 10].into(), k + 8, SplitK::NONE),
                product([1, 2 * m, 2 * n].into(), 16, SplitK::NONE),
                product([1, 3, 6].into(), 8, SplitK::NONE),
            ];
            // Hopper's warpgroups take turns at a reduction until K outgrows the stages.
            let ring = kernel.stages as usize * k;
            let deep =
                [ring, ring + 8].into_iter().filter(|_| family == Family::Sm90 && index == 0);
            let deep = deep.map(|k| product([1, m, 5 * n].into(), k, SplitK::NONE));
            groups.push(Group::new(Topic::Outputs, Some(kernel), cases.into_iter().chain(deep)));
            if is_whole && kernel == small {
                let splits = [SplitK::Parallel(2), SplitK::Serial(2)];
                let cases =
                    splits.map(|split| product([2, m + 3, n + 10].into(), 2 * k + 8, split));
                groups.push(Group::new(Topic::Outputs, Some(kernel), cases));
                let cut = [product([2, 2, 70, 150].into(), 40, SplitK::NONE)];
                groups.push(Group {
                    limits: Some(CRAMPED),
                    ..Group::new(Topic::Outputs, Some(kernel), cut)
                });
            }
        }
        if ty == F16 || is_whole {
            let shapes = [[2, 3, 2, 9, 24], [1, 3, 5, 33, 40]].map(Shape::from);
            let cases = |split| shapes.map(|shape| batched(Product { ty, shape, k: 80, split }));
            groups.push(Group::new(Topic::Outputs, Some(small), cases(SplitK::NONE)));
            if is_whole {
                let limits = Some(Limits { grid: 4, ..Limits::NONE });
                groups.push(Group {
                    limits,
                    ..Group::new(Topic::Outputs, Some(small), cases(SplitK::Parallel(2)))
                });
            }
        }
    }
    groups
}

impl Product {
    /// A is shared along the last axis of the batch, and B along the one before it.
    fn factors(self) -> [Given; 2] {
        let [.., m, n] = self.shape.extents;
        let (mut a, mut b) =
            (self.shape.with_matrix([m, self.k]), self.shape.with_matrix([n, self.k]));
        if self.shape.len() > 3 {
            (a.extents[2], b.extents[1]) = (1, 1);
        }
        [spaced(a, true), spaced(b, true).t()].map(|layout| Given::input(self.ty, layout, whole))
    }

    /// What holds its sums exactly.
    fn wide(self) -> ElementType {
        self.ty.widened()
    }

    fn gemm<'a>(self, views: &[View<'a, Dynamic>], kernel: Option<Kernel>) -> Gemm<'a> {
        let gemm = Gemm::new(views[views.len() - 2], views[views.len() - 1]).split_k(self.split);
        kernel.into_iter().fold(gemm, Gemm::kernel)
    }

    /// In row-major order. Its factors follow so many `others`.
    fn sums(self, inputs: &Inputs, others: usize) -> Vec<f64> {
        let ([.., m, n], k) = (self.shape.extents, self.k);
        let a = inputs.broadcast(others, self.shape.with_matrix([m, k]));
        let b = inputs.broadcast(others + 1, self.shape.with_matrix([k, n]));
        let sum = |i: usize| {
            (0..k).map(|x| a[i / n * k + x] * b[(i / (m * n) * k + x) * n + i % n]).sum()
        };
        (0..self.shape.count()).map(sum).collect()
    }

    fn vector(self) -> Given {
        Given::input(self.wide(), Layout::row_major([self.shape.extents[4]]), whole)
    }

    fn with(self, others: &[Given]) -> Vec<Given> {
        [others, &self.factors()].concat()
    }
}

fn exactly(values: impl IntoIterator<Item = f64>) -> Vec<Range> {
    values.into_iter().map(Range::exactly).collect()
}

fn batched(product: Product) -> Operation {
    let Product { shape, .. } = product;
    let d = Given::output(product.wide(), spaced(shape, true));
    let mut per_head = shape;
    per_head.extents[1] = 1;
    Operation {
        name: "a batch of several axes",
        tensors: product.with(&[d, Given::input(F16, spaced(per_head, true), whole)]),
        bind: Box::new(move |views, kernel| {
            product.gemm(views, kernel).c(views[1]).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums = product.sums(inputs, 2).into_iter().zip(inputs.broadcast(1, shape));
            vec![exactly(sums.map(|(sum, c)| sum + c))]
        }),
    }
}

fn saving(product: Product) -> Operation {
    let Shape { extents: [.., m, n], .. } = product.shape;
    let outputs = [(F32, true), (F16, false)]
        .map(|(ty, aligned)| Given::output(ty, spaced(product.shape, aligned)));
    Operation {
        name: "a second output, and rows and columns",
        tensors: product.with(&outputs),
        bind: Box::new(move |views, kernel| {
            let result = acc().save(ViewMut(views[1])) + 4096 * row() - 8 * column();
            product.gemm(views, kernel).epilogue(result).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums = product.sums(inputs, 2);
            let place = |i: usize| (4096 * (i / n % m)) as f64 - (8 * (i % n)) as f64;
            vec![exactly(sums.iter().enumerate().map(|(i, sum)| sum + place(i))), exactly(sums)]
        }),
    }
}

fn gated(product: Product) -> Operation {
    let shape @ Shape { extents: [.., n], .. } = product.shape;
    Operation {
        name: "a gated pair",
        tensors: product.with(&[
            Given::output(product.wide(), spaced(shape.with_columns(n / 2), true)),
            product.vector(),
        ]),
        bind: Box::new(move |views, kernel| {
            let gemm = product.gemm(views, kernel).alpha(2).bias(views[1]).gated(Activation::Relu);
            gemm.epilogue(acc() + column()).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums = product.sums(inputs, 2).into_iter().zip(inputs.broadcast(1, shape));
            let halves: Vec<_> = sums.map(|(sum, bias)| 2.0 * sum + bias).collect();
            let pairs = halves.chunks(2).enumerate();
            vec![exactly(pairs.map(|(i, pair)| pair[0].max(0.0) * pair[1] + (i % (n / 2)) as f64))]
        }),
    }
}

/// The least of each row, among many ties.
fn nearest(product: Product) -> Operation {
    let shape @ Shape { extents: [.., n], .. } = product.shape;
    let [values, indices] =
        [product.wide(), I32].map(|ty| Given::output(ty, spaced(shape.with_columns(1), false)));
    Operation {
        name: "the least of each row",
        tensors: product.with(&[values, indices, product.vector()]),
        bind: Box::new(move |views, kernel| {
            let gemm = product.gemm(views, kernel).epilogue((load(views[2]) - 2 * acc()).max(-40));
            gemm.reduce_rows(Reduction::Min).indices(ViewMut(views[1])).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums = product.sums(inputs, 3).into_iter().zip(inputs.broadcast(2, shape));
            let distances: Vec<_> = sums.map(|(sum, norm)| (norm - 2.0 * sum).max(-40.0)).collect();
            let best = distances.chunks(n).map(|row| (row, ranking(row, false, true)[0]));
            vec![exactly(best.clone().map(|(row, j)| row[j])), exactly(best.map(|(_, j)| j as f64))]
        }),
    }
}

/// With D kept too.
fn column_sums(product: Product) -> Operation {
    let shape @ Shape { extents: [.., m, n], .. } = product.shape;
    let outputs = [shape.with_matrix([n, 1]), shape]
        .map(|shape| Given::output(product.wide(), spaced(shape, true)));
    Operation {
        name: "the sum of each column",
        tensors: product.with(&outputs),
        bind: Box::new(move |views, kernel| {
            let gemm = product.gemm(views, kernel).epilogue(acc().save(ViewMut(views[1])) + row());
            gemm.reduce_columns(Reduction::Sum).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums = product.sums(inputs, 2);
            let total =
                |j: usize| (0..m).map(|i| sums[(j / n * m + i) * n + j % n] + i as f64).sum();
            vec![exactly((0..sums.len() / m).map(total)), exactly(sums)]
        }),
    }
}

#[cfg(test)]
pub(super) fn random(device: &Device, random: &mut fastrand::Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let factors = crate::ops::gemm::Factors::of(F16, Precision::Full);
    let kernels = device.runtime.candidates(random.choice(device.families())?, factors).ok()?;
    let (kernel, maker) = (random.choice(kernels)?, random.choice(MAKERS)?);
    let split = random.choice([1, 1, 2, 3]).map(SplitK::Parallel)?;
    Some(Form::new(Some(kernel), move |random| {
        let [m, n, k] = kernel.block.map(|tile| extent(random, tile.min(128)));
        let shape = [random.usize(1..3), m, n.next_multiple_of(2)].into();
        maker(Product { ty: F16, shape, k, split })
    }))
}
