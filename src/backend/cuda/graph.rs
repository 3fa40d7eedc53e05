//! CUDA graphs: work that is recorded once and replayed without the host's cost of launching it.

use std::{ptr::null_mut, sync::Arc, time::Duration};

use cudarc::driver::sys::{self, CUevent, CUgraphExec, CUstream};

use super::driver::{Context, NON_BLOCKING, check};
use crate::base::error::Result;

pub(super) struct Graph {
    context: Arc<Context>,
    executable: CUgraphExec,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Graph {}
// SAFETY: it is launched only within its context's turn.
unsafe impl Sync for Graph {}

impl Graph {
    /// Records, and does not run, what `enqueue` puts on the stream that it is given. That is not
    /// the context's stream, which other threads may be using. The context is current meanwhile.
    ///
    /// The memory and kernels that the work uses must outlive the graph.
    pub fn record(
        context: &Arc<Context>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Self> {
        context.refuse_in_capture("make a graph")?;
        let _current = context.enter()?;
        let mut graph = Self { context: context.clone(), executable: null_mut() };
        let (mut stream, mut recorded) = (null_mut(), null_mut());
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::cuStreamCreate(&mut stream, NON_BLOCKING) }, "create a stream")?;
        // In this mode the capture forbids nothing to any thread: dropping a buffer stays legal.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: only this function knows the stream.
        let captured =
            check(unsafe { sys::cuStreamBeginCapture_v2(stream, mode) }, "begin a graph")
                .and_then(|()| enqueue(stream));
        // SAFETY: the capture ends, whatever failed, before its stream is destroyed. `recorded` is
        // null or a graph, of which the executable is an independent copy.
        unsafe {
            let ended = check(sys::cuStreamEndCapture(stream, &mut recorded), "end a graph");
            sys::cuStreamDestroy_v2(stream);
            let made = captured.and(ended).and_then(|()| {
                let status = sys::cuGraphInstantiateWithFlags(&mut graph.executable, recorded, 0);
                check(status, "prepare a graph")?;
                check(sys::cuGraphUpload(graph.executable, context.stream()), "upload a graph")
            });
            if !recorded.is_null() {
                sys::cuGraphDestroy(recorded);
            }
            made.map(|()| graph)
        }
    }

    /// Enqueues the work on the context's stream.
    pub fn launch(&self) -> Result<()> {
        let Self { context, executable } = self;
        let _turn = context.turn();
        // SAFETY: the graph is alive, and so is what it uses, as `record` requires.
        context
            .call("launch a graph", || unsafe { sys::cuGraphLaunch(*executable, context.stream()) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !self.executable.is_null() {
            // SAFETY: the handle is ours alone; the driver defers freeing what is in flight.
            _ = self
                .context
                .call("free a graph", || unsafe { sys::cuGraphExecDestroy(self.executable) });
        }
    }
}

/// A graph whose first and last nodes take the time, so that its own launch is outside the interval.
pub(crate) struct TimedGraph {
    graph: Graph,
    events: [Event; 2],
}

impl TimedGraph {
    /// As [`Graph::record`].
    pub fn record(
        context: &Arc<Context>,
        enqueue: impl FnOnce(CUstream) -> Result<()>,
    ) -> Result<Self> {
        let events = [Event::new(context)?, Event::new(context)?];
        let graph = Graph::record(context, |stream| {
            events[0].stamp(stream)?;
            enqueue(stream)?;
            events[1].stamp(stream)
        })?;
        Ok(Self { graph, events })
    }

    /// Runs the work once, after whatever is on the context's stream, and says how long it took.
    pub fn time(&mut self) -> Result<Duration> {
        let (context, [start, end]) = (&self.graph.context, &self.events);
        self.graph.launch()?;
        context.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the pointer is to a local.
        context.call("read a time", || unsafe {
            (context.card.functions.elapsed_time)(&mut milliseconds, start.raw, end.raw)
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

struct Event {
    context: Arc<Context>,
    raw: CUevent,
}

impl Event {
    fn new(context: &Arc<Context>) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the pointer is to a local. No flag is set, so the event keeps time.
        context.call("create an event", || unsafe { sys::cuEventCreate(&mut raw, 0) })?;
        Ok(Self { context: context.clone(), raw })
    }

    /// `stream` is being captured.
    fn stamp(&self, stream: CUstream) -> Result<()> {
        // Without this flag a captured event only orders nodes, and takes no time stamp.
        let external = sys::CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL as u32;
        // SAFETY: the event and the stream are alive, and of one context.
        check(unsafe { sys::cuEventRecordWithFlags(self.raw, stream, external) }, "record an event")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone; the driver defers freeing what is in flight.
        _ = self.context.call("free an event", || unsafe { sys::cuEventDestroy_v2(self.raw) });
    }
}
