//! The host's processor, on `matrixmultiply`. A submission runs at once, on all cores.

mod blocks;

use std::{
    hint::black_box,
    sync::{
        Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Instant,
};

use super::{
    Backend, BackendKind, Buffer, Commands, DeviceInfo, Dispatch, Handle, Options, Program,
    Stopwatch,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure, error, try_room, try_vec},
        parallel::cores,
        sync::lock,
    },
    codegen::interface::Word,
    ops::Spec,
};

/// Below this many multiply-adds, starting threads costs more than it saves.
const PARALLEL_WORK: f64 = 4e6;
/// Copying an element takes about as long as this many.
const PASS_WORK: f64 = 64.0;

/// A thread's stack, and more than its block needs.
const THREAD_BYTES: usize = 8 << 20;

pub(super) struct Cpu {
    info: DeviceInfo,
    caps: Caps,
    /// Held by a launch of several dispatches, as those share the device's workspace.
    turn: Mutex<()>,
}

/// No code holds two of these locks at once, so launches cannot deadlock.
struct Memory(RwLock<Vec<u8>>);

fn shared(buffer: &Buffer) -> Result<RwLockReadGuard<'_, Vec<u8>>> {
    Ok(buffer.get::<Memory>()?.0.read().unwrap_or_else(PoisonError::into_inner))
}

fn exclusive(buffer: &Buffer) -> Result<RwLockWriteGuard<'_, Vec<u8>>> {
    Ok(buffer.get::<Memory>()?.0.write().unwrap_or_else(PoisonError::into_inner))
}

/// Fails unless `bytes` can be had. It goes before code that aborts if they cannot.
fn check_room(bytes: usize) -> Result<()> {
    try_room::<u8>(bytes).map(|room| drop(black_box(room)))
}

impl Cpu {
    pub fn new() -> Self {
        let threads = cores() as u32;
        let info = DeviceInfo {
            backend: BackendKind::Cpu,
            index: 0,
            name: format!("{} CPU", std::env::consts::ARCH),
            driver: format!("matrixmultiply, {threads} threads"),
            pci_address: None,
            software: false,
        };
        Self { info, caps: Caps::cpu(threads), turn: Mutex::new(()) }
    }

    pub fn open(options: &Options) -> Result<Self> {
        let index = options.index.unwrap_or(0);
        ensure!(index == 0, Unavailable, "there is no cpu device {index}: the only one is 0");
        Ok(Self::new())
    }

    fn run(&self, dispatch: &Dispatch) -> Result<()> {
        let [tiles, batch, slices] = dispatch.grid.map(|extent| extent as usize);
        let (blocks, spec) = (tiles * batch * slices, dispatch.program.get::<Spec>()?);
        let next = AtomicUsize::new(0);
        let worker = || loop {
            let block = next.fetch_add(1, Ordering::Relaxed);
            if block >= blocks {
                return Ok(());
            }
            blocks::run(
                spec,
                dispatch,
                [block % tiles, block / tiles % batch, block / tiles / batch],
            )?;
        };
        let [m, n, k] = dispatch.params.words.get([Word::M, Word::N, Word::K]).map(|x| x as f64);
        let depth = if matches!(spec, Spec::Multiply(_)) { k } else { PASS_WORK };
        let work = batch as f64 * m * n * depth;
        let threads = if work < PARALLEL_WORK { 1 } else { self.caps.processors as usize };
        // Short of memory, one thread could take what another has just found room for.
        let fits = |&threads: &usize| check_room(threads * THREAD_BYTES).is_ok();
        let threads = (2..=threads.min(blocks)).rfind(fits).unwrap_or(1);
        thread::scope(|scope| {
            // A thread that cannot start leaves its blocks to the others.
            let helpers: Vec<_> = (1..threads)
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
        let dispatches = commands.get::<Vec<Dispatch>>()?;
        let _turn = (dispatches.len() > 1).then(|| lock(&self.turn));
        dispatches.iter().try_for_each(|dispatch| self.run(dispatch))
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
