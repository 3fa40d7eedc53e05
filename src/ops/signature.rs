//! The names by which a precompiled folder's kernels are found, in this release and in later ones.
//!
//! Whatever has one signature must take the same parameter block and grid, and compute the same.
//! So each word is spelled out here, where no renaming can change it.

use super::{
    Spec,
    gemm::{AsyncEpilogue, Multiply, Precision, Split, Stream},
    pass::{Pass, PassKind},
};
use crate::codegen::{
    formula::Leaf,
    interface::{Access, Interface, TensorSpec},
};

impl Spec {
    /// All that the kernel is asked to do.
    pub fn signature(&self) -> String {
        let mut lines = vec![self.name()];
        match self {
            Self::Multiply(Multiply { factors, split, asynchronous, .. }) => {
                let AsyncEpilogue { stores, streams } = asynchronous;
                lines.push(format!("{} {} {stores}", factors.precision.word(), split.word()));
                lines.extend(streams.iter().map(|stream| match stream {
                    Some(Stream { bits, one_row }) => format!("streamed {bits} {one_row}"),
                    None => "loaded".into(),
                }));
            }
            Self::Pass(Pass { kind, .. }) => lines.push(kind.word()),
        }
        let Interface { tensors, scalars, sum, formula, .. } = self.interface();
        for TensorSpec { role, ty, access, interleaved, writable } in tensors {
            lines.push(format!("{role} {ty} {} {interleaved} {writable}", access.word()));
        }
        lines.push(format!("sum {sum}"));
        lines.extend(scalars.iter().map(|ty| format!("scalar {ty}")));
        lines.extend(
            formula.print(|leaf, ty| format!("{} {ty}", leaf.word())).map(|(_, step)| step),
        );
        lines.extend(formula.outputs.iter().map(ToString::to_string));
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
        }
    }
}
