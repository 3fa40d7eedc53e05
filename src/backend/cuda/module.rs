//! A kernel that is loaded on a card, and a call of it.

use std::{
    ffi::{CString, c_void},
    ptr::null_mut,
    sync::Arc,
};

use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute::*, CUmodule, CUstream};

use super::driver::{Context, Memory, check};
use crate::{
    backend::Dispatch,
    error::{Result, ensure},
    expr::Language,
    kernel::{Argument, Source},
};

/// A kernel must ask for more shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

pub(super) struct Module {
    context: Arc<Context>,
    module: CUmodule,
    function: CUfunction,
    name: String,
    threads: u32,
    shared_bytes: u32,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Module {}
// SAFETY: nothing changes a module once it is loaded.
unsafe impl Sync for Module {}

impl Module {
    /// `code` is what NVRTC made of `source`: a whole CUBIN, or PTX.
    pub fn load(context: &Arc<Context>, source: Source, mut code: Vec<u8>) -> Result<Self> {
        let Source { name, threads, shared_bytes, .. } = source;
        let card = &context.card;
        ensure!(
            shared_bytes <= card.shared_bytes,
            NotSupported,
            "{name} needs {shared_bytes} bytes of shared memory, but {} has {}: \
             compile for sm_{} instead",
            card.name,
            card.shared_bytes,
            card.arch
        );
        let _current = context.enter()?;
        let (mut module, function) = (null_mut(), null_mut());
        code.push(0);
        // SAFETY: a CUBIN holds its own length, and PTX ends at the zero just added.
        let status = unsafe { sys::cuModuleLoadData(&mut module, code.as_ptr().cast()) };
        check(status, format_args!("load {name}"))?;

        let mut loaded =
            Self { context: context.clone(), module, function, name, threads, shared_bytes };
        let entry = CString::new(Source::ENTRY).unwrap_or_default();
        // SAFETY: the module was just loaded, and the name is a C string.
        let status =
            unsafe { sys::cuModuleGetFunction(&mut loaded.function, module, entry.as_ptr()) };
        check(status, format_args!("find the entry of {}", loaded.name))?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function was just found.
            let status =
                unsafe { sys::cuFuncSetAttribute(loaded.function, limit, shared_bytes as i32) };
            check(status, format_args!("give {} its shared memory", loaded.name))?;
        }
        Ok(loaded)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        _ = self.context.wait();
        // SAFETY: no call holds the module, and none is still running.
        _ = self.context.call("unload a kernel", || unsafe { sys::cuModuleUnload(self.module) });
    }
}

/// A dispatch with its parameter block worked out. It keeps its kernel and buffers alive.
pub(super) struct Call {
    dispatch: Dispatch,
    params: Vec<u8>,
}

impl Call {
    pub fn new(dispatch: Dispatch) -> Result<Self> {
        let tensors = dispatch.tensors.iter().map(|tensor| {
            let address = tensor.buffer.get::<Memory>()?.address();
            Ok(Argument { address, layout: tensor.used.then_some(tensor.layout) })
        });
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        Ok(Self { params: dispatch.params.encode(Language::Cuda, tensors.into_iter()), dispatch })
    }

    /// The context must be current, and `stream` one of its own.
    pub fn launch(&self, stream: CUstream) -> Result<()> {
        let Module { function, name, threads, shared_bytes, .. } = self.dispatch.program.get()?;
        let [x, y, z] = self.dispatch.grid;
        if [x, y, z].contains(&0) {
            return Ok(());
        }
        let mut arguments = [self.params.as_ptr().cast_mut().cast::<c_void>()];
        // SAFETY: the kernel's one argument is the struct that `params` encodes, which the driver
        // copies before it returns. Each layout was checked to lie within its buffer, and buffers
        // are freed only after the work that is on the stream.
        let status = unsafe {
            let arguments = arguments.as_mut_ptr();
            sys::cuLaunchKernel(
                *function,
                x,
                y,
                z,
                *threads,
                1,
                1,
                *shared_bytes,
                stream,
                arguments,
                null_mut(),
            )
        };
        check(status, format_args!("launch {name}"))
    }
}
