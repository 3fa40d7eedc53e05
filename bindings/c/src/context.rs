//! A device, and where its work goes: on a stream, or into a graph.

use std::{
    ffi::{CString, c_char, c_void},
    mem::MaybeUninit,
    sync::{Mutex, PoisonError},
};

use warptile::{Device, DeviceOptions, Launch, Result, interop::cuda};
use warptile_bindings::{Stream, ensure, error, run};

use crate::{
    create, destroy, or_zeros, required,
    status::{Status, report},
    text,
};

/// A device, and where operations on it go.
pub struct Context {
    pub(crate) device: Device,
    name: CString,
    stream: Option<Stream>,
    recorded: Option<Mutex<Vec<Launch>>>,
}

/// Operations that one call replays.
pub struct Graph {
    launch: Launch,
    device: Device,
}

/// Which device to open. Zeros give the best: CUDA, else a GPU through wgpu, else the CPU.
#[repr(C)]
pub struct Options {
    /// "cuda", "wgpu" or "cpu".
    backend: *const c_char,
    /// The device's number within the backend.
    index: usize,
    /// On the CPU, how many threads work. 0 is one for each core.
    threads: usize,
    /// Where the choices of tuning are kept.
    tuning_file: *const c_char,
    /// Whether to tune each class of product when it is first used.
    tune: bool,
    /// On CUDA, a folder from `warptile precompile`, in place of NVRTC.
    precompiled: *const c_char,
    /// Room for later options. Leave it zero.
    reserved: [u64; 8],
}

impl Context {
    fn derived(&self, stream: Option<Stream>, records: bool) -> Self {
        let (device, name) = (self.device.clone(), self.name.clone());
        Self { device, name, stream, recorded: records.then(Mutex::default) }
    }

    /// Whether its work may be put off, to a graph of ours or of the caller's.
    pub(crate) fn may_record(&self) -> bool {
        self.recorded.is_some() || self.stream.is_some()
    }

    pub(crate) fn enqueue(&self, launch: Launch) -> Result<()> {
        // SAFETY: `wt_on_stream` asks for a valid stream, and for the context to outlive its work.
        let Some(recorded) = &self.recorded else { return unsafe { run(&launch, self.stream) } };
        recorded.lock().unwrap_or_else(PoisonError::into_inner).push(launch);
        Ok(())
    }
}

/// Opens a device. `options` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_open(
    options: Option<&Options>,
    context: Option<&mut MaybeUninit<*mut Context>>,
) -> Status {
    create(context, || {
        // SAFETY: zeros are null pointers, numbers and false.
        let Options { backend, index, threads, tuning_file, tune, precompiled, .. } =
            unsafe { or_zeros(options, |own| own.reserved) }?;
        // SAFETY: they are C strings or null, as the header asks.
        let [backend, file, folder] =
            [backend, tuning_file, precompiled].map(|x| unsafe { text(x) });
        let mut own = Device::options().threads(threads).tune_on_first_use(tune);
        own = backend?.map(str::parse).transpose()?.into_iter().fold(own, DeviceOptions::backend);
        own = Some(index).filter(|&x| x > 0).into_iter().fold(own, DeviceOptions::index);
        own = file?.into_iter().fold(own, DeviceOptions::tuning_file);
        own = folder?.into_iter().fold(own, DeviceOptions::precompiled);
        let device = own.open()?;
        let name = CString::new(device.info().to_string()).unwrap_or_default();
        Ok(Context { device, name, stream: None, recorded: None })
    })
}

/// Another context of the same CUDA device, whose operations go on `stream`: a `cudaStream_t` or a
/// `CUstream` of that card, which may be capturing. It is cheap, and takes no tensor on the host.
/// Close the device's last context only after that work has run.
#[unsafe(no_mangle)]
pub extern "C" fn wt_on_stream(
    context: Option<&Context>,
    stream: *mut c_void,
    derived: Option<&mut MaybeUninit<*mut Context>>,
) -> Status {
    create(derived, || {
        let context = required("the context", context)?;
        cuda::stream(&context.device)?;
        Ok(context.derived(Some(Stream(stream.expose_provenance())), false))
    })
}

/// Another context of the same device, whose operations do not run, but are kept for `wt_graph_new`.
/// Their tensors must be on the device, and those in your own memory must outlive the graph.
#[unsafe(no_mangle)]
pub extern "C" fn wt_recorder(
    context: Option<&Context>,
    derived: Option<&mut MaybeUninit<*mut Context>>,
) -> Status {
    create(derived, || Ok(required("the context", context)?.derived(None, true)))
}

/// Its backend, number, name and driver. The text lasts as long as the context.
#[unsafe(no_mangle)]
pub extern "C" fn wt_describe(context: Option<&Context>) -> *const c_char {
    context.map_or(c"", |context| &context.name).as_ptr()
}

/// Blocks until the work on the device's own stream or queue has run.
#[unsafe(no_mangle)]
pub extern "C" fn wt_wait(context: Option<&Context>) -> Status {
    report(|| required("the context", context)?.device.wait())
}

/// Frees a context, or does nothing for null. Tensors and graphs keep its device open.
#[unsafe(no_mangle)]
pub extern "C" fn wt_close(context: Option<Box<Context>>) {
    destroy(context);
}

/// Joins what `recorder` has been given so far.
#[unsafe(no_mangle)]
pub extern "C" fn wt_graph_new(
    recorder: Option<&Context>,
    graph: Option<&mut MaybeUninit<*mut Graph>>,
) -> Status {
    create(graph, || {
        let Context { device, recorded, .. } = required("the recorder", recorder)?;
        let recorded = recorded.as_ref().ok_or_else(|| {
            error!(InvalidProblem, "the context records nothing: make one with wt_recorder")
        })?;
        let launches = recorded.lock().unwrap_or_else(PoisonError::into_inner);
        let launch = warptile::Graph::new(device, launches.iter())?.into();
        Ok(Graph { launch, device: device.clone() })
    })
}

/// Enqueues a graph's operations in one call. `context` is any of the graph's device.
#[unsafe(no_mangle)]
pub extern "C" fn wt_graph_run(context: Option<&Context>, graph: Option<&Graph>) -> Status {
    report(|| {
        let (context, graph) = (required("the context", context)?, required("the graph", graph)?);
        ensure!(context.device.is(&graph.device), InvalidProblem, "the graph is of another device");
        context.enqueue(graph.launch.clone())
    })
}

/// Frees a graph, even while it runs, or does nothing for null.
#[unsafe(no_mangle)]
pub extern "C" fn wt_graph_free(graph: Option<Box<Graph>>) {
    destroy(graph);
}
