//! Timed graphs.

use std::{ptr::null_mut, time::Duration};

use cudarc::driver::sys::{self, CUevent, CUgraphExec, CUstream};

use super::driver::{Context, NON_BLOCKING, check};
use crate::base::error::Result;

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
                check(sys::cuGraphUpload(graph.executable, context.stream()), "upload a graph")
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
        let launch = || unsafe { sys::cuGraphLaunch(executable, context.stream()) };
        context.call("launch a graph", launch)?;
        drop(turn);
        context.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the pointer is to a local.
        context.call("read a time", || unsafe {
            (context.card.functions.elapsed_time)(&mut milliseconds, start, end)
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
