//! CUDA graphs: work that is recorded once and replayed without the host's cost of launching it.

use std::{ptr::null_mut, sync::Arc, time::Duration};

use cudarc::driver::sys::{self, CUgraphExec, CUstream};

use super::{
    driver::{Context, NON_BLOCKING, Relaxed, check},
    event::Event,
};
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
        let _current = (context.enter()?, Relaxed::new());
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

    /// `stream` must be one of the context's, and the caller must hold the context's turn.
    pub fn launch(&self, stream: CUstream) -> Result<()> {
        // SAFETY: the graph is alive, and so is what it uses, as `record` requires.
        self.context
            .call("launch a graph", || unsafe { sys::cuGraphLaunch(self.executable, stream) })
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
        let events = [Event::timing(context)?, Event::timing(context)?];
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
        let turn = context.turn();
        self.graph.launch(context.stream())?;
        drop(turn);
        context.wait()?;
        end.since(start)
    }
}
