//! The header of a kernel whose threads copy tiles to shared memory, in either language.

use crate::{
    base::{caps::Caps, error::Result, numeric::ElementType},
    codegen::{
        cuda::{assemble, element},
        epilogue::low_scale,
        header::Header,
        interface::{Access, Role, TensorSpec},
        language::Language,
        source::{Needs, Source},
        tile::{BlockTile, Major, OperandTile, Read, block_order},
        weights::Decoding,
        wgsl::{Shader, shader},
    },
    ops::gemm::{Factors, Multiply, Split},
};

impl Header {
    /// What every product has: its interface, its block and the order of its tiles.
    pub(super) fn outline(
        &mut self,
        Multiply { kernel, split, fold, irregular, dimensions, interface, .. }: &Multiply,
        threads: u32,
        stages: u32,
    ) {
        self.interface(interface, kernel.family.streams());
        fold.iter().for_each(|fold| fold.describe(interface.tensor(Role::D).ty, self));
        irregular.describe(self);
        dimensions.iter().for_each(|&count| self.constant("DIMENSIONS", count as u32));
        self.flag("SPLIT_K", matches!(split, Split::Parallel | Split::Serial));
        self.flag("STREAM_K", *split == Split::Stream);
        self.constant("THREADS", threads);
        for (name, extent) in ["BLOCK_M", "BLOCK_N", "BLOCK_K"].into_iter().zip(kernel.block) {
            self.constant(name, extent);
        }
        self.constant("STAGES", stages);
        for (name, body) in ["tile_row", "tile_column"].into_iter().zip(block_order(kernel.band)) {
            self.function(name, &["block", "tiles_m", "tiles_n"], &body);
        }
    }

    /// How tensor cores take these factors.
    pub(super) fn parts(&mut self, factors: Factors) {
        self.flag("PROMOTES", factors.promotes());
        self.constant("PARTS", factors.parts());
        self.constant("LOW_SCALE", low_scale(factors.a));
    }

    /// Everything that the two languages share. `more` adds to the description of an operand.
    fn product(
        &mut self,
        spec: &Multiply,
        tile: &BlockTile,
        more: impl Fn(&mut Self, Role, &OperandTile),
    ) {
        self.outline(spec, tile.threads, spec.kernel.stages);
        let [a, b] = &tile.operands;
        for (name, value) in [
            ("CELL", spec.kernel.block[2] / tile.shapes.block[2]),
            ("TILES_M", tile.shapes.warp[0] / tile.instruction[0]),
            ("TILES_N", tile.shapes.warp[1] / tile.instruction[1]),
            ("K_STEPS", tile.k_steps()),
            ("ACCUMULATORS", tile.accumulators.values()),
            ("STAGE_SIZE", a.shared.size() + b.shared.size()),
        ] {
            self.constant(name, value);
        }
        for (role, name, operand, base) in
            [(Role::A, "a", a, 0), (Role::B, "b", b, a.shared.size())]
        {
            self.scoped(name, |header| {
                header.operand(operand, base, tile.k_steps());
                more(header, role, operand);
            });
        }
        self.line("");
        self.output(tile);
        if spec.fold.is_some() {
            self.constant("TEAM", tile.output.team());
        }
    }

    fn operand(&mut self, operand: &OperandTile, base: u32, k_steps: u32) {
        let OperandTile { copies, shared, reads, .. } = operand;
        self.flag("K_MAJOR", operand.major == Major::K);
        self.constant("VECTOR", operand.vector);
        self.constant("COPIES", copies.values());
        self.constant("READS", reads.values() / k_steps);
        self.constant("BASE", base);
        self.constant("PITCH", shared.pitch());
        let [mn, k] = copies.coordinate();
        self.function("copy_mn", &["t", "i"], &mn);
        self.function("copy_k", &["t", "i"], &k);
        self.function("copy_offset", &["t", "i"], &shared.address(copies));
        self.function("read_offset", &["t", "i"], &shared.address(reads));
    }

    fn output(&mut self, BlockTile { output, .. }: &BlockTile) {
        self.constant("OUTPUT_STEPS", output.steps());
        self.constant("DEPOSITS", output.deposits.values());
        self.constant("DEPOSIT_WIDTH", output.deposit_width);
        self.constant("RUNS", output.runs.values());
        self.constant("RUN", output.run);
        self.constant("LAYERS", output.layers);
        self.constant("LAYER_SIZE", output.layer_size());
        self.function("deposit_accumulator", &["step", "i"], &output.accumulator());
        self.function("deposit_offset", &["t", "i"], &output.address(&output.deposits));
        self.function("run_offset", &["t", "i"], &output.address(&output.runs));
        let [row, column] = output.coordinate();
        self.function("run_row", &["step", "t", "i"], &row);
        self.function("run_column", &["step", "t", "i"], &column);
    }
}

