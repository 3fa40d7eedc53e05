//! Element-wise expressions that callers compose.

mod operators;

use std::{
    borrow::Cow,
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use num_complex::Complex;

use super::{
    storage::Dynamic,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::{Result, ensure, error},
        layout::{COLUMN, ROW, Shape},
        numeric::ElementType,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Edition, Function, Literal, Term},
        formula::Activation,
    },
};

/// An expression may have this many operations, tensors and numbers in all.
const MOST_NODES: usize = 256;
const MOST_TENSORS: usize = 12;

/// A value for each element: a product's [epilogue](crate::Gemm::epilogue), a [`Map`](crate::Map),
/// or the input of an operator on rows.
///
/// It is built from [`acc`], [`load`], [`previous`], [`row`], [`column()`] and numbers, with
/// `+ - * /` and the methods here, and runs inside its operator's kernel.
/// Numbers are launch arguments: changing one compiles
/// nothing. A part that is cloned is computed once.
///
/// Floats are `f32`, or `f64` if any type involved is that wide. Integers are wrapping `i32` until
/// they meet a float or are divided. An expression holds at most 256 operations, tensors and
/// numbers, of which at most 12 are tensors.
///
/// ```
/// use warptile::{Device, Gemm, Tensor, acc, load};
///
/// let device = Device::open()?;
/// let a = Tensor::from_slice(&device, [2, 2], &[0f32, 0., 3., 4.])?;
/// let squares = Tensor::from_slice(&device, [2], &[0f32, 25.])?;
/// let mut d = Tensor::<f32>::zeros(&device, [2, 2])?;
///
/// let squared_distance = load(squares.t()) + load(&squares) - 2.0 * acc();
/// Gemm::new(&a, a.t()).epilogue(squared_distance).run(&mut d)?;
/// assert_eq!(d.to_vec()?, [0., 25., 25., 0.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "an Expr does nothing until it is given to an operator"]
pub struct Expr<'a> {
    /// Each follows its operands, which are taken from left to right, so the order does not depend on
    /// which was made first. Empty once past the limit.
    nodes: Vec<(Id, Node<'a>)>,
}

/// Tells a clone of a node from another that only looks alike, as two equal numbers may.
type Id = u64;

#[derive(Clone, Copy)]
enum Node<'a> {
    Accumulator,
    Previous,
    Position(usize),
    Tensor(View<'a, Dynamic>),
    Literal(Complex<f64>, Literal),
    Apply(Function, [Id; 3]),
}

/// In an epilogue, the operator's result so far: for a product, the element of A·B after any `alpha`,
/// `beta`, `bias` and `activation`.
pub fn acc<'a>() -> Expr<'a> {
    Expr::leaf(Node::Accumulator)
}

/// The element of `tensor`, which is broadcast against D: a vector gives a value for each column,
/// its transpose one for each row, and a `[batch, 1, 1]` tensor one for each matrix.
pub fn load<'a, T>(tensor: impl Into<View<'a, T>>) -> Expr<'a> {
    Expr::leaf(Node::Tensor(tensor.into().erased()))
}

/// What the element of D held before.
pub fn previous<'a>() -> Expr<'a> {
    Expr::leaf(Node::Previous)
}

/// The element's row in its matrix, as an integer from 0.
pub fn row<'a>() -> Expr<'a> {
    Expr::leaf(Node::Position(ROW))
}

/// The element's column, as an integer from 0.
pub fn column<'a>() -> Expr<'a> {
    Expr::leaf(Node::Position(COLUMN))
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident => $function:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            Self::apply($function, [self])
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident($this:ident, $other:ident) => $function:ident $operands:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name($this, $other: impl Into<Self>) -> Self {
            let $other = $other.into();
            Self::apply(Function::$function, $operands)
        }
    )*};
}

