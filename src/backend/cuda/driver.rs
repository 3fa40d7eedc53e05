//! A card's context and stream, its memory, and timed graphs. None of this needs NVRTC.

use std::{
    marker::PhantomData,
    ptr::null_mut,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use cudarc::driver::sys::{self, CUcontext, CUevent, CUgraphExec, CUresult, CUstream};

pub(crate) use super::{card::Card, status::check};
use crate::error::{Result, ensure};

/// Unlike a blocking stream, it does not wait for other libraries' work on the default stream.
const NON_BLOCKING: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;

/// A card's primary context, which the process's other CUDA users share, and a stream of our own.
pub(crate) struct Context {
    pub card: Card,
    raw: CUcontext,
    stream: CUstream,
    turn: Mutex<()>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Context {}
// SAFETY: the driver locks its contexts and streams itself.
unsafe impl Sync for Context {}

/// Keeps a context current on this thread, and then restores the thread's own.
pub(crate) struct Current<'a>(PhantomData<(&'a Context, *const ())>);

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this pops what `enter` pushed, on the same thread.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Context {
    pub fn open(card: Card) -> Result<Arc<Self>> {
        let (mut raw, mut stream) = (null_mut(), null_mut());
        // SAFETY: the device is the driver's own, and the pointer is to a local.
        let status = unsafe { sys::cuDevicePrimaryCtxRetain(&mut raw, card.device) };
        check(status, format_args!("open {}", card.name))?;
        let mut context = Self { card, raw, stream, turn: Mutex::new(()) };
        // SAFETY: the pointer is to a local.
        context.call("create a stream", || unsafe {
            sys::cuStreamCreate(&mut stream, NON_BLOCKING)
        })?;
        context.stream = stream;
        Ok(Arc::new(context))
    }

    /// Every call to the driver or to cuBLAS needs the result to be alive.
    pub fn enter(&self) -> Result<Current<'_>> {
        // SAFETY: `self` keeps the context retained.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.raw) }, "enter its context")?;
        Ok(Current(PhantomData))
    }

    /// Makes one call to the driver within the context. `action` completes "CUDA could not".
    pub fn call(
        &self,
        action: impl std::fmt::Display,
        call: impl FnOnce() -> CUresult,
    ) -> Result<()> {
        let _current = self.enter()?;
        check(call(), action)
    }

    /// The stream on which all work runs, in order.
    pub fn stream(&self) -> CUstream {
        self.stream
    }

    /// Keeps other threads' kernels off the stream while the result is alive.
    pub fn turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        self.call("finish its work", || unsafe { sys::cuStreamSynchronize(self.stream) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.stream.is_null() {
            _ = self.wait();
            // SAFETY: nothing else holds the stream.
            _ = self.call("destroy a stream", || unsafe { sys::cuStreamDestroy_v2(self.stream) });
        }
        // SAFETY: this balances the retain in `open`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.card.device) };
    }
}

/// Device memory. It may be dropped while work on the context's stream still uses it.
pub(crate) struct Memory {
    context: Arc<Context>,
    address: u64,
    len: usize,
}

impl Memory {
    /// `len` must be positive.
    pub fn zeroed(context: &Arc<Context>, len: usize) -> Result<Self> {
        let (mut address, stream) = (0, context.stream);
        let mut allocate = || {
            // SAFETY: the pointer is to a local, and the stream is the context's.
            context.call(format_args!("allocate {len} bytes"), || unsafe {
                if context.card.memory_pools {
                    sys::cuMemAllocAsync(&mut address, len, stream)
                } else {
                    sys::cuMemAlloc_v2(&mut address, len)
                }
            })
        };
        // The pool gives dropped buffers back to the card only when the stream is waited for.
        allocate().or_else(|_| context.wait().and_then(|()| allocate()))?;
        let memory = Self { context: context.clone(), address, len };
        // SAFETY: this is the range just allocated.
        let clear = || unsafe { sys::cuMemsetD8Async(address, 0, len, stream) };
        context.call("clear memory", clear)?;
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Replaces the first bytes, after earlier work.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `copy` checks the device's range, and waits while `bytes` is still borrowed.
        self.copy(0, bytes.len(), |to, stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)
        })
    }

    /// Waits for earlier work and reads from `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `copy` checks the device's range, and waits while `bytes` is still borrowed.
        self.copy(offset, bytes.len(), |from, stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream)
        })
    }

    fn copy(
        &self,
        offset: usize,
        len: usize,
        copy: impl FnOnce(u64, CUstream) -> CUresult,
    ) -> Result<()> {
        let Self { context, address, len: size } = self;
        let inside = offset.checked_add(len).is_some_and(|end| end <= *size);
        ensure!(inside, Internal, "{len} bytes at {offset} leave a buffer of {size}");
        if len > 0 {
            let start = address + offset as u64;
            context.call(format_args!("copy {len} bytes"), || copy(start, context.stream))?;
        }
        context.wait()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Self { context, address, .. } = self;
        // SAFETY: the memory is freed once, after all the work that is on the stream.
        _ = context.call("free memory", || unsafe {
            if context.card.memory_pools {
                sys::cuMemFreeAsync(*address, context.stream)
            } else {
                sys::cuStreamSynchronize(context.stream);
                sys::cuMemFree_v2(*address)
            }
        });
    }
}

