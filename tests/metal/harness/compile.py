"""Checks Metal Shading Language and compiles it: compile.py SOURCE OBJECT TARGET LINKER.

clang's C++ for OpenCL enforces the address spaces. The rules that it lacks are checked here, on
the preprocessed tokens.
"""

# This runs once for each kernel, and importing pathlib would slow it.
# ruff: noqa: PTH107, PTH104, PTH123

import os
import re
import sys

HERE = __file__.rpartition("/")[0]
SLOTS = 31
TOKEN = re.compile(
    r'^#.*|"(?:\\.|[^"])*"|\.?\d(?:[eEpP][+-]|[\w.])*|\w+|::|&&|[*&]=|\S', re.MULTILINE
)
VECTOR = re.compile(r"(u?(char|short|int|long)|half|float)[234]$")
BUILT_IN_TYPE = re.compile(
    r"(u?(char|short|int|long)|half|float|bool)[234]?$|u?int\d+_t$|void$|unsigned$|simdgroup_\w+x8$"
)
SPACES = {"device", "constant", "threadgroup", "thread"}
QUALIFIERS = {"const", "volatile", "signed", "unsigned", "struct"}
BANNED = {"double", "goto", "new", "delete", "virtual", "register", "try", "throw", "noexcept"}
ALLOWED_EXTENSIONS = {"__attribute__", "__restrict"}
BUILT_INS = {
    "threadgroup_position_in_grid": "group",
    "thread_position_in_threadgroup": "index",
    "thread_index_in_threadgroup": "index",
    "thread_position_in_grid": "group * size + index",
    "threadgroups_per_grid": "count",
    "threads_per_threadgroup": "size",
    "simdgroup_index_in_threadgroup": "index / 32",
    "thread_index_in_simdgroup": "index % 32",
}
KERNEL = re.compile(r"\bkernel\s+void\s+(\w+)\s*\(([^{]*)\)\s*\{")
PARAMETER = re.compile(
    r"\s*(.*?)\s*\w+\s*\[\[\s*(\w+)\s*(?:\(\s*(\d+)\s*\))?\s*\]\]\s*$", re.DOTALL
)

PREPROCESS = ["cc", "-E", "-x", "c++", "-std=c++14", "-undef", "-nostdinc", "-w"]
PREPROCESS += ["-D__METAL_VERSION__=310", "-D__METAL__"]
COMPILE = [
    *("clang", "-c", "-x", "cl", "-cl-std=clc++2021", "-cl-no-stdinc", "-nostdinc", f"-I{HERE}"),
    # Structs cannot be copied without the generic address space, which check_pointer keeps out.
    *("-Xclang", "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space"),
    *("-fPIC", "-fno-stack-protector"),
    *("-Werror=pre-c++17-compat", "-Werror=unknown-attributes", "-Werror=return-type"),
    # Metal saturates a float that does not fit its integer.
    *("-fno-strict-float-cast-overflow", "-ftrivial-auto-var-init=pattern"),
    "-fsanitize=thread,signed-integer-overflow,integer-divide-by-zero,array-bounds",
    *("-fno-sanitize-recover=all", "-fno-sanitize-thread-func-entry-exit"),
]
# Metal contracts across statements and calls, which takes the optimiser. Only one spelling of the
# pragma is known to stop it, and the others are dropped.
CONTRACTION_OFF = re.compile(r"^#pragma METAL fp contract\(off\)$", re.MULTILINE)
OTHER_PRAGMA = re.compile(r"^#pragma (STDC|OPENCL|clang fp) .*", re.MULTILINE)
SEPARATE = ["-O0", "-ffp-contract=off"]
CONTRACTED = ["-O2", "-ffp-contract=fast"]
LINK = ["-shared", "-Bsymbolic", "-s", "-z", "noseparate-code"]


def require(condition, problem):
    if not condition:
        sys.exit(f"error: {problem}")


def declared_types(tokens):
    names = set()
    for i, token in enumerate(tokens):
        if token in {"struct", "class", "typename", "using"}:
            names.add(tokens[i + 1])
        elif token == "typedef":
            end = i
            depth = 0
            while depth or tokens[end] != ";":
                depth += (tokens[end] == "{") - (tokens[end] == "}")
                end += 1
            names.add(tokens[end - 1])
    return names


def check_pointer(tokens, at, types):
    """The `*` or `&` at `at` needs an address space if it follows a type."""
    specifiers = set()
    for token in reversed(tokens[max(at - 8, 0) : at]):
        if token not in SPACES | QUALIFIERS | types and not BUILT_IN_TYPE.match(token):
            break
        specifiers.add(token)
    require(
        not specifiers or specifiers & SPACES,
        f"a pointer or reference has no address space: {' '.join(tokens[at - 1 : at + 2])}",
    )


