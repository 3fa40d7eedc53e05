//! Vulkan, Metal, Direct3D 12, OpenGL and WebGPU through wgpu.

mod adapter;
mod bindings;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod browser;
mod commands;
mod context;
mod pipeline;
#[cfg(test)]
mod tests;
mod transfer;
mod turns;

use std::{
    mem,
    sync::{Arc, Mutex},
};

use wgpu::BufferUsages;

use self::{
    commands::{Recorded, Timer},
    context::Context,
    pipeline::Pipelines,
    turns::{Turns, object},
};
use super::{Backend, Buffer, Commands, DeviceInfo, Dispatch, Options, Program, Stopwatch, probe};
use crate::{
    base::{
        caps::{Caps, ShaderCompiler},
        error::{Error, Result, ensure, error},
        sync::{IN_BROWSER, caught, lock},
    },
    ops::{Spec, gemm::Family},
};

pub(crate) struct Wgpu {
    info: DeviceInfo,
    caps: Caps,
    context: Context,
    runtime_checks: bool,
    /// Whether a dispatch may have writable bindings that overlap. WebGPU says no, and wgpu yes.
    binds_overlaps: bool,
    turns: Turns,
    /// The kernels that a browser has refused since this was last asked.
    late_refusals: Arc<Mutex<Vec<(Spec, Error)>>>,
}

impl Wgpu {
    pub async fn list() -> Result<Vec<DeviceInfo>> {
        let adapters = adapter::adapters().await?;
        Ok(adapters.iter().enumerate().map(|(i, adapter)| adapter::describe(i, adapter)).collect())
    }

    /// The adapter that is asked for, or else the first that works.
    pub async fn open(options: &Options) -> Result<Self> {
        let adapters = adapter::adapters().await?;
        let (first, last) = (options.index.unwrap_or(0), adapters.len() - 1);
        ensure!(first <= last, Unavailable, "there is no wgpu device {first}: the last is {last}");
        let why = match Self::open_adapter(options, first, &adapters[first]).await {
            Err(why) if options.index.is_none() => why,
            outcome => return outcome,
        };
        for (index, adapter) in adapters.iter().enumerate().skip(1) {
            if let Ok(backend) = Self::open_adapter(options, index, adapter).await {
                log::warn!("using {}, as {why}", backend.info);
                return Ok(backend);
            }
        }
        Err(why)
    }

    async fn open_adapter(
        options: &Options,
        index: usize,
        adapter: &wgpu::Adapter,
    ) -> Result<Self> {
        let info = adapter::describe(index, adapter);
        ensure!(
            options.allow_software || !info.software,
            Unavailable,
            "{} is a software adapter, used only when wgpu is asked for by name",
            info.name
        );
        // SAFETY: this accepts that wgpu's experimental features may have faults. We ask only for
        // cooperative matrices, use them only in our own shaders, and probe them first.
        let experimental = unsafe { wgpu::ExperimentalFeatures::enabled() };
        let request = async |experimental| {
            let descriptor = Self::descriptor(adapter, options, experimental);
            let outcome = caught(async { adapter.request_device(&descriptor).await }).await;
            outcome.ok_or("wgpu panicked".to_string())?.map_err(|why| why.to_string())
        };
        let mut opened = request(experimental).await;
        // wgpu offers the matrices of a driver that lists shapes but lacks the feature, and panics.
        if let Err(why) = &opened
            && adapter.features().contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
        {
            log::warn!("opening {} again without cooperative matrices: {why}", info.name);
            opened = request(wgpu::ExperimentalFeatures::disabled()).await;
        }
        let (device, queue) =
            opened.map_err(|why| error!(Unavailable, "cannot open {}: {why}", info.name))?;
        Self::new(options, adapter, info, Context::own(device, queue)).proven().await
    }

