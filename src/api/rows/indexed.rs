//! Rows of a table, named by indices on the device.

use crate::{
    api::{
        expr::{Expr, acc},
        job::{Job, as_column, epilogue, verbs},
        quantized::Quantized,
        storage::Dynamic,
        view::View,
    },
    base::{
        error::{Result, ensure, error},
        layout::{ROW, Shape},
        numeric::{
            ElementType::{self, F32},
            Rounding,
        },
        operand::{Operand, Slot},
    },
    codegen::epilogue::{Epilogue, Term},
    ops::{
        Schedule,
        pass::{Combining, Indexed},
    },
};

/// `output[.., i, :] = table[.., indices[.., i], :]`, as for an embedding.
///
/// The indices are integers with the output's shape less its last axis. They and the table's batch
/// are broadcast. An index that is no row of the table gives zeros.
///
/// ```
/// use warptile::{Device, Gather, Tensor};
///
/// let device = Device::open()?;
/// let table = Tensor::from_slice(&device, [2, 2], &[1f32, 2., 3., 4.])?;
/// let tokens = Tensor::from_slice(&device, [3], &[1, -1, 0])?;
/// let mut x = Tensor::<f32>::zeros(&device, [3, 2])?;
///
/// Gather::new(&table, &tokens).run(&mut x)?;
/// assert_eq!(x.to_vec()?, [3., 4., 0., 0., 1., 2.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Gather does nothing until it is run"]
pub struct Gather<'a> {
    table: View<'a, Dynamic>,
    /// What the table's words hold, if it is quantised.
    weights: Option<&'a Quantized>,
    /// With none, each row is its own.
    indices: Option<View<'a, Dynamic>>,
    epilogue: Option<Expr<'a>>,
}

impl Quantized {
    /// An operation that decodes every weight. Run it into an N × K output of any float type.
    pub fn dequantize(&self) -> Gather<'_> {
        let table = self.words.view().erased();
        Gather { table, weights: Some(self), indices: None, epilogue: None }
    }
}

impl<'a> Gather<'a> {
    /// Rows are converted to the output's type.
    pub fn new<T, I>(table: impl Into<View<'a, T>>, indices: impl Into<View<'a, I>>) -> Self {
        let indices = Some(indices.into().erased());
        Self { table: table.into().erased(), weights: None, indices, epilogue: None }
    }

    /// Gathers and decodes rows of quantised weights, as for an embedding that is tied to a model's
    /// last layer.
    pub fn quantized<I>(table: &'a Quantized, indices: impl Into<View<'a, I>>) -> Self {
        Self { weights: Some(table), ..Self::new(&table.words, indices) }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the table's element.
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (shape, rows) = (job.d.shape(), job.output(Slot::D, job.d)?.flattened());
        let table = job.input(Slot::A, self.table)?;
        let own = self.weights.map_or(self.table.shape(), |weights| weights.extents().into());
        let [.., count, stored] = self.table.shape().extents;
        let layout = table
            .layout
            .broadcast("the table", beside(own, shape)?.with_matrix([count, stored]))?;
        let table = Operand { layout, ..table }.flattened();
        let indices = match self.indices {
            Some(view) => Term::Tensor(indices(job, view, shape)?),
            None if own == shape => Term::Position(ROW),
            None => {
                return Err(error!(
                    InvalidProblem,
                    "the weights are {own}, but the output is {shape}"
                ));
            }
        };
        let (weights, ty) = self.weights.map_or((None, table.ty), |own| (Some(own.packing), F32));
        let terms = job.epilogue(self.epilogue.as_ref().unwrap_or(&acc()), shape)?;
        let epilogue = Epilogue::new(ty, rows.ty, &terms)?;
        let mut gather = Indexed { gathers: true, table, weights, rows, indices, epilogue };
        let Some(order) = self.weights.and_then(Quantized::order) else {
            return Schedule::indexed(&gather, job.caps());
        };
        ensure!(
            self.epilogue.is_none() && rows.layout.interleave.is_none(),
            NotSupported,
            "the rows of act-order weights take no epilogue, and no interleaved output"
        );
        let (order, mut schedule) = (job.input(Slot::Order, order.erased())?, Schedule::default());
        gather.rows = schedule.workspace(0, rows);
        schedule.append(Schedule::indexed(&gather, job.caps())?);
        schedule.reorder_columns([gather.rows, rows], order, false, job.caps()).map(|()| schedule)
    }
}

/// `output[.., indices[.., i], :] = rows[.., i, :]`, as for appending to a cache of keys.
///
/// The indices are integers with the shape of `rows` less its last axis. Both are broadcast to the
/// output's batch. An index that is no row of the output is skipped, and a row that is named twice
/// gets no particular contents, which may be neither's. The other rows stay as they are.
///
/// ```
/// use warptile::{Device, Scatter, Tensor};
///
/// let device = Device::open()?;
/// let mut cache = Tensor::<f32>::zeros(&device, [2, 3, 1])?; // heads, positions, width
/// let keys = Tensor::from_slice(&device, [2, 1, 1], &[5f32, 6.])?;
/// let position = Tensor::from_slice(&device, [1], &[1])?;
///
/// Scatter::new(&keys, &position).run(&mut cache)?;
/// assert_eq!(cache.to_vec()?, [0., 5., 0., 0., 6., 0.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Scatter does nothing until it is run"]
pub struct Scatter<'a> {
    rows: View<'a, Dynamic>,
    indices: View<'a, Dynamic>,
    epilogue: Option<Expr<'a>>,
}

