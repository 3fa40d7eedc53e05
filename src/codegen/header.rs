//! Prints one description of a kernel in either language, under the same names. An operand's names
//! are `A::COPIES` and `A::copy_k` in CUDA, and `A_COPIES` and `a_copy_k` in WGSL.

use super::{
    formula::Leaf,
    index::Index,
    interface::{Access, Interface, Role},
    language::Language::{self, Cuda, Wgsl},
};

pub(crate) struct Header {
    language: Language,
    /// The operand being described, if any.
    scope: Option<&'static str>,
    pub text: String,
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

    pub fn function(&mut self, name: &str, parameters: &[&str], body: &Index) {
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

    /// The struct that `Params::encode` fills, and the types that
    /// the epilogue takes and gives. With `all_in_runs`, A and B are read as its inputs are.
    pub fn interface(&mut self, interface: &Interface, all_in_runs: bool) {
        let (Interface { tensors, words, scalars, sum, formula }, output) =
            (interface, interface.tensor(Role::D));
        let tensors = tensors.iter().map(|tensor| {
            let access =
                if tensor.access == Access::Output { output.access } else { tensor.access };
            let in_runs = matches!(tensor.role, Role::D | Role::Input(_)) || all_in_runs;
            let ty = match self.language {
                Cuda if tensor.interleaved => "Interleaved",
                Cuda if in_runs && access == Access::Vector => "Aligned",
                _ => "Tensor",
            };
            (tensor.role.to_string(), ty)
        });
        let words = words.iter().map(|word| (word.to_string(), "u32"));
        let scalars = scalars.iter().enumerate().map(|(i, ty)| (format!("scalar{i}"), ty.name()));
        let fields: Vec<_> = tensors.chain(words).chain(scalars).collect();
        self.line("struct Params {");
        for (name, ty) in fields {
            self.line(match self.language {
                Wgsl => format!("    {name}: {ty},"),
                Cuda => format!("    {ty} {name};"),
            });
        }
        self.line(match self.language {
            Wgsl => "}\n@group(0) @binding(0) var<uniform> params: Params;",
            Cuda => "};",
        });
        self.alias("Sum", sum.real());
        self.constant("SUM_PARTS", sum.parts() as u32);
        self.alias("Result", formula.ty(formula.outputs[0]));
        self.constant("RESULT_PARTS", formula.outputs.len() as u32);
    }

    /// The formula, as a function from the parts of a run of sums to those of its results.
    /// `load` prints a run of one part of the n-th input.
    pub fn epilogue(
        &mut self,
        Interface { formula, .. }: &Interface,
        load: impl Fn(usize, usize) -> String,
    ) {
        let (signature, keyword, splat, [open, close]) = match self.language {
            // naga would make `array(..)` a second type beside the alias, which no driver need take.
            Wgsl => (
                "fn epilogue(span: Span, sums: Sums) -> Results {",
                "let",
                "vec4",
                ["Results(", ")"],
            ),
            Cuda => (
                "template <u32 N, typename Place>\nDEVICE Parts<Result, N, RESULT_PARTS> \
                 epilogue(const Params &params, Place span, const Parts<Sum, N, SUM_PARTS> &sums) {",
                "const auto",
                "splat<N>",
                ["{{", "}}"],
            ),
        };
        let sums = if self.language == Cuda { "sums.parts" } else { "sums" };
        self.line(format!("\n{signature}"));
        let steps = formula.print(|leaf, ty| match leaf {
            Leaf::Accumulator(part) => format!("{sums}[{part}]"),
            Leaf::Input { index, part } => load(index, part),
            Leaf::Scalar(index) => format!("{splat}(params.scalar{index})"),
            Leaf::Constant(value) => format!("{splat}({ty}({value}))"),
        });
        for (value, step) in steps {
            self.line(format!("    {keyword} {value} = {step};"));
        }
        let outputs: Vec<_> = formula.outputs.iter().map(|value| value.to_string()).collect();
        self.line(format!("    return {open}{}{close};\n}}", outputs.join(", ")));
    }

    /// Makes what `describe` defines a part of the operand `name`.
    pub fn scoped(&mut self, name: &'static str, describe: impl FnOnce(&mut Self)) {
        let is_struct = self.language == Cuda;
        self.line(if is_struct {
            format!("\nstruct {} {{", name.to_uppercase())
        } else {
            String::new()
        });
        self.scope = Some(name);
        describe(self);
        self.scope = None;
        if is_struct {
            self.line("};");
        }
    }
}