/// Work that is recorded once and timed many times, without the host's cost of launching it.
pub(crate) struct Graph<'a> {
    context: &'a Context,
    executable: CUgraphExec,
    /// The graph's first and last nodes, so that its own launch is outside the interval.
    events: [CUevent; 2],
}

impl<'a> Graph<'a> {
    /// Records, and does not run, what `enqueue` puts on the stream that it is given. That is not
    /// the context's stream, which other threads may be using. The context is current meanwhile.
    ///
    /// The memory and kernels that the work uses must outlive the graph.
    pub fn record(
        context: &'a Context,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Self> {
        let _current = context.enter()?;
        let mut graph = Self { context, executable: null_mut(), events: [null_mut(); 2] };
        for event in &mut graph.events {
            // SAFETY: the pointer is to a field. No flag is set, so the event keeps time.
            check(unsafe { sys::cuEventCreate(event, 0) }, "create an event")?;
        }
        let (mut stream, mut recorded) = (null_mut(), null_mut());
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::cuStreamCreate(&mut stream, NON_BLOCKING) }, "create a stream")?;
        // Without this flag a captured event only orders nodes, and takes no time stamp.
        let external = sys::CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL as u32;
        let stamp = |event| {
            // SAFETY: the event and the stream were made above.
            let status = unsafe { sys::cuEventRecordWithFlags(event, stream, external) };
            check(status, "record an event")
        };

        // In this mode the capture forbids nothing to any thread: dropping a buffer stays legal.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: only this function knows the stream.
        let captured =
            check(unsafe { sys::cuStreamBeginCapture_v2(stream, mode) }, "begin a graph")
                .and_then(|()| stamp(graph.events[0]))
                .and_then(|()| enqueue(stream))
                .and_then(|()| stamp(graph.events[1]));
        // SAFETY: the capture ends, whatever failed, before its stream is destroyed. `recorded` is
        // null or a graph, of which the executable is an independent copy.
        unsafe {
            let ended = check(sys::cuStreamEndCapture(stream, &mut recorded), "end a graph");
            sys::cuStreamDestroy_v2(stream);
            let made = captured.and(ended).and_then(|()| {
                let status = sys::cuGraphInstantiateWithFlags(&mut graph.executable, recorded, 0);
                check(status, "prepare a graph")?;
                check(sys::cuGraphUpload(graph.executable, context.stream), "upload a graph")
            });
            if !recorded.is_null() {
                sys::cuGraphDestroy(recorded);
            }
            made.map(|()| graph)
        }
    }

    /// Runs the work once, after whatever is on the context's stream, and says how long it took.
    pub fn time(&mut self) -> Result<Duration> {
        let Self { context, executable, events: [start, end] } = *self;
        let turn = context.turn();
        // SAFETY: the graph is alive, and so is what it uses, as `record` requires.
        let launch = || unsafe { sys::cuGraphLaunch(executable, context.stream) };
        context.call("launch a graph", launch)?;
        drop(turn);
        context.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the pointer is to a local.
        context.call("read a time", || unsafe {
            sys::cuEventElapsedTime(&mut milliseconds, start, end)
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: each handle is null or ours alone; the driver defers freeing what is in flight.
        unsafe {
            if !self.executable.is_null() {
                sys::cuGraphExecDestroy(self.executable);
            }
            for event in self.events.into_iter().filter(|event| !event.is_null()) {
                sys::cuEventDestroy_v2(event);
            }
        }
    }
}
