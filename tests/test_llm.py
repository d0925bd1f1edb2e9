"""examples/llm: a small seeded model against NumPy, from each kind of file, and in a browser."""

import codecs
import dataclasses
import json
import math
import re
import sys
import threading
import types

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support import llama
from support.reports import launches

import lanewise as lw
from benchmarks.language_model import peer
from llm import command, files, speed, web
from llm.checkpoint import LLAMA_3_8B, Checkpoint, ModelError
from llm.kernels import build_choose, build_layer
from llm.model import Model, build
from llm.text import Tokenizer

PROMPT = "he <b>é</b>"
ON_VULKAN = pytest.mark.needs("vulkan")


def quantized(format):
    return llama.tiny().quantized(format, lw.Target("reference")) if format else llama.tiny()


def expected_text(checkpoint, count):
    tokenizer = llama.tokenizer()
    tokens = llama.greedy(checkpoint, tokenizer.encode(f"[{PROMPT}]").ids, count)
    return (
        tokenizer.decode(tokens, False).partition(llama.END)[0].rstrip("\N{REPLACEMENT CHARACTER}")
    )


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["llm", "--target", "vulkan", *map(str, arguments)])
        return command.main(), *capsys.readouterr()

    return run


@pytest.mark.parametrize("format", [None, "q8_0", "q4_0"])
def test_logits_and_greedy_tokens_are_numpys(target, format):
    checkpoint, prompt = quantized(format), [5, 200, 31, 77]
    if target.simulated or target.kind == "reference":
        made = simulated(checkpoint, lw.Target(target.name), prompt)
    else:
        model = Model(build(checkpoint, 70, lw.Target(target.name)))
        next(model.generate([9] * 40, 1))  # Leaves keys and values past the next run's position.
        made = [(token, model.logits.numpy()) for token in model.generate(prompt, 32)]
    tokens = [token for token, _ in made]
    expected = llama.logits(checkpoint, prompt + tokens[:-1])[-len(made) :]
    np.testing.assert_allclose([logits for _, logits in made], expected, atol=0.005)
    assert tokens == list(expected.argmax(1)) and len(made) in (1, 32)


def simulated(checkpoint, target, prompt):
    """Recordings need a device, so this makes the calls for one token by itself."""
    program = build(checkpoint, 70, target)
    kernels, config = program.kernels, checkpoint.config

    def step(kernel, weights):
        stored = [
            kernels[kernel].repack(name, w.stored(lw.Target("reference")))
            if w.is_quantized
            else w.data
            for name, w in weights.items()
        ]
        return lambda *given: kernels[kernel].simulate(*given, *stored)

    embed, *layers, head = (step(*each) for each in program.steps)
    caches = np.zeros((len(layers), 2, config.groups, 70, config.head_size), np.float16)
    tokens, position = np.resize(np.array(prompt, np.int32), 70), np.zeros(1, np.int32)
    for _ in prompt:
        x = embed(tokens, position)
        for layer, (keys, values) in zip(layers, caches, strict=True):
            x = layer(x, position, config.rotations(70), keys, values)
        kernels["advance"].simulate(position)
    logits = head(x)
    kernels["choose"].simulate(logits, 0, 0, position, tokens)
    return [(tokens[len(prompt)], logits)]


@pytest.mark.parametrize("api", ["cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"])
def test_a_large_layer_takes_nine_launches_and_stores_no_matrix(api):
    shapes = {n[6:]: shape for n, shape in LLAMA_3_8B.shapes().items() if n.startswith("blk.0.")}
    forms = {name: (shape, "q4_0" if shape[1:] else "float32") for name, shape in shapes.items()}
    kernel = build_layer(LLAMA_3_8B, 2048, forms, lw.Target(api, limits={"buffers": 10}))
    assert launches(kernel) == 9
    assert not any(f"workspace {name}:" in kernel.report() for name in forms)


