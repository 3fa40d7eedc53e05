//! One product for cuBLAS, with its operands in several copies.

use cudarc::driver::sys::CUstream;

use super::{Call, Cublas, Memory, layer::Layer, lt};
use crate::{
    backend::{Stopwatch, cuda::driver::TimedGraph},
    base::error::{Result, ensure},
};

/// Each is sometimes the faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interface {
    Classic,
    Lt,
}

pub(crate) struct Job<'a> {
    cublas: &'a Cublas,
    call: Call,
    lt: Result<lt::Plan>,
    layer: Option<Layer>,
    /// A, B and D. Each holds `copies` whole operands, a pitch apart.
    memory: [Memory; 3],
    pitches: [usize; 3],
    copies: usize,
}

impl<'a> Job<'a> {
    /// `pitches` are the bytes from one copy of A, B and D to the next: multiples of 256.
    pub fn new(cublas: &'a Cublas, call: Call, pitches: [usize; 3], copies: usize) -> Result<Self> {
        for matrix in call.matrices {
            let len = (matrix.batch_stride() as usize).saturating_mul(call.extents[0] as usize);
            let fits = copies > 0 && matrix.ty.bytes(len) <= pitches[matrix.operand];
            ensure!(fits, Internal, "{matrix:?} does not fit in {copies} copies of {pitches:?}");
        }
        let [a, b, d] = pitches.map(|x| Memory::zeroed(&cublas.context, x.saturating_mul(copies)));
        let lt = cublas.lt.plan(&call, None);
        Ok(Self { cublas, call, lt, layer: None, memory: [a?, b?, d?], pitches, copies })
    }

    /// Makes it `gelu_tanh(product + bias) + residual`. The residual has as many copies as D.
    pub fn into_layer(self, bias: &[u8], residual: &[u8]) -> Result<Self> {
        let whole = residual.len() == self.pitches[2] * self.copies;
        ensure!(whole, Internal, "the residual is not as large as D");
        let layer = Layer::new(&self.cublas.context, &self.call, bias, residual)?;
        let lt = self.cublas.lt.plan(&self.call, Some(layer.bias_address()));
        Ok(Self { lt, layer: Some(layer), ..self })
    }

    /// Those that are worth trying.
    pub fn interfaces(&self) -> &'static [Interface] {
        let is_fp8 = self.call.matrices[0].ty.is_fp8();
        if is_fp8 { &[Interface::Lt] } else { &[Interface::Classic, Interface::Lt] }
    }

    pub fn name(&self, interface: Interface) -> String {
        let (function, pass) = match (interface, self.call.extents[0]) {
            (Interface::Classic, 1) => ("cublasGemmEx", "+epilogue"),
            (Interface::Classic, _) => ("cublasGemmStridedBatchedEx", "+epilogue"),
            (Interface::Lt, _) => ("cublasLtMatmul", "+residual"),
        };
        [function, if self.layer.is_some() { pass } else { "" }].concat()
    }

    /// Fills all copies of A, B and D, except where there are no bytes.
    pub fn write(&self, operands: &[Vec<u8>; 3]) -> Result<()> {
        let mut given = self.memory.iter().zip(operands).filter(|(_, bytes)| !bytes.is_empty());
        given.try_for_each(|(memory, bytes)| memory.write(bytes))
    }

    /// Puts `d` in the first copy of D, multiplies the first copies, and reads D back.
    pub fn run(&self, interface: Interface, d: &mut [u8]) -> Result<()> {
        let context = &self.cublas.context;
        self.memory[2].write(d)?;
        let _current = context.enter()?;
        self.enqueue(interface, 0, context.stream())?;
        self.memory[2].read(0, d)
    }

    /// Call [`run`](Self::run) first: cuBLAS loads a kernel on first use, which a graph forbids.
    pub fn stopwatch(&self, interface: Interface, launches: usize) -> Result<Stopwatch<'_>> {
        let mut graph = TimedGraph::record(&self.cublas.context, |stream| {
            (0..launches).try_for_each(|launch| self.enqueue(interface, launch, stream))
        })?;
        Ok(Box::new(move || graph.time()))
    }

    /// The context must be current, and `stream` one of its own.
    fn enqueue(&self, interface: Interface, launch: usize, stream: CUstream) -> Result<()> {
        let Self { cublas, call, lt, layer, memory, pitches, copies } = self;
        let addresses = (call.matrices)
            .map(|x| memory[x.operand].address() + (launch % copies * pitches[x.operand]) as u64);
        let workspace = cublas.workspace.address();
        // SAFETY: `new` checked that each copy holds its matrices. Memory is freed only after the
        // work on the context's stream, and a graph borrows `self`.
        unsafe {
            match interface {
                Interface::Classic => cublas.classic.enqueue(call, addresses, workspace, stream),
                Interface::Lt => {
                    let plan = lt.as_ref().map_err(Clone::clone)?;
                    cublas.lt.enqueue(plan, addresses, workspace, stream)
                }
            }?;
            let Some(layer) = layer else { return Ok(()) };
            let activated = interface == Interface::Lt;
            layer.finish(activated, addresses[2], launch % copies * pitches[2], stream)
        }
    }
}
