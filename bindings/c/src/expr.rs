//! Expressions, as trees of plain structs.

use std::{ffi::c_char, ptr};

use dlpark::ffi::{DLDataType, DLTensor};
use warptile::{Complex, Result};
use warptile_bindings::{Expression, Term, element_type, ensure};

use crate::{call::Call, required, text};

/// As many as an expression may have. A tree with a circle in it has more.
const MOST_NODES: usize = 256;

/// A value for each element. A node that is pointed to twice is computed once.
///
/// With no operand, `function` is "load" (of `tensor`), "integer", "number" or "complex" (from
/// `number`), "acc", "previous", "row" or "column".
/// With one, it is "save" (in `tensor`), "cast" (to `dtype`), an activation, "neg", "abs", "exp",
/// "sqrt", "rsqrt", "ln", "sin", "cos", "re", "im" or "conj".
/// With two, it is "add", "sub", "mul", "div", "pow", "min", "max", "less", "less_equal", "greater",
/// "greater_equal", "equal" or "not_equal". With three, it is "select".
#[repr(C)]
pub struct Expr<'a> {
    function: *const c_char,
    /// Null after the last.
    operands: [Option<&'a Expr<'a>>; 3],
    tensor: Option<&'a DLTensor>,
    /// The real part, then the imaginary one.
    number: [f64; 2],
    dtype: DLDataType,
}

/// The terms so far, each with the node that it is from.
struct Flattening<'c, 'a> {
    call: &'c mut Call<'a>,
    terms: Vec<(*const (), Term)>,
    entered: usize,
}

impl Call<'_> {
    /// With no terms for null.
    pub fn expression(&mut self, root: Option<&Expr<'_>>) -> Result<Expression> {
        let mut all = Flattening { call: self, terms: vec![], entered: 0 };
        root.map(|root| all.visit(root)).transpose()?;
        Ok(Expression(all.terms.into_iter().map(|(_, term)| term).collect()))
    }
}

impl Flattening<'_, '_> {
    /// The number of the node's term.
    fn visit(&mut self, node: &Expr<'_>) -> Result<usize> {
        let address = ptr::from_ref(node).cast();
        if let Some(known) = self.terms.iter().position(|term| term.0 == address) {
            return Ok(known);
        }
        self.entered += 1;
        ensure!(
            self.entered <= MOST_NODES,
            NotSupported,
            "an expression has over {MOST_NODES} nodes"
        );
        let operands = node.operands.iter().map_while(|operand| *operand);
        let of = operands.map(|operand| self.visit(operand)).collect::<Result<Vec<_>>>()?;
        // SAFETY: it is a C string or null, as the header asks.
        let name = required("an expression's function", unsafe { text(node.function) }?)?;
        let ([re, im], tensor) = (node.number, required("an expression's tensor", node.tensor));
        let term = match (name, &of[..]) {
            ("load", []) => Term::Load(self.call.read("", Some(tensor?))?),
            ("save", &[x]) => Term::Save(x, self.call.write(tensor?, false)?),
            ("cast", &[x]) => Term::Cast(x, element_type(node.dtype)?),
            ("number", []) => Term::Real(re),
            ("complex", []) => Term::Complex(Complex::new(re, im)),
            ("integer", []) => {
                ensure!(f64::from(re as i32) == re, InvalidProblem, "{re} is no 32-bit integer");
                Term::Integer(re as i32)
            }
            _ => Term::Apply(name.into(), of),
        };
        self.terms.push((address, term));
        Ok(self.terms.len() - 1)
    }
}
