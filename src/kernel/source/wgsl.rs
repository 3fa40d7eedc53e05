//! WGSL: the header, then the files of `shaders/` that a kernel needs, instantiated and unrolled.

use super::{
    header::Header,
    template::{instantiate, unroll},
};
use crate::{
    caps::{Caps, ShaderCompiler},
    error::{Result, ensure},
    expr::Language,
    kernel::{
        Family, Needs, Source,
        spec::{Access, Interface, Multiply, Pass, PassKind, Role, TensorSpec},
    },
    numeric::ElementType::{self, *},
    tile::BlockTile,
};

macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}

/// Fails for a type that this device's shaders cannot hold.
pub(in crate::kernel) fn check_type(ty: ElementType, caps: &Caps) -> Result<()> {
    ensure!(
        ty.real() != F64 || caps.wgsl().is_none_or(|wgsl| wgsl.f64),
        NotSupported,
        "{ty} needs wgpu's SHADER_F64, which this device lacks: use f32, or the cuda or cpu backend"
    );
    Ok(())
}

pub(in crate::kernel) fn simt(spec: &Multiply, tile: &BlockTile, caps: &Caps) -> Result<Source> {
    let mut shader = Shader::product(spec, tile, caps)?;
    let sum = spec.factors.accumulator();
    shader.header.constant("SHARED_CELLS", tile.shared_bytes * 8 / sum.bits());
    shader.header.constant("ROWS", tile.shapes.warp[0] / 4);
    let wgsl = caps.wgsl().cloned().unwrap_or_default();
    // A step of the other types is long enough to hide a loop, and slow to compile. So is any by FXC.
    shader.header.flag("UNROLLS_STEPS", sum == F32 && wgsl.compiler != ShaderCompiler::Fxc);
    for (x, name) in ["a", "b"].into_iter().enumerate() {
        let tensor @ TensorSpec { ty, access, .. } = spec.interface.tensors[x];
        // Integers stay packed: a cell is a whole word of them.
        let cell = if ty.is_float() { ty } else { I32 };
        let (stored, fetch, copy, bits) = if access == Access::Vector {
            let bits = format!("spread_{}(copy)", cell.bits());
            (quad(cell), shader!("tensor/fetch_vector"), quad(cell), bits)
        } else {
            let copy = if ty == F64 { "vec4<f64>" } else { "vec4<u32>" };
            (word(ty), shader!("tensor/fetch_strided"), copy, "copy".into())
        };
        shader.bind(x, tensor, stored);
        shader.header.line(format!(
            "fn {name}_cells(copy: {copy}) -> vec4<Sum> {{ return decode_{cell}({bits}); }}"
        ));
        shader.include_for(name, ty, &[fetch, shader!("simt/stash")]);
    }
    let memory =
        if is_spirv(caps) { shader!("simt/shared_vector") } else { shader!("simt/shared_array") };
    let dot = match spec.factors.a {
        B1 => shader!("simt/dot_bits"),
        I8 | U8 if wgsl.packed_dot => shader!("simt/dot_packed"),
        I8 | U8 | I4 | U4 => shader!("simt/dot_fields"),
        _ => shader!("simt/dot_float"),
    };
    shader.include(&[memory, dot, shader!("simt/multiply"), shader!("simt/main_loop")]);
    shader.finish(spec, tile)
}

pub(in crate::kernel) fn cooperative(
    spec: &Multiply,
    tile: &BlockTile,
    caps: &Caps,
    subgroups_vary: bool,
) -> Result<Source> {
    let mut shader = Shader::product(spec, tile, caps)?;
    let (ty, size, header) = (spec.factors.a, tile.instruction[0], &mut shader.header);
    header.alias("Factor", ty);
    for (role, ty) in [("A", ty), ("B", ty), ("C", F32)] {
        header.alias(&format!("Matrix{role}"), format!("coop_mat{size}x{size}<{ty}, {role}>"));
    }
    header.flag("SUBGROUPS_VARY", subgroups_vary);
    header.constant("WARPS", tile.accumulators.threads());
    header.constant("SLAB_SIZE", tile.output.size());
    header.constant("SLAB_PITCH", tile.output.pitch);
    for (x, name) in ["a", "b"].into_iter().enumerate() {
        shader.bind(x, spec.interface.tensors[x], "vec4<u32>");
        shader.include_for(name, ty, &[shader!("tensor/fetch_vector"), shader!("coop/stash")]);
    }
    let memory =
        if is_spirv(caps) { shader!("coop/shared_vector") } else { shader!("coop/shared_scalar") };
    let copy = if ty == F16 { shader!("coop/copy_f16") } else { shader!("coop/copy_f32") };
    shader.include(&[memory, copy, shader!("coop/multiply"), shader!("coop/main_loop")]);
    shader.extensions.extend((ty == F16).then_some("f16"));
    shader.extensions.push("wgpu_cooperative_matrix");
    shader.finish(spec, tile)
}

