#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernel.h"
#include "python.hpp"

// Reads PyTorch's tensors through DLPack's C exchange API, which needs none of its headers.

namespace hawkeye {

/// DLTensor of DLPack 1.
struct DlTensor {
  char* data;
  int32_t device_type, device_index;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

/// The start of DLPackExchangeAPI.
struct DlExchange {
  uint32_t major, minor;
  void* unused[4];
  int (*view)(PyObject* tensor, DlTensor* view);
};

/// What native.py hands over, in its order. They live as long as the process.
struct Names {
  PyObject *none, *real, *list;
  PyObject *tensor, *parameter, *module, *named_types;
  PyObject *unusual_modes, *observers, *is_grad_enabled, *increment_version, *dense, *uint8;
  PyObject *empty_on_host, *empty_on_gpu, *current_device, *current_stream, *is_capturing;
  PyObject *requires_grad, *version, *is_neg, *module_tables[3];
  PyObject *roots[2], *global_hooks[2], *own_hooks[2], *forward, *compiled_call;
};
inline Names names;
inline const DlExchange* exchange;

inline Ref none() { return Ref::share(names.none); }

constexpr int kHost = -1;
constexpr uintptr_t kAlignment = 64;

struct Tensor {
  PyObject* object = nullptr;  ///< Borrowed.
  hawkeye_tensor view{};
  int device = kHost;
  size_t bytes = 0;
  bool dense = false;
};

inline bool is_tensor_type(PyObject* type) {
  return type == names.tensor || type == names.parameter;
}

inline bool read_dtype(const DlTensor& tensor, hawkeye_dtype& dtype) {
  // DLPack's code, bits and lanes, in the order of hawkeye_dtype.
  constexpr int kTypes[][3] = {{2, 32, 1}, {2, 64, 1}, {2, 16, 1}, {4, 16, 1}, {10, 8, 1},
                               {12, 8, 1}, {14, 8, 1}, {17, 4, 2}, {0, 8, 1},  {1, 8, 1},
                               {0, 16, 1}, {0, 32, 1}, {0, 64, 1}, {6, 8, 1}};
  for (int i = 0; i <= HAWKEYE_BOOL; ++i) {
    dtype = static_cast<hawkeye_dtype>(i);
    if (kTypes[i][0] == tensor.code && kTypes[i][1] == tensor.bits && kTypes[i][2] == tensor.lanes)
      return true;
  }
  return false;
}

/// False for all but a plain, strided tensor that a kernel can take.
inline bool read_tensor(PyObject* object, Tensor& tensor) {
  constexpr int kCpu = 1;
  constexpr int kCuda = 2;
  constexpr int kRocm = 10;
  DlTensor seen{};
  if (!is_tensor_type(type_of(object))) return false;
  if (exchange->view(object, &seen) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool on_gpu = seen.device_type == kCuda || seen.device_type == kRocm;
  tensor = {.object = object, .device = on_gpu ? seen.device_index : kHost};
  if ((!on_gpu && seen.device_type != kCpu) || seen.ndim > 8 || seen.data == nullptr ||
      !read_dtype(seen, tensor.view.dtype))
    return false;
  tensor.view.data = seen.data + seen.byte_offset;
  tensor.view.ndim = seen.ndim;
  std::copy_n(seen.shape, seen.ndim, tensor.view.shape);
  tensor.dense = reinterpret_cast<uintptr_t>(tensor.view.data) % kAlignment == 0;
  int64_t elements = 1;
  for (int axis = seen.ndim - 1; axis >= 0; --axis) {
    if (seen.strides && seen.shape[axis] != 1 && seen.strides[axis] != elements)
      tensor.dense = false;
    elements *= seen.shape[axis];
  }
  tensor.bytes = elements * seen.bits * seen.lanes / 8;
  // A conjugate's `imag` is negated lazily, and is dense only if it has one element.
  if (elements == 1 && tensor.dense) tensor.dense = !true_or_failed(call(names.is_neg, object));
  return true;
}

/// Values laid end to end, to look something up by.
class Key {
 public:
  Key() : bytes_(512) {}

  template <class Value>
  void add(Value value) {
    add_bytes(reinterpret_cast<const char*>(&value), sizeof(Value));
  }
  void add_address(const void* address) { add(reinterpret_cast<uintptr_t>(address)); }
  void add_bytes(const char* bytes, size_t count) {
    if (size_ + count > bytes_.size()) bytes_.resize(2 * (size_ + count));
    std::copy_n(bytes, count, bytes_.data() + size_);
    size_ += count;
  }
  void add_type(const Tensor& tensor) {
    add<int16_t>(tensor.device);
    add<int8_t>(tensor.view.dtype);
    add<int8_t>(tensor.view.ndim);
    add_bytes(reinterpret_cast<const char*>(tensor.view.shape), tensor.view.ndim * sizeof(int64_t));
  }

  Ref object() const { return Ref(PyBytes_FromStringAndSize(bytes_.data(), size_)); }

 private:
  std::vector<char> bytes_;
  size_t size_ = 0;
};

}  // namespace hawkeye
