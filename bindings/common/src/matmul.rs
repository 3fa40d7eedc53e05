//! A product as NumPy has it: its factors may be vectors.

use warptile::{
    Activation, Complex, Dynamic, Gemm, Kernel, Launch, Precision, Reduction, Result, Rounding,
    SplitK, Triangle, ViewMut,
};

use crate::{Array, Expression, Factor, array::Written, ensure, named};

/// The settings of a [`Gemm`], under the same names.
#[derive(Clone)]
#[expect(missing_docs, reason = "Gemm documents them")]
pub struct Matmul {
    pub a: Array,
    pub b: Factor,
    pub a_scales: Option<Array>,
    /// It is scaled by `beta`, and may be the output.
    pub c: Option<Array>,
    pub bias: Option<Array>,
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
    pub activation: Option<Activation>,
    pub gated: bool,
    pub epilogue: Expression,
    /// With whether it reduces columns, and not rows.
    pub reduction: Option<(Reduction, bool)>,
    pub indices: Option<Array>,
    pub irregular: Irregular,
    pub conjugates: [bool; 2],
    pub rounding: Rounding,
    pub precision: Precision,
    pub kernel: Option<Kernel>,
    pub split_k: Option<u32>,
    pub batch_invariant: bool,
}

/// Those that make a product grouped, indexed or a triangle.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "Gemm documents them")]
pub struct Irregular {
    pub ends: Option<Array>,
    pub zero_rest: bool,
    pub gather: Option<Array>,
    pub scatter: Option<Array>,
    pub triangle: Option<Triangle>,
    pub mirrored: bool,
}

impl Irregular {
    fn is_any(&self) -> bool {
        self.gather.is_some() || self.ends.is_some() || self.mirrored || self.leaves_some_of_d()
    }

    fn leaves_some_of_d(&self) -> bool {
        self.scatter.is_some()
            || (self.ends.is_some() && !self.zero_rest)
            || (self.triangle.is_some() && !self.mirrored)
    }
}

/// `lower` or `upper`.
pub fn triangle(name: &str) -> Result<Triangle> {
    named("triangle", name, &[("lower", Triangle::Lower), ("upper", Triangle::Upper)])
}

/// `full`, `tf32`, `f16_accumulation`, `split_f32` or `scaled_bf16`.
pub fn precision(name: &str) -> Result<Precision> {
    use Precision::*;
    named(
        "precision",
        name,
        &[
            ("full", Full),
            ("tf32", Tf32),
            ("f16_accumulation", F16Accumulation),
            ("split_f32", SplitF32),
            ("scaled_bf16", ScaledBf16),
        ],
    )
}

/// `nearest_even` or `toward_zero`.
pub fn rounding(name: &str) -> Result<Rounding> {
    use Rounding::*;
    named("rounding", name, &[("nearest_even", NearestEven), ("toward_zero", TowardZero)])
}

/// `sum`, `mean`, `max` or `min`.
pub fn reduction(name: &str) -> Result<Reduction> {
    use Reduction::*;
    named("reduction", name, &[("sum", Sum), ("mean", Mean), ("max", Max), ("min", Min)])
}

impl Matmul {
    /// Whether it uses what D held before.
    pub fn reads_output(&self) -> bool {
        self.irregular.leaves_some_of_d() || self.epilogue.reads_output()
    }

    /// [`Gemm::bind_list`], for at least one output.
    pub(crate) fn bind_list(list: &mut [Self], outputs: &mut [Array]) -> Result<Launch> {
        ensure!(list.len() == outputs.len(), InvalidProblem, "each product needs one output");
        for (index, (own, d)) in list.iter_mut().zip(&mut *outputs).enumerate() {
            let is_plain = own.epilogue.0.is_empty() && own.indices.is_none();
            ensure!(
                is_plain,
                NotSupported,
                "in a list, product {index} takes no epilogue or indices"
            );
            own.make_matrices(d)?;
        }
        let gemms = list.iter().map(|own| own.gemm(None)).collect::<Result<Vec<_>>>()?;
        let mut written: Vec<_> = outputs.iter().map(Array::to_write).collect();
        let views = written.iter_mut().map(Written::view_mut);
        Gemm::bind_list(outputs[0].tensor().device(), gemms.iter().zip(views))
    }

