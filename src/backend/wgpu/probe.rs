//! What a device must prove before it is relied on: cooperative matrices, which are experimental in
//! wgpu, and its own rounding to `f16`.

use crate::{
    backend::{Backend, Binding, Dispatch},
    caps::{Api, Caps},
    error::{Result, ensure, error},
    kernel::{Family, Multiply, Params, Schedule, Slices, Spec, Step, candidates},
    layout::Layout,
    numeric::{
        ElementType::{self, F16, F32},
        Rounding,
    },
    operand::{Operand, Slot},
    problem::{Factors, Precision},
    tile::Major,
};

/// The backend's capabilities, less those that fail a small known test.
pub(super) fn proven(backend: &dyn Backend) -> Caps {
    let mut caps = backend.caps().clone();
    let Api::Wgsl(wgsl) = &mut caps.api else { return caps };
    if wgsl.packs_halves
        && let Err(why) = round_known(backend)
    {
        log::info!("converting to f16 by integer operations: {why}");
        wgsl.packs_halves = false;
    }
    for ty in [F16, F32] {
        if wgsl.cooperative.iter().all(|matrix| matrix.ty != ty) {
            continue;
        }
        if let Err(why) = multiply_known(backend, ty) {
            log::warn!("not using cooperative matrices of {ty}: {why}");
            wgsl.cooperative.retain(|matrix| matrix.ty != ty);
        }
    }
    caps
}

/// Converts the ties at each edge of `f16`'s range, their neighbours, and what is not finite.
fn round_known(backend: &dyn Backend) -> Result<()> {
    let least = 2f32.powi(-24);
    let ties = [0.5 * least, 1.5 * least, 1023.5 * least, 2049.0, 2051.0, 65520.0];
    let sizes = ties.into_iter().flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
    let sizes = sizes.chain([0.0, f32::MAX, f32::INFINITY, f32::NAN]);
    let values: Vec<f32> = sizes.flat_map(|size| [size, -size]).collect();

    let layout = Layout::row_major([values.len()]);
    let [from, to] =
        [(Slot::A, F32), (Slot::D, F16)].map(|(slot, ty)| Operand { slot, ty, layout });
    let copy = Schedule::copy(Some(from), to, Rounding::NearestEven, backend.caps())?;
    let Step { grid, sizes, slices, .. } = copy.steps[0];
    let tensors = vec![
        filled(backend, F32, layout, |at| values[at].into())?,
        filled(backend, F16, layout, |_| 1.0)?,
    ];
    let bytes = run(backend, &copy.specs[0], grid, tensors, (sizes, slices))?;
    for (at, &value) in values.iter().enumerate() {
        let [got, right] = [F16.load(&bytes, at), F16.round(value.into())];
        let is_right = got.to_bits() == right.to_bits() || (got.is_nan() && right.is_nan());
        ensure!(is_right, NotSupported, "the device makes {got:e} of {value:e}");
    }
    Ok(())
}

/// Runs the smallest kernel on one block and two K tiles, with both forms of matrix load.
fn multiply_known(backend: &dyn Backend, ty: ElementType) -> Result<()> {
    let factors = Factors::new(ty, ty, Precision::Full)?;
    let smallest = candidates(Family::WgslCoop, factors, backend.caps())?.pop();
    let kernel = smallest.ok_or_else(|| error!(Internal, "no kernel"))?;
    let sizes = [kernel.block[0], kernel.block[1], 2 * kernel.block[2]];
    let [m, n, k] = sizes.map(|size| size as usize);
    let value = |seed: usize, index: usize| ((index * index + seed * index) % 11) as f64 - 5.0;

    let tensor = |ty, shape: [usize; 2], seed| {
        filled(backend, ty, Layout::row_major(shape), |index| value(seed, index))
    };
    let tensors = vec![tensor(ty, [m, k], 1)?, tensor(ty, [n, k], 2)?, tensor(F32, [m, n], 3)?];
    let spec = Spec::Multiply(Multiply::plain(kernel, factors, [Major::K; 2], F32));
    let sums = run(backend, &spec, [1; 3], tensors, (sizes, Slices { count: 1, depth: sizes[2] }))?;
    for index in 0..m * n {
        let right: f64 =
            (0..k).map(|i| value(1, index / n * k + i) * value(2, index % n * k + i)).sum();
        let got = F32.load(&sums, index);
        ensure!(got == right, Internal, "a known product gave {got} instead of {right}");
    }
    Ok(())
}

fn filled(
    backend: &dyn Backend,
    ty: ElementType,
    layout: Layout,
    value: impl Fn(usize) -> f64,
) -> Result<Binding> {
    let mut bytes = vec![0; ty.bytes(layout.len())];
    (0..layout.len()).for_each(|index| ty.store(&mut bytes, index, value(index)));
    let buffer = backend.allocate(bytes.len())?;
    backend.write(&buffer, &bytes)?;
    Ok(Binding { buffer, ty, layout, used: true })
}

/// What one dispatch leaves in D.
fn run(
    backend: &dyn Backend,
    spec: &Spec,
    grid: [u32; 3],
    tensors: Vec<Binding>,
    (sizes, slices): ([u32; 3], Slices),
) -> Result<Vec<u8>> {
    let Binding { buffer, ty, layout, .. } = &tensors[spec.interface().output_index()];
    let (d, mut bytes) = (buffer.clone(), vec![0; ty.bytes(layout.len())]);
    let (program, params) =
        (backend.compile(spec)?, Params { sizes, batches: 1, slices, scalars: vec![] });
    backend.submit(&backend.bind(vec![Dispatch { program, grid, tensors, params }])?)?;
    backend.read(&d, 0, &mut bytes)?;
    Ok(bytes)
}
