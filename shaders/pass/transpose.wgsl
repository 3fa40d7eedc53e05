// Turns squares in workgroup memory, so that both the loads and the stores run along rows.

const_assert THREADS * RUNS * RUN == SIDE * SIDE;

var<workgroup> square: array<Sum, SIDE * SIDE>;

// A run of cells. Each packs the elements of CELL adjacent lines of the source. In a square that
// lies `inside` it, they need no tests.
fn load_cells(inside: bool, line: u32, position: u32, part: u32) -> vec4<Sum> {
    var cells = vec4(0u);
    // unroll
    for (var i = 0u; i < CELL; i++) {
        var run: vec4<Sum>;
        if inside {
            run = x_load(params.a, Span(line * CELL + i, position, RUN), part);
        } else {
            run = source_run(params.k, params.m, line * CELL + i, position, part);
        }
        if CELL == 1u {
            return run;
        }
        cells |= (vec4<u32>(run) & vec4(0xffffffffu >> (32u - 32u / CELL))) << vec4(i * 32u / CELL);
    }
    return vec4<Sum>(cells);
}

fn load_square(inside: bool, t: u32, m: u32, n: u32, part: u32) -> array<vec4<Sum>, RUNS> {
    var runs: array<vec4<Sum>, RUNS>;
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        runs[i] = load_cells(inside, n + run_across(t, i), m + run_along(t, i), part);
    }
    return runs;
}

fn fill_square(t: u32, m: u32, n: u32, part: u32) {
    var runs: array<vec4<Sum>, RUNS>;
    if CELL > 1u && m + SIDE <= params.m && (n + SIDE) * CELL <= params.k {
        runs = load_square(true, t, m, n, part);
    } else {
        runs = load_square(false, t, m, n, part);
    }
    workgroupBarrier();
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        // unroll
        for (var j = 0u; j < 4u; j++) {
            square[square_offset(run_across(t, i), run_along(t, i) + j)] = runs[i][j];
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    batch = group.y;
    let squares_n = (params.n + SIDE - 1u) / SIDE;
    let count = (params.m + SIDE - 1u) / SIDE * squares_n;
    for (var index = group[0]; index < count; index += groups[0]) {
        let m = index / squares_n * SIDE;
        let n = index % squares_n * SIDE;
        var sums: array<Sums, RUNS>;
        // unroll
        for (var part = 0u; part < SUM_PARTS; part++) {
            fill_square(t, m, n, part);
            // unroll
            for (var i = 0u; i < RUNS; i++) {
                // unroll
                for (var j = 0u; j < 4u; j++) {
                    sums[i][part][j] = square[square_offset(run_along(t, i) + j, run_across(t, i))];
                }
            }
        }
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            let row = m + run_across(t, i);
            let column = n + run_along(t, i);
            if row < params.m && column < params.n {
                finish(Span(row, column, min(params.n - column, RUN)), sums[i]);
            }
        }
    }
}
