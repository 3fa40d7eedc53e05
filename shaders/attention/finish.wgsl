// The end of a row: its sink, its log-sum-exp, and the division.

const LOWEST = -0x1.fffffep127f;

// A row's greatest score, or about that, and the sum of exp(score - most). With no key they are
// LOWEST and 0.
struct Statistics {
    most: f32,
    total: f32,
}

// A slice of a row has its sums in whole runs of four, and then a run for its statistics.
fn slice_pitch() -> u32 { return (params.value_width + 3u) / 4u * 4u + 4u; }

fn is_minus_infinity(v: vec4<f32>) -> vec4<bool> { return encode_f32(v) == vec4(0xff800000u); }

// What the sums of a row of the current matrix are multiplied by. One thread `leads`.
fn end_row(row: u32, own: Statistics, leads: bool) -> f32 {
    let nothing = decode_f32(vec4(0xff800000u | params.zero));
    let sink = select(nothing, sinks_at(Span(row, 0u, 1u)), SINKS);
    let most = select(max(vec4(own.most), sink), vec4(own.most), is_minus_infinity(sink));
    let share = decay_f32(most - own.most);
    let of_sink = select(decay_f32(most - sink), vec4(0.0), is_minus_infinity(sink));
    let total = or_nan_f32(own.total * share + of_sink, sink);
    // Anything that is seen makes it at least 1.
    let divisor = max(total, vec4(0.5));
    if leads {
        let logarithm = select(nothing, most + log(divisor), total > vec4(0.5));
        store_log_sum_exp(Span(row, 0u, 1u), or_nan_f32(logarithm, total));
    }
    return or_nan_f32(share / divisor, total)[0];
}

fn finish_run(span: Span, run: vec4<f32>) {
    // naga's HLSL would define the constructor twice, if both `Sums` and `Results` used it.
    var whole: Sums;
    whole[0] = run;
    finish(span, whole);
}
