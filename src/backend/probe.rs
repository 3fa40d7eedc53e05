//! What a device must show before it is relied on: a right product, and of its optional features
//! that they are right and worth using.

use super::{Backend, Binding, Commands, Dispatch, Program};
use crate::{
    base::{
        caps::{Api, Caps},
        error::{ErrorKind, Result, ensure, error},
        layout::Layout,
        numeric::{
            ElementType::{self, F16, F32},
            Rounding,
        },
        operand::{Operand, Slot},
    },
    codegen::{
        interface::{Role, Word},
        tile::Major,
    },
    ops::{
        Schedule, Spec,
        gemm::{Factors, Family, Multiply, Precision, candidates},
    },
    schedule::{Params, Step, Words},
};

/// A timed product has this K, and so many blocks for each processor: a few milliseconds at most.
const TIMED_DEPTH: u32 = 1024;
const TIMED_WAVES: u32 = 8;
const TIMED_ROUNDS: usize = 5;
/// Real tensor cores win by far, and imitations lose by far. A close race counts for them, so that
/// noise does not change the kernels, and with them the last bits, from one run to the next.
const IMITATION: f64 = 1.15;

/// The backend's capabilities, less what fails a small known test. It is an error if plain
/// arithmetic does. `doubted` is its tensor-core family, if the device may only imitate that.
pub(super) async fn proven(backend: &dyn Backend, doubted: Option<Family>) -> Result<Caps> {
    let mut caps = backend.caps().clone();
    let simt = if caps.wgsl().is_some() { Family::WgslSimt } else { Family::CudaSimt };
    let has = |family, ty| candidates(family, full(ty), &caps).is_ok();
    let doubted = doubted.filter(|&family| has(family, F16) || has(family, F32));
    // The smallest tiles compile soonest, but memory would set their pace.
    let side = if doubted.is_some() { 64 } else { 32 };

    let plain = Product::known(backend, simt, F32, side).await.map_err(|why| match why.kind() {
        ErrorKind::Internal | ErrorKind::NotSupported => {
            let why = why.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            error!(Unavailable, "{} fails a small known product: {why}", backend.info().name)
        }
        _ => why,
    })?;

    let mut matrices = None;
    if let Api::Wgsl(wgsl) = &mut caps.api {
        for (is_used, types) in
            [(&mut wgsl.packs_halves, [F32, F16]), (&mut wgsl.unpacks_halves, [F16, F32])]
        {
            if *is_used && let Err(why) = convert_known(backend, types).await {
                log::info!("converting {} to {} by integer operations: {why}", types[0], types[1]);
                *is_used = false;
            }
        }
        for ty in [F32, F16] {
            if wgsl.cooperative.iter().all(|matrix| matrix.ty != ty) {
                continue;
            }
            match Product::known(backend, Family::WgslCoop, ty, side).await {
                Ok(product) => matrices = Some(product),
                Err(why) => {
                    log::warn!("not using cooperative matrices of {ty}: {why}");
                    wgsl.cooperative.retain(|matrix| matrix.ty != ty);
                }
            }
        }
    } else if let Some(family) = doubted {
        matrices = Product::new(backend, family, F16, side).ok();
    }
    if let Some((family, matrices)) = doubted.zip(matrices) {
        match matrices.slowness_beside(&plain) {
            Ok(slowness) if slowness > IMITATION => {
                log::warn!("not choosing {family}: it takes {slowness:.1} times as long as {simt}");
                caps.imitates_tensor_cores = true;
            }
            Ok(slowness) => log::debug!("{family} takes {slowness:.2} of {simt}'s time"),
            Err(why) => log::info!("could not time {family}: {why}"),
        }
    }
    Ok(caps)
}

fn full(ty: ElementType) -> Factors {
    Factors::of(ty, Precision::Full)
}

/// A compiled kernel that multiplies one block's A by Bᵀ into `f32`.
struct Product<'a> {
    backend: &'a dyn Backend,
    program: Program,
    ty: ElementType,
    block: [u32; 3],
}

impl<'a> Product<'a> {
    /// With the family's shallowest tile of those nearest to `side` × `side`.
    fn new(backend: &'a dyn Backend, family: Family, ty: ElementType, side: u32) -> Result<Self> {
        let kernels = candidates(family, full(ty), backend.caps())?.into_iter();
        let distance = |[m, n, k]: [u32; 3]| (m.abs_diff(side) + n.abs_diff(side), k);
        let kernel = kernels.min_by_key(|kernel| distance(kernel.block));
        let kernel = kernel.ok_or_else(|| error!(Internal, "no kernel"))?;
        let spec = Spec::Multiply(Multiply::plain(kernel, full(ty), [Major::K; 2], F32));
        Ok(Self { backend, program: backend.compile(&spec)?, ty, block: kernel.block })
    }

    /// [`new`](Self::new), if it gets two tiles of K right.
    async fn known(
        backend: &'a dyn Backend,
        family: Family,
        ty: ElementType,
        side: u32,
    ) -> Result<Self> {
        let product = Self::new(backend, family, ty, side)?;
        let [m, n, k] = [product.block[0], product.block[1], 2 * product.block[2]];
        let [m, n, k] = [m, n, k].map(|size| size as usize);
        let value = |seed: usize, index: usize| ((index * index + seed * index) % 11) as f64 - 5.0;
        let tensor = |role, ty, shape: [usize; 2], seed| {
            filled(backend, role, ty, Layout::row_major(shape), |index| value(seed, index))
        };
        let tensors = [
            tensor(Role::A, ty, [m, k], 1)?,
            tensor(Role::B, ty, [n, k], 2)?,
            tensor(Role::D, F32, [m, n], 3)?,
        ];
        let sums = run(backend, product.dispatch(tensors)).await?;
        for index in 0..m * n {
            let right: f64 =
                (0..k).map(|i| value(1, index / n * k + i) * value(2, index % n * k + i)).sum();
            let got = F32.load(&sums, index);
            ensure!(got == right, Internal, "it gave {got} instead of {right}");
        }
        Ok(product)
    }

