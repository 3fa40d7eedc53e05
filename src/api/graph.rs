//! Many launches as one.

use std::{borrow::Borrow, ops::Deref};

use super::{device::Device, launch::Launch};
use crate::base::error::{Result, ensure};

/// Launches that one call runs in order: as a CUDA graph, or as one pass in one submission on wgpu.
///
/// It is a [`Launch`] itself, so it can be recorded into the caller's encoder or stream, and be a
/// part of another graph. To change what it works on, write to its tensors.
///
/// ```
/// use warptile::{Device, Gemm, Graph, Tensor};
///
/// let device = Device::open()?;
/// let mut x = Tensor::from_slice(&device, [1, 1], &[2f32])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 1])?;
///
/// let square = Gemm::new(&x, &x).bind(&mut y)?;
/// let step = Graph::new(&device, [square, x.view_mut().bind_copy(&y)?])?;
/// step.run()?;
/// step.run()?;
/// assert_eq!(x.to_vec()?, [16.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph(Launch);

impl Graph {
    /// Joins `launches`, which must be of `device`, and runs nothing.
    pub fn new(
        device: &Device,
        launches: impl IntoIterator<Item = impl Borrow<Launch>>,
    ) -> Result<Self> {
        let commands = launches.into_iter().enumerate().map(|(index, launch)| {
            let Launch { device: own, commands } = launch.borrow();
            ensure!(
                own.is(device),
                InvalidProblem,
                "launch {index} is on {own:?} and the graph on a separately opened {device:?}"
            );
            Ok(commands.clone())
        });
        let commands = device.backend().join(&commands.collect::<Result<Vec<_>>>()?)?;
        Ok(Self(Launch { device: device.clone(), commands }))
    }
}

impl Deref for Graph {
    type Target = Launch;

    fn deref(&self) -> &Launch {
        &self.0
    }
}

impl From<Graph> for Launch {
    fn from(graph: Graph) -> Self {
        graph.0
    }
}

impl Borrow<Launch> for Graph {
    fn borrow(&self) -> &Launch {
        self
    }
}

impl Borrow<Launch> for &Graph {
    fn borrow(&self) -> &Launch {
        self
    }
}
