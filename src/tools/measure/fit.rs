//! Finds the rates with which the cost model chooses best among ways that have been timed.

use std::fmt;

use super::Case;
use crate::{
    api::device::Device,
    base::error::{Result, ensure},
    ops::gemm::{Family, Kernel, Model, SplitK},
};

/// The model counts cycles of an H100 at work.
const CYCLES_PER_SECOND: f64 = 1.755e9;
/// Every fourth product is held out.
const HELD_OUT: usize = 4;
/// Estimates this close are taken as a toss-up, so that the loss has a slope.
const DOUBT: f64 = 0.015;
/// How much an error in a time counts beside a bad choice. Families must stay comparable.
const CALIBRATION: f64 = 0.3;

/// One way to compute a product, and its time.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are what they say")]
pub struct Sample {
    pub case: Case,
    pub kernel: Kernel,
    pub split: SplitK,
    pub seconds: f64,
}

/// The rates that were found. It prints them, and how they and the present ones do.
pub struct Fit {
    rates: String,
    /// Of the present rates and then the new, on the fitted products and on those held out.
    scores: [[Score; 2]; 2],
}

#[derive(Clone, Copy, Default)]
struct Score {
    products: usize,
    /// The chosen way's share of the best one's speed: the geometric mean, and the least.
    mean: f64,
    worst: f64,
    /// The root of the mean square of the logarithm of estimate over time.
    error: f64,
    loss: f64,
}

/// The ways of one product.
type Ways<'a> = Vec<(Model<'a>, Sample)>;

/// Fits the rates of `family` to its `samples`, in which those of one product are adjacent.
pub fn fit(device: &Device, family: Family, samples: &[Sample]) -> Result<Fit> {
    let (caps, mut sets) = (device.backend().caps(), [vec![], vec![]]);
    let own: Vec<_> = samples.iter().filter(|sample| sample.kernel.family == family).collect();
    for (index, ways) in own.chunk_by(|a, b| a.case == b.case).enumerate() {
        let problem = ways[0].case.problem()?;
        let ways = ways.iter().map(|&&way| (Model::new(&problem, way.kernel, caps), way));
        sets[usize::from((index + 1).is_multiple_of(HELD_OUT))].push(ways.collect::<Ways>());
    }
    ensure!(!sets[1].is_empty(), InvalidProblem, "a fit needs {HELD_OUT} products of {family}");

    // A pattern search, as the loss has no gradient.
    let present = sets[0][0][0].0.rates_mut().to_vec();
    let (mut rates, mut least) = (present.clone(), Score::of(&mut sets[0], &present).loss);
    for factor in [2.0, 1.4, 1.15, 1.05, 1.4, 1.15, 1.05, 1.02] {
        let mut before = f64::INFINITY;
        while least < 0.999 * before {
            before = least;
            for (index, factor) in (0..rates.len()).flat_map(|x| [(x, factor), (x, 1.0 / factor)]) {
                let mut trial = rates.clone();
                trial[index] *= factor;
                let loss = Score::of(&mut sets[0], &trial).loss;
                (rates, least) = if loss < least { (trial, loss) } else { (rates, least) };
            }
        }
    }
    let scores = [present, rates].map(|rates| sets.each_mut().map(|set| Score::of(set, &rates)));
    Ok(Fit { rates: sets[0][0][0].0.describe_rates(), scores })
}

impl Score {
    fn of(products: &mut [Ways], rates: &[f64]) -> Self {
        let count = products.len() as f64;
        let mut score = Self { products: products.len(), worst: 1.0, ..Self::default() };
        for ways in products {
            let logs = ways.iter_mut().map(|(model, way)| {
                model.rates_mut().copy_from_slice(rates);
                (model.time(way.kernel, way.split).ln(), (way.seconds * CYCLES_PER_SECOND).ln())
            });
            let logs: Vec<_> = logs.collect();
            let best = logs.iter().map(|way| way.1).fold(f64::INFINITY, f64::min);
            let chosen = logs.iter().fold(logs[0], |a, &b| if b.0 < a.0 { b } else { a });
            let odds = |way: &(f64, f64)| ((chosen.0 - way.0) / DOUBT).exp();
            let regret = logs.iter().map(|way| odds(way) * (way.1 - best)).sum::<f64>()
                / logs.iter().map(odds).sum::<f64>();
            let error =
                logs.iter().map(|way| (way.0 - way.1).powi(2)).sum::<f64>() / logs.len() as f64;
            score.mean += (best - chosen.1) / count;
            score.worst = score.worst.min((best - chosen.1).exp());
            score.error += error / count;
            score.loss += (regret + CALIBRATION * error) / count;
        }
        Self { mean: score.mean.exp(), error: score.error.sqrt(), ..score }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\nrates    products       of the best  worst  error", self.rates)?;
        for (rates, scores) in ["present", "new"].into_iter().zip(self.scores) {
            for (set, score) in ["fitted", "held out"].into_iter().zip(scores) {
                let Score { products, mean, worst, error, .. } = score;
                let error = 100.0 * error;
                writeln!(f, "{rates:8} {products:4} {set:9} {mean:11.3} {worst:6.2} {error:5.1}%")?;
            }
        }
        Ok(())
    }
}
