#pragma once

#include <vector>

#include "tensors.hpp"

// Launcher._launch of launcher.py, for the usual call. Any other is left to that.

namespace hawkeye {

/// The fields of Launcher.native.
enum KernelField {
  kRun,
  kWorkspace,
  kArguments,
  kUpdated,
  kDevices,
  kLock,
  kUnlock,
  kRepacked,
  kRepack
};

inline Ref list_of(const Tensor* tensors, size_t count) {
  Ref list(PyList_New(0));
  for (size_t i = 0; list && i < count; ++i) {
    if (PyList_Append(list.get(), tensors[i].object) != 0) return {};
  }
  return list;
}

inline PyObject* empty_on(int device) {
  return device == kHost ? names.empty_on_host : names.empty_on_gpu;
}

inline bool is_current(int device) {
  if (device == kHost) return true;
  const Ref current = call(names.current_device);
  if (!current) PyErr_Clear();
  return current && PyLong_AsLongLong(current.get()) == device;
}

class Launch {
 public:
  /// `tensors` is the kernel's `in` and then its `out`.
  Launch(PyObject* kernel, std::vector<Tensor> tensors, int inputs, PyObject* scalars)
      : kernel_(kernel), tensors_(std::move(tensors)), scalars_(scalars), call_{.n_in = inputs} {}

  /// The kernel's status; None if nothing was done because the call is not a usual one.
  Ref run() {
    if (!is_usual()) return none();
    if (!describe_call() || !call(field(kLock))) return {};
    // A kernel may have static scratch memory, and its repacked weights follow the sizes.
    Ref status = run_locked();
    unlock();
    return status;
  }

 private:
  PyObject* field(KernelField index) const { return PyTuple_GetItem(kernel_, index); }
  int device() const { return tensors_.front().device; }

  static bool overlap(const Tensor& a, const Tensor& b) {
    const auto first = reinterpret_cast<uintptr_t>(a.view.data);
    const auto second = reinterpret_cast<uintptr_t>(b.view.data);
    return first < second + b.bytes && second < first + a.bytes;
  }

  bool is_usual() const {
    for (int i = 0; i < std::ssize(tensors_); ++i) {
      if (tensors_[i].device != device() || (i >= call_.n_in && !tensors_[i].dense)) return false;
    }
    for (ssize_t k = 0; k < size_of(field(kUpdated)); ++k) {
      const long long updated = integer_at(field(kUpdated), k);
      if (!tensors_[updated].dense) return false;
      for (int i = 0; i < call_.n_in; ++i) {
        if (i != updated && overlap(tensors_[i], tensors_[updated])) return false;
      }
    }
    return is_current(device());
  }

  /// Keeps `tensor` until the launch is over. Null if there is none.
  void* hold(Ref tensor) {
    DlTensor seen{};
    if (!tensor || exchange->view(tensor.get(), &seen) != 0) return nullptr;
    held_.push_back(std::move(tensor));
    return seen.data + seen.byte_offset;
  }

  bool describe_call() {
    views_.reserve(tensors_.size());
    for (const Tensor& tensor : tensors_) {
      views_.push_back(tensor.view);
      if (!tensor.dense) views_.back().data = hold(call(names.dense, tensor.object));
      if (views_.back().data == nullptr) return false;
    }
    for (ssize_t i = 0; i < PyObject_Size(scalars_); ++i)
      numbers_.push_back(PyFloat_AsDouble(Ref(PySequence_GetItem(scalars_, i)).get()));
    if (PyErr_Occurred()) return false;
    call_.in = views_.data();
    call_.n_arguments = integer_at(kernel_, kArguments);
    call_.out = views_.data() + call_.n_in;
    call_.n_out = std::ssize(views_) - call_.n_in;
    call_.scalars = numbers_.data();
    call_.n_scalars = std::ssize(numbers_);
    if (device() == kHost) return true;
    const Ref stream = call(names.current_stream, Ref(PyLong_FromLongLong(device())).get());
    if (stream) call_.stream = PyLong_AsVoidPtr(stream.get());
    return static_cast<bool>(stream);
  }

  bool add_workspace() {
    const auto measure =
        reinterpret_cast<size_t (*)(const hawkeye_call*)>(PyLong_AsVoidPtr(field(kWorkspace)));
    const long long bytes = measure ? measure(&call_) : 0;
    if (bytes == 0) return true;
    const Ref shape(Py_BuildValue("(L)", bytes));
    const Ref strides(Py_BuildValue("(i)", 1));
    if (shape && strides)
      call_.workspace = hold(call(empty_on(device()), shape.get(), strides.get(), names.uint8));
    return call_.workspace != nullptr;
  }

  /// All that the repacked weights depend on. None if they cannot be kept.
  Ref stamp() const {
    if (device() != kHost && true_or_failed(call(names.is_capturing))) return none();
    Key key;
    key.add_address(call_.stream);
    for (int i = 0; i < std::ssize(tensors_); ++i) {
      key.add_type(tensors_[i]);
      if (i < call_.n_arguments || i >= call_.n_in) continue;
      const Ref version(PyObject_GetAttr(tensors_[i].object, names.version));
      if (!version) PyErr_Clear();
      if (!version || !tensors_[i].dense) return none();
      key.add_address(tensors_[i].object);
      key.add_address(tensors_[i].view.data);
      key.add(PyLong_AsLongLong(version.get()));
    }
    return key.object();
  }

  bool add_prepared() {
    if (field(kRepack) == names.none) return true;
    const Ref key = stamp();
    if (!key) return false;
    Ref memory = Ref::share(item_of(field(kRepacked), key.get()));
    if (!memory) {
      const Ref address(PyLong_FromLongLong(reinterpret_cast<intptr_t>(&call_)));
      const Ref inputs = list_of(tensors_.data(), call_.n_in);
      const Ref outputs = list_of(tensors_.data() + call_.n_in, call_.n_out);
      if (!address || !inputs || !outputs) return false;
      memory = call(field(kRepack), address.get(), inputs.get(), outputs.get(), key.get());
    }
    call_.prepared = hold(std::move(memory));
    return call_.prepared != nullptr;
  }

  Ref run_locked() {
    if (!add_workspace() || !add_prepared()) return {};
    const auto run = reinterpret_cast<int (*)(const hawkeye_call*)>(PyLong_AsVoidPtr(field(kRun)));
    PyThreadState* thread = PyEval_SaveThread();
    const int status = run(&call_);
    PyEval_RestoreThread(thread);
    for (ssize_t k = 0; status == HAWKEYE_OK && k < size_of(field(kUpdated)); ++k) {
      if (!call(names.increment_version, tensors_[integer_at(field(kUpdated), k)].object))
        return {};
    }
    return Ref(PyLong_FromLongLong(status));
  }

  /// No call may be made while an exception is set.
  void unlock() const {
    PyObject* exception[3];
    PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
    call(field(kUnlock));
    PyErr_Restore(exception[0], exception[1], exception[2]);
  }

  PyObject* kernel_;
  std::vector<Tensor> tensors_;
  PyObject* scalars_;
  hawkeye_call call_;
  std::vector<hawkeye_tensor> views_;
  std::vector<double> numbers_;
  std::vector<Ref> held_;
};

}  // namespace hawkeye
