//! A card that is not there: it plans products, but runs none.

use super::{
    Backend, BackendKind, Buffer, Commands, DeviceInfo, Dispatch, Handle, Options, Program,
    Stopwatch,
};
use crate::{
    base::{
        caps::{Api, Caps, WgslCaps},
        error::{Result, error},
    },
    codegen::source::Source,
    ops::Spec,
};

/// What becomes of each kernel that a plan needs.
type Sink = Box<dyn Fn(&Spec, &Source) -> Result<()> + Send + Sync>;

pub(crate) struct Absent {
    info: DeviceInfo,
    caps: Caps,
    sink: Sink,
    ignores_launches: bool,
}

impl Absent {
    pub fn new(name: String, driver: String, caps: Caps, sink: Sink) -> Self {
        let backend = if caps.wgsl().is_some() { BackendKind::Wgpu } else { BackendKind::Cuda };
        let info =
            DeviceInfo { backend, index: 0, name, driver, pci_address: None, software: true };
        Self { info, caps, sink, ignores_launches: false }
    }

    /// Lets a program go through its launches, for the sake of their kernels. Reading still fails.
    #[cfg(feature = "cuda-unpinned")]
    pub fn ignoring_launches(self) -> Self {
        Self { ignores_launches: true, ..self }
    }

    /// A stand-in that compiles nothing.
    pub fn named(card: &str, options: &Options) -> Result<Self> {
        let mut caps = Caps::named(card)?;
        match &mut caps.api {
            &mut Api::Wgsl(WgslCaps { class, compiler, .. }) if options.minimum_limits => {
                caps = Caps::webgpu(WgslCaps { class, compiler, ..WgslCaps::default() });
            }
            Api::Wgsl(wgsl) if options.no_cooperative_matrices => wgsl.cooperative.clear(),
            _ => {}
        }
        let name = format!("{card}, planning only");
        Ok(Self::new(name, "none".into(), caps, Box::new(|_, _| Ok(()))))
    }

    /// Anything that could pass for a result is refused.
    fn refuse<T>() -> Result<T> {
        Err(error!(
            Unavailable,
            "this device stands in for a card: it makes plans, but cannot run them"
        ))
    }
}

impl Backend for Absent {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, _bytes: usize) -> Result<Buffer> {
        Ok(Handle::new(()))
    }

    fn write(&self, _buffer: &Buffer, _bytes: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, _buffer: &Buffer, _offset: usize, _bytes: &mut [u8]) -> Result<()> {
        Self::refuse()
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        (self.sink)(spec, &spec.source(&self.caps)?).map(|()| Handle::new(spec.clone()))
    }

    fn bind(&self, _dispatches: Vec<Dispatch>) -> Result<Commands> {
        if self.ignores_launches { Ok(Handle::new(())) } else { Self::refuse() }
    }

    fn join(&self, _parts: &[Commands]) -> Result<Commands> {
        self.bind(vec![])
    }

    fn submit(&self, _commands: &Commands) -> Result<()> {
        if self.ignores_launches { Ok(()) } else { Self::refuse() }
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn stopwatch<'a>(&'a self, _sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        Self::refuse()
    }
}
