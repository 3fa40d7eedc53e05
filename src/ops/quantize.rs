//! The steps that round activations to blocks of FP8: each block's greatest magnitude, then a quotient.

use super::{
    Schedule,
    gemm::fp8_blocks,
    rows::{Fold, Folded, Unfolded},
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        operand::Operand,
    },
    codegen::epilogue::{Epilogue, Function, Term, Terms},
};

impl Schedule {
    /// `all` are the input, the codes and the scales. `scale` makes a scale of a greatest magnitude.
    pub fn quantize(all: [Operand; 3], scale: &Epilogue, caps: &Caps) -> Result<Self> {
        let [batch, m, _] = all[0].layout.shape().matrices();
        let is_plain = all.iter().all(|x| x.layout.interleave.is_none());
        ensure!(is_plain, NotSupported, "blocks of FP8 cannot be interleaved");
        let as_matrix = |x: Operand| {
            let layout = x.layout.reshape([batch * m, x.layout.extents[2]].into());
            layout.map(|layout| Operand { layout, ..x })
        };
        let [x, codes, scales] = match all.map(as_matrix) {
            [Ok(x), Ok(codes), Ok(scales)] => [x, codes, scales],
            _ => all,
        };

        let mut schedule = Self::default();
        for ((x, codes), scales) in x.matrices().zip(codes.matrices()).zip(scales.matrices()) {
            for ([x, codes], scales) in fp8_blocks([x, codes], scales) {
                let (fold, epilogue) = (Fold::Amax, scale.clone());
                let to = Folded { fold, ranks: 1, values: Some(scales), indices: None, epilogue };
                schedule.fold(&Unfolded::floats(x)?, &to, 0, caps)?;
                let [x, scales] = [x, scales.broadcast(x.layout.shape())?].map(Term::Tensor);
                let expression = vec![x, scales, Term::Apply(Function::Div, [0, 1, 1])];
                let quotient = Terms { expression, ..Terms::default() };
                schedule.append(Self::map(quotient, codes, caps)?);
            }
        }
        Ok(schedule)
    }
}
