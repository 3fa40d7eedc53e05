// A thread's values of a row that is normalized.
#pragma once
#include "rows/lanes.cuh"

struct Share {
    static constexpr u32 SIZE = RUNS * RUN;

    Vector<Value, RUN> runs[RUNS];
    // How much of each run lies within the row.
    u32 counts[RUNS];

    DEVICE Value &operator[](u32 i) { return runs[i / RUN].at[i % RUN]; }

    DEVICE Value count() const {
        u32 all = 0;
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) all += counts[i];
        return Value(all);
    }

    // Replaces what lies past the row by a value that adds nothing, so that sums need no tests.
    DEVICE void pad(Value neutral) {
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) {
            if (counts[i] == RUN) continue;
#pragma unroll
            for (u32 j = 0; j < RUN; j++) runs[i].at[j] = j < counts[i] ? runs[i].at[j] : neutral;
        }
    }
};
