//! Softmax, the norms, reductions and top-k, on rows of every class of length.

use fastrand::Rng;

use super::{
    Depth,
    altered::Limits,
    group::{Group, Topic},
    operation::{Fill, Given, Operation, fraction, spaced, unit, whole},
};
use crate::{
    api::{
        device::Device,
        expr::{Expr, acc, column, load, previous, row},
        rows::{
            normalize::{Norm, Softmax},
            reduce::Reduce,
            top_k::TopK,
        },
        view::ViewMut,
    },
    base::{
        layout::{Layout, Shape},
        numeric::ElementType::{self, BF16, F16, F32, F64, I8, I32},
    },
    tools::reference::{Range, rows as reference},
};

/// The shapes for a block of short rows, for one of long rows, and for rows of many segments.
const SHORT: &[[usize; 3]] =
    &[[1, 300, 1], [2, 5, 8], [1, 9, 24], [3, 3, 384], [1, 3, 1000], [1, 2, 4096]];
const LONG: &[[usize; 3]] = &[[1, 2, 4104], [1, 1, 8192]];
const SPLIT: &[[usize; 3]] = &[[2, 1, 16_392], [1, 1, 40_000]];
/// So many segments that their statistics are merged in a dispatch of their own.
const VAST: &[[usize; 3]] = &[[1, 1, 17_000_000]];

/// Rows then outgrow a binding, and blocks must loop.
const CRAMPED: Limits = Limits { binding_bytes: 24 << 10, grid: 3, ..Limits::NONE };

/// Makes a case of this type from the layout of its input.
type Maker = fn(ElementType, Layout) -> Operation;

/// Each operator, with the types that it is tried in.
fn makers(device: &Device) -> [(Maker, [ElementType; 4]); 8] {
    let wide = if device.backend().caps().wgsl().is_none_or(|wgsl| wgsl.f64) { F64 } else { F32 };
    let (floats, any) = ([F16, F32, BF16, wide], [F32, F16, I8, wide]);
    [
        (softmax, floats),
        (|ty, layout| norm(ty, layout, true), floats),
        (|ty, layout| norm(ty, layout, false), floats),
        (|ty, layout| sum(ty, layout, false), any),
        (|ty, layout| sum(ty, layout, true), any),
        (argmin, any),
        (|ty, layout| top(ty, layout, 5, true), any),
        (|ty, layout| top(ty, layout, 40, false), any),
    ]
}

pub(super) fn groups(device: &Device, depth: Depth) -> Vec<Group> {
    let mut groups = vec![];
    let mut add = |cases: Vec<Operation>, limits| {
        groups.push(Group { limits, ..Group::new(Topic::Rows, None, cases) })
    };
    for (index, (maker, types)) in makers(device).into_iter().enumerate() {
        let classes = [(SHORT, None), (SPLIT, None), (LONG, None), (SPLIT, Some(CRAMPED))];
        for (class, (shapes, limits)) in classes.into_iter().enumerate() {
            for turn in index + class..index + class + if depth == Depth::Whole { 4 } else { 1 } {
                if depth == Depth::Sample && class >= 2 && class - 2 != index % 2 {
                    continue;
                }
                // Unaligned rows end within a run.
                let aligned = turn / 4 % 2 == index % 2;
                let layout = |&[batch, m, n]: &[usize; 3]| {
                    spaced([batch, m, n + usize::from(!aligned && n > 1)], aligned)
                };
                let shapes = shapes.iter().filter(|shape| !aligned || shape[2] > 1);
                add(shapes.map(|shape| maker(types[turn % 4], layout(shape))).collect(), limits);
            }
        }
        if depth == Depth::Whole || index % 4 == 1 {
            let across = [[2, 40, 7], [1, 70, 600]].map(|[b, m, n]| spaced([b, n, m], false).t());
            let nested = spaced([2, 3, 2, 3, 50], false);
            add(across.into_iter().chain([nested]).map(|x| maker(F32, x)).collect(), None);
        }
        if depth == Depth::Whole && index < 2 {
            add(VAST.iter().map(|&shape| maker(F32, Layout::row_major(shape))).collect(), None);
        }
    }
    add(
        vec![top(
            F32,
            spaced([2, 20_000], true),
            if depth == Depth::Whole { 2048 } else { 300 },
            true,
        )],
        None,
    );
    groups
}

