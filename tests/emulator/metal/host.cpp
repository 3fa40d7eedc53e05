// Runs a Metal kernel on the emulator. In place of tensor maps, a launch has each slot's address.
#include "host.h"

#include <cstring>

#include "../runtime/runtime.h"

namespace emulator {

// The kernel's own struct is not known here.
const unsigned PARAMS_BYTES = 0, MOST_THREADS = 1024;

void run_kernel(const void *params, const void *maps) {
    MetalThread own{};
    own.index = place().thread;
    std::memcpy(own.group, place().block, sizeof own.group);
    std::memcpy(own.groups, place().grid, sizeof own.groups);
    std::memcpy(own.buffers, maps, sizeof own.buffers);
    own.buffers[0] = reinterpret_cast<std::uintptr_t>(params);
    own.threadgroup_memory = reinterpret_cast<std::uintptr_t>(shared_memory());
    metal_kernel(&own);
}

namespace {

constexpr unsigned SIDE = 8;

// Apple does not say which lane holds what, and no kernel can tell. Here they go row by row.
template <typename Float> Float &held(Float *const (&lanes)[LANES], unsigned row, unsigned column) {
    return lanes[(row * SIDE + column) / 2][column % 2];
}

// Lane 0 gives the place in `a` and its layout in `b`, and the others must agree.
template <Kind kind> void move_matrix(const Lanes &lanes) {
    const MatrixLayout layout = *static_cast<const MatrixLayout *>(lanes[0].b);
    const Type type = layout.element_bytes == 2 ? Type::f16 : Type::f32;
    float *own[LANES] = {};
    for (unsigned lane = 0; lane < LANES; lane++) {
        if (lanes[lane].a != lanes[0].a || std::memcmp(lanes[lane].b, &layout, sizeof layout) != 0)
            fault("divergence: the lanes name different matrices");
        own[lane] = static_cast<float *>(lanes[lane].result);
    }
    for (unsigned line = 0; line < SIDE; line++) {
        char *const first = const_cast<char *>(static_cast<const char *>(lanes[0].a)) +
                            line * layout.pitch * layout.element_bytes;
        check_together(kind, first, SIDE * layout.element_bytes);
        for (unsigned i = 0; i < SIDE; i++) {
            float &value = layout.transposed ? held(own, i, line) : held(own, line, i);
            if (kind == Kind::read) value = float(element(type, first, i));
            else set_element(type, first, i, value);
        }
    }
}

void multiply(const Lanes &lanes) {
    const float *a[LANES] = {}, *b[LANES] = {};
    float *sums[LANES] = {};
    for (unsigned lane = 0; lane < LANES; lane++) {
        a[lane] = static_cast<const float *>(lanes[lane].a);
        b[lane] = static_cast<const float *>(lanes[lane].b);
        sums[lane] = static_cast<float *>(lanes[lane].result);
    }
    for (unsigned row = 0; row < SIDE; row++) {
        for (unsigned column = 0; column < SIDE; column++) {
            float &sum = held(sums, row, column);
            for (unsigned k = 0; k < SIDE; k++)
                sum = float(double(held(a, row, k)) * held(b, k, column) + sum);
        }
    }
}

} // namespace
} // namespace emulator

using namespace emulator;

void metal_barrier() { barrier(); }
unsigned metal_atomic_and(unsigned *word, unsigned bits) { return atomic_and(word, bits); }
unsigned metal_atomic_or(unsigned *word, unsigned bits) { return atomic_or(word, bits); }
unsigned metal_atomic_max(unsigned *word, unsigned bits) { return atomic_max(word, bits); }

void metal_load_matrix(float *own, const void *first, MatrixLayout layout) {
    rendezvous(move_matrix<Kind::read>, {nullptr, own, first, &layout});
}

void metal_store_matrix(void *first, const float *own, MatrixLayout layout) {
    rendezvous(move_matrix<Kind::write>, {nullptr, const_cast<float *>(own), first, &layout});
}

void metal_multiply_matrices(float *sums, const float *a, const float *b) {
    rendezvous(multiply, {nullptr, sums, a, b});
}
