//! What the operators beside the product share: gathering their tensors and numbers, and the verbs.

use num_complex::Complex;

use super::{
    expr::Expr,
    launch::{Allocate, Arguments, Launch, allocated},
    plan::Plan,
    storage::Dynamic,
    view::View,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure, error},
        layout::Shape,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Edition, Scales, Term, Terms},
        wgsl,
    },
    ops::{
        Schedule,
        rows::{Folded, Normalizing, Unfolded},
    },
    schedule::chunk::MAX_EXTENT,
};

/// The views and numbers of one operation, which its operands and formulas refer to.
pub(crate) struct Job<'a> {
    /// The first output. It decides the device.
    pub d: View<'a, Dynamic>,
    views: Vec<(Slot, View<'a, Dynamic>)>,
    written: Vec<Slot>,
    literals: Vec<Complex<f64>>,
}

impl<'a> Job<'a> {
    pub fn new(d: View<'a, Dynamic>) -> Self {
        Self { d, views: vec![(Slot::D, d)], written: vec![], literals: vec![] }
    }

    pub fn caps(&self) -> &'a Caps {
        self.d.storage.device.backend().caps()
    }

    pub fn input(&mut self, slot: Slot, view: View<'a, Dynamic>) -> Result<Operand> {
        if slot != Slot::D {
            self.views.push((slot, view));
        }
        wgsl::check_type(view.ty, self.caps())?;
        check_extents(view.shape())?;
        view.operand_named(name_of(slot), slot, self.d)
    }

    pub fn output(&mut self, slot: Slot, view: View<'a, Dynamic>) -> Result<Operand> {
        let operand = self.input(slot, view)?;
        operand.check_output(name_of(slot))?;
        self.written.extend((slot != Slot::D).then_some(slot));
        Ok(operand)
    }

    /// The form of an expression that gives a result of `shape`, and may use [`acc`](crate::acc).
    pub fn epilogue(&mut self, expression: &Expr<'a>, shape: Shape) -> Result<Terms> {
        self.terms(expression)?.fitted(shape)
    }

    /// The same, for one result for each row of `rows`. A tensor that lacks the last axis gets it.
    pub fn column_epilogue(&mut self, expression: &Expr<'a>, rows: Shape) -> Result<Terms> {
        let mut terms = self.terms(expression)?;
        let column = rows.with_columns(1);
        for operand in terms.operands_mut().filter(|x| x.broadcast(column).is_err()) {
            *operand = as_column(*operand, rows);
        }
        terms.fitted(column)
    }

    /// The form of an expression, before its tensors are broadcast.
    pub fn terms(&mut self, expression: &Expr<'a>) -> Result<Terms> {
        let first = self.views.iter().filter(|view| matches!(view.0, Slot::Loaded(_))).count();
        let loaded = expression.tensors().enumerate();
        let loaded = loaded.map(|(index, view)| self.input(Slot::Loaded(first + index), view));
        let loaded = loaded.collect::<Result<Vec<_>>>()?;
        let operand = |slot| match slot {
            Slot::Loaded(index) => Ok(loaded[index]),
            _ => self.d.operand(slot, self.d),
        };
        let mut terms =
            Terms { expression: expression.terms(Edition::Current, operand)?, ..Terms::default() };
        for term in &mut terms.expression {
            if let Term::Literal(index, _) = term {
                *index += self.literals.len();
            }
        }
        self.literals.extend(expression.literals());
        self.written.extend(expression.saved().map(|index| Slot::Loaded(first + index)));
        Ok(terms)
    }

    /// The form of an operator's input.
    pub fn source(&mut self, expression: &Expr<'a>, shape: Shape) -> Result<Terms> {
        let terms = self.epilogue(expression, shape)?;
        match terms.expression.iter().any(|term| matches!(term, Term::Accumulator)) {
            true => {
                Err(error!(InvalidProblem, "acc() has a value only in an epilogue: use load()"))
            }
            false => check_extents(shape).map(|()| terms),
        }
    }

    /// The shape and the form of an input whose rows give a few results each.
    pub fn rows(&mut self, input: &Expr<'a>) -> Result<(Shape, Terms)> {
        let shape = input.shape()?;
        let terms = self.source(input, shape)?;
        ensure!(
            !terms.reads_output(),
            InvalidLayout,
            "the input overlaps the output, so it would change while it is read"
        );
        Ok((shape, terms))
    }

    pub fn fold(&self, from: &Unfolded, to: &Folded) -> Result<Schedule> {
        #[cfg(feature = "cuda-unpinned")]
        self.d.storage.device.runtime.reserve_for_fold(from, to)?;
        let mut schedule = Schedule::default();
        schedule.fold(from, to, 0, self.caps()).map(|()| schedule)
    }

    pub fn normalize(&self, rows: &Normalizing) -> Result<Schedule> {
        #[cfg(feature = "cuda-unpinned")]
        self.d.storage.device.runtime.reserve_for_norm(rows)?;
        Schedule::normalize(rows, self.caps())
    }

    pub fn scales(&self) -> Scales {
        Scales { alpha: 1.0.into(), beta: 1.0.into(), literals: self.literals.clone() }
    }

    pub fn plan(self, schedule: Schedule) -> Result<Plan<()>> {
        let device = &self.d.storage.device;
        device.runtime.programs(&schedule)?;
        Ok(Plan::of_schedule(device, schedule))
    }

    pub fn bind(self, schedule: Schedule, allocate: Option<Allocate<'_>>) -> Result<Launch> {
        let (scales, Self { d, views, written, .. }) = (self.scales(), self);
        let device = &d.storage.device;
        let workspace = allocated(device, &schedule, allocate)?;
        let arguments = Arguments {
            view: |slot| views.iter().find(|view| view.0 == slot).map(|view| view.1),
            name: name_of,
            written,
            scales,
            workspace: workspace.as_ref().map(|tensor| tensor.view().erased()),
        };
        Launch::new(device, &schedule, &device.runtime.programs(&schedule)?, arguments)
    }
}

