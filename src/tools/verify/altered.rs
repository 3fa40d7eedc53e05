//! A device seen through a wrapper that lowers its limits or edits its work.

use crate::{
    api::device::Device,
    backend::{Backend, Buffer, Commands, DeviceInfo, Dispatch, Pending, Program, Stopwatch},
    base::{
        caps::Caps,
        error::{Result, ensure},
    },
    ops::Spec,
};

/// Ceilings on the fields of [`Caps`] that make the scheduler cut a product into chunks or waves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub binding_bytes: u64,
    pub grid: u32,
    pub submission_work: u64,
    /// No ceiling, but their number.
    pub processors: Option<u32>,
}

impl Limits {
    pub const NONE: Self = Self {
        binding_bytes: u64::MAX,
        grid: u32::MAX,
        submission_work: u64::MAX,
        processors: None,
    };
}

/// Sees each launch's dispatches before they are bound.
pub(crate) type Edit = Box<dyn Fn(&mut Vec<Dispatch>) -> Result<()> + Send + Sync>;

struct Altered {
    inner: Device,
    caps: Caps,
    edit: Edit,
}

pub(crate) fn altered(inner: &Device, caps: Caps, edit: Edit) -> Device {
    Device::new(Box::new(Altered { inner: inner.clone(), caps, edit }), None)
}

/// `device` held to `limits`. The real device would accept a dispatch beyond them, so this refuses.
pub(super) fn limited(device: &Device, limits: Limits) -> Device {
    let mut caps = device.backend().caps().clone();
    caps.binding_bytes = caps.binding_bytes.min(limits.binding_bytes);
    caps.grid = caps.grid.map(|blocks| blocks.min(limits.grid));
    caps.submission_work = caps.submission_work.min(limits.submission_work);
    caps.processors = limits.processors.unwrap_or(caps.processors);
    let Caps { binding_bytes, binding_alignment, grid: most, .. } = caps;

    let check = move |Dispatch { grid, tensors, .. }: &Dispatch| {
        let fits = grid[0] <= most[0] && grid[1] <= most[1] && grid[2] <= most[1];
        ensure!(fits, Internal, "a grid of {grid:?} is over the limit of {most:?}");
        for tensor in tensors.iter().filter(|tensor| !tensor.layout.is_empty()) {
            let first = tensor.layout.offset as u64 * u64::from(tensor.ty.bits()) / 8;
            let start = first - first % u64::from(binding_alignment);
            let bytes = tensor.ty.bytes(tensor.layout.end()) as u64 - start;
            let fits = bytes <= binding_bytes;
            ensure!(
                fits,
                Internal,
                "a binding of {bytes} bytes is over the limit of {binding_bytes}"
            );
        }
        Ok(())
    };
    altered(device, caps, Box::new(move |dispatches| dispatches.iter().try_for_each(check)))
}

impl Backend for Altered {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.inner.backend().allocate(bytes)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.inner.backend().write(buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.inner.backend().read(buffer, offset, bytes)
    }

    fn read_async<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        to: &'a mut [u8],
    ) -> Pending<'a> {
        self.inner.backend().read_async(buffer, offset, to)
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        self.inner.runtime.program(spec)
    }

    fn bind(&self, mut dispatches: Vec<Dispatch>) -> Result<Commands> {
        (self.edit)(&mut dispatches)?;
        self.inner.backend().bind(dispatches)
    }

    fn join(&self, parts: &[Commands]) -> Result<Commands> {
        self.inner.backend().join(parts)
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        self.inner.backend().submit(commands)
    }

    fn wait(&self) -> Result<()> {
        self.inner.wait()
    }

    fn wait_async(&self) -> Pending<'_> {
        self.inner.backend().wait_async()
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        self.inner.backend().stopwatch(sequence)
    }
}
