//! The headers of the WGSL kernels, and the files that follow them.

use super::{AttentionKernel, MERGING_THREADS, mantissa};
use crate::{
    base::{
        caps::{Caps, CooperativeMatrix},
        error::{Result, error},
        numeric::ElementType::{self, F32},
    },
    codegen::{
        header::Header,
        interface::{Access, Role},
        source::{Needs, Source},
        wgsl::{Shader, shader},
    },
    ops::gemm::{Family, Kernel},
};

/// The best that hold `ty` exactly.
pub(super) fn matrices(ty: ElementType, caps: &Caps) -> Option<CooperativeMatrix> {
    let wgsl = caps.wgsl().filter(|wgsl| wgsl.subgroup_sizes.is_some())?;
    let kinds = [(16, ty), (8, ty), (8, F32)].map(|(size, ty)| CooperativeMatrix { size, ty });
    kinds.into_iter().find(|kind| wgsl.cooperative.contains(kind))
}

/// The elements from one line to the next of the stage, the weights and the slab. Each has a vector more.
fn pitches(Kernel { block: [_, n, width], .. }: Kernel, factor: ElementType) -> [u32; 3] {
    [width + factor.per_vector(), n + factor.per_vector(), n + 4]
}

/// Whether registers have room for Q. AMD's hold each element in two lanes.
fn holds_queries(Kernel { block: [.., width], .. }: Kernel, caps: &Caps) -> bool {
    let is_amd =
        caps.wgsl().and_then(|wgsl| wgsl.subgroup_sizes).is_some_and(|[_, most]| most == 64);
    width <= if is_amd { 64 } else { 128 }
}

/// The elements of the stage, with the weights and any of Q.
fn stage_size(
    kernel @ Kernel { block: [m, n, _], .. }: Kernel,
    factor: ElementType,
    caps: &Caps,
) -> u32 {
    let [stage, weights, _] = pitches(kernel, factor);
    (n + if holds_queries(kernel, caps) { 0 } else { m }) * stage + m * weights
}

/// `None` if its threads cannot share out its tiles.
pub(super) fn needs(kernel: Kernel, ty: ElementType, caps: &Caps) -> Option<Needs> {
    let (Kernel { block: [m, n, width], warp, .. }, vectors) =
        (kernel, kernel.block[2] / ty.per_vector());
    let (threads, bytes) = if kernel.family == Family::WgslCoop {
        let (factor, [_, lanes]) = (matrices(ty, caps)?.ty, caps.wgsl()?.subgroup_sizes?);
        let (threads, [.., slab]) = (m / warp[0] * (n / warp[1]) * lanes, pitches(kernel, factor));
        let is_even = (m * n / 4).is_multiple_of(threads)
            && threads.is_multiple_of(vectors)
            && width.is_multiple_of(n);
        (
            is_even.then_some(threads)?,
            stage_size(kernel, factor, caps) * factor.bits() / 8 + 4 * m * slab,
        )
    } else {
        (n.is_multiple_of(vectors * m / 4).then_some(n)?, 4 * m * width + 16 * 4 * (n + 4))
    };
    // The `shares`, the `factors`, and what all threads agree on and note.
    Some(Needs::new(threads, bytes + 4 * (threads + m) + 32))
}

pub(super) fn source(spec: &AttentionKernel, header: Header, caps: &Caps) -> Result<Source> {
    let mut shader = Shader::new(header, &spec.interface, caps)?;
    let store = spec.features.log_sum_exp.then(|| {
        shader.bind_runs(Role::LogSumExp);
        " log_sum_exp_store(span, 0u, run); "
    });
    let store = store.unwrap_or_default();
    shader.header.line(format!("fn store_log_sum_exp(span: Span, run: vec4<f32>) {{{store}}}"));
    shader.include(&[shader!("attention/finish")]);
    let needs = match spec.kernel {
        Some(kernel) => describe(spec, kernel, &mut shader, caps)?,
        None => {
            shader.include(&[shader!("rows/team"), shader!("attention/merge")]);
            Needs::new(MERGING_THREADS, 32 * MERGING_THREADS)
        }
    };
    Ok(Source { name: spec.name(), text: shader.text()?, needs, instruction: None })
}

fn describe(
    spec: &AttentionKernel,
    kernel: Kernel,
    shader: &mut Shader,
    caps: &Caps,
) -> Result<Needs> {
    let (ty, [m, n, width]) = (spec.interface.tensor(Role::Keys).ty, kernel.block);
    let unfit = || error!(Internal, "{kernel} does not fit this device");
    let needs = needs(kernel, ty, caps).ok_or_else(unfit)?;
    for role in [Role::Queries, Role::Keys, Role::Values] {
        let (tensor, name) = (spec.interface.tensor(role), role.to_string());
        let (stored, fetch) = match tensor.access {
            Access::Vector => ("vec4<u32>", shader!("attention/fetch_vector")),
            _ => ("u32", shader!("attention/fetch_strided")),
        };
        shader.bind(role, stored);
        shader.header.flag(&format!("{}_INTERLEAVED", name.to_uppercase()), tensor.interleaved);
        shader.include_for(&name, ty, &[fetch]);
    }
    let each = if ty == F32 { 1 } else { 0x10001 };
    let mut constants = vec![
        ("THREADS", needs.threads),
        ("PER_VECTOR", ty.per_vector()),
        ("VECTOR_RUNS", ty.per_vector() / 4),
        ("RUNS", m * n / 4 / needs.threads),
        // The sign of each element of a word, and the lowest bit of its exponent.
        ("SIGNS", each << (ty.bits() - 1)),
        ("UNITS", each << mantissa(ty)),
    ];
    shader.include(&[shader!("attention/work")]);
    shader.include_typed(ty, &[shader!("attention/rows")]);
    if kernel.family == Family::WgslCoop {
        let own @ CooperativeMatrix { size, ty: factor } = matrices(ty, caps).ok_or_else(unfit)?;
        let ([warp_m, warp_n, _], [stage, weights, slab]) = (kernel.warp, pitches(kernel, factor));
        constants.extend([
            ("SIDE", size),
            ("WARPS", m / warp_m * (n / warp_n)),
            ("WARPS_N", n / warp_n),
            ("TILES_M", warp_m / size),
            ("TILES_N", warp_n / size),
            ("Q_STEPS", width / size),
            ("KEY_STEPS", n / size),
            ("STEPS", width / n),
            ("COPIES", n * width / ty.per_vector() / needs.threads),
            ("PITCH", stage),
            ("WEIGHTS_PITCH", weights),
            ("SLAB_PITCH", slab),
            ("STAGE_SIZE", stage_size(kernel, factor, caps)),
            ("SLAB_SIZE", m * slab),
        ]);
        shader.header.flag("WIDENS", factor != ty);
        shader.header.flag("HOLDS_Q", holds_queries(kernel, caps));
        shader.use_matrices(own, caps);
        shader.include(&[shader!("attention/coop")]);
    } else {
        shader.include(&[shader!("attention/simt")]);
    }
    constants.into_iter().for_each(|(name, value)| shader.header.constant(name, value));
    Ok(needs)
}
