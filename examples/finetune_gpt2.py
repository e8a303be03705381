"""Fine-tune distilgpt2 on a text, starting from its published safetensors, and generate more.

    pip install '.[safetensors]' huggingface-hub tokenizers tqdm
    python examples/finetune_gpt2.py [--text FILE] [--output FILE]

The default text is the chapter on statements in Python's own help. `--compare` also needs
torch and transformers: it checks the logits against theirs, and times their training step.
"""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tqdm import trange

import funcarr
import funcarr.numpy as np
from funcarr import jit, lax, nn, optim, random, value_and_grad

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
LEARNING_RATE, WEIGHT_DECAY, MAX_NORM = 1e-4, 0.01, 1.0


def load_model(name):
    """The folder, the configuration, and the weights under their names in the file."""
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    weights = {
        key.removeprefix("transformer."): array
        for key, array in funcarr.load(folder / "model.safetensors").items()
        if not key.endswith((".attn.bias", ".attn.masked_bias"))  # masks, not weights
    }
    return folder, json.loads((folder / "config.json").read_text()), weights


def features(config, weights, tokens):
    """The last layer's output at each position, for tokens of shape (batch, length)."""

    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        variance = x.var(-1, keepdims=True) + config["layer_norm_epsilon"]
        x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(variance)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: tokens.shape[1]]
    for layer in (f"h.{k}" for k in range(config["n_layer"])):
        joined = dense(f"{layer}.attn.c_attn", norm(f"{layer}.ln_1", x))
        heads = joined.reshape(*tokens.shape, 3 * config["n_head"], -1)
        mixed = nn.dot_product_attention(*np.split(heads, 3, axis=2), is_causal=True)
        x += dense(f"{layer}.attn.c_proj", mixed.reshape(x.shape))
        hidden = nn.gelu(dense(f"{layer}.mlp.c_fc", norm(f"{layer}.ln_2", x)), approximate=True)
        x += dense(f"{layer}.mlp.c_proj", hidden)
    return norm("ln_f", x)


def logits(config, weights, tokens):
    return features(config, weights, tokens) @ weights["wte.weight"].T


def loss(config, weights, tokens):
    scores = logits(config, weights, tokens[:, :-1])
    return optim.softmax_cross_entropy_with_integer_labels(scores, tokens[:, 1:]).mean()


def train(config, weights, batches):
    """The new weights, and each step's loss and seconds."""
    optimizer = optim.chain(
        optim.clip_by_global_norm(MAX_NORM), optim.adamw(LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    )

    @jit
    def step(weights, state, tokens):
        value, gradient = value_and_grad(partial(loss, config))(weights, tokens)
        updates, state = optimizer.update(gradient, state, weights)
        return optim.apply_updates(weights, updates), state, value

    state, losses, seconds = optimizer.init(weights), [], []
    for k in (bar := trange(len(batches), desc="Fine-tuning", unit="step")):
        start = time.perf_counter()
        weights, state, value = step(weights, state, batches[k])
        losses.append(float(value))
        seconds.append(time.perf_counter() - start)
        bar.set_postfix(loss=f"{value:.3f}")
    return weights, losses, seconds


def generate(config, weights, prompt, count, temperature=0.7):
    """The prompt's tokens and `count` more, sampled in one compiled loop."""

    @jit
    def sample(weights, tokens, key):
        def extend(k, tokens):
            scores = weights["wte.weight"] @ features(config, weights, tokens[None])[0, k - 1]
            token = random.categorical(random.fold_in(key, k), scores / temperature)
            return tokens.at[k].set(token)

        return lax.fori_loop(len(prompt), len(tokens), extend, tokens)

    return sample(weights, np.asarray(prompt + [0] * count), random.key(0)).tolist()


def compare_with_pytorch(folder, config, weights, batches):
    """Check the logits, and take the same steps with transformers' model."""
    import torch
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(folder).eval()  # no dropout, as here
    tokens = batches[0][:, :-1]
    with torch.no_grad():
        expected = model(torch.tensor(tokens)).logits.numpy()
    gap = float(abs(jit(partial(logits, config))(weights, tokens) - expected).max())
    print(f"Largest difference from transformers' logits: {gap:.1e}")
    if not gap < 1e-3:
        raise SystemExit("The logits differ")

    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    losses, seconds = [], []
    for tokens in torch.tensor(batches):
        start = time.perf_counter()
        scores = model(tokens[:, :-1], use_cache=False).logits
        value = torch.nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM)
        optimizer.step()
        losses.append(value.item())
        seconds.append(time.perf_counter() - start)
    report("PyTorch", losses, seconds)


def report(name, losses, seconds):
    print(
        f"{name}: {statistics.median(seconds[1:] or seconds):.2f} s a step, {seconds[0]:.1f} s for "
        f"the first; training loss {losses[0]:.4f} at step 1, {losses[-1]:.4f} at {len(losses)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--text", type=Path, help="a UTF-8 file to train on")
    parser.add_argument("--prompt", default='The "for" statement')
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--output", type=Path, help="where to save the new weights")
    parser.add_argument("--compare", action="store_true", help="compare with PyTorch")
    args = parser.parse_args()

    folder, config, pretrained = load_model(args.model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = args.text.read_text("utf-8") if args.text else " ".join(topics["compound"].split())
    tokens, width = numpy.array(tokenizer.encode(text).ids), args.length + 1
    if len(tokens) < 2 * args.batch_size * width:
        parser.error(f"the text has {len(tokens)} tokens, too few for two batches")
    rng = numpy.random.default_rng(0)
    rows = rng.permutation(tokens[: len(tokens) // width * width].reshape(-1, width))
    held_out, rows = rows[: args.batch_size], rows[args.batch_size :]
    batches = rng.choice(rows, (args.steps, args.batch_size))

    weights, losses, seconds = train(config, pretrained, batches)
    report("funcarr", losses, seconds)
    evaluate = jit(partial(loss, config))
    before, after = evaluate(pretrained, held_out), evaluate(weights, held_out)
    print(f"Held-out loss: {before:.3f} before, {after:.3f} after")
    print(tokenizer.decode(generate(config, weights, tokenizer.encode(args.prompt).ids, 30)))
    if args.output:
        funcarr.save(args.output, weights)
    if args.compare:
        compare_with_pytorch(folder, config, pretrained, batches[:6])
        print(f"funcarr's training loss at that step: {losses[:6][-1]:.4f}")


if __name__ == "__main__":
    main()
