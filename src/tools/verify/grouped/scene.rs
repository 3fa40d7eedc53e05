//! One irregular product, and what it must give. Its indices include every kind of bad one.

use fastrand::Rng;

use crate::{
    api::{
        expr::{acc, row},
        gemm::Gemm,
        rows::reduce::Reduction,
        view::ViewMut,
    },
    base::numeric::ElementType::{self, E4M3, F16, F32, I32},
    codegen::formula::Activation,
    ops::gemm::{SplitK, Triangle},
    tools::{
        reference::{
            Range,
            weights::{Line, WeightFormat},
        },
        verify::{
            operation::{Given, Inputs, Operation, spaced, whole},
            quantized::{fitted, sample},
        },
    },
};

/// The share of the rows at which each group ends. Some are empty, one ends before the last, and
/// none has the last rows.
const ENDS: [f64; 7] = [-1.0, 0.01, 0.01, 0.6, 0.3, 0.7, 0.95];

/// The tensors, in their order.
const D: usize = 0;
const SAVED: usize = 1;
const BIAS: usize = 2;
const ENDED: usize = 3;
const GATHERED: usize = 4;
const SCATTERED: usize = 5;
const SCALES: usize = 6;
const B: usize = 7;
const A: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Plain,
    /// Each matrix has its own bias, and the row's number is added.
    Biased,
    /// To D.
    Added,
    Gated,
    Saved,
    /// Along the rows.
    Summed,
}

#[derive(Clone, Copy)]
pub(super) struct Scene {
    pub ty: ElementType,
    pub format: Option<WeightFormat>,
    /// Unless it is grouped.
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub grouped: bool,
    pub gathers: bool,
    pub scatters: bool,
    pub triangle: Option<Triangle>,
    pub mirrored: bool,
    pub zeroes_rest: bool,
    pub aligned: bool,
    /// Whether A, B and D are each stored the other way round.
    pub turned: bool,
    pub ending: Ending,
    pub split: SplitK,
    /// If it is not zero, the ends are drawn from it.
    pub seed: u64,
}

impl Scene {
    pub fn new(ty: ElementType, [m, n, k]: [usize; 3]) -> Self {
        Self {
            ty,
            format: None,
            batch: 1,
            m,
            n,
            k,
            grouped: false,
            gathers: false,
            scatters: false,
            triangle: None,
            mirrored: false,
            zeroes_rest: false,
            aligned: true,
            turned: false,
            ending: Ending::Plain,
            split: SplitK::NONE,
            seed: 0,
        }
    }

    pub fn random(ty: ElementType, random: &mut Rng) -> Self {
        let extents = [random.usize(..150), 16 * random.usize(1..5), 16 * random.usize(..4)];
        Self { seed: random.u64(1..), ..Self::new(ty, extents) }
    }

    pub fn by(self, format: WeightFormat) -> Self {
        let n =
            if format == WeightFormat::BlockFp8 { self.n.next_multiple_of(128) } else { self.n };
        let [n, k] = fitted(format, [n, 2 * self.k]);
        Self { format: Some(format), n, k, ..self }
    }

    fn ends(self) -> Vec<f64> {
        let (m, mut random) = (self.m as f64, Rng::with_seed(self.seed));
        match self.seed {
            0 => ENDS.map(|share| (share * m).round()).into(),
            // More than a block has threads, at times.
            _ => {
                let count = if self.seed.is_multiple_of(8) { 300 } else { random.usize(..12) };
                let end = |group| match random.u8(..count.clamp(20, 255) as u8) {
                    0 => random.i32(..).into(),
                    _ => ((group as f64 + 3.0 * random.f64()) * m / count as f64).round(),
                };
                (0..count).map(end).collect()
            }
        }
    }

