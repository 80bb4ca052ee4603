"""Say whether serving or training fits a device, and the largest batch and context that do.

example:
  symcount memory gpt2 --dtype bf16 --set B=32 --device h100
  symcount memory config.json --train --dtype bf16 --zero 3 --data-parallel 8 --device 80GiB
"""

import argparse

from symcount.cli import options as common
from symcount.cli import running

_DEVICES = {
    "data_parallel": "devices that ZeRO shards over",
    "tensor_parallel": "devices that share each matrix",
    "pipeline_parallel": "stages that share the blocks",
}


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["text", "json"])
    parser.add_argument("--device", help="h100, a100-80gb, l4, rtx4090…, or a size: 24GiB")
    parser.add_argument("--reserve", metavar="SIZE", help="set aside (default: 1GiB of a GPU)")
    running.add_setup(parser)
    group = parser.add_argument_group("training and parallelism")
    group.add_argument("--train", action="store_true", help="implied by each option of training")
    group.add_argument("--optimizer", help="adam (default), adamw, adam8bit, momentum, lion, sgd")
    group.add_argument(
        "--no-master-weights", action="store_true", help="keep no float32 copy of 16-bit weights"
    )
    group.add_argument("--zero", metavar="STAGE", type=int, help="ZeRO stage, 0 to 3 (3 is FSDP)")
    for name, text in _DEVICES.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, metavar="N", type=int, default=1, help=text)
    group.add_argument(
        "--sequence-parallel", action="store_true", help="split what tensor parallelism does not"
    )


def run(options: argparse.Namespace) -> int:
    from symcount.render import memory as views
    from symcount.render.law_records import memory_record

    of_training = (options.optimizer, options.no_master_weights, options.recompute, options.dropout)
    memory = common.load_model(options).memory(
        options.device,
        train=options.train or any(of_training) or options.zero is not None,
        reserve=options.reserve,
        optimizer=options.optimizer or "adam",
        master_weights=not options.no_master_weights,
        zero=options.zero or 0,
        sequence_parallel=options.sequence_parallel,
        **{name: getattr(options, name) for name in _DEVICES},
        **running.setup_of(options),
    )
    if options.format == "json":
        common.print_json(memory_record(memory))
    else:
        print(views.as_text(memory))
    return common.status_of(memory.ledger)