/// Like `layout` in its alignment, with other columns.
fn beside(layout: Layout, columns: usize) -> Layout {
    spaced(layout.shape().with_columns(columns), layout.offset.is_multiple_of(16))
}

fn by_rows(values: &[f64], shape: Shape, each: impl Fn(&[f64]) -> Vec<Range>) -> Vec<Range> {
    values.chunks(shape.extents[4]).flat_map(each).collect()
}

/// The ends of a row weigh as much as the rest, so that leaving either out shows.
fn spiked(random: &mut Rng, column: usize, length: usize) -> f64 {
    let is_end = column == 0 || column + 1 == length;
    fraction(random, column, length) * if is_end { (length as f64).sqrt().min(100.0) } else { 1.0 }
}

/// Many ties, and a NaN and an infinity in about half of the rows.
fn tied(random: &mut Rng, _: usize, length: usize) -> f64 {
    let rare = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let spread = length.clamp(2, 120) as i32;
    rare.get(random.usize(..2 * length + 2)).map_or(random.i32(-spread..=spread).into(), |x| *x)
}

/// In place, under a mask that hides every third column, and all of each second row.
fn softmax(ty: ElementType, layout: Layout) -> Operation {
    let fill: Fill = |random, column, length| {
        100.0
            + fraction(random, 0, 0)
            + if column + 1 == length { (length as f64).ln() } else { 0.0 }
    };
    let thirds: Fill = |_, column, _| (column % 3 == 1).into();
    let shape @ Shape { extents: [.., m, n], .. } = layout.shape();
    Operation {
        name: "softmax",
        tensors: vec![
            Given::input(ty, layout, fill),
            Given::input(ty, Layout::row_major([n]), thirds),
        ],
        bind: Box::new(|views, _| {
            let is_hidden = load(views[1]) + row().equal(1);
            Softmax::new(is_hidden.select(f32::NEG_INFINITY, previous())).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let hidden = inputs.get(1);
            let is_hidden = |i: usize| hidden[i % n] != 0.0 || i / n % m == 1;
            let mask = |(i, x)| if is_hidden(i) { f64::NEG_INFINITY } else { x };
            let masked: Vec<_> = inputs.get(0).into_iter().enumerate().map(mask).collect();
            vec![by_rows(&masked, shape, |row| reference::softmax(row, unit(&[ty])))]
        }),
    }
}

/// With a weight, a bias and a residual, which for a layer norm is far from zero.
fn norm(ty: ElementType, layout: Layout, centers: bool) -> Operation {
    const EPSILON: f64 = 0.125;
    let shape @ Shape { extents: [.., n], .. } = layout.shape();
    let far: Fill = |random, _, _| 50.0 + fraction(random, 0, 0);
    let vector = Given::input(ty, beside(layout.window([0; 3], [1, 1, n]), n), fraction);
    let residual = Given::input(ty, beside(layout, n), if centers { far } else { fraction });
    Operation {
        name: if centers { "layer norm" } else { "RMS norm" },
        tensors: vec![
            Given::output(ty, beside(layout, n)),
            residual,
            vector.clone(),
            vector,
            Given::input(ty, layout, spiked),
        ],
        bind: Box::new(move |views, _| {
            let norm = if centers { Norm::layer(views[4]) } else { Norm::rms(views[4]) };
            let norm = norm.residual(ViewMut(views[1])).epsilon(EPSILON);
            norm.weight(views[2]).bias(views[3]).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let ([residual, weight, bias, x], unit) =
                ([1, 2, 3, 4].map(|i| inputs.broadcast(i, shape)), unit(&[ty]));
            let round = |x: f64| ty.round(if ty == F64 { x } else { F32.round(x) });
            let sums: Vec<_> = x.iter().zip(residual).map(|(x, y)| round(x + y)).collect();
            let normal = by_rows(&sums, shape, |row| reference::norm(row, centers, EPSILON, unit));
            let results = normal.iter().zip(weight).zip(bias).map(|((y, weight), bias)| {
                let [low, high] = [y.0, y.1].map(|y| Range::exactly(y * weight + bias));
                low.hull(high).widened(|y| 2.0 * unit * (y.abs() + bias.abs()))
            });
            vec![results.collect(), sums.into_iter().map(Range::exactly).collect()]
        }),
    }
}

