#pragma once

#include <span>
#include <vector>

#include "tensors.hpp"

// All that the guards in served.py look at, as one key. Calls with equal keys get equal verdicts,
// so Python judges only the first of them.

namespace hawkeye {

/// The fields of Plans.table in plans.py.
enum TableField { kPlans, kSteps, kConstructed };

class Fingerprint {
 public:
  /// Appends to `kept`, if given, the objects whose addresses are part of the key.
  explicit Fingerprint(PyObject* kept) : kept_(kept) { tensors_.reserve(8); }

  /// `given` is the model, its args and its kwargs. False if there is no key, and Python must look.
  bool take(PyObject* table, PyObject* const* given) {
    if (is_any_on(names.unusual_modes)) return false;
    needs_gradients_ = true_or_failed(call(names.is_grad_enabled));
    if (!add_sequence(given[1], kDeepest) || !add_dict(given[2], kDeepest)) return false;
    if (PyTuple_GetItem(table, kConstructed) != names.none) {
      constructed_ = Ref(PyObject_GetAttr(given[0], PyTuple_GetItem(table, kConstructed)));
      if (!constructed_) PyErr_Clear();
      if (!constructed_ || !add(constructed_.get(), kDeepest)) return false;
    }
    PyObject* steps = PyTuple_GetItem(table, kSteps);
    return add_state(
        {reinterpret_cast<const Step*>(PyBytes_AsString(steps)), size_of(steps) / sizeof(Step)},
        given[0]);
  }

  Ref key() const { return key_.object(); }
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  static constexpr int kDeepest = 16;
  static constexpr int kAlone = -1;  ///< What the value holds has steps of its own.

  enum class Kind { kTensor, kModule, kDict, kSequence, kText, kInteger, kReal, kNamed, kOther };

  /// One of Paths.steps in state.py.
  struct Step {
    ssize_t owner;
    PyObject *name, *number;
  };

  /// What a step has reached.
  struct Reached {
    Ref value;
    Kind kind = Kind::kOther;
    Ref attributes;  ///< A module's, once they are needed.
  };

  static Kind kind_of(PyObject* type) {
    if (is_tensor_type(type)) return Kind::kTensor;
    const unsigned long flags = PyType_GetFlags(type);
    if (flags & kHeapType && PyType_IsSubtype(type, names.module)) return Kind::kModule;
    if (flags & kDictSubclass) return Kind::kDict;
    if (flags & (kListSubclass | kTupleSubclass)) return Kind::kSequence;
    if (flags & kTextSubclass) return Kind::kText;
    if (flags & kIntegerSubclass) return Kind::kInteger;
    if (PyType_IsSubtype(type, names.real)) return Kind::kReal;
    for (ssize_t i = 0; i < size_of(names.named_types); ++i) {
      if (PyType_IsSubtype(type, PyTuple_GetItem(names.named_types, i))) return Kind::kNamed;
    }
    return PyType_IsSubtype(type, names.tensor) ? Kind::kTensor : Kind::kOther;
  }

  static Ref held_by_module(Reached& module, PyObject* name) {
    if (!module.attributes)
      module.attributes = Ref(PyObject_GenericGetDict(module.value.get(), nullptr));
    PyObject* attributes = module.attributes.get();
    if (attributes == nullptr) return {};
    if (PyObject* found = item_of(attributes, name)) return Ref::share(found);
    for (PyObject* table_name : names.module_tables) {
      PyObject* table = item_of(attributes, table_name);
      if (PyObject* found = table ? item_of(table, name) : nullptr) return Ref::share(found);
    }
    return Ref(PyObject_GetAttr(type_of(module.value.get()), name));
  }

