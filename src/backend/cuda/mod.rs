//! NVIDIA's driver, with kernels compiled by NVRTC.

mod cache;
mod calls;
mod card;
mod discover;
pub(crate) mod driver;
pub(crate) mod event;
mod folder;
mod graph;
pub(crate) mod library;
mod memory;
mod module;
mod needs;
mod nvrtc;
mod precompiled;
mod status;
pub(super) mod store;
mod target;
pub(super) mod tensor_map;
#[cfg(test)]
mod tests;
pub(crate) mod toolchain;

use std::{
    ffi::c_void,
    sync::{Arc, Mutex},
};

pub(crate) use self::precompiled::{Precompiled, general};
use self::{
    calls::Calls,
    card::Version,
    driver::{Card, Context, Memory, TimedGraph},
    graph::Graph,
    module::{Call, Module},
    toolchain::Toolchain,
};
use super::{
    Backend, BackendKind, Buffer, Commands, DeviceInfo, Dispatch, Handle, Options, Program,
    Stopwatch, probe,
};
use crate::{
    base::{caps::Caps, error::Result},
    ops::{Spec, gemm::Family},
};

pub(crate) struct Cuda {
    info: DeviceInfo,
    caps: Caps,
    context: Arc<Context>,
    kernels: Kernels,
    /// What callers' streams and graphs may still use.
    kept: Mutex<Vec<Handle>>,
}

/// Where code comes from.
enum Kernels {
    Compiled(Toolchain),
    Precompiled(Precompiled),
}

/// A card that no installed NVRTC suits is listed too, with the reason.
pub(super) fn list() -> Result<Vec<DeviceInfo>> {
    let describe = |card: &Card| match Toolchain::for_card(card) {
        Ok(toolchain) => info(card, &toolchain.to_string()),
        Err(why) => info(card, &format!("only with precompiled kernels, as {why}")),
    };
    Ok(Card::all()?.iter().map(describe).collect())
}

pub(super) fn open(options: &Options) -> Result<Box<dyn Backend>> {
    Ok(match (options.compile_for, &options.precompiled) {
        (Some(arch), Some(folder)) => Box::new(precompiled::compiling_only(arch, folder)?),
        _ => {
            let card = Card::get(options.index.unwrap_or(0))?;
            Box::new(Cuda::new(options, card, Context::open)?.proven()?)
        }
    })
}

fn info(card: &Card, kernels: &str) -> DeviceInfo {
    DeviceInfo {
        backend: BackendKind::Cuda,
        index: card.index,
        name: card.name.clone(),
        driver: format!("CUDA {}, {kernels}", card.driver),
        pci_address: card.pci_address.clone(),
        software: false,
    }
}

impl Cuda {
    /// On the caller's stream.
    ///
    /// # Safety
    ///
    /// As for [`Context::adopt`].
    pub unsafe fn adopt(options: &Options, stream: *mut c_void) -> Result<Self> {
        // SAFETY: this is the caller's promise.
        let context = unsafe { Context::adopt(stream.cast(), options.index.unwrap_or(0)) }?;
        Self::new(options, context.card.clone(), |_| Ok(context))
    }

    /// A context takes time and memory, so it is `open`ed only if the card can get kernels.
    fn new(
        options: &Options,
        card: Card,
        open: impl FnOnce(Card) -> Result<Arc<Context>>,
    ) -> Result<Self> {
        let (info, caps, kernels) = if let Some(folder) = &options.precompiled {
            let folder = Precompiled::open(folder, &card)?;
            let info = info(&card, &format!("precompiled for sm_{}", folder.arch()));
            (info, folder.caps.clone(), Kernels::Precompiled(folder))
        } else {
            let toolchain = Toolchain::for_card(&card)?;
            // A later card that is given Hopper's PTX lacks Hopper's own instructions.
            let arch = toolchain.target.arch();
            let arch = if arch == 90 && card.arch != 90 { 89 } else { arch };
            let caps = toolchain.limit(Caps::cuda(arch, card.processors, card.shared_bytes));
            (info(&card, &toolchain.to_string()), caps, Kernels::Compiled(toolchain))
        };
        Ok(Self { info, caps, context: open(card)?, kernels, kept: Mutex::default() })
    }

    /// After a small known product, which a precompiled folder need not have.
    fn proven(mut self) -> Result<Self> {
        if self.precompiled().is_none() {
            // Only Turing has cards without tensor cores, such as the GTX 16 series.
            let doubted = (self.context.card.arch == 75).then_some(Family::Sm75);
            self.caps = pollster::block_on(probe::proven(&self, doubted))?;
        }
        Ok(self)
    }

    /// The only kernels that it has, if it has no compiler.
    pub fn precompiled(&self) -> Option<&Precompiled> {
        if let Kernels::Precompiled(folder) = &self.kernels { Some(folder) } else { None }
    }

    pub fn stream(&self) -> *mut c_void {
        self.context.stream().cast()
    }

    /// A buffer that ends with the caller's `len` bytes at `pointer`.
    pub fn wrap(&self, pointer: u64, len: usize) -> Result<Buffer> {
        Memory::foreign(&self.context, pointer, len).map(Handle::new)
    }

    pub fn address(&self, buffer: &Buffer) -> Result<u64> {
        buffer.get().map(Memory::address)
    }

    /// Whether kernels wait for their predecessors themselves, and a graph can record that.
    fn overlaps_launches(&self) -> bool {
        self.caps.cuda_arch() >= Some(90) && self.context.card.driver >= Version(12, 3)
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Memory::zeroed(&self.context, bytes).map(Handle::new)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        buffer.get::<Memory>()?.write(bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        buffer.get::<Memory>()?.read(offset, bytes)
    }

    fn distance(&self, first: &Buffer, second: &Buffer) -> Option<i128> {
        let [first, second] = [first, second].map(|buffer| self.address(buffer).ok());
        Some(i128::from(second?) - i128::from(first?))
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        let (context, overlaps) = (&self.context, self.overlaps_launches());
        let module = match &self.kernels {
            Kernels::Compiled(toolchain) => {
                let source = spec.source(&self.caps)?;
                let code = toolchain.code(&source)?;
                Module::load(context, spec.name(), source.needs, code, overlaps)
            }
            Kernels::Precompiled(folder) => folder.load(context, spec, overlaps),
        };
        module.map(Handle::new)
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        let calls = dispatches.into_iter().map(|dispatch| Call::new(dispatch).map(Arc::new));
        Ok(Handle::new(Calls { graph: None, calls: calls.collect::<Result<_>>()? }))
    }

    fn join(&self, parts: &[Commands]) -> Result<Commands> {
        let mut all = Calls { graph: None, calls: vec![] };
        for part in parts {
            all.calls.extend_from_slice(&part.get::<Calls>()?.calls);
        }
        if all.calls.len() > 1 {
            all.graph = Some(Graph::record(&self.context, |stream| all.launch(stream))?);
        }
        Ok(Handle::new(all))
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        // SAFETY: it is the context's own stream.
        unsafe { self.run_on(commands, self.context.stream()) }
    }

    fn wait(&self) -> Result<()> {
        self.context.wait()
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        let mut graph = TimedGraph::record(&self.context, |stream| {
            sequence.iter().try_for_each(|commands| commands.get::<Calls>()?.launch(stream))
        })?;
        Ok(Box::new(move || graph.time()))
    }
}

/// The size of the device's L2 cache, if it is a card that NVIDIA's driver knows.
pub(crate) fn cache_bytes(device: &DeviceInfo) -> Option<usize> {
    Card::of(device).ok().map(|card| card.cache_bytes as usize)
}
