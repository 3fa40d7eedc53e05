//! The host's processor. A submission runs at once, on the caller's thread and a pool of others.
//!
//! An operator cuts its output into windows (`tiling`), hands them to `threads`, reads its tensors
//! through `matrix`, writes its loops in `simd`, and ends in the `epilogue`.
#![allow(
    clippy::needless_range_loop,
    reason = "loops over lanes and registers index several arrays"
)]

mod attention;
mod epilogue;
mod gemm;
mod matrix;
mod memory;
mod operators;
mod pass;
mod routing;
mod rows;
mod simd;
mod stencil;
#[cfg(test)]
mod tests;
mod threads;
mod tiling;
mod weights;

use std::{sync::Mutex, time::Instant};

use memory::{Locked, Memory};
use simd::Simd;
use threads::Threads;

use super::{
    Backend, BackendKind, Buffer, Commands, DeviceInfo, Dispatch, Handle, Options, Program,
    Stopwatch,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        parallel::cores,
        sync::lock,
    },
    ops::Spec,
};

/// Plans are made for this many threads whatever there are, so that their number changes no sum.
const PLANNED_THREADS: u32 = 16;
const MOST_THREADS: usize = 4096;

pub(super) struct Cpu {
    info: DeviceInfo,
    caps: Caps,
    simd: Simd,
    threads: Threads,
    /// Held by a launch of several dispatches, as those share the device's workspace.
    turn: Mutex<()>,
}

impl Cpu {
    pub fn open(options: &Options) -> Result<Self> {
        let (index, threads) = (options.index.unwrap_or(0), options.threads);
        ensure!(index == 0, Unavailable, "there is no cpu device {index}: the only one is 0");
        ensure!(
            threads <= MOST_THREADS,
            NotSupported,
            "the CPU backend can have {MOST_THREADS} threads, not {threads}"
        );
        Ok(Self::new(Simd::all()[0], if threads == 0 { cores() } else { threads }))
    }

    fn new(simd: Simd, threads: usize) -> Self {
        let plural = if threads == 1 { "" } else { "s" };
        let info = DeviceInfo {
            backend: BackendKind::Cpu,
            index: 0,
            name: format!("{} CPU", std::env::consts::ARCH),
            driver: format!("{}, {threads} thread{plural}", simd.name()),
            pci_address: None,
            software: false,
        };
        let (caps, threads) = (Caps::cpu(PLANNED_THREADS), Threads::new(threads));
        Self { info, caps, simd, threads, turn: Mutex::new(()) }
    }

    fn run(&self, dispatch: &Dispatch) -> Result<()> {
        let spec: &Spec = dispatch.program.get()?;
        let locked = Locked::new(dispatch, spec.interface())?;
        match spec {
            Spec::Multiply(spec) => self.multiply(spec, &locked),
            Spec::Pass(spec) => self.pass(spec, &locked),
            Spec::Rows(spec) => self.rows(spec, &locked),
            Spec::Attention(spec) => self.attend(spec, &locked),
            Spec::Routing(spec) => self.route(spec, &locked),
        }
    }
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Handle::new(Memory::zeroed(bytes)?))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        buffer.get::<Memory>()?.exclusive().get_mut()[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&buffer.get::<Memory>()?.shared().get()[offset..][..bytes.len()]);
        Ok(())
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        Ok(Handle::new(spec.clone()))
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        Ok(Handle::new(dispatches))
    }

    fn join(&self, parts: &[Commands]) -> Result<Commands> {
        super::concatenated::<Dispatch>(parts)
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        let dispatches = commands.get::<Vec<Dispatch>>()?;
        let _turn = (dispatches.len() > 1).then(|| lock(&self.turn));
        dispatches.iter().try_for_each(|dispatch| self.run(dispatch))
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        Ok(Box::new(move || {
            let start = Instant::now();
            sequence.iter().try_for_each(|commands| self.submit(commands))?;
            Ok(start.elapsed())
        }))
    }
}
