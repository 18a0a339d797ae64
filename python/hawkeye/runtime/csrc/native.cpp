// The functions that native.py offers. Each returns None for a call that it leaves to Python.

#include <cstring>

#include "fingerprint.hpp"
#include "launch.hpp"

namespace hawkeye {
namespace {

/// Empty unless all are plain. `arguments` is those of `launch`.
std::vector<Tensor> read_operands(PyObject* const* arguments) {
  PyObject* updated = PyTuple_GetItem(arguments[0], kUpdated);
  const ssize_t updates = size_of(updated);
  const ssize_t read = PyObject_Size(arguments[1]);
  const ssize_t written = read < 0 ? -1 : PyObject_Size(arguments[2]);
  if (written < 0 || PyObject_Size(arguments[3]) < 0) {
    PyErr_Clear();
    return {};
  }
  if (written == 0 || written < updates ||
      (updates > 0 && integer_at(updated, updates - 1) >= read + updates))
    return {};

  std::vector<Tensor> tensors(read + written);
  ssize_t next_read = 0;
  ssize_t next_written = 0;
  for (ssize_t i = 0; i < read + written; ++i) {
    const bool is_written =
        next_written < updates ? integer_at(updated, next_written) == i : next_read == read;
    const Ref tensor(is_written ? PySequence_GetItem(arguments[2], next_written++)
                                : PySequence_GetItem(arguments[1], next_read++));
    if (!tensor) PyErr_Clear();
    if (!tensor || !read_tensor(tensor.get(), tensors[i])) return {};
  }
  return tensors;
}

PyObject* launch_operands(PyObject* const* arguments, std::vector<Tensor> tensors) {
  if (tensors.empty()) return none().release();
  const ssize_t updates = size_of(PyTuple_GetItem(arguments[0], kUpdated));
  const ssize_t inputs = PyObject_Size(arguments[1]) + updates;
  return Launch(arguments[0], std::move(tensors), inputs, arguments[3]).run().release();
}

/// launch(kernel, inputs, written, scalars): the kernel's status.
PyObject* launch(PyObject* /*self*/, PyObject* const* arguments, ssize_t /*count*/) {
  return launch_operands(arguments, read_operands(arguments));
}

/// As `launch`, if PyTorch's dispatcher would only pass the call on, to a device that is known.
PyObject* launch_unobserved(PyObject* /*self*/, PyObject* const* arguments, ssize_t count) {
  if (count != 4 || type_of(arguments[1]) != names.list || type_of(arguments[2]) != names.list ||
      is_any_on(names.observers))
    return none().release();
  std::vector<Tensor> tensors = read_operands(arguments);
  if (tensors.empty()) return none().release();
  const Ref device(PyLong_FromLongLong(tensors.front().device));
  if (PySet_Contains(PyTuple_GetItem(arguments[0], kDevices), device.get()) != 1)
    return none().release();
  return launch_operands(arguments, std::move(tensors));
}

/// fingerprint(table, model, args, kwargs): the key, its tensors, and the objects that it names.
PyObject* fingerprint(PyObject* /*self*/, PyObject* const* arguments, ssize_t /*count*/) {
  const Ref kept(PyList_New(0));
  if (!kept) return nullptr;
  Fingerprint seen(kept.get());
  if (!seen.take(arguments[0], arguments + 1)) return none().release();
  const Ref tensors = list_of(seen.tensors().data(), seen.tensors().size());
  return Py_BuildValue("(OOO)", seen.key().get(), tensors.get(), kept.get());
}

/// The fields of a Plan in plans.py.
enum PlanField { kKernel, kOrder, kOutputs, kScalars, kFinish, kIsOneTensor };

/// `given` is the model, its args and its kwargs.
PyObject* serve_from(PyObject* table, PyObject* const* given) {
  PyObject* plans = PyTuple_GetItem(table, kPlans);
  Fingerprint seen(nullptr);
  if (PyObject_Size(plans) == 0 || !seen.take(table, given)) return none().release();
  const Ref key = seen.key();
  if (!key) return nullptr;
  const Ref plan = Ref::share(item_of(plans, key.get()));
  if (!plan) return none().release();
  const auto field = [&](PlanField index) { return PyTuple_GetItem(plan.get(), index); };

  const ssize_t inputs = size_of(field(kOrder));
  const ssize_t outputs = size_of(field(kOutputs));
  std::vector<Tensor> tensors(inputs + outputs);
  for (ssize_t i = 0; i < inputs; ++i) tensors[i] = seen.tensors()[integer_at(field(kOrder), i)];
  const Ref made(PyList_New(0));
  if (!made) return nullptr;
  for (ssize_t i = 0; i < outputs; ++i) {
    const Ref output(
        PyObject_CallObject(empty_on(tensors.front().device), PyTuple_GetItem(field(kOutputs), i)));
    if (!output || PyList_Append(made.get(), output.get()) != 0) return nullptr;
    if (!read_tensor(output.get(), tensors[inputs + i])) return none().release();
  }
  const Ref status = Launch(field(kKernel), std::move(tensors), inputs, field(kScalars)).run();
  if (!status) return nullptr;
  if (status.get() == names.none || PyLong_AsLongLong(status.get()) == HAWKEYE_UNSUPPORTED)
    return none().release();
  if (PyLong_AsLongLong(status.get()) == HAWKEYE_OK && PyObject_IsTrue(field(kIsOneTensor)) != 0)
    return PyList_AsTuple(made.get());
  const Ref result = call(field(kFinish), status.get(), made.get(), given[1], given[2]);
  return Py_BuildValue("(O)", result.get());
}

/// serve(tables, model, args, kwargs): what forward returns, in a tuple of one.
PyObject* serve(PyObject* /*self*/, PyObject* const* arguments, ssize_t /*count*/) {
  for (ssize_t i = 0; i < size_of(arguments[0]); ++i) {
    Ref served(serve_from(PyTuple_GetItem(arguments[0], i), arguments + 1));
    if (served.get() != names.none) return served.release();
  }
  return none().release();
}

/// As `serve`, if calling the model would only call its class's forward.
PyObject* serve_unhooked(PyObject* self, PyObject* const* arguments, ssize_t count) {
  const Ref own(PyObject_GenericGetDict(arguments[1], nullptr));
  if (!own) return nullptr;
  const auto is_empty = [](PyObject* hooks) { return hooks && PyObject_Size(hooks) == 0; };
  const auto has_none = [&](PyObject* name) { return is_empty(item_of(own.get(), name)); };
  const bool is_plain = std::ranges::all_of(names.global_hooks, is_empty) &&
                        std::ranges::all_of(names.own_hooks, has_none) &&
                        !item_of(own.get(), names.forward) &&
                        !item_of(own.get(), names.compiled_call);
  return is_plain ? serve(self, arguments, count) : none().release();
}

}  // namespace
}  // namespace hawkeye

