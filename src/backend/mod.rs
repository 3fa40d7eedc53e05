//! The thin layer over each GPU interface: memory, compile, bind, submit, wait, time.
//!
//! Everything that reaches a backend has been validated. Work runs in the order it was submitted.

mod absent;
mod cpu;
#[cfg(feature = "cuda-unpinned")]
pub(crate) mod cuda;
#[cfg(all(test, unix, feature = "cuda"))]
pub(crate) mod emulator;
#[cfg(all(test, feature = "cuda-unpinned"))]
mod external;
mod options;
#[cfg(all(test, unix, feature = "cuda"))]
mod platforms;
#[cfg(any(feature = "cuda-unpinned", feature = "wgpu"))]
mod probe;
mod process;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::{any::Any, future::ready, pin::Pin, sync::Arc, time::Duration};

pub(crate) use options::Options;
pub use options::{BackendKind, DeviceInfo};

#[cfg(test)]
pub(crate) use absent::Absent;

use crate::{
    base::{
        caps::Caps,
        error::{Error, Result, error},
        layout::Layout,
        numeric::ElementType,
    },
    codegen::interface::Role,
    ops::Spec,
    schedule::Params,
};

/// A backend's own object, shared. Only the backend that made it looks inside.
#[derive(Clone)]
pub(crate) struct Handle(Arc<dyn Any + Send + Sync>);

/// Device memory that starts at a multiple of 16 bytes. Our own also ends at one.
pub(crate) type Buffer = Handle;
/// A compiled [`Spec`].
pub(crate) type Program = Handle;
/// Dispatches that are ready to submit, any number of times. They keep their buffers alive.
pub(crate) type Commands = Handle;

impl Handle {
    fn new(object: impl Any + Send + Sync) -> Self {
        Self(Arc::new(object))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn get<T: Any>(&self) -> Result<&T> {
        self.0.downcast_ref().ok_or_else(|| error!(Internal, "an object of another backend"))
    }
}

/// The items of commands that are each a `Vec<T>`, in one.
fn concatenated<T: Any + Clone + Send + Sync>(parts: &[Commands]) -> Result<Commands> {
    let lists = parts.iter().map(Handle::get::<Vec<T>>).collect::<Result<Vec<_>>>()?;
    Ok(Handle::new(lists.into_iter().flatten().cloned().collect::<Vec<T>>()))
}

/// A tensor in memory. The layout lies within the buffer.
#[derive(Clone)]
pub(crate) struct Binding {
    pub role: Role,
    pub buffer: Buffer,
    pub ty: ElementType,
    pub layout: Layout,
    /// False for an input that must not be read.
    pub used: bool,
}

/// One run of one kernel.
#[derive(Clone)]
pub(crate) struct Dispatch {
    pub program: Program,
    pub grid: [u32; 3],
    /// In the order of the kernel's interface.
    pub tensors: Vec<Binding>,
    pub params: Params,
    /// If its kernel takes a list: the products that it is in place of. It has no tensors of its own.
    pub members: Vec<Self>,
}

impl Dispatch {
    /// The `members` in as few lists as have at most so many blocks each.
    pub fn lists(members: Vec<Self>, most: u32) -> Vec<Self> {
        let mut lists = Vec::<Self>::new();
        for member in members {
            let blocks = member.grid[0] * member.grid[1];
            if lists.last().is_none_or(|last| blocks > most.saturating_sub(last.grid[0])) {
                lists.push(Self { grid: [0, 1, 1], tensors: vec![], ..member.clone() });
            }
            let last = lists.len() - 1;
            lists[last].grid[0] += blocks;
            lists[last].members.push(member);
        }
        lists
    }

    /// The table that a list's kernel reads, given each member's parameter block. See `gemm/listed.cuh`.
    #[cfg(any(test, feature = "cuda-unpinned"))]
    fn table(&self, block_of: impl FnMut(&Self) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let firsts = self.members.iter().scan(0, |next, member| {
            Some(std::mem::replace(next, *next + member.grid[0] * member.grid[1]))
        });
        let mut table: Vec<u8> = firsts.flat_map(u32::to_le_bytes).collect();
        table.resize(table.len().next_multiple_of(16), 0);
        table.extend(self.members.iter().map(block_of).collect::<Result<Vec<_>>>()?.concat());
        Ok(table)
    }