impl<'a> Expr<'a> {
    unary! {
        /// The magnitude of a real number.
        abs => Function::Abs;
        /// `e` to this power.
        exp => Function::Exp;
        /// The square root.
        sqrt => Function::Sqrt;
        /// 1 over the square root.
        rsqrt => Function::Rsqrt;
        /// The natural logarithm.
        ln => Function::Ln;
        /// The sine, of radians.
        sin => Function::Sin;
        /// The cosine, of radians.
        cos => Function::Cos;
        /// [`Activation::Relu`].
        relu => Function::Activation(Activation::Relu);
        /// [`Activation::Gelu`].
        gelu => Function::Activation(Activation::Gelu);
        /// [`Activation::GeluTanh`].
        gelu_tanh => Function::Activation(Activation::GeluTanh);
        /// [`Activation::Silu`].
        silu => Function::Activation(Activation::Silu);
        /// [`Activation::Sigmoid`].
        sigmoid => Function::Activation(Activation::Sigmoid);
        /// [`Activation::Tanh`].
        tanh => Function::Activation(Activation::Tanh);
        /// The real part.
        re => Function::Re;
        /// The imaginary part.
        im => Function::Im;
        /// The complex conjugate.
        conj => Function::Conj;
    }

    binary! {
        /// This to the power of `exponent`, which must be whole if this is negative.
        pow(self, exponent) => Pow [self, exponent];
        /// The lesser, or NaN if either is. A plain number that is NaN sets no bound.
        min(self, other) => Min [self, other];
        /// The greater, or NaN if either is. A plain number that is NaN sets no bound.
        max(self, other) => Max [self, other];
        /// 1 where this is less than `other`, else 0.
        less(self, other) => Less [self, other];
        /// 1 where this is at most `other`, else 0.
        less_equal(self, other) => LessEqual [self, other];
        /// 1 where this is greater than `other`, else 0.
        greater(self, other) => Less [other, self];
        /// 1 where this is at least `other`, else 0.
        greater_equal(self, other) => LessEqual [other, self];
        /// 1 where this equals `other`, else 0.
        equal(self, other) => Equal [self, other];
        /// 0 where this equals `other`, else 1.
        not_equal(self, other) => NotEqual [self, other];
    }

    /// An activation that is chosen at run time.
    pub fn activation(self, activation: Activation) -> Self {
        Self::apply(Function::Activation(activation), [self])
    }

    /// `self.max(least).min(greatest)`.
    pub fn clamp(self, least: impl Into<Self>, greatest: impl Into<Self>) -> Self {
        self.max(least).min(greatest)
    }

