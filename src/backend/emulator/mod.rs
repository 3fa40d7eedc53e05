//! A CUDA card or an Apple GPU for tests: the real kernels, compiled for the host against
//! `tests/emulator`.
//!
//! Each dispatch is a process of its own, so a kernel that goes astray fails only its case.

mod breaks;
mod builder;
mod general;
pub(super) mod metal;
mod operators;
mod tensor_map;
mod tests;

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    ptr,
    sync::Mutex,
};

use self::{
    builder::{Builder, Edit},
    metal::Clang,
};
use super::{
    Backend, BackendKind, Binding, Buffer, Commands, DeviceInfo, Dispatch, Handle, Program,
    Stopwatch, platforms::Parsed,
};
use crate::{
    api::device::Device,
    base::{
        caps::Caps,
        error::{Result, ensure, error},
    },
    codegen::{
        language::Language,
        source::{Needs, Source},
    },
    ops::{Spec, gemm::Family},
    schedule::Argument,
};

/// Where `tests/emulator/runtime/runtime.h` says that a dispatch's n-th buffer is.
fn address(index: usize) -> u64 {
    (1 << 40) + ((index as u64 + 1) << 36)
}

struct Emulator {
    info: DeviceInfo,
    caps: Caps,
    edit: Edit,
    /// Held throughout a submission, since launches share workspace.
    turn: Mutex<()>,
}

type Memory = Mutex<Vec<u8>>;

struct Executable {
    path: PathBuf,
    needs: Needs,
}

/// The [named](Caps::named) card, which runs only `family`, after `edit` has seen its source.
pub(crate) fn open(card: &str, family: Family, edit: Edit) -> Result<Device> {
    let info = DeviceInfo {
        backend: family.backend(),
        index: 0,
        name: format!("emulated {card}"),
        driver: "the host's C++ compiler".into(),
        pci_address: None,
        software: true,
    };
    Builder::get()?;
    if info.backend == BackendKind::Wgpu {
        Clang::get()?;
    }
    let mut caps = Caps::named(card)?;
    if family == Family::Sm90 {
        // Even in a small product, each of its blocks then takes several tiles.
        caps.processors = 2;
    }
    let emulator = Emulator { info, caps, edit, turn: Mutex::new(()) };
    Ok(Device::new(Box::new(emulator), Some(family)))
}

impl Backend for Emulator {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Handle::new(Memory::new(vec![0; bytes])))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        buffer.get::<Memory>()?.lock().unwrap()[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&buffer.get::<Memory>()?.lock().unwrap()[offset..][..bytes.len()]);
        Ok(())
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        let source = spec.source(&self.caps)?;
        let needs = source.needs;
        self.caps.check_block(needs.threads, needs.shared_bytes)?;
        let path = if self.caps.wgsl().is_some() {
            let source = Source { text: (self.edit)(&source.text), ..source };
            Clang::get()?.build(&Parsed::new(&source, &self.caps)?.msl()?)?
        } else {
            Builder::get()?.cuda(&source, self.edit)?
        };
        Ok(Handle::new(Executable { path, needs }))
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        Ok(Handle::new(dispatches))
    }

    fn join(&self, parts: &[Commands]) -> Result<Commands> {
        super::concatenated::<Dispatch>(parts)
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        let dispatches = commands.get::<Vec<Dispatch>>()?;
        let shares_memory = dispatches.len() > 1 || dispatches.iter().any(|x| x.grid[2] > 1);
        let _turn = shares_memory.then(|| self.turn.lock().unwrap());
        let language = if self.caps.wgsl().is_some() { Language::Wgsl } else { Language::Cuda };
        dispatches.iter().try_for_each(|dispatch| run(dispatch, language))
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn stopwatch<'a>(&'a self, _sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        Err(error!(NotSupported, "the emulator's speed means nothing"))
    }
}

fn run(dispatch: &Dispatch, language: Language) -> Result<()> {
    let mut buffers = Vec::<&Memory>::new();
    for tensor in [dispatch].into_iter().chain(&dispatch.members).flat_map(|own| &own.tensors) {
        let memory = tensor.buffer.get()?;
        if !buffers.iter().any(|&known| ptr::eq(known, memory)) {
            buffers.push(memory);
        }
    }
    let arguments_of = |dispatch: &Dispatch| {
        let argument = |&Binding { ref buffer, layout, used, .. }: &Binding| {
            let memory = buffer.get::<Memory>().unwrap();
            let index = buffers.iter().position(|&known| ptr::eq(known, memory)).unwrap();
            Argument { address: address(index), layout, used }
        };
        dispatch.tensors.iter().map(argument).collect::<Vec<_>>()
    };
    let block_of = |own: &Dispatch| Ok(own.params.encode(language, arguments_of(own).into_iter()));
    let arguments = arguments_of(dispatch);
    let program = dispatch.program.get::<Executable>()?;
    let maps: Vec<u8> = match language {
        Language::Cuda => {
            let boxes = program.needs.hopper.iter().flat_map(|hopper| hopper.boxes);
            (dispatch.tensors.iter().zip(&arguments).zip(boxes))
                .flat_map(|((tensor, at), shape)| {
                    tensor_map::encode(tensor, at.address, shape, &dispatch.params.words)
                })
                .collect()
        }
        // The address in each of Metal's slots. The first is for the parameters.
        Language::Wgsl => {
            let addresses = [0].into_iter().chain(arguments.iter().map(|tensor| tensor.address));
            addresses.flat_map(u64::to_le_bytes).collect()
        }
    };
    let mut before: Vec<_> = buffers.iter().map(|memory| memory.lock().unwrap().clone()).collect();
    let params = if dispatch.members.is_empty() {
        block_of(dispatch)?
    } else {
        before.push(dispatch.table(block_of)?);
        dispatch.list_at(address(buffers.len()))
    };
    let after = program.launch(dispatch.grid, [&params, &maps], &before)?;
    for ((memory, before), after) in buffers.iter().zip(before).zip(after) {
        if after != before {
            *memory.lock().unwrap() = after;
        }
    }
    Ok(())
}

impl Executable {
    /// What the buffers hold afterwards. `tests/emulator/runtime/main.cpp` describes the exchange.
    fn launch(
        &self,
        [x, y, z]: [u32; 3],
        arguments: [&[u8]; 2],
        buffers: &[Vec<u8>],
    ) -> Result<Vec<Vec<u8>>> {
        let Needs { threads, shared_bytes, hopper } = self.needs;
        let cluster = hopper.map_or(1, |hopper| hopper.cluster);
        let numbers = [x, y, z, cluster, threads, shared_bytes, buffers.len() as u32];
        let mut input: Vec<u8> =
            numbers.into_iter().flat_map(|n| u64::from(n).to_le_bytes()).collect();
        for bytes in arguments.into_iter().chain(buffers.iter().map(Vec::as_slice)) {
            input.extend((bytes.len() as u64).to_le_bytes());
            input.extend(bytes);
        }
        let mut command = Command::new(&self.path);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // If it stops reading, its own message says why.
        _ = child.stdin.take().unwrap().write_all(&input);
        let output = child.wait_with_output().unwrap();
        let fault = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            Internal,
            "the kernel ended with {}: {fault}",
            output.status
        );
        let mut rest = &output.stdout[..];
        Ok(buffers.iter().map(|buffer| rest.split_off(..buffer.len()).unwrap().to_vec()).collect())
    }
}
