// Shared and global memory. Every access is checked against the bounds and against the last
// accesses to the same bytes, so a race is found whether or not this schedule makes it do harm.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sys/mman.h>
#include <utility>

#include "runtime.h"

namespace emulator {
namespace {

// As a float of any width this is a NaN.
constexpr int POISON = 0xff;

// Stands for more than one thread.
constexpr std::uint16_t SEVERAL = 0xffff;

// A phase is the stretch between two barriers of one block. Each has its own number, from 1.
// Hopper's barriers for a warp or a stage count as well, so there only the lanes of a warp are seen
// to race.
unsigned phase = 0, first_phase_of_block = 0;

// The phases of one block that a counter hands on to another.
struct Phases {
    unsigned first, end;
};
std::map<const unsigned *, Phases> published;
// What this block has acquired, and the phase in which one of its threads did so.
Phases acquired;
unsigned phase_of_acquiring = 0;

struct Touch {
    unsigned phase;
    std::uint16_t thread;
};

struct History {
    Touch write, read;
    // The last write was atomic.
    bool atomic;
    // An asynchronous copy is on its way here.
    bool awaited;
    // How many unfinished instructions are reading it.
    std::uint16_t borrowed;
};

struct Region {
    unsigned char *bytes;
    std::size_t size;
    History *history;
} regions[REGIONS];

// From one block's shared memory to that of the next in its cluster.
std::size_t shared_spacing = 0;
std::size_t rows_borrowed = 0;

History *history_of(const void *shared) {
    return regions[0].history + (static_cast<const unsigned char *>(shared) - regions[0].bytes);
}

std::size_t region_of(const void *address) {
    return (reinterpret_cast<std::uintptr_t>(address) - FIRST_REGION) / REGION_SPACING;
}

[[noreturn]] void refuse(const char *mistake, Kind kind, const void *address, std::size_t size) {
    // An address just before a region belongs to that one.
    const std::size_t index = region_of(static_cast<const char *>(address) + REGION_SPACING / 2);
    const char *verb = kind == Kind::read ? "read" : "write";
    if (index >= REGIONS) fault("%s: a %s of %zu bytes at %p", mistake, verb, size, address);
    const std::ptrdiff_t offset = std::ptrdiff_t(reinterpret_cast<std::uintptr_t>(address) -
                                                 FIRST_REGION - index * REGION_SPACING);
    fault("%s: a %s of %zu bytes at %td in %s of %zu", mistake, verb, size, offset,
          index == 0 ? "shared memory" : "a buffer", regions[index].size);
}

void check(Kind kind, const void *address, std::size_t size, std::uint16_t thread) {
    const std::size_t index = region_of(address);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) % REGION_SPACING;
    if (index >= REGIONS || offset + size > regions[index].size)
        refuse("out of bounds", kind, address, size);

    // Only a turn orders one block after another, but each has new shared memory.
    const auto unordered = [&](Touch touch) {
        if (touch.phase == phase) return touch.thread != thread || thread == SEVERAL;
        if (phase > phase_of_acquiring && touch.phase >= acquired.first &&
            touch.phase < acquired.end)
            return false;
        return index != 0 && touch.phase != 0 && touch.phase < first_phase_of_block;
    };
    History *const first = regions[index].history + offset;
    for (History *byte = first; byte != first + size; byte++) {
        if (byte->awaited) refuse("race with an unfinished cp.async", kind, address, size);
        // Atomics may meet reads: a thread reads its half of a byte while another sets the rest.
        if (unordered(byte->write) && !(byte->atomic && kind != Kind::write))
            refuse("race with another thread's write", kind, address, size);
        if (kind == Kind::read) {
            // A read that is not ordered before this one must still be remembered.
            if (!unordered(byte->read)) byte->read = {phase, thread};
            else byte->read.thread = SEVERAL;
            continue;
        }
        if (byte->borrowed > 0)
            refuse("race with an unfinished wgmma or store", kind, address, size);
        if (unordered(byte->read) && kind == Kind::write)
            refuse("race with another thread's read", kind, address, size);
        byte->write = {phase, thread};
        byte->atomic = kind == Kind::atomic;
    }
}

void check(Kind kind, const void *address, std::size_t size) {
    check(kind, address, size, std::uint16_t(place().fiber));
}

void check_aligned(Kind kind, const void *address, std::size_t size, bool shared) {
    if (reinterpret_cast<std::uintptr_t>(address) % size != 0)
        refuse("misaligned", kind, address, size);
    if ((region_of(address) == 0) != shared) refuse("wrong state space", kind, address, size);
}

// Registers and parameters lie outside the regions. Wider accesses than 16 bytes are several.
void check_plain(Kind kind, const void *address, std::size_t size) {
    if (region_of(static_cast<const char *>(address) + REGION_SPACING / 2) <= REGIONS)
        check(kind, address, size);
}

struct Copy {
    unsigned char *to;
    unsigned char bytes[16];
    unsigned size, group;
};

// One thread's unfinished copies, oldest first, in a ring.
struct Queue {
    static constexpr unsigned CAPACITY = 256;
    unsigned started, landed, groups;
    Copy copies[CAPACITY];
} queues[MOST_FIBERS];
unsigned queues_used = 0;

} // namespace