    /// Gives vectors the axis that they lack, here and in `d`, and makes one product of a batch that
    /// shares B.
    pub(crate) fn make_matrices(&mut self, d: &mut Array) -> Result<()> {
        let least = if self.reduction.is_some() || self.irregular.is_any() { 2 } else { 1 };
        let b = if let Factor::Dense(b) = &mut self.b { Some(b) } else { None };
        self.a.check_rank("A", least)?;
        b.iter().try_for_each(|b| b.check_rank("B", least))?;
        for (behind, factor) in [b, Some(&mut self.a)].into_iter().enumerate() {
            let Some(vector) = factor.filter(|factor| factor.shape().len() == 1) else { continue };
            let like_d = self.c.iter_mut().chain(&mut self.bias).chain(self.epilogue.arrays_mut());
            for array in like_d.chain([vector, d]) {
                *array = array.unsqueeze(behind)?;
            }
        }
        if let Some([a, rows]) = self.as_one_matrix(d) {
            (self.a, *d) = (a, rows);
        }
        Ok(())
    }

    /// A and D with all their batch as rows, which fills tiles better, if nothing tells rows apart.
    fn as_one_matrix(&self, d: &Array) -> Option<[Array; 2]> {
        let (a_shape, d_shape) = (self.a.shape(), d.shape());
        let (&k, leading) = a_shape.split_last().filter(|_| a_shape.len() > 2)?;
        let &n = d_shape.split_last().filter(|(_, same)| *same == leading)?.0;
        let is_row = |array: &Array| array.layout().extents()[..2] == [1, 1];
        let rows = leading.iter().product();
        // A product by quantised weights does this itself.
        let is_plain = matches!(&self.b, Factor::Dense(b) if b.layout().extents()[0] == 1)
            && self.c.iter().chain(&self.bias).all(is_row)
            && self.epilogue.0.is_empty()
            && self.reduction.is_none()
            && !self.irregular.is_any()
            && i32::try_from(rows).is_ok();
        is_plain.then(|| Some([self.a.reshape(&[rows, k]).ok()?, d.reshape(&[rows, n]).ok()?]))?
    }

    /// All but the epilogue.
    pub(crate) fn gemm<'a>(&'a self, indices: Option<ViewMut<'a, Dynamic>>) -> Result<Gemm<'a>> {
        let mut gemm = match &self.b {
            Factor::Dense(b) => Gemm::new(self.a.view(), b.view()),
            Factor::Quantized(w) => Gemm::quantized(self.a.view(), w),
        };
        gemm = gemm.rounding(self.rounding).precision(self.precision);
        macro_rules! set {
            ($($option:expr => |$value:pat_param| $call:expr;)*) => {$(
                if let Some($value) = $option {
                    gemm = $call;
                }
            )*};
        }
        let is_plain = !self.gated || self.activation.is_some();
        ensure!(is_plain, InvalidProblem, "a gated product needs an activation");
        let has_c = self.c.is_some() || self.beta == 1.0.into() || self.beta == 0.0.into();
        ensure!(has_c, InvalidProblem, "beta scales c, which is not given: it may be the output");
        set! {
            Some(self.alpha).filter(|&alpha| alpha != 1.0.into()) => |alpha| gemm.alpha(alpha);
            &self.a_scales => |scales| gemm.a_scales(scales.view());
            &self.c => |c| gemm.c(c.view()).beta(self.beta);
            &self.bias => |bias| gemm.bias(bias.view());
            self.activation => |f| if self.gated { gemm.gated(f) } else { gemm.activation(f) };
            self.reduction => |(to, columns)| {
                if columns { gemm.reduce_columns(to) } else { gemm.reduce_rows(to) }
            };
            indices => |indices| gemm.indices(indices);
            &self.irregular.ends => |ends| gemm.groups(ends.view());
            self.irregular.zero_rest.then_some(()) => |()| gemm.zero_rest();
            &self.irregular.gather => |rows| gemm.gather(rows.view());
            &self.irregular.scatter => |rows| gemm.scatter(rows.view());
            self.irregular.triangle => |triangle| gemm.triangle(triangle);
            self.irregular.mirrored.then_some(()) => |()| gemm.mirrored();
            self.conjugates[0].then_some(()) => |()| gemm.conjugate_a();
            self.conjugates[1].then_some(()) => |()| gemm.conjugate_b();
            self.batch_invariant.then_some(()) => |()| gemm.batch_invariant();
            self.kernel => |kernel| gemm.kernel(kernel);
            self.split_k => |slices| gemm.split_k(SplitK::Parallel(slices));
        }
        Ok(gemm)
    }
}
