"""Compiling a kernel, and calling it from a JAX program by XLA's foreign function interface."""

import functools
import threading
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np
from jaxtyping import Array
from llvmlite import ir

from lscnet_jax.models.cpu.native.code import INTEGER, POINTER, Buffer, Code, Integer, Pointer

Kernel = Callable[..., None]
"""Takes `Code`, then a `Buffer` for each input and for each output."""
Shape = tuple[int, ...]

# Byte offsets in the structures of xla/ffi/api/c_api.h, which is stable within a major version.
_INTERFACE_VERSION = (0, 6)
_FRAME_EXTENSION, _FRAME_INPUTS, _FRAME_OUTPUTS = 8, 72, 112
_EXTENSION_METADATA, _METADATA_VERSION = 24, (24, 28)
_BUFFER_DATA, _BUFFER_SHAPE = 24, 40
_compiling = threading.Lock()
_engines: list[Any] = []  # They own the machine code.


def _address(builder: Any, structure: Any, offset: int) -> Any:
    return builder.gep(structure, [ir.Constant(INTEGER, offset)], source_etype=ir.IntType(8))


def _field(builder: Any, structure: Any, offset: int, kind: Any = POINTER) -> Any:
    return builder.load(_address(builder, structure, offset), typ=kind)


def _buffers(code: Code, frame: Any, offset: int, ranks: Sequence[int]) -> list[Buffer]:
    builder = code.builder
    listed, buffers = _field(builder, frame, offset), []
    for number, rank in enumerate(ranks):
        buffer = _field(builder, listed, 8 * number)
        sizes = _field(builder, buffer, _BUFFER_SHAPE)
        shape = tuple(Integer(code, _field(builder, sizes, 8 * i, INTEGER)) for i in range(rank))
        buffers.append(Buffer(Pointer(code, _field(builder, buffer, _BUFFER_DATA)), shape))
    return buffers


def _handler(
    kernel: Kernel, lanes: int, input_ranks: Sequence[int], output_ranks: Sequence[int]
) -> ir.Module:
    """XLA calls it once to ask for the interface's version, and after that to run the kernel."""
    module, no_error = ir.Module(), ir.Constant(POINTER, None)
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), "handler")
    builder, [frame] = ir.IRBuilder(function.append_basic_block()), function.args
    extension = _field(builder, frame, _FRAME_EXTENSION)
    with builder.if_then(builder.icmp_unsigned("!=", extension, no_error)):
        metadata = _field(builder, extension, _EXTENSION_METADATA)
        for offset, number in zip(_METADATA_VERSION, _INTERFACE_VERSION, strict=True):
            builder.store(ir.Constant(ir.IntType(32), number), _address(builder, metadata, offset))
        builder.ret(no_error)
    kernel(
        code := Code(builder, lanes),
        *_buffers(code, frame, _FRAME_INPUTS, input_ranks),
        *_buffers(code, frame, _FRAME_OUTPUTS, output_ranks),
    )
    builder.ret(no_error)
    return module


def _machine_code(source: ir.Module) -> int:
    """The address of the module's handler."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    module, passes = llvm.parse_assembly(str(source)), llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    _engines.append(engine := llvm.create_mcjit_compiler(module, machine))
    engine.finalize_object()
    return engine.get_function_address("handler")


@functools.cache
def _registered(
    kernel: Kernel, lanes: int, input_ranks: Shape, output_ranks: Shape, **constants: object
) -> str:
    name = ".".join([kernel.__module__, kernel.__name__, *map(str, (lanes, *constants.values()))])
    source = _handler(functools.partial(kernel, **constants), lanes, input_ranks, output_ranks)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(CFUNCTYPE(None)(_machine_code(source))))
    return name


def call(
    kernel: Kernel,
    inputs: Sequence[Array | np.ndarray],
    *shapes: Shape,
    lanes: int,
    **constants: object,
) -> Sequence[Array]:
    """Outputs of these shapes, scratch space among them. One compilation serves all sizes.

    Nothing checks a kernel's addresses: its caller answers for the shapes.
    """
    ranks = tuple(x.ndim for x in inputs), tuple(map(len, shapes))
    with _compiling:
        name = _registered(kernel, lanes, *ranks, **constants)
    outputs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    run = jax.ffi.ffi_call(name, outputs, vmap_method="sequential")
    return run(*(x.astype(np.float32) for x in inputs))
