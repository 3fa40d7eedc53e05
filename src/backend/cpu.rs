//! The host's processor, on `matrixmultiply`. A submission runs at once, on all cores.

use std::{
    sync::{
        PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Instant,
};

use super::{
    Backend, BackendKind, Binding, Buffer, Commands, DeviceInfo, Dispatch, Handle, Options,
    Program, Stopwatch,
};
use crate::{
    caps::Caps,
    error::{Result, ensure, error, try_vec},
    expr::Leaf,
    kernel::Spec,
    layout::Layout,
    numeric::ElementType::{self, B1, BF16, F16, F32},
};

/// Below this many multiply-adds, starting threads costs more than it saves.
const PARALLEL_WORK: f64 = 4e6;

pub(super) struct Cpu {
    info: DeviceInfo,
    caps: Caps,
}

/// No code holds two of these locks at once, so launches cannot deadlock.
struct Memory(RwLock<Vec<u8>>);

fn shared(buffer: &Buffer) -> Result<RwLockReadGuard<'_, Vec<u8>>> {
    Ok(buffer.get::<Memory>()?.0.read().unwrap_or_else(PoisonError::into_inner))
}

fn exclusive(buffer: &Buffer) -> Result<RwLockWriteGuard<'_, Vec<u8>>> {
    Ok(buffer.get::<Memory>()?.0.write().unwrap_or_else(PoisonError::into_inner))
}

impl Cpu {
    pub fn new() -> Self {
        let threads = thread::available_parallelism().map_or(1, |count| count.get() as u32);
        let info = DeviceInfo {
            backend: BackendKind::Cpu,
            index: 0,
            name: format!("{} CPU", std::env::consts::ARCH),
            driver: format!("matrixmultiply, {threads} threads"),
            pci_address: None,
            software: false,
        };
        Self { info, caps: Caps::cpu(threads) }
    }

    pub fn open(&Options { index, .. }: &Options) -> Result<Self> {
        ensure!(index == 0, Unavailable, "there is no cpu device {index}: the only one is 0");
        Ok(Self::new())
    }

    fn run(&self, dispatch: &Dispatch) -> Result<()> {
        let [tiles, batch, _] = dispatch.grid.map(|extent| extent as usize);
        let next = AtomicUsize::new(0);
        let worker = || loop {
            let block = next.fetch_add(1, Ordering::Relaxed);
            if block >= tiles * batch {
                return Ok(());
            }
            run_block(dispatch, block / tiles, block % tiles)?;
        };
        let work = dispatch.params.sizes.map(f64::from).iter().product::<f64>() * batch as f64;
        let threads = if work < PARALLEL_WORK { 1 } else { self.caps.processors as usize };
        thread::scope(|scope| {
            // A thread that cannot start leaves its blocks to the others.
            let helpers: Vec<_> = (1..threads.min(tiles * batch))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
                .collect();
            helpers.into_iter().fold(worker(), |outcome, helper| {
                outcome.and(helper.join().map_err(|_| error!(Internal, "a worker panicked"))?)
            })
        })
    }
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Handle::new(Memory(RwLock::new(try_vec(bytes)?))))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        exclusive(buffer)?[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&shared(buffer)?[offset..][..bytes.len()]);
        Ok(())
    }

    fn compile(&self, spec: &Spec) -> Result<Program> {
        Ok(Handle::new(spec.clone()))
    }

    fn bind(&self, dispatches: Vec<Dispatch>) -> Result<Commands> {
        Ok(Handle::new(dispatches))
    }

    fn submit(&self, commands: &Commands) -> Result<()> {
        commands.get::<Vec<Dispatch>>()?.iter().try_for_each(|dispatch| self.run(dispatch))
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn stopwatch<'a>(&'a self, sequence: &'a [Commands]) -> Result<Stopwatch<'a>> {
        Ok(Box::new(move || {
            let start = Instant::now();
            sequence.iter().try_for_each(|commands| self.submit(commands))?;
            Ok(start.elapsed())
        }))
    }
}