impl<'a> Scatter<'a> {
    /// Rows are converted to the output's type.
    pub fn new<T, I>(rows: impl Into<View<'a, T>>, indices: impl Into<View<'a, I>>) -> Self {
        Self { rows: rows.into().erased(), indices: indices.into().erased(), epilogue: None }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the input's element. Its tensors and positions are
        /// like the input's, and it [saves](Expr::save) even the rows that are skipped.
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (table, rows) =
            (job.output(Slot::D, job.d)?.flattened(), job.input(Slot::A, self.rows)?);
        let shape = beside(self.rows.shape(), job.d.shape())?;
        let rows =
            Operand { layout: rows.layout.broadcast("the input", shape)?, ..rows }.flattened();
        let indices = Term::Tensor(indices(job, self.indices, shape)?);
        let epilogue = match &self.epilogue {
            Some(expression) => {
                let terms = job.terms(expression)?;
                ensure!(
                    !terms.reads_output(),
                    InvalidProblem,
                    "a scatter's epilogue has no previous value, and cannot load the output"
                );
                Epilogue::new(rows.ty, table.ty, &terms.fitted(shape)?)?
            }
            None => Epilogue::converting(rows.ty, table.ty, Rounding::NearestEven),
        };
        let scatter = Indexed { gathers: false, table, weights: None, rows, indices, epilogue };
        Schedule::indexed(&scatter, job.caps())
    }
}

/// `output[.., i, :] = Σⱼ weights[.., i, j] · table[.., indices[.., i, j], :]`, as when a mixture of
/// experts adds up what each token's experts have made of it.
///
/// The terms are added in order, in `f32` or the table's `f64`. An index that is no row of the table
/// adds nothing. The weights are broadcast to the indices' shape, and the batches to the output's.
///
/// ```
/// use warptile::{Combine, Device, Tensor};
///
/// let device = Device::open()?;
/// let table = Tensor::from_slice(&device, [3, 1], &[1f32, 10., 100.])?;
/// let indices = Tensor::from_slice(&device, [2, 2], &[2, 0, 1, -1])?;
/// let weights = Tensor::from_slice(&device, [2, 2], &[0.5f32, 2., 3., 4.])?;
/// let mut y = Tensor::<f32>::zeros(&device, [2, 1])?;
///
/// Combine::new(&table, &indices, &weights).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [52., 30.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Combine does nothing until it is run"]
pub struct Combine<'a> {
    table: View<'a, Dynamic>,
    indices: View<'a, Dynamic>,
    weights: View<'a, Dynamic>,
    epilogue: Option<Expr<'a>>,
}

impl<'a> Combine<'a> {
    /// The table holds real floats.
    pub fn new<T, I, W>(
        table: impl Into<View<'a, T>>,
        indices: impl Into<View<'a, I>>,
        weights: impl Into<View<'a, W>>,
    ) -> Self {
        let (indices, weights) = (indices.into().erased(), weights.into().erased());
        Self { table: table.into().erased(), indices, weights, epilogue: None }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the sum.
    }

    verbs!();

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (shape, rows) = (job.d.shape(), job.output(Slot::D, job.d)?.flattened());
        let [ty, of_weights] = [self.table.ty, self.weights.ty];
        ensure!(
            ty.is_float() && !ty.is_complex() && !of_weights.is_complex(),
            NotSupported,
            "real floats can be combined by real weights, not {ty} by {of_weights}"
        );
        check_indices(self.indices.ty)?;
        let terms = shape.with_columns(self.indices.extents()[2]);
        let mut input = |slot, view, name, shape| {
            let operand = job.input(slot, view)?;
            Ok(Operand { layout: operand.layout.broadcast(name, shape)?, ..operand }.flattened())
        };
        let table = input(Slot::A, self.table, "the table", beside(self.table.shape(), shape)?)?;
        let indices = input(Slot::Indices, self.indices, "the index tensor", terms)?;
        let weights = input(Slot::Scales, self.weights, "the tensor of weights", terms)?;
        let terms = job.epilogue(self.epilogue.as_ref().unwrap_or(&acc()), shape)?;
        let epilogue = Epilogue::new(ty, rows.ty, &terms)?;
        Schedule::combine(&Combining { table, indices, weights, rows, epilogue }, job.caps())
    }
}

/// The matrices of `input` in the batch of `output`, whose rows must be as long.
fn beside(input: Shape, output: Shape) -> Result<Shape> {
    let ([.., rows, columns], [.., wanted]) = (input.extents, output.extents);
    ensure!(
        columns == wanted,
        InvalidProblem,
        "the input is {input} and the output {output}: their rows must be equally long"
    );
    Ok(output.with_matrix([rows, columns]))
}

/// As a column, with one for each row of `rows`.
fn indices<'j>(job: &mut Job<'j>, view: View<'j, Dynamic>, rows: Shape) -> Result<Operand> {
    index_column(job.input(Slot::Indices, view)?, rows)
}

pub(in crate::api) fn check_indices(ty: ElementType) -> Result<()> {
    ensure!(!ty.is_float(), InvalidProblem, "indices must be integers, not {ty}");
    Ok(())
}

pub(in crate::api) fn index_column(indices: Operand, rows: Shape) -> Result<Operand> {
    check_indices(indices.ty)?;
    let given = indices.layout.shape();
    let column = as_column(indices, rows).broadcast(rows.with_columns(1));
    column.map_err(|why| {
        why.context(format!("{given} indices cannot name the rows of a {rows} view"))
    })
}
