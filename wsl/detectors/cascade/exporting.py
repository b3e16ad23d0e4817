"""One ONNX file, from a photo's pixels to its final boxes.

PyTorch exports the model for one view. The graph around it does what `Layout.views`, `render_views`
and `CascadeOn.detect` do, in a loop that holds one tile at a time.
"""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from wsl.core.extras import extra
from wsl.core.files import write_whole
from wsl.detectors.cascade.decoding import MAX_IOU, MAX_TILED_BOXES
from wsl.detectors.cascade.layout import FILL, LEVEL_STEP, Layout, tile_step
from wsl.detectors.saved import THRESHOLD

with extra("onnx", "Exporting to ONNX"):
    import onnx
    import onnxscript  # noqa: F401  PyTorch's exporter needs it

OPSET, IR_VERSION = 18, 8  # the first whose Resize smooths as Pillow's does
LEVELS = 8  # of tiles; the last is wider than any photo

# Sizes are a width and a height, and `sides`, `steps` and `gaps` have a row for each level.
GRAPH = """
detector (uint8[height, width, 3] image) => (float[N, 4] boxes, int64[N] labels, float[N] scores) {
    shape = Shape(image)
    size = Gather(shape, x_and_y)
    size_twice = Concat<axis = 0>(size, size)
    photo_sides = Cast<to = 1>(size_twice)
    extent = Unsqueeze(photo_sides, zero)
    $LEVELS
    lacking = Sub(size, sides)
    spare = Max(lacking, zero)
    padded_spare = Add(spare, steps_less_one)
    gaps = Div(padded_spare, steps)
    along = Add(gaps, one)
    tiles = ReduceProd<keepdims = 0>(along, one)
    longest = ReduceMax(size)
    needed = Less(finer_sides, longest)
    used = Cast<to = 7>(needed)
    counts = Mul(tiles, used)
    ends = CumSum(counts, first_axis)
    firsts = Sub(ends, counts)
    total = ReduceSum<keepdims = 0>(counts)
    view_labels, view_boxes, view_scores = Loop(total, yes) <body = view (int64 number, bool going)
        => (bool still, int64[1, K] label, float[1, K, 4] box, float[1, K] score) {
        still = Identity(going)
        passed = LessOrEqual(ends, number)
        passed_levels = Cast<to = 7>(passed)
        level = ReduceSum<keepdims = 0>(passed_levels)
        first = Gather(firsts, level)
        place = Sub(number, first)
        level_along = Gather(along, level)
        columns = Gather(level_along, zero)
        column = Mod(place, columns)
        row = Div(place, columns)
        column_and_row = Concat<axis = 0>(column, row)
        level_spare = Gather(spare, level)
        level_gaps = Gather(gaps, level)
        shares = Max(level_gaps, one)
        scaled_corner = Mul(level_spare, column_and_row)
        corner = Div(scaled_corner, shares)
        side = Gather(sides, level)
        far_corner = Add(corner, side)
        corners = Concat<axis = 0>(corner, far_corner)
        window_row = Cast<to = 1>(corners)
        window = Unsqueeze(window_row, zero)

        inside = Slice(image, corner, far_corner, x_and_y)
        inside_side = Min(side, size)
        inside_float = Cast<to = 1>(inside_side)
        side_float = Cast<to = 1>(side)
        filled = Div(inside_float, side_float)
        view_float = Cast<to = 1>(view_size)
        exact_size = Mul(filled, view_float)
        rounded_size = Round(exact_size)
        whole_size = Cast<to = 7>(rounded_size)
        part_size = Max(whole_size, one)
        part_shape = Gather(part_size, x_and_y)
        planes = Transpose<perm = [2, 0, 1]>(inside)
        batch = Unsqueeze(planes, zero)
        target = Concat<axis = 0>(one, three, part_shape)
        part = Resize<mode = "cubic", antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1>(
            batch, , , target
        )
        beyond = Sub(view_size, part_size)
        pads = Concat<axis = 0>(zero, zero, beyond)
        pixels = Pad(part, pads, fill, width_and_height_axes)
        label, box, score = View(pixels, window, extent)
    }>

    all_labels = Reshape(view_labels, flat)
    all_boxes = Reshape(view_boxes, rows_of_four)
    all_scores = Reshape(view_scores, flat)
    real = GreaterOrEqual(all_labels, zero)
    real_labels = Compress(all_labels, real)
    real_boxes = Compress<axis = 0>(all_boxes, real)
    real_scores = Compress(all_scores, real)
    found = Shape(real_scores)
    limit = Min(found, max_boxes)
    best_scores, best = TopK(real_scores, limit)
    best_labels = Gather(real_labels, best)
    best_boxes = Gather(real_boxes, best)
    $KEPT
    labels = Gather(best_labels, kept)
    scores = Gather(best_scores, kept)
    fractions = Gather(best_boxes, kept)
    boxes = Mul(fractions, extent)
}
"""
WHOLE = {
    "$LEVELS": "sides = Unsqueeze(size, zero)",
    "$KEPT": """
        count = Squeeze(limit)
        step = Squeeze(one)
        kept = Range(first_axis, count, step)
    """,
}
# Boxes are in fractions, so adding its label to each parts the classes.
TILED = {
    "$LEVELS": "sides = Identity(tile_sides)",
    "$KEPT": """
        label_column = Unsqueeze(best_labels, one)
        offsets = Cast<to = 1>(label_column)
        parted = Add(best_boxes, offsets)
        batch_boxes = Unsqueeze(parted, zero)
        batch_scores = Unsqueeze(best_scores, x_and_y)
        chosen = NonMaxSuppression(batch_boxes, batch_scores, max_boxes, max_iou)
        kept = Gather<axis = 1>(chosen, box_column)
    """,
}