  /// As `member` in state.py, and null in place of None.
  static Ref member(Reached& owner, PyObject* name, PyObject* number) {
    PyObject* object = owner.value.get();
    if (owner.kind == Kind::kModule) return held_by_module(owner, name);
    if (owner.kind == Kind::kDict) {
      PyObject* found = item_of(object, name);
      return Ref::share(found || number == names.none ? found : item_of(object, number));
    }
    if (owner.kind == Kind::kSequence && number != names.none)
      return Ref(PySequence_GetItem(object, PyLong_AsLongLong(number)));
    return Ref(PyObject_GetAttr(object, name));
  }

  bool add_state(std::span<const Step> steps, PyObject* model) {
    std::vector<Reached> reached;
    reached.reserve(1 + std::size(names.roots) + steps.size());
    reached.push_back({Ref::share(model), Kind::kModule});
    for (PyObject* root : names.roots) reached.push_back({Ref::share(root)});
    for (const Step& step : steps) {
      Ref value = member(reached[step.owner], step.name, step.number);
      if (!value) {
        PyErr_Clear();
        value = none();
      }
      Reached& next = reached.emplace_back();
      next.value = std::move(value);
      if (!add(next.value.get(), kAlone, next.kind)) return false;
    }
    return true;
  }

  bool add_identity(PyObject* object) {
    key_.add_address(object);
    return kept_ == nullptr || PyList_Append(kept_, object) == 0;
  }

  bool add_tensor(PyObject* object) {
    // Its place tells tied weights from untied ones.
    const auto earlier = std::ranges::find(tensors_, object, &Tensor::object);
    key_.add<int32_t>(earlier - tensors_.begin());
    if (earlier != tensors_.end()) return true;
    if (!read_tensor(object, tensors_.emplace_back())) return false;
    key_.add_type(tensors_.back());
    return !needs_gradients_ || !true_or_failed(Ref(PyObject_GetAttr(object, names.requires_grad)));
  }

  bool add_text(PyObject* text) {
    ssize_t size = 0;
    const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
    if (bytes == nullptr) {
      PyErr_Clear();
      return false;
    }
    key_.add(size);
    key_.add_bytes(bytes, size);
    return true;
  }

  bool add_dict(PyObject* dict, int depth) {
    PyObject* name = nullptr;
    PyObject* item = nullptr;
    for (ssize_t position = 0; PyDict_Next(dict, &position, &name, &item) != 0;) {
      if (!add(name, kAlone) || (depth != kAlone && !add(item, depth - 1))) return false;
    }
    key_.add_address(nullptr);
    return true;
  }

  bool add_sequence(PyObject* sequence, int depth) {
    const ssize_t size = PyObject_Size(sequence);
    key_.add(size);
    for (ssize_t i = 0; depth != kAlone && i < size; ++i) {
      const Ref item(PySequence_GetItem(sequence, i));
      if (!item) PyErr_Clear();
      if (!item || !add(item.get(), depth - 1)) return false;
    }
    return true;
  }

  bool add(PyObject* value, int depth) {
    Kind unused{};
    return add(value, depth, unused);
  }

  bool add(PyObject* value, int depth, Kind& kind) {
    if (value == names.none) return add_identity(value);
    PyObject* type = type_of(value);
    if (depth == 0 || !add_identity(type)) return false;
    kind = kind_of(type);
    int overflow = 0;
    switch (kind) {
      case Kind::kTensor:
        return add_tensor(value);
      case Kind::kDict:
        return add_dict(value, depth);
      case Kind::kSequence:
        return add_sequence(value, depth);
      case Kind::kText:
        return add_text(value);
      case Kind::kReal:
        key_.add(PyFloat_AsDouble(value));
        return true;
      case Kind::kInteger:
        key_.add(PyLong_AsLongLongAndOverflow(value, &overflow));
        return overflow == 0;
      case Kind::kNamed:
        return add_identity(value);
      default:
        return depth == kAlone;
    }
  }

  PyObject* kept_;
  Ref constructed_;
  bool needs_gradients_ = false;
  Key key_;
  std::vector<Tensor> tensors_;
};

}  // namespace hawkeye
