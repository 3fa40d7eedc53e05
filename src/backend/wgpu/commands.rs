//! Recording, submitting and timing dispatches.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use wgpu::BufferUsages;

use super::{Wgpu, bindings::Bound, context::Context};
use crate::{
    backend::Dispatch,
    base::{caps::Caps, error::Result, sync::lock},
};

/// The dispatches of one launch or graph.
pub(super) struct Recorded {
    dispatches: Vec<Bound>,
    /// A graph's first submission, encoded while the device works on its last run. wgpu takes a
    /// command buffer only once, and encoding one takes about as long as small kernels do.
    next: Option<Mutex<Option<wgpu::CommandBuffer>>>,
}

impl Recorded {
    pub fn new(backend: &Wgpu, dispatches: &[Dispatch]) -> Result<Self> {
        let bound = dispatches.iter().map(|dispatch| Bound::new(backend, dispatch));
        Ok(Self { dispatches: bound.collect::<Result<_>>()?, next: None })
    }

    pub fn joined(parts: &[&Self]) -> Self {
        let dispatches: Vec<_> = parts.iter().flat_map(|part| &part.dispatches).cloned().collect();
        Self { next: Some(Mutex::default()), dispatches }
    }

    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        record(encoder, &self.dispatches.iter().collect::<Vec<_>>(), None, [false; 2]);
    }

    pub fn submit(&self, context: &Context, caps: &Caps) -> Result<()> {
        let (mut next, dispatches) =
            (self.next.as_ref().map(lock), self.dispatches.iter().collect::<Vec<_>>());
        let submissions = within_budget(&dispatches, caps.submission_work, |x| x.work);
        let encode = |now| context.encode(|encoder| record(encoder, now, None, [false; 2]));
        for now in &submissions {
            let ready = next.as_mut().and_then(|next| next.take());
            context.submit_made("launching", || ready.unwrap_or_else(|| encode(now)))?;
        }
        // A failure here is the next run's to meet.
        if let Some((next, now)) = next.as_mut().zip(submissions.first()) {
            **next = context.guard("launching", || encode(now)).ok();
        }
        Ok(())
    }
}

/// Queries 0 and 1 of `timestamps` get the times of the start and the end, as far as `marks` says.
fn record(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: &[&Bound],
    timestamps: Option<&wgpu::QuerySet>,
    marks: [bool; 2],
) {
    // A copy cannot be part of a pass.
    let passes: Vec<_> = dispatches.chunk_by(|_, next| next.copies.is_empty()).collect();
    for (index, &dispatches) in passes.iter().enumerate() {
        for (from, to) in &dispatches[0].copies {
            encoder.copy_buffer_to_buffer(&from.buffer, from.bytes.start, to, 0, from.len());
        }
        let (first, last) = (marks[0] && index == 0, marks[1] && index + 1 == passes.len());
        let timestamp_writes = timestamps.filter(|_| first || last).map(|query_set| {
            wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: first.then_some(0),
                end_of_pass_write_index: last.then_some(1),
            }
        });
        let descriptor = wgpu::ComputePassDescriptor { label: Some("warptile"), timestamp_writes };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        for Bound { pipeline, group, grid: [x, y, z], .. } in dispatches {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(*x, *y, *z);
        }
    }
}

/// Submits the launches together, in as few submissions as keep each short for a watchdog.
fn submit_timed(
    context: &Context,
    caps: &Caps,
    launches: &[&Recorded],
    timestamps: Option<&wgpu::QuerySet>,
) -> Result<()> {
    let dispatches: Vec<&Bound> = launches.iter().flat_map(|launch| &launch.dispatches).collect();
    let submissions = within_budget(&dispatches, caps.submission_work, |dispatch| dispatch.work);
    for (index, now) in submissions.iter().enumerate() {
        let marks = [index == 0, index + 1 == submissions.len()];
        context.submit("launching", |encoder| record(encoder, now, timestamps, marks))?;
    }
    Ok(())
}

/// Cuts `items` into runs whose work is within `budget`, or that have one item.
pub(super) fn within_budget<T>(items: &[T], budget: u64, work: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let (mut runs, mut rest) = (vec![], items);
    while !rest.is_empty() {
        let mut total = 0u64;
        let fitting = rest.iter().take_while(|item| {
            total = total.saturating_add(work(item));
            total <= budget
        });
        let (run, later) = rest.split_at(fitting.count().max(1));
        runs.push(run);
        rest = later;
    }
    runs
}

/// Times by the device's timestamps, or by the host's clock where it has none.
pub(super) struct Timer(Option<(wgpu::QuerySet, wgpu::Buffer)>);

impl Timer {
    pub fn new(context: &Context) -> Result<Self> {
        if !context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            log::warn!("the device has no timestamps, so times include the host's work");
            return Ok(Self(None));
        }
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let queries = context.guard("timing", || context.device.create_query_set(&descriptor))?;
        Ok(Self(Some((
            queries,
            context.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?,
        ))))
    }

    pub fn time(&self, context: &Context, caps: &Caps, launches: &[&Recorded]) -> Result<Duration> {
        context.wait()?;
        let start = Instant::now();
        // With no dispatch, nothing would write the timestamps.
        let timestamps =
            self.0.as_ref().filter(|_| launches.iter().any(|launch| !launch.dispatches.is_empty()));
        submit_timed(context, caps, launches, timestamps.map(|(queries, _)| queries))?;
        context.wait()?;
        let Some((queries, resolved)) = timestamps else { return Ok(start.elapsed()) };
        context
            .submit("timing", |encoder| encoder.resolve_query_set(queries, 0..2, resolved, 0))?;
        let mut ticks = [0u64; 2];
        context.read(resolved, 0, bytemuck::bytes_of_mut(&mut ticks))?;
        let period = f64::from(context.queue.get_timestamp_period());
        Ok(Duration::from_nanos((ticks[1].saturating_sub(ticks[0]) as f64 * period) as u64))
    }
}
