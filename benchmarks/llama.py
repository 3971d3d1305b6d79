"""MLIR-AIR's Llama-3.2-1B driver, unchanged, on seeded random weights of the real shapes.

    herdsim exec --device npu2 --timing-only -- python benchmarks/llama.py CHECKOUT
    herdsim exec --device npu2 -- python benchmarks/llama.py CHECKOUT --layers 2 --tokens 512

CHECKOUT is Xilinx/mlir-air at e972f29. The first command predicts the time of each token, and the second compares the
tokens with those of NumPy and ends with status 1 if they disagree. docs/models.md has the figures.
"""

import contextlib
import importlib
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import click
import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from herdsim.session import Session

Array = NDArray[Any]

# The driver pads every prompt to this length, which is the only one that its table of tile sizes has.
FULL_TOKENS = 2048
PADDING = 128009
# Upstream's test: wherever two runs choose different tokens, each choice is among the other's first few.
TOP = 5

# AMD's milliseconds on Strix, from profile.md and detail/PROFILE.html in llama32_1b/docs. The first of a pair is from
# the start of a run to its end, which herdsim predicts. The second adds the host's own work.
PUBLISHED_MS = {
    "rms_gemms_rope": (6.5, 7.3),
    "attention_bf16": (20.1, 21.6),
    "o_ffn": (39.8, 41.0),
    "rms_gemv_rope": (0.83, 0.9),
    "o_gemv_ffn": (3.64, 3.7),
    "lm_head_gemv": (13.5, 13.6),
}
PUBLISHED_FIRST_MS, PUBLISHED_FURTHER_MS = (1062, 1270), (16 * (0.83 + 3.64) + 13.5, 92)


class Step(NamedTuple):
    """What the driver did for one token: its logits, each dispatch's name and microseconds, and their total.

    The total takes in the changes of design.
    """

    logits: Array
    dispatches: list[tuple[str, float]]
    milliseconds: float


def random_weights(types: Any, config: Any, rng: np.random.Generator, *, are_distinct: bool) -> Any:
    """Each product keeps its input's scale. Queries are larger, so that attention picks out a few positions."""
    levels = rng.standard_normal(256)

    def normal(scale: float, *shape: int) -> Array:
        return ((levels - levels.mean()) * scale).astype(bfloat16)[rng.integers(0, 256, shape, np.uint8)]

    def gains() -> Array:
        return rng.uniform(0.5, 1.5, config.emb_dim).astype(bfloat16)

    def matrix(rows: int, columns: int, gain: float = 1) -> Array:
        return normal(gain / rows**0.5, rows, columns)

    def layer() -> dict[str, Array]:
        width, hidden, shared = config.emb_dim, config.hidden_dim, config.n_kv_heads * config.head_dim
        return {
            "attn_norm": gains(),
            "wq": matrix(width, width, gain=2),
            "wk": matrix(width, shared),
            "wv": matrix(width, shared),
            "wo": matrix(width, width),
            "ffn_norm": gains(),
            "w_gate": matrix(width, hidden),
            "w_up": matrix(width, hidden),
            "w_down": matrix(hidden, width),
        }

    layers = [layer() for _ in range(config.n_layers)] if are_distinct else [layer()] * config.n_layers
    # The embeddings are small beside what a layer adds. A head that was tied to them would repeat each token.
    table = normal(config.emb_dim**-0.5, config.vocab_size, config.emb_dim)
    weights = types.LlamaWeights(table, [types.LayerWeights(**each) for each in layers], gains(), table[::-1])
    if not are_distinct:
        # Decode needs each matrix transposed. The driver would copy the one layer for each of its uses.
        matrices = {name: array for name, array in layers[0].items() if array.ndim == 2}
        transposed = {f"_{name.replace('_', '')}_t": array.T.copy() for name, array in matrices.items()}
        for each in weights.layers:
            vars(each).update(transposed)
        weights._decode_weights_transposed = True
    return weights


