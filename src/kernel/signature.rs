//! The names by which a precompiled folder's kernels are found, in this release and in later ones.
//!
//! Whatever has one signature must take the same parameter block and grid, and compute the same.
//! Signatures are spelled with the names of our enums and functions, so a test holds each release's
//! words: one that is renamed in the code must keep its old spelling here.

use super::{Engine, Interface, Multiply, Pass, PassKind, Spec, TensorSpec};
use crate::{
    problem::Factors,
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
                let (Factors { precision, .. }, Engine { stores, streams }) = (factors, engine);
                lines.push(format!("{precision:?} {split:?} {stores}"));
                lines.extend(streams.iter().map(|stream| match stream {
                    Some(Stream { bits, one_row }) => format!("streamed {bits} {one_row}"),
                    None => "loaded".into(),
                }));
            }
            Self::Pass(Pass { kind, .. }) => lines.push(format!("{kind:?}")),
        }
        let Interface { tensors, sum, formula, scalars } = self.interface();
        for TensorSpec { role, ty, access, interleaved, writable } in tensors {
            lines.push(format!("{role} {ty} {access:?} {interleaved} {writable}"));
        }
        lines.push(format!("sum {sum}"));
        lines.extend(scalars.iter().map(|ty| format!("scalar {ty}")));
        lines.extend(formula.print(|leaf, ty| format!("{leaf:?} {ty}")).map(|(_, step)| step));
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
