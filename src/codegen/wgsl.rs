//! WGSL: the header, then the files of `shaders/` that a kernel needs, instantiated and unrolled.

use super::{
    formula::{Formula, Operator, Save},
    header::Header,
    interface::{Access, Interface, Role, TensorSpec},
    template::{instantiate, unroll},
};
use crate::base::{
    caps::{Caps, CooperativeMatrix, ShaderCompiler},
    error::{Result, ensure},
    numeric::ElementType::{self, *},
};

macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
    };
}
pub(crate) use shader;

/// Fails for a type that this device's shaders cannot hold.
pub(crate) fn check_type(ty: ElementType, caps: &Caps) -> Result<()> {
    ensure!(
        ty.real() != F64 || caps.wgsl().is_none_or(|wgsl| wgsl.f64),
        NotSupported,
        "{ty} needs wgpu's SHADER_F64, which this device lacks: use f32, or the cuda or cpu backend"
    );
    Ok(())
}

/// Only there can workgroup memory safely be an array of vectors.
pub(crate) fn is_spirv(caps: &Caps) -> bool {
    caps.wgsl().is_some_and(|wgsl| wgsl.compiler == ShaderCompiler::Vulkan)
}

pub(crate) fn packs_halves(caps: &Caps) -> bool {
    caps.wgsl().is_some_and(|wgsl| wgsl.packs_halves)
}

/// The tensor whose accessors read `tensor`.
pub(crate) fn reader(tensor: TensorSpec) -> String {
    if tensor.access == Access::Output { Role::D } else { tensor.role }.to_string()
}

/// How one element is stored.
pub(crate) fn word(ty: ElementType) -> &'static str {
    if ty == F64 { "f64" } else { "u32" }
}

/// How four elements of 8 to 32 bits are stored.
pub(crate) fn quad(ty: ElementType) -> &'static str {
    match ty.bits() {
        8 => "u32",
        16 => "vec2<u32>",
        _ => "vec4<u32>",
    }
}

/// The storage of a tensor whose elements share words with other threads' elements.
const ATOMIC: &str = "atomic<u32>";

pub(crate) struct Shader<'a> {
    interface: &'a Interface,
    /// The language extensions that it needs.
    pub extensions: Vec<&'static str>,
    pub header: Header,
    body: String,
}

impl<'a> Shader<'a> {
    /// What every kernel has: arithmetic, the epilogue, and D and the epilogue's inputs.
    pub fn new(header: Header, interface: &'a Interface, caps: &Caps) -> Result<Self> {
        let tensors = &interface.tensors;
        let bound = tensors.iter().filter(|tensor| tensor.access != Access::Output).count();
        ensure!(
            bound <= caps.bindings as usize,
            NotSupported,
            "the kernel would bind {bound} tensors, and this device allows {}: \
             load fewer in the expression",
            caps.bindings
        );
        let mut shader = Self { interface, extensions: vec![], header, body: String::new() };
        shader.header.flag("NESTED", tensors.iter().any(|tensor| tensor.nested));
        shader.header.flag("PACKS_HALVES", packs_halves(caps));
        shader.header.flag("UNPACKS_HALVES", caps.wgsl().is_some_and(|wgsl| wgsl.unpacks_halves));
        shader.include(&[
            shader!("common/prelude"),
            shader!("common/convert"),
            shader!("common/f32"),
        ]);
        shader.include_for("", I32, &[shader!("common/arithmetic")]);
        let operators: Vec<_> = interface.formulas().flat_map(Formula::operators).collect();
        let mut floating = vec![shader!("common/arithmetic"), shader!("common/floating")];
        let has_rare = operators.iter().any(|operator| operator.is_rare());
        if has_rare {
            floating.push(shader!("common/functions"));
            shader.include(&[shader!("common/functions_f32")]);
        }
        shader.include_for("", F32, &floating);
        let uses_f64 = interface.formulas().any(|formula| formula.uses(F64));
        if uses_f64 || tensors.iter().any(|tensor| tensor.ty == F64) {
            check_type(F64, caps)?;
            shader.extensions.push("wgpu_f64");
            shader.include(&[shader!("common/f64")]);
            if has_rare {
                shader.include(&[shader!("common/functions_f64")]);
            }
            shader.include_for("", F64, &floating);
        }
        for ty in ElementType::ALL.into_iter().filter(|&x| operators.contains(&Operator::Round(x)))
        {
            shader.header.alias(&format!("Wide_{ty}"), ty.widened());
            shader.include_for("", ty, &[shader!("common/narrow")]);
        }

        let reader = |index| reader(interface.tensor(Role::Input(index)));
        shader.header.formulas(
            interface,
            |index, part| {
                let span =
                    if interface.is_scattered(index) { "previous_place(span)" } else { "span" };
                format!("{}_load(params.input{index}, {span}, {part}u)", reader(index))
            },
            |Save { index, part, value }| format!("input{index}_store(span, {part}u, {value})"),
        );
        shader.bind_runs(Role::D);
        interface.inputs().for_each(|input| shader.bind_runs(input.role));
        shader.include(&[shader!("store/finish")]);
        Ok(shader)
    }