/// Returns `Native` of native.py, or None if PyTorch's DLPack is not one that we know.
extern "C" __attribute__((visibility("default"))) PyObject* hawkeye_native(PyObject* capsule,
                                                                           PyObject* given) {
  using namespace hawkeye;
  PyObject* objects[sizeof(Names) / sizeof(PyObject*)];
  for (ssize_t i = 0; i < std::ssize(objects); ++i) {
    objects[i] = Ref::share(PyTuple_GetItem(given, i)).release();
    if (objects[i] == nullptr) return nullptr;
  }
  std::memcpy(&names, static_cast<const void*>(objects), sizeof names);
  exchange = static_cast<const DlExchange*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  if (exchange == nullptr) return nullptr;
  if (exchange->major != 1 || exchange->view == nullptr) return none().release();

  static PyMethodDef functions[] = {{"launch", launch, kFastCall, nullptr},
                                    {"launch_unobserved", launch_unobserved, kFastCall, nullptr},
                                    {"fingerprint", fingerprint, kFastCall, nullptr},
                                    {"serve", serve, kFastCall, nullptr},
                                    {"serve_unhooked", serve_unhooked, kFastCall, nullptr}};
  const auto made = [](int i) { return PyCFunction_NewEx(&functions[i], nullptr, nullptr); };
  return Py_BuildValue("(NNNNN)", made(0), made(1), made(2), made(3), made(4));
}