    /// A block for each matrix of D.
    fn dispatch(&self, [a, b, d]: [Binding; 3]) -> Dispatch {
        let ([batches, m, n], [_, _, k]) = (d.layout.extents, a.layout.extents);
        let [batches, m, n, k] = [batches, m, n, k].map(|size| size as u32);
        let sizes = [(Word::M, m), (Word::N, n), (Word::K, k), (Word::Batches, batches)];
        let values = sizes.into_iter().chain([(Word::Slices, 1), (Word::SliceDepth, k)]);
        let params = Params { words: Words::new(Word::OF_MATRICES, values), scalars: vec![] };
        let (program, tensors) = (self.program.clone(), vec![a, b, d]);
        Dispatch { program, grid: [1, batches, 1], tensors, params, members: vec![] }
    }

    /// How many times as long as `other` it takes for a multiply-add. An idle GPU's clock may jump
    /// at any moment, so only neighbouring times are compared.
    fn slowness_beside(&self, other: &Self) -> Result<f64> {
        let commands = [[self.timed()?], [other.timed()?]];
        let [own, others] = commands.each_ref().map(|x| self.backend.stopwatch(x));
        let (mut own, mut others) = (own?, others?);
        let ratios = (0..TIMED_ROUNDS).map(|_| Ok(own()?.div_duration_f64(others()?)));
        let mut ratios = ratios.collect::<Result<Vec<_>>>()?;
        ratios.sort_by(f64::total_cmp);
        let area = |Self { block: [m, n, _], .. }: &Self| f64::from(m * n);
        Ok(ratios[TIMED_ROUNDS / 2] * area(other) / area(self))
    }

    /// Every block takes the same factors, from the cache.
    fn timed(&self) -> Result<Commands> {
        let batches = TIMED_WAVES * self.backend.caps().processors;
        let [batches, m, n, k] =
            [batches, self.block[0], self.block[1], TIMED_DEPTH].map(|size| size as usize);
        let factor = |role, rows| {
            zeros(self.backend, role, self.ty, Layout::strided([batches, rows, k], [0, k, 1]))
        };
        let d = zeros(self.backend, Role::D, F32, Layout::row_major([batches, m, n]))?;
        self.backend.bind(vec![self.dispatch([factor(Role::A, m)?, factor(Role::B, n)?, d])])
    }
}

/// Converts the ties at each edge of `f16`'s range, their neighbours, and what is not finite.
async fn convert_known(backend: &dyn Backend, [from, to]: [ElementType; 2]) -> Result<()> {
    let least = 2f32.powi(-24);
    let ties = [0.5 * least, 1.5 * least, 1023.5 * least, 2049.0, 2051.0, 65520.0];
    let sizes = ties.into_iter().flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
    let sizes = sizes.chain([0.0, f32::MAX, f32::INFINITY, f32::NAN]);
    let values: Vec<_> = sizes.flat_map(|x| [x, -x]).map(|x| from.round(x.into())).collect();

    let layout = Layout::row_major([values.len()]);
    let [a, d] = [(Slot::A, from), (Slot::D, to)].map(|(slot, ty)| Operand { slot, ty, layout });
    let copy = Schedule::copy(Some(a), d, Rounding::NearestEven, backend.caps())?;
    let Step { grid, words, .. } = copy.steps[0].clone();
    let tensors = vec![
        filled(backend, Role::A, from, layout, |at| values[at])?,
        filled(backend, Role::D, to, layout, |_| 1.0)?,
    ];
    let (program, params) = (backend.compile(&copy.specs[0])?, Params { words, scalars: vec![] });
    let bytes = run(backend, Dispatch { program, grid, tensors, params, members: vec![] }).await?;
    for (at, &value) in values.iter().enumerate() {
        let [got, right] = [to.load(&bytes, at), to.round(value)];
        let is_right = got.to_bits() == right.to_bits() || (got.is_nan() && right.is_nan());
        ensure!(is_right, NotSupported, "the device makes {got:e} of {value:e}");
    }
    Ok(())
}

fn zeros(backend: &dyn Backend, role: Role, ty: ElementType, layout: Layout) -> Result<Binding> {
    Ok(Binding { role, buffer: backend.allocate(ty.bytes(layout.span()))?, ty, layout, used: true })
}

fn filled(
    backend: &dyn Backend,
    role: Role,
    ty: ElementType,
    layout: Layout,
    value: impl Fn(usize) -> f64,
) -> Result<Binding> {
    let (tensor, mut bytes) = (zeros(backend, role, ty, layout)?, vec![0; ty.bytes(layout.len())]);
    (0..layout.len()).for_each(|index| ty.store(&mut bytes, index, value(index)));
    backend.write(&tensor.buffer, &bytes).map(|()| tensor)
}

/// What a dispatch leaves in D.
async fn run(backend: &dyn Backend, dispatch: Dispatch) -> Result<Vec<u8>> {
    let Binding { buffer, ty, layout, .. } = dispatch.tensor(Role::D).clone();
    let (commands, mut bytes) = (backend.bind(vec![dispatch])?, vec![0; ty.bytes(layout.len())]);
    backend.submit(&commands)?;
    backend.read_async(&buffer, 0, &mut bytes).await.map(|()| bytes)
}