/// What an error calls an operand of any operator but the product.
pub(crate) fn name_of(slot: Slot) -> &'static str {
    match slot {
        Slot::A => "the input",
        Slot::B => "the tensor of filters",
        Slot::D => "the output",
        Slot::Scales => "the tensor of scales or weights",
        _ => slot.name(),
    }
}

/// `operand` as a column with an element for each row of `rows`: with one more axis, unless it is
/// that already.
pub(crate) fn as_column(operand: Operand, rows: Shape) -> Operand {
    let is_column = operand.layout.shape() == rows.with_columns(1);
    let layout = operand.layout.as_column().filter(|_| !is_column).unwrap_or(operand.layout);
    Operand { layout, ..operand }
}

fn check_extents(shape: Shape) -> Result<()> {
    let [.., rows, columns] = shape.extents;
    ensure!(
        shape.count() == 0 || (rows.max(columns) <= MAX_EXTENT && shape.count() < usize::MAX),
        NotSupported,
        "a {shape} operand has more than {MAX_EXTENT} rows or columns: reshape it, or work in slices"
    );
    Ok(())
}

/// The verbs of an operator with these outputs. Its method `schedule` takes a [`Job`] for the first,
/// and then the others.
macro_rules! verbs {
    () => {
        verbs!(
            /// Enqueues the operation into `output` and returns. The first of its kind compiles a kernel.
            <T> output: T
        );
    };
    ($(#[$doc:meta])* <$($Any:ident),+> $first:ident: $T:ident $(, $other:ident: $U:ident)*) => {
        $(#[$doc])*
        pub fn run<'d, $($Any),+>(
            &self,
            $first: impl Into<$crate::api::view::ViewMut<'d, $T>>,
            $($other: impl Into<$crate::api::view::ViewMut<'d, $U>>),*
        ) -> Result<()> {
            self.bind($first, $($other),*)?.run()
        }

        /// [`run`](Self::run), to do later, again and again, or in a [`Graph`](crate::Graph).
        pub fn bind<'d, $($Any),+>(
            &self,
            $first: impl Into<$crate::api::view::ViewMut<'d, $T>>,
            $($other: impl Into<$crate::api::view::ViewMut<'d, $U>>),*
        ) -> Result<$crate::api::launch::Launch> {
            let mut job = Job::new($first.into().0.erased());
            let schedule = self.schedule(&mut job, $($other.into().0.erased()),*)?;
            job.bind(schedule, None)
        }

        /// [`bind`](Self::bind), with [workspace of its own](crate::Gemm::bind_allocating).
        pub fn bind_allocating<'d, $($Any),+>(
            &self,
            $first: impl Into<$crate::api::view::ViewMut<'d, $T>>,
            $($other: impl Into<$crate::api::view::ViewMut<'d, $U>>,)*
            mut allocate: impl FnMut(usize) -> Result<$crate::api::tensor::Tensor<u8>>,
        ) -> Result<$crate::api::launch::Launch> {
            let mut job = Job::new($first.into().0.erased());
            let schedule = self.schedule(&mut job, $($other.into().0.erased()),*)?;
            job.bind(schedule, Some(&mut allocate))
        }

        /// Compiles the kernels that [`run`](Self::run) would need, and runs nothing.
        pub fn plan<'d, $($Any),+>(
            &self,
            $first: impl Into<$crate::api::view::View<'d, $T>>,
            $($other: impl Into<$crate::api::view::View<'d, $U>>),*
        ) -> Result<$crate::api::plan::Plan<()>> {
            let mut job = Job::new($first.into().erased());
            let schedule = self.schedule(&mut job, $($other.into().erased()),*)?;
            job.plan(schedule)
        }
    };
}
pub(crate) use verbs;

/// The method that adds to an operator's field `epilogue`, with these docs.
macro_rules! epilogue {
    ($(#[$doc:meta])*) => {
        $(#[$doc])*
        pub fn epilogue(self, expression: Expr<'a>) -> Self {
            Self { epilogue: Some(expression.following(self.epilogue.as_ref())), ..self }
        }
    };
}
pub(crate) use epilogue;
