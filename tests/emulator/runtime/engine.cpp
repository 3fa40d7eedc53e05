// Hopper's mbarriers and TMA.
//
// A box is moved at once. But until someone has waited for a load, no one may touch what it
// brought, and until a store has been waited for, no one may change what it took.
#include <algorithm>
#include <cstring>
#include <map>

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

// Calls `move` with each 16 bytes of a box: their place in shared memory and in the tensor, and how
// many of them the tensor has.
template <typename Move>
void for_each_row(const TensorMap &map, Corner at, unsigned start, Move move) {
    const auto line_bytes = unsigned(map.box[0] * map.element_bytes);
    const auto address = reinterpret_cast<std::uintptr_t>(map.data);
    const unsigned long long length = map.extents[0] * map.element_bytes,
                             first = at.along * map.element_bytes;
    if (line_bytes == 0 || line_bytes > 128 || map.box[1] == 0 || map.box[1] > 256)
        fault("there is no box of %llu lines of %u bytes", map.box[1], line_bytes);
    if ((address | map.strides[0] | map.strides[1] | line_bytes | first) % 16 != 0 ||
        start % 128 != 0)
        fault("misaligned: a box, or its tensor");
    for (unsigned offset = 0; offset < map.box[1] * line_bytes; offset += 16) {
        const unsigned long long line = at.across + offset / line_bytes,
                                 byte = first + offset % line_bytes;
        const bool inside = at.batch < map.extents[2] && line < map.extents[1] && byte < length;
        move(shared_at(swizzled(start + offset, line_bytes)),
             map.data + (inside ? at.batch * map.strides[1] + line * map.strides[0] + byte : 0),
             inside ? std::min(length - byte, 16ull) : 0);
    }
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

void load_box(unsigned to, const TensorMap &map, Corner at, unsigned address) {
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
