//! Points in a stream's work.

use std::{ptr::null_mut, sync::Arc, time::Duration};

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream};

use super::driver::{Context, check};
use crate::base::error::Result;

/// The streams that it is given must be of its context.
pub(crate) struct Event {
    context: Arc<Context>,
    raw: CUevent,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Event {}
// SAFETY: the driver locks its events itself.
unsafe impl Sync for Event {}

impl Event {
    /// One that passes after what is on `stream` now.
    pub fn after(context: &Arc<Context>, stream: CUstream) -> Result<Self> {
        let event = Self::new(context, CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        // SAFETY: the event and the stream are alive.
        context.call("record an event", || unsafe { sys::cuEventRecord(event.raw, stream) })?;
        Ok(event)
    }

    /// Has `stream` go on only once it has passed. It may be dropped meanwhile.
    pub fn delay(&self, stream: CUstream) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        self.context
            .call("order two streams", || unsafe { sys::cuStreamWaitEvent(stream, self.raw, 0) })
    }

    pub fn has_passed(&self) -> Result<bool> {
        let mut is_pending = false;
        self.context.call("ask for an event", || {
            // SAFETY: the event is alive.
            let status = unsafe { sys::cuEventQuery(self.raw) };
            is_pending = status == CUresult::CUDA_ERROR_NOT_READY;
            if is_pending { CUresult::CUDA_SUCCESS } else { status }
        })?;
        Ok(!is_pending)
    }

    /// One to [`stamp`](Self::stamp).
    pub(super) fn timing(context: &Arc<Context>) -> Result<Self> {
        Self::new(context, CUevent_flags::CU_EVENT_DEFAULT)
    }

    /// `stream` is being captured.
    pub(super) fn stamp(&self, stream: CUstream) -> Result<()> {
        // Without this flag a captured event only orders nodes, and takes no time stamp.
        let external = sys::CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL as u32;
        // SAFETY: the event and the stream are alive.
        check(unsafe { sys::cuEventRecordWithFlags(self.raw, stream, external) }, "record an event")
    }

    /// Both must have passed.
    pub(super) fn since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the pointer is to a local.
        self.context.call("read a time", || unsafe {
            (self.context.card.functions.elapsed_time)(&mut milliseconds, start.raw, self.raw)
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn new(context: &Arc<Context>, flags: CUevent_flags) -> Result<Self> {
        let (mut raw, flags) = (null_mut(), flags as u32);
        // SAFETY: the pointer is to a local.
        context.call("create an event", || unsafe { sys::cuEventCreate(&mut raw, flags) })?;
        Ok(Self { context: context.clone(), raw })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone; the driver defers freeing what is in flight.
        _ = self.context.call("free an event", || unsafe { sys::cuEventDestroy_v2(self.raw) });
    }
}