    pub fn descriptor(
        adapter: &wgpu::Adapter,
        options: &Options,
        experimental_features: wgpu::ExperimentalFeatures,
    ) -> wgpu::DeviceDescriptor<'static> {
        let matrices = experimental_features.is_enabled() && !options.no_cooperative_matrices;
        let (required_features, required_limits) =
            adapter::requirements(adapter, options.minimum_limits, matrices);
        wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            experimental_features,
            ..Default::default()
        }
    }

    pub fn adopt(
        options: &Options,
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Result<Self> {
        let info = adapter::describe(0, adapter);
        let computes = device.limits().max_compute_invocations_per_workgroup > 0;
        ensure!(
            computes && adapter::has_compute_shaders(adapter),
            NotSupported,
            "this device of {} has no compute shaders: request it with `interop::wgpu::descriptor`",
            info.name
        );
        let context = Context::borrowed(device.clone(), queue.clone());
        let backend = Self::new(options, adapter, info, context);
        if IN_BROWSER { Ok(backend) } else { pollster::block_on(backend.proven()) }
    }

    fn new(options: &Options, adapter: &wgpu::Adapter, info: DeviceInfo, context: Context) -> Self {
        Self {
            info,
            caps: adapter::caps(adapter, &context.device, options),
            context,
            runtime_checks: options.runtime_checks,
            binds_overlaps: !IN_BROWSER,
            turns: Turns::new(adapter.get_info().backend == wgpu::Backend::Gl),
            late_refusals: Arc::default(),
        }
    }

    async fn proven(mut self) -> Result<Self> {
        if self.caps.wgsl().is_some_and(|wgsl| wgsl.compiler == ShaderCompiler::Fxc) {
            log::warn!(
                "FXC compiles slowly, so kernels are smaller: put dxcompiler.dll on the PATH"
            );
        }
        // A software adapter imitates everything, and runtime checks would skew the race.
        let doubted = (!self.info.software && !self.runtime_checks).then_some(Family::WgslCoop);
        self.caps = probe::proven(&self, doubted).await?;
        Ok(self)
    }

    pub fn device_and_queue(&self) -> (wgpu::Device, wgpu::Queue) {
        (self.context.device.clone(), self.context.queue.clone())
    }

    pub fn wrap(&self, buffer: &wgpu::Buffer) -> Result<Buffer> {
        self.turns.create(|| Ok(buffer.clone()))
    }

    pub fn buffer<'a>(&self, buffer: &'a Buffer) -> Result<&'a wgpu::Buffer> {
        object(buffer)
    }

    pub fn record(&self, commands: &Commands, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let (_turn, launch) = (self.turns.take_if_single_file()?, object::<Recorded>(commands)?);
        self.context.guard("recording", || launch.record(encoder))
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
        let _turn = self.turns.take_if_single_file()?;
        self.context.write(object(buffer)?, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let _turn = self.turns.take_if_single_file()?;
        self.context.read(object(buffer)?, offset, bytes)
    }

    #[cfg(all(target_family = "wasm", target_os = "unknown"))]
    fn read_async<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        to: &'a mut [u8],
    ) -> super::Pending<'a> {
        Box::pin(async move { browser::read(&self.context, object(buffer)?, offset, to).await })
    }

    fn distance(&self, first: &Buffer, second: &Buffer) -> Option<i128> {
        (self.buffer(first).ok()? == self.buffer(second).ok()?).then_some(0)
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        self.turns.create(|| Pipelines::new(self, spec))
    }

    fn late_refusals(&self) -> Vec<(Spec, Error)> {
        mem::take(&mut lock(&self.late_refusals))
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        self.turns.create(|| Recorded::new(self, &dispatches))
    }

    fn join(&self, parts: &[Commands]) -> Result<Commands> {
        let parts: Vec<&Recorded> = parts.iter().map(object).collect::<Result<_>>()?;
        self.turns.create(|| Ok(Recorded::joined(&parts)))
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        let _turn = self.turns.take()?;
        object::<Recorded>(commands)?.submit(&self.context, &self.caps)
    }

    fn wait(&self) -> Result<()> {
        let _turn = self.turns.take_if_single_file()?;
        self.context.wait()
    }

    #[cfg(all(target_family = "wasm", target_os = "unknown"))]
    fn wait_async(&self) -> super::Pending<'_> {
        Box::pin(browser::wait(&self.context))
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        let sequence: Vec<&Recorded> = sequence.iter().map(object).collect::<Result<_>>()?;
        let timer = self.turns.create(|| Timer::new(&self.context))?;
        Ok(Box::new(move || {
            let _turn = self.turns.take()?;
            object::<Timer>(&timer)?.time(&self.context, &self.caps, &sequence)
        }))
    }
}