unsigned char *map_region(unsigned index, std::size_t bytes) {
    void *const wanted = reinterpret_cast<void *>(FIRST_REGION + index * REGION_SPACING);
    void *const got =
        mmap(wanted, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    Region &region = regions[index];
    region.bytes = static_cast<unsigned char *>(got);
    region.size = bytes;
    region.history = static_cast<History *>(std::calloc(bytes + 1, sizeof(History)));
    if (got != wanted || region.history == nullptr)
        fault("the host has no %zu bytes at %p", bytes, wanted);
    return region.bytes;
}

void map_shared_memory(std::size_t block_bytes, unsigned cluster) {
    shared_spacing = (block_bytes + 1023) / 1024 * 1024;
    map_region(0, (cluster - 1) * shared_spacing + block_bytes);
}

unsigned char *shared_at(unsigned address) {
    const unsigned rank = address >> RANK_SHIFT, offset = address % (1 << RANK_SHIFT);
    return regions[0].bytes + rank * shared_spacing + offset;
}

unsigned char *shared_memory() { return shared_at(place().rank << RANK_SHIFT); }

void begin_cluster() {
    first_phase_of_block = ++phase;
    acquired = {};
    std::memset(regions[0].bytes, POISON, regions[0].size);
    for (unsigned thread = 0; thread < queues_used; thread++) {
        for (Queue &queue = queues[thread]; queue.landed != queue.started; queue.landed++)
            set_awaited(queue.copies[queue.landed % Queue::CAPACITY].to, false);
    }
}

void end_cluster() {
    if (rows_borrowed > 0) fault("the block ended while its shared memory was still being read");
}

void pass_barrier() { phase++; }

void check_row(Kind kind, const void *row) {
    check_aligned(kind, row, 16, true);
    check_together(kind, row, 16);
}

void check_together(Kind kind, const void *address, std::size_t size) {
    check(kind, address, size, SEVERAL);
}

void check_bytes(Kind kind, const void *address, std::size_t size) { check(kind, address, size); }

void set_awaited(const void *row, bool awaited, unsigned size) {
    for (unsigned i = 0; i < size; i++) history_of(row)[i].awaited = awaited;
}

void Loans::borrow(const void *row) {
    check_row(Kind::read, row);
    for (unsigned i = 0; i < 16; i++) history_of(row)[i].borrowed++;
    loans.push_back({row, groups});
    rows_borrowed++;
}

void Loans::wait(unsigned pending) {
    auto loan = loans.begin();
    for (; loan != loans.end() && loan->group + pending < groups; ++loan, rows_borrowed--) {
        for (unsigned i = 0; i < 16; i++) history_of(loan->row)[i].borrowed--;
    }
    loans.erase(loans.begin(), loan);
}

unsigned atomic_and(unsigned *word, unsigned bits) {
    check_aligned(Kind::atomic, word, 4, false);
    check(Kind::atomic, word, 4);
    return std::exchange(*word, *word & bits);
}

unsigned atomic_or(unsigned *word, unsigned bits) {
    check_aligned(Kind::atomic, word, 4, false);
    check(Kind::atomic, word, 4);
    return std::exchange(*word, *word | bits);
}

unsigned atomic_max(unsigned *word, unsigned bits) {
    check_aligned(Kind::atomic, word, 4, true);
    check(Kind::atomic, word, 4);
    return std::exchange(*word, *word > bits ? *word : bits);
}

unsigned take_ticket(unsigned *counter, unsigned last) {
    check(Kind::atomic, counter, 4);
    const unsigned ticket = *counter;
    *counter = ticket >= last ? 0 : ticket + 1;
    return ticket;
}

void await_turn(const unsigned *counter, unsigned turn) {
    check(Kind::read, counter, 4);
    if (*counter != turn) fault("deadlock: it awaits turn %u, and it is %u", turn, *counter);
    // Several warps may each await their own twin in one other block.
    const Phases own = published[counter];
    if (own.first != acquired.first || acquired.end == 0)
        acquired = own, phase_of_acquiring = phase;
    acquired.end = std::max(acquired.end, own.end);
}

void pass_turn(unsigned *counter, unsigned turn) {
    check(Kind::atomic, counter, 4);
    *counter = turn;
    published[counter] = {first_phase_of_block, phase};
}

// A copy may land at any time until it is waited for. So it counts as a write when it starts, no
// one may touch its bytes meanwhile, and it lands, as a second write, only when it must.
void copy_async(void *shared, const void *global, unsigned size, unsigned source_bytes) {
    const unsigned thread = place().fiber;
    if (thread >= queues_used) queues_used = thread + 1;
    Queue &queue = queues[thread];
    if (queue.started - queue.landed == Queue::CAPACITY) fault("too many unfinished copies");
    Copy &copy = queue.copies[queue.started++ % Queue::CAPACITY];
    copy = {static_cast<unsigned char *>(shared), {}, size, queue.groups};
    if (source_bytes > 0) {
        check_aligned(Kind::read, global, size, false);
        check(Kind::read, global, source_bytes);
        std::memcpy(copy.bytes, global, source_bytes);
    }
    check_aligned(Kind::write, shared, size, true);
    check(Kind::write, shared, size);
    set_awaited(shared, true, size);
}

void commit_group() { queues[place().fiber].groups++; }

void wait_group(unsigned pending) {
    for (Queue &queue = queues[place().fiber]; queue.landed != queue.started; queue.landed++) {
        const Copy &copy = queue.copies[queue.landed % Queue::CAPACITY];
        if (copy.group + pending >= queue.groups) break;
        set_awaited(copy.to, false, copy.size);
        check(Kind::write, copy.to, copy.size);
        std::memcpy(copy.to, copy.bytes, copy.size);
    }
}

// Kernels are compiled with -fsanitize=thread,alignment, which makes them call these before every
// access through a pointer, and are linked with them instead of the sanitizers' own libraries.
extern "C" {

#define HOOK(name, kind, size)                                                                     \
    void __tsan_##name##size(const void *address) { check_plain(kind, address, size); }            \
    void __tsan_unaligned_##name##size(const void *address) { check_plain(kind, address, size); }
#define HOOKS(size) HOOK(read, Kind::read, size) HOOK(write, Kind::write, size)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void __tsan_read_range(const void *from, std::size_t size) { check_plain(Kind::read, from, size); }
void __tsan_write_range(const void *to, std::size_t size) { check_plain(Kind::write, to, size); }

void *__tsan_memmove(void *to, const void *from, std::size_t size) {
    check_plain(Kind::read, from, size);
    check_plain(Kind::write, to, size);
    return std::memmove(to, from, size);
}
void *__tsan_memcpy(void *to, const void *from, std::size_t size) {
    return __tsan_memmove(to, from, size);
}
void *__tsan_memset(void *to, int byte, std::size_t size) {
    check_plain(Kind::write, to, size);
    return std::memset(to, byte, size);
}

void __tsan_init() {}
void __tsan_func_entry(const void *) {}
void __tsan_func_exit() {}

struct SourceLine {
    const char *file;
    unsigned line;
};
void __ubsan_handle_type_mismatch_v1(const SourceLine *at, const void *address) {
    fault("misaligned: %p, at line %u of %s", address, at->line, at->file);
}
}

} // namespace emulator
