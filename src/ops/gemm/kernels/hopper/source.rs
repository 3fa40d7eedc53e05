//! The header of Hopper's kernel, and what launching it takes.

use super::{WarpgroupTile, WeightRing};
use crate::{
    base::{
        numeric::ElementType::{self, F32},
        quantized::CHUNK,
    },
    codegen::{
        cuda,
        header::Header,
        index::Index,
        interface::Role,
        language::Language,
        source::{BoxShape, HopperLaunch, Needs, Source},
        tile::Major,
    },
    ops::gemm::Multiply,
};

pub(super) fn multiply(spec: &Multiply, tile: &WarpgroupTile) -> Source {
    let (kernel, ty, mut header) = (spec.kernel, spec.factors.a, Header::new(Language::Cuda));
    let ([cluster_m, cluster_n], step_k) = (kernel.cluster, 2 * ty.per_vector());
    let irregular = spec.irregular;
    let (chunk, sums) = (tile.chunk(), tile.accumulators.values());
    let boxed_output = spec.asynchronous.stores && tile.buffers > 0;
    let most_weight = if spec.fold.is_some() { 12 } else { 3 };
    let is_short =
        spec.interface.formula.weight() <= most_weight && (boxed_output || tile.buffers == 0);
    header.outline(spec, WarpgroupTile::THREADS, tile.shapes.stages);
    for (name, value) in [
        ("CLUSTER_M", cluster_m),
        ("CLUSTER_N", cluster_n),
        ("TEAMS", tile.teams),
        ("TURNS", tile.turns()),
        ("TEAM_WARPS", tile.team_warps()),
        ("TILES_M", kernel.warp[0] / 64),
        ("STEP_K", step_k),
        ("K_STEPS", kernel.block[2] / step_k),
        ("ACCUMULATORS", sums),
        ("STAGE_SIZE", tile.stage_size()),
        ("CHUNK", chunk),
        ("UNROLLED_CHUNKS", if is_short { tile.chunks() } else { 1 }),
        ("BUFFERS", tile.buffers),
        ("BUFFER_BYTES", tile.buffer.size()),
        ("BUFFERS_BASE", tile.buffers_base()),
        ("INBOXES", tile.inboxes),
        ("INBOX_BYTES", tile.inbox_bytes),
        ("INBOX_BASE", tile.inboxes_base()),
        ("FEEDING_BASE", tile.feeding_base()),
        ("BARRIERS_BASE", tile.barriers_base()),
    ] {
        header.constant(name, value);
    }
    header.flag("DENSE", spec.has_dense_factors());
    header.constant("SWEEP", kernel.band);
    header.alias("FactorA", cuda::element(ty));
    header.flag("BOXED_OUTPUT", boxed_output);
    header.flag("FOLDS", spec.fold.is_some());
    header.parts(spec.factors);
    let decoding = spec.decoding(CHUNK as u32);
    header.flag("DECODES", decoding.is_some());
    header.flag("CONVOLVES", spec.dimensions.is_some());
    header.flag("SCALES", spec.factors.scales_sums());
    if let Some((decoding, ring)) = decoding.zip(WeightRing::of(spec)) {
        header.constant("SLOTS", ring.slots);
        header.constant("SLOT_K", ring.depth);
        decoding.describe_in_cuda(&mut header);
    }
    let [row, column] = tile.accumulators.coordinate();
    header.function("sum_row", &["t", "i"], &row);
    header.function("sum_column", &["t", "i"], &column);
    let at = |names: [&'static str; 2]| names.map(Index::from);
    header.function(
        "buffer_offset",
        &["row", "column"],
        &tile.buffer.offset(at(["row", "column"])),
    );

    let [a, b] = &tile.operands;
    let [a_box, b_box] =
        [(a, cluster_n, spec.dimensions), (b, cluster_m, None)].map(|(shared, sharers, im2col)| {
            let ([panel, lines], transposed) = (shared.panel(), shared.major == Major::Mn);
            let shrinks = BoxShape::can_shrink(transposed, sharers) && im2col.is_none();
            BoxShape {
                transposed,
                extents: [panel, lines / sharers],
                shrinks,
                rounds: ty == F32,
                im2col,
            }
        });
    let transposed = spec.asynchronous.by_columns;
    header.flag("BY_COLUMNS", transposed);
    let d_box = BoxShape { transposed, extents: tile.buffer.panel(), ..BoxShape::default() };
    let boxes = [
        (!irregular.gathers).then_some(a_box),
        decoding.is_none().then_some(b_box),
        boxed_output.then_some(d_box),
    ];
    for (name, shared, base, shape) in [("a", a, 0, a_box), ("b", b, a.size(), b_box)] {
        header.scoped(name, |header| {
            let [panel, lines] = shared.panel();
            header.flag("K_MAJOR", shared.major == Major::K);
            header.flag("SHRINKS", shape.shrinks);
            header.constant("BASE", base);
            header.constant("PANELS", shared.panels());
            header.constant("PANEL", panel);
            header.constant("LINES", lines);
            header.constant("LINE_BYTES", shared.pitch());
            header.constant("PANEL_BYTES", lines * shared.pitch());
            header.function("offset", &["mn", "k"], &shared.offset(at(["mn", "k"])));
        });
    }

    let [a_major, b_major] = [a, b].map(|shared| u8::from(shared.major == Major::Mn));
    let (sum, kind, modifiers) = match ty.bits() {
        16 => ("f32", "+f", format!(", 1, 1, {a_major}, {b_major}")),
        _ if ty.is_float() => ("f32", "+f", ", 1, 1".into()),
        _ => ("s32", "+r", String::new()),
    };
    let (n, types) =
        (spec.warp_width(), [sum.into(), ptx_name(ty), ptx_name(spec.factors.b)].join("."));
    header.line("\n#include \"gemm/hopper/inputs.cuh\"");
    header.line(match decoding {
        Some(_) => cuda::wgmma_from_registers(n, &types, a.major == Major::Mn),
        None => format!("DEFINE_WGMMA({n}, {step_k}, {types:?}, {kind:?}, {modifiers:?})"),
    });
    inputs(&mut header, spec, tile);
    let streamed = |index| {
        stream(spec, tile, index).map(|(form, base)| format!("load_streamed{form}(span, {base})"))
    };

    let folding = spec.fold.into_iter().flat_map(|fold| [fold.cuda_file(), "gemm/hopper/fold.cuh"]);
    let order =
        irregular.cuda_files().into_iter().chain(irregular.triangle.map(|_| "order/triangle.cuh"));
    let feeder =
        (spec.factors.scales_sums() || irregular.gathers).then_some("gemm/hopper/feeder.cuh");
    let feeder = feeder.or(spec.dimensions.map(|_| "gemm/hopper/im2col.cuh"));
    let consumer = match decoding {
        Some(_) => "gemm/hopper/decoder.cuh",
        None if tile.is_staggered => "gemm/hopper/staggered.cuh",
        None => "gemm/hopper/consumer.cuh",
    };
    let files: Vec<_> =
        order.chain(folding).chain(feeder).chain([consumer, "gemm/hopper/kernel.cuh"]).collect();
    Source {
        name: spec.name(),
        text: cuda::assemble_with(header, &spec.interface, &files, streamed),
        needs: Needs {
            threads: WarpgroupTile::THREADS,
            shared_bytes: tile.shared_bytes(),
            hopper: Some(HopperLaunch { cluster: cluster_m * cluster_n, boxes }),
        },
        instruction: Some(format!("wgmma.mma_async.sync.aligned.m64n{n}k{step_k}.{types}")),
    }
}

/// How the epilogue's inputs are fetched ahead of their use.
fn inputs(header: &mut Header, spec: &Multiply, tile: &WarpgroupTile) {
    let inputs = spec.interface.inputs().take(spec.asynchronous.streams.len());
    let inputs = inputs.map(|x| (cuda::element(x.ty), x.role));
    header.constant("INPUTS", inputs.clone().count() as u32);
    header.line("DEVICE void prefetch_inputs(const Params &params, Span span) {");
    for (index, (ty, name)) in inputs.clone().enumerate() {
        let is_streamed = stream(spec, tile, index).is_some() && tile.inboxes >= tile.chunks();
        let is_scattered = spec.irregular.scatters && spec.interface.is_scattered(index);
        if !is_streamed && !is_scattered {
            header.line(format!("    prefetch_run<{ty}>(params.{name}, span);"));
        }
    }
    header.line("}\nDEVICE void stream_inputs(const Params &params, Box chunk, u8 *inbox) {");
    for (index, (form, base)) in
        (0..inputs.count()).filter_map(|i| Some((i, stream(spec, tile, i)?)))
    {
        header.line(format!(
            "    stream_chunk{form}(params, params.input{index}, chunk, inbox + {base});"
        ));
    }
    header.line("}");
}

/// The template arguments of the n-th input and its place in an inbox, if it is streamed.
fn stream(spec: &Multiply, tile: &WarpgroupTile, index: usize) -> Option<(String, u32)> {
    let (base, stream) = (tile.inbox.get(index).copied()??, spec.asynchronous.streams[index]?);
    Some((
        format!(
            "<{}, {}>",
            cuda::element(spec.interface.tensor(Role::Input(index)).ty),
            stream.rows()
        ),
        base,
    ))
}

fn ptx_name(ty: ElementType) -> String {
    if ty == F32 { "tf32".into() } else { ty.name().replace('i', "s") }
}
