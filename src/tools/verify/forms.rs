//! The outputs and epilogues that kernels are compiled with.

use crate::{
    base::numeric::ElementType::{self, *},
    codegen::formula::Activation::{self, *},
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub output: ElementType,
    pub c: C,
    pub bias: Option<ElementType>,
    pub activation: Option<Activation>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum C {
    Absent,
    InPlace,
    Separate(ElementType),
}

/// The forms for factors of type `own`, where `widest` is the device's widest float.
///
/// The counts are prime, so that in rotation each form meets every layout and alignment.
pub(super) fn forms(own: ElementType, widest: ElementType) -> Vec<Form> {
    use C::*;
    // An activation's error shows only in an output as wide as its arithmetic.
    let wide = own.widened();
    let floats = [
        (own, Absent, None, None),
        (wide, InPlace, None, None),
        (own, Absent, Some(own), Some(Relu)),
        (F16, Separate(F32), Some(F16), None),
        (wide, Absent, Some(F32), Some(Gelu)),
        (BF16, InPlace, Some(BF16), None),
        (wide, Separate(own), None, Some(GeluTanh)),
        (I8, Absent, Some(F32), None),
        (wide, InPlace, Some(own), Some(Silu)),
        (widest, Separate(BF16), None, None),
        (wide, Absent, None, Some(Sigmoid)),
        (I32, Separate(I8), None, None),
        (wide, Absent, None, Some(Tanh)),
    ];
    let integers = [
        (I32, Absent, None, None),
        (I8, InPlace, Some(F32), None),
        (I32, InPlace, Some(I32), Some(Relu)),
        (U8, Separate(I4), None, Some(Relu)),
        (F32, InPlace, Some(F32), None),
        (I4, InPlace, None, None),
        (I32, Separate(I32), Some(U8), None),
        (U4, Absent, Some(I32), None),
        (F16, InPlace, Some(F16), None),
        (B1, Absent, None, None),
        (BF16, Separate(F16), None, Some(Gelu)),
    ];
    let complex = [
        (own, InPlace, Some(own), None),
        (if widest == F64 { CF64 } else { CF32 }, Separate(CF32), Some(F16), None),
        (CF32, Absent, None, None),
    ];
    let rows = match own {
        _ if own.is_complex() => &complex[..],
        _ if own.is_float() => &floats,
        _ => &integers,
    };
    rows.iter().map(|&(output, c, bias, activation)| Form { output, c, bias, activation }).collect()
}
