#pragma once

#include <sys/types.h>

#include <utility>

// The part of CPython's stable ABI (3.10) that is used. It is declared here so that building needs
// no Python headers, and one build serves every Python.

extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
struct PyObject {
  ssize_t references;
  PyObject* type;
};
struct PyThreadState;
struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* arguments, ssize_t count);
  int flags;
  const char* doc;
};
constexpr int kFastCall = 0x80;
constexpr unsigned long kHeapType = 1UL << 9;
constexpr unsigned long kIntegerSubclass = 1UL << 24;
constexpr unsigned long kListSubclass = 1UL << 25;
constexpr unsigned long kTupleSubclass = 1UL << 26;
constexpr unsigned long kTextSubclass = 1UL << 28;
constexpr unsigned long kDictSubclass = 1UL << 29;

void _Py_Dealloc(PyObject*);  // NOLINT(bugprone-reserved-identifier)
PyObject* Py_BuildValue(const char* format, ...);
void PyErr_Clear();
PyObject* PyErr_Occurred();
void PyErr_Fetch(PyObject** type, PyObject** value, PyObject** traceback);
void PyErr_Restore(PyObject* type, PyObject* value, PyObject* traceback);
PyThreadState* PyEval_SaveThread();
void PyEval_RestoreThread(PyThreadState*);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
void* PyCapsule_GetPointer(PyObject*, const char* name);

unsigned long PyType_GetFlags(PyObject*);
int PyType_IsSubtype(PyObject*, PyObject*);
int PyObject_IsTrue(PyObject*);
PyObject* PyObject_GetAttr(PyObject*, PyObject* name);
PyObject* PyObject_GenericGetDict(PyObject*, void*);
PyObject* PyObject_CallNoArgs(PyObject*);
PyObject* PyObject_CallObject(PyObject*, PyObject* arguments);
PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
ssize_t PyObject_Size(PyObject*);

PyObject* PyLong_FromLongLong(long long);
long long PyLong_AsLongLong(PyObject*);
long long PyLong_AsLongLongAndOverflow(PyObject*, int* overflow);
void* PyLong_AsVoidPtr(PyObject*);
double PyFloat_AsDouble(PyObject*);
const char* PyUnicode_AsUTF8AndSize(PyObject*, ssize_t* size);
PyObject* PyBytes_FromStringAndSize(const char*, ssize_t size);
char* PyBytes_AsString(PyObject*);

PyObject* PySequence_GetItem(PyObject*, ssize_t);
PyObject* PyTuple_GetItem(PyObject*, ssize_t);
PyObject* PyList_New(ssize_t);
PyObject* PyList_AsTuple(PyObject*);
int PyList_Append(PyObject*, PyObject*);
PyObject* PyDict_GetItemWithError(PyObject*, PyObject* key);
int PySet_Contains(PyObject*, PyObject* key);
int PyDict_Next(PyObject*, ssize_t* position, PyObject** key, PyObject** value);
// NOLINTEND(readability-identifier-naming)
}

namespace hawkeye {

/// Owns one reference, or is null because an exception is set.
class Ref {
 public:
  Ref() = default;
  explicit Ref(PyObject* owned) : object_(owned) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && --object_->references == 0) _Py_Dealloc(object_);
  }

  static Ref share(PyObject* borrowed) {
    if (borrowed != nullptr) ++borrowed->references;
    return Ref(borrowed);
  }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  PyObject* object_ = nullptr;
};

template <class... Objects>
Ref call(PyObject* function, Objects*... arguments) {
  if constexpr (sizeof...(arguments) == 0) return Ref(PyObject_CallNoArgs(function));
  return Ref(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

/// Borrowed from the object.
inline PyObject* type_of(PyObject* object) { return object->type; }

/// Of a tuple or bytes: `ob_size`.
inline ssize_t size_of(const PyObject* object) {
  return *reinterpret_cast<const ssize_t*>(object + 1);
}

inline long long integer_at(PyObject* tuple, ssize_t index) {
  return PyLong_AsLongLong(PyTuple_GetItem(tuple, index));
}

/// Borrowed, or null. For keys whose hash cannot fail.
inline PyObject* item_of(PyObject* dict, PyObject* key) {
  return PyDict_GetItemWithError(dict, key);
}

/// True also if the call that made `result` failed, whose exception is dropped.
inline bool true_or_failed(const Ref& result) {
  if (!result) PyErr_Clear();
  return !result || PyObject_IsTrue(result.get()) != 0;
}

/// `tests` is a tuple of functions.
inline bool is_any_on(PyObject* tests) {
  for (ssize_t i = 0; i < size_of(tests); ++i) {
    if (true_or_failed(call(PyTuple_GetItem(tests, i)))) return true;
  }
  return false;
}

}  // namespace hawkeye
