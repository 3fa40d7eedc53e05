//! The names by which a precompiled folder's kernels are found, in this release and in later ones.
//!
//! Whatever has one signature must take the same parameter block and grid, and compute the same.
//! So each word is spelled out here, where no renaming can change it.

use super::{
    Spec,
    gemm::{AsyncEpilogue, Multiply, Precision, Split, Stream},
    pass::{Pass, PassKind, Stencil},
    rows::{Block, RowKernel},
};
use crate::codegen::{
    formula::{Leaf, Save},
    interface::{Access, Interface, TensorSpec},
};

impl Spec {
    /// All that the kernel is asked to do.
    pub fn signature(&self) -> String {
        let mut lines = vec![self.name()];
        match self {
            Self::Multiply(Multiply {
                factors,
                split,
                asynchronous,
                fold,
                irregular,
                listed,
                dimensions,
                ..
            }) => {
                let AsyncEpilogue { stores, by_columns, streams } = asynchronous;
                lines.push(format!("{} {} {stores}", factors.precision.word(), split.word()));
                lines.extend(
                    factors.weights.map(|_| format!("weights as {}, revision 1", factors.b)),
                );
                lines.extend(fold.map(|fold| format!("folds to {}, revision 1", fold.name())));
                lines.extend(irregular.names().map(|name| format!("{name}, revision 1")));
                lines.extend(by_columns.then(|| "by columns, revision 1".into()));
                lines.extend(listed.then(|| "listed, revision 1".into()));
                lines.extend(dimensions.map(|_| "im2col, revision 1".into()));
                lines.extend(streams.iter().map(|stream| match stream {
                    Some(Stream { bits, one_row }) => format!("streamed {bits} {one_row}"),
                    None => "loaded".into(),
                }));
            }
            Self::Pass(Pass { kind, .. }) => lines.push(kind.word()),
            Self::Rows(RowKernel { block: Block { threads, run, runs }, .. }) => {
                lines.push(format!("revision 1, {threads} threads, {runs} runs of {run}"));
            }
            Self::Routing(_) => lines.push("revision 1".into()),
            Self::Attention(spec) => {
                let flags = spec.features.flags().into_iter().filter(|flag| flag.1);
                lines.extend(
                    ["revision 1"].into_iter().chain(flags.map(|flag| flag.0)).map(String::from),
                );
            }
        }
        let Interface { tensors, scalars, sum, .. } = self.interface();
        for TensorSpec { role, ty, access, interleaved, nested, writable, .. } in tensors {
            lines.push(format!("{role} {ty} {} {interleaved} {writable}", access.word()));
            lines.extend(nested.then(|| "nested".into()));
        }
        lines.push(format!("sum {sum}"));
        lines.extend(scalars.iter().map(|ty| format!("scalar {ty}")));
        for formula in self.interface().formulas() {
            let steps = formula.print(|leaf, ty| format!("{} {ty}", leaf.word()));
            lines.extend(steps.map(|(_, step)| step));
            lines.extend(formula.outputs.iter().map(ToString::to_string));
            let save = |Save { index, part, value }: &Save| format!("save {index} {part} {value}");
            lines.extend(formula.saves.iter().map(save));
        }
        lines.join("\n")
    }
}

/// How a signature spells it.
trait Spelling {
    fn word(self) -> String;
}

impl Spelling for Precision {
    fn word(self) -> String {
        match self {
            Self::Full => "Full",
            Self::Tf32 => "Tf32",
            Self::F16Accumulation => "F16Accumulation",
            Self::SplitF32 => "SplitF32, revision 1",
            Self::ScaledBf16 => "ScaledBf16",
        }
        .into()
    }
}

impl Spelling for Split {
    fn word(self) -> String {
        match self {
            Self::None => "None",
            Self::Parallel => "Parallel",
            Self::Serial => "Serial",
            Self::Stream => "Stream, revision 1",
        }
        .into()
    }
}

impl Spelling for Access {
    fn word(self) -> String {
        match self {
            Self::Vector => "Vector",
            Self::Strided => "Strided",
            Self::Output => "Output",
        }
        .into()
    }
}

impl Spelling for PassKind {
    fn word(self) -> String {
        match self {
            Self::Copy => "Copy".into(),
            Self::Transpose(cell) => format!("Transpose({cell})"),
            Self::Reduce(ways) => format!("Reduce({ways})"),
            Self::Gather => "Gather, revision 1".into(),
            Self::Scatter => "Scatter, revision 1".into(),
            Self::Combine => "Combine, revision 1".into(),
            Self::Stencil(Stencil { dimensions, pixels, taps, stride, .. }) => {
                format!("Stencil({dimensions}, {pixels}, {taps}, {stride}), revision 1")
            }
        }
    }
}

impl Spelling for Leaf {
    fn word(self) -> String {
        match self {
            Self::Accumulator(part) => format!("Accumulator({part})"),
            Self::Input { index, part } => format!("Input {{ index: {index}, part: {part} }}"),
            Self::Scalar(index) => format!("Scalar({index})"),
            Self::Constant(value) => format!("Constant({value})"),
            Self::Position(axis) => format!("Position({axis})"),
        }
    }
}
