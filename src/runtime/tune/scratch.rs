//! Operands to try kernels on: laid out like a problem's, in enough copies to outlast the cache.

use fastrand::Rng;

use crate::{
    backend::{Buffer, Commands},
    base::{
        error::{Result, ensure, try_vec},
        layout::ROW,
        numeric::ElementType,
        operand::{Operand, Slot},
        quantized::Encoded,
    },
    codegen::epilogue::Scales,
    ops::gemm::{Irregular, Problem},
    runtime::{
        Compiled, Runtime,
        binding::Arguments,
        timing::{cache_bytes, fill_with_noise, rotation},
    },
};

/// Random data repeats after this many bytes, as copying is faster than drawing. It is a prime
/// number of vectors, so that no usual stride meets the same values again.
const PERIOD: usize = 16 * 4099;

pub(super) struct Scratch<'a> {
    runtime: &'a Runtime,
    scales: Scales,
    pub copies: usize,
    /// A, B, D and the epilogue's other tensors.
    stacks: Vec<Stack>,
    /// Whether the epilogue reads D.
    in_place: bool,
}

/// All copies of one operand.
struct Stack {
    slot: Slot,
    ty: ElementType,
    buffer: Buffer,
    /// The bytes from one copy to the next.
    pitch: usize,
    /// What it must repeat, if noise would make no sense of it.
    pattern: Option<Vec<u8>>,
}

/// Compares results on the first copies with that of a trusted launch.
pub(super) struct Examiner<'a> {
    scratch: &'a Scratch<'a>,
    /// D's storage before a launch, after the trusted one, and after the latest.
    before: Vec<u8>,
    expected: Vec<u8>,
    found: Vec<u8>,
}

impl<'a> Scratch<'a> {
    pub fn new(runtime: &'a Runtime, problem: &Problem, mut scales: Scales) -> Result<Self> {
        if scales.alpha == 0.0.into() {
            // That would skip the product, and the winner is for any alpha.
            scales.alpha = 1.0.into();
        }
        let mut operands: Vec<Operand> = vec![];
        for operand in problem.tensors() {
            if operands.iter().all(|known| known.slot != operand.slot) {
                operands.push(operand);
            }
        }
        let end = |slot| problem.tensors().filter(|x| x.slot == slot).map(|x| x.layout.end()).max();
        let bytes: Vec<usize> =
            operands.iter().map(|x| x.ty.bytes(end(x.slot).unwrap_or(0))).collect();
        let backend = runtime.backend();
        let (pitches, copies) = rotation(backend.caps(), bytes, cache_bytes(backend.info()));
        let stack = |(Operand { slot, ty, .. }, pitch): (Operand, usize)| {
            let buffer = runtime
                .allocate(copies * pitch)
                .map_err(|why| why.context(format!("no room to tune with a copy of {slot}")))?;
            Ok(Stack { slot, ty, buffer, pitch, pattern: pattern(problem, slot)? })
        };
        let stacks = operands.into_iter().zip(pitches).map(stack).collect::<Result<_>>()?;
        let in_place = problem.epilogue.inputs.iter().any(|input| input.operand.slot == Slot::D);
        Ok(Self { runtime, scales, copies, stacks, in_place })
    }

    /// A launch for each copy.
    pub fn bind(&self, Compiled { schedule, programs, .. }: &Compiled) -> Result<Vec<Commands>> {
        let bind = |copy: usize| {
            let place = |slot| {
                let stack = self.stacks.iter().find(|stack| stack.slot == slot)?;
                Some((stack.buffer.clone(), copy * stack.pitch))
            };
            let arguments = Arguments { place, scales: self.scales.clone(), workspace: None };
            self.runtime.backend().bind(self.runtime.dispatches(schedule, programs, arguments)?)
        };
        (0..self.copies).map(bind).collect()
    }

    /// Fills the first copies with data whose sums are exact, and runs `trusted` on them.
    pub fn examiner(&self, trusted: &Commands) -> Result<Examiner<'_>> {
        for (seed, stack) in self.inputs() {
            self.runtime.backend().write(&stack.buffer, &stack.exact(seed)?)?;
        }
        let d = self.d();
        let before = if self.in_place {
            d.exact(u64::MAX)?
        } else {
            // Poison, so that an earlier result cannot pass for a new one.
            repeated(&[0xff; PERIOD], d.pitch)?
        };
        let (mut expected, found) = (try_vec(d.pitch)?, try_vec(d.pitch)?);
        self.run(trusted, &before, &mut expected)?;
        Ok(Examiner { scratch: self, before, expected, found })
    }

    /// Makes every bit of the inputs vary, as a GPU runs faster on tame data.
    pub fn fill_with_noise(&self) -> Result<()> {
        self.inputs().try_for_each(|(seed, stack)| {
            self.runtime.backend().write(&stack.buffer, &stack.noise(self.copies, seed)?)
        })
    }

    fn run(&self, launch: &Commands, before: &[u8], after: &mut [u8]) -> Result<()> {
        let (backend, d) = (self.runtime.backend(), &self.d().buffer);
        backend.write(d, before)?;
        backend.submit(launch)?;
        backend.read(d, 0, after)
    }

    fn d(&self) -> &Stack {
        &self.stacks[2]
    }

    /// Each with a seed of its own.
    fn inputs(&self) -> impl Iterator<Item = (u64, &Stack)> {
        (0..).zip(&self.stacks).filter(|(_, stack)| stack.slot != Slot::D)
    }
}

