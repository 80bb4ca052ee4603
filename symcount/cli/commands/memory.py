"""Say whether serving or training fits a device, and the largest batch and context that do.

example:
  symcount memory gpt2 --dtype bf16 --set B=32 --device h100
  symcount memory config.json --train --dtype bf16 --zero 3 --data-parallel 8 --device 80GiB
"""

import argparse
from typing import Any

from symcount.cli import flags, metric_flags, output

_DEVICES = {
    "data_parallel": "devices that ZeRO shards over",
    "tensor_parallel": "devices that share each matrix",
    "pipeline_parallel": "stages that share the blocks",
}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_format(parser)
    add_plan(parser)


def add_plan(parser: argparse.ArgumentParser) -> None:
    """The flags that `plot --kind memory` shares."""
    parser.add_argument("--device", help="h100, a100-80gb, l4, rtx4090…, or a size: 24GiB")
    parser.add_argument("--reserve", metavar="SIZE", help="set aside (default: 1GiB of a GPU)")
    metric_flags.add_setup(parser)
    group = parser.add_argument_group("training and parallelism")
    group.add_argument("--train", action="store_true", help="implied by each option of training")
    group.add_argument("--optimizer", help="adam (default), adamw, adam8bit, momentum, lion, sgd")
    group.add_argument(
        "--no-master-weights", action="store_true", help="keep no float32 copy of 16-bit weights"
    )
    group.add_argument("--zero", metavar="STAGE", type=int, help="ZeRO stage, 0 to 3 (3 is FSDP)")
    for name, text in _DEVICES.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, metavar="N", type=int, help=text)
    group.add_argument(
        "--sequence-parallel", action="store_true", help="split what tensor parallelism does not"
    )


def plan_of(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `Model.memory` for the flags that were given."""
    names = ("device", "reserve", "train", "optimizer", "zero", "sequence_parallel", *_DEVICES)
    plan = flags.given(options, *names, *metric_flags.setup_of(options))
    return plan | {"master_weights": False} if options.no_master_weights else plan


def run(options: argparse.Namespace) -> int:
    from symcount.render.law_records import memory_record

    memory = flags.load_model(options).memory(**plan_of(options))
    if options.format == "json":
        flags.print_json(memory_record(memory))
    else:
        print(memory)
    return flags.status_of(memory.ledger)