    /// Declares a tensor that is loaded in runs, and if it is written, stored in them too.
    pub fn bind_runs(&mut self, role: Role) {
        let tensor @ TensorSpec { ty, written, .. } = self.interface.tensor(role);
        let (stored, load, store) = match tensor.access {
            Access::Output => return,
            Access::Vector if ty == F64 => {
                ("vec2<f64>", shader!("load/pairs"), shader!("store/pairs"))
            }
            Access::Vector => (quad(ty), shader!("load/vector"), shader!("store/vector")),
            Access::Strided if written && ty.bits() < 32 => {
                (ATOMIC, shader!("load/strided"), shader!("store/masked"))
            }
            Access::Strided => (word(ty), shader!("load/strided"), shader!("store/strided")),
        };
        self.bind(role, stored);
        let name = role.to_string();
        self.header.flag(&format!("{}_INTERLEAVED", name.to_uppercase()), tensor.interleaved);
        // A needless test would keep a thread's loads from being in flight together.
        let is_guarded = self.interface.tensors.iter().any(|&x| x.guarded && reader(x) == name);
        self.header.flag(&format!("{}_GUARDED", name.to_uppercase()), is_guarded);
        self.include_for(&name, ty, &[load, if written { store } else { "" }]);
    }

    /// Declares a tensor, and the only functions that touch its binding.
    pub fn bind(&mut self, role: Role, stored: &str) {
        let index = self.interface.position(role);
        let TensorSpec { ty, written, writable, .. } = self.interface.tensors[index];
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
            return header.line(format!(
                "fn {name}_read(i: u32) -> u32 {{ return atomicLoad(&{name}_data[i]); }}"
            ));
        }
        header.alias(&format!("{upper}_Stored"), stored);
        header.line(format!("fn {name}_read(i: u32) -> {stored} {{ return {name}_data[i]; }}"));
        if written {
            header.line(format!(
                "fn {name}_write(i: u32, value: {stored}) {{ {name}_data[i] = value; }}"
            ));
        }
    }

    /// Declares the three kinds of matrix, and workgroup memory that they can be loaded from.
    pub fn use_matrices(&mut self, CooperativeMatrix { size, ty }: CooperativeMatrix, caps: &Caps) {
        self.header.alias("Factor", ty);
        for (role, ty) in [("A", ty), ("B", ty), ("C", F32)] {
            self.header
                .alias(&format!("Matrix{role}"), format!("coop_mat{size}x{size}<{ty}, {role}>"));
        }
        let sizes = caps.wgsl().and_then(|wgsl| wgsl.subgroup_sizes);
        self.header
            .flag("SUBGROUPS_VARY", sizes.is_some_and(|[least, greatest]| least != greatest));
        let memory = if is_spirv(caps) {
            shader!("mma/coop/shared_vector")
        } else {
            shader!("mma/coop/shared_scalar")
        };
        let copy =
            if ty == F16 { shader!("mma/coop/copy_f16") } else { shader!("mma/coop/copy_f32") };
        self.include(&[memory, copy]);
        self.extensions.extend((ty == F16).then_some("f16"));
        self.extensions.push("wgpu_cooperative_matrix");
    }

    pub fn include(&mut self, files: &[&str]) {
        self.body.extend(files.iter().flat_map(|file| ["\n", file]));
    }

    /// Includes files that are written for a tensor `x` of type `ty`, `width` bits to an element
    /// and stored in words of type `unit`.
    pub fn include_for(&mut self, name: &str, ty: ElementType, files: &[&str]) {
        let width = ty.bits().to_string();
        let names = [("x", name), ("ty", ty.name()), ("width", &width), ("unit", word(ty))];
        files.iter().for_each(|file| self.include(&[&instantiate(file, &names)]));
    }

    /// Includes files that are written for values of type `ty`.
    pub fn include_typed(&mut self, ty: ElementType, files: &[&str]) {
        files.iter().for_each(|file| self.include(&[&instantiate(file, &[("ty", ty.name())])]));
    }

    pub fn text(self) -> Result<String> {
        let enables: String =
            self.extensions.iter().map(|name| format!("enable {name};\n")).collect();
        unroll(&[enables, self.header.text, self.body].concat())
    }
}
