//! A product in BLAS's terms, where every matrix is column-major.

use crate::{
    base::{
        error::{Result, error},
        numeric::ElementType::{self, *},
    },
    ops::gemm::Precision,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    /// BLAS's `[batch, m, n, k]`.
    pub(super) extents: [i32; 4],
    /// BLAS's A, B and C.
    pub(super) matrices: [Stored; 3],
    pub(super) precision: Precision,
    /// Alpha and beta.
    scales: [f64; 2],
}

/// Packed column-major matrices, whose leading dimension is `rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stored {
    /// Which of our A, B and D this is.
    pub operand: usize,
    pub ty: ElementType,
    pub rows: i32,
    pub columns: i32,
    /// Whether the product takes its transpose.
    pub transposed: bool,
}

impl Stored {
    pub fn batch_stride(&self) -> i64 {
        i64::from(self.rows) * i64::from(self.columns)
    }
}

impl Call {
    /// `formats` says for A, B and D what type each has and whether it is column-major.
    pub fn new(
        extents: [usize; 4],
        formats: [(ElementType, bool); 3],
        precision: Precision,
    ) -> Result<Self> {
        let [a, b, d] = formats.map(|(ty, _)| ty);
        let offered = match (a, d) {
            (F16, F16) => true,
            _ if precision == Precision::F16Accumulation => false,
            (F16 | BF16 | F32, F32) | (BF16, BF16) | (F64, F64) | (I8, I32) => a == b,
            (CF32, CF32) | (CF64, CF64) => true,
            (E4M3 | E5M2, F16 | BF16 | F32) => a == E4M3 || b == E4M3,
            _ => false,
        };
        if !offered {
            return Err(error!(NotSupported, "cuBLAS has no such product of {a} by {b} into {d}"));
        }
        let [Ok(batch), Ok(m), Ok(n), Ok(k)] = extents.map(i32::try_from) else {
            return Err(error!(NotSupported, "cuBLAS takes no extent above {}", i32::MAX));
        };
        let stored = |operand: usize, [rows, columns]: [i32; 2]| {
            let (ty, column_major) = formats[operand];
            let [rows, columns] = if column_major { [rows, columns] } else { [columns, rows] };
            Stored { operand, ty, rows, columns, transposed: column_major != formats[2].1 }
        };
        let [a, b, d] = [stored(0, [m, k]), stored(1, [k, n]), stored(2, [m, n])];
        // A row-major D is a column-major Dᵀ = Bᵀ·Aᵀ.
        let matrices = if formats[2].1 { [a, b, d] } else { [b, a, d] };
        Ok(Self { extents: [batch, d.rows, d.columns, k], matrices, precision, scales: [1.0, 0.0] })
    }

    /// With this alpha and beta. cuBLAS takes them in the sum's type, so it must hold them.
    pub fn scaled(self, scales: [f64; 2]) -> Result<Self> {
        let ty = self.accumulator();
        match scales.into_iter().find(|&x| matches!(ty, F16 | I32) && ty.round(x) != x) {
            Some(scale) => Err(error!(NotSupported, "cuBLAS scales in {ty}, which lacks {scale}")),
            None => Ok(Self { scales, ..self }),
        }
    }

    /// The type of the sum, which is also that of alpha and beta.
    pub(super) fn accumulator(&self) -> ElementType {
        match self.precision {
            Precision::F16Accumulation => F16,
            _ => self.matrices[0].ty.widened(),
        }
    }

    /// Alpha and beta, in the low bytes of words that hold any type. An imaginary part is zero.
    pub(super) fn scales(&self) -> [u128; 2] {
        self.scales.map(|scale| self.accumulator().encode(scale).into())
    }
}

