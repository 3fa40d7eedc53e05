// A warp's instructions, with the layouts of the PTX manual's "Matrix Fragments for mma" sections.
#include <cstring>

#include "runtime.h"

namespace emulator {
namespace {

// Lanes 8j to 8j + 7 name the rows of matrix j. Register j of each four consecutive lanes gets one
// row of it, two elements a lane, or else one column.
void load_matrices(const Lanes &lanes) {
    const bool transposed = *static_cast<const bool *>(lanes[0].form);
    std::uint16_t rows[LANES][8];
    for (unsigned lane = 0; lane < LANES; lane++) {
        check_row(Kind::read, lanes[lane].a);
        std::memcpy(rows[lane], lanes[lane].a, sizeof rows[lane]);
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        std::uint16_t halves[8];
        for (unsigned i = 0; i < 8; i++) {
            const unsigned first = i / 2 * 8, line = lane / 4, along = lane % 4 * 2 + i % 2;
            halves[i] = transposed ? rows[first + along][line] : rows[first + line][along];
        }
        std::memcpy(lanes[lane].result, halves, sizeof halves);
    }
}

void store_matrices(const Lanes &lanes) {
    const bool transposed = *static_cast<const bool *>(lanes[0].form);
    for (unsigned lane = 0; lane < LANES; lane++) {
        std::uint16_t row[8];
        for (unsigned i = 0; i < 8; i++) {
            const unsigned line = transposed ? i : lane % 8, along = transposed ? lane % 8 : i;
            const auto *held = static_cast<const unsigned *>(lanes[line * 4 + along / 2].a);
            row[i] = std::uint16_t(held[lane / 8] >> along % 2 * 16);
        }
        check_row(Kind::write, lanes[lane].result);
        std::memcpy(lanes[lane].result, row, sizeof row);
    }
}

// Both are indexed by K last.
struct Factors {
    double a[16][128], b[8][128];

    void accumulate(const Mma &form, void *c, unsigned i, unsigned row, unsigned column) const {
        double sum = element(form.c, c, i);
        if (form.a == Type::b1) {
            for (unsigned k = 0; k < form.k; k++) sum += a[row][k] != b[column][k] ? 1 : 0;
        } else {
            for (unsigned k = 0; k < form.k; k++) sum += a[row][k] * b[column][k];
        }
        set_element(form.c, c, i, sum);
    }
} factors;

// Every shape but Volta's. Each group of four lanes holds a row of A and a column of B, with one
// register a lane. Further registers go eight rows down A, if it has 16, and then on along K.
void multiply_warp(const Lanes &lanes) {
    const Mma &form = *static_cast<const Mma *>(lanes[0].form);
    const unsigned per_register = form.a == Type::f64 ? 1 : 32 / width(form.a), halves = form.m / 8;
    for (unsigned lane = 0; lane < LANES; lane++) {
        const unsigned group = lane >> 2, in_group = lane % 4;
        for (unsigned step = 0; step < form.k / (4 * per_register); step++) {
            for (unsigned j = 0; j < per_register; j++) {
                const unsigned k = (4 * step + in_group) * per_register + j;
                factors.b[group][k] = element(form.b, lanes[lane].b, step * per_register + j);
                for (unsigned half = 0; half < halves; half++) {
                    const unsigned i = (step * halves + half) * per_register + j;
                    factors.a[group + 8 * half][k] = element(form.a, lanes[lane].a, i);
                }
            }
        }
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (unsigned i = 0; i < 2 * halves; i++)
            factors.accumulate(form, lanes[lane].result, i, (lane >> 2) + i / 2 * 8,
                               lane % 4 * 2 + i % 2);
    }
}

// m8n8k4 of f16 is four separate products. Product p belongs to lanes 4p to 4p + 3, which hold its
// first four rows of A and columns of B, and to the lanes 16 higher, which hold the rest.
void multiply_quad_pairs(const Lanes &lanes) {
    const Mma &form = *static_cast<const Mma *>(lanes[0].form);
    for (unsigned product = 0; product < 4; product++) {
        for (unsigned member = 0; member < 8; member++) {
            const unsigned quad = member % 4, high = member - quad;
            const Operands &lane = lanes[4 * product + quad + 4 * high];
            for (unsigned i = 0; i < 4; i++) {
                (form.a_row ? factors.a[high + quad][i] : factors.a[high + i][quad]) =
                    element(form.a, lane.a, i);
                (form.b_col ? factors.b[high + quad][i] : factors.b[high + i][quad]) =
                    element(form.b, lane.b, i);
            }
        }
        for (unsigned member = 0; member < 8; member++) {
            const unsigned quad = member % 4, high = member - quad;
            void *const c = lanes[4 * product + quad + 4 * high].result;
            for (unsigned i = 0; i < 8; i++) {
                if (form.c == Type::f16) factors.accumulate(form, c, i, high + quad, i);
                else
                    factors.accumulate(form, c, i, high + (quad & 1) + (i & 2),
                                       (i & 4) + (quad & 2) + (i & 1));
            }
        }
    }
}

} // namespace

static const bool FORMS[2] = {false, true};

void ldmatrix(unsigned *registers, const void *row, bool transposed) {
    rendezvous(load_matrices, {&FORMS[transposed ? 1 : 0], registers, row, nullptr});
}

void stmatrix(void *row, const unsigned *registers, bool transposed) {
    rendezvous(store_matrices, {&FORMS[transposed ? 1 : 0], row, registers, nullptr});
}

unsigned long long shuffle_xor(unsigned long long bits, unsigned mask) {
    const auto exchange = [](const Lanes &lanes) {
        for (unsigned lane = 0; lane < LANES; lane++) {
            const unsigned other = (lane ^ *static_cast<const unsigned *>(lanes[lane].b)) % LANES;
            std::memcpy(lanes[lane].result, lanes[other].a, sizeof bits);
        }
    };
    unsigned long long result = 0;
    rendezvous(exchange, {nullptr, &result, &bits, &mask});
    return result;
}

void sync_warp() {
    rendezvous([](const Lanes &) { pass_barrier(); }, {});
}

void mma(const Mma &form, void *c, const void *a, const void *b) {
    const bool volta = form.m == 8 && form.a == Type::f16;
    rendezvous(volta ? multiply_quad_pairs : multiply_warp, {&form, c, a, b});
}

} // namespace emulator
