//! Operators, from Python's values.

use pyo3::{
    exceptions::PyException,
    prelude::*,
    types::{PyComplex, PyFloat, PyInt},
};
use warptile::{Complex, Tensor};
use warptile_bindings::{
    self as common, Attend, Convolve, Expression, Irregular, Matmul, Pooled, Sliding, Stream, Term,
    error, precision, reduction, rounding, run, triangle,
};

use crate::{
    Result,
    array::Array,
    launch::{Launch, Plan},
    released,
    weights::{Factor, Weights},
};

/// Each is a function's name, its operands' numbers, and an array, a number or a type.
type Terms<'py> = Vec<(String, Vec<usize>, Bound<'py, PyAny>)>;

fn expression(terms: Terms<'_>) -> Result<Expression> {
    let term = |(name, of, value): (String, Vec<usize>, Bound<'_, PyAny>)| -> Result<Term> {
        let array = || Ok::<_, PyErr>(value.cast::<Array>()?.get().0.clone());
        Ok(match (name.as_str(), &of[..]) {
            ("load", []) => Term::Load(array()?),
            ("save", &[x]) => Term::Save(x, array()?),
            ("cast", &[x]) => Term::Cast(x, value.extract::<String>()?.parse()?),
            ("number", []) if value.is_instance_of::<PyComplex>() => {
                Term::Complex(value.extract()?)
            }
            ("number", []) if value.is_instance_of::<PyFloat>() => Term::Real(value.extract()?),
            ("number", []) => Term::Integer(value.extract()?),
            _ => Term::Apply(name, of),
        })
    };
    terms.into_iter().map(term).collect::<Result<_>>().map(Expression)
}

/// Python's own way from an integer to a complex number takes as long as a launch.
fn scalar(value: &Bound<'_, PyAny>) -> PyResult<Complex<f64>> {
    match value.is_exact_instance_of::<PyInt>() {
        true => value.extract::<f64>().map(Complex::from),
        false => value.extract(),
    }
}

/// From the strides, the dilations, and the padding before and after.
fn sliding([stride, dilation, before, after]: [Vec<usize>; 4]) -> Sliding {
    Sliding { stride, dilation, padding: [before, after] }
}

fn optional(array: Option<&Array>) -> Option<common::Array> {
    array.map(|array| array.0.clone())
}

/// Like a launch, it does not hold what its arrays borrow.
#[pyclass(frozen, module = "warptile._native")]
pub struct Operator(common::Operator);

impl Operator {
    fn product(&self) -> warptile::Result<Box<Matmul>> {
        match &self.0 {
            common::Operator::Matmul(matmul) => Ok(matmul.clone()),
            _ => Err(error!(InvalidProblem, "the operator is not a product")),
        }
    }
}

#[pymethods]
impl Operator {
    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are Gemm's")]
    fn matmul(
        a: &Array,
        b: Factor<'_>,
        c: Option<&Array>,
        bias: Option<&Array>,
        #[pyo3(from_py_with = scalar)] alpha: Complex<f64>,
        #[pyo3(from_py_with = scalar)] beta: Complex<f64>,
        activation: Option<&str>,
        gated: bool,
        epilogue: Terms<'_>,
        conjugates: (bool, bool),
        rounded: &str,
        precise: &str,
        kernel: Option<&str>,
        split_k: Option<u32>,
        batch_invariant: bool,
    ) -> Result<Self> {
        Ok(Self(common::Operator::Matmul(Box::new(Matmul {
            a: a.0.clone(),
            b: b.into(),
            a_scales: None,
            c: optional(c),
            bias: optional(bias),
            alpha,
            beta,
            activation: activation.map(str::parse).transpose()?,
            gated,
            epilogue: expression(epilogue)?,
            reduction: None,
            indices: None,
            irregular: Irregular::default(),
            conjugates: conjugates.into(),
            rounding: rounding(rounded)?,
            precision: precision(precise)?,
            kernel: kernel.map(str::parse).transpose()?,
            split_k,
            batch_invariant,
        }))))
    }

    /// These products, with the outputs of all but the first.
    #[staticmethod]
    fn matmuls(products: Vec<Bound<'_, Self>>, later: Vec<Bound<'_, Array>>) -> Result<Self> {
        let list = products.iter().map(|own| own.get().product().map(|matmul| *matmul));
        let later = later.iter().map(|array| array.get().0.clone()).collect();
        Ok(Self(common::Operator::Matmuls(list.collect::<warptile::Result<_>>()?, later)))
    }

    /// This product, with its rows or columns reduced.
    fn reduced(&self, name: &str, columns: bool, indices: Option<&Array>) -> Result<Self> {
        let mut matmul = self.product()?;
        (matmul.reduction, matmul.indices) = (Some((reduction(name)?, columns)), optional(indices));
        Ok(Self(common::Operator::Matmul(matmul)))
    }