pub(super) fn pass(header: Header, spec: &Pass, caps: &Caps) -> Result<String> {
    let mut shader = Shader::new(header, &spec.interface, caps)?;
    let source = spec.interface.tensors[0];
    shader.bind_runs(0, source);
    let kernel = match spec.kind {
        PassKind::Copy => shader!("pass/copy"),
        PassKind::Transpose(_) => shader!("pass/transpose"),
        PassKind::Reduce(_) => shader!("pass/reduce"),
    };
    shader.include_for(&reader(source), source.ty, &[shader!("pass/source"), kernel]);
    shader.text()
}

pub(super) fn streaming(header: Header, spec: &Multiply, caps: &Caps) -> Result<String> {
    let mut shader = Shader::new(header, &spec.interface, caps)?;
    for (index, &tensor) in spec.interface.tensors[..2].iter().enumerate() {
        shader.bind_runs(index, tensor);
    }
    let is_tiny = spec.kernel.family.is_tiny();
    shader.include(&[if is_tiny {
        shader!("streaming/tiny")
    } else {
        shader!("streaming/skinny")
    }]);
    shader.text()
}

/// Only there can workgroup memory safely be an array of vectors.
fn is_spirv(caps: &Caps) -> bool {
    caps.wgsl().is_some_and(|wgsl| wgsl.compiler == ShaderCompiler::Vulkan)
}

fn packs_halves(caps: &Caps) -> bool {
    caps.wgsl().is_some_and(|wgsl| wgsl.packs_halves)
}

/// Whether finishing a run takes so little that the loops around it would take most of the time.
/// That counts only beside a main loop on tensor cores.
fn has_short_output(Multiply { kernel, interface, .. }: &Multiply, caps: &Caps) -> bool {
    let TensorSpec { ty, access, .. } = interface.output();
    let is_cheap = matches!(ty, F32 | BF16) || (ty == F16 && packs_halves(caps));
    let is_short = is_cheap && access == Access::Vector && interface.formula.is_light();
    is_short && kernel.family == Family::WgslCoop
}

/// The tensor whose accessors read `tensor`.
fn reader(tensor: TensorSpec) -> String {
    if tensor.access == Access::Output { Role::D } else { tensor.role }.to_string()
}

/// How one element is stored.
fn word(ty: ElementType) -> &'static str {
    if ty == F64 { "f64" } else { "u32" }
}

/// How four elements of 8 to 32 bits are stored.
fn quad(ty: ElementType) -> &'static str {
    match ty.bits() {
        8 => "u32",
        16 => "vec2<u32>",
        _ => "vec4<u32>",
    }
}

/// The storage of a tensor whose elements share words with other threads' elements.
const ATOMIC: &str = "atomic<u32>";

struct Shader {
    /// The language extensions that it needs.
    extensions: Vec<&'static str>,
    header: Header,
    body: String,
}

impl Shader {
    /// What every kernel has: arithmetic, the epilogue, and D and the epilogue's inputs.
    fn new(header: Header, interface: &Interface, caps: &Caps) -> Result<Self> {
        let tensors = &interface.tensors;
        let bound = tensors.iter().filter(|tensor| tensor.access != Access::Output).count();
        ensure!(
            bound <= caps.bindings as usize,
            NotSupported,
            "the kernel would bind {bound} tensors, and this device allows {}: \
             load fewer in the epilogue",
            caps.bindings
        );
        let mut shader = Self { extensions: vec![], header, body: String::new() };
        shader.header.flag("PACKS_HALVES", packs_halves(caps));
        shader.header.flag("UNPACKS_HALVES", caps.wgsl().is_some_and(|wgsl| wgsl.unpacks_halves));
        shader.include(&[shader!("prelude"), shader!("types/convert"), shader!("types/f32")]);
        shader.include_for("", I32, &[shader!("types/arithmetic")]);
        let float_operations = [shader!("types/arithmetic"), shader!("types/floating")];
        shader.include_for("", F32, &float_operations);
        if tensors.iter().any(|tensor| tensor.ty == F64) || interface.formula.uses(F64) {
            check_type(F64, caps)?;
            shader.extensions.push("wgpu_f64");
            shader.include(&[shader!("types/f64")]);
            shader.include_for("", F64, &float_operations);
        }
        for ty in ElementType::ALL.into_iter().filter(|&ty| interface.formula.rounds_to(ty)) {
            shader.header.alias(&format!("Wide_{ty}"), ty.widened());
            shader.include_for("", ty, &[shader!("types/narrow")]);
        }

        shader.header.epilogue(interface, |index, part| {
            format!("{}_load(params.input{index}, span, {part}u)", reader(interface.input(index)))
        });
        for (index, &tensor) in tensors.iter().enumerate().skip(interface.output_index()) {
            shader.bind_runs(index, tensor);
        }
        shader.include(&[shader!("finish")]);
        Ok(shader)
    }

