// program_line.cpp: see program_line.h.
//
// A callback written in Python would run the program's signal handlers, with no way to pass their
// exception through libingot. A long flush is just where Ctrl-C arrives, so this runs no bytecode.
#include "program_line.h"
#include "core.h"
#include "python_api.h"

#include <algorithm>
#include <cstdio>
#include <string_view>

namespace ingot
{
namespace
{

struct Libraries {
    std::vector<std::string> folders;
};

bool is_outside_libraries(std::string_view file)
{
    return !file.starts_with("<frozen ") &&
           std::ranges::none_of(immortal<Libraries>().folders, [&](const std::string &folder) {
               return file.starts_with(folder) &&
                      file.find("-packages/", folder.size()) == std::string_view::npos;
           });
}

// Returns whether it is the user's own line, which ends the search.
bool read_frame(PyObject *frame, ingot_line &out)
{
    PyObject *code = PyFrame_GetCode(frame);
    PyObject *name = PyObject_GetAttrString(code, "co_filename");
    PyObject *bytes = name ? PyUnicode_AsEncodedString(name, "utf-8", "replace") : nullptr;
    const char *file = bytes ? PyBytes_AsString(bytes) : nullptr;
    const bool counts = file && is_outside_libraries(file);
    const bool is_own = counts && std::string_view(file).find("-packages/") == std::string::npos;
    if (counts && !*out.file) {
        std::snprintf(out.file, sizeof out.file, "%s", file);
        out.number = PyFrame_GetLineNumber(frame);
    } else if (is_own) {
        std::snprintf(out.own_file, sizeof out.own_file, "%s", file);
        out.own_number = PyFrame_GetLineNumber(frame);
    }
    for (PyObject *object : {bytes, name, code})
        Py_DecRef(object);
    return is_own;
}

} // namespace

void find_lines_outside(std::vector<std::string> folders)
{
    immortal<Libraries>().folders = std::move(folders);
}

void locate_line(ingot_line *out)
{
    void *thread = PyGILState_GetThisThreadState();
    if (!thread)
        return;
    const int state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        PyObject *frame = PyThreadState_GetFrame(thread);
        while (frame && !read_frame(frame, *out)) {
            PyObject *caller = PyFrame_GetBack(frame);
            Py_DecRef(frame);
            frame = caller;
        }
        Py_DecRef(frame);
        PyErr_Clear();
    }
    PyGILState_Release(state);
}

} // namespace ingot
