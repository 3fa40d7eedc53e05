// Slides a window over each channel by itself. The file before this one says what a `Fold` makes of
// the taps.
//
// A thread has a run of channels in a strip of PIXELS outputs along the width, and there are `m` strips.
// It takes TAPS taps at once, from COLUMNS pixels, among which its outputs are STRIDE apart.

var<private> folds: array<Fold, PIXELS>;

// Takes in the taps from `tap` on, the first of which is the window's `index`-th.
fn take_taps(corner: vec4<u32>, tap: vec3<u32>, index: u32, channels: Span) {
    let step = place_at(vec4(select(params.strides[0], 1u, TAPS > 1u), 0u, 0u, 0u));
    let first = corner + offset_of(tap);
    var runs: array<vec4<A_Value>, COLUMNS>;
    var inside: array<bool, COLUMNS>;
    // unroll
    for (var column = 0u; column < COLUMNS; column++) {
        let place = first + column * step;
        inside[column] = is_inside(place);
        // With no branch, the loads are in flight together.
        let span = Span(select(0u, place[3], inside[column]), channels.column, channels.count);
        runs[column] = select(vec4<A_Value>(), a_load(params.a, span, 0u), inside[column]);
    }
    // unroll
    for (var i = 0u; i < TAPS; i++) {
        let weights = weights_of(Span(index + i, channels.column, channels.count));
        // unroll
        for (var pixel = 0u; pixel < PIXELS; pixel++) {
            folds[pixel] = take(folds[pixel], runs[pixel * STRIDE + i], inside[pixel * STRIDE + i], weights);
        }
    }
}

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    let outputs = params.outputs;
    // Neighbouring threads have strips below one another, as those share the most pixels.
    let radices = vec4(outputs[1], (outputs[0] + PIXELS - 1u) / PIXELS, outputs[2], 0u);
    for (var index = group[0] * THREADS + t; index < params.m * runs_per_row(); index += groups[0] * THREADS) {
        let channels = nth_run(index);
        let output = digits_of(channels.row, radices, max(DIMENSIONS, 2u)).yxzw * vec4(PIXELS, 1u, 1u, 1u);
        let corner = corner_of(output);
        // unroll
        for (var pixel = 0u; pixel < PIXELS; pixel++) {
            folds[pixel] = nothing();
        }
        var taken = 0u;
        for (var deep = 0u; deep < select(1u, params.taps[2], DIMENSIONS > 2u); deep++) {
            for (var down = 0u; down < params.taps[1]; down++) {
                for (var across = 0u; across < select(params.taps[0], TAPS, TAPS > 1u); across += TAPS) {
                    take_taps(corner, vec3(across, down, deep), taken, channels);
                    taken += TAPS;
                }
            }
        }
        let row = ((output[3] * outputs[2] + output[2]) * outputs[1] + output[1]) * outputs[0] + output[0];
        // unroll
        for (var pixel = 0u; pixel < PIXELS; pixel++) {
            if output[0] + pixel < outputs[0] {
                // naga's HLSL would define a constructor of `Sums` twice.
                var sums: Sums;
                sums[0] = result_of(folds[pixel], taken);
                finish(Span(row + pixel, channels.column, channels.count), sums);
            }
        }
    }
}
