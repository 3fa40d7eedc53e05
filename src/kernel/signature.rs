//! The names by which a precompiled folder's kernels are found, in this release and in later ones.
//!
//! Whatever has one signature must take the same parameter block and grid, and compute the same.
//! So each word is spelled out here, where no renaming can change it.

use super::{Access, Engine, Interface, Multiply, Pass, PassKind, Spec, Split, TensorSpec};
use crate::{
    expr::Leaf,
    problem::Precision,
    tile::{Major, Stream},
};

impl Spec {
    /// For logs and file names: ASCII letters, digits, `-` and `_`. It is not unique.
    pub fn name(&self) -> String {
        match self {
            Self::Multiply(spec) => spec.name(),
            Self::Pass(spec) => spec.name(),
        }
    }

    /// All that the kernel is asked to do.
    pub fn signature(&self) -> String {
        let mut lines = vec![self.name()];
        match self {
            Self::Multiply(Multiply { factors, split, engine, .. }) => {
                let Engine { stores, streams } = engine;
                lines.push(format!("{} {} {stores}", factors.precision.word(), split.word()));
                lines.extend(streams.iter().map(|stream| match stream {
                    Some(Stream { bits, one_row }) => format!("streamed {bits} {one_row}"),
                    None => "loaded".into(),
                }));
            }
            Self::Pass(Pass { kind, .. }) => lines.push(kind.word()),
        }
        let Interface { tensors, sum, formula, scalars } = self.interface();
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

impl Multiply {
    /// As `sm80_128x256x32_64x64_3_f16_f16_km`, for a K-major A and an M/N-major B.
    pub(super) fn name(&self) -> String {
        let [a, b] = self.majors.map(|major| if major == Major::K { 'k' } else { 'm' });
        format!("{}_{}_{}_{a}{b}", self.kernel, self.factors.a, self.factors.b)
    }
}

impl Pass {
    pub(super) fn name(&self) -> String {
        let [from, to] = [self.interface.tensors[0], self.interface.output()].map(|x| x.ty);
        format!("{}_{from}_{to}", self.kind.name())
    }
}

impl PassKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Transpose(_) => "transpose",
            Self::Reduce(_) => "reduce",
        }
    }
}

/// How a signature spells it.
trait Word {
    fn word(self) -> String;
}

impl Word for Precision {
    fn word(self) -> String {
        match self {
            Self::Full => "Full",
            Self::Tf32 => "Tf32",
            Self::F16Accumulation => "F16Accumulation",
        }
        .into()
    }
}

impl Word for Split {
    fn word(self) -> String {
        match self {
            Self::None => "None",
            Self::Parallel => "Parallel",
            Self::Serial => "Serial",
        }
        .into()
    }
}

impl Word for Access {
    fn word(self) -> String {
        match self {
            Self::Vector => "Vector",
            Self::Strided => "Strided",
            Self::Output => "Output",
        }
        .into()
    }
}

impl Word for PassKind {
    fn word(self) -> String {
        match self {
            Self::Copy => "Copy".into(),
            Self::Transpose(cell) => format!("Transpose({cell})"),
            Self::Reduce(ways) => format!("Reduce({ways})"),
        }
    }
}

impl Word for Leaf {
    fn word(self) -> String {
        match self {
            Self::Accumulator(part) => format!("Accumulator({part})"),
            Self::Input { index, part } => format!("Input {{ index: {index}, part: {part} }}"),
            Self::Scalar(index) => format!("Scalar({index})"),
            Self::Constant(value) => format!("Constant({value})"),
        }
    }
}
