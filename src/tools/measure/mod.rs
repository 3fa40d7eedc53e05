//! Checks and times products and copies, beside cuBLAS if it is wanted.
//!
//! The profiler and the benchmarks share this.

mod attention;
mod bandwidth;
mod case;
mod complex;
mod convolution;
mod copy;
mod distribution;
mod fit;
mod irregular;
mod layer;
mod method;
mod nearest;
mod operands;
mod own;
#[cfg(feature = "cuda")]
mod peer;
mod quantized;
mod rate;
mod relative;
mod rows;
mod survey;
mod tuning;

use std::{
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

pub use attention::AttentionCase;
pub use bandwidth::Bandwidth;
pub use case::{Case, Format};
pub use convolution::ConvolutionCase;
pub use copy::Transpose;
use distribution::Copies;
pub use distribution::{Distribution, Values};
pub use fit::{Fit, Sample, fit};
pub use irregular::{Form, IrregularCase};
pub use method::Method;
use operands::Operands;
pub use quantized::{BlankWeights, QuantizedCase, Weighting};
pub use rate::Rate;
pub use relative::Relative;
pub use rows::{RowCase, RowOperator};
pub use survey::random_case;
pub use tuning::Comparison;

#[cfg(feature = "cuda")]
use super::cublas::{self, Cublas};
use crate::{
    api::{device::Device, plan::Plan, storage::Dynamic, tensor::Tensor},
    base::{error::Result, layout::Layout, numeric::ElementType, sync::lock},
    ops::gemm::{Family, Kernel},
    runtime::timing::{Contender, Launches, Pace, cache_bytes, is_gpu, laps},
};

/// After three idle seconds, as over a long compilation, an H100's clock is at a sixth of its speed,
/// and takes up to 0.4 s of work to recover.
const LONGEST_NAP: Duration = Duration::from_secs(2);
const WAKING: Duration = Duration::from_millis(600);

/// A device to measure.
pub struct Bench {
    device: Device,
    method: Method,
    cache_bytes: usize,
    /// When it was last known to be at work.
    busy_at: Mutex<Option<Instant>>,
    #[cfg(feature = "cuda")]
    cublas: Option<Cublas>,
}

/// What became of one way to compute a [`Case`].
#[derive(Debug)]
pub struct Measurement {
    /// The kernel, or cuBLAS's function. It is empty if none could be selected.
    pub name: String,
    /// warptile's plan, if it got as far as one.
    pub plan: Option<Plan>,
    /// Its time and check, or why it did not run.
    pub outcome: Result<Timing>,
}

/// A product that ran.
#[derive(Debug)]
pub struct Timing {
    /// The median time of one launch, with all its steps, unless the method times nothing.
    pub time: Option<Duration>,
    /// Whether its result was right.
    pub check: Check,
}

/// What a comparison with the reference found.
#[derive(Debug, PartialEq, Eq)]
pub enum Check {
    /// Nothing wrong.
    Passed,
    /// These wrong elements.
    Wrong(String),
    /// The method checks nothing, or the result overflowed as [`Case::may_overflow`] foresaw.
    Skipped,
}

/// The measurements of one [`Case`], which were taken in turns.
#[derive(Debug)]
pub struct Report {
    /// One for each kernel asked for.
    pub warptile: Vec<Measurement>,
    /// The faster of cuBLAS's two interfaces, if the bench has cuBLAS.
    pub cublas: Option<Measurement>,
}

/// A [`Measurement`] that has been checked, and lacks only its time.
struct Entry<C> {
    name: String,
    plan: Option<Plan>,
    checked: Result<(C, Check)>,
}

/// Every kernel family, of any backend.
pub fn families() -> impl Iterator<Item = Family> {
    Family::ALL.into_iter()
}

impl Bench {
    /// A bench with no peer.
    pub fn new(device: &Device, method: Method) -> Self {
        Self {
            device: device.clone(),
            method,
            cache_bytes: if method.times { cache_bytes(device.info()) } else { 0 },
            busy_at: Mutex::default(),
            #[cfg(feature = "cuda")]
            cublas: None,
        }
    }

    /// Times cuBLAS too, on the device's own card, and returns its version.
    pub fn add_cublas(&mut self) -> Result<String> {
        #[cfg(feature = "cuda")]
        return Ok(self.cublas.insert(Cublas::open(self.device.info())?).version());
        #[cfg(not(feature = "cuda"))]
        Err(crate::base::error::error!(
            Unavailable,
            "warptile was built without its `cuda` feature"
        ))
    }

    /// Checks and times each kernel on the same operands. `None` stands for the kernel that
    /// selection picks. One that fails does not stop the others.
    pub fn run(&self, case: &Case, kernels: &[Option<Kernel>]) -> Report {
        let report = self.measure(case, |operands| own::enter(operands, kernels));
        self.or_failed(report, kernels)
    }

    /// [`run`](Self::run), but warptile finds the row of Bᵀ that is nearest to each of A's, and stores
    /// no D. cuBLAS computes the product alone.
    pub fn nearest(&self, case: &Case, kernels: &[Option<Kernel>]) -> Report {
        let report = self.measure(case, |operands| nearest::enter(operands, kernels));
        self.or_failed(report, kernels)
    }

    fn or_failed(&self, report: Result<Report>, kernels: &[Option<Kernel>]) -> Report {
        report.unwrap_or_else(|why| {
            let failed = |name| Measurement { name, plan: None, outcome: Err(why.clone()) };
            #[cfg(feature = "cuda")]
            let cublas = self.cublas.as_ref().map(|_| failed(peer::NAME.into()));
            #[cfg(not(feature = "cuda"))]
            let cublas = None;
            Report { warptile: kernels.iter().map(|&k| failed(own::name(k))).collect(), cublas }
        })
    }

    /// `count` matrices of random values. Those of another `stream` differ.
    fn random(
        &self,
        ty: ElementType,
        extents: [usize; 2],
        count: usize,
        stream: u64,
    ) -> Result<Tensor<Dynamic>> {
        let layout = Layout::row_major(extents);
        let copies = Copies { ty, layout, pitch: ty.bytes(layout.len()), count };
        let bytes =
            copies.fill(self.method.distribution, self.method.seed.wrapping_add(stream << 32))?;
        Tensor::from_packed_of(&self.device, ty, [count, extents[0], extents[1]], &bytes)
    }

    /// Each contender's median time for one launch, on a GPU that is awake.
    fn race<'a>(
        &self,
        contenders: impl Iterator<Item = &'a dyn Contender>,
        copies: usize,
    ) -> Vec<Result<Duration>> {
        let (mut contenders, mut busy_at) = (contenders.peekable(), lock(&self.busy_at));
        if is_gpu(self.device.info())
            && busy_at.is_none_or(|then| then.elapsed() > LONGEST_NAP)
            && let Some(Ok(mut work)) = contenders.peek().map(|&first| first.stopwatch(copies))
        {
            let start = Instant::now();
            while start.elapsed() < WAKING && work().is_ok() {}
        }
        let Method { round, budget, warm_up, launches, .. } = self.method;
        let times = laps(contenders, copies, &Pace { round, budget, warm_up, launches });
        *busy_at = Some(Instant::now());
        times.into_iter().map(|laps| Ok(laps?.median())).collect()
    }

    fn measure(
        &self,
        case: &Case,
        own: impl FnOnce(&Operands) -> Vec<Entry<Launches<'_>>>,
    ) -> Result<Report> {
        let operands = Operands::new(&self.device, case, &self.method, self.cache_bytes)?;
        let own = own(&operands);
        #[cfg(feature = "cuda")]
        let job = self.cublas.as_ref().map(|cublas| peer::upload(cublas, &operands));
        #[cfg(feature = "cuda")]
        let peers = job.as_ref().map_or(vec![], |job| peer::enter(job, &operands));
        #[cfg(not(feature = "cuda"))]
        let peers: Vec<Entry<Launches>> = vec![];

        let contenders =
            own.iter().flat_map(Entry::contender).chain(peers.iter().flat_map(Entry::contender));
        let mut times = vec![].into_iter();
        if self.method.times {
            thread::sleep(self.method.rest);
            times = self.race(contenders, operands.copies).into_iter();
        }
        let warptile = own.into_iter().map(|entry| entry.finish(&mut times)).collect();
        let peers = peers.into_iter().map(|entry| entry.finish(&mut times));
        let peers = peers.inspect(|peer| log::info!("{}: {:?}", peer.name, peer.time()));
        let cublas = peers.min_by_key(Measurement::rank);
        Ok(Report { warptile, cublas })
    }
}