@ON_VULKAN
def test_samples_follow_the_softmax_at_their_temperature():
    config = dataclasses.replace(llama.TINY, vocabulary=4)
    choose = build_choose(config, 2000, lw.Target("vulkan"))
    logits = lw.array(2 * np.log([0.5, 0.3, 0.15, 0.05], dtype=np.float32), "vulkan")
    tokens = lw.zeros((2000,), "int32", "vulkan")
    for at in range(2000):
        choose(logits, 2.0, at % 2, lw.array(np.array([at], np.int32), "vulkan"), tokens)
    np.testing.assert_allclose(
        np.bincount(tokens.numpy()) / 2000, [0.5, 0.3, 0.15, 0.05], atol=0.03
    )


@ON_VULKAN
def test_generation_stops_with_the_context_however_far_the_device_runs_ahead():
    model = Model(build(llama.tiny(), 12, lw.Target("vulkan")))
    assert list(model.generate([1, 2], 99, ahead=4)) == llama.greedy(llama.tiny(), [1, 2], 10)
    for prompt in ([], [1] * 12, [999]):
        with pytest.raises(ModelError, match="the prompt has"):
            next(model.generate(prompt, 1))


@ON_VULKAN
@pytest.mark.parametrize("source", ["folder", "folder, quantized", "gguf", "mixed gguf"])
def test_the_command_writes_numpys_text_from_each_kind_of_file(run, tmp_path, source):
    checkpoint = quantized("q4_0" if "," in source else None)
    if source == "mixed gguf":
        weights = quantized("q4_0").weights
        weights |= {n: w for n, w in quantized("q8_0").weights.items() if n == "blk.1.attn_k"}
        config = dataclasses.replace(llama.TINY, slowdowns=tuple(np.linspace(1, 8.5, 16)))
        checkpoint = Checkpoint(config, weights | {"output": weights["token_embd"]})
    if "gguf" in source:
        options = ["--model", llama.write_gguf(tmp_path / "a model.gguf", checkpoint)]
    else:
        folder = llama.write_folder(tmp_path / "a model", llama.tiny())
        settings = folder / "config.json"
        settings.write_bytes(codecs.BOM_UTF8 + settings.read_bytes() + b"\r\n")
        options = ["--model", folder, *["--format", "q4_0"] * ("," in source)]
    status, text, notes = run(PROMPT, "--tokens", 9, "--context", 40, *options)
    assert (status, text) == (0, expected_text(checkpoint, 9) + "\n"), notes


@pytest.mark.parametrize(
    ("model", "cut", "text", "pieces"),
    [
        ("gpt2", "gpt-2", "a123", "a 12 3"),
        ("gpt2", "smollm", "a123", "a 1 2 3"),
        ("gpt2", "llama-bpe", "a12312", "<s> a 123 12"),
        ("llama", "default", "a 123é</s>", "<s> ▁a ▁ 1 23 <0xC3> <0xA9> </s>"),
    ],
)
def test_a_gguf_files_tokenizer_cuts_and_merges_as_it_states(tmp_path, model, cut, text, pieces):
    """The pieces are those of llama.cpp's `llama-tokenize`."""
    tokens = "<unk> <s> </s> <0xC3> <0xA9> 23 12 ▁a 123 ▁ a 1 2 3".split()  # noqa: SIM905
    tokens = [token for token in tokens if token != "123" or cut == "llama-bpe"]
    writer = peer.gguf_writer(llama.tiny(), tmp_path / "model.gguf")
    writer.add_tokenizer_model(model)
    writer.add_tokenizer_pre(cut)
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3, 6, 6] + [1] * (len(tokens) - 5))
    writer.add_token_scores([-float(rank) for rank in range(len(tokens))])
    writer.add_token_merges(["1 2"])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_eot_token_id(0)
    peer.finish(writer)
    tokenizer = Tokenizer(tmp_path / "model.gguf", is_chat=True)
    assert [tokens[number] for number in tokenizer.encode(text)] == pieces.split()
    assert tokenizer.ends == [0, 2]