/// Computes one tile of D, as a GPU block would.
fn run_block(dispatch: &Dispatch, batch: usize, tile: usize) -> Result<()> {
    let (Spec::Multiply(spec), [a, b, d, inputs @ ..]) =
        (dispatch.program.get()?, &dispatch.tensors[..])
    else {
        return Err(error!(Internal, "the CPU runs only products"));
    };
    let [block_m, block_n, block_k] = spec.kernel.block.map(|extent| extent as usize);
    let [_, n, k] = dispatch.params.sizes.map(|extent| extent as usize);
    let tiles_n = n.div_ceil(block_n);
    let (row, column) = (tile / tiles_n * block_m, tile % tiles_n * block_n);
    let tile_of = |x: &Binding| x.layout.window([batch, row, column], [1, block_m, block_n]);

    let panels = (0..k).step_by(block_k).map(|k| {
        let a_panel = a.layout.window([batch, row, k], [1, block_m, block_k]);
        [(a, a_panel), (b, b.layout.window([batch, column, k], [1, block_n, block_k]))]
    });
    let len = tile_of(d).len();
    let sums = match spec.factors.accumulator() {
        F32 => product(len, panels, matrixmultiply::sgemm, |x| x as f32)?,
        ElementType::F64 => product(len, panels, matrixmultiply::dgemm, |x| x)?,
        // As ±1, bits multiply to K less twice the number that differ.
        _ if a.ty == B1 => {
            let agreement = product(len, panels, matrixmultiply::dgemm, |x| 2.0 * x - 1.0)?;
            agreement.iter().map(|sum| (k as f64 - sum) / 2.0).collect()
        }
        // f64 holds any sum of 2³¹ byte products exactly; the casts wrap it as a GPU's i32 does.
        _ => {
            let exact = product(len, panels, matrixmultiply::dgemm, |x| x)?;
            exact.iter().map(|&sum| f64::from(sum as i64 as i32)).collect()
        }
    };

    let inputs = inputs
        .iter()
        .map(|x| if x.used { gather(x, tile_of(x), |x| x) } else { Ok(vec![0.0; len]) })
        .collect::<Result<Vec<_>>>()?;
    let epilogue = |i: usize| {
        spec.epilogue.eval(&|leaf| match leaf {
            Leaf::Accumulator => sums[i],
            Leaf::Input(input) => inputs[input][i],
            Leaf::Scalar(scalar) => dispatch.params.scalars[scalar].1,
        })
    };
    let results: Vec<f64> = (0..len).map(epilogue).collect();
    let mut memory = exclusive(&d.buffer)?;
    tile_of(d).indices().zip(results).for_each(|(at, value)| d.ty.store(&mut memory, at, value));
    Ok(())
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(
    usize, usize, usize,
    T, *const T, isize, isize,
    *const T, isize, isize,
    T, *mut T, isize, isize,
);

/// The sum of `A·Bᵀ` over pairs of panels, computed in `T`, as `len` row-major values.
fn product<'a, T: Copy + From<u8> + Into<f64>>(
    len: usize,
    panels: impl Iterator<Item = [(&'a Binding, Layout); 2]>,
    gemm: Gemm<T>,
    convert: impl Fn(f64) -> T + Copy,
) -> Result<Vec<f64>> {
    // Panels are copied in storage order, and keep their orientation.
    let pack = |(tensor, panel): (&Binding, Layout)| -> Result<_> {
        let [_, rows, depth] = panel.extents.map(|extent| extent as isize);
        Ok(if panel.is_column_major() {
            (gather(tensor, panel.t(), convert)?, [1, rows])
        } else {
            (gather(tensor, panel, convert)?, [depth, 1])
        })
    };
    let (mut sums, one) = (vec![T::from(0); len], T::from(1));
    for [a, b] in panels {
        let ([_, m, k], [_, n, _]) = (a.1.extents, b.1.extents);
        let ((a, [a_m, a_k]), (b, [b_n, b_k])) = (pack(a)?, pack(b)?);
        assert_eq!((a.len(), b.len(), sums.len()), (m * k, n * k, m * n));
        let (a, b, d) = (a.as_ptr(), b.as_ptr(), sums.as_mut_ptr());
        // SAFETY: the three vectors are distinct, and packed with the extents just asserted.
        unsafe { gemm(m, k, n, one, a, a_m, a_k, b, b_k, b_n, one, d, n as isize, 1) };
    }
    Ok(sums.into_iter().map(Into::into).collect())
}

/// The elements of `window`, in row-major order.
fn gather<T>(tensor: &Binding, window: Layout, convert: impl Fn(f64) -> T) -> Result<Vec<T>> {
    let memory = shared(&tensor.buffer)?;
    let mut values = Vec::with_capacity(window.len());
    // Naming the common types lets the compiler specialise the loop for each.
    match tensor.ty {
        F32 => window.indices().for_each(|at| values.push(convert(F32.load(&memory, at)))),
        F16 => window.indices().for_each(|at| values.push(convert(F16.load(&memory, at)))),
        BF16 => window.indices().for_each(|at| values.push(convert(BF16.load(&memory, at)))),
        ty => window.indices().for_each(|at| values.push(convert(ty.load(&memory, at)))),
    }
    Ok(values)
}
