//! An operation with its kernels compiled.

use std::{fmt, marker::PhantomData, sync::Arc};

use super::device::Device;
use crate::{
    base::error::{Result, ensure},
    ops::{
        Schedule, Spec,
        gemm::{Kernel, Problem, SplitK},
    },
    runtime::Compiled,
};

/// A selected and compiled kernel for products of one form. It prints what it chose, and why.
///
/// ```
/// use warptile::{Device, Gemm, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [1, 1], &[3f32])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 1])?;
///
/// let accumulate = Gemm::new(&x, &x).beta(1.0);
/// let launch = accumulate.plan(&y)?.bind(&accumulate, &mut y)?;
/// launch.run()?;
/// launch.run()?;
/// assert_eq!(y.to_vec()?, [18.]);
/// # Ok::<(), warptile::Error>(())
/// ```
///
/// The other operators give a `Plan<()>`. It prints its kernels, and has their source and the size of
/// their workspace. The operator's own `bind` then finds them compiled.
#[derive(Clone)]
pub struct Plan<Choice = Kernel> {
    pub(crate) device: Device,
    planned: Planned,
    choice: PhantomData<Choice>,
}

#[derive(Clone)]
enum Planned {
    Product {
        compiled: Arc<Compiled>,
        /// The problem as it was asked for, if it was compiled in an older edition.
        asked: Option<Arc<Problem>>,
    },
    Other(Arc<Schedule>),
}

/// One of the kernels of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSource {
    /// What the log calls it.
    pub name: String,
    /// WGSL, or CUDA C++ with no `#include` left.
    pub text: String,
}

impl Plan {
    /// The kernel that multiplies.
    pub fn kernel(&self) -> Kernel {
        self.compiled().choice.kernel
    }

    /// The M, N and K of that kernel's multiply instruction.
    pub fn instruction(&self) -> [u32; 3] {
        self.compiled().choice.instruction
    }

    /// How K is split. Slices are equal numbers of whole tiles, but for the last, so there may be
    /// fewer than were asked for. No split is `Parallel(1)`.
    pub fn split_k(&self) -> SplitK {
        match (self.compiled().choice.split, self.schedule().slices) {
            (SplitK::Stream, _) if self.schedule().specs.iter().any(Spec::has_stream_k) => {
                SplitK::Stream
            }
            (SplitK::Stream, _) | (_, 0 | 1) => SplitK::NONE,
            (SplitK::Parallel(_), slices) => SplitK::Parallel(slices),
            (SplitK::Serial(_), slices) => SplitK::Serial(slices),
        }
    }

    pub(crate) fn of_product(
        device: &Device,
        compiled: Arc<Compiled>,
        asked: Option<Arc<Problem>>,
    ) -> Self {
        Self {
            device: device.clone(),
            planned: Planned::Product { compiled, asked },
            choice: PhantomData,
        }
    }

    pub(crate) fn compiled(&self) -> &Arc<Compiled> {
        let Planned::Product { compiled, .. } = &self.planned else {
            unreachable!("it has a Kernel")
        };
        compiled
    }

    /// The problem as it was asked for.
    pub(crate) fn problem(&self) -> &Problem {
        match &self.planned {
            Planned::Product { asked: Some(asked), .. } => asked,
            _ => &self.compiled().problem,
        }
    }
}

impl Plan<()> {
    pub(crate) fn of_schedule(device: &Device, schedule: Schedule) -> Self {
        Self {
            device: device.clone(),
            planned: Planned::Other(schedule.into()),
            choice: PhantomData,
        }
    }
}

impl<Choice> Plan<Choice> {
    fn schedule(&self) -> &Schedule {
        match &self.planned {
            Planned::Product { compiled, .. } => &compiled.schedule,
            Planned::Other(schedule) => schedule,
        }
    }

    /// Each kernel that a launch runs.
    pub fn source(&self) -> Result<Vec<KernelSource>> {
        let caps = self.device.backend().caps();
        ensure!(
            caps.compiles(),
            NotSupported,
            "the CPU has no kernel source: plan on a GPU or a stand-in"
        );
        let whole = |spec: &Spec| {
            Ok(KernelSource { name: spec.name(), text: spec.source(caps)?.standalone() })
        };
        self.schedule().specs.iter().map(whole).collect()
    }

    /// The device memory that a launch needs beside its operands. The device keeps and shares it,
    /// unless the caller supplies it through the operator's [`bind_allocating`](crate::Gemm::bind_allocating).
    pub fn workspace_bytes(&self) -> usize {
        self.schedule().workspace_bytes()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kernel(), self.compiled().choice.reason)?;
        match self.split_k() {
            SplitK::Stream => f.write_str("; with stream-K")?,
            split if split.slices() == 1 => {}
            SplitK::Parallel(slices) => write!(f, "; K in {slices} parallel slices")?,
            SplitK::Serial(slices) => write!(f, "; K in {slices} serial slices")?,
        }
        self.describe_steps(f)
    }
}

impl fmt::Display for Plan<()> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.schedule().specs.iter().map(Spec::name).collect();
        f.write_str(&if names.is_empty() { "nothing to do".into() } else { names.join(", ") })?;
        self.describe_steps(f)
    }
}

impl<Choice> Plan<Choice> {
    fn describe_steps(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.schedule().steps.len(), self.workspace_bytes()) {
            (0 | 1, 0) => Ok(()),
            (1, bytes) => write!(f, "; {bytes} bytes of workspace"),
            (steps, bytes) => write!(f, "; {steps} dispatches, {bytes} bytes of workspace"),
        }
    }
}

impl<Choice> fmt::Debug for Plan<Choice>
where
    Self: fmt::Display,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({self})")
    }
}
