// Hopper's mbarriers and TMA.
//
// A box is moved at once. But until someone has waited for a load, no one may touch what it
// brought, and until a store has been waited for, no one may change what it took.
#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "runtime.h"

namespace emulator {
namespace {

struct Barrier {
    unsigned arrivals = 0, pending = 0, parity = 0;
    int bytes = 0;
    // The rows that loads have brought in this phase, and in those that have ended.
    std::vector<const void *> coming, come;

    void end_phase_if_complete() {
        if (pending > 0 || bytes != 0) return;
        come.insert(come.end(), coming.begin(), coming.end());
        coming.clear();
        pending = arrivals;
        parity ^= 1;
        note_progress();
    }
};

std::map<unsigned, Barrier> barriers;
Loans stores[MOST_FIBERS];

Barrier &barrier_at(unsigned address) {
    const auto found = barriers.find(address);
    if (found == barriers.end()) fault("there is no mbarrier at %#x", address);
    const unsigned rank = address >> RANK_SHIFT;
    if (rank != place().rank && has_ended(rank))
        fault("the block of the mbarrier at %#x has ended", address);
    return found->second;
}

// Where a line of a box lies in the tensor, if it has that.
using Line = std::optional<unsigned long long>;

// Calls `move` with each 16 bytes of a box: their place in shared memory and in the tensor, and how
// many of them the tensor has. Lines have `length` elements, of which the box starts at `along`.
template <typename NextLine, typename Move>
void for_each_row(const TensorMap &map, unsigned long long along, unsigned long long length,
                  NextLine next_line, unsigned start, Move move) {
    const unsigned line_bytes = map.box[0] * map.element_bytes;
    const unsigned long long end = length * map.element_bytes, first = along * map.element_bytes;
    if (line_bytes == 0 || line_bytes > 128 || map.box[1] == 0 || map.box[1] > 256)
        fault("there is no box of %u lines of %u bytes", map.box[1], line_bytes);
    Line line;
    for (unsigned offset = 0; offset < map.box[1] * line_bytes; offset += 16) {
        if (offset % line_bytes == 0) line = next_line();
        const unsigned long long byte = first + offset % line_bytes;
        const auto address = reinterpret_cast<std::uintptr_t>(map.data) + line.value_or(0);
        if ((address | line_bytes | first) % 16 != 0 || start % 128 != 0)
            fault("misaligned: a box, or its tensor");
        const bool inside = line && byte < end;
        move(shared_at(swizzled(start + offset, line_bytes)),
             map.data + (inside ? *line + byte : 0), inside ? std::min(end - byte, 16ull) : 0);
    }
}

template <typename Move>
void for_each_row(const TensorMap &map, Corner at, unsigned start, Move move) {
    const auto &tiled = map.tiled;
    if (map.dimensions != 0) fault("a box is moved through an im2col map");
    unsigned long long line = at.across;
    const auto next_line = [&] {
        const bool inside = at.batch < tiled.extents[2] && line < tiled.extents[1];
        const auto place = at.batch * tiled.strides[1] + line++ * tiled.strides[0];
        return inside ? Line(place) : Line();
    };
    for_each_row(map, at.along, tiled.extents[0], next_line, start, move);
}

// Pixels step through the bounding box along its first axis, and then start again further on.
template <typename Move>
void for_each_row(const TensorMap &map, Pixels at, unsigned start, Move move) {
    const auto &image = map.image;
    if (map.dimensions == 0) fault("pixels are loaded through a tiled map");
    const int half = 1 << (map.dimensions == 1 ? 15 : map.dimensions == 2 ? 7 : 4);
    const auto is_in_box = [&](unsigned axis) {
        const int own = int(at.at[axis]);
        return own >= image.lower[axis] && own < int(image.extents[1 + axis]) + image.upper[axis];
    };
    for (unsigned axis = 0; axis < map.dimensions; axis++) {
        const auto [least, most] = std::minmax(image.lower[axis], image.upper[axis]);
        if (least < -half || most >= half || at.offsets[axis] >= 2 * half ||
            image.steps[1 + axis] > 8)
            fault("an im2col corner, offset or step is out of range");
        if (!is_in_box(axis)) fault("a column of pixels starts outside its bounding box");
    }
    const auto next_line = [&] {
        bool inside = at.image < image.extents[1 + map.dimensions];
        unsigned long long place = at.image * image.strides[map.dimensions];
        for (unsigned axis = 0; axis < map.dimensions; axis++) {
            const unsigned own = at.at[axis] + at.offsets[axis];
            inside = inside && own < image.extents[1 + axis];
            place += own * image.strides[axis];
        }
        unsigned axis = 0;
        for (; axis < map.dimensions; axis++) {
            at.at[axis] += image.steps[1 + axis];
            if (is_in_box(axis)) break;
            at.at[axis] = unsigned(image.lower[axis]);
        }
        at.image += axis == map.dimensions;
        return inside ? Line(place) : Line();
    };
    for_each_row(map, at.channel, image.extents[0], next_line, start, move);
}

template <typename Start> void load(unsigned to, const TensorMap &map, Start at, unsigned address) {
    Barrier &barrier = barrier_at(address);
    for_each_row(map, at, to, [&](void *row, const void *global, std::size_t size) {
        unsigned words[4] = {};
        check_bytes(Kind::read, global, size);
        std::memcpy(words, global, size);
        for (unsigned &bits : words) {
            if (map.rounds_to_tf32 != 0 && (bits & 0x7fffffff) < 0x7f800000)
                bits = (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
        }
        check_row(Kind::write, row);
        std::memcpy(row, words, 16);
        set_awaited(row, true);
        barrier.coming.push_back(row);
        barrier.bytes -= 16;
    });
    barrier.end_phase_if_complete();
}

} // namespace

void init_barrier(unsigned address, unsigned arrivals) {
    check_bytes(Kind::write, shared_at(address), 8);
    Barrier &barrier = barriers[address] = {};
    barrier.arrivals = barrier.pending = arrivals;
}

void arrive(unsigned address, unsigned expected_bytes) {
    Barrier &barrier = barrier_at(address);
    if (barrier.pending-- == 0) fault("the mbarrier at %#x has too many arrivals", address);
    barrier.bytes += int(expected_bytes);
    barrier.end_phase_if_complete();
}

void await_phase(unsigned address, unsigned parity) {
    Barrier &barrier = barrier_at(address);
    while (barrier.parity == parity) idle();
    for (const void *row : barrier.come) set_awaited(row, false);
    barrier.come.clear();
    pass_barrier();
}

void load_box(unsigned to, const TensorMap &map, Corner at, unsigned barrier) {
    load(to, map, at, barrier);
}

void load_pixels(unsigned to, const TensorMap &map, const Pixels &at, unsigned barrier) {
    load(to, map, at, barrier);
}

void store_box(const TensorMap &map, Corner at, unsigned from) {
    Loans &loans = stores[place().fiber];
    for_each_row(map, at, from, [&](const void *row, void *global, std::size_t size) {
        loans.borrow(row);
        // Stores are clipped only to whole vectors.
        if (size == 0) return;
        check_bytes(Kind::write, global, 16);
        std::memcpy(global, row, 16);
    });
    loans.commit();
}

void wait_for_stores(unsigned pending) { stores[place().fiber].wait(pending); }

} // namespace emulator