def check_vector_cast(tokens, opening):
    """OpenCL's vector literal compiles in Metal too, but as a comma expression."""
    depth = 0
    for token in tokens[opening:]:
        depth += (token == "(") - (token == ")")
        if depth == 0:
            return
        require(depth > 1 or token != ",", "an OpenCL vector literal")


def check_tokens(text):
    tokens = ["", *(t for t in TOKEN.findall(text) if t[0] != "#"), "", ""]
    types = declared_types(tokens)
    for i, token in enumerate(tokens[1:-2], 1):
        before, after = tokens[i - 1], tokens[i + 1]
        foreign = token.startswith(("__", "harness_")) and token not in ALLOWED_EXTENSIONS
        require(token not in BANNED and not foreign, f"Metal has no '{token}'")
        is_long_long = token[0].isdigit() and token.lower().endswith(("ll", "llu"))
        require(not is_long_long and (token, after) != ("long", "long"), "Metal has no 'long long'")
        if token in {"*", "&"}:
            check_pointer(tokens, i, types)
        elif token == "[":
            is_lambda = before in {"=", "(", ",", "return"} and after != "["
            require(not is_lambda, "Metal 3.1 has no lambdas")
        elif before == "(" and after == ")" and VECTOR.match(token):
            check_vector_cast(tokens, i + 2)
        elif before == "." and re.match(r"s[0-3]+$|even$|odd$", token):
            require(False, f"'.{token}' selects from a vector only in OpenCL")


def buffer_argument(kind, slot):
    """The parameter's value, and its row in the table that execute.h describes."""
    words = set(re.findall(r"\w+", kind))
    require(slot < SLOTS, f"buffer {slot} does not exist")
    require(
        kind[-1] in "*&" and words & {"device", "constant"},
        f"buffer {slot} is not in the device or constant address space",
    )
    value = f"{'*' * (kind[-1] == '&')}({kind[:-1]} *)harness_slot({slot})"
    return value, f"sizeof({kind[:-1]}), {int(not words & {'const', 'constant'})}"


def entry_point(name, parameters):
    """C functions through which the harness describes and calls a kernel."""
    arguments = []
    rows = {}
    for parameter in re.sub(r"^#.*", "", parameters, flags=re.MULTILINE).split(","):
        match = PARAMETER.match(parameter)
        require(match, f"the parameter '{parameter.strip()}' needs one attribute")
        kind, attribute, slot = match.groups()
        if attribute == "buffer":
            require(int(slot) not in rows, f"buffer {slot} is declared twice")
            value, rows[int(slot)] = buffer_argument(kind, int(slot))
        else:
            require(attribute in BUILT_INS, f"unknown attribute '{attribute}'")
            require(kind.split()[-1] in {"uint", "ushort"}, f"'{attribute}' cannot be a {kind}")
            value = BUILT_INS[attribute]
        arguments.append(value)
    table = ", ".join(rows.get(slot, "0, 0") for slot in range(SLOTS))
    return f"""
extern "C" constant uint harness_parameters_{name}[] = {{{table}}};
extern "C" void harness_run_{name}(uint group, uint index, uint count, uint size)
{{ {name}({", ".join(arguments)}); }}
"""


def translate(text):
    check_tokens(text)
    text = OTHER_PRAGMA.sub("", text)
    entries = [entry_point(*match.groups()) for match in KERNEL.finditer(text)]
    text = KERNEL.sub(lambda match: re.sub(r"\[\[.*?\]\]", "", match[0]), text)
    return text.replace("#pragma include_stdlib", "#include <metal_stdlib>") + "".join(entries)


def run(command, text=""):
    """Feeds `text` to a command that prints nothing but its errors."""
    reader, writer = os.pipe()
    child = os.posix_spawnp(
        command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)]
    )
    os.close(reader)
    with open(writer, "w") as pipe:
        pipe.write(text)
    require(os.waitpid(child, 0)[1] == 0, f"{command[0]} failed")


def main(source_path, object_path, target, linker):
    machine = [f"--target={target}", *(["-mf16c", "-mfma"] if "x86_64" in target else [])]
    draft = f"{object_path}.{os.getpid()}"
    with open(source_path) as file:
        source = file.read().replace("#include <metal_stdlib>", "#pragma include_stdlib")
    run([*PREPROCESS, "-", "-o", draft], f'#line 1 "{source_path}"\n{source}')
    with open(draft) as file:
        text = file.read()
    rounding = SEPARATE if CONTRACTION_OFF.search(text) else CONTRACTED
    run([*COMPILE, *machine, *rounding, "-", "-o", draft + ".o"], translate(text))
    run([linker, *LINK, draft + ".o", "-o", draft])
    os.remove(draft + ".o")
    os.rename(draft, object_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
