//! Prints one description of a kernel in either language, under the same names. An operand's names
//! are `A::COPIES` and `A::copy_k` in CUDA, and `A_COPIES` and `a_copy_k` in WGSL.

use crate::{
    expr::{
        Index,
        Language::{self, Cuda, Wgsl},
    },
    kernel::spec::Multiply,
    numeric::ElementType,
    tile::{BlockTile, Major, OperandTile, block_order},
};

/// The height, in tiles, of the bands that blocks sweep.
const BAND: u32 = 8;

pub(super) struct Header {
    language: Language,
    /// The operand being described, if any.
    scope: Option<&'static str>,
    pub text: String,
}

/// The names of a product's tensors in its parameter block.
pub(super) fn tensor_names(spec: &Multiply) -> Vec<String> {
    let inputs = (0..spec.tensors.len() - 3).map(|input| format!("input{input}"));
    ["a", "b", "d"].map(String::from).into_iter().chain(inputs).collect()
}

impl Header {
    pub fn new(language: Language) -> Self {
        Self { language, scope: None, text: String::new() }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        let indented = self.language == Cuda && self.scope.is_some();
        self.text.extend([if indented { "    " } else { "" }, line.as_ref(), "\n"]);
    }

    pub fn constant(&mut self, name: &str, value: u32) {
        self.define("u32", name, &format!("{value}u"));
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.define("bool", name, &value.to_string());
    }

    pub fn alias(&mut self, name: &str, ty: impl std::fmt::Display) {
        let keyword = if self.language == Wgsl { "alias" } else { "using" };
        self.line(format!("{keyword} {name} = {ty};"));
    }

    fn define(&mut self, ty: &str, name: &str, value: &str) {
        self.line(match (self.language, self.scope) {
            (Wgsl, None) => format!("const {name} = {value};"),
            (Wgsl, Some(scope)) => format!("const {}_{name} = {value};", scope.to_uppercase()),
            (Cuda, None) => format!("constexpr {ty} {name} = {value};"),
            (Cuda, Some(_)) => format!("static constexpr {ty} {name} = {value};"),
        });
    }

    fn function(&mut self, name: &str, parameters: &[&str], body: &Index) {
        let typed = |name: &&str| match self.language {
            Wgsl => format!("{name}: u32"),
            Cuda => format!("u32 {name}"),
        };
        let parameters = parameters.iter().map(typed).collect::<Vec<_>>().join(", ");
        let signature = match (self.language, self.scope) {
            (Wgsl, None) => format!("fn {name}({parameters}) -> u32"),
            (Wgsl, Some(scope)) => format!("fn {scope}_{name}({parameters}) -> u32"),
            (Cuda, None) => format!("DEVICE u32 {name}({parameters})"),
            (Cuda, Some(_)) => format!("static DEVICE u32 {name}({parameters})"),
        };
        self.line(format!("{signature} {{ return {body}; }}"));
    }

    /// The struct that [`Params::encode`](crate::kernel::Params::encode) fills.
    pub fn params(&mut self, tensors: &[impl AsRef<str>], scalars: &[ElementType]) {
        let tensors = tensors.iter().map(|name| (name.as_ref().to_owned(), "Tensor"));
        let sizes = ["m", "n", "k", "zero"].map(|name| (name.to_owned(), "u32"));
        let scalars = scalars.iter().enumerate().map(|(i, ty)| (format!("scalar{i}"), ty.name()));
        self.line("struct Params {");
        for (name, ty) in tensors.chain(sizes).chain(scalars) {
            self.line(match self.language {
                Wgsl => format!("    {name}: {ty},"),
                Cuda => format!("    {ty} {name};"),
            });
        }
        self.line(match self.language {
            Wgsl => "}\n@group(0) @binding(0) var<uniform> params: Params;",
            Cuda => "};",
        });
    }

    /// Everything that the two languages share. `more` adds to the description of an operand.
    pub fn product(&mut self, spec: &Multiply, tile: &BlockTile, more: impl Fn(&mut Self, usize)) {
        self.params(&tensor_names(spec), &spec.scalars);
        self.alias("Sum", spec.factors.accumulator());
        let ([m, n, k], [a, b]) = (spec.kernel.block, &tile.operands);
        for (name, value) in [
            ("THREADS", tile.threads),
            ("BLOCK_M", m),
            ("BLOCK_N", n),
            ("BLOCK_K", k),
            ("CELL", k / tile.shapes.block[2]),
            ("TILES_M", tile.shapes.warp[0] / tile.instruction[0]),
            ("TILES_N", tile.shapes.warp[1] / tile.instruction[1]),
            ("K_STEPS", tile.k_steps()),
            ("ACCUMULATORS", tile.accumulators.values()),
            ("STAGES", tile.shapes.stages),
            ("STAGE_SIZE", a.shared.size() + b.shared.size()),
        ] {
            self.constant(name, value);
        }
        for (name, body) in ["tile_row", "tile_column"].into_iter().zip(block_order(BAND)) {
            self.function(name, &["block", "tiles_m", "tiles_n"], &body);
        }
        for (x, name, base) in [(0, "a", 0), (1, "b", a.shared.size())] {
            self.line(if self.language == Cuda {
                format!("\nstruct {} {{", name.to_uppercase())
            } else {
                String::new()
            });
            self.scope = Some(name);
            self.operand(&tile.operands[x], base, tile.k_steps());
            more(self, x);
            self.scope = None;
            if self.language == Cuda {
                self.line("};");
            }
        }
        self.line("");
        self.output(tile);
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
        self.function("deposit_accumulator", &["step", "i"], &output.accumulator());
        self.function("deposit_offset", &["t", "i"], &output.address(&output.deposits));
        self.function("run_offset", &["t", "i"], &output.address(&output.runs));
        let [row, column] = output.coordinate();
        self.function("run_row", &["step", "t", "i"], &row);
        self.function("run_column", &["step", "t", "i"], &column);
    }
}

impl Multiply {
    /// As `sm80_128x256x32_64x64_3_f16_f16_km`, for a K-major A and an M/N-major B.
    pub(super) fn name(&self) -> String {
        let [a, b] = self.majors.map(|major| if major == Major::K { 'k' } else { 'm' });
        format!("{}_{}_{}_{a}{b}", self.kernel, self.factors.a, self.factors.b)
    }
}
