//! A card's context and stream. None of this needs NVRTC.

use std::{
    marker::PhantomData,
    mem,
    ptr::null_mut,
    sync::{Arc, Mutex, MutexGuard},
};

use cudarc::driver::sys::{
    self, CUcontext, CUresult, CUstream, CUstreamCaptureMode, CUstreamCaptureStatus,
};

use super::card::STARTER;
pub(crate) use super::{card::Card, graph::TimedGraph, memory::Memory, status::check};
use crate::base::{
    error::{Result, ensure, error},
    sync::lock,
};

/// Unlike a blocking stream, it does not wait for other libraries' work on the default stream.
pub(super) const NON_BLOCKING: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
/// The handles that stand for a default stream: 0 and `CU_STREAM_LEGACY`, then `CU_STREAM_PER_THREAD`.
const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;

/// A card's primary context, which the process's other CUDA users share, and one stream of it.
pub(crate) struct Context {
    pub card: Card,
    raw: CUcontext,
    stream: CUstream,
    owns_stream: bool,
    turn: Mutex<()>,
    /// Memory that was dropped during a capture, which would have made freeing it a part of the graph.
    dropped: Mutex<Vec<u64>>,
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

/// While any stream is captured, the driver by default takes an allocation or a wait on any other for
/// a mistake, and voids the capture. Ours are never meant for the graph, so this allows them.
pub(super) struct Relaxed(CUstreamCaptureMode, PhantomData<*const ()>);

impl Relaxed {
    pub fn new() -> Self {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local, which gets the thread's earlier mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
        Self(mode, PhantomData)
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: this restores that mode, on the same thread.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

impl Context {
    /// With a stream of our own.
    pub fn open(card: Card) -> Result<Arc<Self>> {
        let (mut context, mut stream) = (Self::retain(card)?, null_mut());
        // SAFETY: the pointer is to a local.
        context.call("create a stream", || unsafe {
            sys::cuStreamCreate(&mut stream, NON_BLOCKING)
        })?;
        (context.stream, context.owns_stream) = (stream, true);
        Ok(Arc::new(context))
    }

    /// With the caller's `stream`, on its card. The default stream is that of card `index`.
    ///
    /// # Safety
    ///
    /// `stream` must be a default stream's handle, or a stream that outlives the result.
    pub unsafe fn adopt(stream: CUstream, index: usize) -> Result<Arc<Self>> {
        ensure!(
            stream.addr() != PER_THREAD_STREAM,
            NotSupported,
            "the per-thread default stream is another stream on each thread, and a device needs \
             its work in one order: create a stream"
        );
        if stream.addr() <= LEGACY_STREAM {
            return Self::retain(Card::get(index)?).map(Arc::new);
        }
        let (cards, mut own, mut device) = (Card::all()?, null_mut(), 0);
        // SAFETY: the caller vouches for the stream, whose context is pushed only until it has
        // named its device. The pointers are to locals.
        unsafe {
            check(sys::cuStreamGetCtx(stream, &mut own), "find the stream's context")?;
            check(sys::cuCtxPushCurrent_v2(own), "enter the stream's context")?;
            let _current = Current(PhantomData);
            check(sys::cuCtxGetDevice(&mut device), "find the stream's card")?;
        }
        let card = cards.into_iter().find(|card| card.device == device);
        let mut context =
            Self::retain(card.ok_or_else(|| error!(Internal, "a stream of no card"))?)?;
        ensure!(
            context.raw == own,
            NotSupported,
            "the stream is not of the primary context of {}: create it after \
             cuDevicePrimaryCtxRetain, or with CUDA's runtime",
            context.card.name
        );
        context.stream = stream;
        Ok(Arc::new(context))
    }

    /// With the default stream.
    fn retain(card: Card) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the device is the driver's own, and the pointer is to a local.
        let status = unsafe { sys::cuDevicePrimaryCtxRetain(&mut raw, card.device) };
        check(status, format_args!("open {}", card.name))?;
        let (turn, dropped) = Default::default();
        Ok(Self { card, raw, stream: null_mut(), owns_stream: false, turn, dropped })
    }

    /// Every call to the driver or to cuBLAS needs the result to be alive.
    pub fn enter(&self) -> Result<Current<'_>> {
        STARTER.check()?;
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
        let _current = (self.enter()?, Relaxed::new());
        check(call(), action)
    }

    /// The stream on which all work runs, in order.
    pub fn stream(&self) -> CUstream {
        self.stream
    }

    /// Keeps other threads' kernels off the stream while the result is alive.
    pub fn turn(&self) -> MutexGuard<'_, ()> {
        lock(&self.turn)
    }

    pub fn wait(&self) -> Result<()> {
        self.refuse_in_capture("wait for the card")?;
        self.free_dropped();
        // SAFETY: the stream lives as long as `self`.
        self.call("finish its work", || unsafe { sys::cuStreamSynchronize(self.stream) })
    }

    /// Whether the caller is capturing `stream`, one of the context's. `action` needs to know.
    pub(super) fn is_captured(&self, stream: CUstream, action: &str) -> Result<bool> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, and the pointer is to a local.
        self.call(action, || unsafe { sys::cuStreamIsCapturing(stream, &mut status) })?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Fails while the caller captures the stream, before the driver would void the capture.
    pub(super) fn refuse_in_capture(&self, action: &str) -> Result<()> {
        ensure!(
            !self.is_captured(self.stream, action)?,
            NotSupported,
            "cannot {action} while the stream is being captured: make tensors and bind plans \
             first, and capture only Launch::run"
        );
        Ok(())
    }

    /// Frees memory after the work that is on the stream.
    ///
    /// # Safety
    ///
    /// `address` must be from [`Memory::zeroed`] with this context, and is not to be used again.
    pub(super) unsafe fn free(&self, address: u64) {
        lock(&self.dropped).push(address);
        if self.refuse_in_capture("free memory").is_ok() {
            self.free_dropped();
        }
    }

    fn free_dropped(&self) {
        let dropped = mem::take(&mut *lock(&self.dropped));
        for address in dropped {
            // SAFETY: each is freed once, as it was allocated, after all that is on the stream.
            _ = self.call("free memory", || unsafe {
                if self.card.memory_pools {
                    sys::cuMemFreeAsync(address, self.stream)
                } else {
                    sys::cuStreamSynchronize(self.stream);
                    sys::cuMemFree_v2(address)
                }
            });
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !STARTER.is_current() {
            return;
        }
        let has_dropped = self.dropped.get_mut().is_ok_and(|dropped| !dropped.is_empty());
        if self.owns_stream || has_dropped {
            _ = self.wait();
        }
        if self.owns_stream {
            // SAFETY: nothing else holds the stream.
            _ = self.call("destroy a stream", || unsafe { sys::cuStreamDestroy_v2(self.stream) });
        }
        // SAFETY: this balances `retain`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.card.device) };
    }
}
