"""The driver's selectors, types and constants agree with Apple's metal-cpp headers.

The harness is held to the driver's table in turn, so the two cannot share a mistake unseen.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TABLE = (ROOT / "core/backends/metal/methods.h").read_text()
ROWS = re.findall(r'X\((\w+), \w+, "(.+?)",[\s\\]*(.+?)\)', TABLE)
CONSTANTS = re.findall(r"^    (?:MTL|NS)(\w+) = (\d+),", TABLE, re.MULTILINE)

METHOD = re.compile(
    r"_INLINE ([^\n(]+?) (MTL|NS)::(\w+)(?:<[^>\n]*>)?::\w+\((.*)\)(?: const)?\n\{\n"
    r".*_PRIVATE_SEL\((\w+)\)(.*)\);\n\}"
)
C_TYPES = {
    "void": "void",
    "bool": "bool",
    "UInteger": "uint64_t",
    "uint64_t": "uint64_t",
    "Integer": "int64_t",
    "char*": "char *",
    "void*": "void *",
    "Error**": "objc_id *",
    "Size": "mtl_size",
    "OperatingSystemVersion": "ns_version",
}


@pytest.fixture(scope="module")
def headers():
    paths = sorted((ROOT / "build/metal/reference").rglob("*.hpp"))
    if not paths:
        pytest.skip("metal-cpp is absent; `make test-metal-reference` downloads it")
    return "\n".join(path.read_text() for path in paths)


@pytest.fixture(scope="module")
def methods(headers):
    """Maps (class, selector) to the C types of the result and of the arguments as they are sent."""
    selectors = dict(re.findall(r'_DEF_SEL\((\w+),\s*"(.+?)"\)', headers))
    enums = re.findall(r"_(?:ENUM|OPTIONS)\((?:NS::)?(\w+), (\w+)\)", headers)
    types = {name: C_TYPES.get(base) for base, name in enums} | C_TYPES

    def c_type(text):
        bare = re.sub(r"\b(const|class) |MTL::|NS::| ", "", text)
        return types.get(bare, "objc_id" if bare.endswith("*") else bare)

    found = {}
    for result, prefix, owner, parameters, selector, sent in METHOD.findall(headers):
        plain = re.sub(r"void \(\^(\w+)\)\(.*\)", r"Block* \1", parameters)
        declared = {name: kind for kind, name in re.findall(r"([^,]+?) (\w+)(?:,|$)", plain)}
        kinds = [result, *(declared.get(name, "?") for name in sent.split(", ")[1:])]
        receiver = prefix + owner.replace("Referencing", "Object")
        found[receiver, selectors.get(selector)] = [c_type(kind) for kind in kinds]
    return found


def test_the_whole_table_is_read():
    assert len(ROWS) == TABLE.count(" X(") > 0
    assert len(CONSTANTS) == TABLE.count(" = ") > 0


@pytest.mark.parametrize(("receiver", "selector", "types"), ROWS, ids=[row[1] for row in ROWS])
def test_method(methods, receiver, selector, types):
    assert methods[receiver, selector] == types.replace("const ", "").split(", ")


@pytest.mark.parametrize(("name", "value"), CONSTANTS)
def test_constant(headers, name, value):
    assert re.findall(rf"^\s+{name} = (\d+),", headers, re.MULTILINE) == [value]


@pytest.mark.parametrize(
    ("theirs", "ours"), [("Size", "mtl_size"), ("OperatingSystemVersion", "ns_version")]
)
def test_struct(headers, theirs, ours):
    body = re.search(rf"struct {theirs}\n\{{(.*?)\n\}}", headers, re.DOTALL)[1]
    fields = re.findall(r"(\w+) +(\w+?)(?:Version)?;", body)
    [kind] = {C_TYPES[kind] for kind, _ in fields}
    assert f"{kind} {', '.join(name for _, name in fields)};\n}} {ours};" in TABLE
