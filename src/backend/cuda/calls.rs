//! Putting bound kernels on a stream: the device's own, or a caller's.

use std::sync::Arc;

use cudarc::driver::sys::CUstream;

use super::{Cuda, event::Event, graph::Graph, module::Call};
use crate::{
    backend::Commands,
    base::{error::Result, sync::lock},
};

/// What one submission launches.
pub(super) struct Calls {
    /// The same calls, if they have been joined.
    pub graph: Option<Graph>,
    pub calls: Vec<Arc<Call>>,
}

impl Calls {
    /// The context must be current, and `stream` one of its own.
    pub fn launch(&self, stream: CUstream) -> Result<()> {
        self.calls.iter().try_for_each(|call| call.launch(stream))
    }
}

impl Cuda {
    /// Launches each kernel of `commands` on `stream`.
    ///
    /// # Safety
    ///
    /// `stream` must be a valid stream of this context.
    pub unsafe fn record(&self, commands: &Commands, stream: CUstream) -> Result<()> {
        let (_current, _turn) = (self.context.enter()?, self.context.turn());
        commands.get::<Calls>()?.launch(stream)
    }

    /// Runs `commands` on `stream`, in order with the context's if they touch memory of our own.
    ///
    /// # Safety
    ///
    /// As for [`record`](Self::record).
    pub unsafe fn run_on(&self, commands: &Commands, stream: CUstream) -> Result<()> {
        let (context, own, all) = (&self.context, self.context.stream(), commands.get::<Calls>()?);
        let (_current, _turn) = (context.enter()?, context.turn());
        let is_guest = stream != own;
        if is_guest {
            // Unloading a kernel waits only for our own stream.
            lock(&self.kept).extend(all.calls.iter().filter_map(|call| call.newly_kept()));
        }
        let is_shared = is_guest && all.calls.iter().any(|call| call.touches_own_memory());
        let is_captured =
            (is_shared || all.graph.is_some()) && context.is_captured(stream, "launch a kernel")?;
        // The caller's capture can take kernels, but not the launch of a graph.
        let launch = || match &all.graph {
            Some(graph) if !is_captured => graph.launch(stream),
            _ => all.launch(stream),
        };
        match (is_shared, is_captured) {
            (false, _) => launch(),
            // A capture cannot wait for an event from outside, and may be replayed at any time.
            (true, true) => {
                lock(&self.kept).push(commands.clone());
                context.wait().and_then(|()| launch())
            }
            (true, false) => {
                Event::after(context, own)?.delay(stream)?;
                let launched = launch();
                launched.and(Event::after(context, stream)?.delay(own))
            }
        }
    }

    /// # Safety
    ///
    /// As for [`record`](Self::record).
    pub unsafe fn event(&self, stream: CUstream) -> Result<Event> {
        Event::after(&self.context, stream)
    }
}
