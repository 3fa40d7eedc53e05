//! A wgpu device whose failures come back as errors, where wgpu would panic.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use wgpu::{BufferUsages, ErrorFilter, SubmissionIndex};

use crate::{
    backend::process::Process,
    base::{
        error::{Error, ErrorKind, Result, ensure, error},
        sync::{IN_BROWSER, lock},
    },
};

/// The host waits rather than get more than twice this many submissions ahead. Each holds memory
/// until it has run: a quarter of a megabyte with NVIDIA's driver.
pub(super) const STRIDE: u64 = 64;

pub(super) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    process: Process,
    /// Why the device was lost, once it has been.
    lost: Arc<OnceLock<String>>,
    /// Whether wgpu tells us of that. A caller's device has the caller's callback.
    hears_of_loss: bool,
    /// How many submissions there have been, and the last whose number is a multiple of [`STRIDE`].
    submitted: Mutex<(u64, Option<SubmissionIndex>)>,
    /// How many writes wait for a submission.
    queued_writes: AtomicU64,
    /// The staging buffers of the last large read.
    pub spare_staging: Mutex<Vec<wgpu::Buffer>>,
    #[cfg(all(target_family = "wasm", target_os = "unknown"))]
    pub verdicts: super::browser::Verdicts,
}

impl Context {
    pub fn own(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let mut context = Self::borrowed(device, queue);
        context.hears_of_loss = true;
        let reason = context.lost.clone();
        let note = move |why, text| drop(reason.set(format!("{why:?}: {text}")));
        context.device.set_device_lost_callback(note);
        context
    }

    pub fn borrowed(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            device,
            queue,
            process: Process::current(),
            lost: Arc::default(),
            hears_of_loss: false,
            submitted: Mutex::default(),
            queued_writes: AtomicU64::new(0),
            spare_staging: Mutex::default(),
            #[cfg(all(target_family = "wasm", target_os = "unknown"))]
            verdicts: Default::default(),
        }
    }

    /// Runs `work`, catching what wgpu reports meanwhile on this thread.
    pub fn guard<T>(&self, what: &str, work: impl FnOnce() -> T) -> Result<T> {
        self.guard_and_note(what, |_| (), work)
    }

    /// [`guard`](Self::guard). If a browser reports a failure after it has returned, `late` hears.
    pub fn guard_and_note<T>(
        &self,
        what: &str,
        late: impl FnOnce(&Error) + Send + 'static,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        self.check_alive()?;
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // Some failures, such as losing the device during a wait, bypass the scopes as panics.
        let value = catch_unwind(AssertUnwindSafe(work));
        // Lack of memory comes out first, as it is the cause of any other error.
        let reports = scopes.into_iter().rev().map(|scope| scope.pop()).collect();
        let verdict = first_error(what.into(), reports);
        let verdict = async {
            verdict.await.inspect_err(|why| {
                if IN_BROWSER {
                    late(why)
                }
            })
        };
        #[cfg(all(target_family = "wasm", target_os = "unknown"))]
        self.verdicts.defer(verdict);
        #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
        self.check_alive().and(pollster::block_on(verdict))?;
        value.map_err(|_| error!(Internal, "wgpu panicked while {what}"))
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

    /// Follows a `write_buffer`. wgpu keeps the buffer and a copy until the next submission, so if
    /// none comes for long, this makes one.
    pub fn count_write(&self) -> Result<()> {
        if self.queued_writes.fetch_add(1, Ordering::Relaxed) >= STRIDE {
            self.submit("writing parameters", |_| ())?;
        }
        Ok(())
    }

    /// Submits what `record` puts in an encoder.
    pub fn submit(
        &self,
        what: &str,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Option<SubmissionIndex>> {
        self.submit_made(what, || self.encode(record))
    }

    /// The caller must [guard](Self::guard) it.
    pub fn encode(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        encoder.finish()
    }

    pub fn submit_made(
        &self,
        what: &str,
        make: impl FnOnce() -> wgpu::CommandBuffer,
    ) -> Result<Option<SubmissionIndex>> {
        self.queued_writes.store(0, Ordering::Relaxed);
        let submission = self.guard(what, || self.queue.submit([make()]))?;
        let overdue = {
            let (count, milestone) = &mut *lock(&self.submitted);
            *count += 1;
            count.is_multiple_of(STRIDE).then(|| mem::replace(milestone, submission.clone()))
        };
        if let Some(overdue) = overdue.flatten().filter(|_| !IN_BROWSER) {
            self.poll(Some(overdue))?;
        }
        Ok(submission)
    }

    pub fn wait(&self) -> Result<()> {
        // Waiting for a lost device succeeds, but mapping its memory does not.
        if self.hears_of_loss {
            self.poll(None)
        } else {
            self.read(&self.marker()?, 0, &mut [0; 4])
        }
    }

    /// Waits for `submission`, or without one for all so far.
    pub fn poll(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        ensure!(!IN_BROWSER, NotSupported, "a browser cannot block: await `wait_async` instead");
        let until = wgpu::PollType::Wait { submission_index: submission, timeout: None };
        let poll = || self.device.poll(until).map_err(|e| e.to_string());
        match self.guard("waiting", poll) {
            Ok(Ok(_)) => Ok(()),
            Err(why) if why.kind() != ErrorKind::Internal => Err(why),
            Err(why) => self.lose(why.to_string()),
            Ok(Err(why)) => self.lose(why),
        }
    }

    pub fn lose(&self, why: String) -> Result<()> {
        self.lost.get_or_init(|| why);
        self.check_alive()
    }

    fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |why| {
            Err(error!(DeviceLost, "the device was lost ({why}): open it again"))
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.process.is_current() {
            mem::forget((
                self.device.clone(),
                self.queue.clone(),
                mem::take(&mut self.spare_staging),
            ));
        }
    }
}

async fn first_error(
    what: String,
    reports: Vec<impl Future<Output = Option<wgpu::Error>>>,
) -> Result<()> {
    for report in reports {
        match report.await {
            None => {}
            Some(wgpu::Error::OutOfMemory { .. }) => {
                return Err(error!(OutOfMemory, "the device ran out of memory while {what}"));
            }
            Some(other) => return Err(error!(Internal, "wgpu failed while {what}: {other}")),
        }
    }
    Ok(())
}
