// The end of a row: its sink, its log-sum-exp, and the division.
#pragma once

constexpr f32 LOWEST = -3.4028234663852886e38f, LOG2_E = 1.4426950408889634f;

DEVICE f32 fast_exp(f32 x) { return arch::power_of_two(x * LOG2_E); }

// A row's greatest score, or about that, and the sum of exp(score - most). With no key they are
// LOWEST and 0.
struct Statistics {
    f32 most, total;
};

// A slice of a row has its sums in whole runs of four, and then a run for its statistics.
DEVICE u32 slice_pitch(const Params &params) { return (params.value_width + 3) / 4 * 4 + 4; }

// What the sums of the row at `span` are multiplied by. One of the lanes that share it `leads`.
DEVICE f32 end_row(const Params &params, Span span, Statistics own, bool leads) {
    span = {span.batch, span.row, 0, leads && span.count > 0};
    const Span row = {span.batch, span.row, 0, 1};
    const f32 sink = SINKS ? sinks_at<1>(params, row).at[0] : minus_infinity();
    const f32 most = fmax(own.most, sink), share = fast_exp(own.most - most);
    const f32 total = own.total * share + fast_exp(sink - most);
    store_log_sum_exp(params, span, most + log(total));
    return total == 0 ? 0 : share * arch::reciprocal(total);
}