def write_onnx(model: nn.Module, layout: Layout, classes: list[str], file: Path) -> Path:
    """`model` is a `CascadeOn` in float32, on the CPU."""
    text = GRAPH
    for name, part in (TILED if layout.tile else WHOLE).items():
        text = text.replace(name, part)
    graph = onnx.parser.parse_graph(text)
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name)
        for name, value in _constants(layout).items()
        if name in text
    )
    (loop,) = (node for node in graph.node if node.op_type == "Loop")
    body, view = loop.attribute[0].g, _one_view(model, layout)
    body.node.pop()  # the call of `View`
    body.node.extend(view.node)
    body.initializer.extend(view.initializer)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    whole = onnx.helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="wsl"
    )
    metadata = {"classes": json.dumps(classes), "threshold": str(THRESHOLD)}
    onnx.helper.set_model_props(whole, metadata)
    write_whole(file, whole.SerializeToString())
    return file


def _constants(layout: Layout) -> dict[str, Any]:
    tiles = [layout.size[0]]  # a whole view takes no step, but ONNX Runtime warns of a step of 1
    if layout.tile:
        tiles = [layout.tile * LEVEL_STEP**level for level in range(LEVELS)]
    steps = np.array([[tile_step(side)] for side in tiles])
    return {
        "zero": [0],
        "one": [1],
        "three": [3],
        "flat": [-1],
        "yes": True,
        "first_axis": 0,
        "box_column": 2,
        "x_and_y": [1, 0],
        "width_and_height_axes": [3, 2],
        "rows_of_four": [-1, 4],
        "view_size": layout.size,
        "fill": np.uint8(FILL),
        "tile_sides": [[side, side] for side in tiles],
        "finer_sides": [0, *tiles[:-1]],
        "steps": steps,
        "steps_less_one": steps - 1,
        "max_boxes": [MAX_TILED_BOXES],
        "max_iou": np.array([MAX_IOU], np.float32),
    }


def _one_view(model: nn.Module, layout: Layout) -> onnx.GraphProto:
    """Its inner names get a prefix, so that none meets one of the graph around it."""
    (width, height), logger = layout.size, logging.getLogger("torch.onnx")
    example = (
        torch.zeros(1, 3, height, width, dtype=torch.uint8),
        torch.ones(1, 4),
        torch.ones(1, 4),
    )
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore", FutureWarning)
            program = torch.onnx.export(
                model,
                example,
                input_names=["pixels", "window", "extent"],
                output_names=["label", "box", "score"],
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    graph = program.model_proto.graph
    for node in graph.node:  # these hold the paths of source files
        node.ClearField("metadata_props")
    return onnx.compose.add_prefix_graph(graph, "view/", rename_inputs=False, rename_outputs=False)
