//! The driver's copy within a card, which is as fast as its memory goes.

use std::sync::Arc;

use cudarc::driver::sys;

use super::{Context, DeviceInfo, Memory};
use crate::{
    backend::{
        Stopwatch,
        cuda::driver::{Card, TimedGraph, check},
    },
    base::error::Result,
};

pub(crate) struct PlainCopy {
    context: Arc<Context>,
    /// The sources and the destinations, `pitch` bytes apart.
    memory: [Memory; 2],
    bytes: usize,
    pitch: usize,
    copies: usize,
}

impl PlainCopy {
    /// Rotates through `copies` pairs of `bytes` bytes, which hold `data` over and over.
    pub fn new(device: &DeviceInfo, data: &[u8], bytes: usize, copies: usize) -> Result<Self> {
        let (context, pitch) = (
            Context::open(
                Card::of(device).map_err(|why| why.context("cuBLAS needs an NVIDIA card"))?,
            )?,
            bytes.next_multiple_of(256),
        );
        let len = pitch * copies;
        let memory = [Memory::zeroed(&context, len)?, Memory::zeroed(&context, len)?];
        memory[0].write(&data.repeat(len.div_ceil(data.len()))[..len])?;
        Ok(Self { context, memory, bytes, pitch, copies })
    }

    pub fn record(&self, launches: usize) -> Result<Stopwatch<'_>> {
        let mut graph = TimedGraph::record(&self.context, |stream| {
            (0..launches).try_for_each(|launch| {
                let offset = (launch % self.copies * self.pitch) as u64;
                let [from, to] = self.memory.each_ref().map(|memory| memory.address() + offset);
                // SAFETY: both ranges lie in this memory, which the graph borrows.
                check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, self.bytes, stream) }, "copy")
            })
        })?;
        Ok(Box::new(move || graph.time()))
    }
}
