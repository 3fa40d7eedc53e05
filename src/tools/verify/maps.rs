//! Maps, the functions that only expressions have, gathers and scatters.

use std::iter::zip;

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
        map::Map,
        rows::indexed::{Gather, Scatter},
        view::ViewMut,
    },
    base::{
        layout::{Layout, Shape},
        numeric::ElementType::{self, F16, F32, F64, I4, I8, I32},
    },
    tools::reference::Range,
};

const CRAMPED: Limits = Limits { binding_bytes: 4 << 10, grid: 2, ..Limits::NONE };

pub(super) fn groups(device: &Device, depth: Depth) -> Vec<Group> {
    let has_f64 = device.backend().caps().wgsl().is_none_or(|wgsl| wgsl.f64);
    let mut groups = vec![];
    let mut add = |cases: Vec<Operation>, limits| {
        groups.push(Group { limits, ..Group::new(Topic::Maps, None, cases) })
    };
    for ty in [F32, F64].into_iter().filter(|&ty| has_f64 || ty == F32) {
        add(vec![functions(ty)], None);
    }
    for turn in 0..if depth == Depth::Whole { 12 } else { 3 } {
        let (ty, aligned) = ([F16, F32, I8, I4][turn % 4], turn % 3 == 0);
        let (limits, n) = ((turn % 3 == 1).then_some(CRAMPED), if aligned { 72 } else { 37 });
        let shapes: [Shape; 2] = [[2, 67, n].into(), [2, 3, 2, 5, n].into()];
        add(shapes.map(|shape| positions(ty, shape, aligned, turn)).into(), limits);
        add(shapes.map(|shape| gather(ty, shape, aligned)).into(), limits);
        add(shapes.map(|shape| scatter(ty, shape, aligned, turn % 2 == 1)).into(), limits);
    }
    groups
}

/// Each function of its own input, saved beside the sine. The bounds are those of the manual.
fn functions(ty: ElementType) -> Operation {
    let angle: Fill = |random, _, _| fraction(random, 0, 0) * [1e-3, 4.0, 5e4][random.usize(..3)];
    let positive: Fill = |random, _, _| (80.0 * (random.f64() - 0.5) * random.f64().powi(4)).exp2();
    // Every other column has a negative base or zero, and a whole exponent.
    let base: Fill = |random, column, _| match column % 4 {
        1 => -0.1 - 5.0 * random.f64(),
        3 => 0.0,
        _ => 0.01 + 1e4 * random.f64().powi(6),
    };
    let exponent: Fill = |random, column, _| match column % 4 {
        1 => whole(random, 0, 0),
        3 => whole(random, 0, 0).abs(),
        _ => fraction(random, 0, 0),
    };
    let layout = spaced([20, 400], true);
    let inputs = [angle, positive, base, exponent].map(|fill| Given::input(ty, layout, fill));
    // Two results share each output, so that all fit WebGPU's eight bindings.
    Operation {
        name: "functions",
        tensors: [&vec![Given::output(ty, layout); 3][..], &inputs].concat(),
        bind: Box::new(|views, _| {
            let [angle, positive, base, exponent] = [3, 4, 5, 6].map(|i| load(views[i]));
            let is_upper = || row().less(10);
            let turned = is_upper().select(angle.clone().sin(), angle.cos());
            let shrunk = is_upper().select(positive.clone().ln(), positive.rsqrt());
            let saved = shrunk.save(ViewMut(views[1])) + base.pow(exponent).save(ViewMut(views[2]));
            Map::new(Expr::from(1).select(turned, saved)).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let ([angle, positive, base, exponent], unit) =
                ([3, 4, 5, 6].map(|i| inputs.get(i)), unit(&[ty]));
            let is_upper = |i: usize| i < layout.len() / 2;
            let turned = angle.iter().enumerate().map(|(i, x)| {
                Range::around(if is_upper(i) { x.sin() } else { x.cos() }, 3.0 * unit)
            });
            let shrunk = positive.iter().enumerate().map(|(i, x)| match is_upper(i) {
                true => Range::around(x.ln(), unit * (4.0 + 3.0 * x.ln().abs())),
                false => Range::around(1.0 / x.sqrt(), 8.0 * unit / x.sqrt()),
            });
            let powers = zip(base, exponent).map(|(x, y)| {
                let places = 4.0 + y.abs() * (4.0 + 6.0 * x.abs().max(1e-9).ln().abs());
                Range::around(x.powf(y), places * unit * x.powf(y).abs())
            });
            vec![turned.collect(), shrunk.collect(), powers.collect()]
        }),
    }
}

