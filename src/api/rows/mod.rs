//! The operators that work along the last axis, or on whole rows.

pub(crate) mod indexed;
pub(crate) mod normalize;
pub(crate) mod reduce;
pub(crate) mod top_k;

use super::job::as_column;
use crate::base::{
    error::{Result, ensure},
    layout::Shape,
    numeric::ElementType,
    operand::Operand,
};

/// Fails unless `operand`, which an error calls `name`, has `ranks` columns for each row of `rows`.
pub(crate) fn results(operand: Operand, name: &str, rows: Shape, ranks: usize) -> Result<Operand> {
    let (given, wanted) = (operand.layout.shape(), rows.with_columns(ranks));
    let operand = if ranks == 1 { as_column(operand, rows) } else { operand };
    ensure!(
        operand.layout.shape() == wanted,
        InvalidProblem,
        "the input is {rows}, so {name} must be {wanted}{}, not {given}",
        if ranks == 1 { ", or that without its last axis" } else { "" }
    );
    Ok(operand.flattened())
}

/// [`results`], for indices.
pub(crate) fn chosen(operand: Operand, rows: Shape, ranks: usize) -> Result<Operand> {
    let ty = operand.ty;
    ensure!(ty == ElementType::I32, InvalidProblem, "indices are written as i32, not as {ty}");
    results(operand, "the indices", rows, ranks)
}
