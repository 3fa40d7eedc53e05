// wgmma.mma_async, with the PTX manual's descriptors and layouts. Each warp works out its own 16
// rows at once, but goes on reading its operands until it has waited for them.
#include <cstdio>
#include <cstring>

#include "runtime.h"

namespace emulator {
namespace {

constexpr unsigned ROWS = 16, MOST_N = 256, MOST_K = 32;

struct Arguments {
    unsigned long long descriptors[2];
    bool add;
};

Loans all_loans[MOST_FIBERS / LANES];

Loans &own_loans() { return all_loans[place().fiber / LANES]; }

Type type_named(const char *name) {
    static constexpr struct {
        const char *name;
        Type type;
    } TYPES[] = {{"f16", Type::f16}, {"bf16", Type::bf16}, {"tf32", Type::tf32},
                 {"f32", Type::f32}, {"e4m3", Type::e4m3}, {"e5m2", Type::e5m2},
                 {"s8", Type::s8},   {"u8", Type::u8},     {"s32", Type::s32}};
    for (const auto &known : TYPES) {
        if (std::strcmp(name, known.name) == 0) return known.type;
    }
    fault("wgmma has no type %s", name);
}

// Reads `count` rows of an operand, from row `first` on. A row is 32 bytes along K.
void read_operand(unsigned long long descriptor, Type type, bool transposed, unsigned first,
                  unsigned count, double (*to)[MOST_K]) {
    const auto field = [&](unsigned bit) { return unsigned(descriptor >> bit & 0x3fff) * 16; };
    const unsigned start = field(0), leading = field(16), stride = field(32);
    if (descriptor >> 62 == 0) fault("a descriptor with no swizzle is not emulated");
    if ((descriptor & 0x3fffc000c000c000) != 0)
        fault("the descriptor %#llx has stray bits", descriptor);
    const unsigned line_bytes = 256 >> (descriptor >> 62), bytes = width(type) / 8;
    const unsigned per_vector = 16 / bytes, depth = 2 * per_vector;
    for (unsigned mn = 0; mn < count; mn += transposed ? per_vector : 1) {
        for (unsigned k = 0; k < depth; k += transposed ? 1 : per_vector) {
            // Eight lines lie together. Only a transposed operand's can be longer than a swizzle.
            const unsigned line = transposed ? k : first + mn,
                           byte = (transposed ? first + mn : k) * bytes;
            const unsigned address = start + line / 8 * stride + line % 8 * line_bytes +
                                     byte / line_bytes * leading + byte % line_bytes;
            const void *row = shared_memory() + swizzled(address, line_bytes);
            own_loans().borrow(row);
            for (unsigned i = 0; i < per_vector; i++)
                (transposed ? to[mn + i][k] : to[mn][k + i]) = element(type, row, i);
        }
    }
}

void multiply(const Lanes &lanes) {
    const auto &form = *static_cast<const Wgmma *>(lanes[0].form);
    const auto &arguments = *static_cast<const Arguments *>(lanes[0].a);
    char names[3][8] = {};
    int scales[2] = {1, 1}, transposed[2] = {};
    std::sscanf(form.types, "%7[^.].%7[^.].%7s", names[0], names[1], names[2]);
    std::sscanf(form.modifiers, ", %d, %d, %d, %d", scales, scales + 1, transposed, transposed + 1);
    const Type sum_type = type_named(names[0]),
               types[2] = {type_named(names[1]), type_named(names[2])};
    if (form.n > MOST_N || form.k * width(types[0]) != 256) fault("wgmma has no such shape");

    static double a[ROWS][MOST_K], b[MOST_N][MOST_K];
    const unsigned first_row = place().thread / LANES % 4 * ROWS;
    if (lanes[0].b == nullptr)
        read_operand(arguments.descriptors[0], types[0], transposed[0] != 0, first_row, ROWS, a);
    for (unsigned lane = 0; lane < LANES && lanes[0].b != nullptr; lane++) {
        for (unsigned i = 0; i < 8; i++)
            a[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2] =
                element(types[0], lanes[lane].b, i);
    }
    read_operand(arguments.descriptors[1], types[1], transposed[1] != 0, 0, form.n, b);
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (unsigned i = 0; i < form.n / 2; i++) {
            const unsigned row = lane / 4 + i / 2 % 2 * 8,
                           column = i / 4 * 8 + lane % 4 * 2 + i % 2;
            double sum = 0;
            for (unsigned k = 0; k < form.k; k++) sum += a[row][k] * b[column][k];
            sum *= scales[0] * scales[1];
            if (arguments.add) sum += element(sum_type, lanes[lane].result, i);
            set_element(sum_type, lanes[lane].result, i, sum);
        }
    }
}

} // namespace

void wgmma(const Wgmma &form, void *d, unsigned long long a, unsigned long long b, bool add,
           const void *registers) {
    const Arguments arguments = {{a, b}, add};
    rendezvous(multiply, {&form, d, &arguments, registers});
}

void commit_multiplies() {
    if (place().thread % LANES == 0) own_loans().commit();
}

void wait_for_multiplies(unsigned pending) { own_loans().wait(pending); }

} // namespace emulator