impl Measurement {
    /// Its time, unless its result was wrong.
    pub fn time(&self) -> Option<Duration> {
        self.outcome.as_ref().ok().filter(|timing| !matches!(timing.check, Check::Wrong(_)))?.time
    }

    fn passed(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|timing| timing.check == Check::Passed)
    }

    /// The least is the one to report.
    fn rank(&self) -> impl Ord + use<> {
        (!self.passed(), self.time().unwrap_or(Duration::MAX), self.outcome.is_err())
    }
}

impl Report {
    /// cuBLAS's time divided by that of `measurement`, if both results were checked and right.
    pub fn ratio(&self, measurement: &Measurement) -> Option<f64> {
        let cublas = self.cublas.as_ref().filter(|peer| peer.passed() && measurement.passed())?;
        Some(cublas.time()?.div_duration_f64(measurement.time()?))
    }
}

impl<C: Contender> Entry<C> {
    /// For a plan of `kernel`, or of the selected one, with its launches and their check.
    fn of(kernel: Option<Kernel>, outcome: Result<(Plan, C, Check)>) -> Self {
        let plan = outcome.as_ref().ok().map(|outcome| outcome.0.clone());
        let name = own::name(plan.as_ref().map(Plan::kernel).or(kernel));
        Self { name, plan, checked: outcome.map(|(_, launches, check)| (launches, check)) }
    }

    fn contender(&self) -> Option<&dyn Contender> {
        self.checked.as_ref().ok().map(|(contender, _)| contender as _)
    }

    /// Takes the next of `times`, if there was a race and this entry was in it.
    fn finish(self, times: &mut impl Iterator<Item = Result<Duration>>) -> Measurement {
        let outcome = (self.checked)
            .and_then(|(_, check)| Ok(Timing { time: times.next().transpose()?, check }));
        Measurement { name: self.name, plan: self.plan, outcome }
    }
}
