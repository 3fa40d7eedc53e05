//! Uploads and downloads, in parts, so that their staging memory is bounded.

use std::{collections::VecDeque, sync::mpsc};

use wgpu::{BufferUsages, SubmissionIndex};

use super::context::Context;
use crate::base::{
    error::Result,
    parallel::{cores, in_parallel},
    sync::{IN_BROWSER, lock},
};

/// Small, as the first part's filling and the last one's emptying overlap with nothing.
pub(super) const PART_BYTES: usize = 8 << 20;
/// The device works on one staging buffer while the host does on the other.
const IN_FLIGHT: usize = 2;
/// What one thread takes of a downloaded part.
const SHARE_BYTES: usize = PART_BYTES / 4;
/// An upload of up to this size does not wait for the work ahead of it.
const QUEUED_BYTES: usize = 64 << 20;

impl Context {
    /// Replaces the start of `buffer`, and zeros the rest of the last word.
    pub fn write(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        let last = [rest, &[0; 3]].concat();
        let parts = words.chunks(PART_BYTES).chain(last.get(..4));
        let (mut offset, mut flying) = (0, VecDeque::new());
        for part in parts {
            // wgpu keeps a copy of each part until the device has taken it.
            if flying.len() == IN_FLIGHT && bytes.len() > QUEUED_BYTES && !IN_BROWSER {
                self.poll(flying.pop_front().flatten())?;
            }
            let copy = self.submit("writing", |_| self.queue.write_buffer(buffer, offset, part))?;
            flying.push_back(copy);
            offset += part.len() as u64;
        }
        Ok(())
    }

    /// Copies from `offset`, a multiple of 4.
    pub fn read(&self, buffer: &wgpu::Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // New memory costs more than a copy through it, so large reads hand theirs on.
        let is_large = bytes.len() > PART_BYTES / 8;
        let mut free =
            if is_large { std::mem::take(&mut *lock(&self.spare_staging)) } else { vec![] };
        let size = if is_large { PART_BYTES } else { bytes.len() };

        let (mut parts, mut flying) = (bytes.chunks_mut(PART_BYTES).enumerate(), VecDeque::new());
        loop {
            for (index, part) in parts.by_ref().take(IN_FLIGHT - flying.len()) {
                let staging = free.pop().map_or_else(|| self.staging(size), Ok)?;
                let (sender, mapped) = mpsc::channel();
                let from = (buffer, offset + index * PART_BYTES);
                let copy = self.stage(from, &staging, part.len(), move |x| _ = sender.send(x))?;
                flying.push_back((copy, staging, mapped, part));
            }
            let Some((copy, staging, mapped, part)) = flying.pop_front() else { break };
            self.poll(copy)?;
            self.unstage(&staging, mapped.recv().unwrap_or(false), part)?;
            free.push(staging);
        }
        if is_large {
            *lock(&self.spare_staging) = free;
        }
        Ok(())
    }

    /// A buffer through which `bytes` can be read.
    pub fn staging(&self, bytes: usize) -> Result<wgpu::Buffer> {
        self.buffer(bytes.next_multiple_of(4), BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    /// Starts copying `len` bytes into `staging` and mapping it. `done` hears whether that worked.
    pub fn stage(
        &self,
        (buffer, offset): (&wgpu::Buffer, usize),
        staging: &wgpu::Buffer,
        len: usize,
        done: impl FnOnce(bool) + Send + 'static,
    ) -> Result<Option<SubmissionIndex>> {
        let size = len.next_multiple_of(4) as u64;
        let copy = self.submit("reading", |encoder| {
            encoder.copy_buffer_to_buffer(buffer, offset as u64, staging, 0, size);
        })?;
        let report = |outcome: Result<_, _>| done(outcome.is_ok());
        self.guard("reading", || staging.map_async(wgpu::MapMode::Read, ..size, report))?;
        Ok(copy)
    }

    /// Takes what was staged, if it was `mapped`.
    pub fn unstage(&self, staging: &wgpu::Buffer, mapped: bool, to: &mut [u8]) -> Result<()> {
        let size = to.len().next_multiple_of(4) as u64;
        let Some(view) = mapped.then(|| staging.get_mapped_range(..size).ok()).flatten() else {
            return self.lose("it did not return a result".into());
        };
        // One core copies more slowly than the bus delivers.
        let shares = view[..to.len()].chunks(SHARE_BYTES).zip(to.chunks_mut(SHARE_BYTES));
        let threads = if shares.len() > 1 { cores() } else { 1 };
        in_parallel(shares, threads, |(from, to)| to.copy_from_slice(from), |_, _| ());
        drop(view);
        staging.unmap();
        Ok(())
    }

    /// A word whose reading ends after all earlier work, and fails if the device is lost.
    pub fn marker(&self) -> Result<wgpu::Buffer> {
        self.buffer(4, BufferUsages::COPY_SRC)
    }
}
