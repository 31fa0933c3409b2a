"""The exported program as an ONNX model, translated from JAX's own trace of it."""

import json
from collections.abc import Sequence

import jax
from jax.extend.core import Jaxpr, Literal, Var
from onnx import TensorProto, helper

from lscnet_jax.errors import LscnetError
from lscnet_jax.exporting.onnx_graph import INPUT, Graph, dtype_of, shape_of
from lscnet_jax.exporting.onnx_rules import RULES
from lscnet_jax.exporting.program import (
    LENGTH,
    description,
    output_names,
    program_of,
    waveform_spec,
)
from lscnet_jax.store.bundle import TrainedModel

_OPSET, _IR_VERSION = 18, 8


def _translate(graph: Graph, jaxpr: Jaxpr, inputs: Sequence[str]) -> list[str]:
    names = dict(zip(jaxpr.invars, inputs, strict=True))
    names |= zip(jaxpr.constvars, map(graph.constant, jaxpr.consts), strict=True)

    def name_of(atom: Var | Literal) -> str:
        return (
            graph.constant(atom.val, dtype_of(atom)) if isinstance(atom, Literal) else names[atom]
        )

    for equation in jaxpr.eqns:
        operands, kind = list(map(name_of, equation.invars)), equation.primitive.name
        if kind in ("jit", "custom_jvp_call"):
            inner = equation.params["jaxpr" if kind == "jit" else "call_jaxpr"]
            results = _translate(graph, inner, operands)
        elif kind in RULES:
            results = [RULES[kind](graph, equation, *operands)]
        else:
            raise NotImplementedError(f"the operation {kind}")
        names |= zip(equation.outvars, results, strict=True)
    return list(map(name_of, jaxpr.outvars))


def to_onnx(model: TrainedModel, all_outputs: bool) -> bytes:
    graph = Graph()
    try:
        traced = jax.make_jaxpr(program_of(model, all_outputs))(waveform_spec())
        results = _translate(graph, traced, [INPUT])
    except NotImplementedError as error:
        raise LscnetError(
            f"Under JAX {jax.__version__} this model uses {error}, which we cannot translate to "
            "ONNX. Export it as StableHLO instead."
        ) from None
    names = output_names(model, all_outputs)
    graph.nodes += [
        helper.make_node("Identity", [result], [name])
        for result, name in zip(results, names, strict=True)
    ]
    shapes = [
        [size if isinstance(size, int) else "windows" for size in shape_of(each)]
        for each in traced.outvars
    ]
    used = set(names)
    for node in reversed(graph.nodes):
        used.update(node.input if node.output[0] in used else ())
    proto = helper.make_model(
        helper.make_graph(
            [node for node in graph.nodes if node.output[0] in used],
            "lscnet",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [LENGTH])],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
                for name, shape in zip(names, shapes, strict=True)
            ],
            [constant for constant in graph.constants if constant.name in used],
        ),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="lscnet-jax",
    )
    helper.set_model_props(proto, {k: json.dumps(v) for k, v in description(model).items()})
    return proto.SerializeToString()
