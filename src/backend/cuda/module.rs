//! A kernel that is loaded on a card, and a call of it.

use std::{
    ffi::{CString, c_void},
    ptr::null_mut,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute::*, CUmodule, CUstream};

use super::{
    driver::{Context, Memory, Relaxed, check},
    library::{LaunchAttribute, LaunchConfig, TensorMap},
    tensor_map,
};
use crate::{
    backend::{Dispatch, Program},
    base::error::{Result, ensure},
    codegen::{
        language::Language,
        source::{HopperLaunch, Needs, Source},
    },
    schedule::Argument,
};

/// A kernel must ask for more shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

pub(super) struct Module {
    context: Arc<Context>,
    module: CUmodule,
    function: CUfunction,
    name: String,
    needs: Needs,
    /// Whether it may be launched before the kernel ahead of it has ended.
    overlaps: bool,
    /// Whether the device holds it for as long as that lives.
    is_kept: AtomicBool,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Module {}
// SAFETY: nothing changes a module once it is loaded.
unsafe impl Sync for Module {}

impl Module {
    /// `code` is what NVRTC made: a whole CUBIN, or PTX.
    pub fn load(
        context: &Arc<Context>,
        name: String,
        needs: Needs,
        mut code: Vec<u8>,
        overlaps: bool,
    ) -> Result<Self> {
        let (card, shared_bytes) = (&context.card, needs.shared_bytes);
        ensure!(
            shared_bytes <= card.shared_bytes,
            NotSupported,
            "{name} needs {shared_bytes} bytes of shared memory, but {} has {}: \
             compile for sm_{} instead",
            card.name,
            card.shared_bytes,
            card.arch
        );
        let _current = (context.enter()?, Relaxed::new());
        let (mut module, function) = (null_mut(), null_mut());
        code.push(0);
        // SAFETY: a CUBIN holds its own length, and PTX ends at the zero just added.
        let status = unsafe { sys::cuModuleLoadData(&mut module, code.as_ptr().cast()) };
        check(status, format_args!("load {name}"))?;

        let mut loaded = Self {
            context: context.clone(),
            module,
            function,
            name,
            needs,
            overlaps,
            is_kept: false.into(),
        };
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
        // If the stream cannot be waited for, it stays until the context goes.
        _ = self.context.wait().and_then(|()| {
            // SAFETY: no call holds the module, and none is still running.
            self.context.call("unload a kernel", || unsafe { sys::cuModuleUnload(self.module) })
        });
    }
}

/// A dispatch with its parameter block worked out. It keeps its kernel and buffers alive.
pub(super) struct Call {
    dispatch: Dispatch,
    params: Vec<u8>,
    /// Those of A, B and D, or none.
    maps: Vec<TensorMap>,
    /// A list's.
    table: Option<Memory>,
}

fn block_of(dispatch: &Dispatch) -> Result<Vec<u8>> {
    let tensors = dispatch.tensors.iter().map(|tensor| {
        let address = tensor.buffer.get::<Memory>()?.address();
        Ok(Argument { address, layout: tensor.layout, used: tensor.used })
    });
    Ok(dispatch.params.encode(Language::Cuda, tensors.collect::<Result<Vec<_>>>()?.into_iter()))
}

impl Call {
    pub fn new(mut dispatch: Dispatch) -> Result<Self> {
        let Module { context, needs: Needs { hopper, .. }, .. } = dispatch.program.get()?;
        let table = (!dispatch.members.is_empty()).then(|| {
            let bytes = dispatch.table(block_of)?;
            let table = Memory::zeroed(context, bytes.len())?;
            table.write(&bytes).map(|()| table)
        });
        let table = table.transpose()?;
        let params = match &table {
            Some(table) => dispatch.list_at(table.address()),
            None => block_of(&dispatch)?,
        };
        let boxes = dispatch.tensors.iter().zip(hopper.iter().flat_map(|hopper| hopper.boxes));
        let maps = boxes.map(|(tensor, shape)| {
            tensor_map::encode(context, tensor, shape, &dispatch.params.words)
        });
        let maps = maps.collect::<Result<_>>()?;
        // A precompiled plan counts on a typical card, and persistent blocks must all fit at once.
        if let Some(HopperLaunch { cluster, .. }) = *hopper {
            let most = (context.card.processors / cluster).max(1) * cluster;
            dispatch.grid[0] = dispatch.grid[0].min(most);
        }
        Ok(Self { params, maps, table, dispatch })
    }

    /// Its kernel, the first time that any call of that is asked.
    pub fn newly_kept(&self) -> Option<Program> {
        let program = &self.dispatch.program;
        let was_kept = program.get::<Module>().ok()?.is_kept.swap(true, Ordering::Relaxed);
        (!was_kept).then(|| program.clone())
    }

    pub fn touches_own_memory(&self) -> bool {
        self.table.is_some()
            || self.dispatch.tensors.iter().any(|x| x.buffer.get().is_ok_and(Memory::is_owned))
    }

    /// The context must be current, and `stream` one of its own.
    pub fn launch(&self, stream: CUstream) -> Result<()> {
        let module: &Module = self.dispatch.program.get()?;
        let grid = self.dispatch.grid;
        if grid.contains(&0) {
            return Ok(());
        }
        let attributes = [
            if module.overlaps {
                LaunchAttribute::DEPENDENT_LAUNCH
            } else {
                LaunchAttribute::IGNORED
            },
            match module.needs.hopper {
                Some(HopperLaunch { cluster: blocks @ 2.., .. }) => {
                    LaunchAttribute::cluster(blocks)
                }
                _ => LaunchAttribute::IGNORED,
            },
        ];
        let config = LaunchConfig {
            grid,
            block: [module.needs.threads, 1, 1],
            shared_bytes: module.needs.shared_bytes,
            stream,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        };
        let launch = module.context.card.functions.launch;
        let mut arguments: [*mut c_void; 2] =
            [self.params.as_ptr().cast_mut().cast(), self.maps.as_ptr().cast_mut().cast()];
        // SAFETY: the kernel's arguments are the struct that `params` encodes and, if it has any, the
        // maps; the driver copies them before it returns. Each layout was checked to lie within its
        // buffer, and buffers are freed only after the work that is on the stream.
        let status =
            unsafe { launch(&config, module.function, arguments.as_mut_ptr(), null_mut()) };
        check(status, format_args!("launch {}", module.name))
    }
}