/// cudarc declares these enums once for cuBLAS and again for cuBLASLt, so `$sys` says whose.
macro_rules! type_codes {
    ($sys:ident) => {
        fn data_type(ty: $crate::base::numeric::ElementType) -> $sys::cudaDataType {
            use $crate::base::numeric::ElementType::*;
            use $sys::cudaDataType_t::*;
            match ty {
                F16 => CUDA_R_16F,
                BF16 => CUDA_R_16BF,
                F32 => CUDA_R_32F,
                F64 => CUDA_R_64F,
                I8 => CUDA_R_8I,
                E4M3 => CUDA_R_8F_E4M3,
                E5M2 => CUDA_R_8F_E5M2,
                CF32 => CUDA_C_32F,
                CF64 => CUDA_C_64F,
                // `Call::new` lets no other type through.
                _ => CUDA_R_32I,
            }
        }

        fn compute_type(call: &Call) -> $sys::cublasComputeType_t {
            use $crate::base::numeric::ElementType::*;
            use $sys::cublasComputeType_t::*;
            match call.accumulator().real() {
                F16 => CUBLAS_COMPUTE_16F,
                F32 if call.precision == $crate::ops::gemm::Precision::Tf32 => {
                    CUBLAS_COMPUTE_32F_FAST_TF32
                }
                F32 => CUBLAS_COMPUTE_32F,
                F64 => CUBLAS_COMPUTE_64F,
                _ => CUBLAS_COMPUTE_32I,
            }
        }
    };
}

pub(super) use type_codes;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, base::layout::Layout};

    #[test]
    fn blas_reads_the_elements_that_our_layouts_name() {
        let (m, n, k) = (2, 3, 5);
        for orders in 0..8 {
            let formats = [0, 1, 2].map(|i| (F32, orders >> i & 1 == 1));
            let layouts = [(0, [m, k]), (1, [k, n]), (2, [m, n])].map(|(i, shape)| {
                if formats[i].1 { Layout::column_major(shape) } else { Layout::row_major(shape) }
            });
            // Each term of the product, as the places of its elements in A, B and D.
            let terms =
                |[m, n, k]: [usize; 3], place: &dyn Fn(usize, [usize; 2]) -> (usize, usize)| {
                    let all = (0..m * n * k).map(|at| {
                        let (i, j, l) = (at % m, at / m % n, at / m / n);
                        let mut term = [place(0, [i, l]), place(1, [l, j]), place(2, [i, j])];
                        term.sort_unstable();
                        term
                    });
                    all.collect::<std::collections::BTreeSet<_>>()
                };
            let call = Call::new([1, m, n, k], formats, Precision::Full).unwrap();
            let theirs = terms([1, 2, 3].map(|i| call.extents[i] as usize), &|x, [i, j]| {
                let Stored { operand, rows, transposed, .. } = call.matrices[x];
                (operand, if transposed { j + i * rows as usize } else { i + j * rows as usize })
            });
            assert_eq!(theirs, terms([m, n, k], &|x, [i, j]| (x, layouts[x].index([0, i, j]))));
        }
    }

    #[test]
    fn scales_have_the_type_of_the_sum() {
        let scales = |types: [ElementType; 3], scales| {
            let call = Call::new([1; 4], types.map(|ty| (ty, false)), Precision::Full)?;
            Ok::<_, crate::Error>(call.scaled(scales)?.scales())
        };
        assert_eq!(scales([F16; 3], [0.5, -2.0]), Ok([0x3f00_0000, 0xc000_0000]));
        assert_eq!(scales([E4M3, E5M2, BF16], [1.0, 0.0]), Ok([0x3f80_0000, 0]));
        assert_eq!(scales([CF64; 3], [1.0, 0.0]), Ok([0x3ff << 52, 0]));
        assert_eq!(scales([I8, I8, I32], [3.0, -1.0]), Ok([3, 0xffff_ffff]));
        assert_eq!(scales([I8, I8, I32], [0.5, 0.0]).unwrap_err().kind(), ErrorKind::NotSupported);
    }

    #[test]
    fn types_that_cublas_lacks_are_not_supported() {
        for types in [[I8, U8, I32], [I4, I4, I32], [F32, F32, F16], [E5M2, E5M2, BF16]] {
            let call = Call::new([1; 4], types.map(|ty| (ty, false)), Precision::Full);
            assert_eq!(call.unwrap_err().kind(), ErrorKind::NotSupported);
        }
    }
}
