"""The training loop."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn
from torch.nn import functional

from polaract.errors import SettingError
from polaract.heap import keep_all_freed_memory
from polaract.parallel import usable_cores
from polaract.progress import console, track
from polaract.training.unknown import fit_temperature
from polaract_exporter.checkpoint import Checkpoint
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.network import Network

DEFAULT_EPOCHS = 20
LEAST_WINDOWS = 5000
SAVE_EVERY_S = 15.0
_GROUP_VALUES = 1_000_000


def step_count(recipe: StpNetRecipe, clips: int) -> int:
    windows = recipe.epochs * clips if recipe.epochs else max(DEFAULT_EPOCHS * clips, LEAST_WINDOWS)
    return math.ceil(windows / recipe.batch)


class Trainer(nn.Module):
    """A module, so that what validation found is saved and resumed with the weights."""

    validation_top1: Tensor
    temperature: Tensor

    def __init__(self, network: Network, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.network, self._recipe, self._checkpoint = network, network.recipe, checkpoint
        self.register_buffer("validation_top1", torch.tensor(math.nan))
        self.register_buffer("temperature", torch.ones(()))
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        # bfloat16 has float32's range, so gradients need no scaling. Emulated, it is slower.
        self._mixed = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self._device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        if self._recipe.size.width // self._recipe.shrink < 200:  # Larger can't spare the memory.
            keep_all_freed_memory()
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        torch.backends.cudnn.deterministic = True
        self.to(self._device)
        for module in network.modules():
            if isinstance(module, nn.Conv3d):
                module.to(memory_format=torch.channels_last_3d)
        learning = [p for p in network.parameters() if p.requires_grad]
        decay = self._recipe.weight_decay
        self._optimizer = (
            torch.optim.AdamW(learning, weight_decay=decay, fused=True)
            if self._recipe.optimizer == "adamw"
            else torch.optim.SGD(learning, momentum=0.9)
        )

    def fit(self, training: WindowDataset, validation: WindowDataset, both: WindowDataset) -> None:
        """The validation clips calibrate the scores, and then join in for the `refit` share."""
        steps = step_count(self._recipe, len(both))
        validate_at = max(round(steps * (1 - self._recipe.refit)), 1)
        if done := self._checkpoint.restore(self, self._optimizer):
            console.print(f"Resuming at step {done} of {steps}")
        saved_s = time.monotonic()
        with ThreadPoolExecutor(1) as loader:

            def load(step: int) -> tuple[list[Tensor], Tensor]:
                return (training if step < validate_at else both).batch(step)

            coming = loader.submit(load, done)
            for step in track(range(done, steps), f"Training on {self._device}", steps, done):
                batch, coming = coming.result(), loader.submit(load, step + 1)
                self._learn(*batch, training.class_weights, step, steps)
                if step + 1 == validate_at and len(validation):
                    self._validate(validation)
                if time.monotonic() - saved_s > SAVE_EVERY_S or step + 1 == steps:
                    self._checkpoint.save(step + 1, self, self._optimizer)
                    saved_s = time.monotonic()
        self.network.temperature.copy_(self.temperature)
        self.network.cpu().eval()

    def _learn(
        self, windows: list[Tensor], targets: Tensor, weights: Tensor, step: int, steps: int
    ) -> None:
        recipe = self._recipe
        torch.manual_seed(recipe.seed * 2**32 + step)
        rate = recipe.learning_rate
        if recipe.optimizer == "adamw":
            rate *= min(10 * (step + 1) / steps, (1 + math.cos(math.pi * step / steps)) / 2)
        self._optimizer.param_groups[0]["lr"] = rate

        self.network.train()
        loss = functional.cross_entropy(
            self._logits(windows),
            targets.to(self._device),
            weights.to(self._device) if recipe.balance == "weights" else None,
            label_smoothing=recipe.label_smoothing,
        )
        if recipe.kernel_l2:
            kernels = (m.weight for m in self.network.modules() if isinstance(m, nn.Conv3d))
            loss = loss + recipe.kernel_l2 * sum(kernel.square().sum() for kernel in kernels)
        if not loss.isfinite():
            raise SettingError(f"training diverged at step {step}; lower learning_rate")
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if recipe.clip_value:
            nn.utils.clip_grad_value_(self.network.parameters(), recipe.clip_value)
        self._optimizer.step()

    def _logits(self, windows: list[Tensor]) -> Tensor:
        network, dtype = self.network, torch.bfloat16 if self._mixed else torch.float32
        # In small groups, what the input layers work on stays in the processor's cache.
        groups = torch.split(torch.cat(windows), max(_GROUP_VALUES // windows[0].numel(), 1))
        seen = zip(*[network.see(group.to(self._device)) for group in groups], strict=True)
        # With the channels last in memory.
        joined = [
            torch.cat([x.to(dtype).movedim(1, -1) for x in own]).movedim(-1, 1) for own in seen
        ]
        with torch.autocast(self._device.type, torch.bfloat16, self._mixed):
            features = network.features(joined)
        return network.logits(features.float())

    @torch.no_grad()
    def _validate(self, dataset: WindowDataset) -> None:
        self.network.eval()
        logits = [self._logits(windows).cpu() for windows in dataset.fixed_windows()]
        targets = torch.tensor(dataset.targets)
        answers = torch.stack([x.softmax(1).mean(0).argmax() for x in logits])
        self.validation_top1.fill_((answers == targets).float().mean())
        self.temperature.fill_(fit_temperature([x.numpy() for x in logits], dataset.targets))
