//! Prints one description of a kernel in either language, under the same names. An operand's names
//! are `A::COPIES` and `A::copy_k` in CUDA, and `A_COPIES` and `a_copy_k` in WGSL.

use super::{
    formula::{Formula, Leaf, Save},
    index::Index,
    interface::{Access, Interface, Role, Word},
    language::Language::{self, Cuda, Wgsl},
};
use crate::base::layout::ROW;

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

    pub fn define(&mut self, ty: &str, name: &str, value: &str) {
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
        let (Interface { tensors, words, scalars, sum, formula, .. }, output) =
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
            let nested = tensor.nested && self.language == Cuda;
            (tensor.role.to_string(), if nested { format!("Nested<{ty}>") } else { ty.into() })
        });
        let words = words.iter().filter_map(|word| match (word, self.language) {
            (Word::Axes(_, 1..), _) => None,
            (Word::Axes(..), Wgsl) => Some((word.to_string(), "vec4<u32>".into())),
            (Word::Axes(..), Cuda) => Some((format!("{word}[4]"), "u32".into())),
            _ => Some((word.to_string(), "u32".into())),
        });
        let scalars = (0..).zip(scalars).map(|(i, ty)| (format!("scalar{i}"), ty.to_string()));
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

    /// The epilogue, as a function from the parts of a run of sums to those of its results, and each
    /// source as one that gives a run. `load` prints a run of one part of the n-th input, and `store`
    /// the call that stores one there.
    pub fn formulas(
        &mut self,
        Interface { formula, sources, .. }: &Interface,
        load: impl Fn(usize, usize) -> String,
        store: impl Fn(Save) -> String,
    ) {
        const GENERIC: &str = "template <u32 N, typename Place>\nDEVICE";
        self.line(match self.language {
            Wgsl => "\nfn epilogue(span: Span, sums: Sums) -> Results {".into(),
            Cuda => format!(
                "\n{GENERIC} Parts<Result, N, RESULT_PARTS> \
                 epilogue(const Params &params, Place span, const Parts<Sum, N, SUM_PARTS> &sums) {{"
            ),
        });
        self.steps(formula, &load, &store);
        let outputs: Vec<_> = formula.outputs.iter().map(|value| value.to_string()).collect();
        // naga would make `array(..)` a second type beside the alias, which no driver need take.
        let [open, close] = if self.language == Wgsl { ["Results(", ")"] } else { ["{{", "}}"] };
        self.line(format!("    return {open}{}{close};\n}}", outputs.join(", ")));

        for (name, formula) in sources {
            let (result, ty) = (formula.outputs[0], formula.ty(formula.outputs[0]));
            self.line(match self.language {
                Wgsl => format!("\nfn {name}(span: Span) -> vec4<{ty}> {{"),
                Cuda => format!(
                    "\n{GENERIC} Vector<{ty}, N> {name}(const Params &params, Place span) {{"
                ),
            });
            self.steps(formula, &load, &store);
            self.line(format!("    return {result};\n}}"));
        }
    }

    fn steps(
        &mut self,
        formula: &Formula,
        load: impl Fn(usize, usize) -> String,
        store: impl Fn(Save) -> String,
    ) {
        let (keyword, splat, sums, columns) = match self.language {
            Wgsl => ("let", "vec4", "sums", "columns_of(span)"),
            Cuda => ("const auto", "splat<N>", "sums.parts", "columns_of<N>(span)"),
        };
        let steps = formula.print(|leaf, ty| match leaf {
            Leaf::Accumulator(part) => format!("{sums}[{part}]"),
            Leaf::Input { index, part } => load(index, part),
            Leaf::Scalar(index) => format!("{splat}(params.scalar{index})"),
            Leaf::Constant(value) => format!("{splat}({ty}({value}))"),
            Leaf::Position(ROW) => format!("{splat}(i32(span.row))"),
            Leaf::Position(_) => columns.into(),
        });
        for (value, step) in steps {
            self.line(format!("    {keyword} {value} = {step};"));
        }
        formula.saves.iter().for_each(|&save| self.line(format!("    {};", store(save))));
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