    /// The argument of a list's kernel, whose table is there.
    #[cfg(any(test, feature = "cuda-unpinned"))]
    fn list_at(&self, address: u64) -> Vec<u8> {
        [address, self.members.len() as u64].map(u64::to_le_bytes).concat()
    }

    /// The kernel must have a tensor of this role.
    pub fn tensor(&self, role: Role) -> &Binding {
        let tensor = self.tensors.iter().find(|tensor| tensor.role == role);
        tensor.unwrap_or_else(|| panic!("the dispatch has no tensor {role}"))
    }
}

/// Runs some work once more, and says how long the device took.
pub(crate) type Stopwatch<'a> = Box<dyn FnMut() -> Result<Duration> + 'a>;

pub(crate) type Pending<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

pub(crate) trait Backend: Any + Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn caps(&self) -> &Caps;

    /// Zeroed memory. `bytes` is a positive multiple of 16, at most [`Caps::buffer_bytes`].
    fn allocate(&self, bytes: usize) -> Result<Buffer>;

    /// Replaces the start of a buffer, after earlier work. It may zero up to 15 bytes more.
    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()>;

    /// Waits for earlier work and reads from `offset`, a multiple of 16.
    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()>;

    /// [`read`](Self::read), also where blocking is impossible.
    fn read_async<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        to: &'a mut [u8],
    ) -> Pending<'a> {
        Box::pin(ready(self.read(buffer, offset, to)))
    }

    /// How many bytes after `first` the buffer `second` starts, if the two can share any memory.
    /// Only a caller's buffers can.
    fn distance(&self, _first: &Buffer, _second: &Buffer) -> Option<i128> {
        None
    }

    /// May be called from several threads at once.
    fn compile(&self, spec: &Spec) -> Result<Program>;

    /// The kernels that were refused after [`compile`](Self::compile) had returned, as in a browser.
    /// Each is told once.
    fn late_refusals(&self) -> Vec<(Spec, Error)> {
        vec![]
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands>;

    /// The dispatches of all `parts` in order, made as cheap to submit as they can be.
    fn join(&self, parts: &[Commands]) -> Result<Commands>;

    /// Enqueues the dispatches with no other thread's between them, as launches share workspace.
    fn submit(&self, commands: &Commands) -> Result<()>;

    fn wait(&self) -> Result<()>;

    /// [`wait`](Self::wait), also where blocking is impossible.
    fn wait_async(&self) -> Pending<'_> {
        Box::pin(ready(self.wait()))
    }

    /// Records `sequence` so that it can be replayed and timed without the host's overhead.
    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>>;
}

/// The devices that `kind` offers, best first.
pub(crate) async fn list(kind: BackendKind) -> Result<Vec<DeviceInfo>> {
    match kind {
        BackendKind::Cpu => Ok(vec![cpu::Cpu::open(&Options::default())?.info().clone()]),
        #[cfg(feature = "cuda-unpinned")]
        BackendKind::Cuda => cuda::list(),
        #[cfg(feature = "wgpu")]
        BackendKind::Wgpu => wgpu::Wgpu::list().await,
        #[allow(unreachable_patterns, reason = "reached only with a feature off")]
        _ => Err(not_built(kind)),
    }
}

pub(crate) async fn open(kind: BackendKind, options: &Options) -> Result<Box<dyn Backend>> {
    match kind {
        BackendKind::Cpu => Ok(Box::new(cpu::Cpu::open(options)?)),
        #[cfg(feature = "cuda-unpinned")]
        BackendKind::Cuda => cuda::open(options),
        #[cfg(feature = "wgpu")]
        BackendKind::Wgpu => Ok(Box::new(wgpu::Wgpu::open(options).await?)),
        #[allow(unreachable_patterns, reason = "reached only with a feature off")]
        _ => Err(not_built(kind)),
    }
}

/// A stand-in for the [named](Caps::named) card.
pub(crate) fn absent(card: &str, options: &Options) -> Result<Box<dyn Backend>> {
    Ok(Box::new(absent::Absent::named(card, options)?))
}

fn not_built(kind: BackendKind) -> Error {
    error!(Unavailable, "warptile was built without its `{kind}` feature")
}
