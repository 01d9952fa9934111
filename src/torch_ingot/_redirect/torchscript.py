"""Redirects the devices that TorchScript code and files name, which never pass through Python."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torch_ingot import _archives, _internals
from torch_ingot._redirect import asked
from torch_ingot._redirect.devices import INGOT, redirected

_QUESTIONS = frozenset({"prim::is_cuda", "prim::is_mps", "prim::type"})
_SOURCE_FILE = re.compile(r'File "(.+)", line')


def patch() -> None:
    # PyTorch hides it from 2.16 on. Pyro 1.9, and so scvi-tools, looks it up as it is imported.
    vars(torch.jit).setdefault("script", _internals.script)
    _archives.load_gpus_as_ingot()
    for maker in _internals.script_makers():
        maker.replace(_redirecting(maker.stock))


def _redirecting(make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def made(*args: Any, **kwargs: Any) -> Any:
        result = make(*args, **kwargs)
        for code in _internals.script_code_in(result):
            _answer_questions(code.graph)
            _redirect_code(code)
        return result

    return made


def _redirect_code(code: Any) -> None:
    graph = code.graph
    nodes = list(_nodes(graph))
    if any(node.kind() == "prim::CallFunction" for node in nodes):
        if not any(map(_names_a_gpu, _nodes(code.inlined_graph))):
            return
        _internals.inline_calls(graph)  # the only way to the functions of a loaded file
        nodes = list(_nodes(graph))
    for node in filter(_names_a_gpu, nodes):
        with graph.insert_point_guard(node):
            _redirect_node(graph, node)


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)


def _names_a_gpu(node: Any) -> bool:
    if node.kind() == "prim::Constant" and node.output().type().kind() == "DeviceObjType":
        return bool(redirected(node.s("value")) != node.s("value"))
    if node.kind() == "aten::device":  # unless it has been redirected already
        name = node.inputsAt(0).node()
        return name.kind() != "aten::replace" or not _is_the_word_ingot(name.inputsAt(2).node())
    return bool(node.kind() == "aten::cuda")


def _redirect_node(graph: Any, node: Any) -> None:
    if node.kind() == "prim::Constant":
        node.s_("value", redirected(node.s("value")))
    elif node.kind() == "aten::cuda":
        moved = graph.insert("aten::to", [node.input(), graph.insertConstant(INGOT)])
        node.output().replaceAllUsesWith(moved)
        node.destroy()
    else:
        name = node.inputsAt(0)
        for kind in ("cuda", "mps"):
            words = [graph.insertConstant(word) for word in (kind, "ingot")]
            name = graph.insert("aten::replace", [name, *words])
        node.replaceInput(0, name)


def _answer_questions(graph: Any) -> None:
    """The program's own code sees the GPU that it asked for, as in `idioms`."""
    nodes = list(_nodes(graph))
    questions = [node for node in nodes if node.kind() in _QUESTIONS]
    # Code that has been through here has the word too.
    if not questions or any(map(_is_the_word_ingot, nodes)):
        return
    sources = (_SOURCE_FILE.search(node.sourceRange()) for node in nodes)
    if all(asked.is_programs_file(source[1]) for source in sources if source):
        for question in questions:
            with graph.insert_point_guard(question):
                question.output().replaceAllUsesWith(_answer(graph, question))
            question.destroy()


def _is_the_word_ingot(node: Any) -> bool:
    is_word = node.kind() == "prim::Constant" and node.output().type().kind() == "StringType"
    return bool(is_word and node.s("value") == "ingot")


def _answer(graph: Any, question: Any) -> Any:
    """In terms of the device's type, so that a saved copy is right on stock PyTorch too."""
    is_flag = question.kind() != "prim::type"
    device = graph.insert("prim::device", [question.input()]) if is_flag else question.input()
    words = [graph.insertConstant(word) for word in ("ingot", asked.kind())]
    kind = graph.insert("aten::replace", [graph.insert("prim::type", [device]), *words])
    if not is_flag:
        return kind
    wanted = graph.insertConstant(question.kind().removeprefix("prim::is_"))
    return graph.insert("aten::eq", [kind, wanted])
