//! A wgpu device whose failures come back as errors, where wgpu would panic.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock, mpsc},
};

use wgpu::{BufferUsages, ErrorFilter};

use crate::error::{ErrorKind, Result, error};

pub(super) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why the device was lost, once it has been.
    lost: Arc<OnceLock<String>>,
}

impl Context {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let lost = Arc::new(OnceLock::new());
        let reason = lost.clone();
        device.set_device_lost_callback(move |why, text| {
            drop(reason.set(format!("{why:?}: {text}")))
        });
        Self { device, queue, lost }
    }

    /// Runs `work`, catching what wgpu reports meanwhile on this thread.
    pub fn guard<T>(&self, what: &str, work: impl FnOnce() -> T) -> Result<T> {
        self.check_alive()?;
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // Some failures, such as losing the device during a wait, bypass the scopes as panics.
        let value = catch_unwind(AssertUnwindSafe(work));
        // Lack of memory comes out first, as it is the cause of any other error.
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|s| pollster::block_on(s.pop())).collect();
        self.check_alive()?;
        match errors.first() {
            None => value.map_err(|_| error!(Internal, "wgpu panicked while {what}")),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(error!(OutOfMemory, "the device ran out of memory while {what}"))
            }
            Some(other) => Err(error!(Internal, "wgpu failed while {what}: {other}")),
        }
    }

    pub fn buffer(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        };
        self.guard("allocating a buffer", || self.device.create_buffer(&descriptor))
    }

    /// Submits what `record` puts in an encoder.
    pub fn submit(&self, what: &str, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.guard(what, || {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            record(&mut encoder);
            self.queue.submit([encoder.finish()]);
        })
    }

    pub fn wait(&self) -> Result<()> {
        let poll =
            || self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(|e| e.to_string());
        match self.guard("waiting", poll) {
            Ok(Ok(_)) => Ok(()),
            Err(why) if why.kind() != ErrorKind::Internal => Err(why),
            Err(why) => self.lose(why.to_string()),
            Ok(Err(why)) => self.lose(why),
        }
    }

    /// Copies from `offset`, a multiple of 4, through a staging buffer of bounded size.
    pub fn read(&self, buffer: &wgpu::Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.buffer(bytes.len().min(STAGING_BYTES).next_multiple_of(4), usage)?;
        for (index, part) in bytes.chunks_mut(STAGING_BYTES).enumerate() {
            let (from, size) =
                (offset + index * STAGING_BYTES, part.len().next_multiple_of(4) as u64);
            self.submit("reading", |encoder| {
                encoder.copy_buffer_to_buffer(buffer, from as u64, &staging, 0, size);
            })?;
            let (sender, mapped) = mpsc::channel();
            let report = move |outcome| drop(sender.send(outcome));
            self.guard("reading", || staging.map_async(wgpu::MapMode::Read, ..size, report))?;
            self.wait()?;
            let view = mapped.recv().ok().and_then(|outcome| outcome.ok());
            let view = view.and_then(|()| staging.get_mapped_range(..size).ok());
            let view =
                view.ok_or_else(|| error!(DeviceLost, "the device did not return a result"))?;
            part.copy_from_slice(&view[..part.len()]);
            drop(view);
            staging.unmap();
        }
        Ok(())
    }

    /// Replaces the start of `buffer`, and zeros the rest of the last word.
    pub fn write(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        let last = [rest, &[0; 3]].concat();
        let parts = words.chunks(STAGING_BYTES).chain(last.get(..4));
        let mut offset = 0;
        for part in parts {
            // wgpu keeps a copy of each part until the device has taken it.
            if offset > 0 && part.len() == STAGING_BYTES {
                self.wait()?;
            }
            self.submit("writing", |_| self.queue.write_buffer(buffer, offset, part))?;
            offset += part.len() as u64;
        }
        Ok(())
    }

    fn lose(&self, why: String) -> Result<()> {
        self.lost.get_or_init(|| why);
        self.check_alive()
    }

    fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |why| {
            Err(error!(DeviceLost, "the device was lost ({why}): open it again"))
        })
    }
}

const STAGING_BYTES: usize = 64 << 20;
