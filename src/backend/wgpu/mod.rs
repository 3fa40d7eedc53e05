//! Vulkan, Metal, Direct3D 12 and OpenGL through wgpu.

mod adapter;
mod commands;
mod context;
mod pipeline;
mod probe;
#[cfg(test)]
mod tests;
mod turns;

use wgpu::BufferUsages;

use self::{
    commands::{Recorded, Timer},
    context::Context,
    pipeline::Pipeline,
    turns::{Turns, object},
};
use super::{Backend, Buffer, Commands, DeviceInfo, Dispatch, Options, Program, Stopwatch};
use crate::{
    caps::Caps,
    error::{Result, ensure, error},
    kernel::Spec,
};

pub(super) struct Wgpu {
    info: DeviceInfo,
    caps: Caps,
    context: Context,
    runtime_checks: bool,
    turns: Turns,
}

impl Wgpu {
    pub async fn list() -> Result<Vec<DeviceInfo>> {
        let adapters = adapter::adapters().await?;
        Ok(adapters.iter().enumerate().map(|(i, adapter)| adapter::describe(i, adapter)).collect())
    }

    pub async fn open(options: &Options) -> Result<Self> {
        let (adapters, index) = (adapter::adapters().await?, options.index);
        let adapter = adapters.get(index).ok_or_else(|| {
            error!(
                Unavailable,
                "there is no wgpu device {index}: the last is {}",
                adapters.len() - 1
            )
        })?;
        let info = adapter::describe(index, adapter);
        ensure!(
            options.allow_software || !info.software,
            Unavailable,
            "{} is a software adapter, used only when wgpu is asked for by name",
            info.name
        );
        let (required_features, required_limits) = adapter::requirements(adapter, options);
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            // SAFETY: this accepts that wgpu's experimental features may have faults. We ask only
            // for cooperative matrices, use them only in our own shaders, and test them below.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = (adapter.request_device(&descriptor).await)
            .map_err(|why| error!(Unavailable, "cannot open {}: {why}", info.name))?;
        let mut backend = Self {
            info,
            caps: adapter::caps(adapter, &device, options),
            context: Context::new(device, queue),
            runtime_checks: options.runtime_checks,
            turns: Turns::new(adapter.get_info().backend == wgpu::Backend::Gl),
        };
        backend.caps = probe::without_faulty_matrices(&backend);
        Ok(backend)
    }
}

impl Backend for Wgpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.turns.create(|| self.context.buffer(bytes, usage))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let _turn = self.turns.take_if_single_file();
        self.context.write(object(buffer)?, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let _turn = self.turns.take_if_single_file();
        self.context.read(object(buffer)?, offset, bytes)
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        self.turns.create(|| Pipeline::new(&self.context, spec, &self.caps, self.runtime_checks))
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        self.turns.create(|| Recorded::new(&self.context, &self.caps, &dispatches))
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        let _turn = self.turns.take();
        commands::submit(&self.context, &self.caps, &[object(commands)?], None)
    }

    fn wait(&self) -> Result<()> {
        let _turn = self.turns.take_if_single_file();
        self.context.wait()
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        let sequence: Vec<&Recorded> = sequence.iter().map(object).collect::<Result<_>>()?;
        let timer = self.turns.create(|| Timer::new(&self.context))?;
        Ok(Box::new(move || {
            let _turn = self.turns.take();
            object::<Timer>(&timer)?.time(&self.context, &self.caps, &sequence)
        }))
    }
}
