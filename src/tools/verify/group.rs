//! Checks that run one after another, as they share their compiled kernels.

use std::{fmt, pin::Pin};

use super::altered::{self, Limits};
use crate::{
    api::device::Device,
    base::{
        error::{ErrorKind, Result, error},
        numeric::ElementType,
        sync::caught,
    },
    ops::gemm::{Family, Kernel},
};

/// What is wrong with a result, if anything.
pub(super) type Verdict = Result<(), String>;

/// A case under way. It waits only in a browser, for its result to come back.
pub(super) type Running<'a> = Pin<Box<dyn Future<Output = Result<Verdict>> + 'a>>;

/// One case of any kind. It prints all that is needed to repeat it.
pub(super) trait Check: fmt::Display + Send + Sync {
    fn name(&self) -> &'static str;

    /// The types of its factors, or those that it copies from and to.
    fn types(&self) -> [ElementType; 2];

    /// In bytes, if it may be too much for a device.
    fn largest_buffer(&self) -> usize {
        0
    }

    /// Compiles what it needs, and runs nothing.
    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()>;

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Sweep,
    Regressions,
    Cutlass,
    Expressions,
    SplitK,
    StreamK,
    Rewritten,
    Invariance,
    Custom,
    Complex,
    Interleaved,
    Outputs,
    Quantized,
    Attention,
    Grouped,
    Convolution,
    Copies,
    Maps,
    Rows,
    Large,
    Repeats,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sweep => "sweep",
            Self::Regressions => "regressions",
            Self::Cutlass => "cutlass",
            Self::Expressions => "expressions",
            Self::SplitK => "split-k",
            Self::StreamK => "stream-k",
            Self::Rewritten => "rewritten",
            Self::Invariance => "invariance",
            Self::Custom => "custom",
            Self::Complex => "complex",
            Self::Interleaved => "interleaved",
            Self::Outputs => "outputs",
            Self::Quantized => "quantized",
            Self::Attention => "attention",
            Self::Grouped => "grouped",
            Self::Convolution => "convolution",
            Self::Copies => "copies",
            Self::Maps => "maps",
            Self::Rows => "rows",
            Self::Large => "large",
            Self::Repeats => "repeats",
        }
    }
}

pub(crate) struct Group {
    pub(super) topic: Topic,
    /// `None` leaves the choice to selection.
    pub(super) kernel: Option<Kernel>,
    pub(super) cases: Vec<Box<dyn Check>>,
    /// Limits that the device is held to, below its own.
    pub(super) limits: Option<Limits>,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub passed: usize,
    /// Each failing case's name, and all about it.
    pub failed: Vec<(&'static str, String)>,
    pub not_run: Vec<String>,
}

impl Group {
    /// What stands for the kernel's name where selection chooses.
    pub const SELECTED: &str = "selected";

    pub(super) fn new(
        topic: Topic,
        kernel: Option<Kernel>,
        cases: impl IntoIterator<Item = impl Check + 'static>,
    ) -> Self {
        let cases = cases.into_iter().map(|case| Box::new(case) as _).collect();
        Self { topic, kernel, cases, limits: None }
    }

    pub fn family(&self) -> Option<Family> {
        self.kernel.map(|kernel| kernel.family)
    }

    pub fn name(&self) -> String {
        let kernel = self.kernel.map_or(Self::SELECTED.into(), |kernel| kernel.to_string());
        format!("{}/{kernel}", self.topic.name())
    }

    /// Compiles what the cases need, and runs none of them.
    pub(super) fn compile(&self, device: &Device) -> Result<()> {
        let device = &self.limited(device);
        self.cases.iter().try_for_each(|case| case.compile(device, self.kernel))
    }

    pub(super) async fn run(&self, device: &Device) -> Outcome {
        let device = &self.limited(device);
        let (mut outcome, largest) = (Outcome::default(), device.backend().caps().buffer_bytes);
        for case in &self.cases {
            let (name, needed) = (case.name(), case.largest_buffer());
            if needed as u64 > largest {
                let why =
                    format!("{name} needs a buffer of {needed} bytes, and {largest} is the most");
                outcome.not_run.push(why);
                continue;
            }
            // A shader compiler that panics should still be reported with the case that upset it.
            let verdict = caught(case.run(device, self.kernel)).await;
            let verdict = verdict.unwrap_or_else(|| Err(error!(Internal, "it panicked")));
            let mut fail =
                |why: &dyn fmt::Display| outcome.failed.push((name, format!("{case}\n    {why}")));
            match verdict {
                Ok(Ok(())) => outcome.passed += 1,
                Ok(Err(fault)) => fail(&fault),
                Err(why) if self.topic == Topic::Large && why.kind() == ErrorKind::OutOfMemory => {
                    outcome.not_run.push(format!("{name}: {why}"));
                }
                Err(error) => {
                    // The other cases would each wait for the same failure to compile.
                    fail(&format_args!(
                        "{:?} error, which ends this kernel's cases: {error}",
                        error.kind()
                    ));
                    break;
                }
            }
        }
        outcome
    }

    fn limited(&self, device: &Device) -> Device {
        self.limits.map_or_else(|| device.clone(), |limits| altered::limited(device, limits))
    }
}