    /// For each matrix, distinct rows of a table of so many, and some that it lacks.
    fn indices(self, rows: usize) -> Vec<f64> {
        let mut random = Rng::with_seed(rows as u64);
        let of_matrix = |_| {
            let mut all: Vec<_> = (0..rows.max(self.m)).map(|row| row as f64).collect();
            random.shuffle(&mut all);
            let bad = [-1.0, rows as f64, i32::MAX.into(), i32::MIN.into()];
            all.iter_mut().skip(2).step_by(9).zip(bad).for_each(|(index, bad)| *index = bad);
            all.into_iter().take(self.m)
        };
        (0..self.batch).flat_map(of_matrix).collect()
    }

    /// B's matrices, the rows of A and of D, and D's columns.
    fn extents(self) -> [usize; 4] {
        let columns = match self.ending {
            Ending::Gated => self.n / 2,
            Ending::Summed => 1,
            _ => self.n,
        };
        [
            if self.grouped { self.ends().len() } else { self.batch },
            if self.gathers { self.m + 5 } else { self.m },
            if self.scatters { self.m + 7 } else { self.m },
            columns,
        ]
    }

    pub fn operation(mut self) -> Operation {
        if self.mirrored {
            self.n = self.m;
        }
        let Self { ty, batch, m, n, k, aligned, ending, .. } = self;
        let [matrices, a_rows, d_rows, columns] = self.extents();
        let stored = |[batch, rows, columns]: [usize; 3]| match self.turned {
            true => spaced([batch, columns, rows], aligned).t(),
            false => spaced([batch, rows, columns], aligned),
        };
        let output = if ty == F16 && self.format.is_none() && ending != Ending::Summed {
            F16
        } else {
            ty.widened()
        };
        let list = |layout, values| Given::of(I32, layout, values);
        let tensors = vec![
            Given::input(output, stored([batch, d_rows, columns]), whole),
            Given::input(output, spaced([batch, m, n], aligned), whole),
            Given::input(output, spaced([matrices, 1, n], aligned), whole),
            list(spaced([self.ends().len()], false), self.ends()),
            list(spaced([batch, m], false), self.indices(a_rows)),
            list(spaced([batch, m], false), self.indices(d_rows)),
            Given::input(F32, spaced([a_rows, k.div_ceil(128)], false), whole),
            Given::input(
                ty,
                stored([if self.format.is_some() { 0 } else { matrices }, n, k]).t(),
                whole,
            ),
            Given::input(ty, stored([batch, a_rows, k]), whole),
        ];
        Operation {
            name: if self.triangle.is_some() { "a triangle" } else { "groups and indices" },
            tensors,
            bind: Box::new(move |views, kernel| {
                let weights =
                    |format| sample(format, [matrices * n, k]).load(&views[D].storage.device);
                let weights = self.format.map(weights).transpose()?;
                let mut gemm = match &weights {
                    Some(weights) => Gemm::quantized(views[A], weights),
                    None => Gemm::new(views[A], views[B]),
                };
                gemm = kernel.into_iter().fold(gemm.split_k(self.split), Gemm::kernel);
                gemm = self.triangle.into_iter().fold(gemm, Gemm::triangle);
                let options = [
                    (self.grouped, Gemm::groups as fn(_, _) -> _, ENDED),
                    (self.gathers, Gemm::gather, GATHERED),
                    (self.scatters, Gemm::scatter, SCATTERED),
                    (ty == E4M3, Gemm::a_scales, SCALES),
                ];
                for (_, option, tensor) in options.into_iter().filter(|option| option.0) {
                    gemm = option(gemm, views[tensor]);
                }
                gemm = match ending {
                    Ending::Plain => gemm,
                    Ending::Biased => gemm.bias(views[BIAS]).epilogue(acc() + row()),
                    Ending::Added => gemm.beta(1),
                    Ending::Gated => gemm.gated(Activation::Relu),
                    Ending::Saved => gemm.epilogue(acc().save(ViewMut(views[SAVED])) + 1),
                    Ending::Summed => gemm.reduce_rows(Reduction::Sum),
                };
                let gemm = if self.zeroes_rest { gemm.zero_rest() } else { gemm };
                if self.mirrored { gemm.mirrored() } else { gemm }.bind(ViewMut(views[D]))
            }),
            expect: Box::new(move |inputs| self.expect(inputs)),
        }
    }

