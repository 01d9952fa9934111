// python_api.h: the functions of CPython's stable ABI that the binding calls.
//
// They are declared here because many installations of Python come without its headers.
#pragma once

#include <c10/util/python_stub.h>

extern "C" {
void *PyGILState_GetThisThreadState();
int PyGILState_Ensure();
void PyGILState_Release(int state);
PyObject *PyThreadState_GetFrame(void *thread);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PyObject *PyFrame_GetCode(PyObject *frame);
PyObject *PyFrame_GetBack(PyObject *frame);
int PyFrame_GetLineNumber(PyObject *frame);
PyObject *PyUnicode_AsEncodedString(PyObject *text, const char *encoding, const char *errors);
char *PyBytes_AsString(PyObject *bytes);
PyObject *PyErr_Occurred();
void PyErr_Clear();
void Py_DecRef(PyObject *object);
}
