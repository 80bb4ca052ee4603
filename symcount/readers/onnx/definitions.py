"""ONNX's own definition of a rare operator in terms of others. Only this loads the package."""

from typing import Any


def standard_function(node: Any, opset: int) -> Any:
    """The `FunctionProto` for a standard node, or `None` if its operator has none."""
    import onnx

    try:
        schema: Any = onnx.defs.get_schema(node.op_type, opset)
        plain, fitted = (
            [version for version in versions if version <= opset]
            for versions in (
                schema.function_opset_versions,
                schema.context_dependent_function_opset_versions,
            )
        )
        if plain:
            body = schema.get_function_with_opset_version(max(plain))
        elif fitted:  # to the attributes, and to the types, which change no shape
            floats = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
            body = schema.get_context_dependent_function_with_opset_version(
                max(fitted),
                node.SerializeToString(),
                [floats.SerializeToString()] * len(node.input),
            )
        else:
            return None
    except (onnx.defs.SchemaError, RuntimeError, ValueError, TypeError, IndexError):
        return None
    function = onnx.FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function if function.node else None