    /// All that the families have in common.
    fn product(spec: &Multiply, tile: &BlockTile, caps: &Caps) -> Result<Self> {
        let mut header = Header::new(Language::Wgsl);
        header.product(spec, tile, |_, _| {});
        header.flag("SHORT_OUTPUT", has_short_output(spec, caps));
        let mut shader = Self::new(header, &spec.interface, caps)?;
        shader.include(&[shader!("gemm")]);
        Ok(shader)
    }

    /// Declares a tensor that is loaded in runs, and if it is D stored in them too.
    fn bind_runs(&mut self, index: usize, tensor @ TensorSpec { role, ty, .. }: TensorSpec) {
        let (stored, load, store) = match tensor.access {
            Access::Output => return,
            Access::Vector if ty == F64 => {
                ("vec2<f64>", shader!("tensor/load_pairs"), shader!("tensor/store_pairs"))
            }
            Access::Vector => {
                (quad(ty), shader!("tensor/load_vector"), shader!("tensor/store_vector"))
            }
            Access::Strided if role == Role::D && ty.bits() < 32 => {
                (ATOMIC, shader!("tensor/load_strided"), shader!("tensor/store_masked"))
            }
            Access::Strided => {
                (word(ty), shader!("tensor/load_strided"), shader!("tensor/store_strided"))
            }
        };
        self.bind(index, tensor, stored);
        let name = role.to_string();
        self.header.flag(&format!("{}_INTERLEAVED", name.to_uppercase()), tensor.interleaved);
        self.header
            .flag(&format!("{}_GUARDED", name.to_uppercase()), !matches!(role, Role::A | Role::B));
        self.include_for(&name, ty, &[load, if role == Role::D { store } else { "" }]);
    }

    /// Declares the kernel's n-th tensor, and the only functions that touch its binding.
    fn bind(
        &mut self,
        index: usize,
        TensorSpec { role, ty, writable, .. }: TensorSpec,
        stored: &str,
    ) {
        let (header, name) = (&mut self.header, &role.to_string());
        let (upper, mode) = (name.to_uppercase(), if writable { "read_write" } else { "read" });
        header.line(format!(
            "\n@group(0) @binding({}) var<storage, {mode}> {name}_data: array<{stored}>;",
            index + 1
        ));
        header.constant(&format!("{upper}_BITS"), ty.bits());
        header.constant(&format!("{upper}_PER_WORD"), 32u32.div_ceil(ty.bits()));
        header.flag(&format!("{upper}_SIGNED"), ty.is_signed());
        header.alias(&format!("{upper}_Word"), word(ty));
        header.alias(&format!("{upper}_Value"), ty.widened());
        if stored == ATOMIC {
            return header.line("fn d_read(i: u32) -> u32 { return atomicLoad(&d_data[i]); }");
        }
        header.alias(&format!("{upper}_Stored"), stored);
        header.line(format!("fn {name}_read(i: u32) -> {stored} {{ return {name}_data[i]; }}"));
        if role == Role::D {
            header.line(format!("fn d_write(i: u32, value: {stored}) {{ d_data[i] = value; }}"));
        }
    }

    fn include(&mut self, files: &[&str]) {
        self.body.extend(files.iter().flat_map(|file| ["\n", file]));
    }

    /// Includes files that are written for a tensor `x` of type `ty`, `width` bits to an element
    /// and stored in words of type `unit`.
    fn include_for(&mut self, name: &str, ty: ElementType, files: &[&str]) {
        let width = ty.bits().to_string();
        let names = [("x", name), ("ty", ty.name()), ("width", &width), ("unit", word(ty))];
        files.iter().for_each(|file| self.include(&[&instantiate(file, &names)]));
    }

    fn text(self) -> Result<String> {
        let enables: String =
            self.extensions.iter().map(|name| format!("enable {name};\n")).collect();
        unroll(&[enables, self.header.text, self.body].concat())
    }

    fn finish(self, spec: &Multiply, tile: &BlockTile) -> Result<Source> {
        Ok(Source {
            name: spec.name(),
            text: self.text()?,
            needs: Needs::new(tile.threads, tile.shared_bytes),
            instruction: None,
        })
    }
}