/// A product whose instruction sums in `accumulator`, from a warp's file and a main loop's.
pub(super) fn cuda_source(
    spec: &Multiply,
    tile: &BlockTile,
    accumulator: ElementType,
    [warp, main_loop]: [&str; 2],
    instruction: String,
) -> Source {
    let (mut header, decoding) = (Header::new(Language::Cuda), spec.decoding(tile.run_of_b()));
    header.product(spec, tile, |header, role, &OperandTile { read, .. }| {
        let (tensor, decoded) = (spec.interface.tensor(role), decoding.filter(|_| role == Role::B));
        header.alias("Element", element(decoded.map_or(tensor.ty, |decoded| decoded.ty)));
        // Other loaders give their copies as if they were.
        let is_dense = decoded.is_none() && (role == Role::B || spec.dimensions.is_none());
        header.flag("ALIGNED", tensor.access == Access::Vector || !is_dense);
        header.flag("LDMATRIX", read == Read::Ldmatrix);
        let one_element = read == Read::Vector(1);
        header.constant("READ_BYTES", if one_element { tensor.ty.bits() / 8 } else { 16 });
    });
    for (name, extent) in ["STEP_M", "STEP_N", "STEP_K"].into_iter().zip(tile.instruction) {
        header.constant(name, extent);
    }
    header.parts(spec.factors);
    header.flag("DECODES", decoding.is_some());
    decoding.iter().for_each(|decoding| decoding.describe_in_cuda(&mut header));
    header.flag("CONVOLVES", spec.dimensions.is_some());
    if spec.dimensions.is_some() {
        header.flag("WHOLE_VECTORS", spec.interface.tensor(Role::A).access == Access::Vector);
    }
    let loader =
        decoding.map(|_| "load/weight_tiles.cuh").or(spec.dimensions.map(|_| "load/im2col.cuh"));
    header.alias("Accumulator", element(accumulator));
    header.alias("Partial", element(spec.factors.accumulator()));
    let way_out: &[_] = match spec.fold {
        Some(fold) => &[fold.cuda_file(), "store/folding.cuh"],
        None if spec.split == Split::Serial => &["store/serial_split.cuh"],
        None => &["store/unordered_split.cuh"],
    };
    let entry = match spec.split {
        Split::Stream => "gemm/streamed.cuh",
        _ if spec.listed => "gemm/listed.cuh",
        _ => "gemm/tiled.cuh",
    };
    Source {
        name: spec.name(),
        text: assemble(
            header,
            &spec.interface,
            &[
                &spec.irregular.cuda_files(),
                loader.as_slice(),
                &[warp, main_loop],
                way_out,
                &[entry],
            ]
            .concat(),
        ),
        needs: Needs::new(tile.threads, tile.shared_bytes),
        instruction: Some(instruction),
    }
}

/// What the WGSL families have in common. With `short_output`, the loops of the store are unrolled.
pub(super) fn start_wgsl<'a>(
    spec: &'a Multiply,
    tile: &BlockTile,
    short_output: bool,
    caps: &Caps,
) -> Result<Shader<'a>> {
    let mut header = Header::new(Language::Wgsl);
    header.product(spec, tile, |header, role, OperandTile { copies, vector, .. }| {
        if let Some(Decoding { run, .. }) =
            spec.decoding(tile.run_of_b()).filter(|_| role == Role::B)
        {
            header.constant("PER_FETCH", run / vector);
            header.constant("FETCHES", copies.values() * vector / run);
        }
        if spec.dimensions.is_some() && role == Role::A {
            let cell = spec.kernel.block[2] / tile.shapes.block[2];
            header.constant("PER_COPY_WORD", vector * cell / 4);
        }
    });
    header.flag("SHORT_OUTPUT", short_output);
    let mut shader = Shader::new(header, &spec.interface, caps)?;
    if spec.split == Split::Stream {
        shader.bind_runs(Role::Partial);
        shader.include(&[shader!("order/work"), shader!("order/tail")]);
    } else {
        spec.irregular.include(&mut shader);
    }
    let loads = spec.interface.inputs().next().is_some();
    let is_plain = spec.fold.is_none() && !spec.irregular.is_any();
    let by_step = short_output && loads && is_plain;
    let drain = if by_step { shader!("store/by_step") } else { shader!("store/by_run") };
    shader.include(&[shader!("store/slab"), drain, shader!("gemm/tiled")]);
    match spec.fold {
        Some(fold) => {
            fold.include(spec.interface.tensor(Role::D).ty, &mut shader);
            shader.include(&[shader!("store/folding")]);
        }
        None => shader.include(&[shader!("store/plain")]),
    }
    Ok(shader)
}

/// Includes the loader of a factor that is not quantised.
pub(super) fn include_loader(shader: &mut Shader, spec: &Multiply, role: Role) {
    let TensorSpec { ty, access, .. } = spec.interface.tensor(role);
    let is_vector = access == Access::Vector;
    if spec.dimensions.is_some() && role == Role::A {
        let fetch =
            if is_vector { shader!("load/im2col_vector") } else { shader!("load/im2col_strided") };
        return shader.include(&[shader!("common/window"), fetch, shader!("load/im2col")]);
    }
    let fetch =
        if is_vector { shader!("load/fetch_vector") } else { shader!("load/fetch_strided") };
    shader.include_for(&role.to_string(), ty, &[fetch]);
}

pub(super) fn finish_wgsl(shader: Shader, spec: &Multiply, tile: &BlockTile) -> Result<Source> {
    let needs = Needs::new(tile.threads, tile.shared_bytes);
    Ok(Source { name: spec.name(), text: shader.text()?, needs, instruction: None })
}
