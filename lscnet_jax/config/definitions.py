"""A checksum of one definition in a Python file, so that editing a part makes another run."""

import ast
from pathlib import Path

import xxhash

_Definition = ast.FunctionDef | ast.ClassDef


def _names(statement: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in nodes if isinstance(node.ctx, context)}


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    if "__name__" in _names(statement, ast.Load):  # What only a script does.
        return set()
    return _names(statement, ast.Store)


def checksum_of(path: Path, symbol: str) -> str:
    """Of `symbol` and all in its file that it uses, without comments, docstrings and layout."""
    statements = ast.parse(path.read_bytes()).body if path.suffix == ".py" else []
    needed, count = {symbol}, 0
    while count < len(needed):
        count = len(needed)
        used = [statement for statement in statements if _defined(statement) & needed]
        needed = needed.union(*(_names(statement, ast.Load) for statement in used))
    module = ast.Module([each for each in statements if _defined(each) & needed], [])
    for node in ast.walk(module):
        if isinstance(node, _Definition) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return xxhash.xxh32_hexdigest(ast.unparse(module).encode())