@ON_VULKAN
def test_any_of_a_models_end_tokens_ends_the_text(run, tmp_path):
    folder = llama.write_folder(tmp_path / "m", llama.tiny())
    first = llama.greedy(llama.tiny(), llama.tokenizer().encode(f"[{PROMPT}]").ids, 1)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, *first]}))
    assert run(PROMPT, "--model", folder, "--context", 40)[:2] == (0, "\n")


@ON_VULKAN
def test_a_prompt_that_cannot_be_read_is_refused_before_any_kernel_is_built(run, tmp_path):
    folder = llama.write_folder(tmp_path / "m", llama.tiny())

    def refusal(prompt):
        status, _, notes = run(prompt, "--model", folder, "--context", 9)
        assert status == 1
        return notes

    assert refusal("x" * 9) == "error: the prompt has 11 tokens; the context is 9\n"
    assert refusal("caf\udce9") == "error: the prompt is not UTF-8\n"
    (folder / "chat_template.jinja").write_text("{{ raise_exception('no system turn') }}")
    assert refusal("x").startswith("error: the chat template fails: no system turn")


def test_nulls_and_the_factor_of_no_scaling_change_nothing(tmp_path):
    stated = {"rope_scaling": {"rope_type": "default", "factor": 4}, "hidden_act": None}
    folder = llama.write_folder(tmp_path / "m", llama.tiny(), rms_norm_eps=None, **stated)
    assert files.read(folder).config == dataclasses.replace(llama.TINY, epsilon=1e-6)


def test_embeddings_stand_in_for_the_output_only_where_the_model_ties_them(tmp_path):
    weights = {name: w for name, w in llama.tiny().weights.items() if name != "output"}
    partial = types.SimpleNamespace(config=llama.TINY, weights=weights)
    tied = files.read(llama.write_folder(tmp_path / "tied", partial, tie_word_embeddings=True))
    assert tied.weights["output"] is tied.weights["token_embd"]
    with pytest.raises(ModelError, match="lacks the tensor output"):
        files.read(llama.write_folder(tmp_path / "untied", partial))


@pytest.mark.parametrize(("dtype", "kind"), [(np.int8, "i8"), (ml_dtypes.float8_e4m3fn, "f8_e4m3")])
def test_safetensors_of_other_types_are_refused(tmp_path, dtype, kind):
    folder = llama.write_folder(tmp_path / "m", llama.tiny())
    safetensors.numpy.save_file({"narrow": np.zeros((2, 2), dtype)}, folder / "more.safetensors")
    with pytest.raises(ModelError, match=f"narrow is in {kind}, which is none of f32"):
        files.read(folder)


def test_llama_3_slows_the_long_waves_and_blends_those_between(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    scaling["original_max_position_embeddings"] = 200
    config = files.read(
        llama.write_folder(tmp_path / "m", llama.tiny(), rope_scaling=scaling)
    ).config
    for plain, scaled in zip(llama.TINY.frequencies(), config.frequencies(), strict=True):
        blend = min(max((200 / (math.tau / plain) - 1) / 3, 0), 1)
        assert scaled == pytest.approx((1 - blend) * plain / 8 + blend * plain)
    assert config.slowdowns[0] == 1 and config.slowdowns[-1] == 8


@ON_VULKAN
@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"model_type": "qwen2"}, "architecture is 'qwen2'"),
        ({"hidden_size": 64}, r"token_embd has the shape \(258, 96\), not \(258, 64\)"),
        ({"num_attention_heads": 0, "head_dim": None}, "states 0 for its heads"),
        ({"hidden_size": "96"}, "states '96' for its width"),
        ({"num_hidden_layers": 3}, "lacks the tensor blk.2.attn_norm"),
        ({"num_hidden_layers": 1}, "a tensor that Llama does not have: model.layers.1"),
        ({"rope_scaling": {"type": "yarn"}}, "scaling of positions is 'yarn'"),
    ],
)
def test_a_model_that_it_cannot_run_is_refused_with_the_cause(run, tmp_path, stated, cause):
    status, text, notes = run("--model", llama.write_folder(tmp_path / "m", llama.tiny(), **stated))
    assert (status, text) == (1, "") and re.search(f"^error: .*{cause}", notes)