impl Stack {
    /// One copy whose sums are exact in any order, so that all right kernels give the same result.
    /// Floats are −1, 0 and 1.
    fn exact(&self, seed: u64) -> Result<Vec<u8>> {
        if !self.ty.is_float() {
            return self.noise(1, seed);
        }
        let (ty, mut period, mut random) = (self.ty.real(), [0; PERIOD], Rng::with_seed(seed));
        (0..elements(ty, PERIOD))
            .for_each(|at| ty.store(&mut period, at, random.i8(-1..=1).into()));
        repeated(&period, self.pitch)
    }

    fn noise(&self, copies: usize, seed: u64) -> Result<Vec<u8>> {
        if let Some(pattern) = &self.pattern {
            return repeated(&repeated(pattern, self.pitch)?, copies * self.pitch);
        }
        let mut period = [0; PERIOD];
        fill_with_noise(self.ty, &mut period, seed);
        repeated(&period, copies * self.pitch)
    }
}

impl Examiner<'_> {
    /// Looks at all of D's storage, so a write between its rows is noticed too.
    pub fn check(&mut self, launch: &Commands) -> Result<()> {
        self.scratch.run(launch, &self.before, &mut self.found)?;
        let ty = self.scratch.d().ty.real();
        // A last place or a few, as a compiler may treat an activation differently in each kernel.
        let last_place = ty.decode(ty.encode(1.0) + 1) - 1.0;
        let tolerance = if ty.is_float() { last_place.max(1e-6) } else { 0.0 };
        let chunks = self.found.chunks(PERIOD).zip(self.expected.chunks(PERIOD));
        for (found, expected) in chunks.filter(|(found, expected)| found != expected) {
            for at in 0..elements(ty, found.len()) {
                let [x, y] = [found, expected].map(|bytes| ty.load(bytes, at));
                let is_close = (x - y).abs() <= tolerance * x.abs().min(y.abs());
                let agrees = x == y || is_close || (x.is_nan() && y.is_nan());
                ensure!(agrees, Internal, "it gives {x:?} where the selected kernel gives {y:?}");
            }
        }
        Ok(())
    }
}

/// Some rows of quantised weights, or an order for their columns.
fn pattern(problem: &Problem, slot: Slot) -> Result<Option<Vec<u8>>> {
    const ROWS: usize = 67;
    let k = problem.extents()[3];
    Ok(match (problem.factors().weights, slot) {
        (Some(encoding), Slot::B) if encoding.scales().is_some() => {
            Some(Encoded::whole_numbers(encoding, [ROWS, k])?.bytes)
        }
        (_, Slot::Ends | Slot::Gathered | Slot::Scattered) => indices(problem, slot),
        (_, Slot::Order) => Some((0..k as i32).rev().flat_map(i32::to_le_bytes).collect()),
        _ => None,
    })
}

/// Even groups, or rows that are spread over their table and name none of a scattered one twice.
fn indices(problem: &Problem, slot: Slot) -> Option<Vec<u8>> {
    let (Irregular { gather, .. }, [groups, m, ..]) = (problem.irregular, problem.extents());
    let Operand { ty, layout, .. } = problem.tensors().find(|x| x.slot == slot)?;
    let rows = gather.map_or(1, |gather| gather.table.layout.extents[ROW].max(1));
    let mut bytes = vec![0; ty.bytes(layout.end().max(1))];
    for (at, place) in
        layout.indices().enumerate().take(if slot == Slot::Ends { groups } else { m })
    {
        let value = match slot {
            Slot::Ends => (at as u64 + 1) * m as u64 / groups as u64,
            Slot::Gathered => at as u64 * 7919 % rows as u64,
            _ => (m - 1 - at) as u64,
        };
        ty.store(&mut bytes, place, value as f64);
    }
    Some(bytes)
}

/// How many elements lie in `bytes`, a multiple of 16.
fn elements(ty: ElementType, bytes: usize) -> usize {
    (bytes / 16).saturating_mul(ty.per_vector() as usize)
}

fn repeated(period: &[u8], len: usize) -> Result<Vec<u8>> {
    let mut bytes = try_vec(len)?;
    bytes.chunks_mut(period.len()).for_each(|part| part.copy_from_slice(&period[..part.len()]));
    Ok(bytes)
}
