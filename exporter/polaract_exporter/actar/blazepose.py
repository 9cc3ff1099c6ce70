"""BlazePose from TensorFlow Lite to ONNX. Its few operators need no TensorFlow."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from polaract_exporter.onnx_export import OPSET

_OUTPUTS = ("blazepose_landmarks", "blazepose_presence", "blazepose_mask")
_DTYPES = {0: np.float32, 1: np.float16, 2: np.int32}


class TfliteConverter:
    """Maps keep their channels first, as ONNX wants, until they are reshaped."""

    def __init__(self, content: bytes) -> None:
        self._model = tflite.Model.GetRootAs(content)
        self._graph = self._model.Subgraphs(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._values: dict[int, Any] = {self._graph.Inputs(0): "picture"}

    def convert(self) -> onnx.ModelProto:
        for operator in map(self._graph.Operators, range(self._graph.OperatorsLength())):
            kind = tflite.opcode2name(
                self._model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
            )
            inputs = [self._value(index) for index in operator.InputsAsNumpy()]
            shape = self._graph.Tensors(operator.Outputs(0)).ShapeAsNumpy().tolist()
            self._values[operator.Outputs(0)] = self._operate(kind, operator, inputs, shape)
        for place, name in enumerate(_OUTPUTS):
            source = self._values[self._graph.Outputs(place)]
            self._nodes.append(helper.make_node("Identity", [source], [name]))

        real = onnx.TensorProto.FLOAT
        picture = helper.make_tensor_value_info("picture", real, [1, 3, 256, 256])
        outputs = [helper.make_tensor_value_info(name, real, None) for name in _OUTPUTS]
        graph = helper.make_graph(self._nodes, "blazepose", [picture], outputs, self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8
        )
        # Without the heads that nothing reads.
        inferred = onnx.shape_inference.infer_shapes(model)
        return onnx.utils.Extractor(inferred).extract_model(["picture"], list(_OUTPUTS))

    def _operate(self, kind: str, operator: Any, inputs: list[Any], shape: list[int]) -> Any:
        x = inputs[0]
        match kind:
            case "DEQUANTIZE":
                return x.astype(np.float32)
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                deep = kind != "CONV_2D"
                options = _options(operator, "DepthwiseConv2D" if deep else "Conv2D")
                kernel = inputs[1].transpose((3, 0, 1, 2) if deep else (0, 3, 1, 2))
                groups = len(kernel) if deep else 1
                y = self._node("Conv", x, kernel, inputs[2], group=groups, **_window(options))
                return self._activated(y, options)
            case "MAX_POOL_2D":
                options = _options(operator, "Pool2D")
                size = [options.FilterHeight(), options.FilterWidth()]
                return self._node("MaxPool", x, kernel_shape=size, **_window(options))
            case "ADD":
                return self._activated(self._node("Add", *inputs), _options(operator, "Add"))
            case "PAD":
                return self._node("Pad", x, inputs[1][[0, 3, 1, 2]].T.ravel().astype(np.int64))
            case "RESIZE_BILINEAR":
                centred = _options(operator, "ResizeBilinear").HalfPixelCenters()
                mode = {"coordinate_transformation_mode": "half_pixel" if centred else "asymmetric"}
                sides = np.array(shape, np.int64)[[0, 3, 1, 2]]
                return self._node("Resize", x, "", "", sides, mode="linear", **mode)
            case "RESHAPE":
                last = self._node("Transpose", x, perm=[0, 2, 3, 1])
                return self._node("Reshape", last, np.array(shape, np.int64))
            case "LOGISTIC":
                return self._node("Sigmoid", x)
        raise NotImplementedError(kind)

    def _activated(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.RELU:
                return self._node("Relu", x)
            case tflite.ActivationFunctionType.RELU6:
                return self._node("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        return x

    def _value(self, index: int) -> str | NDArray[Any]:
        if index not in self._values:
            tensor = self._graph.Tensors(index)
            content = self._model.Buffers(tensor.Buffer()).DataAsNumpy()
            self._values[index] = content.view(_DTYPES[tensor.Type()]).reshape(
                tensor.ShapeAsNumpy()
            )
        value: str | NDArray[Any] = self._values[index]
        return value

    def _node(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names, output = [], f"x{len(self._nodes)}"
        for place, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{output}_{place}")
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(value, names[-1]))
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output


def _options(operator: Any, name: str) -> Any:
    options, table = getattr(tflite, f"{name}Options")(), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _window(options: Any) -> dict[str, Any]:
    # NOTSET pads nothing, like VALID, and lets ONNX Runtime fold a Pad before it into the layer.
    padding = "SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "NOTSET"
    return {"strides": [options.StrideH(), options.StrideW()], "auto_pad": padding}


def convert_blazepose(weights: Path, out: Path) -> None:
    onnx.save(TfliteConverter(weights.read_bytes()).convert(), out)


def drop_mask(graph: Path, out: Path) -> None:
    """The same landmarks, in two thirds of the time."""
    onnx.utils.extract_model(graph, out, ["picture"], list(_OUTPUTS[:2]))