class Reference:
    """The same model in float32. It keeps its own copy of the layers, since the driver frees those that it is given."""

    def __init__(self, config: Any, weights: Any) -> None:
        self._config, self._weights = config, weights
        self._layers = [
            SimpleNamespace(**{name: array.astype(np.float32) for name, array in vars(layer).items()})
            for layer in weights.layers
        ]

    def logits(self, tokens: list[int], last: int) -> Array:
        """What follows each of the `last` tokens."""
        x = self._weights.embed_table[tokens].astype(np.float32)
        for number, layer in enumerate(self._layers, 1):
            attended = self._attention(_normed(x, layer.attn_norm), layer)
            rows = slice(-last if number == len(self._layers) else 0, None)
            x = x[rows] + attended[rows] @ layer.wo
            normed = _normed(x, layer.ffn_norm)
            gate = normed @ layer.w_gate
            x += (gate / (1 + np.exp(-gate)) * (normed @ layer.w_up)) @ layer.w_down
        normed = _normed(x, self._weights.final_norm.astype(np.float32))
        parts = np.array_split(self._weights.lm_head, 16)
        return np.concatenate([normed @ part.astype(np.float32).T for part in parts], axis=1)

    def _attention(self, x: Array, layer: Any) -> Array:
        size, count = self._config.head_dim, len(x)
        q, k, v = ((x @ w).reshape(count, -1, size).swapaxes(0, 1) for w in (layer.wq, layer.wk, layer.wv))
        q, k = self._rotated(q), self._rotated(k)
        future = np.triu(np.full((count, count), -np.inf, np.float32), 1)
        heads = []
        for head, queries in enumerate(q):
            group = head * len(k) // len(q)
            scores = queries @ k[group].T / size**0.5 + future
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            heads.append(shares @ v[group] / shares.sum(axis=1, keepdims=True))
        return np.concatenate(heads, axis=1)

    def _rotated(self, heads: Array) -> Array:
        _, count, size = heads.shape
        angles = np.outer(np.arange(count), self._config.rope_base ** -(np.arange(0, size, 2) / size))
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        low, high = np.split(heads, 2, axis=2)
        return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=2)


def _normed(x: Array, gains: Array) -> Array:
    normed: Array = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-5) * gains
    return normed


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Drop the driver's output, and say what CPU time a part takes, with the programs that have ended in it."""
    before = os.times()[:4]
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        yield
    user, system, children_user, children_system = np.subtract(os.times()[:4], before)
    in_kernel = system + children_system
    click.echo(
        f"{name}: {user + children_user + in_kernel:.1f} s of CPU, {in_kernel:.1f} s of it the system's"
    )


def import_driver(folder: Path) -> tuple[Any, Any]:
    """Its main module, and that of its weights."""
    sys.path.insert(0, str(folder))
    # It takes turns for the machine's NPU through a lock file, which a simulation has no reason to hold.
    sys.modules["filelock"] = SimpleNamespace(FileLock=contextlib.nullcontext)  # type: ignore[assignment]
    driver, types = (importlib.import_module(f"llama32_1b_{name}") for name in ("inference", "weights"))
    # A shorter prompt takes the tile sizes of the full one.
    sys.path.append(str(folder.parents[1]))
    table: Any = importlib.import_module("kernel_registry.registry_lookup")
    look_up = table.gemm_config
    table.gemm_config = lambda rows, *others, **named: look_up(FULL_TOKENS, *others, **named)
    return driver, types


def generate(driver: Any, config: Any, weights: Any, prompt: list[int], steps: int) -> list[Step]:
    """The driver's own steps, as its `build_session` and `generate` take them, with our weights and no tokenizer."""
    session, length = Session.current(), len(prompt)
    dispatches: list[tuple[str, float]] = []
    session.on_result = lambda result: dispatches.append((result.program.name, result.latency_us))

    def step(logits: Array) -> Step:
        totals.append(session.runs.total()["latency_us"] / 1e3)
        done = Step(logits.astype(np.float32), dispatches[:], totals[-1] - totals[-2])
        dispatches.clear()
        return done

    prefill, decode = driver.KernelCache("prefill"), driver.KernelCache("decode")
    with phase("compiling"):
        driver.compile_all_kernels(prefill, config, length, cpu_attn=False)
        driver.compile_decode_kernels(decode, config)
    longest = length + steps
    rope = driver.generate_rope_lut(config=config, seq_len=longest)
    with phase("loading the weights, which dispatches each layer once"):
        # Those dispatches are on zeros, and the driver drops what they give.
        was_timing_only, session.timing_only = session.timing_only, True
        driver.prepare_runtime(prefill, decode, weights, config, length, rope)
        session.timing_only = was_timing_only
    dispatches.clear()
    totals = [session.runs.total()["latency_us"] / 1e3]
    with phase("prefill"):
        tokenizer = SimpleNamespace(eos_token_id=PADDING)
        token, logits, keys, values, _ = driver.run_npu_prefill(
            prompt, weights, config, prefill, decode, rope, longest, tokenizer, cpu_attn=False
        )
    taken = [step(logits)]
    with phase(f"{steps} steps of decode"):
        for position in range(length, longest):
            token, logits = driver.run_npu_decode_step(
                weights.embed_table[token], weights, config, decode, rope, keys, values, position
            )
            taken.append(step(logits))
    return taken


