"""The model's arithmetic, for one token at a time. Every kernel has its default schedule.

The position is in an array, so that the calls for a token are recorded once and then replayed.
"""

import math

import lanewise as lw
from llm.checkpoint import Config, Forms


def placeholders(forms: Forms) -> dict[str, lw.Tensor]:
    return {
        name: lw.placeholder(shape, kind, name=name, repacked=kind in lw.formats())
        for name, (shape, kind) in forms.items()
    }


def normalized(X: lw.Tensor, Gain: lw.Tensor, epsilon: float) -> lw.Tensor:
    k = lw.reduce_axis(X.shape[0])
    scale = lw.rsqrt(lw.sum(X[k] * X[k], axis=k) / X.shape[0] + epsilon)
    return lw.compute(X.shape, lambda i: X[i] * scale * Gain[i], name=f"{Gain.name}ed")


def dot(W: lw.Tensor, row: lw.Expr, X: lw.Tensor) -> lw.Expr:
    k = lw.reduce_axis(X.shape[0])
    return lw.sum(W[row, k].astype("float32") * X[k], axis=k)


def product(W: lw.Tensor, X: lw.Tensor) -> lw.Tensor:
    return lw.compute((W.shape[0],), lambda i: dot(W, i, X), name=f"{W.name}_out")


def attention(Query: lw.Tensor, Keys: lw.Tensor, Values: lw.Tensor, position: lw.Expr) -> lw.Tensor:
    """Each group of heads shares its keys and values. No work is done past the position."""
    groups, sharing, size = Query.shape
    d, t = lw.reduce_axis(size, name="d"), lw.reduce_axis(Keys.shape[1], name="t")
    Score = lw.compute(
        (groups, sharing, Keys.shape[1]),
        lambda g, h, t: lw.sum(Query[g, h, d] * Keys[g, t, d].astype("float32"), axis=d),
        name="score",
    )

    def attend(g: lw.Expr, h: lw.Expr, d: lw.Expr) -> lw.Expr:
        peak = lw.max(lw.where(t <= position, Score[g, h, t], -math.inf), axis=t)
        weight = lw.exp(Score[g, h, t] - peak)
        total = lw.sum(lw.where(t <= position, weight, 0), axis=t)
        value = weight * Values[g, t, d].astype("float32")
        return lw.sum(lw.where(t <= position, value, 0), axis=t) / total

    return lw.compute(Query.shape, attend, name="attended")


def build_layer(config: Config, context: int, forms: Forms, target: lw.Target) -> lw.Kernel:
    """Takes the state, the position, the rotations, the two caches, and the weights."""
    size, half, sharing = config.head_size, config.head_size // 2, config.heads // config.groups
    X = lw.placeholder((config.width,), "float32", name="x")
    Position = lw.placeholder((1,), "int32", name="position")
    Rotations = lw.placeholder((context, 2, half), "float32", name="rotations")
    Keys = lw.placeholder((config.groups, context, size), "float16", name="keys")
    Values = lw.placeholder((config.groups, context, size), "float16", name="values")
    w = placeholders(forms)
    position = Position[0]

    def rotated(Heads: lw.Tensor, head: lw.Expr, d: lw.Expr) -> lw.Expr:
        cos, sin = (Rotations[position, part, d % half] for part in range(2))
        partner = Heads[head * size + (d + half) % size]
        return Heads[head * size + d] * cos + lw.where(d < half, -partner, partner) * sin

    Normed = normalized(X, w["attn_norm"], config.epsilon)
    Q, K, V = (product(w[name], Normed) for name in ("attn_q", "attn_k", "attn_v"))
    Query = lw.compute(
        (config.groups, sharing, size),
        lambda g, h, d: rotated(Q, g * sharing + h, d) * size**-0.5,
        name="query",
    )
    new = (config.groups, size)
    NewKeys = lw.update(
        Keys, new, lambda g, d: ((g, position, d), rotated(K, g, d).astype("float16"))
    )
    NewValues = lw.update(
        Values, new, lambda g, d: ((g, position, d), V[g * size + d].astype("float16"))
    )
    Attended = lw.reshape(attention(Query, NewKeys, NewValues, position), (config.heads * size,))
    Mixed = lw.compute(X.shape, lambda i: X[i] + dot(w["attn_output"], i, Attended), name="mixed")

    Normed = normalized(Mixed, w["ffn_norm"], config.epsilon)
    Gate, Up = product(w["ffn_gate"], Normed), product(w["ffn_up"], Normed)
    Hidden = lw.compute(Up.shape, lambda i: Gate[i] / (1 + lw.exp(-Gate[i])) * Up[i], name="hidden")
    Y = lw.compute(X.shape, lambda i: Mixed[i] + dot(w["ffn_down"], i, Hidden), name="y")
    return lw.build(Y, [X, Position, Rotations, Keys, Values, *w.values(), Y], target)


def build_embed(context: int, forms: Forms, target: lw.Target) -> lw.Kernel:
    """Takes the tokens, the position and the table, and gives the state."""
    Tokens = lw.placeholder((context,), "int32", name="tokens")
    Position = lw.placeholder((1,), "int32", name="position")
    (Table,) = placeholders(forms).values()
    token = Tokens[Position[0]]
    X = lw.compute(Table.shape[1:], lambda i: Table[token, i].astype("float32"), name="x")
    return lw.build(X, [Tokens, Position, Table, X], target)


def build_head(config: Config, forms: Forms, target: lw.Target) -> lw.Kernel:
    """Takes the state and the weights, and gives the logits."""
    X = lw.placeholder((config.width,), "float32", name="x")
    w = placeholders(forms)
    Logits = product(w["output"], normalized(X, w["output_norm"], config.epsilon))
    return lw.build(Logits, [X, *w.values(), Logits], target)


def scrambled(bits: lw.Expr) -> lw.Expr:
    for _ in range(3):
        bits = (bits ^ (bits >> 15)) * 0x2C9277B5
    return bits ^ (bits >> 15)


def build_choose(config: Config, context: int, target: lw.Target) -> lw.Kernel:
    """Takes the logits, a temperature and a seed, and writes the token at the position.

    The largest logit after adding Gumbel noise is a sample from the softmax.
    """
    Logits = lw.placeholder((config.vocabulary,), "float32", name="logits")
    temperature, seed = lw.scalar("temperature", "float32"), lw.scalar("seed", "uint32")
    Tokens = lw.placeholder((context,), "int32", name="tokens")
    Position = lw.placeholder((1,), "int32", name="position")

    def noisy(token: lw.Expr) -> lw.Expr:
        stream = scrambled(scrambled(seed) + Position[0].astype("uint32"))
        uniform = (
            (scrambled(stream + token.astype("uint32")) >> 9).astype("float32") + 0.5
        ) / 2**23
        # Near 1, a device's logarithm may be off by more than its value.
        return Logits[token] - temperature * lw.log(lw.maximum(-lw.log(uniform), 1 - uniform))

    Noisy = lw.compute(Logits.shape, noisy, name="noisy")
    v = lw.reduce_axis(config.vocabulary)
    Chosen = lw.update(Tokens, (1,), lambda _: (Position[0], lw.argmax(Noisy[v], axis=v)))
    return lw.build(Chosen, [Logits, temperature, seed, Position, Tokens], target)


def build_advance(target: lw.Target) -> lw.Kernel:
    Position = lw.placeholder((1,), "int32", name="position")
    return lw.build(lw.update(Position, (1,), lambda i: (i, Position[i] + 1)), [Position], target)