/// Of whole numbers, which add exactly. The last column counts a hundred times.
fn sum(ty: ElementType, layout: Layout, is_mean: bool) -> Operation {
    let shape @ Shape { extents: [.., n], .. } = layout.shape();
    let output = if ty == I8 && !is_mean {
        I32
    } else if ty == F64 {
        F64
    } else {
        F32
    };
    Operation {
        name: if is_mean { "mean" } else { "sum" },
        tensors: vec![Given::output(output, beside(layout, 1)), Given::input(ty, layout, whole)],
        bind: Box::new(move |views, _| {
            let x = load(views[1]) * column().equal(n as i32 - 1).select(100, 1);
            let reduce = if is_mean { Reduce::mean(x) } else { Reduce::sum(x) };
            reduce.epilogue(-acc()).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            vec![by_rows(&inputs.get(1), shape, |row| {
                let sum = -row.iter().sum::<f64>() - 99.0 * row[n - 1];
                let mean = sum / n as f64;
                vec![if is_mean {
                    Range::around(mean, 3.0 * unit(&[ty]) * mean.abs())
                } else {
                    Range::exactly(sum)
                }]
            })]
        }),
    }
}

fn argmin(ty: ElementType, layout: Layout) -> Operation {
    Operation {
        name: "argmin",
        tensors: vec![Given::output(I32, beside(layout, 1)), Given::input(ty, layout, tied)],
        bind: Box::new(|views, _| Reduce::argmin(views[1]).bind(ViewMut(views[0]))),
        expect: Box::new(move |inputs| {
            let first =
                |row: &[f64]| vec![Range::exactly(reference::ranking(row, false, true)[0] as f64)];
            vec![by_rows(&inputs.get(1), layout.shape(), first)]
        }),
    }
}

fn top(ty: ElementType, layout: Layout, k: usize, largest: bool) -> Operation {
    let k = k.min(layout.extents[2]);
    let outputs = [ty, I32].map(|ty| Given::output(ty, beside(layout, k)));
    Operation {
        name: if largest { "top-k" } else { "bottom-k" },
        tensors: [&outputs[..], &[Given::input(ty, layout, tied)]].concat(),
        bind: Box::new(move |views, _| {
            let top = TopK::new(Expr::from(views[2]), k);
            if largest { top } else { top.smallest() }.bind(ViewMut(views[0]), ViewMut(views[1]))
        }),
        expect: Box::new(move |inputs| {
            let ranked = |gives_values: bool| {
                by_rows(&inputs.get(2), layout.shape(), |row| {
                    let best = reference::ranking(row, largest, largest).into_iter().take(k);
                    best.map(|j| Range::exactly(if gives_values { row[j] } else { j as f64 }))
                        .collect()
                })
            };
            vec![ranked(true), ranked(false)]
        }),
    }
}

#[cfg(test)]
pub(super) fn random(device: &Device, random: &mut Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let (maker, types) = random.choice(makers(device))?;
    let (ty, aligned) = (random.choice(types)?, random.bool());
    let length = random.choice([32, 256, 1024, 4096, 16_384])?;
    Some(Form::new(None, move |random| {
        let n = extent(random, length);
        let m = extent(random, 32).min(1 + 8192 / n);
        maker(ty, spaced([random.usize(1..3), m, n], aligned))
    }))
}