/// In place, with each element's row and column. Turns transpose the output, or the input.
fn positions(ty: ElementType, shape: Shape, aligned: bool, turn: usize) -> Operation {
    let [.., m, n] = shape.extents;
    let [along, across] = [spaced(shape, aligned), spaced(shape.with_matrix([n, m]), aligned).t()];
    let [d, x] = [[along, along], [across, along], [along, across]][(turn + turn / 3) % 3];
    let outputs = [Given::input(F32, d, whole), Given::output(ty, along)];
    Operation {
        name: "rows and columns",
        tensors: [
            &outputs[..],
            &[Given::input(ty, Layout::row_major([n]), whole), Given::input(ty, x, whole)],
        ]
        .concat(),
        bind: Box::new(|views, _| {
            let sum = (load(views[2]) + views[3]).save(ViewMut(views[1]));
            Map::new(sum + previous() + 1000 * row() + 10 * column()).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let sums: Vec<_> =
                zip(inputs.broadcast(2, shape), inputs.get(3)).map(|(x, y)| x + y).collect();
            let totals = zip(&sums, inputs.get(0)).enumerate();
            let totals = totals
                .map(|(i, (sum, old))| sum + old + (1000 * (i / n % m) + 10 * (i % n)) as f64);
            vec![
                totals.map(Range::exactly).collect(),
                sums.into_iter().map(Range::exactly).collect(),
            ]
        }),
    }
}

/// The rows of every table.
const TABLE: usize = 150;

/// For each row of `shape`, with the last axis left out: no two of a matrix are alike, and some lie
/// outside the table.
fn indices(shape: Shape) -> Given {
    let fill: Fill = |random, column, _| {
        let bad = [-1, TABLE as i32, i32::MAX, i32::MIN];
        bad.get(column % 9)
            .filter(|_| random.bool())
            .map_or((149 - 2 * column) as f64, |&x| x.into())
    };
    Given::input(I32, spaced(Shape::of(&shape[..shape.len() - 1]), false), fill)
}

/// From one table for the whole batch, added to what the output held.
fn gather(ty: ElementType, shape: Shape, aligned: bool) -> Operation {
    let [.., n] = shape.extents;
    let table = Given::input(ty, spaced([TABLE, n], aligned), whole);
    Operation {
        name: "gather",
        tensors: vec![Given::input(F16, spaced(shape, aligned), whole), indices(shape), table],
        bind: Box::new(|views, _| {
            Gather::new(views[2], views[1]).epilogue(acc() + 8 * previous()).bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let (indices, table) = (inputs.get(1), inputs.get(2));
            let each = |(i, old): (usize, f64)| {
                let row = Some(indices[i / n]).filter(|row| (0.0..TABLE as f64).contains(row));
                Range::exactly(row.map_or(0.0, |row| table[row as usize * n + i % n]) + 8.0 * old)
            };
            vec![inputs.get(0).into_iter().enumerate().map(each).collect()]
        }),
    }
}

/// If it is `fused`, each element's row is added first, and the sum is saved.
fn scatter(ty: ElementType, shape: Shape, aligned: bool, fused: bool) -> Operation {
    let [.., m, n] = shape.extents;
    let table = Given::input(ty, spaced(shape.with_matrix([TABLE, n]), aligned), |_, _, _| 7.0);
    let rows = Given::input(F32, spaced(shape, aligned), whole);
    Operation {
        name: "scatter",
        tensors: vec![table, rows.clone(), indices(shape), rows],
        bind: Box::new(move |views, _| {
            let epilogue = fused.then(|| (acc() + row()).save(ViewMut(views[1])));
            epilogue
                .into_iter()
                .fold(Scatter::new(views[3], views[2]), Scatter::epilogue)
                .bind(ViewMut(views[0]))
        }),
        expect: Box::new(move |inputs| {
            let added = |(i, x): (usize, f64)| if fused { x + (i / n % m) as f64 } else { x };
            let (mut table, rows): (_, Vec<_>) =
                (inputs.get(0), inputs.get(3).into_iter().enumerate().map(added).collect());
            for (i, (index, row)) in zip(inputs.get(2), rows.chunks(n)).enumerate() {
                if (0.0..TABLE as f64).contains(&index) {
                    table[(i / m * TABLE + index as usize) * n..][..n].copy_from_slice(row);
                }
            }
            let saved = if fused { rows } else { inputs.get(1) };
            [table, saved].map(|values| values.into_iter().map(Range::exactly).collect()).into()
        }),
    }
}

#[cfg(test)]
pub(super) fn random(_: &Device, random: &mut fastrand::Rng) -> Option<super::stress::Form> {
    use super::stress::{Form, extent};
    let (ty, aligned, turn) =
        (random.choice([F16, F32, I8, I4])?, random.bool(), random.usize(..12));
    Some(Form::new(None, move |random| {
        let [a, b, c] = [(); 3].map(|()| random.usize(1..3));
        let [m, n] = [32, 64].map(|tile| extent(random, tile));
        let shape = if turn < 6 { [a, m, n].into() } else { [a, b, c, m, n].into() };
        match turn % 3 {
            0 => positions(ty, shape, aligned, turn),
            1 => gather(ty, shape, aligned),
            _ => scatter(ty, shape, aligned, turn % 2 == 1),
        }
    }))
}
