//! A device's memory, and the workspaces that it keeps.

use std::collections::HashMap;

use super::Runtime;
use crate::{
    backend::Buffer,
    base::{
        error::{Error, ErrorKind, Result, ensure},
        operand::Slot,
        sync::lock,
    },
};

/// Each scratch buffer, with its size.
pub(super) type Pool = HashMap<Slot, (usize, Buffer)>;

impl Runtime {
    /// Zeroed memory of at least this size, if need be in place of the workspaces that are kept.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.allocate_beside(&mut lock(&self.scratch), bytes)
    }

    fn allocate_beside(&self, pool: &mut Pool, bytes: usize) -> Result<Buffer> {
        let largest = self.backend().caps().buffer_bytes / 16 * 16;
        ensure!(
            bytes as u64 <= largest,
            OutOfMemory,
            "a buffer of {bytes} bytes is larger than the device's largest, {largest} bytes"
        );
        let attempt = || self.backend().allocate(bytes.max(1).next_multiple_of(16));
        attempt().or_else(|why| {
            let may_help = why.kind() == ErrorKind::OutOfMemory && !pool.is_empty();
            pool.clear();
            if may_help { attempt() } else { Err(why) }
        })
    }

    /// A launch's workspace or counters. Launches run one after another, so they can share them.
    pub(crate) fn scratch(&self, slot: Slot, bytes: usize) -> Result<Buffer> {
        let mut pool = lock(&self.scratch);
        if let Some((_, buffer)) = pool.get(&slot).filter(|(size, _)| *size >= bytes) {
            return Ok(buffer.clone());
        }
        // Launches keep the buffers that they were bound to, so small steps would pile up.
        let outgrown = pool.remove(&slot).map_or(0, |(size, _)| size);
        let ample = (2 * outgrown).min(self.backend().caps().workspace_bytes).max(bytes);
        let mut take = |size| Ok((size, self.allocate_beside(&mut pool, size)?));
        let (size, buffer) = take(ample)
            .or_else(|why| if ample > bytes { take(bytes) } else { Err(why) })
            .map_err(|why: Error| why.context("no room for a workspace"))?;
        // Zeros would hide a kernel that reads what no step has written. A stand-in has no memory.
        if cfg!(test) && matches!(slot, Slot::Workspace(_)) && size <= 1 << 24 {
            _ = self.backend().write(&buffer, &vec![0xff; size / 4 * 4]);
        }
        pool.insert(slot, (size, buffer.clone()));
        Ok(buffer)
    }
}
