//! Sorting choices by expert, and the weighted sum back.

use fastrand::Rng;

use crate::{
    api::{
        device::Device,
        expr::{acc, column},
        route::Route,
        rows::indexed::Combine,
        view::ViewMut,
    },
    base::numeric::ElementType::{self, F16, F32, I16, I32},
    tools::{
        reference::Range,
        verify::{
            Depth,
            group::{Group, Topic},
            operation::{Given, Inputs, Operation, spaced, whole},
        },
    },
};

pub(in crate::tools::verify) fn groups(_: &Device, depth: Depth) -> Vec<Group> {
    let group = |cases: Vec<Operation>| Group::new(Topic::Grouped, None, cases);
    let sorts = [[301, 3, 9], [1, 1, 1], [0, 2, 3], [5, 2, 0]].map(|x| route(I32, x));
    let mut groups = vec![group(sorts.into()), group(vec![combine(F16, [1, 37, 3, 80], true)])];
    if depth == Depth::Whole {
        groups.push(group(vec![route(I16, [40, 8, 300])]));
        groups.push(group([[2, 5, 9, 13], [1, 3, 0, 7]].map(|x| combine(F32, x, false)).into()));
        let cut = group(vec![combine(F32, [2, 70, 2, 150], true)]);
        groups.push(Group { limits: Some(super::CRAMPED), ..cut });
    }
    groups
}

/// So many indices below `count`, and some that are not.
fn indices(len: usize, count: usize) -> Vec<f64> {
    let mut random = Rng::with_seed(len as u64);
    (0..len).map(|_| random.i32(-1..=count as i32).into()).collect()
}

fn route(ty: ElementType, [tokens, k, experts]: [usize; 3]) -> Operation {
    let expect = move |inputs: &Inputs| {
        let choices = inputs.get(3);
        let is_valid = |&at: &usize| (0.0..experts as f64).contains(&choices[at]);
        let mut order: Vec<_> = (0..choices.len()).filter(is_valid).collect();
        order.sort_by_key(|&at| choices[at] as usize);
        let end = |expert| order.iter().filter(|&&at| choices[at] <= expert as f64).count() as f64;
        let [mut of_rows, mut rows] = [(); 2].map(|()| vec![-1.0; choices.len()]);
        for (row, &at) in order.iter().enumerate() {
            (of_rows[row], rows[at]) = ((at / k) as f64, row as f64);
        }
        let outputs = [(0..experts).map(end).collect(), of_rows, rows];
        outputs.map(|own: Vec<f64>| own.into_iter().map(Range::exactly).collect()).into()
    };
    Operation {
        name: "routing",
        tensors: vec![
            Given::output(I32, spaced([experts], false)),
            Given::output(I32, spaced([tokens * k], false)),
            Given::output(I32, spaced([tokens, k], false)),
            Given::of(ty, spaced([tokens, k], false), indices(tokens * k, experts)),
        ],
        bind: Box::new(|views, _| {
            Route::new(views[3]).bind(ViewMut(views[0]), ViewMut(views[1]), ViewMut(views[2]))
        }),
        expect: Box::new(expect),
    }
}

fn combine(ty: ElementType, [batch, m, terms, n]: [usize; 4], aligned: bool) -> Operation {
    const ROWS: usize = 41;
    let expect = move |inputs: &Inputs| {
        let [indices, weights, table] = [1, 2, 3].map(|tensor| inputs.get(tensor));
        let element = |at: usize| {
            let own = (at / n * terms..)
                .take(terms)
                .filter(|&i| (0.0..ROWS as f64).contains(&indices[i]));
            let term = |i: usize| weights[i] * table[indices[i] as usize * n + at % n];
            Range::exactly(own.map(term).sum::<f64>() + (at % n) as f64)
        };
        vec![(0..batch * m * n).map(element).collect()]
    };
    Operation {
        name: "a weighted sum of rows",
        tensors: vec![
            Given::output(ty, spaced([batch, m, n], aligned)),
            Given::of(I32, spaced([batch, m, terms], false), indices(batch * m * terms, ROWS)),
            Given::input(F32, spaced([batch, m, terms], false), whole),
            Given::input(ty, spaced([ROWS, n], aligned), whole),
        ],
        bind: Box::new(|views, _| {
            Combine::new(views[3], views[1], views[2])
                .epilogue(acc() + column())
                .bind(ViewMut(views[0]))
        }),
        expect: Box::new(expect),
    }
}

#[cfg(test)]
pub(in crate::tools::verify) fn random(
    _: &Device,
    random: &mut Rng,
) -> Option<crate::tools::verify::stress::Form> {
    use crate::tools::verify::stress::{Form, extent};
    let (sorts, ty, aligned) = (random.bool(), random.choice([F16, F32])?, random.bool());
    Some(Form::new(None, move |random| {
        let ([m, n], k) = ([128, 64].map(|tile| extent(random, tile)), random.usize(1..9));
        if sorts {
            route(I32, [m, k, n])
        } else {
            combine(ty, [random.usize(1..3), m, k, n], aligned)
        }
    }))
}