    /// This product, with the scales of A's blocks.
    fn scaled(&self, a_scales: &Array) -> Result<Self> {
        let mut matmul = self.product()?;
        matmul.a_scales = Some(a_scales.0.clone());
        Ok(Self(common::Operator::Matmul(matmul)))
    }

    /// This product, in groups of rows. `rows` are those to gather, and to scatter to.
    fn grouped(
        &self,
        ends: &Array,
        zero_rest: bool,
        rows: [Option<Bound<'_, Array>>; 2],
    ) -> Result<Self> {
        let (mut matmul, ends) = (self.product()?, Some(ends.0.clone()));
        let [gather, scatter] = rows.map(|own| own.map(|array| array.get().0.clone()));
        matmul.irregular = Irregular { ends, zero_rest, gather, scatter, ..Irregular::default() };
        Ok(Self(common::Operator::Matmul(matmul)))
    }

    /// One triangle of this product.
    fn halved(&self, name: &str, mirrored: bool) -> Result<Self> {
        let mut matmul = self.product()?;
        (matmul.irregular.triangle, matmul.irregular.mirrored) = (Some(triangle(name)?), mirrored);
        Ok(Self(common::Operator::Matmul(matmul)))
    }

    #[staticmethod]
    fn route(choices: &Array, ends: &Array, rows: &Array) -> Self {
        let [choices, ends, rows] = [choices, ends, rows].map(|array| array.0.clone());
        Self(common::Operator::Route { choices, ends, rows })
    }

    #[staticmethod]
    fn combine(
        table: &Array,
        indices: &Array,
        weights: &Array,
        epilogue: Terms<'_>,
    ) -> Result<Self> {
        let [table, indices, weights] = [table, indices, weights].map(|array| array.0.clone());
        Ok(Self(common::Operator::Combine {
            table,
            indices,
            weights,
            epilogue: expression(epilogue)?,
        }))
    }

    /// `indices` are the lengths, the starts of the queries and of the keys, and the block table.
    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are Attention's")]
    fn attention(
        inputs: [Bound<'_, Array>; 3],
        scale: Option<f64>,
        soft_cap: f64,
        order: (bool, bool),
        window: [i64; 2],
        mask: Terms<'_>,
        sinks: Option<&Array>,
        log_sum_exp: Option<&Array>,
        indices: [Option<Bound<'_, Array>>; 4],
        epilogue: Terms<'_>,
        kernel: Option<&str>,
        split_keys: Option<u32>,
    ) -> Result<Self> {
        let own = |array: Bound<'_, Array>| array.get().0.clone();
        let [key_lengths, query_starts, key_starts, block_table] = indices.map(|x| x.map(own));
        Ok(Self(common::Operator::Attention(Box::new(Attend {
            inputs: inputs.map(own),
            scale,
            soft_cap,
            causal: order.0,
            top_left: order.1,
            // A negative side hides nothing.
            window: window.map(|side| side.try_into().ok()),
            mask: expression(mask)?,
            sinks: optional(sinks),
            log_sum_exp: optional(log_sum_exp),
            key_lengths,
            query_starts,
            key_starts,
            block_table,
            epilogue: expression(epilogue)?,
            kernel: kernel.map(str::parse).transpose()?,
            split_keys,
        }))))
    }

    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are Conv's")]
    fn conv(
        image: &Array,
        filters: &Array,
        window: [Vec<usize>; 4],
        groups: usize,
        transposed: bool,
        bias: Option<&Array>,
        activation: Option<&str>,
        epilogue: Terms<'_>,
        precise: &str,
        kernel: Option<&str>,
        split_k: Option<u32>,
    ) -> Result<Self> {
        Ok(Self(common::Operator::Conv(Box::new(Convolve {
            image: image.0.clone(),
            filters: filters.0.clone(),
            sliding: sliding(window),
            groups,
            transposed,
            bias: optional(bias),
            activation: activation.map(str::parse).transpose()?,
            epilogue: expression(epilogue)?,
            precision: precision(precise)?,
            kernel: kernel.map(str::parse).transpose()?,
            split_k,
        }))))
    }

    #[staticmethod]
    fn pool(
        name: String,
        image: &Array,
        size: Vec<usize>,
        window: [Vec<usize>; 4],
        epilogue: Terms<'_>,
    ) -> Result<Self> {
        let (image, sliding, epilogue) = (image.0.clone(), sliding(window), expression(epilogue)?);
        Ok(Self(common::Operator::Pool(Box::new(Pooled { name, image, size, sliding, epilogue }))))
    }

    /// That of a convolution or a pooling.
    fn output_shape(&self) -> Result<Vec<usize>> {
        let shape = match &self.0 {
            common::Operator::Conv(own) => own.conv().output_shape(),
            common::Operator::Pool(own) => own.pool()?.output_shape(),
            _ => Err(error!(InvalidProblem, "the operator slides no window")),
        };
        Ok(shape?.to_vec())
    }

    #[staticmethod]
    fn quantize(input: &Array, scales: &Array) -> Self {
        Self(common::Operator::Quantize { input: input.0.clone(), scales: scales.0.clone() })
    }

    #[staticmethod]
    fn dequantize(weights: &Weights) -> Self {
        Self(common::Operator::Dequantize(weights.0.clone()))
    }

    #[staticmethod]
    fn map(input: Terms<'_>) -> Result<Self> {
        Ok(Self(common::Operator::Map(expression(input)?)))
    }

    #[staticmethod]
    fn softmax(input: Terms<'_>, epilogue: Terms<'_>) -> Result<Self> {
        let (input, epilogue) = (expression(input)?, expression(epilogue)?);
        Ok(Self(common::Operator::Softmax { input, epilogue }))
    }

    #[staticmethod]
    fn norm(
        centers: bool,
        input: Terms<'_>,
        epsilon: f64,
        weight: Option<&Array>,
        bias: Option<&Array>,
        residual: Option<&Array>,
        epilogue: Terms<'_>,
    ) -> Result<Self> {
        let (input, epilogue) = (expression(input)?, expression(epilogue)?);
        let [weight, bias, residual] = [weight, bias, residual].map(optional);
        let norm =
            common::Operator::Norm { centers, input, epsilon, weight, bias, residual, epilogue };
        Ok(Self(norm))
    }

    #[staticmethod]
    fn reduce(name: String, input: Terms<'_>, epilogue: Terms<'_>) -> Result<Self> {
        let (input, epilogue) = (expression(input)?, expression(epilogue)?);
        Ok(Self(common::Operator::Reduce { name, input, epilogue }))
    }

    #[staticmethod]
    fn topk(input: Terms<'_>, k: usize, largest: bool, indices: &Array) -> Result<Self> {
        let (input, indices) = (expression(input)?, indices.0.clone());
        Ok(Self(common::Operator::TopK { input, k, largest, indices }))
    }

    #[staticmethod]
    fn gather(table: Factor<'_>, indices: &Array, epilogue: Terms<'_>) -> Result<Self> {
        let (table, indices) = (table.into(), indices.0.clone());
        Ok(Self(common::Operator::Gather { table, indices, epilogue: expression(epilogue)? }))
    }

    #[staticmethod]
    fn scatter(rows: &Array, indices: &Array, epilogue: Terms<'_>) -> Result<Self> {
        let [rows, indices] = [rows, indices].map(|array| array.0.clone());
        Ok(Self(common::Operator::Scatter { rows, indices, epilogue: expression(epilogue)? }))
    }

    #[staticmethod]
    fn copy(source: &Array, rounded: &str) -> Result<Self> {
        Ok(Self(common::Operator::Copy(source.0.clone(), rounding(rounded)?)))
    }

    /// `allocate` gives an array of so many bytes, on `stream`, for a workspace. It is held until the
    /// work is enqueued. The launch may run again once the same bytes have been allocated anew.
    fn run(
        &self,
        py: Python<'_>,
        output: &Array,
        stream: Option<usize>,
        allocate: Option<Py<PyAny>>,
    ) -> Result<Launch> {
        // An interrupt must get through, where lack of memory has a slower kernel tried.
        let (mut interrupt, mut held) = (None, vec![]);
        let mut workspace = |allocate: &Py<PyAny>, bytes: usize| -> warptile::Result<Tensor<u8>> {
            Python::attach(|py| {
                match allocate.call1(py, (bytes,)).and_then(|x| Ok(x.extract::<Py<Array>>(py)?)) {
                    Ok(array) => {
                        let tensor = array.get().0.tensor().share();
                        held.push(array);
                        tensor.into_typed()
                    }
                    Err(why) if why.is_instance_of::<PyException>(py) => {
                        Err(error!(OutOfMemory, "no room for a workspace: {why}"))
                    }
                    Err(why) => Err(error!(Internal, "{}", interrupt.insert(why))),
                }
            })
        };
        let outcome = released(py, || {
            let mut allocate = allocate.as_ref().map(|own| |bytes| workspace(own, bytes));
            let launch =
                self.0.clone().bind(output.0.clone(), allocate.as_mut().map(|f| f as _))?;
            // SAFETY: the package gives a framework's current stream, and then keeps the device.
            unsafe { run(&launch, stream.map(Stream)) }.map(|()| Launch(launch))
        });
        interrupt.map_or(outcome, |why| Err(why.into()))
    }

    fn bind(&self, py: Python<'_>, output: &Array) -> Result<Launch> {
        released(py, || self.0.clone().bind(output.0.clone(), None).map(Launch))
    }

    fn plan(&self, py: Python<'_>, output: &Array, tune: bool) -> Result<Plan> {
        released(py, || self.0.clone().plan(output.0.clone(), tune).map(Plan))
    }
}
