"""How Lightning runs the training loop."""

import copy
import itertools
import logging
import math
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from torch import Tensor
from torch.nn import Module
from tqdm import tqdm

from pgmgnn.runtime.signals import restoring_handler
from pgmgnn.training.loop import Objective, Schedule


def run_trainer(
    network: Module,
    objective: Objective,
    schedule: Schedule,
    state_file: Path | None,
    show_progress: bool,
) -> float:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    timer = lightning.callbacks.Timer(
        None if schedule.time_limit is None else timedelta(seconds=schedule.time_limit),
        verbose=False,
    )
    device = next(network.parameters()).device
    resume = state_file if state_file is not None and state_file.exists() else None
    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    with (
        tqdm(total=1.0, desc="training", bar_format=bar_format, disable=not show_progress) as bar,
        tempfile.TemporaryDirectory() as empty_folder,
        warnings.catch_warnings(),
        _own_signals() as sigterm,
    ):
        # Lightning's advice on data loaders does not apply to batches made from the step number.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = lightning.Trainer(
            **_placement(device),
            # Under SLURM, Lightning resumes from any job's file that it finds in this folder.
            default_root_dir=empty_folder,
            max_steps=schedule.steps,
            gradient_clip_val=1.0,
            callbacks=[timer],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Lightning would end on SIGTERM with status 0, and reset the handler of every signal.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        run = _Run(network.train(), objective, schedule, timer, state_file, bar, sigterm)
        trainer.fit(run, ckpt_path=resume, weights_only=True)
    network.load_state_dict(run.best_weights)
    network.to(device).eval()  # Lightning leaves it on the CPU
    return run.best_error


class _Sigterm:
    """A request to end, which waits for the step to finish so that the progress can be saved."""

    def __init__(self) -> None:
        self.is_waiting = False
        self.handler = signal.getsignal(signal.SIGTERM)

    def __call__(self, *_: object) -> None:
        self.is_waiting = True

    def deliver(self) -> None:
        """Run the program's own handler, or else exit with the status that a shell would give."""
        self.is_waiting = False
        if not callable(self.handler):
            raise SystemExit(128 + signal.SIGTERM)
        self.handler(signal.SIGTERM, None)


@contextmanager
def _own_signals() -> Iterator[_Sigterm]:
    """Hold back SIGTERM, and let Ctrl-C raise `KeyboardInterrupt` as it does elsewhere."""
    sigterm = _Sigterm()
    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            handlers.enter_context(restoring_handler(signal.SIGINT))
            if sigterm.handler not in (signal.SIG_IGN, None):
                handlers.enter_context(restoring_handler(signal.SIGTERM))
                signal.signal(signal.SIGTERM, sigterm)
        try:
            yield sigterm
        except SystemExit as error:
            # Lightning answers Ctrl-C by ignoring any more of them, and ending the program.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            raise
    if sigterm.is_waiting:
        sigterm.deliver()


def _placement(device: torch.device) -> dict[str, Any]:
    """The environment is named, or Lightning would take a SLURM job's tasks for its own."""
    if not torch.distributed.is_torchelastic_launched():
        return {
            "accelerator": device.type,
            "devices": 1 if device.index is None else [device.index],
            "plugins": [LightningEnvironment()],
        }
    per_node = int(os.environ["LOCAL_WORLD_SIZE"])
    return {
        "accelerator": device.type,
        "devices": per_node,
        "num_nodes": int(os.environ["WORLD_SIZE"]) // per_node,
        "strategy": "ddp_find_unused_parameters_true",  # Psi and Phi take turns
        "plugins": [TorchElasticEnvironment()],
    }


class _Run(lightning.LightningModule):
    def __init__(
        self,
        network: Module,
        objective: Objective,
        schedule: Schedule,
        timer: lightning.callbacks.Timer,
        state_file: Path | None,
        bar: tqdm,
        sigterm: _Sigterm,
    ) -> None:
        super().__init__()
        self.network = network
        self.objective = objective
        self.schedule = schedule
        self.timer = timer
        self.state_file = state_file
        self.bar = bar
        self.sigterm = sigterm
        self.made_at = time.monotonic()
        self.first_step = 0
        self.validations_done = 0
        self.best_error = math.inf
        self.best_weights = copy.deepcopy(network.state_dict())

    @property
    def progress(self) -> float:
        by_steps = self.global_step / self.schedule.steps
        by_time = self.timer.time_elapsed() / (self.schedule.time_limit or math.inf)
        progress = 1.0 if self.trainer.should_stop else min(1.0, max(by_steps, by_time))
        return self.trainer.strategy.broadcast(progress)  # the processes' clocks differ

    def train_dataloader(self) -> Iterator[Any]:
        processes = self.trainer.world_size
        first = self.first_step * processes + self.global_rank
        return map(self.objective.batch, itertools.count(first, processes))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.schedule.optimizer(self.parameters(), self.schedule.learning_rate)

    def on_train_start(self) -> None:
        # Lightning's timer leaves out its own start, which takes seconds the first time.
        elapsed = self.timer.time_elapsed() + time.monotonic() - self.made_at
        self.timer.load_state_dict({"time_elapsed": {"train": elapsed}})
        if self.global_step == 0:
            self._validate()

    def training_step(self, batch: Any) -> Tensor:
        warm_up = min(1.0, (self.global_step + 1) / 30)
        decay = 0.01 + 0.99 * (1 + math.cos(math.pi * self.progress)) / 2
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.schedule.learning_rate * warm_up * decay
        loss = self.objective.loss(batch, self.global_step)
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is {loss.item()} at step {self.global_step}")
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        progress = self.progress
        if self.trainer.is_global_zero:
            self.bar.update(progress - self.bar.n)
        due = int(progress * self.schedule.validations)
        if due > self.validations_done:
            self.validations_done = due
            self._validate()
            self._save()
        # All processes must stop at the same step, whichever of them got the signal.
        if self.trainer.strategy.reduce_boolean_decision(self.sigterm.is_waiting, all=False):
            self._save()
            if self.trainer.is_global_zero:
                fate = "the same call resumes it" if self.state_file else "it has no run_folder"
                tqdm.write(
                    f"SIGTERM came at step {self.global_step} of training; {fate}", sys.stderr
                )
            self.sigterm.deliver()

    def _save(self) -> None:
        if self.state_file is not None:
            self.trainer.save_checkpoint(self.state_file, weights_only=False)

    def _validate(self) -> None:
        self.network.eval()
        with torch.no_grad():
            error = float(self.objective.validation_error())
        self.network.train()
        if error < self.best_error:
            self.best_error, self.best_weights = error, copy.deepcopy(self.network.state_dict())
        self.bar.set_postfix_str(
            f"validation {error:.4g}, best {self.best_error:.4g}", refresh=False
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["run"] = (self.validations_done, self.best_error, self.best_weights)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.validations_done, self.best_error, self.best_weights = checkpoint["run"]
        self.first_step = checkpoint["global_step"]