def show_times(steps: list[Step], *, is_whole: bool) -> None:
    def row(name: str, predicted: float, published: tuple[float, float]) -> None:
        on_npu, with_host = published
        click.echo(
            f"| {name} | {predicted:,.2f} | {on_npu:,g} | {predicted / on_npu - 1:+.0%} | {with_host:,g} |"
        )

    click.echo(
        "\n| Dispatch | Predicted, ms | Published, ms | Error | Published, with the host |\n"
        + "|---" * 5
        + "|"
    )
    for name, published in PUBLISHED_MS.items():
        latencies = [latency for step in steps for each, latency in step.dispatches if each == name]
        row(f"`{name}`", statistics.mean(latencies) / 1e3, published)
    if is_whole:
        row("The first token", steps[0].milliseconds, PUBLISHED_FIRST_MS)
        row("Each further token", statistics.mean(s.milliseconds for s in steps[1:]), PUBLISHED_FURTHER_MS)


def agrees(steps: list[Step], reference: Reference, prompt: list[int]) -> bool:
    """The reference follows the driver's tokens, so every step is compared, even after one at which they differ."""
    chosen = [int(step.logits.argmax()) for step in steps]
    with phase("the reference"):
        expected = reference.logits(prompt + chosen[:-1], len(steps))
    click.echo("\n| Step | Token | NumPy's token | Cosine of the logits | Agrees |\n|---|---|---|---|---|")
    verdicts = []
    for number, (step, wanted) in enumerate(zip(steps, expected, strict=True)):
        ours, theirs = (np.argsort(-logits, kind="stable")[:TOP] for logits in (step.logits, wanted))
        verdicts.append(ours[0] in theirs and theirs[0] in ours)
        cosine = step.logits @ wanted / np.linalg.norm(step.logits) / np.linalg.norm(wanted)
        name = f"Decode {number}" if number else "Prefill"
        click.echo(f"| {name} | {ours[0]} | {theirs[0]} | {cosine:.4f} | {'yes' if verdicts[-1] else 'NO'} |")
    return all(verdicts)


@click.command(help=__doc__)
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--layers", type=click.IntRange(1, 16), default=16, show_default=True)
@click.option(
    "--tokens", type=click.Choice([512, 1024, FULL_TOKENS]), default=FULL_TOKENS, help="In the prompt."
)
@click.option("--steps", type=click.IntRange(1), default=4, show_default=True, help="Tokens after the first.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def main(checkout: Path, layers: int, tokens: int, steps: int, seed: int) -> None:
    folder = checkout / "programming_examples" / "llms" / "llama32_1b"
    if not folder.is_dir():
        raise click.UsageError(f"there is no {folder}")
    if "HERDSIM_EXEC" not in os.environ:
        raise click.UsageError("the driver builds C++, so run this under `herdsim exec --device npu2`")
    importlib.import_module("air")  # This opens the session of `herdsim exec`.
    driver, types = import_driver(folder)
    has_data, rng = not Session.current().timing_only, np.random.default_rng(seed)
    config = types.LlamaConfig(n_layers=layers)
    with phase("making the weights"):
        weights = random_weights(types, config, rng, are_distinct=has_data)
    reference = Reference(config, weights) if has_data else None
    prompt = rng.integers(0, PADDING, tokens).tolist()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        taken = generate(driver, config, weights, prompt, steps)
    if tokens == FULL_TOKENS:
        show_times(taken, is_whole=layers == types.LlamaConfig().n_layers)
    sys.exit(reference is not None and not agrees(taken, reference, prompt))


if __name__ == "__main__":
    main()
