// A stencil's weighted sum. B has a row of weights for each tap, and padding is zeros.

alias Fold = vec4<Sum>;

fn weights_of(span: Span) -> vec4<Sum> { return b_load(params.b, span, 0u); }
fn nothing() -> Fold { return vec4(Sum()); }
fn take(sums: Fold, run: vec4<Sum>, inside: bool, weights: vec4<Sum>) -> Fold { return sums + run * weights; }
fn result_of(sums: Fold, taps: u32) -> vec4<Sum> { return sums; }
