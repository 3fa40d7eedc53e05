//! A card that is not there: it plans products and writes their PTX into a folder, but runs none.

use std::path::Path;

use super::{folder::Folder, toolchain::Toolchain};
use crate::{
    backend::{
        Backend, BackendKind, Buffer, Commands, DeviceInfo, Dispatch, Handle, Program, Stopwatch,
    },
    caps::Caps,
    error::{Result, error},
    kernel::Spec,
};

pub(super) struct Offline {
    info: DeviceInfo,
    caps: Caps,
    toolchain: Toolchain,
    folder: Folder,
}

impl Offline {
    pub fn open(arch: u32, folder: &Path) -> Result<Self> {
        let toolchain = Toolchain::for_arch(arch)?;
        let info = DeviceInfo {
            backend: BackendKind::Cuda,
            index: 0,
            name: format!("sm_{arch}, compiling only"),
            driver: toolchain.to_string(),
            pci_address: None,
            software: true,
        };
        let (caps, folder) = (Caps::typical_cuda(arch), Folder::create(folder, arch)?);
        Ok(Self { info, caps, toolchain, folder })
    }

    /// Anything that could pass for a result is refused.
    fn refuse<T>() -> Result<T> {
        Err(error!(
            Unavailable,
            "this device only compiles: make plans on it, and run them on one opened with \
             `precompiled`"
        ))
    }
}

impl Backend for Offline {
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
        let source = spec.source(&self.caps)?;
        self.folder.write(&source, &self.toolchain.code(&source)?).map(Handle::new)
    }

    fn bind(&self, _dispatches: Vec<Dispatch>) -> Result<Commands> {
        Self::refuse()
    }

    fn submit(&self, _commands: &Commands) -> Result<()> {
        Self::refuse()
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn stopwatch<'a>(&'a self, _sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        Self::refuse()
    }
}
