// NVIDIA's mbarriers, clusters, TMA and a few scalar instructions, after the PTX ISA.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstring>

#include "shared_memory.hpp"

namespace emulator {
namespace {

Mbarrier& mbarrier(uint32_t address) {
  shared_bytes(address, 8);
  auto& known = cluster().blocks[address >> kRankShift].mbarriers;
  require(known.contains(address), "an mbarrier was used before it was initialized");
  return known.at(address);
}

void try_wait(const Instruction& in) {
  const Mbarrier& barrier = mbarrier(in[1]);
  wait_until("an mbarrier", [&barrier, parity = in[2]] { return barrier.phase != parity; });
}

// Calls `move(shared, global, bytes)` for each element of a box; `global` is null out of bounds.
// Returns the box's bytes.
template <typename Move>
size_t for_each_element(const CUtensorMap& map, const std::vector<int64_t>& corner, uint32_t box,
                        Move move) {
  require(box % (map.swizzle_bytes == 16 ? 128 : 8 * map.swizzle_bytes) == 0, "a misaligned box");
  size_t count = 1;
  for (uint32_t axis = 0; axis < map.rank; ++axis) count *= map.box[axis];
  const size_t bytes = map.strides[0];
  for (size_t i = 0; i < count; ++i) {
    unsigned char* global = map.data;
    for (size_t axis = 0, rest = i; axis < map.rank && global; rest /= map.box[axis++]) {
      const uint64_t at = corner[axis] + rest % map.box[axis];
      global = at < map.sizes[axis] ? global + at * map.strides[axis] : nullptr;
    }
    move(shared_bytes(swizzle(box + i * bytes, map.swizzle_bytes), bytes), global, bytes);
  }
  return count * bytes;
}

// The box is undefined from now until it lands.
void start_load(const CUtensorMap& map, const std::vector<int64_t>& corner, uint32_t box,
                uint32_t barrier) {
  for_each_element(map, corner, box, [](auto* to, auto*, size_t n) { std::memset(to, 0xff, n); });
  cluster().unordered.push_back([=] {
    const size_t landed = for_each_element(map, corner, box, [](auto* to, auto* from, size_t n) {
      from ? std::memcpy(to, from, n) : std::memset(to, 0, n);
    });
    signal_mbarrier(barrier, 0, -static_cast<int64_t>(landed));
  });
}

// A store reads its box as late as it may.
void copy_tensor(const Instruction& in) {
  const bool stores = in.has(".global.shared");
  const size_t first = stores ? 0 : 1;
  const CUtensorMap map = *reinterpret_cast<const CUtensorMap*>(in[first]);
  require(in.has("." + std::to_string(map.rank) + "d"), "the copy's rank is not its map's");
  std::vector<int64_t> corner;
  for (uint32_t axis = 0; axis < map.rank; ++axis) corner.push_back(int32_t(in[first + 1 + axis]));
  const auto last = static_cast<uint32_t>(in[first + 1 + map.rank]);
  if (stores) {
    thread().open_copies.push_back([=] {
      for_each_element(map, corner, last, [](auto* shared, auto* global, size_t bytes) {
        if (global) std::memcpy(global, shared, bytes);
      });
    });
    return;
  }
  const auto box = static_cast<uint32_t>(in[0]);
  require(in.has("cta_group::2") || box >> kRankShift == last >> kRankShift,
          "a copy signals another block's mbarrier");
  if (!in.has("multicast")) return start_load(map, corner, box, last);
  require(!in.has("cta_group"), "no model of multicast copies for pairs");
  const uint64_t blocks = in[first + 2 + map.rank];
  for (size_t rank = 0; blocks >> rank != 0; ++rank) {
    if (blocks >> rank & 1) start_load(map, corner, in_block(box, rank), in_block(last, rank));
  }
}

void bulk_load(const Instruction& in) {
  const uint32_t to = in[0], bytes = in[2], barrier = in[3];
  const auto* from = reinterpret_cast<const void*>(in[1]);
  require((to | bytes | in[1]) % 16 == 0, "a misaligned bulk copy");
  std::memset(shared_bytes(to, bytes), 0xff, bytes);
  cluster().unordered.push_back([=] {
    std::memcpy(shared_bytes(to, bytes), from, bytes);
    signal_mbarrier(barrier, 0, -int64_t{bytes});
  });
}

// The answer is opaque: here it is the index plus one, in the first 8 bytes.
void try_cancel(const Instruction& in) {
  require(!block().refused_cancel, "a request to cancel followed a refusal");
  const int64_t answer = cancel_block() + 1;
  block().refused_cancel = answer == 0;
  const uint32_t to = in[0], barrier = in[1];
  std::memset(shared_bytes(to, 16), 0x7f, 16);
  cluster().unordered.push_back([=] {
    std::memcpy(shared_bytes(to, 16), &answer, sizeof(answer));
    signal_mbarrier(barrier, 0, -16);
  });
}

void wait_for_cluster(const Instruction&) {
  const unsigned all = thread().cluster_arrivals * cluster().grid.cluster * blockDim.x * blockDim.y;
  wait_until("the cluster's barrier", [all] { return cluster().arrivals >= all; });
}

void redux_max(const Instruction& in) {
  const float own = __uint_as_float(in[1]);
  const unsigned char* lanes = gather(&own, sizeof(own));
  float maximum = own;
  for (size_t i = 0; i < 32; ++i) {
    maximum = __builtin_fmaxf(maximum, *reinterpret_cast<const float*>(lanes + i * kLaneBytes));
  }
  in.set(0, __float_as_uint(maximum));
}

void nothing(const Instruction&) {}

using In = const Instruction&;

const bool kAdded = add_handlers({
    {"mbarrier.init",
     [](In in) { block().mbarriers.insert_or_assign(in[0], Mbarrier{int(in[1]), int(in[1])}); }},
    {"mbarrier.arrive.shared", [](In in) { signal_mbarrier(in[1], 1, 0), give_way(); }},
    {"mbarrier.arrive.expect_tx", [](In in) { signal_mbarrier(in[1], 1, in[2]); }},
    {"mbarrier.try_wait.parity", try_wait},
    {"barrier.cluster.arrive", [](In) { ++thread().cluster_arrivals, ++cluster().arrivals; }},
    {"barrier.cluster.wait", wait_for_cluster},
    {"mapa", [](In in) { in.set(0, in_block(in[1], in[2])); }},
    {"cp.async.bulk.tensor", copy_tensor},
    {"cp.async.bulk.shared", bulk_load},
    {"cp.async.bulk.commit_group",
     [](In) { thread().copies.push_back(std::exchange(thread().open_copies, {})); }},
    {"cp.async.bulk.wait_group", [](In in) { finish_copies(in[0]); }},
    {"clusterlaunchcontrol.try_cancel", try_cancel},
    {"clusterlaunchcontrol.query_cancel.is_canceled", [](In in) { in.set(0, in[1] != 0); }},
    {"clusterlaunchcontrol.query_cancel.get_first_ctaid::x", [](In in) { in.set(0, in[1] - 1); }},
    {"mov.b128", [](In in) { in.set(0, in[1]); }},
    {"mov.u32",
     [](In in) {
       require(std::strstr(in.text, "cluster_ctarank"), "no model of this special register");
       in.set(0, thread().rank);
     }},
    {"setp.ne", [](In in) { in.set(0, in[1] != in[2]); }},
    {"selp", [](In in) { in.set(0, in[3] ? in[1] : in[2]); }},
    {"elect.sync", [](In in) { __syncwarp(), in.set(1, lane() == 0); }},
    {"redux.sync.max.f32", redux_max},
    {"cvt.rn.bf16x2.f32",
     [](In in) {
       in.set(0, uint32_t{bf16_code(__uint_as_float(in[1]))} << 16 |
                     bf16_code(__uint_as_float(in[2])));
     }},
    {"fence.", nothing},
    {"griddepcontrol", nothing},
    {"prefetch", nothing},
    {"cp.async.bulk.prefetch", nothing},
});

}  // namespace

unsigned char* dynamic_shared() { return block().shared; }

uint32_t shared_address(const void* pointer) {
  const auto offset = reinterpret_cast<uintptr_t>(pointer) - uintptr_t(block().shared);
  require(offset < cluster().grid.shared_bytes, "only dynamic shared memory has addresses here");
  return in_block(offset, thread().rank);
}

unsigned char* shared_bytes(uint32_t address, size_t bytes) {
  require(address >> kRankShift < cluster().blocks.size(), "an address outside the cluster");
  Block& owner = cluster().blocks[address >> kRankShift];
  require(owner.live > 0, "an access to a block that has ended");
  require((address & kOffsetMask) + bytes <= cluster().grid.shared_bytes,
          "an access outside shared memory");
  return owner.shared + (address & kOffsetMask);
}

void signal_mbarrier(uint32_t address, int arrivals, int64_t bytes) {
  Mbarrier& barrier = mbarrier(address);
  barrier.bytes += bytes;
  barrier.pending -= arrivals;
  require(barrier.pending >= 0, "too many arrivals on an mbarrier");
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.count;
  barrier.phase ^= 1;
}

void* driver_entry_point() { return reinterpret_cast<void*>(cuTensorMapEncodeTiled); }

}  // namespace emulator

// With the limits that the driver's documentation gives.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, uint32_t element_bytes, uint32_t rank, void* data,
                                const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                const uint32_t*, int, uint32_t swizzle_bytes, int, int) {
  *map = {static_cast<unsigned char*>(data), {}, {element_bytes}, {}, rank, swizzle_bytes};
  const uint32_t row_bytes = box[0] * element_bytes;
  bool valid = reinterpret_cast<uintptr_t>(data) % 16 == 0 && row_bytes % 16 == 0 &&
               (swizzle_bytes == 16 || row_bytes <= swizzle_bytes);
  for (uint32_t axis = 0; axis < rank; ++axis) {
    map->sizes[axis] = sizes[axis];
    map->box[axis] = box[axis];
    if (axis > 0) map->strides[axis] = strides[axis - 1];
    valid = valid && sizes[axis] > 0 && box[axis] > 0 && box[axis] <= 256 &&
            (axis == 0 || strides[axis - 1] % 16 == 0);
  }
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
