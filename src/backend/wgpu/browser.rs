//! A browser reports results and errors later, from its event loop.

use std::{collections::VecDeque, sync::Mutex};

use futures_channel::oneshot;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};

use super::{context::Context, transfer::PART_BYTES};
use crate::base::{error::Result, sync::lock};

type Verdict = Shared<BoxFuture<'static, Result<()>>>;

/// Whether each call since the last wait worked, oldest first. Several tasks may await one.
#[derive(Default)]
pub(super) struct Verdicts(Mutex<VecDeque<Verdict>>);

impl Verdicts {
    pub fn defer(&self, verdict: impl Future<Output = Result<()>> + Send + 'static) {
        let mut queue = lock(&self.0);
        // A program that only ever draws its results never waits.
        while queue.front().is_some_and(|oldest| oldest.clone().now_or_never() == Some(Ok(()))) {
            queue.pop_front();
        }
        queue.push_back(verdict.boxed().shared());
    }

    /// The first failure among the calls so far, which are then forgotten.
    fn settle(&self) -> impl Future<Output = Result<()>> {
        let so_far = lock(&self.0).clone();
        async move {
            let mut first = Ok(());
            for verdict in so_far {
                first = first.and(verdict.clone().await);
                let mut queue = lock(&self.0);
                if queue.front().is_some_and(|oldest| oldest.ptr_eq(&verdict)) {
                    queue.pop_front();
                }
            }
            first
        }
    }
}

pub(super) async fn read(
    context: &Context,
    buffer: &wgpu::Buffer,
    offset: usize,
    bytes: &mut [u8],
) -> Result<()> {
    // Every part is enqueued before another task can run and change the tensor.
    let mut parts = vec![];
    for (index, part) in bytes.chunks_mut(PART_BYTES).enumerate() {
        let (staging, (sender, mapped)) = (context.staging(part.len())?, oneshot::channel());
        let from = (buffer, offset + index * PART_BYTES);
        context.stage(from, &staging, part.len(), move |done| _ = sender.send(done))?;
        parts.push((staging, mapped, part));
    }
    context.verdicts.settle().await?;
    for (staging, mapped, part) in parts {
        context.unstage(&staging, mapped.await.unwrap_or(false), part)?;
    }
    Ok(())
}

pub(super) async fn wait(context: &Context) -> Result<()> {
    read(context, &context.marker()?, 0, &mut [0; 4]).await
}
