// A stencil's maximum if it MAXIMIZES, and else its mean, which counts the padding if it COUNTS_PADDING.

struct Fold {
    values: vec4<ty>,
    count: u32,
}

fn weights_of(span: Span) -> vec4<Sum> { return vec4(Sum()); }

// No constant may be infinite.
fn nothing() -> Fold { return Fold(bitcast<vec4<ty>>(vec4(select(0u, LEAST_BITS | params.zero, MAXIMIZES))), 0u); }

fn take(fold: Fold, run: vec4<ty>, inside: bool, weights: vec4<Sum>) -> Fold {
    let wins = ((run > fold.values) | is_nan_ty(run)) & !is_nan_ty(fold.values) & vec4(inside);
    let values = select(fold.values + run, select(fold.values, run, wins), MAXIMIZES);
    return Fold(values, fold.count + select(0u, 1u, inside));
}

fn result_of(fold: Fold, taps: u32) -> vec4<Sum> {
    let values = vec4<Sum>(fold.values);
    return select(values / Sum(select(max(fold.count, 1u), taps, COUNTS_PADDING)), values, MAXIMIZES);
}