    /// `then` where this is not zero, else `otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::apply(Function::Select, [self, then.into(), otherwise.into()])
    }

    /// The value as a tensor of `ty` would hold it, by [`ElementType::round`]. The result is
    /// converted to D's type without this.
    pub fn cast(self, ty: ElementType) -> Self {
        Self::apply(Function::Cast(ty), [self])
    }

    /// Stores the value in `tensor`, which has the result's shape, and passes it on unrounded. This
    /// gives an operator more outputs than one.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Tensor, acc};
    ///
    /// let device = Device::open()?;
    /// let x = Tensor::from_slice(&device, [2, 1], &[2f32, -3.])?;
    /// let mut before = Tensor::<f32>::zeros(&device, [2, 2])?;
    /// let mut after = before.try_clone()?;
    ///
    /// Gemm::new(&x, x.t()).epilogue(acc().save(&mut before).relu()).run(&mut after)?;
    /// assert_eq!(before.to_vec()?, [4., -6., -6., 9.]);
    /// assert_eq!(after.to_vec()?, [4., 0., 0., 9.]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn save<T>(self, tensor: impl Into<ViewMut<'a, T>>) -> Self {
        self.save_in(load(tensor.into().0))
    }

    /// `tensor` is a [`load`], which the expression may read too.
    pub(crate) fn save_in(self, tensor: Self) -> Self {
        Self::apply(Function::Save, [self, tensor])
    }

    fn leaf(node: Node<'a>) -> Self {
        Self { nodes: vec![(next_id(), node)] }
    }

    fn apply<const N: usize>(function: Function, operands: [Self; N]) -> Self {
        let root = |i: usize| operands[i.min(N - 1)].nodes.last().map(|&(id, _)| id);
        let [Some(x), Some(y), Some(z)] = [0, 1, 2].map(root) else {
            return Self { nodes: vec![] };
        };
        let mut operands = operands.into_iter().map(|operand| operand.nodes);
        let mut nodes = operands.next().unwrap_or_default();
        for node in operands.flatten() {
            if nodes.iter().all(|known| known.0 != node.0) {
                nodes.push(node);
            }
        }
        nodes.push((next_id(), Node::Apply(function, [x, y, z])));
        Self { nodes: if nodes.len() <= MOST_NODES { nodes } else { vec![] } }
    }

    /// This expression with `first` for each [`acc`].
    pub(crate) fn after(&self, first: &Self) -> Self {
        let mut parts: Vec<Self> = vec![];
        for &(id, node) in &self.nodes {
            parts.push(match node {
                Node::Accumulator => first.clone(),
                Node::Apply(function, of) => {
                    Self::apply(function, of.map(|id| parts[position(&self.nodes, id)].clone()))
                }
                _ => Self { nodes: vec![(id, node)] },
            });
        }
        parts.pop().unwrap_or_else(|| self.clone())
    }

    /// [`after`](Self::after) an earlier epilogue, if there is one.
    pub(crate) fn following(self, earlier: Option<&Self>) -> Self {
        earlier.into_iter().fold(self, |then, first| then.after(first))
    }

    /// That of an input: what its tensors broadcast to, if they do.
    pub(crate) fn shape(&self) -> Result<Shape> {
        ensure!(
            !self.nodes.iter().any(|node| matches!(node.1, Node::Previous)),
            InvalidProblem,
            "previous() has no value here, as the output has another shape than the input"
        );
        self.check_size()?;
        let shape = self.tensors().map(|view| view.shape()).reduce(Shape::joined);
        shape.ok_or_else(|| error!(InvalidProblem, "the input loads no tensor, so it has no shape"))
    }

    /// What it loads, as [`Slot::Loaded`] counts them.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = View<'a, Dynamic>> {
        self.nodes.iter().filter_map(|node| match node.1 {
            Node::Tensor(view) => Some(view),
            _ => None,
        })
    }

    /// Which of those it saves to.
    pub(crate) fn saved(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().filter_map(|node| match node.1 {
            Node::Apply(Function::Save, [_, to, _]) => {
                let ahead = &self.nodes[..position(&self.nodes, to)];
                Some(ahead.iter().filter(|node| matches!(node.1, Node::Tensor(_))).count())
            }
            _ => None,
        })
    }

    pub(crate) fn literals(&self) -> impl Iterator<Item = Complex<f64>> {
        self.nodes.iter().filter_map(|node| match node.1 {
            Node::Literal(value, _) => Some(value),
            _ => None,
        })
    }

    fn check_size(&self) -> Result<()> {
        ensure!(
            !self.nodes.is_empty(),
            NotSupported,
            "the expression has more than {MOST_NODES} operations, tensors and numbers: \
             clone the parts that repeat, or compute some of it beforehand"
        );
        let count = self.tensors().count();
        ensure!(
            count <= MOST_TENSORS,
            NotSupported,
            "the expression loads {count} tensors, and the limit is {MOST_TENSORS}: \
             clone a load that repeats, or combine some beforehand"
        );
        Ok(())
    }

    /// Its form, with no memory and no values.
    pub(crate) fn terms(
        &self,
        edition: Edition,
        operand: impl Fn(Slot) -> Result<Operand>,
    ) -> Result<Vec<Term>> {
        self.check_size()?;
        let mut ordered = Cow::from(&self.nodes);
        if edition == Edition::First {
            ordered.to_mut().sort_by_key(|&(id, _)| id);
        }
        // Whatever the edition, tensors and numbers are counted in our own order.
        let number = |id, is_alike: fn(&Node<'_>) -> bool| {
            self.nodes[..position(&self.nodes, id)].iter().filter(|x| is_alike(&x.1)).count()
        };
        let term = |&(id, node): &(Id, Node<'_>)| {
            Ok(match node {
                Node::Accumulator => Term::Accumulator,
                Node::Position(axis) => Term::Position(axis),
                Node::Previous => Term::Tensor(operand(Slot::D)?),
                Node::Tensor(_) => {
                    let index = number(id, |x| matches!(x, Node::Tensor(_)));
                    Term::Tensor(operand(Slot::Loaded(index))?)
                }
                Node::Literal(_, kind) => {
                    Term::Literal(number(id, |x| matches!(x, Node::Literal(..))), kind)
                }
                Node::Apply(function, of) => {
                    Term::Apply(function, of.map(|x| position(&ordered, x)))
                }
            })
        };
        ordered.iter().map(term).collect()
    }
}

/// Where the node `id` is. It must be there.
fn position(nodes: &[(Id, Node<'_>)], id: Id) -> usize {
    nodes.iter().take_while(|node| node.0 != id).count()
}

fn next_id() -> Id {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({} nodes, {} tensors)", self.nodes.len(), self.tensors().count())
    }
}