    /// Each of the product's rows that is computed: its number in the batch, and its matrix of B.
    fn rows(self) -> Vec<(usize, usize)> {
        if !self.grouped {
            return (0..self.batch * self.m).map(|row| (row, row / self.m)).collect();
        }
        let ends = self.ends();
        let group = |row: usize| Some((row, ends.iter().position(|&end| end > row as f64)?));
        (0..self.m).filter_map(group).collect()
    }

    fn expect(self, inputs: &Inputs) -> Vec<Vec<Range>> {
        let (Self { ty, m, n, k, ending, .. }, [matrices, a_rows, d_rows, columns]) =
            (self, self.extents());
        let [before, saved, bias, gathered, scattered, scales, a, b] =
            [D, SAVED, BIAS, GATHERED, SCATTERED, SCALES, A, B].map(|tensor| inputs.get(tensor));
        let weights = self.format.map(|format| sample(format, [matrices * n, k]));
        let of_b = |line: usize| match &weights {
            Some(weights) => weights.row(line),
            None => (0..k).map(|at| b[(line / n * k + at) * n + line % n]).collect(),
        };
        let lines: Vec<_> = (0..matrices * n).map(|line| Line::new(of_b(line), ty)).collect();
        let named = |is_indexed, indices: &[f64], at: usize, rows: usize| {
            let row = if is_indexed { indices[at] } else { (at % m) as f64 };
            (0.0..rows as f64).contains(&row).then(|| at / m * rows + row as usize)
        };
        let [mut d, mut saved] =
            [before, saved].map(|x| x.into_iter().map(Range::exactly).collect::<Vec<_>>());
        if ending == Ending::Summed || self.zeroes_rest {
            d.fill(Range::exactly(0.0));
        }
        for (at, matrix) in self.rows() {
            let from = named(self.gathers, &gathered, at, a_rows);
            let scale =
                |row, i| if ty == E4M3 { scales[row * k.div_ceil(128) + i / 128] } else { 1.0 };
            let of_a = (0..k).map(|i| from.map_or(0.0, |row| a[row * k + i] * scale(row, i)));
            let of_a = Line::new(of_a.collect(), ty);
            let dot = |line: &Line| match of_a.dot(line, ty) {
                // Those of whole numbers are exact.
                sum if weights.is_none() => Range::exactly(((sum.0 + sum.1) / 2.0).round()),
                sum => sum,
            };
            let sums: Vec<_> = lines[matrix * n..][..n].iter().map(dot).collect();
            if ending == Ending::Saved {
                saved[at * n..][..n].copy_from_slice(&sums);
            }
            let Some(to) = named(self.scatters, &scattered, at, d_rows) else { continue };
            let is_kept =
                |&j: &usize| self.triangle.is_none_or(|x| x.has(j as isize - (at % m) as isize));
            for j in (0..columns).filter(is_kept) {
                let plus = |term: f64| sums[j].map(|sum| sum + term);
                let own = match ending {
                    Ending::Plain => sums[j],
                    Ending::Biased => plus(bias[matrix * n + j] + (at % m) as f64),
                    Ending::Added => plus(d[to * n + j].0),
                    Ending::Gated => sums[2 * j].map(|gate| gate.max(0.0)).times(sums[2 * j + 1]),
                    Ending::Saved => plus(1.0),
                    Ending::Summed => Range::exactly(sums.iter().map(|sum| sum.0).sum()),
                };
                let rounding = if weights.is_some() { 2.0 * f64::from(f32::EPSILON) } else { 0.0 };
                d[to * columns + j] = own.widened(|x| rounding * (x.abs() + 4.0));
                if self.mirrored {
                    d[(at - at % m + j) * n + at % m] = own;
                }
            }
        }
        vec![d, saved]
    }
}