@ON_VULKAN
def test_missing_and_damaged_files_are_named(run, tmp_path):
    whole = llama.write_gguf(tmp_path / "cut.gguf", llama.tiny())
    whole.write_bytes(whole.read_bytes()[:-999])
    folder = llama.write_folder(tmp_path / "m", llama.tiny())
    (folder / "tokenizer.json").unlink()
    for path, cause in [
        (tmp_path / "none.gguf", "there is no file or folder"),
        (whole, "cannot be read as a GGUF file"),
        (folder / "config.json", "cannot be read as a GGUF file"),
        (tmp_path, "cannot be read as a folder with config.json"),
        (folder, "has no tokenizer"),
    ]:
        status, _, notes = run("--model", path)
        assert status == 1 and cause in notes and str(path) in notes


@ON_VULKAN
def test_the_measurement_counts_what_one_token_reads(monkeypatch):
    for name, count in {"DEPTH": 5, "TIMED": 6, "AHEAD": 2}.items():
        monkeypatch.setattr(speed, name, count)
    checkpoint = quantized("q4_0")
    measured = speed.measure(checkpoint, 2, lw.Target("vulkan"))
    assert measured.tokens[5:] == llama.greedy(checkpoint, measured.tokens[:5], 8)
    matrices = 2 * (2 * 192 + 2 * 64 + 3 * 160) * 96 + 258 * 96
    assert measured.weight_bytes == matrices // 32 * 18 + 5 * 96 * 4
    assert measured.tokens_a_second > 0 and measured.build_seconds > 0


def test_an_export_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(ModelError, match="holds other files"):
        web.export(tmp_path, llama.tiny(), 40, "tiny", [])
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("index.html", "mine")
    ]


@pytest.mark.needs("chromium")
def test_the_page_writes_numpys_text_and_keeps_it_text(code_checks, tmp_path):
    checkpoint, site = quantized("q4_0"), tmp_path / "site"
    tokenizer = Tokenizer(llama.write_folder(tmp_path / "m", llama.tiny()), is_chat=True)
    for earlier in (llama.tiny(), checkpoint):
        web.export(site, earlier, 40, "<i>tiny</i>", tokenizer.ends)
    with (
        web.server(site, tokenizer, 0) as server,
        code_checks.started("chromium").new_page() as page,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        page.set_default_timeout(300_000)

        def visit():
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.wait_for_selector("body:not([data-state=loading])")
            return page.text_content("#error")

        def generate(prompt):
            page.fill("#prompt", prompt)
            page.fill("#count", "9")
            page.click("button")
            page.wait_for_selector("body:not([data-state=running])")
            return page.text_content("#output"), page.text_content("#error")

        assert visit() == "" and page.text_content("h1") == "<i>tiny</i>"
        assert re.fullmatch(r"Loaded (\d+) of \1 MB", page.text_content("#status"))
        assert generate("x" * 50) == ("", "The prompt has 52 tokens; the context is 40.")
        assert generate(PROMPT) == (expected_text(checkpoint, 9), "")
        assert re.fullmatch(r"9 tokens, [\d.]+ a second", page.text_content("#status"))
        tokenizer.decode = lambda _: "<img src=x onerror=alert(1)>"
        assert generate(PROMPT)[0].startswith("<img") and page.locator("img, i, b").count() == 0

        (site / "weights/3.bin").write_bytes(b"cut")
        assert "weights/3.bin is missing or cut short" in visit()
        server.shutdown()
